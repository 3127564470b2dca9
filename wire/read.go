package wire

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/internal/sqlerr"
)

// A client is read ahead of its running statement by this much, so that the end
// of its stream is seen behind the messages that it has pipelined.
const (
	readAheadBytes    = 1 << 20
	readAheadMessages = 256
)

// incoming is a message that has been read, with its share of readAheadBytes.
type incoming struct {
	message pgproto3.FrontendMessage
	weight  int64
}

// readBody reads a length and the body that follows into a new buffer, which
// grows only as the bytes arrive.
func readBody(in *bufio.Reader, limit int) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return nil, err
	}
	size := int(int32(binary.BigEndian.Uint32(header[:]))) - len(header)
	if size < 0 {
		return nil, violation("invalid message length")
	}
	if size > limit {
		return nil, sqlerr.New(sqlerr.ProgramLimitExceeded, "message of %d bytes exceeds the limit of %d", size, limit)
	}
	var body []byte
	for len(body) < size {
		have := len(body)
		step := min(size-have, max(have, 64<<10))
		body = slices.Grow(body, step)[:have+step]
		if _, err := io.ReadFull(in, body[have:]); err != nil {
			return nil, err
		}
	}
	return body, nil
}

// readMessage reads one message of a client that has logged in.
func readMessage(in *bufio.Reader, limit int) (incoming, error) {
	kind, err := in.ReadByte()
	if err != nil {
		return incoming{}, err
	}
	var message pgproto3.FrontendMessage
	switch kind {
	case 'Q':
		message = new(pgproto3.Query)
	case 'P':
		message = new(pgproto3.Parse)
	case 'B':
		message = new(pgproto3.Bind)
	case 'D':
		message = new(pgproto3.Describe)
	case 'E':
		message = new(pgproto3.Execute)
	case 'C':
		message = new(pgproto3.Close)
	case 'H':
		message = new(pgproto3.Flush)
	case 'S':
		message = new(pgproto3.Sync)
	case 'X':
		message = new(pgproto3.Terminate)
	case 'F':
		message = new(pgproto3.FunctionCall)
	case 'd':
		message = new(pgproto3.CopyData)
	case 'c':
		message = new(pgproto3.CopyDone)
	case 'f':
		message = new(pgproto3.CopyFail)
	default:
		return incoming{}, violation("invalid frontend message type %d", kind)
	}
	body, err := readBody(in, limit)
	if err != nil {
		return incoming{}, err
	}
	if message.Decode(body) != nil {
		return incoming{}, violation("invalid format of a message of type %q", kind)
	}
	return incoming{message, int64(min(len(body), readAheadBytes))}, nil
}

// readAhead fills the inbox until the stream or the connection ends.
func (c *Client) readAhead() error {
	for {
		next, err := readMessage(c.in, c.server.options.MaxMessageSize)
		if err != nil {
			return err
		}
		if err := c.inboxBytes.Acquire(c.ctx, next.weight); err != nil {
			return err
		}
		select {
		case c.inbox <- next:
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
	}
}

// receive waits for the next message, or for ctx or the connection to end.
func (c *Client) receive(ctx context.Context) (pgproto3.FrontendMessage, error) {
	select {
	case next := <-c.inbox:
		c.inboxBytes.Release(next.weight)
		return next.message, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-c.ctx.Done():
		return nil, context.Cause(c.ctx)
	}
}

// CopyIn returns the next data of a COPY FROM STDIN, or io.EOF at its end. The
// session has sent CopyInResponse, and may stop reading at any time.
func (c *Client) CopyIn(ctx context.Context) ([]byte, error) {
	if err := c.Flush(); err != nil {
		return nil, err
	}
	for {
		message, err := c.receive(ctx)
		if errors.Is(err, io.EOF) {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil {
			return nil, err
		}
		switch m := message.(type) {
		case *pgproto3.CopyData:
			return m.Data, nil
		case *pgproto3.CopyDone:
			return nil, io.EOF
		case *pgproto3.CopyFail:
			return nil, sqlerr.New(sqlerr.QueryCanceled, "COPY from stdin failed: %s", m.Message)
		case *pgproto3.Flush, *pgproto3.Sync:
			// Drivers send these before they know that the statement is a COPY.
		default:
			return nil, Fatal(violation("unexpected message during COPY from stdin"))
		}
	}
}
