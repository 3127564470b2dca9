package postgres

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/federation/source/remote"
)

const (
	minServerVersion = 130000
	// cancelInterval spaces cancel requests. One is lost if it overtakes the
	// statement that it is meant for.
	cancelInterval = 100 * time.Millisecond
	// cancelGrace is how long a server may take to obey before we hang up.
	cancelGrace = 3 * time.Second
)

// conn is a connection that pgconn has opened and can cancel. All other traffic
// goes through exchange, on the bare socket. One goroutine uses it at a time.
type conn struct {
	pg   *pgconn.PgConn
	pool *pool
	// version, standby and started are the server's when the connection began.
	version int
	standby bool
	started string
	// backend is the server process, or empty while a pooler is free to pick one.
	backend string
	pooled  bool

	inTransaction bool
	broken        bool
}

const startTimeSQL = `extract(epoch FROM pg_catalog.pg_postmaster_start_time())::pg_catalog.numeric`

func (p *pool) connect(ctx context.Context) (*conn, error) {
	if p.Life.Err() != nil {
		return nil, &linkError{p.config, remote.ErrClosed, true}
	}
	pg, err := pgconn.ConnectConfig(ctx, p.config)
	if err != nil {
		return nil, &linkError{p.config, err, true}
	}
	c := &conn{pg: pg, pool: p}
	// After a slow write pgconn leaves a goroutine reading, which would take our first answer.
	syncing, cancel := context.WithTimeout(ctx, p.config.ConnectTimeout)
	defer cancel()
	if err := pg.SyncConn(syncing); err != nil {
		c.close()
		return nil, &linkError{p.config, err, true}
	}
	var hello script
	hello.query(`SELECT pg_catalog.current_setting('server_version_num'), pg_catalog.pg_is_in_recovery(), pg_catalog.pg_backend_pid(), `+startTimeSQL,
		4, func(row []string) {
			c.version, _ = strconv.Atoi(row[0])
			c.standby, c.backend, c.started = row[1] == "t", row[2], row[3]
			c.pooled = c.backend != strconv.Itoa(int(pg.PID()))
		})
	if err = c.runOrHangUp(ctx, &hello); err == nil && c.version < minServerVersion {
		err = &linkError{p.config, fmt.Errorf("PostgreSQL %d is too old; version 13 or later is needed", c.version/10000), true}
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *conn) close() {
	_ = c.pg.Conn().SetDeadline(time.Now().Add(100 * time.Millisecond))
	_ = c.pg.Close(context.Background())
}

// script is statements that make one round trip.
type script struct {
	sql   strings.Builder
	steps []step
	// copyTo receives the data of a COPY TO STDOUT.
	copyTo io.Writer
}

// step says what to do with one statement's result.
type step struct {
	columns int
	// row is given each row in text format, with NULL as the empty string.
	row func([]string)
	// single says that the statement must return a row.
	single bool
	// types is given the OIDs of the result's columns.
	types func([]uint32)
}

func statements(sql ...string) *script {
	s := &script{}
	s.exec(sql...)
	return s
}

func (s *script) add(sql string, st step) {
	s.sql.WriteString(sql)
	s.sql.WriteByte(';')
	s.steps = append(s.steps, st)
}

// exec adds statements, one to a string, whose results do not matter.
func (s *script) exec(sql ...string) {
	for _, statement := range sql {
		s.add(statement, step{})
	}
}

// query adds a statement that returns one row of so many columns.
func (s *script) query(sql string, columns int, row func([]string)) {
	s.add(sql, step{columns: columns, row: row, single: true})
}

// each adds a statement that returns any number of rows.
func (s *script) each(sql string, columns int, row func([]string)) {
	s.add(sql, step{columns: columns, row: row})
}

// run runs a script. If ctx ends or its copyTo fails, the server is told to stop,
// and the connection stays usable if it does.
func (c *conn) run(ctx context.Context, s *script) error {
	return c.runWith(ctx, s, func(done <-chan struct{}) {
		patience, cancel := context.WithTimeout(c.pool.Life, cancelGrace)
		defer cancel()
		for patience.Err() == nil {
			_ = c.pg.CancelRequest(patience)
			if patience.Err() != nil {
				break // the request may yet arrive, and hit a later statement
			}
			select {
			case <-done:
				return
			case <-patience.Done():
			case <-time.After(cancelInterval):
			}
		}
		_ = c.pg.Conn().Close()
	})
}

// runOrHangUp is run for scripts that are over at once on a healthy server.
func (c *conn) runOrHangUp(ctx context.Context, s *script) error {
	return c.runWith(ctx, s, func(<-chan struct{}) { _ = c.pg.Conn().Close() })
}

// runWith calls interrupt, with a channel that closes when the server has
// finished, if the script must stop. It returns only after interrupt has.
func (c *conn) runWith(ctx context.Context, s *script, interrupt func(done <-chan struct{})) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	done, interrupted := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		interrupt(done)
	})
	err := c.exchange(ctx, s, abort)
	close(done)
	if !stop() {
		<-interrupted
		// Setting a deadline fails just if the socket was closed.
		c.broken = c.broken || c.pg.Conn().SetDeadline(time.Time{}) != nil
		return context.Cause(ctx)
	}
	return err
}
