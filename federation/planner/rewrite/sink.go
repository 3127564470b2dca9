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

// bounds returns how many rows n skips and how many it reads in all, if those
// are constant.
func bounds(n *logical.Limit) (offset, end int64, ok bool) {
	count, ok := n.Count.Integer()
	offset, known := n.Offset.Integer()
	return offset, offset + count, ok && !n.WithTies && (known || n.Offset == nil) && count >= 0 && offset >= 0 && offset <= math.MaxInt64-count
}

// sinkLimit repeats a LIMIT, with its ORDER BY, on the left side of the joins
// that lose no row of it. The shards can then stop early.
func (r *rewriter) sinkLimit(n logical.Node) logical.Node {
	limit, ok := n.(*logical.Limit)
	if !ok {
		return n
	}
	_, end, ok := bounds(limit)
	if !ok {
		return n
	}
	var keys []expr.SortKey
	place := &limit.Input
	if sort, ok := limit.Input.(*logical.Sort); ok {
		keys, place = sort.Keys, &sort.Input
	}
	top, keepsLeft := place, []logical.JoinKind{logical.Left, logical.Single, logical.Mark}
	for {
		join, ok := (*place).(*logical.Join)
		if !ok || !slices.Contains(keepsLeft, join.Kind) || slices.ContainsFunc(keys, func(key expr.SortKey) bool {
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
		*place = &logical.Limit{Input: *place, Count: expr.Int8(end)}
	}
	return n
}
