package planner

import (
	"fmt"
	"slices"

	"starcast/federation/logical"
	"starcast/federation/plan"
	"starcast/joinexec"
	"starcast/joinexec/expr"
)

// reasonFor says why the companion must compute n, or returns "" if the peers
// do. Once rows are on the companion they stay there, until they meet others.
func (p *planner) reasonFor(n logical.Node) string {
	if reason := p.obstacle(n); reason != "" {
		return reason
	}
	if join, ok := n.(*logical.Join); ok && (join.Kind == logical.Mark || join.Kind == logical.Single) {
		return ""
	}
	var reason string
	stay := true
	for _, input := range n.Inputs() {
		below := p.reasonFor(*input)
		if below != "" && !logical.AllTravel((*input).Columns()) {
			return below
		}
		if stay = stay && below != ""; reason == "" {
			reason = below
		}
	}
	if !stay {
		return ""
	}
	return reason
}

// obstacle says what the peers cannot do in n itself.
func (p *planner) obstacle(n logical.Node) string {
	switch n := n.(type) {
	case *logical.Local:
		return "local table"
	case *logical.Function:
		return "function in FROM"
	case *logical.Window:
		return "window function"
	case *logical.DistinctOn:
		return "DISTINCT ON"
	case *logical.With:
		return "recursive or correlated WITH"
	case *logical.Aggregate:
		return p.aggregateObstacle(n)
	case *logical.Join:
		if n.Lateral {
			return "lateral join"
		}
	case *logical.SetOp:
		if n.Kind != logical.Union || !n.All {
			return "set operation"
		}
	case *logical.Sort:
		if slices.ContainsFunc(n.Keys, func(key expr.SortKey) bool { return key.Using != "" }) {
			return "ORDER BY USING"
		}
	case *logical.Limit:
		if _, ok := windowOf(n); !ok {
			return "LIMIT that is computed or has ties"
		}
	case *logical.Values:
		if !logical.AllTravel(n.Output) || slices.ContainsFunc(n.Exprs(), func(e **expr.Expr) bool { return (*e).Op != expr.OpConst }) {
			return "computed VALUES"
		}
	}
	for _, e := range n.Exprs() {
		if reason := exprObstacle(*e); reason != "" {
			return reason
		}
	}
	return ""
}

func exprObstacle(e *expr.Expr) string {
	switch {
	case logical.Portable(e) && logical.Travels(e.Type):
		return ""
	case e.Contains(func(x *expr.Expr) bool { return x.Op == expr.OpSubquery }):
		return "subquery"
	case e.Contains(func(x *expr.Expr) bool { return x.Set }):
		return "set-returning function"
	case e.MaxReach() == expr.Volatile:
		return "volatile function"
	case e.MaxReach() == expr.Session:
		return "function of the session"
	}
	return "row value"
}

// localName names the rows of a plan that the companion computes.
func localName(n logical.Node) string {
	if local, ok := n.(*logical.Local); ok {
		return local.Alias
	}
	if inputs := n.Inputs(); len(inputs) == 1 {
		return localName(*inputs[0])
	}
	return "subquery"
}

// companion returns n as SQL over the rows that the peers can compute for it.
func (p *planner) companion(n logical.Node) *plan.Companion {
	c := &plan.Companion{Reason: p.reasonFor(n)}
	if c.Reason == "" {
		c.Reason = "form of the result"
		c.Root = p.handOver(c, n)
	} else {
		c.Root = p.carve(c, n, true)
	}
	return c
}

// carve replaces the largest parts of n that the peers can compute by hand-overs.
// With stay, n itself is not one.
func (p *planner) carve(c *plan.Companion, n logical.Node, stay bool) logical.Node {
	if !stay && (p.q.Federated(n) || !hasSQL(n)) && p.q.Independent(n) && p.reasonFor(n) == "" {
		return p.handOver(c, n)
	}
	p.noteLeaders(n)
	// These pick rows by an order that must be in their own SELECT.
	limit, _ := n.(*logical.Limit)
	_, distinct := n.(*logical.DistinctOn)
	for _, below := range p.q.Below(n) {
		_, sorted := (*below).(*logical.Sort)
		*below = p.carve(c, *below, sorted && (distinct || limit != nil && limit.WithTies))
	}
	if hint, ok := n.(*logical.Hint); ok {
		p.rejectHint(hint, "the companion runs its join")
	}
	return n
}

func hasSQL(n logical.Node) bool {
	join, ok := n.(*logical.Join)
	return !ok || join.Kind != logical.Mark && join.Kind != logical.Single
}

func (p *planner) handOver(c *plan.Companion, n logical.Node) logical.Node {
	local := &logical.Local{Input: len(c.Inputs), Output: n.Columns()}
	f := p.lower(n)
	if f.hint != nil {
		p.rejectHint(f.hint, "it is not a side of a join that the peers run")
	}
	if leaders := p.leaders[n]; leaders != nil {
		f.add(joinexec.Step{Leaders: leaders})
	}
	local.Alias = f.name
	c.Inputs = append(c.Inputs, &plan.HandOver{Stages: f.close()})
	return local
}

// finishCompanion settles the columns that c returns and is handed.
func (p *planner) finishCompanion(c *plan.Companion, output []expr.Column) {
	c.Output = output
	need := expr.SetOf(output...)
	var handed []*logical.Local
	p.q.Walk(c.Root, func(n logical.Node) {
		need = need.Union(p.q.Uses(n))
		for _, sub := range p.q.Nested(n) {
			need = need.Union(expr.SetOf(sub.Output...))
		}
		if local, ok := n.(*logical.Local); ok && local.Relation == "" {
			handed = append(handed, local)
		}
	})
	for _, local := range handed {
		local.Output = need.Pick(local.Output)
		for i := range local.Output {
			local.Names = append(local.Names, fmt.Sprintf("c%d", i+1))
		}
		p.finishAll(c.Inputs[local.Input].Stages, local.Output)
	}
}
