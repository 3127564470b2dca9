package deparse

import (
	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// need marks columns as read by a node, until release is called. A subquery in
// FROM selects only such columns, as PostgreSQL allows no more than 1,664.
func (w *writer) need(ids []expr.ColumnID) (release func()) {
	for _, id := range ids {
		w.needed[id]++
	}
	return func() {
		for _, id := range ids {
			w.needed[id]--
		}
	}
}

// reads appends the columns that e and its subqueries take from outside.
func (w *writer) reads(ids []expr.ColumnID, e *expr.Expr) []expr.ColumnID {
	e.Walk(func(x *expr.Expr) {
		switch x.Op {
		case expr.OpColumn:
			ids = append(ids, x.Column)
		case expr.OpSubquery:
			ids = append(ids, w.outerColumns(w.query.Subqueries[x.Subquery].Root)...)
		}
	})
	return ids
}

// nodeReads returns the columns that n's own expressions read.
func (w *writer) nodeReads(n logical.Node) (ids []expr.ColumnID) {
	for _, e := range n.Exprs() {
		ids = w.reads(ids, *e)
	}
	return ids
}

// outerColumns returns the columns that the plan under root reads from outside.
func (w *writer) outerColumns(root logical.Node) (ids []expr.ColumnID) {
	own := w.nodeReads(root)
	inside := map[expr.ColumnID]bool{}
	for _, input := range root.Inputs() {
		own = append(own, w.outerColumns(*input)...)
		for _, c := range (*input).Columns() {
			inside[c.ID] = true
		}
	}
	for _, id := range own {
		if !inside[id] {
			inside[id] = true
			ids = append(ids, id)
		}
	}
	return ids
}

// newID returns a column ID that no plan uses.
func (w *writer) newID() expr.ColumnID {
	w.lastID--
	return w.lastID
}

func columnIDs(columns []expr.Column) []expr.ColumnID {
	ids := make([]expr.ColumnID, len(columns))
	for i, c := range columns {
		ids[i] = c.ID
	}
	return ids
}
