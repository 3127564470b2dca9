// Package mariadbtest runs throwaway MariaDB servers for tests and benchmarks.
// Each listens on loopback, reads none of the machine's configuration, and leaves
// nothing behind however this process ends.
package mariadbtest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"starcast/internal/testbed"
)

const administrator = "admin"

var ready = regexp.MustCompile("ready for connections")

// Server is a running MariaDB.
type Server struct {
	*testbed.Process
	// Address is the host and port, and Socket the path of the Unix socket.
	Address, Socket string

	folder    *testbed.Folder
	password  string
	databases atomic.Int64
}

// Start starts a server with any further command-line options. The context
// bounds only the start; call Stop when done.
func Start(ctx context.Context, options ...string) (_ *Server, err error) {
	s := &Server{password: rand.Text()}
	if s.folder, err = testbed.NewFolder(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("could not start MariaDB (is the package mariadb-server installed?): %w", err), s.Stop())
		}
	}()
	self, err := user.Current()
	if err != nil {
		return nil, err
	}
	common := []string{"--no-defaults", "--datadir=" + s.path("data"), "--tmpdir=" + s.folder.Path, "--user=" + self.Username,
		"--skip-name-resolve", "--innodb-log-file-size=32M", "--innodb-flush-method=nosync", "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync"}
	install, err := testbed.StartProcess("mariadb-install-db", append(slices.Clone(common), "--skip-test-db"), nil)
	if err != nil {
		return nil, err
	}
	defer install.Kill()
	if err := install.Wait(ctx); err != nil {
		return nil, fmt.Errorf("%w: %s", err, install.Log())
	}

	grant := fmt.Sprintf("GRANT ALL ON *.* TO %s IDENTIFIED BY '%s' WITH GRANT OPTION;\n", administrator, s.password)
	if err := os.WriteFile(s.path("init.sql"), []byte(grant), 0o600); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", testbed.AnyPort)
	if err != nil {
		return nil, err
	}
	s.Address, s.Socket = listener.Addr().String(), s.path("socket")
	host, port, _ := net.SplitHostPort(s.Address)
	listener.Close()
	s.Process, err = testbed.StartProcess(serverProgram(), slices.Concat(common, []string{"--bind-address=" + host, "--port=" + port,
		"--socket=" + s.Socket, "--init-file=" + s.path("init.sql"), "--secure-file-priv=" + s.folder.Path, "--character-set-server=utf8mb4"}, options), nil)
	if err != nil {
		return nil, err
	}
	_, err = s.AwaitLog(ctx, ready)
	return s, err
}

// serverProgram allows for Debian, which keeps it off an ordinary user's path.
func serverProgram() string {
	if path, err := exec.LookPath("mariadbd"); err == nil {
		return path
	}
	return "/usr/sbin/mariadbd"
}

func (s *Server) path(name string) string { return filepath.Join(s.folder.Path, name) }

// Stop kills the server and removes its files.
func (s *Server) Stop() error {
	if s.Process != nil {
		s.Kill()
	}
	return s.folder.Remove()
}

// Database is one database of a server.
type Database struct {
	Server *Server
	Name   string
}

// NewDatabase makes an empty database, which lasts as long as the server.
func (s *Server) NewDatabase(ctx context.Context) (*Database, error) {
	name := fmt.Sprintf("test%d", s.databases.Add(1))
	return &Database{s, name}, (&Database{Server: s}).Exec(ctx, "CREATE DATABASE "+name)
}

// URL logs in as the administrator.
func (d *Database) URL() string { return d.URLAs(administrator, d.Server.password) }

// URLAs logs in as some other user.
func (d *Database) URLAs(user, password string) string {
	return (&url.URL{Scheme: "mysql", User: url.UserPassword(user, password), Host: d.Server.Address, Path: d.Name}).String()
}

// Open returns one session of the administrator's, which the caller closes. It
// takes scripts, is in UTC, and lets any date be stored.
func (d *Database) Open() (*sql.DB, error) {
	config := mysql.NewConfig()
	config.User, config.Passwd, config.Addr, config.DBName = administrator, d.Server.password, d.Server.Address, d.Name
	config.MultiStatements = true
	config.Params = map[string]string{"sql_mode": "'ALLOW_INVALID_DATES'", "time_zone": "'+00:00'", "sql_select_limit": "18446744073709551615"}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	session := sql.OpenDB(connector)
	session.SetMaxOpenConns(1)
	return session, nil
}

// Exec runs a script in a session of its own.
func (d *Database) Exec(ctx context.Context, script string) error {
	session, err := d.Open()
	if err != nil {
		return err
	}
	defer session.Close()
	if _, err := session.ExecContext(ctx, script); err != nil {
		return fmt.Errorf("%w\nin: %.500s", err, script)
	}
	return nil
}
