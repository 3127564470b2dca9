package companion

import (
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// requestCode is the SQLSTATE of the notices that bootstrap.sql raises. Clients
// have no language in which to raise it themselves.
const requestCode = "SC001"

// The routines that make requests.
const (
	Cache            = "cache"
	Uncache          = "uncache"
	Refresh          = "refresh"
	CancelBackend    = "pg_cancel_backend"
	TerminateBackend = "pg_terminate_backend"
)

// Request is a call that a client was allowed to make, and that the companion
// cannot carry out alone.
type Request struct {
	Procedure string
	// Schema and Table, unquoted, are the argument of Cache, Uncache and Refresh.
	// The relation exists, but need not be a federated table.
	Schema, Table string
	// PID is the target of CancelBackend and TerminateBackend. The companion
	// signals that backend itself; what remains is to stop its work on the peers.
	PID uint32
}

// ParseRequest recognises a notice that is meant for the session, not the client.
func ParseRequest(n *pgconn.Notice) (Request, bool) {
	if n.Code != requestCode {
		return Request{}, false
	}
	pid, _ := strconv.ParseUint(n.Detail, 10, 32) // empty for a request about a table
	return Request{Procedure: n.Message, Schema: n.SchemaName, Table: n.TableName, PID: uint32(pid)}, true
}
