// Package pgtest gives tests real PostgreSQL servers. Text sorts as ICU en-US,
// because the C locale hides faults of collation.
//
// Most tests need only NewDatabase, which uses one server for the whole test
// binary. Tests that stop a server or change its settings call Start.
package pgtest

import (
	"context"
	"fmt"
	"maps"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"starcast/internal/pgserver"
)

// Server is a server on a loopback port.
type Server struct{ *pgserver.Server }

// Database is one database of a server.
type Database struct {
	Server *Server
	Name   string
	// URL logs in as the superuser, postgres, with a password.
	URL string
}

var (
	shared struct {
		sync.Once
		server *Server
		err    error
	}
	databases atomic.Int64
)

func start(settings ...map[string]string) (*Server, error) {
	all := map[string]string{"shared_buffers": "32MB", "max_connections": "200", "jit": "off", "autovacuum": "off"}
	for _, more := range settings {
		maps.Copy(all, more)
	}
	server, err := pgserver.Start(context.Background(), pgserver.Options{Provider: "icu", Locale: "en-US", TCP: true, Settings: all})
	if err != nil {
		return nil, err
	}
	return &Server{server}, nil
}

// Start starts a server of the test's own, with any further configuration
// parameters, and removes it when the test ends.
func Start(t testing.TB, settings ...map[string]string) *Server {
	t.Helper()
	s, err := start(settings...)
	if err != nil {
		t.Fatal(err)
	}
	return own(t, s.Server)
}

// Standby starts a hot standby of s, and removes it when the test ends.
func (s *Server) Standby(t testing.TB) *Server {
	t.Helper()
	standby, err := s.Server.Standby(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return own(t, standby)
}

func own(t testing.TB, server *pgserver.Server) *Server {
	t.Cleanup(func() {
		if err := server.Stop(); err != nil {
			t.Error(err)
		}
	})
	return &Server{server}
}

// Shared returns the test binary's one server, starting it on first use. It is
// removed by Run, or else just after the process ends.
func Shared(t testing.TB) *Server {
	t.Helper()
	shared.Do(func() { shared.server, shared.err = start() })
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	return shared.server
}

// Run runs the tests, removes the shared server and returns the exit code. It
// is for a TestMain that goes on to look for leaks.
func Run(m *testing.M) int {
	code := m.Run()
	if shared.server != nil {
		if err := shared.server.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	return code
}

// NewDatabase makes an empty database on the shared server.
func NewDatabase(t testing.TB) *Database {
	t.Helper()
	return Shared(t).NewDatabase(t)
}

// NewDatabase makes an empty database, which lasts as long as the server.
func (s *Server) NewDatabase(t testing.TB) *Database {
	t.Helper()
	name := fmt.Sprintf("test_%d", databases.Add(1))
	s.Database("postgres").Exec(t, "CREATE DATABASE "+name+" TEMPLATE template0")
	return s.Database(name)
}

// Database returns a database that exists already.
func (s *Server) Database(name string) *Database {
	return &Database{Server: s, Name: name, URL: s.URL(name)}
}

// Connect opens a connection that closes when the test ends.
func (d *Database) Connect(t testing.TB) *pgx.Conn {
	t.Helper()
	conn := d.connect(t)
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

// Exec runs a script of one or more statements on a connection of its own.
func (d *Database) Exec(t testing.TB, sql string) {
	t.Helper()
	conn := d.connect(t)
	defer conn.Close(context.Background())
	if _, err := conn.Exec(context.Background(), sql); err != nil {
		t.Fatalf("%v\nin: %.500s", err, sql)
	}
}

// connect does not use the test's context, so that it works in a cleanup too.
func (d *Database) connect(t testing.TB) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(context.Background(), d.URL)
	if err != nil {
		t.Fatal(err)
	}
	return conn
}
