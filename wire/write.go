package wire

import (
	"cmp"
	"context"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/internal/sqlerr"
)

const (
	// flushSize is how much output gathers before it is written.
	flushSize = 64 << 10
	// idleBufferSize is the largest output buffer that an idle client keeps.
	idleBufferSize = 2 * flushSize
)

// Send queues a message. Like Append it may wait for a slow client. A failure
// ends the connection's context.
func (c *Client) Send(message pgproto3.BackendMessage) {
	if err := c.Append(message.Encode); err != nil {
		c.end(err)
	}
}

// Append lets encode add whole messages to the output buffer, and writes the
// buffer once it is large, waiting for as long as the client takes to read it.
// If encode fails, nothing is added.
func (c *Client) Append(encode func(buffer []byte) ([]byte, error)) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	out, err := encode(c.out)
	if err != nil {
		return err
	}
	if c.out = out; len(out) < flushSize {
		return nil
	}
	return c.write()
}

// Flush writes what has been queued.
func (c *Client) Flush() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	err := c.write()
	if cap(c.out) > idleBufferSize {
		c.out = nil
	}
	return err
}

func (c *Client) write() error {
	out := c.out
	c.out = out[:0]
	if len(out) > 0 && !c.broken {
		if _, err := c.conn.Write(out); err != nil {
			c.broken = true
			c.end(err)
		}
	}
	if c.broken {
		return context.Cause(c.ctx)
	}
	return nil
}

// Notice queues a NoticeResponse.
func (c *Client) Notice(notice *sqlerr.Error) {
	c.Send((*pgproto3.NoticeResponse)(response(notice)))
}

func response(e *sqlerr.Error) *pgproto3.ErrorResponse {
	severity := cmp.Or(e.Severity, "ERROR")
	// A zero byte would end its field early and start one of the sender's choice.
	text := func(s string) string { return strings.ReplaceAll(s, "\x00", `\0`) }
	return &pgproto3.ErrorResponse{
		Severity: severity, SeverityUnlocalized: severity, Code: e.Code,
		Message: text(e.Message), Detail: text(e.Detail), Hint: text(e.Hint), Position: e.Position, Where: text(e.Where),
		InternalQuery: e.InternalQuery, InternalPosition: e.InternalPosition,
		SchemaName: e.Schema, TableName: e.Table, ColumnName: e.Column, DataTypeName: e.DataType,
		ConstraintName: e.Constraint, File: e.File, Line: e.Line, Routine: e.Routine,
	}
}

// Fatal returns a copy of e that ends the connection.
func Fatal(e *sqlerr.Error) *sqlerr.Error {
	fatal := *e
	fatal.Severity = "FATAL"
	return &fatal
}

// Terminated is the error of a connection that an administrator has ended.
func Terminated() *sqlerr.Error {
	return Fatal(sqlerr.New(sqlerr.AdminShutdown, "terminating connection due to administrator command"))
}

func violation(format string, args ...any) *sqlerr.Error {
	return sqlerr.New(sqlerr.ProtocolViolation, format, args...)
}
