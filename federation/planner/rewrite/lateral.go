package rewrite

import (
	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// unlateral returns a lateral join as a plain one, if it can.
func (r *rewriter) unlateral(n *logical.Join) logical.Node {
	if !r.q.Outer(n.Right).Meets(logical.Provides(n.Left)) {
		n.Lateral = false
	} else if right, conditions, ok := r.pull(n.Right); ok {
		n.Lateral, n.Right, n.On = false, right, append(n.On, conditions...)
	} else if joined := r.lateralTotal(n); joined != nil {
		return joined
	}
	return n
}

// lateralTotal rewrites a join whose right side aggregates all its rows into
// one, and returns nil for any other.
func (r *rewriter) lateralTotal(n *logical.Join) logical.Node {
	root, values := peel(n.Right)
	total := asTotal(root)
	if total == nil || n.Kind != logical.Inner && len(n.On) > 0 {
		return nil
	}
	join, results := r.totalJoin(n.Left, total)
	if join == nil {
		return nil
	}
	assigns := expr.Pass(n.Left.Columns())
	for _, c := range n.Right.Columns() {
		assigns = append(assigns, expr.Assignment{ID: c.ID, Expr: expr.Ref(c).Substitute(values).Substitute(results)})
	}
	return filter(&logical.Project{Input: join, Assigns: assigns}, n.On)
}

// asTotal returns n if it aggregates all its rows into one, and otherwise nil.
func asTotal(n logical.Node) *logical.Aggregate {
	if total, ok := n.(*logical.Aggregate); ok && len(total.Keys) == 0 && total.Sets == nil {
		return total
	}
	return nil
}

// totalJoin joins input with a correlated total, and returns the values of its
// calls. Grouped by the correlation, it has no row where it had a count of 0 and
// other NULLs.
func (r *rewriter) totalJoin(input logical.Node, total *logical.Aggregate) (*logical.Join, map[expr.ColumnID]*expr.Expr) {
	results := map[expr.ColumnID]*expr.Expr{}
	renamed := &logical.Aggregate{Input: total.Input}
	for _, call := range total.Calls {
		if call.WithinGroup || !logical.Travels(call.Output.Type) {
			return nil, nil
		}
		id := call.Output.ID
		call.Output = r.q.NewColumn(r.q.ColumnNames[id], call.Output.Type)
		renamed.Calls = append(renamed.Calls, call)
		if results[id] = expr.Ref(call.Output); call.Name == "count" || call.Name == "regr_count" {
			results[id] = expr.Coalesce(results[id], expr.Int8(0))
		}
	}
	grouped, on, ok := r.pullThroughAggregate(renamed)
	if !ok {
		return nil, nil
	}
	join := r.joinWith(input, filter(grouped, on))
	if join == nil {
		return nil, nil
	}
	join.Kind = logical.Left
	return join, results
}
