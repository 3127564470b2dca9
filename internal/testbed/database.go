// Package testbed runs a whole deployment on one machine, for the demo, the
// integration tests and the benchmarks: PostgreSQL servers that hold sample
// data, and peers as processes of their own. Everything listens on loopback,
// and nothing outlasts this process, however it ends.
//
// It knows the product only as a user does: by its command line, its
// configuration file, its log and the PostgreSQL protocol.
package testbed

import (
	"context"
	"maps"
	"net"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/pgserver"
)

// Server is an upstream PostgreSQL server. Crash kills it, Halt stops it, and
// Restart brings it back on the same port.
type Server struct{ *pgserver.Server }

// StartServer starts a server whose text sorts as ICU en-US, because the C
// locale hides faults of collation. Call Stop when done.
func StartServer(ctx context.Context, settings map[string]string) (*Server, error) {
	// Autovacuum would change plans and outdate caches at moments of its own.
	all := map[string]string{"autovacuum": "off", "max_connections": "500"}
	maps.Copy(all, settings)
	server, err := pgserver.Start(ctx, pgserver.Options{Provider: "icu", Locale: "en-US", TCP: true, Settings: all})
	if err != nil {
		return nil, err
	}
	return &Server{server}, nil
}

// Freeze suspends the server's processes until thaw is called. Its connections
// stay open and say nothing, as when a network fails.
func (s *Server) Freeze(ctx context.Context) (thaw func(), err error) {
	rows, err := s.Database("postgres").Query(ctx, "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
	if err != nil {
		return nil, err
	}
	pids := []int{s.PID()}
	for _, row := range rows {
		pid, err := strconv.Atoi(row[0])
		if err != nil {
			return nil, err
		}
		pids = append(pids, pid)
	}
	return freeze(pids...)
}

// Address returns the host:port on which the server listens.
func (s *Server) Address() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.Port())) }

// Database is one database of a server.
type Database struct {
	Server *Server
	Name   string
}

// Database returns a database that exists already.
func (s *Server) Database(name string) *Database { return &Database{s, name} }

// NewDatabase makes an empty database, which lasts as long as the server.
func (s *Server) NewDatabase(ctx context.Context, name string) (*Database, error) {
	return s.Database(name), s.Database("postgres").Exec(ctx, "CREATE DATABASE "+pgx.Identifier{name}.Sanitize())
}

// URL logs in as the superuser.
func (d *Database) URL() string { return d.Server.URL(d.Name) }

// Exec runs a script on a connection of its own.
func (d *Database) Exec(ctx context.Context, sql string) error {
	_, err := d.Query(ctx, sql)
	return err
}

// Query runs a script on a connection of its own, as the function Query does.
func (d *Database) Query(ctx context.Context, sql string) ([][]string, error) {
	return QueryAt(ctx, d.URL(), sql)
}

// QueryAt runs a script on a connection of its own to a URL, as Query does.
func QueryAt(ctx context.Context, url, sql string) ([][]string, error) {
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	return Query(ctx, conn, sql)
}

// Query runs a script and returns the rows of its last statement as text, with
// NULL as the empty string.
func Query(ctx context.Context, conn *pgconn.PgConn, sql string) ([][]string, error) {
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results) == 0 {
		return nil, err
	}
	var rows [][]string
	for _, values := range results[len(results)-1].Rows {
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = string(value)
		}
		rows = append(rows, row)
	}
	return rows, nil
}
