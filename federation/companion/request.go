package companion

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/sqlerr"
)

// requestCode is the SQLSTATE of the notices that our routines raise. Clients
// have no language in which to raise it themselves.
const requestCode = "SC001"

// The routines that make requests.
const (
	Cache            = "cache"
	Uncache          = "uncache"
	Refresh          = "refresh"
	CancelBackend    = "pg_cancel_backend"
	TerminateBackend = "pg_terminate_backend"
	// ListSessions wants an array of objects, whose keys are columns of
	// pg_stat_activity and pg_stat_ssl.
	ListSessions = "pg_stat_activity"
)

// Request is a client's call that the companion cannot carry out alone.
type Request struct {
	Procedure string
	// Schema and Table, unquoted, are the argument of Cache, Uncache and Refresh.
	// The caller is an admin. The relation exists, but need not be a federated table.
	Schema, Table string
	// PID and WaitMS are the arguments of CancelBackend and TerminateBackend.
	// Nobody has checked them, or the caller's rights.
	PID    int32
	WaitMS int64

	// answerFile names the file that the statement waits for.
	answerFile string
}

// ParseRequest recognises a notice that is meant for the session, not the client.
func ParseRequest(n *pgconn.Notice) (Request, bool) {
	if n.Code != requestCode {
		return Request{}, false
	}
	r := Request{Procedure: n.Message, Schema: n.SchemaName, Table: n.TableName, answerFile: n.Hint}
	return r, !r.Waits() || json.Unmarshal([]byte(n.Detail), &r) == nil
}

// Waits reports whether the statement stands still until Conn.Answer is called.
func (r Request) Waits() bool { return r.answerFile != "" }

// Answer makes the routine behind a request return value, as JSON, or raise
// failure. It sends nothing on the connection, so OnNotice may call it.
func (c *Conn) Answer(r Request, value any, failure error) error {
	answer := map[string]any{"value": value}
	if failure != nil {
		e := sqlerr.From(failure)
		answer = map[string]any{"code": e.Code, "message": e.Message, "detail": e.Detail}
	}
	c.dropAnswer()
	file, err := c.in.server.CreateFile(r.answerFile + ".part")
	if err != nil {
		return err
	}
	c.answer = filepath.Join(c.in.server.Dir(), r.answerFile)
	if err := errors.Join(json.NewEncoder(file).Encode(answer), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), c.answer)
}

func (c *Conn) dropAnswer() {
	if c.answer != "" {
		_ = os.Remove(c.answer) // it is missing if it could not be made, or the server is gone
		c.answer = ""
	}
}
