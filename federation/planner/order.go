package planner

import (
	"math"
	"slices"

	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// window is the rows that a LIMIT and an OFFSET leave.
type window struct {
	offset int64
	count  *int64
}

// windowOf returns the window of n; ok is false unless it is constant and valid.
func windowOf(n *logical.Limit) (w window, ok bool) {
	if n.Offset != nil && !n.Offset.Null {
		if w.offset, ok = n.Offset.Integer(); !ok || w.offset < 0 {
			return w, false
		}
	}
	if n.Count != nil && !n.Count.Null {
		count, ok := n.Count.Integer()
		if !ok || count < 0 {
			return w, false
		}
		if count <= math.MaxInt64-w.offset {
			w.count = &count
		}
	}
	return w, !n.WithTies
}

// order lowers a Sort, a Limit, or a Limit on a Sort. Each task keeps only the
// rows that could be among the first of all.
func (p *planner) order(n logical.Node) *flow {
	var w window
	var keys []expr.SortKey
	if limit, ok := n.(*logical.Limit); ok {
		w, _ = windowOf(limit)
		n = limit.Input
	}
	if sort, ok := n.(*logical.Sort); ok && p.reasonFor(sort) == "" {
		keys, n = sort.Keys, sort.Input
	}
	f := p.lower(n)
	if w != (window{}) {
		f.origins = map[expr.ColumnID][]origin{}
		p.renumber(f)
	}
	if !f.whole && w.count != nil {
		p.keepFirst(f, keys, window{count: new(w.offset + *w.count)})
	}
	p.collect(f)
	p.keepFirst(f, keys, w)
	return f
}

// keepFirst sorts the rows of each task and keeps a window of them.
func (p *planner) keepFirst(f *flow, keys []expr.SortKey, w window) {
	if w.count != nil {
		f.rows = min(f.rows, float64(*w.count))
	}
	d := p.delegable(f)
	if d == nil || slices.ContainsFunc(keys, func(key expr.SortKey) bool { return !p.shipsOrder(d, key.Expr) }) {
		for _, stage := range f.stages {
			pipeline := f.open(stage)
			pipeline.Sort, pipeline.Offset, pipeline.Limit = keys, w.offset, w.count
		}
		return
	}
	remote := d.remote
	if keys != nil {
		remote = &logical.Sort{Input: remote, Keys: keys}
	}
	if w != (window{}) {
		limit := &logical.Limit{Input: remote}
		if w.offset != 0 {
			limit.Offset = expr.Int8(w.offset)
		}
		if w.count != nil {
			limit.Count = expr.Int8(*w.count)
		}
		remote, d.limited = limit, true
	}
	p.delegate(f, remote)
}
