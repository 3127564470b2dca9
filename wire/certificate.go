package wire

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/xdg-go/scram"
)

// alpn is the protocol name that a client must offer to start with TLS directly.
const alpn = "postgresql"

// certificate is what a connection needs of the server's certificate.
type certificate struct {
	config  *tls.Config
	binding scram.ChannelBinding
}

// SetCertificate replaces the certificate for connections made from now on.
// tls.LoadX509KeyPair reads one from files.
func (s *Server) SetCertificate(cert *tls.Certificate) error {
	if len(cert.Certificate) == 0 {
		return errors.New("the certificate chain is empty")
	}
	leaf, err := x509.ParseCertificate(cert.Certificate[0])
	if err != nil {
		return fmt.Errorf("could not read the certificate: %w", err)
	}
	// RFC 5929 defines no binding for a signature without a hash, such as Ed25519.
	binding, err := scram.NewTLSServerEndpointBinding(&tls.ConnectionState{PeerCertificates: []*x509.Certificate{leaf}})
	if err != nil {
		s.options.Logger.Warn("the certificate does not allow channel binding", "error", err)
	}
	s.certificate.Store(&certificate{binding: binding, config: &tls.Config{
		Certificates:           []tls.Certificate{*cert},
		MinVersion:             tls.VersionTLS12,
		NextProtos:             []string{alpn},
		SessionTicketsDisabled: true,
	}})
	return nil
}

// generateCertificate makes a self-signed certificate that lives in memory.
// Clients cannot verify it, but channel binding ties it to their password.
func generateCertificate() (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "starcast"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(10, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nil
}
