package deparse

import (
	"slices"
	"strings"

	"starcast/federation/logical"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

func (w *writer) aggregate(n *logical.Aggregate) *block {
	b := w.node(n.Input)
	// In a subquery, an aggregate of outer columns alone belongs to the outer query.
	if b.stage > filtered || b.order != nil || len(w.scopes) > 0 && w.computes(b) {
		b = w.unordered(b)
	}
	b, keys := w.groupKeys(b, n)
	defer w.enter(b)()

	columns := map[expr.ColumnID]fragment{}
	for i, key := range n.Keys {
		columns[key.ID] = keys[i]
	}
	for i := range n.Calls {
		columns[n.Calls[i].Output.ID] = w.aggregateCall(&n.Calls[i])
		if len(keys) == 0 && n.Sets == nil {
			b.totals = append(b.totals, columns[n.Calls[i].Output.ID].sql)
		}
	}
	for _, g := range n.Groupings {
		columns[g.Output.ID] = fragment{sql: "GROUPING(" + commaList(pick(keys, g.Keys)) + ")"}
	}
	b.columns, b.stage, b.groupBy = columns, grouped, groupBy(keys, n.Sets)
	return b
}

// groupKeys spells the keys. PostgreSQL must recognise a key wherever its text
// is repeated, and nowhere else; if it might not, a subquery computes the keys.
func (w *writer) groupKeys(b *block, n *logical.Aggregate) (*block, []fragment) {
	keys := make([]fragment, len(n.Keys))
	recognised := true
	for i, key := range n.Keys {
		keys[i] = w.in(b, key.Expr)
		switch {
		case n.Sets != nil:
			recognised = recognised && keys[i].stored && !slices.Contains(keys[:i], keys[i])
		case keys[i].constant:
			recognised = recognised && n.Groupings == nil
		case keys[i].binding == loose || key.Expr.Contains(nests) || key.Expr.Contains(isVolatile):
			recognised = false
		}
	}
	if recognised {
		return b, keys
	}
	ids := make([]expr.ColumnID, len(keys))
	for i, key := range keys {
		ids[i] = w.newID()
		b.columns[ids[i]] = key
	}
	defer w.need(ids)()
	b = w.wrap(b)
	for i, id := range ids {
		keys[i] = b.columns[id]
	}
	return b, keys
}

func groupBy(keys []fragment, sets [][]int) string {
	var items []string
	if sets == nil {
		// One group even if no aggregate call ends up in the text.
		if len(keys) == 0 {
			return "()"
		}
		for _, key := range keys {
			if key.constant {
				items = append(items, key.asKey())
			} else {
				items = append(items, key.sql)
			}
		}
		return strings.Join(items, ", ")
	}
	for _, set := range sets {
		items = append(items, "("+commaList(pick(keys, set))+")")
	}
	return "GROUPING SETS (" + strings.Join(items, ", ") + ")"
}

func pick(keys []fragment, positions []int) []fragment {
	picked := make([]fragment, len(positions))
	for i, p := range positions {
		picked[i] = keys[p]
	}
	return picked
}

func (w *writer) aggregateCall(call *logical.AggregateCall) fragment {
	filter := w.filterClause(call.Filter)
	if call.Name == "any_value" {
		return w.anyValue(call.Args[0], filter)
	}
	args := w.callArgs(call.Name, call.Args)
	if call.Distinct {
		args = "DISTINCT " + args
	}
	switch order := w.sortKeys(call.OrderBy); {
	case call.WithinGroup:
		filter = " WITHIN GROUP (ORDER BY " + valueOrder(order) + ")" + filter
	case order != nil:
		args += " ORDER BY " + valueOrder(order)
	}
	return fragment{sql: w.function(call.Name) + "(" + args + ")" + filter}
}

// valueOrder is an ORDER BY inside a call, where a constant is not a position.
func valueOrder(order []orderItem) string {
	items := make([]string, len(order))
	for i, item := range order {
		items[i] = item.key.sql + item.direction
	}
	return strings.Join(items, ", ")
}

// anyValue stands in for any_value, which came with PostgreSQL 16.
func (w *writer) anyValue(arg *expr.Expr, filter string) fragment {
	value, t := w.expr(arg), arg.Type
	switch {
	case t.IsInteger() || t.IsFloat() || t.IsText() || t.OID == sqltype.NumericOID || t.OID == sqltype.DateOID:
		return fragment{sql: w.function("min") + "(" + value.sql + ")" + filter + "::" + w.typeName(t)}
	case isArray(t) && !isRecord(t):
		text := value.operand() + "::" + w.typeName(sqltype.Text)
		return fragment{sql: w.function("min") + "(" + text + ")" + filter + "::" + w.typeName(t)}
	}
	return fragment{sql: "(" + w.function("array_agg") + "(" + value.sql + ")" + filter + ")[1]"}
}

func (w *writer) callArgs(name string, args []*expr.Expr) string {
	if name == "count" && len(args) == 0 {
		return "*"
	}
	return commaList(w.exprs(args))
}

func (w *writer) filterClause(condition *expr.Expr) string {
	if condition == nil {
		return ""
	}
	return " FILTER (WHERE " + w.expr(condition).sql + ")"
}

func (w *writer) window(n *logical.Window) *block {
	b := w.input(n, grouped)
	if b.order != nil {
		b = w.unordered(b)
	}
	defer w.enter(b)()
	for _, call := range n.Calls {
		var over []string
		if len(call.PartitionBy) > 0 {
			over = append(over, "PARTITION BY "+commaList(w.exprs(call.PartitionBy)))
		}
		if len(call.OrderBy) > 0 {
			over = append(over, "ORDER BY "+valueOrder(w.sortKeys(call.OrderBy)))
		}
		if call.Frame != nil {
			over = append(over, w.expr(call.Frame).sql)
		}
		b.columns[call.Output.ID] = fragment{sql: w.function(call.Name) + "(" + w.callArgs(call.Name, call.Args) + ")" +
			w.filterClause(call.Filter) + " OVER (" + strings.Join(over, " ") + ")"}
	}
	b.stage = windowed
	return b
}
