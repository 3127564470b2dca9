package wire

import (
	"cmp"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"starcast/internal/sqlerr"
)

// Options configure a Server. A limit of zero takes its default.
type Options struct {
	Handler Handler
	// Database is the one database name that clients may ask for.
	Database string
	// Users maps each name to its password, plain or as a SCRAM-SHA-256 verifier.
	Users map[string]string
	// Certificate serves TLS. If it is nil, a self-signed one is generated.
	Certificate *tls.Certificate
	// ForwardCancel, if set, is given the keys that match no session here, so that
	// another server's Cancel can try them.
	ForwardCancel func(ctx context.Context, pid uint32, secret []byte)
	Logger        *slog.Logger

	// MaxConnections bounds the sessions: 400 by default. As many connections
	// again, and at least minPending, may be logging in or cancelling.
	MaxConnections int
	// LoginTimeout bounds the time from connecting to logging in: 10 s by default.
	LoginTimeout time.Duration
	// MaxFailedLogins bounds the wrong passwords in a minute for one user from one
	// address: 10 by default. An address may fail ten times as often in all.
	MaxFailedLogins int
	// MaxMessageSize bounds a message after login, in bytes: 64 MiB by default.
	// Before login the bound is 10,000 bytes, as in PostgreSQL.
	MaxMessageSize int
}

const (
	minPending = 64
	// acceptPause lets file descriptors come free after a failed accept.
	acceptPause = 50 * time.Millisecond
)

// Server accepts PostgreSQL clients.
type Server struct {
	options     Options
	users       atomic.Pointer[users]
	certificate atomic.Pointer[certificate]
	failures    failures

	// draining ends when Shutdown begins, and alive when it stops waiting.
	draining, alive context.Context
	drain           context.CancelFunc
	kill            context.CancelCauseFunc
	running         sync.WaitGroup

	mu          sync.Mutex
	connections int
	admitted    int
	sessions    map[uint32]*cancelKey
}

// cancelKey is what a CancelRequest must present to reach a session.
type cancelKey struct {
	secret  []byte
	session Session
}

// NewServer checks the options and returns a server that is not yet listening.
func NewServer(options Options) (*Server, error) {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	options.MaxConnections = cmp.Or(options.MaxConnections, 400)
	options.LoginTimeout = cmp.Or(options.LoginTimeout, 10*time.Second)
	options.MaxFailedLogins = cmp.Or(options.MaxFailedLogins, 10)
	options.MaxMessageSize = cmp.Or(options.MaxMessageSize, 64<<20)
	if options.Certificate == nil {
		generated, err := generateCertificate()
		if err != nil {
			return nil, fmt.Errorf("could not generate a certificate: %w", err)
		}
		options.Certificate = generated
	}
	s := &Server{options: options, sessions: map[uint32]*cancelKey{}}
	s.failures.limit = options.MaxFailedLogins
	if err := errors.Join(s.SetUsers(options.Users), s.SetCertificate(options.Certificate)); err != nil {
		return nil, err
	}
	s.draining, s.drain = context.WithCancel(context.Background())
	s.alive, s.kill = context.WithCancelCause(context.Background())
	return s, nil
}

// Serve accepts clients until Shutdown, and closes the listener.
func (s *Server) Serve(listener net.Listener) error {
	defer listener.Close()
	defer context.AfterFunc(s.draining, func() { listener.Close() })()
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			s.accept(conn)
		case s.draining.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			s.options.Logger.Warn("could not accept a client", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

func (s *Server) accept(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	limit := s.options.MaxConnections
	if s.draining.Err() != nil || s.connections >= limit+max(limit, minPending) {
		conn.Close()
		return
	}
	s.connections++
	s.running.Go(func() {
		newClient(s, conn).serve()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.connections--
	})
}

// Shutdown stops accepting clients and ends each session once it is idle and
// outside a transaction. When ctx ends it ends the rest. It returns when all
// sessions are closed.
func (s *Server) Shutdown(ctx context.Context) {
	s.mu.Lock()
	s.drain()
	s.mu.Unlock()
	defer context.AfterFunc(ctx, func() { s.kill(Terminated()) })()
	s.running.Wait()
}

// Sessions returns the number of clients that are logged in.
func (s *Server) Sessions() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.admitted
}

// Cancel stops the statement of the session with the given key, and reports
// whether there is such a session. It never forwards the key.
func (s *Server) Cancel(pid uint32, secret []byte) bool {
	s.mu.Lock()
	key := s.sessions[pid]
	s.mu.Unlock()
	if key == nil || subtle.ConstantTimeCompare(key.secret, secret) != 1 {
		return false
	}
	key.session.Cancel()
	return true
}

// admit takes one of the places for sessions.
func (s *Server) admit() (leave func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.admitted >= s.options.MaxConnections {
		return nil, sqlerr.New(sqlerr.TooManyConnections, "sorry, too many clients already").
			WithDetail("The limit is %d.", s.options.MaxConnections)
	}
	s.admitted++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.admitted--
	}, nil
}

// register lets cancel requests reach a session.
func (s *Server) register(key *cancelKey) (forget func()) {
	pid := key.session.PID()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions[pid] = key
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.sessions[pid] == key {
			delete(s.sessions, pid)
		}
	}
}
