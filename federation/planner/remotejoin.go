package planner

import (
	"maps"
	"slices"

	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// joinRemotely makes left the join n of left and right, computed by their
// upstream, if each shard has all the rows that its part of the result needs.
func (p *planner) joinRemotely(n *logical.Join, left, right *flow) bool {
	l, r := p.delegable(left), p.delegable(right)
	if l == nil || r == nil || !hasSQL(n) || left.hint != nil || right.hint != nil || len(r.builds) > 0 ||
		l.tables[0].Table.Source != r.tables[0].Table.Source || !p.ships(l, n.On...) {
		return false
	}
	// PostgreSQL runs a full join only if it can hash or merge it.
	if n.Kind == logical.Full && !slices.ContainsFunc(n.On, func(c *expr.Expr) bool {
		key, ok := keyOf(c, expr.SetOf(left.columns...), expr.SetOf(right.columns...))
		return ok && !key.NullSafe && logical.SameFamily(c.Args[0], c.Args[1])
	}) {
		return false
	}
	// A replicated side is read again on each shard, where a LIMIT could pick
	// other rows.
	switch {
	case left.whole && right.whole:
	case right.whole && n.Kind != logical.Full && !r.limited:
	case left.whole && n.Kind == logical.Inner && !l.limited:
		left.whole, left.partition, left.colocation = false, right.partition, right.colocation
		left.stages[0].Whole, left.stages[0].Scan.Sharded = false, true
	case n.NullAware || !colocated(left, right, n.On):
		return false
	}
	join := &logical.Join{Kind: n.Kind, Left: l.remote, Right: r.remote, On: n.On, NullAware: n.NullAware}
	left.columns, left.rows = join.Columns(), p.stats.JoinRows(n.Kind, left.rows, right.rows, n.On)
	l.tables, l.limited = append(l.tables, r.tables...), l.limited || r.limited
	p.delegate(left, join)
	switch n.Kind {
	case logical.Inner:
		for _, origins := range right.origins {
			for i := range origins {
				origins[i].stage = left.stages[0]
			}
		}
		maps.Copy(left.origins, right.origins)
	case logical.Full:
		left.origins, left.partition = map[expr.ColumnID][]origin{}, nil
	}
	return true
}

// colocated reports whether the conditions equate the shard keys of two tables
// that are spread alike.
func colocated(left, right *flow, on []*expr.Expr) bool {
	if left.partition == nil || left.colocation == "" || left.colocation != right.colocation || len(left.partition) != len(right.partition) {
		return false
	}
	for i, key := range left.partition {
		pair := expr.SetOf(key, right.partition[i])
		if !slices.ContainsFunc(on, func(c *expr.Expr) bool {
			return c.IsEquality() && logical.Bare(c.Args[0]) != nil && logical.Bare(c.Args[1]) != nil &&
				expr.Reads(c).Within(pair) && pair.Within(expr.Reads(c))
		}) {
			return false
		}
	}
	return true
}
