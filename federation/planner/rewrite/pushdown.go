package rewrite

import (
	"slices"

	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// push returns n filtered by conditions, each as near to the tables as it can
// go. The conditions are movable and read only n's columns.
func (r *rewriter) push(n logical.Node, conditions []*expr.Expr) logical.Node {
	for _, sub := range r.q.Nested(n) {
		sub.Root = r.push(sub.Root, nil)
	}
	switch n := n.(type) {
	case *logical.Filter:
		free, tied := r.loose(n.Conditions, logical.Provides(n.Input))
		return filter(r.push(n.Input, append(free, conditions...)), tied)
	case *logical.Join:
		return r.pushIntoJoin(n, conditions)
	case *logical.Sort, *logical.Hint:
		input := n.Inputs()[0]
		*input = r.push(*input, conditions)
		return n
	case *logical.Project:
		return r.pushThrough(n, &n.Input, n.Assigns, conditions)
	case *logical.Aggregate:
		if n.Sets == nil && len(n.Keys) > 0 {
			return r.pushThrough(n, &n.Input, n.Keys, conditions)
		}
	case *logical.Window:
		return r.pushThrough(n, &n.Input, partitionColumns(n), conditions)
	case *logical.SetOp:
		if n.Kind == logical.Union && n.All {
			r.pushIntoBranches(n, conditions)
			return n
		}
	}
	for _, input := range n.Inputs() {
		*input = r.push(*input, nil)
	}
	return filter(n, conditions)
}

// loose splits conditions into those that may move and those that must stay
// because they are volatile, hold a subquery or read an outer row.
func (r *rewriter) loose(conditions []*expr.Expr, columns expr.ColumnSet) (free, tied []*expr.Expr) {
	return partition(normalize(conditions), func(c *expr.Expr) bool { return movable(c) && expr.Reads(c).Within(columns) })
}

// pushThrough moves below n the conditions that read only the given columns.
func (r *rewriter) pushThrough(n logical.Node, input *logical.Node, assigns []expr.Assignment, conditions []*expr.Expr) logical.Node {
	own := logical.Provides(*input)
	assigns = slices.DeleteFunc(slices.Clone(assigns), func(a expr.Assignment) bool {
		return !movable(a.Expr) || size(a.Expr) > maxInlined || !expr.Reads(a.Expr).Within(own) || a.Expr.Type.Loose
	})
	values := expr.Values(assigns)
	below, above := partition(conditions, func(c *expr.Expr) bool {
		return !c.Contains(func(x *expr.Expr) bool { return x.Op == expr.OpColumn && values[x.Column] == nil })
	})
	for i, c := range below {
		below[i] = c.Substitute(values)
	}
	*input = r.push(*input, below)
	return filter(n, above)
}

// partitionColumns returns the columns that every window is partitioned by.
func partitionColumns(n *logical.Window) []expr.Assignment {
	return slices.DeleteFunc(expr.Pass(n.Input.Columns()), func(a expr.Assignment) bool {
		return slices.ContainsFunc(n.Calls, func(call logical.WindowCall) bool {
			return !slices.ContainsFunc(call.PartitionBy, a.Expr.Equal)
		})
	})
}

func (r *rewriter) pushIntoBranches(n *logical.SetOp, conditions []*expr.Expr) {
	for i, b := range n.Branches {
		values := map[expr.ColumnID]*expr.Expr{}
		for j, c := range n.Output {
			values[c.ID] = expr.Ref(b.Columns[j])
		}
		own := make([]*expr.Expr, len(conditions))
		for j, c := range conditions {
			own[j] = c.Substitute(values)
		}
		n.Branches[i].Input = r.push(b.Input, own)
	}
}

func (r *rewriter) pushIntoJoin(n *logical.Join, conditions []*expr.Expr) logical.Node {
	narrowOuterJoin(n, conditions)
	left, right := logical.Provides(n.Left), logical.Provides(n.Right)
	within := func(side expr.ColumnSet) func(*expr.Expr) bool {
		return func(c *expr.Expr) bool { return expr.Reads(c).Within(side) }
	}
	var toLeft, toRight, above []*expr.Expr
	switch {
	case n.Kind == logical.Full:
		above = conditions
	case n.Lateral || n.NullAware:
		toLeft, above = partition(conditions, within(left))
	case n.Kind == logical.Inner:
		var known, rest []*expr.Expr
		known, above = r.loose(n.On, left.Union(right))
		known = append(known, conditions...)
		toLeft, rest = partition(known, within(left))
		toRight, n.On = partition(rest, within(right))
		toLeft = addNew(toLeft, transfer(known, n.On, left)...)
		toRight = addNew(toRight, transfer(known, n.On, right)...)
		for _, c := range n.On {
			toLeft, toRight = addNew(toLeft, implied(c, left)), addNew(toRight, implied(c, right))
		}
	default:
		toLeft, above = partition(conditions, within(left))
		free, tied := r.loose(n.On, left.Union(right))
		toRight, n.On = partition(free, within(right))
		toRight = addNew(toRight, transfer(toLeft, n.On, right)...)
		// A row that would be NULL-extended on the right can match nothing.
		narrowInput(n.Right, n.On)
		n.On = append(n.On, tied...)
	}
	if n.Kind == logical.Inner || n.Kind == logical.Semi {
		narrowInput(n.Left, n.On)
		narrowInput(n.Right, n.On)
	}
	n.Left, n.Right = r.push(n.Left, toLeft), r.push(n.Right, toRight)
	return filter(n, above)
}

// narrowOuterJoin stops a join from making NULL-extended rows that one of the
// conditions above it would drop.
func narrowOuterJoin(n *logical.Join, conditions []*expr.Expr) {
	drops := func(side logical.Node) bool {
		return len(conditions) > 0 && rejectsNulls(expr.And(conditions...), logical.Provides(side))
	}
	if n.Kind == logical.Full && drops(n.Left) {
		n.Kind = logical.Left
	}
	if n.Kind == logical.Full && drops(n.Right) {
		n.Kind, n.Left, n.Right = logical.Left, n.Right, n.Left
	}
	if n.Kind == logical.Left && drops(n.Right) {
		n.Kind = logical.Inner
	}
}

// narrowInput applies narrowOuterJoin to the joins in n, all of whose rows are
// of no use unless the conditions hold.
func narrowInput(n logical.Node, conditions []*expr.Expr) {
	switch n := n.(type) {
	case *logical.Filter:
		narrowInput(n.Input, conditions)
	case *logical.Hint:
		narrowInput(n.Input, conditions)
	case *logical.Join:
		narrowOuterJoin(n, conditions)
		if n.Kind != logical.Full {
			narrowInput(n.Left, conditions)
		}
		if n.Kind == logical.Inner {
			narrowInput(n.Right, conditions)
		}
	}
}
