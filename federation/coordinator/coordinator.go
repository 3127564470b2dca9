// Package coordinator runs a client's federated statement: it has it planned,
// takes snapshots, pulls and spreads the small tables, hands out tasks to the
// peers and merges what they return. If it learns on the way that the plan was
// wrong, it starts again, as long as the client has seen no row.
package coordinator

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"starcast/cluster"
	"starcast/federation/explain"
	"starcast/federation/worker"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
)

// Limits on starting a statement again.
const (
	maxReplans  = 64 // for broadcasts that turned out too large
	maxFailures = 3  // for lost peers and changed tables
)

// Options tune a Coordinator.
type Options struct {
	Worker *worker.Worker
	Log    *slog.Logger
	// Ended, if set, hears of each statement as it ends, on the statement's path.
	Ended func(Query)
}

// Coordinator is safe for concurrent use.
type Coordinator struct {
	Options
	queries queries
	choices cacheChoices
}

// New returns a coordinator that reaches the peers through a worker.
func New(options Options) *Coordinator {
	c := &Coordinator{Options: options}
	c.Worker.Node.Handle(procedureMethod, c.serveProcedure)
	c.Worker.Node.Handle(choicesMethod, c.serveChoices)
	return c
}

// lessons are what failed attempts at a statement have taught.
type lessons struct {
	measured map[int]int64
	// avoid has the peers that were lost.
	avoid []string
	// inOrder says to take snapshots one at a time.
	inOrder bool
	// plain says to send the upstreams no expressions.
	plain             bool
	replans, failures int
	notices           []*sqlerr.Error
}

// Run starts a statement. Rows, if that is the result, lives as long as ctx.
func (c *Coordinator) Run(ctx context.Context, request *Request) (*Result, error) {
	query := c.begin(request)
	var result *Result
	err := c.retry(ctx, request, query, func(x *execution) (err error) {
		result, err = x.run()
		return err
	})
	if err != nil || result.Rows == nil {
		c.end(query, err)
	}
	return result, err
}

// Explain returns the rows of EXPLAIN for a statement.
func (c *Coordinator) Explain(ctx context.Context, request *Request, options ExplainOptions) (rows []string, err error) {
	query := c.begin(request)
	defer func() { c.end(query, err) }()
	err = c.retry(ctx, request, query, func(x *execution) error {
		defer x.close()
		if err := x.explain(options.Analyze); err != nil {
			return err
		}
		rows = explain.Rows(x.plan, x.profile, explain.Options{
			Verbose: options.Verbose, Costs: options.Costs, Timing: options.Timing, Format: options.Format,
		})
		return nil
	})
	return rows, err
}

// retry calls attempt until it succeeds, and then leaves it the execution to
// close, or until it fails in a way that teaches nothing.
func (c *Coordinator) retry(ctx context.Context, request *Request, query *query, attempt func(*execution) error) error {
	known := &lessons{measured: map[int]int64{}}
	for {
		x, err := c.newExecution(ctx, request, query, known)
		if err != nil {
			return err
		}
		if err = attempt(x); err == nil {
			return nil
		}
		x.close()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !x.learn(ctx, err) {
			return err
		}
		c.Log.Debug("starting statement again", "query", query.ID, "cause", err)
	}
}

// learn reports whether another attempt can do better than the one that failed.
func (x *execution) learn(ctx context.Context, err error) bool {
	known := x.known
	if large, ok := errors.AsType[*tooLargeError](err); ok {
		known.measured[large.Relation] = large.measured
		if large.Hint == "" {
			known.notices = append(known.notices, sqlerr.Notice("%q is too large to broadcast, so its join is planned again", large.Name).
				WithDetail("It has more than %s after filters and projection.", config.FormatSize(large.Limit)))
		}
		known.replans++
		return known.replans <= maxReplans
	}
	if errors.Is(err, errBusy) {
		known.inOrder = true
		return true
	}
	if lost, ok := errors.AsType[*cluster.UnreachableError](err); ok && lost.Declined && x.request.Transaction == nil && !slices.Contains(known.avoid, lost.Peer) {
		// While the peers reload, any number of them may decline a source.
		known.avoid = append(known.avoid, lost.Peer)
		return true
	}
	if known.failures++; known.failures > maxFailures {
		return false
	}
	switch code := sqlerr.From(err).Code; {
	case code == sqlerr.SchemaChanged:
		_, err := x.Worker.Catalogs.Refresh(ctx, x.sourceNames()...)
		return err == nil
	case (code == undefinedFunction || code == undefinedObject) && !known.plain:
		// An upstream is older than the companion.
		known.plain = true
		return true
	case x.request.Transaction != nil:
		// A new snapshot would not be the transaction's.
		return false
	}
	if lost, ok := errors.AsType[*cluster.UnreachableError](err); ok {
		known.avoid = append(known.avoid, lost.Peer)
		return true
	}
	return sqlerr.Is(err, sqlerr.ConnectionFailure) && known.failures == 1
}

const (
	undefinedFunction = "42883"
	undefinedObject   = "42704"
)

// newID returns a name that no other statement in the cluster has.
func newID() string { return strings.ToLower(rand.Text()[:12]) }
