// Package coordinator runs a client's federated statement: it has it planned,
// takes snapshots, pulls and spreads the small tables, hands out tasks to the
// peers and merges what they return. If it learns on the way that the plan was
// wrong, it starts again, as long as the client has seen no row.
package coordinator

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strings"

	"starcast/federation/explain"
	"starcast/federation/worker"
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

// newID returns a name that no other statement in the cluster has.
func newID() string { return strings.ToLower(rand.Text()[:12]) }
