package rewrite

import (
	"slices"

	"starcast/federation/logical"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// pull returns a plan that reads no outer row, and the conditions that make its
// rows those of n for a given outer row. It does not change n.
func (r *rewriter) pull(n logical.Node) (plan logical.Node, conditions []*expr.Expr, ok bool) {
	if r.q.Outer(n).Len() == 0 {
		return n, nil, true
	}
	switch n := n.(type) {
	case *logical.Filter:
		input, conditions, ok := r.pull(n.Input)
		local, outer := r.splitOuter(n.Conditions, n.Input)
		return filter(input, local), append(conditions, outer...), ok && all(outer, movable)
	case *logical.Hint:
		hint := *n
		hint.Input, conditions, ok = r.pull(n.Input)
		return &hint, conditions, ok
	case *logical.Join:
		return r.pullThroughJoin(n)
	case *logical.Project:
		input, conditions, ok := r.pull(n.Input)
		if !ok || !r.q.Uses(n).Within(logical.Provides(n.Input)) ||
			slices.ContainsFunc(n.Assigns, func(a expr.Assignment) bool { return !movable(a.Expr) }) {
			return nil, nil, false
		}
		hidden := expr.Reads(conditions...).Minus(logical.Provides(n)).Pick(input.Columns())
		return &logical.Project{Input: input, Assigns: slices.Concat(n.Assigns, expr.Pass(hidden))}, conditions, true
	case *logical.Aggregate:
		if len(n.Keys) > 0 && n.Sets == nil {
			return r.pullThroughAggregate(n)
		}
	}
	return nil, nil, false
}

// splitOuter separates the conditions on n's columns alone from the others.
func (r *rewriter) splitOuter(conditions []*expr.Expr, n logical.Node) (local, outer []*expr.Expr) {
	own := logical.Provides(n)
	return partition(normalize(conditions), func(c *expr.Expr) bool { return r.q.Reads(c).Within(own) })
}

func (r *rewriter) pullThroughJoin(n *logical.Join) (logical.Node, []*expr.Expr, bool) {
	left, fromLeft, leftOK := r.pull(n.Left)
	right, fromRight, rightOK := r.pull(n.Right)
	if !leftOK || !rightOK || n.Lateral || n.Kind == logical.Full {
		return nil, nil, false
	}
	join := *n
	join.Left, join.Right = left, right
	local, outer := r.splitOuter(n.On, &logical.Join{Left: n.Left, Right: n.Right})
	if n.Kind != logical.Inner {
		return &join, fromLeft, len(fromRight)+len(outer) == 0
	}
	join.On = local
	return &join, slices.Concat(fromLeft, fromRight, outer), all(outer, movable)
}

// pullThroughAggregate also groups by whatever the outer row is compared with,
// which works only for equalities.
func (r *rewriter) pullThroughAggregate(n *logical.Aggregate) (logical.Node, []*expr.Expr, bool) {
	input, conditions, ok := r.pull(n.Input)
	if !ok || !r.q.Uses(n).Within(logical.Provides(n.Input)) {
		return nil, nil, false
	}
	own := logical.Provides(input)
	grouped := &logical.Aggregate{Input: input, Keys: slices.Clone(n.Keys), Calls: n.Calls, Groupings: n.Groupings}
	for i, c := range conditions {
		if !expr.Reads(c).Meets(own) {
			continue
		}
		inner := slices.IndexFunc(c.Args, func(arg *expr.Expr) bool { return expr.Reads(arg).Within(own) })
		if !c.IsEquality() || inner < 0 || expr.Reads(c.Args[1-inner]).Meets(own) ||
			!eval.Hashable(c.Args[0].Type) || !eval.Hashable(c.Args[1].Type) {
			return nil, nil, false
		}
		key := r.assign(r.nameOf(c.Args[inner]), c.Args[inner])
		grouped.Keys = append(grouped.Keys, key)
		equal := *c
		equal.Args = slices.Clone(c.Args)
		equal.Args[inner] = expr.Ref(key.Column())
		conditions[i] = &equal
	}
	return grouped, conditions, true
}

func (r *rewriter) nameOf(e *expr.Expr) string {
	if column := logical.Bare(e); column != nil {
		return r.q.ColumnNames[column.Column]
	}
	return "key"
}
