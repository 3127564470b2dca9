package rewrite

import (
	"starcast/federation/logical"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// evaluateSubqueries replaces each independent scalar or EXISTS subquery by its
// value, which the shards can then filter by.
func (r *rewriter) evaluateSubqueries(root logical.Node) logical.Node {
	values := map[int]*expr.Expr{}
	return r.q.Transform(root, func(n logical.Node) logical.Node {
		for _, e := range n.Exprs() {
			*e = (*e).Rewrite(func(x *expr.Expr) *expr.Expr {
				if !isSubquery(x) || r.err != nil {
					return x
				}
				if values[x.Subquery] == nil {
					values[x.Subquery] = r.evaluate(x)
				}
				return values[x.Subquery]
			})
		}
		return n
	})
}

func (r *rewriter) evaluate(e *expr.Expr) *expr.Expr {
	sub := r.q.Subqueries[e.Subquery]
	if sub.Kind != logical.Scalar && sub.Kind != logical.Exists || !hasLiteral(e.Type) || !r.q.Independent(sub.Root) {
		return e
	}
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

// tooManyRows returns an expression that fails as a scalar subquery with
// several rows does: only if some row needs its value.
func tooManyRows(t sqltype.Type) *expr.Expr {
	return &expr.Expr{
		Op: expr.OpOpaque, Type: t, Name: placeholderName, Reach: expr.Peers,
		Parts: []string{"(SELECT ", " FROM pg_catalog.generate_series(1, 2))"}, Args: []*expr.Expr{expr.Null(t)},
	}
}
