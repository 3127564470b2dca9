package planner

import (
	"slices"

	"starcast/federation/logical"
	"starcast/federation/plan"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// minTotalRows is the input from which a window is worth keeping off the companion.
const minTotalRows = 5000

// joinTotals replaces a window whose calls all aggregate whole partitions by joins of
// its input with those aggregates. The coordinator holds the input, to read it again.
func (p *planner) joinTotals(n logical.Node) logical.Node {
	window, ok := n.(*logical.Window)
	if !ok || !p.isWorthHolding(window.Input) || !p.q.Independent(window) {
		return n
	}
	columns := window.Input.Columns()
	table := &logical.CommonTable{Name: "window input", Root: window.Input, Output: columns, Shared: true}
	var joined logical.Node = &logical.CommonScan{Table: table, Output: columns}
	for _, call := range window.Calls {
		if len(call.OrderBy) > 0 || call.Frame != nil {
			return n
		}
		scan, renamed := &logical.CommonScan{Table: table}, map[expr.ColumnID]*expr.Expr{}
		for _, c := range columns {
			own := p.copyOf(c).Column()
			scan.Output, renamed[c.ID] = append(scan.Output, own), expr.Ref(own)
		}
		totals := &logical.Aggregate{Input: scan, Calls: []logical.AggregateCall{
			{Output: call.Output, Name: call.Name, Args: slices.Clone(call.Args), Filter: call.Filter},
		}}
		join := &logical.Join{Kind: logical.Left, Left: joined, Right: totals}
		for _, e := range call.PartitionBy {
			key := p.assign("partition", e)
			differs := &expr.Expr{Op: expr.OpDistinct, Type: sqltype.Bool, Args: []*expr.Expr{e, expr.Ref(key.Column())}}
			totals.Keys, join.On = append(totals.Keys, key), append(join.On, expr.Not(differs))
		}
		if p.aggregateObstacle(totals) != "" {
			return n
		}
		for _, e := range totals.Exprs() {
			*e = (*e).Substitute(renamed)
		}
		joined = join
	}
	p.shared[table] = &plan.Shared{Name: table.Name}
	return joined
}

// isWorthHolding reports whether the peers compute n, in no order that a window would
// keep, and it is neither tiny nor too large for memory.
func (p *planner) isWorthHolding(n logical.Node) bool {
	rows := p.stats.Rows(n)
	return !logical.Ordered(n) && rows >= minTotalRows && rows*p.stats.Width(n.Columns()) <= float64(min(dimensionBytes, p.Limit)) &&
		p.reasonFor(n) == "" && logical.AllTravel(n.Columns())
}
