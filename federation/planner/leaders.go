package planner

import (
	"slices"

	"starcast/federation/logical"
	"starcast/joinexec"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// maxLeaders is the most rows of a group that are worth picking out.
const maxLeaders = 1000

// noteLeaders sees whether n keeps only the first few rows of each group of some
// input. The peers then drop most of the others before the companion sorts them.
func (p *planner) noteLeaders(n logical.Node) {
	switch n := n.(type) {
	case *logical.Filter:
		if window, ok := n.Input.(*logical.Window); ok && isRanking(window) {
			for _, c := range n.Conditions {
				if count, ok := highestRank(c, window); ok {
					p.lead(window.Input, window.Calls[0].PartitionBy, window.Calls[0].OrderBy, count)
				}
			}
		}
	case *logical.DistinctOn:
		if sort, ok := n.Input.(*logical.Sort); ok {
			p.lead(sort.Input, n.Keys, sort.Keys, 1)
		}
	}
}

func (p *planner) lead(input logical.Node, group []*expr.Expr, order []expr.SortKey, count int64) {
	first := slices.IndexFunc(order, func(key expr.SortKey) bool { return !slices.ContainsFunc(group, key.Expr.Equal) })
	unfit := func(e *expr.Expr) bool {
		return exprObstacle(e) != "" || !eval.Hashable(e.Type) || !expr.Reads(e).Within(logical.Provides(input))
	}
	if first >= 0 && 0 < count && count <= maxLeaders && joinexec.CanLead(order[first].Expr.Type) &&
		!unfit(order[first].Expr) && !slices.ContainsFunc(group, unfit) {
		p.leaders[input] = &joinexec.Leaders{Group: group, Order: order[first], Count: int(count)}
	}
}

// isRanking reports whether a window's one result depends only on the rows before.
func isRanking(n *logical.Window) bool {
	return len(n.Calls) == 1 && (n.Calls[0].Name == "row_number" || n.Calls[0].Name == "rank")
}

// highestRank returns a bound that c sets on the result of a ranking.
func highestRank(c *expr.Expr, n *logical.Window) (rank int64, ok bool) {
	if c.Op != expr.OpOperator || len(c.Args) != 2 || !slices.Contains([]string{"<", "<=", "="}, c.Name) ||
		c.Args[0].Op != expr.OpColumn || c.Args[0].Column != n.Calls[0].Output.ID {
		return 0, false
	}
	return c.Args[1].Integer()
}
