package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/internal/sqlerr"
)

const (
	// readSize takes many of the server's 8 kB writes in one system call, and
	// still fits a core's cache.
	readSize = 128 << 10
	// maxMessage bounds all messages but CopyData, which is never held whole.
	maxMessage = 64 << 20
	headerSize = 5
)

var (
	readBuffers = sync.Pool{New: func() any { return new([readSize]byte) }}
	errProtocol = errors.New("the server broke the protocol")
)

// exchange sends a script and reads until the server is ready again. If the
// script's copyTo fails, it calls abort and reads on; so it does after ctx ends.
func (c *conn) exchange(ctx context.Context, s *script, abort func(error)) error {
	if c.broken {
		return &linkError{config: c.pool.config, cause: net.ErrClosed}
	}
	sql := s.sql.String()
	if strings.IndexByte(sql, 0) >= 0 {
		return sqlerr.New("22021", `invalid byte sequence for encoding "UTF8": 0x00`)
	}
	message, err := (&pgproto3.Query{String: sql}).Encode(nil)
	if err != nil {
		return sqlerr.New(sqlerr.ProgramLimitExceeded, "statement is too long to send")
	}
	if c.pooled && !c.inTransaction {
		c.backend = ""
	}
	socket := c.pg.Conn()
	// The server reads a whole message before it answers, so a write that blocks
	// for long has met a stall. Allow for a link of 100 kB a second.
	_ = socket.SetWriteDeadline(time.Now().Add(c.pool.stallTimeout + c.pool.config.ConnectTimeout + time.Duration(len(message))*10*time.Microsecond))
	r := reply{steps: s.steps}
	if _, err = socket.Write(message); err == nil {
		err = r.read(&patientReader{ctx: ctx, c: c}, func(data []byte) {
			if s.copyTo != nil && ctx.Err() == nil {
				if _, err := s.copyTo.Write(data); err != nil {
					abort(err)
				}
			}
		})
	}
	if err != nil {
		c.broken = true
		if r.failure != nil && r.failure.SeverityUnlocalized != "ERROR" {
			err = r.failure // the server said why it hung up
		}
		return &linkError{config: c.pool.config, cause: err}
	}
	c.inTransaction = r.status != 'I'
	if r.failure != nil {
		return r.failure
	}
	return nil
}

// patientReader waits for as long as the server is shown to be working.
type patientReader struct {
	ctx context.Context
	c   *conn
}

func (r *patientReader) Read(p []byte) (int, error) {
	socket := r.c.pg.Conn()
	var last error
	for {
		_ = socket.SetReadDeadline(time.Now().Add(r.c.pool.stallTimeout))
		n, err := socket.Read(p)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if n > 0 {
			return n, nil
		}
		// The answer may have been on its way during the probe, so a verdict
		// stands only if one more wait brings nothing.
		if last != nil {
			return 0, last
		}
		last = r.c.probe(r.ctx)
	}
}

// reply follows the server's answer to a script.
type reply struct {
	steps   []step // those not yet complete
	rows    int    // of steps[0]
	failure *pgconn.PgError
	status  byte // ReadyForQuery's, once that has come
}

// read consumes messages up to ReadyForQuery. The server sends one CopyData a
// row, so their bodies are moved together and passed on once for each read.
func (r *reply) read(from io.Reader, copyData func([]byte)) error {
	pooled := readBuffers.Get().(*[readSize]byte)
	defer readBuffers.Put(pooled)
	buf := pooled[:]
	var have, owed int // bytes in buf; bytes still to come of a CopyData
	for {
		n, err := from.Read(buf[have:])
		if n == 0 && err != nil {
			return err
		}
		in := buf[:have+n]
		packed := min(owed, len(in))
		owed -= packed
		at, need := packed, 0
		for len(in)-at >= headerSize && r.status == 0 {
			kind, size := in[at], int(int32(binary.BigEndian.Uint32(in[at+1:])))-4
			body := in[at+headerSize:]
			if size < 0 || kind != 'd' && size > maxMessage {
				return errProtocol
			}
			if kind == 'd' {
				taken := copy(in[packed:], body[:min(size, len(body))])
				packed, at, owed = packed+taken, at+headerSize+taken, size-taken
				continue
			}
			if size > len(body) {
				need = headerSize + size
				break
			}
			if !r.handle(kind, body[:size]) {
				return errProtocol
			}
			at += headerSize + size
		}
		if packed > 0 {
			copyData(in[:packed])
		}
		if r.status != 0 {
			if at < len(in) {
				return io.ErrUnexpectedEOF // only a farewell comes unasked
			}
			return nil
		}
		if need > len(buf) {
			buf = make([]byte, need)
		}
		have = copy(buf, in[at:])
	}
}

// handle takes one message, and reports whether it made sense.
func (r *reply) handle(kind byte, body []byte) bool {
	switch kind {
	case 'N', 'S', 'A': // notices, parameters and notifications
		return true
	case 'E':
		var m pgproto3.ErrorResponse
		if m.Decode(body) != nil {
			return false
		}
		r.failure = pgconn.ErrorResponseToPgError(&m)
		return true
	case 'Z':
		if len(body) != 1 || body[0] == 0 {
			return false
		}
		r.status = body[0]
		return len(r.steps) == 0 || r.failure != nil
	}
	if len(r.steps) == 0 {
		return false
	}
	switch st := r.steps[0]; kind {
	case 'T':
		if st.types == nil {
			return true
		}
		var m pgproto3.RowDescription
		if m.Decode(body) != nil {
			return false
		}
		oids := make([]uint32, len(m.Fields))
		for i, field := range m.Fields {
			oids[i] = field.DataTypeOID
		}
		st.types(oids)
		return true
	case 'D':
		var m pgproto3.DataRow
		if st.row == nil || m.Decode(body) != nil || len(m.Values) != st.columns {
			return false
		}
		row := make([]string, len(m.Values))
		for i, value := range m.Values {
			row[i] = string(value)
		}
		r.rows++
		st.row(row)
		return true
	case 'C':
		complete := !st.single || r.rows == 1
		r.steps, r.rows = r.steps[1:], 0
		return complete
	}
	return kind == 'H' || kind == 'c' // the start and end of COPY
}
