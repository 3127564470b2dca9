package logical

import (
	"slices"

	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// Provides returns the IDs of n's columns.
func Provides(n Node) expr.ColumnSet { return expr.SetOf(n.Columns()...) }

// Nested returns the subqueries that n's own expressions refer to.
func (q *Query) Nested(n Node) (nested []*Subquery) {
	if len(q.Subqueries) == 0 {
		return nil
	}
	for _, e := range n.Exprs() {
		(*e).Walk(func(x *expr.Expr) {
			if x.Op == expr.OpSubquery && !slices.Contains(nested, q.Subqueries[x.Subquery]) {
				nested = append(nested, q.Subqueries[x.Subquery])
			}
		})
	}
	return nested
}

// Below returns the places that hold n's inputs and the roots of its subqueries.
func (q *Query) Below(n Node) []*Node {
	below := n.Inputs()
	for _, sub := range q.Nested(n) {
		below = append(below, &sub.Root)
	}
	return below
}

// Walk visits n and every node below it, parents first.
func (q *Query) Walk(n Node, visit func(Node)) {
	visit(n)
	for _, below := range q.Below(n) {
		q.Walk(*below, visit)
	}
}

// Transform replaces each node by f's result, children first.
func (q *Query) Transform(n Node, f func(Node) Node) Node {
	for _, below := range q.Below(n) {
		*below = q.Transform(*below, f)
	}
	return f(n)
}

// Reads returns the columns that the expressions read, also from within their
// subqueries.
func (q *Query) Reads(exprs ...*expr.Expr) expr.ColumnSet {
	set := expr.Reads(exprs...)
	if len(q.Subqueries) == 0 {
		return set
	}
	for _, e := range exprs {
		e.Walk(func(x *expr.Expr) {
			if x.Op == expr.OpSubquery {
				set = set.Union(q.Outer(q.Subqueries[x.Subquery].Root))
			}
		})
	}
	return set
}

// Uses returns the columns that n itself reads.
func (q *Query) Uses(n Node) expr.ColumnSet {
	var exprs []*expr.Expr
	for _, e := range n.Exprs() {
		exprs = append(exprs, *e)
	}
	set := q.Reads(exprs...)
	switch n := n.(type) {
	case *SetOp:
		for _, b := range n.Branches {
			set = set.Union(expr.SetOf(b.Columns...))
		}
	case *With:
		set = set.Union(expr.SetOf(n.Table.Output...))
	}
	return set
}

// Outer returns the columns that n and the nodes below it read from outside.
func (q *Query) Outer(n Node) expr.ColumnSet {
	set := q.Uses(n)
	for _, input := range n.Inputs() {
		set = set.Union(q.Outer(*input))
	}
	for _, input := range n.Inputs() {
		set = set.Minus(Provides(*input))
	}
	return set
}

// Independent reports whether n can be computed on its own: it reads no column
// and no common table that is defined above it.
func (q *Query) Independent(n Node) bool {
	independent := q.Outer(n).Len() == 0
	var defined []*CommonTable
	q.Walk(n, func(n Node) {
		switch n := n.(type) {
		case *With:
			defined = append(defined, n.Table)
		case *CommonScan:
			independent = independent && (n.Table.Shared || slices.Contains(defined, n.Table))
		}
	})
	return independent
}

// Federated reports whether n reads a federated table or a shared common table.
func (q *Query) Federated(n Node) (found bool) {
	q.Walk(n, func(n Node) {
		switch n := n.(type) {
		case *Scan:
			found = true
		case *CommonScan:
			found = found || n.Table.Shared
		}
	})
	return found
}

// Portable reports whether any peer can evaluate e for each row.
func Portable(e *expr.Expr) bool {
	return !e.Contains(func(x *expr.Expr) bool {
		return x.Reach > expr.Peers || x.Set || x.Op == expr.OpSubquery || x.Op == expr.OpColumn && !Travels(x.Type)
	})
}

// Travels reports whether values of a type can leave the companion and return.
func Travels(t sqltype.Type) bool {
	const recordArrayOID, voidOID, aclItemOID, aclItemArrayOID = 2287, 2278, 1033, 1034
	switch t.OID {
	case sqltype.RecordOID, recordArrayOID, voidOID, aclItemOID, aclItemArrayOID, sqltype.UnknownOID:
		return false
	}
	return t.User == nil || !t.User.Local
}

// AllTravel reports whether Travels holds for every column.
func AllTravel(columns []expr.Column) bool {
	return !slices.ContainsFunc(columns, func(c expr.Column) bool { return !Travels(c.Type) })
}
