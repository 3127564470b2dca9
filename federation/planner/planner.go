// Package planner decides where each part of a query runs: on the upstreams, on
// the peers, or on the companion. It chooses the order and the strategy of
// joins, follows hints, and splits aggregates into two phases.
//
// It works bottom-up on flows. A flow stays SQL for its upstream as long as it
// can, then grows pipelines on the peers that scan it, and moves to the
// coordinator only when an operator must see all rows.
package planner

import (
	"fmt"

	"starcast/federation/catalog"
	"starcast/federation/logical"
	"starcast/federation/plan"
	"starcast/federation/planner/estimate"
	"starcast/federation/planner/rewrite"
	"starcast/joinexec"
	"starcast/joinexec/expr"
)

// Options are what the planner knows besides the query.
type Options struct {
	// Threshold and Limit are starcast.broadcast_threshold and broadcast_limit.
	Threshold, Limit int64
	// Pushdown lets upstreams do more than return columns.
	Pushdown bool
	// Peers is the size of the cluster.
	Peers int
	// Cached reports whether a table's owners are to keep it in memory.
	Cached func(*catalog.Table) bool
	// Measured has a lower bound in bytes for each plan.Broadcast.Relation that
	// outgrew its limit in an earlier plan of the same statement.
	Measured map[int]int64
	// AsSQL asks for a plan that the companion finishes.
	AsSQL bool

	// Constant evaluates an expression that reads no column.
	Constant func(*expr.Expr) (*expr.Expr, error)
	// Scalar runs a stage with one column, and returns its one value, NULL for no
	// row, or nil for several. If it is nil, the plan is only for show.
	Scalar func(*plan.Stage) (*expr.Expr, error)
}

// planner holds what the plans of one statement share.
type planner struct {
	Options
	q      *logical.Query
	result *plan.Plan
	stats  *estimate.Estimator
	shared map[*logical.CommonTable]*plan.Shared
	// anyCached says that some table of the statement is kept in memory.
	anyCached bool
	// scanOf has the scan of each column that a table has been read for.
	scanOf map[expr.ColumnID]*logical.Scan
	// leaders has the inputs of the companion of which it wants only some rows.
	leaders map[logical.Node]*joinexec.Leaders
	// drafts has what is still to be decided about each stage.
	drafts map[*plan.Stage]*draft
	// broadcasts are those not yet finished, each after the ones it reads.
	broadcasts []*broadcast
	// hints maps each hint met to why it is not followed, or to "" if it is.
	hints     map[*logical.Hint]string
	hintOrder []*logical.Hint
	stages    int
	relations int
	// err is the first failure. Planning goes on, and its result is dropped.
	err error
}

// Plan plans a query, which it takes apart.
func Plan(q *logical.Query, options Options) (*plan.Plan, error) {
	p := &planner{
		Options: options, q: q, result: &plan.Plan{Query: q, Notices: q.Notices},
		stats:  estimate.New(q, &logical.Values{}),
		shared: map[*logical.CommonTable]*plan.Shared{}, drafts: map[*plan.Stage]*draft{}, hints: map[*logical.Hint]string{},
		scanOf: map[expr.ColumnID]*logical.Scan{}, leaders: map[logical.Node]*joinexec.Leaders{},
	}
	for _, table := range q.Tables {
		if table.Err != nil {
			return nil, table.Err
		}
		p.anyCached = p.anyCached || options.Cached(table)
	}
	written := hintsIn(q)
	root := p.rewrite(q.Root, q.Output)
	if p.err != nil {
		return nil, p.err
	}
	if p.AsSQL || p.reasonFor(root) != "" {
		p.result.Finish = p.companion(root)
		p.finishCompanion(p.result.Finish, q.Output)
		p.finishBroadcasts(0)
	} else {
		p.result.Root = p.complete(root, q.Output)
	}
	p.result.Notices = append(p.result.Notices, p.hintNotices(written)...)
	return p.result, p.err
}

func (p *planner) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *planner) rewrite(root logical.Node, output []expr.Column) logical.Node {
	root, err := rewrite.Plan(p.q, root, output, evaluator{p})
	p.fail(err)
	p.stats.Learn(p.q, root)
	return p.q.Transform(root, p.joinTotals)
}

// complete returns a finished stage that emits all of a plan's rows.
func (p *planner) complete(root logical.Node, output []expr.Column) *plan.Stage {
	mark := len(p.broadcasts)
	f := p.lower(root)
	if len(f.stages) > 1 {
		p.gather(f)
	}
	p.finish(f.close()[0], output)
	p.finishBroadcasts(mark)
	return f.stages[0]
}

// sharedTable plans a common table when it is first read.
func (p *planner) sharedTable(table *logical.CommonTable) *plan.Shared {
	// The planner's own tables are listed beforehand, and are rewritten already.
	if p.shared[table] == nil {
		table.Root = p.rewrite(table.Root, table.Output)
		p.shared[table] = &plan.Shared{Name: table.Name, Ordered: logical.Ordered(table.Root)}
	}
	if shared := p.shared[table]; shared.Stages == nil {
		shared.Stages = []*plan.Stage{p.complete(table.Root, table.Output)}
	}
	return p.shared[table]
}

// evaluator computes for the rewriter.
type evaluator struct{ *planner }

func (e evaluator) Constant(x *expr.Expr) (*expr.Expr, error) { return e.Options.Constant(x) }

func (e evaluator) Scalar(root logical.Node, column expr.Column) (*expr.Expr, error) {
	output := []expr.Column{column}
	root = e.rewrite(root, output)
	if e.err != nil {
		return nil, e.err
	}
	stage := e.complete(root, output)
	e.result.InitPlans = append(e.result.InitPlans, stage)
	if e.err != nil || e.Options.Scalar == nil {
		return rewrite.Placeholder(fmt.Sprintf("(InitPlan %d)", len(e.result.InitPlans)), column.Type), e.err
	}
	return e.Options.Scalar(stage)
}

// assign defines a new column.
func (p *planner) assign(name string, e *expr.Expr) expr.Assignment {
	a := expr.Assignment{ID: p.q.NewColumn(name, e.Type).ID, Expr: e}
	p.stats.Derive([]expr.Assignment{a})
	return a
}

// copyOf defines a new column with the name and the value of c.
func (p *planner) copyOf(c expr.Column) expr.Assignment {
	return p.assign(p.q.ColumnNames[c.ID], expr.Ref(c))
}
