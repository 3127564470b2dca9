package rewrite

import (
	"slices"

	"starcast/federation/logical"
	"starcast/internal/sqltype"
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
	case *logical.Limit:
		return r.pullThroughLimit(n)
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

// pullThroughAggregate also groups by whatever the outer row is compared with.
func (r *rewriter) pullThroughAggregate(n *logical.Aggregate) (logical.Node, []*expr.Expr, bool) {
	input, conditions, ok := r.pull(n.Input)
	// Grouping could disturb an order that array_agg or its kin is meant to see.
	if !ok || !r.q.Uses(n).Within(logical.Provides(n.Input)) || len(conditions) > 0 && logical.Ordered(n.Input) {
		return nil, nil, false
	}
	keys, ok := r.correlationKeys(conditions, logical.Provides(input))
	return &logical.Aggregate{Input: input, Keys: slices.Concat(n.Keys, keys), Calls: n.Calls, Groupings: n.Groupings}, conditions, ok
}

// pullThroughLimit numbers the rows that each outer row would meet, which takes
// one sort instead of one scan for each outer row.
func (r *rewriter) pullThroughLimit(n *logical.Limit) (logical.Node, []*expr.Expr, bool) {
	offset, end, ok := bounds(n)
	call := logical.WindowCall{Name: "row_number", Output: r.q.NewColumn("row_number", sqltype.Int8)}
	below := n.Input
	if sort, sorted := below.(*logical.Sort); sorted {
		call.OrderBy, below = slices.Clone(sort.Keys), sort.Input
	}
	input, conditions, pulled := r.pull(below)
	if !ok || !pulled || logical.Ordered(below) || !logical.AllTravel(input.Columns()) || slices.ContainsFunc(call.OrderBy, func(key expr.SortKey) bool {
		return !movable(key.Expr) || !expr.Reads(key.Expr).Within(logical.Provides(below))
	}) {
		return nil, nil, false
	}
	keys, ok := r.correlationKeys(conditions, logical.Provides(input))
	for _, key := range keys {
		call.PartitionBy = append(call.PartitionBy, expr.Ref(key.Column()))
	}
	number := expr.Ref(call.Output)
	return filter(&logical.Window{Input: extend(input, keys...), Calls: []logical.WindowCall{call}}, []*expr.Expr{
		expr.Operator(">", sqltype.Bool, number, expr.Int8(offset)), expr.Operator("<=", sqltype.Bool, number, expr.Int8(end)),
	}), conditions, ok
}

// correlationKeys returns keys that divide the rows with the columns own into
// groups, of which an outer row meets one whole or none. It makes the conditions
// read the keys, and fails unless they are equalities.
func (r *rewriter) correlationKeys(conditions []*expr.Expr, own expr.ColumnSet) (keys []expr.Assignment, ok bool) {
	for i, c := range conditions {
		if !expr.Reads(c).Meets(own) {
			continue
		}
		side := slices.IndexFunc(c.Args, func(arg *expr.Expr) bool { return expr.Reads(arg).Within(own) })
		if !c.IsEquality() || side < 0 {
			return nil, false
		}
		inner, outer := c.Args[side], c.Args[1-side]
		// Where clocks jump ahead, two local times are one instant.
		ambiguous := outer.Type.OID == sqltype.TimestamptzOID && inner.Type.OID != sqltype.TimestamptzOID
		if expr.Reads(outer).Meets(own) || !eval.Hashable(inner.Type) || !eval.Hashable(outer.Type) || c.Collated || ambiguous {
			return nil, false
		}
		key := r.assign(r.nameOf(inner), inner)
		equal := *c
		equal.Args = slices.Clone(c.Args)
		equal.Args[side] = expr.Ref(key.Column())
		keys, conditions[i] = append(keys, key), &equal
	}
	return keys, true
}

func (r *rewriter) nameOf(e *expr.Expr) string {
	if column := logical.Bare(e); column != nil {
		return r.q.ColumnNames[column.Column]
	}
	return "key"
}
