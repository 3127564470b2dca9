// Package console is a peer's HTTP port: the pages that show the cluster, the
// metrics and the health checks. It renders what a Cluster gives it, and leaves
// to that the question of what each user may see.
package console

import (
	"context"
	"crypto/tls"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// contentPolicy admits only the files in static: no inline script or style.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

const (
	// maxRequest bounds the headers of a request, and again its body.
	maxRequest  = 32 << 10
	readTimeout = 10 * time.Second
	// answerTimeout bounds an answer, and the wait for the next request.
	answerTimeout = time.Minute
)

//go:embed static templates
var files embed.FS

// Options configure a Server.
type Options struct {
	// Peer is this peer's name.
	Peer string
	// Ready says why the peer should be sent no clients, or returns nil.
	Ready   func() error
	Metrics http.Handler
	Logger  *slog.Logger
}

// Server answers health checks and metrics from the start, and shows the console
// once it is opened.
type Server struct {
	options Options
	http    *http.Server
	console atomic.Pointer[console]
	stopped chan struct{}
}

// Serve answers on a listener, in plain HTTP and in HTTPS alike, until Close.
func Serve(listener net.Listener, options Options) *Server {
	s := &Server{options: options, stopped: make(chan struct{})}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.serveReadiness)
	mux.Handle("GET /metrics", options.Metrics)
	mux.HandleFunc("/", s.serveConsole)
	s.http = &http.Server{
		Handler:        http.MaxBytesHandler(mux, maxRequest),
		MaxHeaderBytes: maxRequest, ReadTimeout: readTimeout, WriteTimeout: answerTimeout, IdleTimeout: answerTimeout,
		ErrorLog:    slog.NewLogLogger(options.Logger.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
	}
	go func() {
		defer close(s.stopped)
		config := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.certificate, SessionTicketsDisabled: true}
		if err := s.http.Serve(eitherListener{listener, config}); !errors.Is(err, http.ErrServerClosed) {
			options.Logger.Error("the HTTP listener failed", "error", err)
		}
	}()
	return s
}

// Open lets users log in and see the cluster.
func (s *Server) Open(gate Gate, cluster Cluster) {
	s.console.Store(newConsole(s.options, gate, cluster))
}

// Close ends all connections.
func (s *Server) Close() {
	_ = s.http.Close() // it reports only the listener's failure to close
	<-s.stopped
}

// ErrStarting is the answer to whatever needs a peer that has started.
var ErrStarting = errors.New("the peer is starting")

func (s *Server) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if c := s.console.Load(); c != nil {
		return c.gate.Certificate(), nil
	}
	return nil, ErrStarting
}

func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if err := s.options.Ready(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

func (s *Server) serveConsole(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	switch c := s.console.Load(); {
	case c == nil:
		http.Error(w, ErrStarting.Error(), http.StatusServiceUnavailable)
	case connOf(r).confidential():
		c.ServeHTTP(w, r)
	case r.Method == http.MethodGet && r.Header.Get("Authorization") == "":
		http.Redirect(w, r, "https://"+r.Host+r.URL.RequestURI(), http.StatusSeeOther)
	default:
		// A redirect would hide from its sender that a password went out in the clear.
		http.Error(w, "requests from other hosts must use https", http.StatusForbidden)
	}
}
