package coordinator

import (
	"context"
	"time"

	"starcast/federation/catalog"
	"starcast/federation/logical"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// Client is the client's own connection to the companion, inside its
// transaction. The coordinator calls it only during Run and Explain, and never
// concurrently.
type Client interface {
	// HandOver makes the batches that produce emits readable by this client
	// alone, in that order, and returns a FROM item whose columns c1, c2, ... have
	// the given types. It stays readable while a statement or cursor may need it.
	HandOver(ctx context.Context, types []sqltype.Type, produce func(emit func(*vector.Batch) error) error) (string, error)
	// Query runs a SELECT whose columns are the built-in carriers of types.
	Query(ctx context.Context, sql string, types []sqltype.Type, emit func(*vector.Batch) error) error
	// Notice sends a notice to the client.
	Notice(*sqlerr.Error)
}

// Request is one execution of a SELECT that reads a federated table.
type Request struct {
	// Bind returns the statement, newly bound each time, with the catalog that it
	// was bound against. The session has checked the user's privileges.
	Bind   func(ctx context.Context) (*logical.Query, *catalog.Catalog, error)
	Client Client
	// Text is the statement as the client wrote it.
	Text string
	User string
	// PID is the session's pg_backend_pid().
	PID uint32
	// Cancel stops the statement as a CancelRequest would.
	Cancel func()

	Settings sqltype.Settings
	Tuning   Tuning
	// Transaction, if set, holds the snapshots of a REPEATABLE READ transaction.
	Transaction *Transaction
	// AsSQL asks for Result.SQL even if the peers could finish the query.
	AsSQL bool
}

// Tuning is the session's starcast.* settings.
type Tuning struct {
	// BroadcastThreshold and BroadcastLimit are in bytes; a threshold of -1
	// broadcasts only on a hint.
	BroadcastThreshold int64
	BroadcastLimit     int64
	BroadcastTimeout   time.Duration
	MaxStaleness       time.Duration
	// Pushdown lets upstreams do more than return columns.
	Pushdown bool
}

// Result is the outcome of Run. Exactly one field is set.
type Result struct {
	// SQL is a SELECT over handed-over rows, with the statement's column names,
	// types and typmods, for the session to run on the companion in its place.
	SQL string
	// Rows streams the result as the peers compute it.
	Rows Rows
}

// Rows is a running query. It waits while its last batch is in use, for
// as long as the context given to Run lives.
type Rows interface {
	// Types describes the columns.
	Types() []sqltype.Type
	// Next returns a batch that is valid until the next call, or io.EOF.
	Next(ctx context.Context) (*vector.Batch, error)
	// Close stops the work on all peers and waits for this peer's share to end.
	Close()
}

// ExplainOptions are the options of EXPLAIN that apply to a federated query.
type ExplainOptions struct {
	Analyze, Verbose, Costs, Timing bool
	// Format is text, json, xml or yaml.
	Format string
}
