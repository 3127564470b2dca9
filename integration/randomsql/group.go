package randomsql

import (
	"fmt"
	"slices"
	"strings"
)

// canonical returns c in the one spelling that all values equal to it share.
func canonical(c Column) Column {
	switch c.Kind {
	case Numeric:
		c.SQL = "trim_scale(" + c.SQL + ")"
	case Float:
		c.SQL = "(" + c.SQL + " + 0)"
	case Text:
		c.SQL = "(" + c.SQL + ")::text"
	case Interval:
		c.SQL = "justify_interval(" + c.SQL + ")"
	}
	return c
}

// exact returns a value of a kind with one type, for a set operation.
func (g *generator) exact(depth int, kind Kind, scope []Column) string {
	return canonical(Column{g.expr(g.IntN(2), depth, kind, scope), kind}).SQL
}

// extreme returns the least or the greatest of some values. It reads the scope,
// so the aggregate does not belong to an outer query.
func (g *generator) extreme(kind Kind, scope []Column) Column {
	arg := fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN %s END", pick(g, scope...).SQL, g.atom(kind, scope))
	return g.bound(Column{arg, kind}, func(name, arg string) string { return name + "(" + arg + ")" })
}

// bound calls min or max, which before PostgreSQL 18 take no uuid.
func (g *generator) bound(arg Column, call func(name, arg string) string) Column {
	if arg.Kind == UUID {
		return Column{call(pick(g, "min", "max"), "("+arg.SQL+")::text") + "::uuid", UUID}
	}
	return canonical(Column{call(pick(g, "min", "max"), arg.SQL), arg.Kind})
}

// key returns a value to group by. It reads the scope, so it is no ordinal.
func (g *generator) key(scope []Column) Column {
	c := pick(g, scope...)
	switch {
	case c.Kind == Other:
		return Column{"(" + c.SQL + " IS NULL)", Bool}
	case g.chance(20):
		return Column{fmt.Sprintf("coalesce(%s, %s)", c.SQL, g.expr(1, 0, c.Kind, scope)), c.Kind}
	}
	return c
}

// grouping returns a select list with aggregates, and the clauses after WHERE.
func (g *generator) grouping(scope []Column) (items []Column, tail string) {
	var keys []string
	for range g.IntN(3) {
		if key := g.key(scope); !slices.Contains(keys, key.SQL) {
			keys, items = append(keys, key.SQL), append(items, canonical(key))
		}
	}
	list := strings.Join(keys, ", ")
	switch {
	case len(keys) == 0:
	case g.chance(20):
		tail = " GROUP BY " + pick(g, "ROLLUP ("+list+")", "CUBE ("+list+")", "GROUPING SETS (("+list+"), ("+keys[0]+"), ("+keys[0]+"))")
		items = append(items, Column{"grouping(" + list + ")", Integer})
	default:
		tail = " GROUP BY " + list
	}
	for range 1 + g.IntN(3) {
		items = append(items, g.aggregate(scope))
	}
	if g.chance(20) {
		tail += " HAVING " + g.comparison(0, []Column{pick(g, items...), g.aggregate(scope)})
	}
	return items, tail
}

func (g *generator) aggregate(scope []Column) Column {
	arg := g.key(scope)
	if g.chance(25) {
		kind := pick(g, Integer, Numeric, Text, Bool)
		arg = Column{fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN %s END", arg.SQL, g.expr(2, 0, kind, scope)), kind}
	}
	if arg.Kind <= Numeric && g.chance(25) {
		otherwise := pick(g, "0", "0.00", "NULL", "1")
		arg = Column{fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", g.comparison(0, scope), arg.SQL, otherwise), Numeric}
	}
	if other := pick(g, scope...); arg.Kind <= Numeric && other.Kind <= Numeric && g.samples[other.SQL] != nil && g.chance(25) {
		arg = Column{"(" + arg.SQL + pick(g, " * ", " - ") + other.SQL + "::numeric)", Numeric}
	}
	var distinct, filter string
	if g.chance(25) {
		distinct = "DISTINCT "
	}
	if g.chance(20) {
		filter = " FILTER (WHERE " + g.condition(0, scope) + ")"
	}
	call := func(name, arg string) string { return name + "(" + distinct + arg + ")" + filter }
	switch choice := g.IntN(10); {
	case choice == 0:
		return Column{"count(*)", Integer}
	case choice == 1:
		return Column{call("count", pick(g, arg.SQL, "("+arg.SQL+", "+g.key(scope).SQL+")")), Integer}
	case choice == 2 && arg.Kind == Text:
		text := canonical(arg).SQL
		return Column{call("string_agg", text+", ',' ORDER BY "+text), Text}
	case arg.Kind == Bool:
		return Column{call(pick(g, "bool_and", "bool_or"), arg.SQL), Bool}
	case choice == 2 && arg.Kind == Integer && distinct == "":
		return Column{"percentile_disc(0.5) WITHIN GROUP (ORDER BY " + arg.SQL + ")" + filter, Integer}
	case choice > 6 && arg.Kind == Interval && distinct == "":
		return Column{call(pick(g, "sum", "avg"), arg.SQL), Interval}
	case choice < 5 || arg.Kind > Numeric:
		return g.bound(arg, call)
	case distinct != "":
		arg = canonical(arg)
	}
	name := pick(g, "sum", "sum", "sum", "avg", "avg", "var_samp", "stddev_pop")
	return Column{call(name, arg.SQL) + pick(g, "::numeric", "::numeric", " + 0.0"), Numeric}
}
