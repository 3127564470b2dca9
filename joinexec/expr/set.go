package expr

import (
	"math/bits"
	"slices"

	"starcast/internal/sqltype"
)

// ColumnSet is a set of column IDs. The zero value is empty, and no method
// changes its receiver.
type ColumnSet []uint64

// SetOf returns the IDs of columns.
func SetOf(columns ...Column) (s ColumnSet) {
	for _, c := range columns {
		s = s.put(c.ID)
	}
	return s
}

// Reads returns the columns that the expressions read. Nil ones read none.
func Reads(exprs ...*Expr) (s ColumnSet) {
	for _, e := range exprs {
		if e != nil {
			s = e.reads(s)
		}
	}
	return s
}

func (e *Expr) reads(s ColumnSet) ColumnSet {
	if e.Op == OpColumn {
		return s.put(e.Column)
	}
	for _, arg := range e.Args {
		s = arg.reads(s)
	}
	return s
}

// put adds to s in place.
func (s ColumnSet) put(id ColumnID) ColumnSet {
	for int(id>>6) >= len(s) {
		s = append(s, 0)
	}
	s[id>>6] |= 1 << (id & 63)
	return s
}

func (s ColumnSet) word(i int) uint64 {
	if i < len(s) {
		return s[i]
	}
	return 0
}

// Has reports whether id is in s.
func (s ColumnSet) Has(id ColumnID) bool { return s.word(int(id>>6))>>(id&63)&1 != 0 }

// Len returns the number of columns in s.
func (s ColumnSet) Len() (n int) {
	for _, w := range s {
		n += bits.OnesCount64(w)
	}
	return n
}

// Union returns the columns in s or t.
func (s ColumnSet) Union(t ColumnSet) ColumnSet {
	u := make(ColumnSet, max(len(s), len(t)))
	for i := range u {
		u[i] = s.word(i) | t.word(i)
	}
	return u
}

// Minus returns the columns in s but not in t.
func (s ColumnSet) Minus(t ColumnSet) ColumnSet {
	u := slices.Clone(s)
	for i := range u {
		u[i] &^= t.word(i)
	}
	return u
}

// Within reports whether every column of s is in t.
func (s ColumnSet) Within(t ColumnSet) bool {
	for i, w := range s {
		if w&^t.word(i) != 0 {
			return false
		}
	}
	return true
}

// Meets reports whether s and t share a column.
func (s ColumnSet) Meets(t ColumnSet) bool {
	for i, w := range s {
		if w&t.word(i) != 0 {
			return true
		}
	}
	return false
}

// Pick returns the columns that are in s, in their order.
func (s ColumnSet) Pick(columns []Column) (picked []Column) {
	for _, c := range columns {
		if s.Has(c.ID) {
			picked = append(picked, c)
		}
	}
	return picked
}

// Substitute replaces the columns of e that values has an expression for.
func (e *Expr) Substitute(values map[ColumnID]*Expr) *Expr {
	if e.Op == OpColumn {
		if value, ok := values[e.Column]; ok {
			return value
		}
		return e
	}
	return e.MapArgs(func(arg *Expr) *Expr { return arg.Substitute(values) })
}

// Values returns what the assignments define, for Substitute.
func Values(assigns []Assignment) map[ColumnID]*Expr {
	values := make(map[ColumnID]*Expr, len(assigns))
	for _, a := range assigns {
		values[a.ID] = a.Expr
	}
	return values
}

// Pass returns assignments that pass columns on unchanged.
func Pass(columns []Column) []Assignment {
	assigns := make([]Assignment, len(columns))
	for i, c := range columns {
		assigns[i] = Assignment{ID: c.ID, Expr: Ref(c)}
	}
	return assigns
}

// Types returns the types of columns.
func Types(columns []Column) []sqltype.Type {
	types := make([]sqltype.Type, len(columns))
	for i, c := range columns {
		types[i] = c.Type
	}
	return types
}
