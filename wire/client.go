package wire

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/semaphore"

	"starcast/internal/sqlerr"
)

// farewellTimeout is how long a connection that is ending waits for its client
// to read the reason.
const farewellTimeout = 500 * time.Millisecond

// Client is one connection, as its Session sees it. All methods but CopyIn are
// safe for concurrent use.
type Client struct {
	User string
	// Parameters are the startup parameters other than user and database.
	Parameters map[string]string

	server      *Server
	database    string
	version     uint32
	certificate *certificate // nil without TLS

	// ctx ends with the connection. A cause that is a *sqlerr.Error is sent.
	ctx context.Context
	end context.CancelCauseFunc

	socket     net.Conn
	conn       net.Conn // socket, or TLS over it
	in         *bufio.Reader
	inbox      chan incoming
	inboxBytes *semaphore.Weighted
	reader     sync.WaitGroup

	writing sync.Mutex
	out     []byte
	broken  bool
}

func newClient(server *Server, conn net.Conn) *Client {
	c := &Client{server: server, socket: conn, conn: conn, in: bufio.NewReader(conn)}
	c.ctx, c.end = context.WithCancelCause(server.alive)
	return c
}

// Address returns where the client connects from.
func (c *Client) Address() net.Addr { return c.socket.RemoteAddr() }

// TLS describes the connection's encryption, or is nil if it has none.
func (c *Client) TLS() *tls.ConnectionState {
	conn, encrypted := c.conn.(*tls.Conn)
	if !encrypted {
		return nil
	}
	state := conn.ConnectionState()
	return &state
}

// Terminate ends the connection, and tells the client why.
func (c *Client) Terminate(reason *sqlerr.Error) { c.end(reason) }

// serve runs the connection to its end.
func (c *Client) serve() {
	context.AfterFunc(c.ctx, func() {
		// These fail only if the socket is closed already.
		_ = c.socket.SetReadDeadline(time.Now())
		_ = c.socket.SetWriteDeadline(time.Now().Add(farewellTimeout))
	})
	c.endWith(c.run)
	if reason, ok := errors.AsType[*sqlerr.Error](context.Cause(c.ctx)); ok {
		c.Send(response(Fatal(reason)))
		_ = c.Flush() // The client may be gone.
	}
	c.conn.Close()
	c.reader.Wait()
}

// endWith ends the connection with the error or the panic of work, so that a
// fault met by one client does not reach the others.
func (c *Client) endWith(work func() error) {
	defer func() {
		if fault := recover(); fault != nil {
			c.server.options.Logger.Error("panic in a client's connection", "panic", fault, "stack", string(debug.Stack()))
			c.end(sqlerr.New(sqlerr.InternalError, "internal error").WithHint("The server's log has the details."))
		}
	}()
	c.end(work())
}

func (c *Client) run() error {
	if err := c.login(); err != nil {
		return err
	}
	leave, err := c.server.admit()
	if err != nil {
		return err
	}
	defer leave()

	c.inbox, c.inboxBytes = make(chan incoming, readAheadMessages), semaphore.NewWeighted(readAheadBytes)
	c.reader.Go(func() { c.endWith(c.readAhead) })

	session, err := c.server.options.Handler.Open(c.ctx, c)
	if err != nil {
		return sqlerr.From(err)
	}
	defer session.Close()

	secret := make([]byte, 4)
	if c.version >= pgproto3.ProtocolVersion32 {
		secret = make([]byte, 32)
	}
	rand.Read(secret)
	defer c.server.register(&cancelKey{secret, session})()
	c.Send(&pgproto3.BackendKeyData{ProcessID: session.PID(), SecretKey: secret})
	return c.converse(session)
}

// converse answers one run of messages after another.
func (c *Client) converse(session Session) error {
	status := byte('I')
	for {
		c.Send(&pgproto3.ReadyForQuery{TxStatus: status})
		if err := c.Flush(); err != nil {
			return err
		}
		// Draining ends the wait of a client that is outside a transaction.
		patience := c.ctx
		if status == 'I' {
			patience = c.server.draining
		}
		first, err := c.receive(patience)
		if c.ctx.Err() == nil && patience.Err() != nil {
			return Terminated()
		}
		if err != nil {
			return err
		}
		if err := c.answerUpToSync(session, first); err != nil {
			return err
		}
		status, err = session.Sync(c.ctx)
		if err := c.report(err); err != nil {
			return err
		}
	}
}

// answerUpToSync handles messages, from the given one on, until the client is
// due a ReadyForQuery.
func (c *Client) answerUpToSync(session Session, message pgproto3.FrontendMessage) error {
	for failed := false; ; {
		var err error
		switch message.(type) {
		case *pgproto3.Sync:
			return nil
		case *pgproto3.Terminate:
			return io.EOF
		case *pgproto3.Flush:
			err = c.Flush()
		case *pgproto3.CopyData, *pgproto3.CopyDone, *pgproto3.CopyFail:
			// These trail a COPY that has failed.
		case *pgproto3.Query, *pgproto3.FunctionCall:
			if !failed {
				return c.report(session.Handle(c.ctx, message))
			}
		default:
			if !failed {
				cause := session.Handle(c.ctx, message)
				failed, err = cause != nil, c.report(cause)
			}
		}
		if err == nil {
			message, err = c.receive(c.ctx)
		}
		if err != nil {
			return err
		}
	}
}

// report sends a session's error, if any. It returns those that end the connection.
func (c *Client) report(err error) error {
	if c.ctx.Err() != nil || err == nil {
		return context.Cause(c.ctx)
	}
	e := sqlerr.From(err)
	if e.Severity == "FATAL" || e.Severity == "PANIC" {
		return e
	}
	c.Send(response(e))
	return c.Flush()
}
