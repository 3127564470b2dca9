package randomsql

import (
	"fmt"
	"slices"
	"strings"
)

var literals = map[Kind][]string{
	Integer:     {"0", "1", "2", "3", "5", "7", "(-1)", "10", "4294967297"},
	Numeric:     {"0.0", "1.0", "2.50", "(-0.5)", "33.33", "1e20", "'NaN'::numeric"},
	Float:       {"0::float8", "0.5::float8", "0.1::float4", "'NaN'::float8", "'Infinity'::float8"},
	Text:        {"'a'::text", "'B'::text", "''::text", "'ab'::varchar", "'apple'::text", "'x'::text", "'é'::text", "'O''Hara'::text", "'cd '::text"},
	Bool:        {"true", "false"},
	Date:        {"date '2024-03-10'", "date '2000-01-01'", "date 'infinity'", "date '2024-11-03'"},
	Timestamp:   {"timestamp '2024-03-10 02:30'", "timestamp '2000-01-01'", "timestamp '-infinity'"},
	Timestamptz: {"timestamptz '2024-03-10 07:30+00'", "timestamptz '2024-11-03 05:30+00'"},
	Enum:        {`'low'::"Tier"`, `'High'::"Tier"`, `'mid'::"Tier"`},
	Interval:    {"interval '1 mon'", "interval '30 days'", "interval '-25 hours'", "interval '0'"},
	UUID:        {"uuid '80000000-0000-0000-0000-000000000001'", "uuid '00000000-0000-0000-0000-000000000000'"},
	Inet:        {"inet '10.1.2.3'", "inet '192.0.2.1/24'"},
	Array:       {"'{}'::int[]", "'{1,NULL}'::int[]", "ARRAY[7]"},
}

var typeNames = map[Kind]string{
	Integer: "int", Numeric: "numeric", Float: "float8", Text: "text", Bool: "bool",
	Date: "date", Timestamp: "timestamp", Timestamptz: "timestamptz", Enum: `"Tier"`,
	Interval: "interval", UUID: "uuid", Inet: "inet", Array: "int[]",
}

// forms are expressions that cannot fail. A letter in braces stands for a value:
// integer, numeric, float, text, bool, date, timestamp (s), timestamptz (z), enum,
// interval (v) or array.
var forms = map[Kind][]string{
	Integer: {
		"({i} % 100 + {i} % 7)", "({i} % 10 * ({i} % 10))", "({i} % 1000 / nullif({i}, 0))", "abs({i} % 50)", "length({t})",
		"strpos({t}, {t})", "{b}::int", "({i} % 5 - 2)", "ascii({t})", "octet_length({t})", "({i} & 6)", "({i} % 300)::int2",
		"({i} % 99991 * 1000003::int8)", "cardinality({a})", "({a})[1]", "({i} % 1000 >> 2)",
	},
	Numeric: {
		"({n} + {n})", "({n} - {i})", "({n} * {n})", "({n} / nullif({i}, 0))", "{i}::numeric", "round({n}, 1)", "floor({n})", "(-{n})",
		"abs({n})", "extract(year FROM {d})", "extract(dow FROM {s})", "extract(hour FROM {z})", "trunc({n})",
		"({n} % nullif({n}, 0))", "ceil({n})", "sign({n})", "round({n}, -1)", "extract(epoch FROM {d})", "extract(week FROM {d})",
		"({n} * (1 - {n}))", "({n} / nullif({n}, 0))", "extract(epoch FROM {v})", "extract(quarter FROM {z})", "({i} % 999)::numeric(7,2)",
	},
	Float: {"(-{f})", "abs({f})", "{i}::float8", "date_part('month', {s})", "floor({f})"},
	Text: {
		"({t} || {t})", "upper({t})", "lower({t})", "substr({t}, 2, 2)", "left({t}, 1)", "{i}::text", "{n}::text", "trim({t})",
		"replace({t}, 'a', 'bb')", "concat({t}, {i})", "initcap({t})", "{d}::text", "md5({t})", "{t}::varchar(2)::text", "{z}::text",
		"to_char({s}, 'YYYY-MM')", "right({t}, -1)", "split_part({t}, 'a', 1)", "{t}::char(3)", "{f}::text", "{b}::text", "lpad({t}, 3)",
		"{e}::text", "{v}::text", "{s}::text", "reverse({t})", "regexp_replace({t}, '[aeiou]', '_')", "concat_ws('-', {t}, {n}, {b})",
	},
	Bool: {
		"({t} LIKE '%a%')", "({t} NOT LIKE 'a_')", "({t} ILIKE '%E%')", "({t} ~ '^[a-m]')", "(NOT {b})", "({b} IS NOT TRUE)",
		"({t} LIKE 'B%')", `({t} COLLATE "C" < {t})`, `({t} COLLATE "da-x-icu" >= {t})`, "({i} = ANY ({a}))", "(({i}, {t}) < ({i}, {t}))",
		"({i} < {n})", "({i} = {f})", "({d} <= {s})", "({s} > {z})",
	},
	Date:        {"{s}::date", "{z}::date", "(least({d}, '2100-01-01') + ({i} % 400)::int)"},
	Timestamp:   {"date_trunc('month', {s})", "date_trunc('day', {s})", "({z} AT TIME ZONE 'Asia/Kathmandu')"},
	Timestamptz: {"date_trunc('day', {z})", "({z} + interval '1 day')", "date_trunc('week', {z})", "({z} - {v})"},
	Interval:    {"({v} + {v})", "(-{v})", "({v} * ({i} % 4))", "make_interval(days => ({i} % 40)::int)"},
	Array:       {"ARRAY[({i} % 3)::int]"},
}

var formKinds = map[byte]Kind{
	'i': Integer, 'n': Numeric, 'f': Float, 't': Text, 'b': Bool, 'd': Date, 's': Timestamp, 'z': Timestamptz,
	'e': Enum, 'v': Interval, 'a': Array,
}

// expr returns a value of a kind, nested up to size deep, with subqueries up to
// depth deep.
func (g *generator) expr(size, depth int, kind Kind, scope []Column) string {
	operand := func(kind Kind) string { return g.expr(size-1, depth, kind, scope) }
	switch choice := g.IntN(20); {
	case size <= 0 || choice < 4:
		return g.atom(kind, scope)
	case choice < 6:
		return fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", g.comparison(size-1, scope), operand(kind), operand(kind))
	case choice < 8:
		return fmt.Sprintf("%s(%s, %s)", pick(g, "coalesce", "coalesce", "nullif"), operand(kind), operand(kind))
	case choice == 8:
		return canonical(Column{fmt.Sprintf("%s(%s, %s)", pick(g, "greatest", "least"), operand(kind), operand(kind)), kind}).SQL
	case choice < 11 && depth > 0 && g.relations < 6 && kind != Bool:
		return g.scalar(kind, scope)
	case kind == Bool && choice < 17:
		return "(" + g.condition(depth, scope) + ")"
	case forms[kind] == nil:
		return g.atom(kind, scope)
	}
	var sql strings.Builder
	for form := pick(g, forms[kind]...); form != ""; {
		if form[0] == '{' {
			sql.WriteString("(" + operand(formKinds[form[1]]) + ")")
			form = form[3:]
		} else {
			sql.WriteByte(form[0])
			form = form[1:]
		}
	}
	return sql.String()
}

func (g *generator) atom(kind Kind, scope []Column) string {
	own := slices.DeleteFunc(slices.Clone(scope), func(c Column) bool { return c.Kind != kind })
	switch {
	case len(own) > 0 && g.chance(85):
		return pick(g, own...).SQL
	case g.chance(5):
		return "NULL::" + typeNames[kind]
	}
	return pick(g, literals[kind]...)
}

// scalar returns a subquery with one value of a kind.
func (g *generator) scalar(kind Kind, scope []Column) string {
	from, own, _ := g.relation(0, nil)
	if g.chance(70) {
		from += " WHERE " + g.link(own, scope)
	}
	value := g.extreme(kind, own).SQL
	switch {
	case g.chance(15):
		value, from = g.exact(0, kind, own), from+" ORDER BY 1"+pick(g, "", " DESC")+" LIMIT 1"
	case kind == Integer && g.chance(50):
		value = pick(g, "count(*)", "count(*) + 1", "count(DISTINCT "+g.key(own).SQL+")")
	case g.chance(16):
		value = fmt.Sprintf("coalesce(%s, %s)", value, g.atom(kind, scope))
	case g.chance(10):
		from += " HAVING count(*) < 2"
	}
	return "(SELECT " + value + " FROM " + from + ")"
}

func (g *generator) comparison(size int, scope []Column) string {
	c := pick(g, scope...)
	if c.Kind == Other || g.chance(12) {
		return c.SQL + pick(g, " IS NULL", " IS NOT NULL")
	}
	if g.chance(30) {
		c.SQL = g.expr(size, 0, c.Kind, scope)
	}
	constant := func() string {
		if samples := g.samples[c.SQL]; samples != nil && g.chance(75) {
			return pick(g, samples...)
		}
		return g.atom(c.Kind, nil)
	}
	switch g.IntN(10) {
	case 0:
		return fmt.Sprintf("%s %s (%s, %s, %s)", c.SQL, pick(g, "IN", "NOT IN"), constant(), constant(), constant())
	case 1:
		return fmt.Sprintf("%s BETWEEN %s AND %s", c.SQL, constant(), constant())
	case 2, 3:
		return c.SQL + pick(g, " < ", " >= ", " <> ", " = ", " IS DISTINCT FROM ") + g.expr(size, 0, c.Kind, scope)
	}
	return c.SQL + pick(g, " < ", " <= ", " > ", " >= ", " <> ", " <> ", " = ") + constant()
}

func (g *generator) condition(depth int, scope []Column) string {
	switch choice := g.IntN(20); {
	case choice < 3:
		return "(" + g.condition(depth, scope) + pick(g, " OR ", " OR ", " AND ") + g.condition(depth, scope) + ")"
	case choice == 3:
		return "NOT (" + g.condition(depth, scope) + ")"
	case choice == 4 && g.chance(15):
		return pick(g, "1 = 0", "true", "NULL::bool")
	case choice == 4:
		return g.expr(1, depth, Bool, scope)
	case choice > 11 || depth == 0 || g.relations >= 6:
		return g.comparison(1, scope)
	}
	c := g.key(scope)
	outer := pick(g, nil, scope)
	switch g.IntN(6) {
	case 5:
		other := g.key(scope)
		sql, _ := g.selection(depth-1, outer, []Kind{c.Kind, other.Kind})
		return fmt.Sprintf("(%s, %s) %s (%s)", c.SQL, other.SQL, pick(g, "IN", "NOT IN", "<> ALL"), sql)
	case 0, 1:
		sql, _ := g.query(depth-1, scope)
		return pick(g, "EXISTS (", "NOT EXISTS (") + sql + ")"
	case 2:
		if c.Kind != Bool {
			return c.SQL + pick(g, " = ", " > ", " <= ") + g.scalar(c.Kind, scope)
		}
	}
	sql, _ := g.selection(depth-1, outer, []Kind{c.Kind})
	if g.chance(8) {
		sql += " ORDER BY 1 LIMIT 3"
	}
	return c.SQL + pick(g, " IN (", " IN (", " NOT IN (", " NOT IN (", " > ALL (", " <= ANY (", " <> ALL (", " = ALL (", " <> ANY (") + sql + ")"
}
