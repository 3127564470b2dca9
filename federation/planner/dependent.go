package planner

import (
	"slices"

	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// withoutDependents turns the keys that follow from the others into values that a
// group takes from its first row. They are then neither hashed nor computed again.
func (p *planner) withoutDependents(f *flow, g grouping) grouping {
	if len(g.keys) > maxDependentKeys {
		return g
	}
	for i := len(g.keys) - 1; i >= 0 && len(g.keys) > 1; i-- {
		key, others := g.keys[i], slices.Delete(slices.Clone(g.keys), i, i+1)
		if p.followsFrom(key.Expr, others) && len(f.partitionAmong(others)) == len(f.partitionAmong(g.keys)) {
			g.keys = others
			g.aggregates = append(slices.Clip(g.aggregates), expr.Aggregate{Output: key.Column(), Func: expr.AnyValue, Args: []*expr.Expr{key.Expr}})
		}
	}
	return g
}

// maxDependentKeys bounds the search, which compares every key with every other.
const maxDependentKeys = 64

// followsFrom reports whether rows with equal keys have the same value of e: it is
// made of those keys, and of columns of tables whose unique key is among them.
func (p *planner) followsFrom(e *expr.Expr, keys []expr.Assignment) bool {
	if isSpelledOneWay(e.Type) && slices.ContainsFunc(keys, func(key expr.Assignment) bool { return key.Expr.Equal(e) }) {
		return true
	}
	if e.Op != expr.OpColumn {
		return !slices.ContainsFunc(e.Args, func(arg *expr.Expr) bool { return !p.followsFrom(arg, keys) })
	}
	scan := p.scanOf[e.Column]
	if scan == nil {
		return false
	}
	var known []*expr.Expr
	for _, key := range keys {
		if column := logical.Bare(key.Expr); column != nil && logical.NotNull(scan, column.Column) {
			known = append(known, column)
		}
	}
	return logical.Unique(scan, expr.Reads(known...))
}
