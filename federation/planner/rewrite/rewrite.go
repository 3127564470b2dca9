// Package rewrite simplifies a logical plan without changing its rows: it
// dissolves subqueries and views into one join tree, moves conditions towards
// the tables, and drops what nothing reads. It does not decide where work runs.
package rewrite

import (
	"starcast/federation/logical"
	"starcast/federation/planner/estimate"
	"starcast/joinexec/expr"
)

// Evaluator computes the parts of a query that are the same for every row.
type Evaluator interface {
	// Constant returns the value of an expression that reads no column.
	Constant(e *expr.Expr) (*expr.Expr, error)
	// Scalar returns the value of an independent plan's one column in its one
	// row, or NULL if it has no row. It returns nil if there are more rows.
	Scalar(root logical.Node, column expr.Column) (*expr.Expr, error)
}

type rewriter struct {
	q     *logical.Query
	eval  Evaluator
	stats *estimate.Estimator
	// initPlans has the values of subqueries, and is nil but while they are evaluated.
	initPlans map[int]*expr.Expr
	// late says that constants may be the values of subqueries.
	late bool
	// err is the first failure of eval. The passes go on without evaluating.
	err error
}

// Plan returns a simpler plan that has at least the output columns of root,
// which it takes apart.
func Plan(q *logical.Query, root logical.Node, output []expr.Column, eval Evaluator) (logical.Node, error) {
	r := &rewriter{q: q, eval: eval}
	need := expr.SetOf(output...)
	for _, sub := range q.Subqueries {
		if sub.Kind == logical.Exists {
			sub.Output = nil // its select list is never evaluated
		}
	}
	root = r.shareCommonTables(root)
	root = r.fold(r.flatten(root, output))
	root = r.prune(root, need)
	if len(q.Subqueries) > 0 {
		root = r.evaluateSubqueries(root)
	}
	root = q.Transform(root, r.decorrelate)
	root = q.Transform(root, r.groupSetOp)
	root = r.fold(r.flatten(root, output))
	r.stats = estimate.New(q, root)
	root = r.fold(r.push(root, nil))
	root = q.Transform(r.prune(root, need), r.sinkSemiJoin)
	return q.Transform(root, r.sinkLimit), r.err
}

// assign defines a new column.
func (r *rewriter) assign(name string, e *expr.Expr) expr.Assignment {
	return expr.Assignment{ID: r.q.NewColumn(name, e.Type).ID, Expr: e}
}

// filter applies conditions to n, if there are any.
func filter(n logical.Node, conditions []*expr.Expr) logical.Node {
	if len(conditions) == 0 {
		return n
	}
	return &logical.Filter{Input: n, Conditions: conditions}
}

// extend adds columns to n.
func extend(n logical.Node, assigns ...expr.Assignment) logical.Node {
	return &logical.Project{Input: n, Assigns: append(expr.Pass(n.Columns()), assigns...)}
}

// partition splits conditions by a test.
func partition(conditions []*expr.Expr, test func(*expr.Expr) bool) (yes, no []*expr.Expr) {
	for _, c := range conditions {
		if test(c) {
			yes = append(yes, c)
		} else {
			no = append(no, c)
		}
	}
	return yes, no
}

func isSubquery(e *expr.Expr) bool { return e.Op == expr.OpSubquery }

func returnsSet(e *expr.Expr) bool { return e.Contains(func(x *expr.Expr) bool { return x.Set }) }

// movable reports whether e may be evaluated elsewhere, and more or less often.
func movable(e *expr.Expr) bool {
	return !e.Contains(func(x *expr.Expr) bool { return x.Reach == expr.Volatile || x.Set || isSubquery(x) })
}
