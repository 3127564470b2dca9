// Package randomsql writes random SELECTs that have exactly one right answer. It
// avoids what PostgreSQL leaves open: which of two equal spellings a group shows,
// the order of ties, the last bits of float sums, and errors that depend on the
// order of evaluation.
package randomsql

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Kind is a family of types whose values can be compared with each other.
type Kind int

// The kinds. Other is only selected, tested for NULL and counted.
const (
	Integer Kind = iota
	Numeric
	Float
	Text
	Bool
	Date
	Timestamp
	Timestamptz
	Enum
	Interval
	UUID
	Inet
	Array
	Other
)

// Column is a column, or any other value that is in scope.
type Column struct {
	SQL  string
	Kind Kind
}

// Table is a relation that queries may read. At most one Large one is in each.
type Table struct {
	Name    string
	Columns []Column
	Large   bool
	// Samples has some values of each column, as literals.
	Samples map[string][]string
	// Dimensions make it the centre of a star. Each joins by its first column.
	Dimensions []Table
}

// generator writes one query.
type generator struct {
	*rand.Rand
	tables  []Table
	aliases int
	large   bool
	// relations counts the tables read so far, to bound the size of joins.
	relations int
	// samples has some values of each table's column that is in scope.
	samples map[string][]string
}

// Query returns the query for a seed. It has a total ORDER BY or none.
func Query(seed uint64, tables []Table) string {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), tables: tables, samples: map[string][]string{}}
	with := ""
	if g.chance(12) {
		sql, columns := g.query(1, nil)
		with, g.tables = "WITH common AS "+pick(g, "", "MATERIALIZED ")+"("+sql+") ", append(slices.Clone(tables), Table{Name: "common", Columns: columns})
		g.tables = append(g.tables, slices.Repeat(g.tables[len(tables):], len(tables))...)
	}
	sql, columns := g.query(2, nil)
	if g.chance(35) {
		sql = g.ordered(sql, columns)
	}
	return with + sql
}

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func pick[T any](g *generator, items ...T) T { return items[g.IntN(len(items))] }

func (g *generator) alias() string {
	g.aliases++
	return fmt.Sprintf("t%d", g.aliases)
}

// query returns a SELECT or a set operation, and its columns c1, c2 and so on.
func (g *generator) query(depth int, outer []Column) (string, []Column) {
	if depth == 0 || !g.chance(12) {
		return g.selection(depth, outer, nil)
	}
	kinds := make([]Kind, 1+g.IntN(2))
	for i := range kinds {
		kinds[i] = pick(g, Integer, Integer, Text, Bool, Date, Numeric, Enum, Timestamptz, Interval, Array)
	}
	left, columns := g.selection(depth-1, outer, kinds)
	sql := "(" + left + ")"
	for more := true; more; more = g.relations < 6 && g.chance(25) {
		right, _ := g.selection(depth-1, outer, kinds)
		sql += " " + pick(g, "UNION ALL", "UNION ALL", "UNION ALL", "UNION", "INTERSECT", "EXCEPT", "INTERSECT ALL", "EXCEPT ALL") + " (" + right + ")"
	}
	return sql, columns
}

// ordered sorts by every column and then by its text, so that ties are identical.
func (g *generator) ordered(sql string, columns []Column) string {
	var keys, spellings []string
	for _, i := range g.Perm(len(columns)) {
		if c := columns[i]; c.Kind != Other {
			keys = append(keys, c.SQL+pick(g, "", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"))
		}
		switch c := columns[i]; c.Kind {
		case Numeric, Float, Interval, Other:
			spellings = append(spellings, c.SQL+`::text COLLATE "C"`)
		case Text:
			spellings = append(spellings, "octet_length("+c.SQL+")")
		}
	}
	sql = fmt.Sprintf("SELECT * FROM (%s) %s ORDER BY %s", sql, g.alias(), strings.Join(append(keys, spellings...), ", "))
	if g.chance(60) {
		sql += fmt.Sprintf(" LIMIT %d", g.IntN(12))
	}
	if g.chance(20) {
		sql += fmt.Sprintf(" OFFSET %d", g.IntN(5))
	}
	return sql
}

// selection returns one SELECT. With kinds, those are its columns' kinds.
func (g *generator) selection(depth int, outer []Column, kinds []Kind) (string, []Column) {
	var from string
	var own []Column
	var aliases []string
	star := g.relations == 0 && g.chance(25)
	if star {
		from, own, aliases = g.star()
	} else {
		from, own, aliases = g.from(depth, outer)
	}
	scope := slices.Concat(own, own, own, outer)
	var conditions []string
	if len(outer) > 0 && g.chance(85) {
		conditions = append(conditions, g.link(own, outer))
	}
	for star && g.chance(55) {
		conditions = append(conditions, g.comparison(0, own))
	}
	for g.chance(40) {
		conditions = append(conditions, g.condition(depth, scope))
	}
	if len(conditions) > 0 {
		from += " WHERE " + strings.Join(conditions, " AND ")
	}
	var items []Column
	head := "SELECT " + g.hint(aliases)
	switch {
	case kinds != nil:
		for _, kind := range kinds {
			items = append(items, Column{g.exact(depth, kind, own), kind})
		}
		if g.chance(15) {
			head += "DISTINCT "
		} else if g.chance(15) && !slices.Contains(kinds, Bool) {
			for i, kind := range kinds {
				items[i] = g.extreme(kind, own)
			}
			from += " GROUP BY " + pick(g, "()", g.key(own).SQL, g.key(own).SQL)
		}
	case g.chance(40) || star && g.chance(70):
		var tail string
		items, tail = g.grouping(own)
		from += tail
	case g.chance(12):
		head += "DISTINCT "
		for range 1 + g.IntN(3) {
			items = append(items, canonical(g.key(own)))
		}
	case g.chance(4):
		key, value := canonical(g.key(own)), canonical(g.key(own))
		head, items = head+"DISTINCT ON (1) ", []Column{key, value}
		from += " ORDER BY 1, 2" + pick(g, "", " DESC")
	case g.chance(10):
		return g.leaders(from, own)
	case g.chance(6):
		key := g.key(own)
		items = []Column{key, pick(g, own...), {fmt.Sprintf("count(*) OVER (PARTITION BY %s)", key.SQL), Integer}}
		items[0] = canonical(key)
	default:
		for range 1 + g.IntN(4) {
			items = append(items, g.item(depth, scope))
		}
	}
	var list []string
	columns := make([]Column, len(items))
	for i, item := range items {
		columns[i] = Column{fmt.Sprintf("c%d", i+1), item.Kind}
		list = append(list, item.SQL+" AS "+columns[i].SQL)
	}
	return head + strings.Join(list, ", ") + " FROM " + from, columns
}

// leaders returns the first rows of each group. Rows that tie look alike.
func (g *generator) leaders(from string, scope []Column) (string, []Column) {
	key, value := g.key(scope), g.key(scope)
	window := fmt.Sprintf("%s() OVER (PARTITION BY %s ORDER BY %s%s)",
		pick(g, "row_number", "row_number", "rank", "dense_rank"), key.SQL, value.SQL, pick(g, "", " DESC", " NULLS FIRST"))
	sql := fmt.Sprintf("SELECT * FROM (SELECT %s AS c1, %s AS c2, %s AS c3 FROM %s) %s WHERE c3 %s %d",
		canonical(key).SQL, canonical(value).SQL, window, from, g.alias(), pick(g, "<=", "<", "="), 1+g.IntN(3))
	return sql, []Column{{"c1", key.Kind}, {"c2", value.Kind}, {"c3", Integer}}
}

func (g *generator) hint(aliases []string) string {
	if len(aliases) < 2 || !g.chance(40) {
		return ""
	}
	name := pick(g, "BROADCAST", "BROADCAST", "BROADCAST", "SHUFFLE_HASH", "MERGE", "SHUFFLE_REPLICATE_NL")
	return fmt.Sprintf("/*+ %s(%s) */ ", name, pick(g, aliases...))
}

func (g *generator) item(depth int, scope []Column) Column {
	c := pick(g, scope...)
	switch {
	case g.chance(55):
		return c
	case g.chance(4) && c.Kind != Other:
		frame := pick(g, "", " GROUPS 1 PRECEDING", " RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING")
		return Column{fmt.Sprintf("%s OVER (ORDER BY %s%s)", pick(g, "rank()", "dense_rank()", "count(*)"), c.SQL, frame), Integer}
	}
	kind := Kind(g.IntN(int(Other)))
	return Column{g.expr(2, depth, kind, scope), kind}
}

// from returns a FROM clause, its columns and the aliases of its items.
func (g *generator) from(depth int, outer []Column) (sql string, columns []Column, aliases []string) {
	sql, columns, alias := g.relation(depth, nil)
	aliases = []string{alias}
	for g.relations < 6 && g.chance(60-15*len(aliases)+15*depth-len(outer)) {
		kind := pick(g, "JOIN", "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
		var lateral []Column
		if (kind == "JOIN" || kind == "LEFT JOIN") && g.chance(12) {
			lateral = columns
		}
		right, added, alias := g.relation(depth, lateral)
		if lateral == nil && g.relations < 5 && g.chance(10) {
			third, more, _ := g.relation(0, nil)
			right = fmt.Sprintf("(%s %s %s ON %s)", right, pick(g, "JOIN", "LEFT JOIN", "FULL JOIN"), third, g.equality(added, more))
			added = slices.Concat(added, more)
		}
		on := g.equality(columns, added)
		if kind != "FULL JOIN" && g.chance(30) {
			on = g.link(columns, added)
		}
		if lateral != nil && g.chance(60) {
			on = "true"
		}
		columns, aliases = slices.Concat(columns, added), append(aliases, alias)
		for g.chance(25) {
			if kind == "FULL JOIN" || g.chance(75) {
				on += " AND " + g.condition(0, columns)
			} else {
				on += " AND " + g.condition(depth, slices.Concat(columns, outer))
			}
		}
		sql += " " + kind + " " + right + " ON " + on
	}
	return sql, columns, aliases
}

func (g *generator) relation(depth int, lateral []Column) (sql string, columns []Column, alias string) {
	switch {
	case depth > 0 && (lateral != nil || g.chance(22)):
		sql, columns = g.query(depth-1, lateral)
		if g.chance(12) || lateral != nil && g.chance(25) {
			sql = g.ordered(sql, columns)
		}
		if sql = "(" + sql + ")"; lateral != nil {
			sql = "LATERAL " + sql
		}
	case g.chance(4):
		sql, columns = g.values()
	default:
		table := pick(g, g.tables...)
		for table.Dimensions != nil || table.Large && (g.large || g.relations > 2) {
			table = pick(g, g.tables...)
		}
		if g.relations++; table.Large {
			g.large, g.relations = true, g.relations+3
		}
		return g.named(table)
	}
	return g.named(Table{Name: sql, Columns: columns})
}

// named returns a FROM item that gives a table an alias.
func (g *generator) named(table Table) (sql string, columns []Column, alias string) {
	alias = g.alias()
	for _, c := range table.Columns {
		columns = append(columns, Column{alias + "." + c.SQL, c.Kind})
		g.samples[alias+"."+c.SQL] = table.Samples[c.SQL]
	}
	return table.Name + " " + alias, columns, alias
}

// star is from for a fact and some of its dimensions, joined by their keys.
func (g *generator) star() (sql string, columns []Column, aliases []string) {
	fact := g.tables[slices.IndexFunc(g.tables, func(t Table) bool { return t.Dimensions != nil })]
	g.large, g.relations = true, 5
	sql, columns, alias := g.named(fact)
	aliases = []string{alias}
	for _, i := range g.Perm(len(fact.Dimensions))[:g.IntN(len(fact.Dimensions))] {
		right, added, other := g.named(fact.Dimensions[i])
		on := added[0].SQL + " = " + alias + "." + fact.Dimensions[i].Columns[0].SQL
		kind := pick(g, "JOIN", "JOIN", "JOIN", "JOIN", "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", pick(g, "RIGHT JOIN", "FULL JOIN"))
		if g.chance(35) {
			on += " AND " + g.comparison(0, added)
		}
		sql, columns, aliases = sql+" "+kind+" "+right+" ON "+on, append(columns, added...), append(aliases, other)
	}
	return sql, columns, aliases
}

// values returns a subquery over a list of rows.
func (g *generator) values() (string, []Column) {
	columns := []Column{{"c1", Integer}, {"c2", Kind(g.IntN(int(Other)))}}
	if g.chance(30) {
		return fmt.Sprintf("(SELECT c1, %s AS c2 FROM generate_series(0, %d) c1)", g.atom(columns[1].Kind, nil), g.IntN(5)), columns
	}
	rows := make([]string, 1+g.IntN(4))
	for i := range rows {
		rows[i] = fmt.Sprintf("(%s, %s)", g.atom(Integer, nil), g.atom(columns[1].Kind, nil))
	}
	return "(SELECT * FROM (VALUES " + strings.Join(rows, ", ") + ") v (c1, c2))", columns
}

// pair returns a value of each side that can be compared.
func (g *generator) pair(left, right []Column) (a, b string) {
	for range 20 {
		l, r := pick(g, left...), pick(g, right...)
		numbers := l.Kind <= Numeric && r.Kind <= Numeric
		times := l.Kind >= Date && l.Kind <= Timestamptz && r.Kind >= Date && r.Kind <= Timestamptz
		if l.Kind != Other && (l.Kind == r.Kind || (numbers || times) && g.chance(30)) {
			// A join by hash fails on a date that is too late to be an instant.
			if l.Kind != r.Kind && max(l.Kind, r.Kind) == Timestamptz {
				return "least(" + l.SQL + ", date '2100-01-01')", "least(" + r.SQL + ", date '2100-01-01')"
			}
			if g.chance(8) {
				return fmt.Sprintf("coalesce(%s, %s)", l.SQL, g.expr(1, 0, l.Kind, left)), r.SQL
			}
			return l.SQL, r.SQL
		}
	}
	return "(" + pick(g, left...).SQL + " IS NULL)", "(" + pick(g, right...).SQL + " IS NULL)"
}

func (g *generator) equality(left, right []Column) string {
	a, b := g.pair(left, right)
	return a + " = " + b
}

// link returns any condition between two sides.
func (g *generator) link(left, right []Column) string {
	a, b := g.pair(left, right)
	switch g.IntN(12) {
	case 0:
		return a + " IS NOT DISTINCT FROM " + b
	case 1:
		return fmt.Sprintf("(%s = %s OR %s IS NULL AND %s IS NULL)", a, b, a, b)
	case 2:
		return a + pick(g, " < ", " >= ", " <> ") + b
	case 3, 4:
		return a + " = " + b + " AND " + g.link(left, right)
	}
	return a + " = " + b
}
