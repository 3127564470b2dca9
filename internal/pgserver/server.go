// Package pgserver runs disposable PostgreSQL servers as child processes. Each
// lives in a private temporary folder, never runs as root, and leaves nothing
// behind however this process ends. Its data is not meant to survive a crash of
// the machine.
package pgserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Options describe a server. The zero value is a UTF-8 server in the C locale
// and UTC, on a Unix socket alone.
type Options struct {
	// Provider is libc (the default), icu or, from PostgreSQL 17, builtin.
	Provider string
	// Locale is the provider's name for the default collation. A libc locale
	// that the machine lacks is compiled for this server alone.
	Locale string
	// CType is a libc locale for letters and their case, if that is not Locale.
	CType string
	// Rules tailor an ICU collation, from PostgreSQL 16.
	Rules string
	// ExtraLocales are more libc locales to provide, where that is possible.
	ExtraLocales []string
	// TCP also listens on a free loopback port, with password authentication.
	TCP bool
	// Superuser defaults to postgres, and Password to a random one. The socket
	// asks for no password: the folder's permissions guard it.
	Superuser, Password string
	// Settings are configuration parameters. ALTER SYSTEM overrides them.
	Settings map[string]string
}

// Server is a PostgreSQL cluster, running or halted. It is safe for concurrent use.
type Server struct {
	// Programs is the installation that the server runs from.
	Programs Installation

	options Options
	folder  *folder
	log     *os.File
	port    int

	mu      sync.Mutex
	process *os.Process
	exited  chan struct{}
	stopped bool
}

// Start makes a cluster and returns once it accepts connections. The context
// bounds only the start; call Stop when done.
func Start(ctx context.Context, options Options) (*Server, error) {
	in, err := Find()
	if err != nil {
		return nil, err
	}
	options.Provider, options.Locale = cmp.Or(options.Provider, "libc"), cmp.Or(options.Locale, "C")
	options.Superuser = cmp.Or(options.Superuser, "postgres")
	options.Password = cmp.Or(options.Password, rand.Text())
	return launch(ctx, in, options, (*Server).initdb)
}

// Standby starts a hot standby that streams from s, with the same options.
func (s *Server) Standby(ctx context.Context) (*Server, error) {
	return launch(ctx, s.Programs, s.options, func(standby *Server, ctx context.Context) error {
		return standby.folder.run(ctx, s.Programs.Path("pg_basebackup"), "--pgdata", standby.DataDir(), "--host", s.Dir(),
			"--port", strconv.Itoa(s.port), "--username", s.options.Superuser,
			"--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
	})
}

func launch(ctx context.Context, in Installation, options Options, fill func(*Server, context.Context) error) (_ *Server, err error) {
	s := &Server{Programs: in, options: options, port: 5432, exited: make(chan struct{})}
	close(s.exited)
	if s.folder, err = newFolder(ctx); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Stop())
		}
	}()
	if s.log, err = s.folder.createFile("postgres.log"); err != nil {
		return nil, err
	}
	if err := s.provideLocales(ctx); err != nil {
		return nil, err
	}
	if err := fill(s, ctx); err != nil {
		return nil, err
	}
	if err := s.configure(); err != nil {
		return nil, err
	}
	if options.TCP {
		if s.port, err = freePort(); err != nil {
			return nil, err
		}
	}
	return s, s.Restart(ctx)
}

func (s *Server) initdb(ctx context.Context) error {
	args := []string{"--pgdata", s.DataDir(), "--no-sync", "--no-instructions", "--encoding=UTF8", "--locale=C",
		"--text-search-config=english", "--username", s.options.Superuser, "--auth-local=trust"}
	if provider, locale := s.options.Provider, s.options.Locale; provider == "libc" {
		args = append(args, "--lc-collate", locale, "--lc-ctype", cmp.Or(s.options.CType, locale))
	} else {
		args = append(args, "--locale-provider", provider, "--"+provider+"-locale", locale)
		if s.options.Rules != "" {
			args = append(args, "--icu-rules", s.options.Rules)
		}
		// Text search takes its letters from libc, whatever the provider.
		if s.HasLocale(ctx, "C.UTF-8") {
			args = append(args, "--lc-ctype", "C.UTF-8")
		}
	}
	if !s.options.TCP {
		return s.folder.run(ctx, s.Programs.Path("initdb"), append(args, "--auth-host=reject")...)
	}
	file, err := s.folder.createFile("password")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(s.options.Password)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return s.folder.run(ctx, s.Programs.Path("initdb"), append(args, "--auth-host=scram-sha-256", "--pwfile", file.Name())...)
}

// configure appends our settings to postgresql.conf, where the last one wins.
func (s *Server) configure() error {
	settings := map[string]string{
		"listen_addresses": "", "unix_socket_directories": s.Dir(),
		"fsync": "off", "full_page_writes": "off", "timezone": "UTC",
	}
	if s.options.TCP {
		settings["listen_addresses"] = "127.0.0.1"
	}
	maps.Copy(settings, s.options.Settings)
	var text strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `'`, `''`, "\n", `\n`)
	for name, value := range settings {
		fmt.Fprintf(&text, "%s = '%s'\n", name, escape.Replace(value))
	}
	file, err := os.OpenFile(filepath.Join(s.DataDir(), "postgresql.conf"), os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text.String())
	return errors.Join(err, file.Close())
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// Restart starts the server again on the same data and port, halting it first
// if it is running, and returns once it accepts connections.
func (s *Server) Restart(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return errors.New("the PostgreSQL server has been removed")
	}
	s.signal(syscall.SIGINT)
	cmd := s.folder.command(context.WithoutCancel(ctx), s.Programs.Path("postgres"), "-D", s.DataDir(), "-p", strconv.Itoa(s.port))
	cmd.Stdout, cmd.Stderr = s.log, s.log
	if err := s.folder.start(cmd); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = s.folder.wait(cmd) // the log says why
		close(exited)
	}()
	poll := time.NewTicker(3 * time.Millisecond)
	defer poll.Stop()
	for {
		select {
		case <-poll.C:
			if lock := readLockFile(s.Dir()); lock.ready && lock.pid == cmd.Process.Pid {
				return nil
			}
		case <-exited:
			return fmt.Errorf("PostgreSQL did not start: %s", s.Log())
		case <-ctx.Done():
			s.signal(syscall.SIGQUIT)
			return ctx.Err()
		}
	}
}

// signal ends the postmaster and waits for it. The caller holds mu.
func (s *Server) signal(sig syscall.Signal) {
	if s.process == nil {
		return
	}
	_ = s.process.Signal(sig) // it may have exited by itself
	select {
	case <-s.exited:
	case <-time.After(30 * time.Second):
		_ = s.process.Kill()
		<-s.exited
	}
}

// Halt shuts the server down cleanly and keeps its data for Restart.
func (s *Server) Halt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signal(syscall.SIGINT)
}

// Crash ends the server at once. Restart then recovers from the write-ahead log.
func (s *Server) Crash() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signal(syscall.SIGQUIT)
}

// Stop ends the server and removes its folder. A second call does nothing.
func (s *Server) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil
	}
	s.stopped = true
	s.signal(syscall.SIGQUIT)
	s.log.Close()
	return s.folder.remove()
}

// Exited returns a channel that closes when the latest postmaster has ended.
func (s *Server) Exited() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.exited
}

// PID returns the process ID of the latest postmaster.
func (s *Server) PID() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process.Pid
}

// Dir returns the private folder, which holds the socket.
func (s *Server) Dir() string { return s.folder.path }

// DataDir returns the data directory.
func (s *Server) DataDir() string { return filepath.Join(s.Dir(), "data") }

// Port returns the TCP port, which is also the socket's number.
func (s *Server) Port() int { return s.port }

// CreateFile makes a new file in Dir that the server can read.
func (s *Server) CreateFile(name string) (*os.File, error) { return s.folder.createFile(name) }

// URL returns the superuser's URL for a database: over TCP with the password if
// the server listens there, and otherwise over the socket.
func (s *Server) URL(database string) string {
	u := url.URL{Scheme: "postgres", User: url.User(s.options.Superuser), Path: "/" + database}
	query := url.Values{"sslmode": {"disable"}}
	if s.options.TCP {
		u.User = url.UserPassword(s.options.Superuser, s.options.Password)
		u.Host = net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port))
	} else {
		query.Set("host", s.Dir())
		query.Set("port", strconv.Itoa(s.port))
	}
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20") // libpq reads + as itself
	return u.String()
}

// Log returns the last few kilobytes of the server's log.
func (s *Server) Log() string {
	info, err := s.log.Stat()
	if err != nil {
		return ""
	}
	tail := make([]byte, min(info.Size(), 4096))
	n, _ := s.log.ReadAt(tail, info.Size()-int64(len(tail)))
	return strings.TrimSpace(string(tail[:n]))
}
