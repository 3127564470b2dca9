package logical

import (
	"slices"

	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// Unique reports whether no two rows of n agree, without a NULL, on columns.
// It relies only on what is proven.
func Unique(n Node, columns expr.ColumnSet) bool {
	switch n := n.(type) {
	case *Scan:
		for _, key := range n.Table.Keys {
			if ids, ok := n.IDs(key.Columns); ok && expr.SetOf(ids...).Within(columns) {
				return true
			}
		}
	case *Values:
		return len(n.Rows) <= 1
	case *Aggregate:
		return n.Sets == nil && expr.SetOf(assigned(n.Keys)...).Within(columns)
	case *Project:
		var below []*expr.Expr
		for _, a := range n.Assigns {
			if a.Expr.Contains(func(x *expr.Expr) bool { return x.Set }) {
				return false
			}
			if columns.Has(a.ID) && a.Expr.Op == expr.OpColumn {
				below = append(below, a.Expr)
			}
		}
		return Unique(n.Input, expr.Reads(below...))
	case *Join:
		if n.Kind == Full || n.Lateral {
			return false
		}
		keepsRows := n.Kind != Inner && n.Kind != Left || Unique(n.Right, Equated(n.On, Provides(n.Right)))
		return keepsRows && Unique(n.Left, columns)
	case *Filter, *Sort, *Limit, *Hint, *DistinctOn, *Window:
		return Unique(*n.Inputs()[0], columns)
	}
	return false
}

// IDs returns the scan's columns for some of the table's, if it has them all.
func (n *Scan) IDs(attrs []int) (columns []expr.Column, ok bool) {
	for _, attr := range attrs {
		i := slices.Index(n.Attrs, attr)
		if i < 0 {
			return nil, false
		}
		columns = append(columns, n.Output[i])
	}
	return columns, true
}

// Equated returns the columns of side that the conditions pin to one value for
// each row of the other side.
func Equated(conditions []*expr.Expr, side expr.ColumnSet) expr.ColumnSet {
	var pinned []*expr.Expr
	for _, c := range conditions {
		if !c.IsEquality() || c.MaxReach() == expr.Volatile || c.Args[0].Type.Loose || c.Args[1].Type.Loose ||
			c.Contains(func(x *expr.Expr) bool { return x.Op == expr.OpSubquery }) {
			continue
		}
		for i, arg := range c.Args {
			other := c.Args[1-i]
			if column := Bare(arg); column != nil && side.Has(column.Column) && SameFamily(arg, other) && !expr.Reads(other).Meets(side) {
				pinned = append(pinned, column)
			}
		}
	}
	return expr.Reads(pinned...)
}

// SameFamily reports whether a and b have one type, or are both integers.
func SameFamily(a, b *expr.Expr) bool {
	return a.Type.OID == b.Type.OID || a.Type.IsInteger() && b.Type.IsInteger()
}

// Bare returns the column that e is, looking through casts that keep both the
// values and their equality. It returns nil if e is anything else.
func Bare(e *expr.Expr) *expr.Expr {
	for e.Op == expr.OpCast {
		from, to := e.Args[0].Type, e.Type
		relabel := from.OID == to.OID && from.IsEnum() == to.IsEnum() || from.OID == sqltype.VarcharOID && to.OID == sqltype.TextOID && !to.IsEnum()
		widens := from.IsInteger() && to.OID == sqltype.Int8OID
		if !relabel && !widens || to.Mod != -1 || to.Loose != from.Loose || e.Reach > expr.Peers {
			return nil
		}
		e = e.Args[0]
	}
	if e.Op != expr.OpColumn {
		return nil
	}
	return e
}

// NotNull reports whether a column of n is proven never to be NULL.
func NotNull(n Node, id expr.ColumnID) bool {
	switch n := n.(type) {
	case *Scan:
		i := slices.IndexFunc(n.Output, func(c expr.Column) bool { return c.ID == id })
		return i >= 0 && n.Table.Columns[n.Attrs[i]].NotNull
	case *Join:
		return n.Kind != Full && NotNull(n.Left, id) || n.Kind == Inner && NotNull(n.Right, id)
	case *Filter, *Sort, *Limit, *Hint:
		return NotNull(*n.Inputs()[0], id)
	}
	return false
}

// Ordered reports whether n's rows come in an order that the query asked for.
func Ordered(n Node) bool {
	switch n.(type) {
	case *Sort:
		return true
	case *Project, *Filter, *Limit, *DistinctOn, *Hint:
		return Ordered(*n.Inputs()[0])
	}
	return false
}
