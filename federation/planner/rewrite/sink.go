package rewrite

import (
	"math"
	"slices"

	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// sinkSemiJoin moves a semi or anti join onto the one joined table that it
// tests, if that table is the larger: it then thins the table out early.
func (r *rewriter) sinkSemiJoin(n logical.Node) logical.Node {
	semi, ok := n.(*logical.Join)
	if !ok || semi.Kind != logical.Semi && semi.Kind != logical.Anti || semi.Lateral || !all(semi.On, logical.Portable) {
		return n
	}
	join, ok := semi.Left.(*logical.Join)
	if !ok || join.Lateral || join.Kind == logical.Full {
		return n
	}
	sides := join.Inputs()
	if join.Kind != logical.Inner {
		sides = sides[:1]
	}
	reads := expr.Reads(semi.On...).Minus(logical.Provides(semi.Right))
	for _, side := range sides {
		if reads.Within(logical.Provides(*side)) && r.stats.Rows(semi.Right) < r.largest(*side) {
			semi.Left = *side
			*side = r.sinkSemiJoin(semi)
			return join
		}
	}
	return n
}

// largest estimates the rows of the largest relation that n joins.
func (r *rewriter) largest(n logical.Node) float64 {
	if join, ok := n.(*logical.Join); ok {
		return max(r.largest(join.Left), r.largest(join.Right))
	}
	return r.stats.Rows(n)
}

// sinkLimit repeats a LIMIT, with its ORDER BY, on the left side of left joins,
// which lose no row of it. The shards can then stop early.
func (r *rewriter) sinkLimit(n logical.Node) logical.Node {
	limit, ok := n.(*logical.Limit)
	if !ok || limit.WithTies {
		return n
	}
	count, ok := limit.Count.Integer()
	offset, known := limit.Offset.Integer()
	if !ok || limit.Offset != nil && !known || count < 0 || offset < 0 || offset > math.MaxInt64-count {
		return n
	}
	var keys []expr.SortKey
	place := &limit.Input
	if sort, ok := limit.Input.(*logical.Sort); ok {
		keys, place = sort.Keys, &sort.Input
	}
	top := place
	for {
		join, ok := (*place).(*logical.Join)
		if !ok || join.Kind != logical.Left || slices.ContainsFunc(keys, func(key expr.SortKey) bool {
			return !movable(key.Expr) || !expr.Reads(key.Expr).Within(logical.Provides(join.Left))
		}) {
			break
		}
		place = &join.Left
	}
	if place != top {
		if keys != nil {
			*place = &logical.Sort{Input: *place, Keys: slices.Clone(keys)}
		}
		*place = &logical.Limit{Input: *place, Count: expr.Int8(offset + count)}
	}
	return n
}
