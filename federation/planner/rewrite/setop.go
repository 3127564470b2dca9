package rewrite

import (
	"slices"

	"starcast/federation/logical"
	"starcast/internal/sqltype"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// groupSetOp turns UNION, INTERSECT and EXCEPT into a grouping of all the
// branches' rows, which notes the branches that each row came from.
func (r *rewriter) groupSetOp(n logical.Node) logical.Node {
	op, ok := n.(*logical.SetOp)
	if !ok || op.All || len(op.Output) == 0 || !r.q.Federated(op) || !r.q.Independent(op) ||
		slices.ContainsFunc(op.Output, func(c expr.Column) bool { return !eval.Hashable(c.Type) }) {
		return n
	}
	union := &logical.SetOp{Kind: logical.Union, All: true, Branches: op.Branches}
	group := &logical.Aggregate{Input: union}
	for _, c := range op.Output {
		inner := r.q.NewColumn(r.q.ColumnNames[c.ID], c.Type)
		union.Output = append(union.Output, inner)
		group.Keys = append(group.Keys, expr.Assignment{ID: c.ID, Expr: expr.Ref(inner)})
	}
	if op.Kind == logical.Union {
		return group
	}
	branch := r.q.NewColumn("branch", sqltype.Int4)
	union.Output = append(union.Output, branch)
	var conditions []*expr.Expr
	for i, b := range union.Branches {
		number := r.assign("branch", expr.Int4(int32(i)))
		union.Branches[i] = logical.Branch{Input: extend(b.Input, number), Columns: append(slices.Clip(b.Columns), number.Column())}
		seen := r.q.NewColumn("seen", sqltype.Bool)
		group.Calls = append(group.Calls, logical.AggregateCall{
			Output: seen, Name: "bool_or", Args: []*expr.Expr{expr.Operator("=", sqltype.Bool, expr.Ref(branch), number.Expr)},
		})
		condition := expr.Ref(seen)
		if op.Kind == logical.Except && i > 0 {
			condition = expr.Not(condition)
		}
		conditions = append(conditions, condition)
	}
	return filter(group, conditions)
}
