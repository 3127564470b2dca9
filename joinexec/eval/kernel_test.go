package eval

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"starcast/internal/pgtest/awkward"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

var sampleRows = flag.Int("rows", 60, "combinations of values to try for each expression")

// checkNative checks e, and e with each of its columns in turn made a constant.
func (o *oracle) checkNative(e *expr.Expr) {
	o.t.Helper()
	if parts := o.env.Foreign(e); len(parts) > 0 {
		o.t.Errorf("%s has no kernel", o.prepare(parts[0]).SQL)
	}
	o.check(e, *sampleRows)
	if columns := e.Columns(); len(columns) > 1 {
		for _, column := range columns {
			o.check(e.Rewrite(func(x *expr.Expr) *expr.Expr {
				if x.Column == column.ID {
					return o.constant(o.names[column.ID-1])
				}
				return x
			}), *sampleRows/6)
		}
	}
}

func (o *oracle) constant(name string) *expr.Expr {
	pool := o.pool(name)
	if value := pool[o.random.IntN(len(pool))]; value != nil {
		return expr.Const(awkward.Type(name), value)
	}
	return expr.Null(awkward.Type(name))
}

// checkCalls checks each name with each list of arguments, separated by semicolons.
func (o *oracle) checkCalls(op expr.Op, names, argLists string) {
	o.t.Helper()
	for name := range strings.SplitSeq(names, ",") {
		for list := range strings.SplitSeq(argLists, ";") {
			var args []*expr.Expr
			for _, arg := range strings.Fields(list) {
				args = append(args, o.arg(arg))
			}
			o.checkNative(o.node(op, name, args...))
		}
	}
}

func (o *oracle) checkCasts(from, to string) {
	o.t.Helper()
	for _, source := range strings.Fields(from) {
		for _, target := range strings.Fields(to) {
			o.checkNative(expr.Cast(o.column(source), awkward.Type(target)))
		}
	}
}

func TestArithmetic(t *testing.T) {
	o := newOracle(t, "UTC")
	const exact = "int2 int2;int4 int4;int8 int8;int2 int8;int4 int2;numeric numeric;numeric(6,2) numeric(2,4)"
	o.checkCalls(expr.OpOperator, "+,-,*,/", exact+";float4 float4;float8 float8;float4 float8")
	o.checkCalls(expr.OpOperator, "%", "int2 int2;int8 int8;numeric numeric;numeric(6,2) numeric(2,4)")
	o.checkCalls(expr.OpOperator, "&,|", "int4 int4")
	o.checkCalls(expr.OpOperator, "-,@", "int2;int4;int8;float4;float8;numeric")
	o.checkCalls(expr.OpFunction, "abs,sign,round,trunc,floor,ceil", "float8;numeric")
	o.checkCalls(expr.OpFunction, "sqrt", "float8")
	for _, name := range []string{"round", "trunc"} {
		o.checkNative(o.node(expr.OpFunction, name, o.column("numeric"), expr.Cast(o.column("int2"), sqltype.Int4)))
		for _, scale := range []int32{-1, 1, 5, 18} {
			o.checkNative(o.node(expr.OpFunction, name, o.column("numeric"), expr.Int4(scale)))
		}
	}
}

func TestCasts(t *testing.T) {
	o := newOracle(t, "America/New_York")
	const numbers = "int2 int4 int8 float4 float8 numeric numeric(6,2) numeric(3,-2) numeric(2,4)"
	const texts = "text varchar(3) char(4) bpchar"
	o.checkCasts(numbers, numbers+" text")
	o.checkCasts("text char(4)", "int2 int8 numeric numeric(6,2)")
	o.checkCasts(texts+" bool tier int4 uuid", texts)
	o.checkCasts("date time timestamp timestamptz interval bytea jsonb", "text")
	o.checkCasts("text", "date")
	o.checkCasts("bool int4", "bool int4")
}

func TestComparisons(t *testing.T) {
	o := newOracle(t, "America/New_York")
	const alike = "int8 int8;bool bool;float8 float8;numeric numeric;numeric(6,2) numeric(2,4);tier tier;uuid uuid;" +
		"bytea bytea;interval interval;date date;time time"
	const mixed = ";int2 int8;oid oid;float4 float8;date timestamp;timestamptz date;timestamp timestamptz"
	o.checkCalls(expr.OpOperator, "=,<,>=", alike+mixed)
	o.checkCalls(expr.OpOperator, "<>,>,<=", "int4 int4;numeric numeric;tier tier")
	o.checkCalls(expr.OpOperator, "=,<>", "text text;char(4) bpchar")
	o.checkCalls(expr.OpDistinct, "IS DISTINCT FROM", "int4 int8;text text;numeric numeric;date timestamp")
	o.checkCalls(expr.OpNullIf, "NULLIF", "int4 int8;text text;numeric numeric;float8 float8")
	o.checkCalls(expr.OpGreatest, "GREATEST", "int4;numeric numeric numeric;float8 float8;tier tier")
	o.checkCalls(expr.OpLeast, "LEAST", "int4 int4 int4;interval interval")
	for _, name := range []string{"text", "bpchar"} {
		bytewise := awkward.Type(name)
		bytewise.Collation = `pg_catalog."C"`
		o.checkNative(o.node(expr.OpOperator, "<", expr.Cast(o.column(name), bytewise), o.column(name)))
		o.check(o.node(expr.OpOperator, "<", o.column(name), o.column(name)), *sampleRows)
	}
}

func TestLists(t *testing.T) {
	o := newOracle(t, "UTC")
	for _, name := range strings.Fields("int2 int8 float8 numeric text bpchar tier interval date") {
		for _, size := range []int{1, 3, 12} {
			args := []*expr.Expr{o.column(name)}
			for range size {
				args = append(args, o.constant(name))
			}
			o.checkNative(o.node(expr.OpAny, "=", args...))
			o.checkNative(o.node(expr.OpAll, "<>", args...))
		}
	}
	o.checkCalls(expr.OpAny, "=,<", "int4 int4 int4")
	o.checkCalls(expr.OpAll, "<>", "text text text")
}

func TestText(t *testing.T) {
	o := newOracle(t, "UTC")
	o.checkCalls(expr.OpFunction, "length,octet_length", "text;char(4);bytea")
	o.checkCalls(expr.OpFunction, "upper,lower,md5,btrim,ltrim,rtrim", "text")
	o.checkCalls(expr.OpFunction, "strpos,position,starts_with,btrim,ltrim,rtrim", "text text")
	o.checkCalls(expr.OpFunction, "substr,left,right", "text int4")
	o.checkCalls(expr.OpFunction, "substring", "text int4 int4")
	o.checkCalls(expr.OpFunction, "replace", "text text text;text 'b' text")
	o.checkCalls(expr.OpFunction, "split_part", "text text int4;'a,b,,c' ',' int4")
	o.checkCalls(expr.OpFunction, "concat", "text bool char(4) numeric")
	o.checkCalls(expr.OpOperator, "||", "text text;text int4;bool text;bytea bytea")
	o.checkCalls(expr.OpOperator, "~~,!~~,~~*,!~~*", "text text;char(4) text;'abcabc' text;'Éclairé' text;text '%a_c%c'")

	turkish := sqltype.Text
	turkish.Collation = `"tr-x-icu"`
	o.checkNative(o.node(expr.OpFunction, "upper", expr.Cast(o.column("text"), turkish)))
}

func TestTime(t *testing.T) {
	for _, zone := range []string{"America/New_York", "America/Sao_Paulo", "<+05:45>-05:45"} {
		o := newOracle(t, zone)
		kinds := []string{"timestamptz"}
		if zone == "America/New_York" {
			kinds = append(kinds, "timestamp")
			o.checkCalls(expr.OpOperator, "+", "date int4;int4 date;interval timestamp;date interval")
			o.checkCalls(expr.OpOperator, "-", "date int4;date date;date interval")
			o.checkCalls(expr.OpFunction, "extract,date_part", withUnits("year day dow week epoch", "date"))
			o.checkCalls(expr.OpFunction, "extract,date_part", withUnits("year month day hour minute second epoch", "interval"))
		}
		o.checkCasts("date timestamp timestamptz", "date timestamp timestamptz")
		for _, kind := range kinds {
			o.checkCasts(kind, "time text")
			o.checkCalls(expr.OpOperator, "+,-", kind+" interval")
			o.checkCalls(expr.OpOperator, "-", kind+" "+kind)
			o.checkCalls(expr.OpFunction, "timezone", withUnits("utc Europe/Lisbon America/New_York", kind))
			o.checkCalls(expr.OpFunction, "date_trunc",
				withUnits("milliseconds second minute hour day week month quarter YEAR", kind))
			o.checkCalls(expr.OpFunction, "extract,date_part",
				withUnits("century decade year isoyear quarter month week day dow isodow doy hour minute second epoch", kind))
		}
	}
}

func withUnits(units, kind string) string {
	return "'" + strings.Join(strings.Fields(units), "' "+kind+";'") + "' " + kind
}

// tree makes a random expression of type bool, int4, numeric or text. Only
// division can fail, so which error comes first cannot matter.
func (o *oracle) tree(columns map[string][]*expr.Expr, kind string, depth int) *expr.Expr {
	sub := func(kind string) *expr.Expr { return o.tree(columns, kind, depth-1) }
	other := []string{"int4", "numeric", "text"}[o.random.IntN(3)]
	switch choice := o.random.IntN(7); {
	case depth == 0:
		return columns[kind][o.random.IntN(len(columns[kind]))]
	case choice == 0:
		return o.node(expr.OpCase, "", sub("bool"), sub(kind), sub("bool"), o.constant(kind), sub(kind))
	case choice == 1:
		return o.node(expr.OpCoalesce, "COALESCE", sub(kind), sub(kind), o.constant(kind))
	case choice == 2 && kind != "bool":
		return o.node(expr.OpCase, "", sub("bool"), o.constant(kind), o.constant(kind))
	case kind == "text" && choice < 5:
		return o.node(expr.OpFunction, "reverse", sub(kind))
	case kind == "text":
		return o.node(expr.OpOperator, "||", sub(kind), sub(kind))
	case kind == "numeric" && choice < 5:
		return o.node(expr.OpOperator, "*", sub(kind), expr.Cast(sub("int4"), sqltype.Numeric))
	case kind != "bool":
		return o.node(expr.OpOperator, "%", sub(kind), sub(kind))
	case choice == 2:
		return o.node(expr.OpAnd, "AND", sub(kind), sub(kind), o.node(expr.OpNot, "NOT", sub(kind)))
	case choice == 3:
		return o.node(expr.OpOr, "OR", sub(kind), sub(kind))
	case choice == 4:
		return o.node(expr.OpOr, "OR", o.node(expr.OpIsNull, "IS NULL", sub(other)), o.node(expr.OpIsTrue, "IS TRUE", sub(kind)))
	}
	return o.node(expr.OpOperator, "<", sub(other), sub(other))
}

func TestNestedExpressions(t *testing.T) {
	o := newOracle(t, "UTC")
	kinds := []string{"bool", "int4", "numeric", "text"}
	columns := map[string][]*expr.Expr{}
	for _, kind := range slices.Repeat(kinds, 2) {
		columns[kind] = append(columns[kind], o.column(kind))
	}
	for i := range 2 * *sampleRows {
		e := o.tree(columns, kinds[i%len(kinds)], 1+i%3)
		o.check(e, 30)
	}
}
