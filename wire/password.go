package wire

import (
	"crypto/hmac"
	"crypto/tls"
	"net"
	"time"

	"starcast/internal/sqlerr"
)

// CheckPassword logs in a user who reaches the peer in another way than this
// protocol, and shows the password itself. Its failures and those of SQL clients
// count against one limit. An unknown user costs the same work as a known one.
func (s *Server) CheckPassword(from net.Addr, user, password string) error {
	want := s.users.Load().verifier(user)
	got, err := deriveVerifier(password, want.KeyFactors)
	host, _ := origin(from)
	return s.attempt(host, user, func() bool { return err == nil && hmac.Equal(got.StoredKey, want.StoredKey) })
}

// attempt runs the check of a password, unless too many have failed.
func (s *Server) attempt(host, user string, check func() bool) error {
	switch passed, refused := s.failures.try(time.Now(), host, user, check); {
	case refused:
		return sqlerr.New(sqlerr.InvalidAuthorization, "too many failed login attempts").WithHint("Try again in a minute.")
	case !passed:
		s.options.Logger.Warn("password authentication failed", "user", user, "host", host)
		return sqlerr.New(sqlerr.InvalidPassword, "password authentication failed for user %q", user)
	}
	return nil
}

// NeedsTLS reports whether a client at an address may log in only over TLS.
func NeedsTLS(from net.Addr) bool {
	_, local := origin(from)
	return !local
}

// Certificate returns the certificate that clients are shown.
func (s *Server) Certificate() *tls.Certificate { return &s.certificate.Load().config.Certificates[0] }
