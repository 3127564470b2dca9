package rewrite

import (
	"starcast/federation/logical"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// evaluateSubqueries replaces each independent scalar or EXISTS subquery by its
// value, which the shards can then filter by.
// Folding asks for them in turn, so one that an earlier one guards may never run.
func (r *rewriter) evaluateSubqueries(root logical.Node) logical.Node {
	r.initPlans, r.late = map[int]*expr.Expr{}, true
	defer func() { r.initPlans = nil }()
	return r.fold(root)
}

// initPlan returns the value of a subquery that is due to be evaluated, or else e.
func (r *rewriter) initPlan(e *expr.Expr) *expr.Expr {
	if r.initPlans == nil || r.err != nil || !r.evaluable(r.q.Subqueries[e.Subquery], e.Type) {
		return e
	}
	if r.initPlans[e.Subquery] == nil {
		r.initPlans[e.Subquery] = r.evaluate(e)
	}
	return r.initPlans[e.Subquery]
}

func (r *rewriter) evaluable(sub *logical.Subquery, t sqltype.Type) bool {
	return (sub.Kind == logical.Scalar || sub.Kind == logical.Exists) && hasLiteral(t) && r.q.Independent(sub.Root)
}

func (r *rewriter) evaluate(e *expr.Expr) *expr.Expr {
	sub := r.q.Subqueries[e.Subquery]
	var root logical.Node
	var column expr.Column
	if sub.Kind == logical.Scalar {
		root, column = sub.Root, sub.Output[0]
	} else {
		found := r.assign("exists", expr.Bool(true))
		root, column = extend(&logical.Limit{Input: sub.Root, Count: expr.Int8(1)}, found), found.Column()
	}
	value, err := r.eval.Scalar(root, column)
	switch r.err = err; {
	case err != nil:
		return expr.Null(e.Type)
	case value == nil:
		return tooManyRows(e.Type)
	case sub.Kind == logical.Exists:
		return expr.IsTrue(value)
	}
	return value
}

// postponed hides the constants in e from every planner, so that e fails only if
// some row needs its value.
func postponed(e *expr.Expr) *expr.Expr {
	return e.Rewrite(func(x *expr.Expr) *expr.Expr {
		if x.Op != expr.OpConst {
			return x
		}
		return subselect(x, "")
	})
}

// tooManyRows returns an expression that fails as a scalar subquery with
// several rows does: only if some row needs its value.
func tooManyRows(t sqltype.Type) *expr.Expr {
	return subselect(expr.Null(t), " FROM pg_catalog.generate_series(1, 2)")
}

func subselect(value *expr.Expr, from string) *expr.Expr {
	return &expr.Expr{
		Op: expr.OpOpaque, Type: value.Type, Name: placeholderName, Reach: expr.Peers,
		Parts: []string{"(SELECT ", from + ")"}, Args: []*expr.Expr{value},
	}
}
