package mysql

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"
)

const (
	// killDelay lets a statement that is nearly over end by itself, which is
	// cheaper than logging in to stop it.
	killDelay = 5 * time.Millisecond
	// killInterval spaces the requests to stop. One is lost if it overtakes the
	// statement that it is meant for.
	killInterval = 100 * time.Millisecond
	// killGrace is how long a server may take to obey before we hang up.
	killGrace = 3 * time.Second
)

// driverConn is what we use of the driver. Going around database/sql spares each
// row a lock and a copy. The driver is never given a context that can end: it
// would hang up, which loses the snapshot and leaves the query running.
type driverConn interface {
	driver.Conn
	driver.QueryerContext
	driver.Validator
}

// conn is a session on the server. One goroutine uses it at a time.
type conn struct {
	server *server
	driver driverConn
	socket *socket
	// id names the session among those of the server that instance names.
	id        int64
	instance  string
	maxPacket int
	mariaDB   bool

	inTransaction bool
}

// rowFunc is lent each row of a result. A value is nil, an int64, a float32, a
// float64 or a []byte.
type rowFunc func(row []driver.Value) error

func (c *conn) broken() bool { return c.socket.life.Err() != nil || !c.driver.IsValid() }

func (c *conn) close() {
	_ = c.socket.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	_ = c.driver.Close()
}

func (c *conn) rollBack() {
	if c.inTransaction {
		c.inTransaction = false
		c.restore("ROLLBACK")
	}
}

// restore runs a short statement without which the connection is of no use.
func (c *conn) restore(sql string) {
	ctx, cancel := context.WithTimeout(c.server.Life, c.server.config.Timeout)
	defer cancel()
	if c.quickly(ctx, func() error { return c.send(sql, nil) }) != nil {
		_ = c.socket.Close()
	}
}

// quickly runs work that is over at once on a healthy server, and hangs up if
// ctx ends first.
func (c *conn) quickly(ctx context.Context, work func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	err := work()
	if !stop() {
		_ = c.socket.Close()
		return context.Cause(ctx)
	}
	return err
}

// impatiently runs work with the shortest wait for locks that the server allows.
func (c *conn) impatiently(ctx context.Context, work func() error) error {
	defer c.restore("SET lock_wait_timeout = 2000000")
	if err := c.query(ctx, "SET lock_wait_timeout = 0", nil); err != nil {
		return err
	}
	return work()
}

// query runs a statement. If ctx ends or each fails, the server is told to stop,
// and the connection and its transaction stay usable if it does.
func (c *conn) query(ctx context.Context, sql string, each rowFunc) error {
	return c.interruptibly(ctx, each, func(each rowFunc) error { return c.send(sql, each) })
}

// queryExactly is query by the binary protocol. That takes a round trip more,
// but numbers are not printed, which is slow and rounds a FLOAT.
func (c *conn) queryExactly(ctx context.Context, sql string, each rowFunc) error {
	return c.interruptibly(ctx, each, func(each rowFunc) error {
		statement, err := c.driver.Prepare(sql)
		if err != nil {
			return c.classify(err)
		}
		defer statement.Close()
		rows, err := statement.(driver.StmtQueryContext).QueryContext(context.Background(), nil)
		if err != nil {
			return c.classify(err)
		}
		return c.read(rows, each)
	})
}

// send runs a statement to its end. each may be nil.
func (c *conn) send(sql string, each rowFunc) error {
	rows, err := c.driver.QueryContext(context.Background(), sql, nil)
	if err != nil {
		return c.classify(err)
	}
	return c.read(rows, each)
}

func (c *conn) read(rows driver.Rows, each rowFunc) error {
	defer rows.Close() // it skips the rows that are left
	row := make([]driver.Value, len(rows.Columns()))
	for {
		switch err := rows.Next(row); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return c.classify(err)
		case each != nil:
			if err := each(row); err != nil {
				return err
			}
		}
	}
}

// classify tells a statement that failed from a connection that did.
func (c *conn) classify(err error) error {
	if refusal, ok := errors.AsType[*mysqldriver.MySQLError](err); ok && !endsSession(refusal) {
		return err
	}
	_ = c.socket.Close()
	if c.socket.failure != nil {
		err = c.socket.failure
	}
	return &linkError{cause: err}
}

// interruptibly calls run with a stand-in for each, and stops the statement if
// ctx ends or each fails. It returns only once no request to stop is under way.
func (c *conn) interruptibly(ctx context.Context, each rowFunc, run func(rowFunc) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	done, killed := make(chan struct{}), make(chan bool, 1)
	stop := context.AfterFunc(ctx, func() { killed <- c.kill(done) })
	err := run(func(row []driver.Value) error {
		if each == nil {
			return nil
		}
		err := each(row)
		if err != nil {
			abort(err)
		}
		return err
	})
	close(done)
	if stop() {
		return err
	}
	if <-killed {
		c.restore("DO 0") // fails, and we hang up, if a late request is still pending
	}
	return context.Cause(ctx)
}

// kill stops c's statement, which is over when done closes, or else hangs up.
// It reports whether it had to do either.
func (c *conn) kill(done <-chan struct{}) bool {
	select {
	case <-done:
		return false
	case <-time.After(killDelay):
	}
	patience, cancel := context.WithTimeout(c.server.Life, killGrace)
	defer cancel()
	defer context.AfterFunc(c.socket.life, cancel)()
	for {
		err := c.server.aside(patience, func(other *conn) error {
			if other.instance != c.instance {
				return nil // a load balancer chose another server, where the id is a stranger's
			}
			return other.send(fmt.Sprintf("KILL QUERY %d", c.id), nil)
		})
		if err != nil {
			_ = c.socket.Close()
			return true
		}
		select {
		case <-done:
			return true
		case <-time.After(killInterval):
		}
	}
}

// text spells a value of a row, with NULL as the empty string.
func text(value driver.Value) string {
	switch value := value.(type) {
	case nil:
		return ""
	case []byte:
		return string(value)
	}
	return fmt.Sprint(value)
}

// number returns 0 for a value that is not an integer.
func number(value driver.Value) int64 {
	n, _ := strconv.ParseInt(text(value), 10, 64)
	return n
}
