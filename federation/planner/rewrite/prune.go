package rewrite

import (
	"slices"

	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// prune drops the columns, aggregates and joins of n that need does not call for.
func (r *rewriter) prune(n logical.Node, need expr.ColumnSet) logical.Node {
	switch n := n.(type) {
	case *logical.Scan:
		n.Attrs, n.Output = keep(n.Attrs, n.Output, need), need.Pick(n.Output)
	case *logical.Local:
		n.Names, n.Output = keep(n.Names, n.Output, need), need.Pick(n.Output)
	case *logical.Values:
		for i, row := range n.Rows {
			n.Rows[i] = keep(row, n.Output, need)
		}
		n.Output = need.Pick(n.Output)
	case *logical.Project:
		n.Assigns = slices.DeleteFunc(n.Assigns, func(a expr.Assignment) bool { return !need.Has(a.ID) && !returnsSet(a.Expr) })
		need = nil
	case *logical.Aggregate:
		n.Calls = slices.DeleteFunc(n.Calls, func(c logical.AggregateCall) bool { return !need.Has(c.Output.ID) })
		if len(n.Keys) == 0 && len(n.Calls) == 0 && n.Sets == nil {
			return &logical.Values{Rows: [][]*expr.Expr{nil}}
		}
		need = nil
	case *logical.Window:
		n.Calls = slices.DeleteFunc(n.Calls, func(c logical.WindowCall) bool { return !need.Has(c.Output.ID) })
		if len(n.Calls) == 0 {
			return r.prune(n.Input, need)
		}
	case *logical.SetOp:
		if n.Kind == logical.Union && n.All {
			for i, b := range n.Branches {
				n.Branches[i].Columns = keep(b.Columns, n.Output, need)
			}
			n.Output = need.Pick(n.Output)
		}
	case *logical.Join:
		if r.unused(n, need) {
			return r.prune(n.Left, need)
		}
		if n.Lateral {
			need = need.Union(r.q.Outer(n.Right))
		}
	}
	for _, sub := range r.q.Nested(n) {
		sub.Root = r.prune(sub.Root, expr.SetOf(sub.Output...))
	}
	need = need.Union(r.q.Uses(n))
	for _, input := range n.Inputs() {
		*input = r.prune(*input, need)
	}
	return n
}

// unused reports whether a join neither adds a needed column nor changes the
// number of rows.
func (r *rewriter) unused(n *logical.Join, need expr.ColumnSet) bool {
	if n.Kind == logical.Mark {
		return !need.Has(n.Marker.ID)
	}
	if n.Kind != logical.Left {
		return false
	}
	right := logical.Provides(n.Right)
	return !need.Meets(right) && logical.Unique(n.Right, logical.Equated(n.On, right))
}

// keep returns the items whose column, at the same position, is needed.
func keep[T any](items []T, columns []expr.Column, need expr.ColumnSet) (kept []T) {
	for i, item := range items {
		if need.Has(columns[i].ID) {
			kept = append(kept, item)
		}
	}
	return kept
}
