package expr

import (
	"bytes"
	"slices"
)

// Contains reports whether test holds for e or any expression below it.
func (e *Expr) Contains(test func(*Expr) bool) bool {
	if test(e) {
		return true
	}
	for _, arg := range e.Args {
		if arg.Contains(test) {
			return true
		}
	}
	return false
}

// Walk visits e and every expression below it, parents first.
func (e *Expr) Walk(visit func(*Expr)) {
	visit(e)
	for _, arg := range e.Args {
		arg.Walk(visit)
	}
}

// Columns returns the columns that e reads, each once, in order of first use.
func (e *Expr) Columns() (columns []Column) {
	e.Walk(func(x *Expr) {
		if x.Op == OpColumn && !slices.ContainsFunc(columns, func(c Column) bool { return c.ID == x.Column }) {
			columns = append(columns, Column{ID: x.Column, Type: x.Type})
		}
	})
	return columns
}

// MaxReach returns the most confined Reach in e.
func (e *Expr) MaxReach() (reach Reach) {
	e.Walk(func(x *Expr) { reach = max(reach, x.Reach) })
	return reach
}

// MapArgs returns e with each argument replaced by f's result, or e itself if
// none changed.
func (e *Expr) MapArgs(f func(*Expr) *Expr) *Expr {
	result := e
	for i, arg := range e.Args {
		if mapped := f(arg); mapped != arg {
			if result == e {
				clone := *e
				clone.Args = slices.Clone(e.Args)
				result = &clone
			}
			result.Args[i] = mapped
		}
	}
	return result
}

// Rewrite applies f to every node of e, children first.
func (e *Expr) Rewrite(f func(*Expr) *Expr) *Expr {
	return f(e.MapArgs(func(arg *Expr) *Expr { return arg.Rewrite(f) }))
}

// Equal reports whether e and other are written alike. Either may be nil.
func (e *Expr) Equal(other *Expr) bool {
	if e == other || e == nil || other == nil {
		return e == other
	}
	return e.Op == other.Op && e.Column == other.Column && e.Name == other.Name && e.Null == other.Null &&
		e.Subquery == other.Subquery && e.Collation == other.Collation && e.Type.Equal(other.Type) &&
		bytes.Equal(e.Value, other.Value) && slices.Equal(e.Parts, other.Parts) &&
		slices.EqualFunc(e.Args, other.Args, (*Expr).Equal)
}

// Conjuncts splits a condition at its ANDs. A nil condition has none.
func (e *Expr) Conjuncts() []*Expr {
	if e == nil {
		return nil
	}
	if e.Op != OpAnd {
		return []*Expr{e}
	}
	var all []*Expr
	for _, arg := range e.Args {
		all = append(all, arg.Conjuncts()...)
	}
	return all
}
