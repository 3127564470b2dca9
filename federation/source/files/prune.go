package files

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"sync"

	"starcast/federation/source"
	"starcast/federation/source/files/tabular"
	"starcast/internal/calendar"
	"starcast/internal/codec"
	"starcast/internal/numeric"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// maxKeys is the most keys that are worth sorting to skip pieces.
const maxKeys = 1 << 16

// test reports whether a piece may have a wanted row, given its columns' ranges.
type test func(rangeOf func(column int) tabular.Range) bool

func always(func(int) tabular.Range) bool { return true }

// mayPass returns the test for a condition. What it does not know passes.
func mayPass(e *expr.Expr) test {
	if e.Collated {
		return always
	}
	var parts []test
	switch e.Op {
	case expr.OpAnd, expr.OpOr:
		for _, arg := range e.Args {
			parts = append(parts, mayPass(arg))
		}
	case expr.OpAny, expr.OpAll:
		for _, item := range e.Args[1:] {
			parts = append(parts, comparison(e.Name, e.Args[0], item))
		}
	case expr.OpOperator:
		if len(e.Args) == 2 {
			return comparison(e.Name, e.Args[0], e.Args[1])
		}
		return always
	default:
		return nullTest(e)
	}
	// One part that passes settles an OR, and one that fails an AND.
	decisive := e.Op == expr.OpOr || e.Op == expr.OpAny
	return func(rangeOf func(int) tabular.Range) bool {
		return slices.ContainsFunc(parts, func(part test) bool { return part(rangeOf) == decisive }) == decisive
	}
}

func nullTest(e *expr.Expr) test {
	negated := e.Op == expr.OpNot
	if negated {
		e = e.Args[0]
	}
	if e.Op != expr.OpIsNull || e.Args[0].Op != expr.OpColumn {
		return always
	}
	return func(rangeOf func(int) tabular.Range) bool {
		r := rangeOf(int(e.Args[0].Column) - 1)
		return negated && !r.AllNull || !negated && !r.NoNulls
	}
}

var mirrored = map[string]string{"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

func comparison(operator string, column, constant *expr.Expr) test {
	if column.Op == expr.OpConst {
		operator, column, constant = mirrored[operator], constant, column
	}
	if column.Op == expr.OpCast && keepsValue(column.Args[0].Type, column.Type) {
		column = column.Args[0]
	}
	value := vector.New(constant.Type)
	compare := ordering(column.Type, constant.Type)
	if mirrored[operator] == "" || column.Op != expr.OpColumn || constant.Op != expr.OpConst || constant.Null || compare == nil ||
		column.Type.IsText() && operator != "=" && operator != "<>" || codec.Append(value, constant.Type, constant.Value) != nil {
		return always
	}
	return func(rangeOf func(int) tabular.Range) bool {
		r := rangeOf(int(column.Column) - 1)
		if r.AllNull || r.Bounds == nil {
			return !r.AllNull
		}
		low, high := compare(r.Bounds, 0, value, 0), compare(r.Bounds, 1, value, 0)
		switch operator {
		case "=":
			return low <= 0 && high >= 0
		case "<>":
			return low != 0 || high != 0
		case "<":
			return low < 0
		case "<=":
			return low <= 0
		case ">":
			return high > 0
		}
		return high >= 0
	}
}

func isExact(t sqltype.Type) bool { return t.IsInteger() || t.OID == sqltype.NumericOID }

// isPlainText reports whether values of t are equal just if their bytes are.
func isPlainText(t sqltype.Type) bool {
	return t.IsText() && !t.Loose && (t.OID == sqltype.TextOID || t.OID == sqltype.VarcharOID)
}

// keepsValue reports whether a cast neither fails nor changes how a value compares.
func keepsValue(from, to sqltype.Type) bool {
	return to.Mod < 0 && to.User == nil &&
		(from.IsInteger() && (to.OID == sqltype.Int8OID || to.OID == sqltype.NumericOID) || isPlainText(from) && isPlainText(to))
}

// comparer orders row i of a and row j of b, which are flat and not NULL.
type comparer func(a *vector.Vector, i int, b *vector.Vector, j int) int

// ordering returns how values of two types compare in the order of a Range, or nil.
func ordering(a, b sqltype.Type) comparer {
	isTime := slices.Contains([]uint32{sqltype.DateOID, sqltype.TimeOID, sqltype.TimestampOID, sqltype.TimestamptzOID}, a.OID)
	switch {
	case a.IsInteger() && b.IsInteger() || a.OID == b.OID && (isTime || a.OID == sqltype.BoolOID):
		return func(a *vector.Vector, i int, b *vector.Vector, j int) int { return cmp.Compare(a.Ints[i], b.Ints[j]) }
	case isExact(a) && isExact(b):
		return func(a *vector.Vector, i int, b *vector.Vector, j int) int {
			return numeric.Compare(a.NumberAt(i), b.NumberAt(j))
		}
	case isPlainText(a) && isPlainText(b) || a.OID == sqltype.UUIDOID && b.OID == sqltype.UUIDOID:
		return func(a *vector.Vector, i int, b *vector.Vector, j int) int { return bytes.Compare(a.At(i), b.At(j)) }
	case a.OID == sqltype.DateOID && b.OID == sqltype.TimestampOID:
		return compareDateTimestamp
	case a.OID == sqltype.TimestampOID && b.OID == sqltype.DateOID:
		return func(a *vector.Vector, i int, b *vector.Vector, j int) int { return -compareDateTimestamp(b, j, a, i) }
	}
	return nil
}

func compareDateTimestamp(dates *vector.Vector, i int, timestamps *vector.Vector, j int) int {
	date, timestamp := dates.Ints[i], timestamps.Ints[j]
	days, micros := calendar.FloorDiv(timestamp, calendar.Day)
	switch timestamp {
	case math.MaxInt64:
		days, micros = math.MaxInt32, 0
	case math.MinInt64:
		days, micros = math.MinInt32, 0
	}
	return cmp.Or(cmp.Compare(date, days), cmp.Compare(0, micros))
}

// mayMatch returns the test for a join's keys.
func mayMatch(keys source.KeyFilter, t sqltype.Type) test {
	compare, values := ordering(t, t), keys.Values
	if compare == nil || values.Len() > maxKeys {
		return always
	}
	sorted := sync.OnceValue(func() []int {
		rows := make([]int, values.Len())
		for i := range rows {
			rows[i] = i
		}
		slices.SortFunc(rows, func(i, j int) int { return compare(values, i, values, j) })
		return rows
	})
	return func(rangeOf func(int) tabular.Range) bool {
		r := rangeOf(keys.Column)
		if r.AllNull || r.Bounds == nil {
			return !r.AllNull
		}
		within := func(row int) bool {
			return compare(values, row, r.Bounds, 0) >= 0 && compare(values, row, r.Bounds, 1) <= 0
		}
		// Unless the files are clustered by the key, any one will do, and none is sorted.
		if values.Len() > 0 && (within(0) || within(values.Len()/2)) {
			return true
		}
		rows := sorted()
		at, _ := slices.BinarySearchFunc(rows, r.Bounds, func(row int, bounds *vector.Vector) int { return compare(values, row, bounds, 0) })
		return at < len(rows) && within(rows[at])
	}
}
