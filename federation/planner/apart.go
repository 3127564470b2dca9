package planner

import (
	"slices"

	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// maxPasses is the most times that one aggregation reads its input.
const maxPasses = 8

// apart returns n as one aggregation for each list of DISTINCT values and one for
// the other calls, put together by their keys. It returns nil unless there are
// several lists and the input is in memory, where reading it again costs less
// than repeating each row for each list.
func (p *planner) apart(n *logical.Aggregate) logical.Node {
	var lists [][]*expr.Expr
	passOf := make([]int, len(n.Calls))
	for i, call := range n.Calls {
		var list []*expr.Expr
		if needsDistinct(call) {
			list = call.Args
		}
		passOf[i] = slices.IndexFunc(lists, func(other []*expr.Expr) bool { return slices.EqualFunc(other, list, (*expr.Expr).Equal) })
		if passOf[i] < 0 {
			passOf[i], lists = len(lists), append(lists, list)
		}
	}
	distinct := len(slices.DeleteFunc(slices.Clone(lists), func(list []*expr.Expr) bool { return list == nil }))
	if distinct < 2 || len(lists) > maxPasses || n.Sets != nil || len(n.Groupings) > 0 || !p.isInMemory(n.Input) {
		return nil
	}
	union := &logical.SetOp{Kind: logical.Union, All: true}
	whole := &logical.Aggregate{Input: union}
	for i, c := range n.Columns() {
		own := p.copyOf(c).Column()
		if union.Output = append(union.Output, own); i < len(n.Keys) {
			whole.Keys = append(whole.Keys, expr.Assignment{ID: c.ID, Expr: expr.Ref(own)})
		} else {
			whole.Calls = append(whole.Calls, logical.AggregateCall{Output: c, Name: "any_value", Args: []*expr.Expr{expr.Ref(own)}})
		}
	}
	for pass := range lists {
		part := &logical.Aggregate{Input: n.Input}
		padded := &logical.Project{Input: part}
		for _, key := range n.Keys {
			part.Keys = append(part.Keys, p.assign(p.q.ColumnNames[key.ID], key.Expr))
		}
		padded.Assigns = expr.Pass(part.Columns())
		for i, call := range n.Calls {
			name, value := p.q.ColumnNames[call.Output.ID], expr.Null(call.Output.Type)
			if passOf[i] == pass {
				call.Output = p.q.NewColumn(name, call.Output.Type)
				part.Calls, value = append(part.Calls, call), expr.Ref(call.Output)
			}
			padded.Assigns = append(padded.Assigns, p.assign(name, value))
		}
		union.Branches = append(union.Branches, logical.Branch{Input: padded, Columns: padded.Columns()})
	}
	return whole
}

// isInMemory reports whether n only joins and filters tables that the peers keep,
// and so has the same rows each time at little cost.
func (p *planner) isInMemory(n logical.Node) bool {
	switch n := n.(type) {
	case *logical.Scan:
		return n.Sample == "" && (p.Cached(n.Table) || p.anyCached && p.isSmall(n))
	case *logical.Join, *logical.Filter, *logical.Project, *logical.Hint:
		return p.obstacle(n) == "" && !slices.ContainsFunc(n.Inputs(), func(input *logical.Node) bool { return !p.isInMemory(*input) })
	}
	return false
}
