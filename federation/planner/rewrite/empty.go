package rewrite

import (
	"slices"

	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

func empty(n logical.Node) logical.Node { return &logical.Values{Output: n.Columns()} }

func isEmpty(n logical.Node) bool {
	values, ok := n.(*logical.Values)
	return ok && len(values.Rows) == 0
}

// isUnit reports whether n is the one row of a SELECT without FROM.
func isUnit(n logical.Node) bool {
	values, ok := n.(*logical.Values)
	return ok && len(values.Rows) == 1 && len(values.Output) == 0
}

// undecided returns the conditions that depend on the row, and whether any row
// can pass.
func undecided(conditions []*expr.Expr) (rest []*expr.Expr, possible bool) {
	for _, c := range expr.And(conditions...).Conjuncts() {
		switch {
		case c.Op != expr.OpConst:
			rest = append(rest, c)
		case !c.Is(true):
			return nil, false
		}
	}
	return rest, true
}

// dropEmpty simplifies a node whose conditions are constant or whose inputs
// have no rows.
func (r *rewriter) dropEmpty(n logical.Node) logical.Node {
	switch n := n.(type) {
	case *logical.Filter:
		rest, possible := undecided(n.Conditions)
		if !possible || isEmpty(n.Input) {
			return empty(n)
		}
		return filter(n.Input, rest)
	case *logical.Limit:
		if count, ok := n.Count.Integer(); ok && count == 0 {
			return empty(n)
		}
	case *logical.Join:
		return dropEmptySide(n)
	case *logical.Aggregate:
		if isEmpty(n.Input) && len(n.Keys) > 0 && !slices.ContainsFunc(n.Sets, func(set []int) bool { return len(set) == 0 }) {
			return empty(n)
		}
	case *logical.Project, *logical.Sort, *logical.Hint, *logical.Window, *logical.DistinctOn:
		if isEmpty(*n.Inputs()[0]) {
			return empty(n)
		}
	}
	return n
}

func dropEmptySide(n *logical.Join) logical.Node {
	if n.NullAware || n.Kind == logical.Full {
		return n
	}
	rest, possible := undecided(n.On)
	if n.On = rest; !possible {
		n.Right = empty(n.Right)
	}
	switch {
	case isEmpty(n.Left), isEmpty(n.Right) && (n.Kind == logical.Inner || n.Kind == logical.Semi):
		return empty(n)
	case isEmpty(n.Right) && n.Kind == logical.Anti:
		return n.Left
	case n.Kind == logical.Inner && isUnit(n.Left):
		return filter(n.Right, n.On)
	case n.Kind == logical.Inner && isUnit(n.Right):
		return filter(n.Left, n.On)
	}
	return n
}
