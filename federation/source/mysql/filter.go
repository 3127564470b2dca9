package mysql

import (
	"bytes"
	"strings"

	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// maxDepth is well within what a server's stack can parse.
const maxDepth = 32

// conditions is the WHERE clause of a scan. The engine applies every filter
// again, so a condition may pass too many rows but never too few. What is not
// known to be safe is left out.
type conditions struct {
	columns []*column
	parts   []string
	// room is the bytes that the clause may still grow by.
	room int
}

func newConditions(columns []*column, room int) *conditions {
	return &conditions{columns: columns, room: room}
}

func (w *conditions) add(sql string) bool {
	size := len(sql) + len(" AND ")
	if size > w.room {
		return false
	}
	w.parts, w.room = append(w.parts, sql), w.room-size
	return true
}

func (w *conditions) sql() string {
	if len(w.parts) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(w.parts, " AND ")
}

func (w *conditions) addFilters(filters []*expr.Expr) {
	for _, e := range filters {
		if sql, ok := w.implied(e, true, 0); ok {
			w.add(sql)
		}
	}
}

// implied returns a condition that holds wherever e has the given truth. NOT is
// carried down to the comparisons, since the negation of a condition that passes
// too many rows passes too few.
func (w *conditions) implied(e *expr.Expr, truth bool, depth int) (string, bool) {
	if depth > maxDepth {
		return "", false
	}
	switch e.Op {
	case expr.OpNot:
		return w.implied(e.Args[0], !truth, depth+1)
	case expr.OpIsTrue:
		if truth {
			return w.implied(e.Args[0], true, depth+1)
		}
	case expr.OpAnd, expr.OpOr:
		return w.junction(e.Args, (e.Op == expr.OpAnd) == truth, truth, depth)
	case expr.OpColumn:
		return w.comparison("=", e, []*expr.Expr{expr.Bool(truth)})
	case expr.OpIsNull:
		if c := w.column(e.Args[0]); c != nil && !truth {
			return quoteName(c.Name) + " IS NOT NULL", true
		} else if c != nil && !c.dated() {
			return quoteName(c.Name) + " IS NULL", true
		}
	case expr.OpOperator, expr.OpAny, expr.OpAll:
		return w.operator(e, truth)
	}
	return "", false
}

// junction is implied for all, or any, of the arguments.
func (w *conditions) junction(args []*expr.Expr, all, truth bool, depth int) (string, bool) {
	var parts []string
	for _, arg := range args {
		if sql, ok := w.implied(arg, truth, depth+1); ok {
			parts = append(parts, sql)
		} else if !all {
			return "", false
		}
	}
	word := " OR "
	if all {
		word = " AND "
	}
	return "(" + strings.Join(parts, word) + ")", len(parts) > 0
}

var (
	negations = map[string]string{"=": "<>", "<>": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">", "~~": "!~~", "!~~": "~~"}
	mirrors   = map[string]string{"=": "=", "<>": "<>", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
)

func (w *conditions) operator(e *expr.Expr, truth bool) (string, bool) {
	name := e.Name
	if negations[name] == "" || len(e.Args) < 2 || e.Collated || e.Op == expr.OpAny && name != "=" || e.Op == expr.OpAll && name != "<>" {
		return "", false
	}
	if !truth {
		name = negations[name]
	}
	left, right := e.Args[0], e.Args[1:]
	if e.Op != expr.OpOperator {
		return w.comparison(name, left, right)
	}
	if a, b := w.column(left), w.column(right[0]); a != nil && b != nil {
		alike := isExact(a.Type) && isExact(b.Type) && a.dataType == b.dataType && a.unsigned == b.unsigned || a.dated() && a.Type.OID == b.Type.OID
		return a.operand() + " " + name + " " + b.operand(), alike
	}
	if left.Op == expr.OpConst {
		return w.comparison(mirrors[name], right[0], e.Args[:1])
	}
	return w.comparison(name, left, right)
}

// comparison compares a column with one constant or, by = and <>, with several.
func (w *conditions) comparison(name string, left *expr.Expr, right []*expr.Expr) (string, bool) {
	c, t := w.column(left), right[0].Type
	if c == nil {
		return "", false
	}
	values := vector.New(t)
	for _, e := range right {
		if e.Op != expr.OpConst || e.Null || e.Type.OID != t.OID || e.Type.Loose || codec.Append(values, t, e.Value) != nil {
			return "", false
		}
	}
	if name == "=" || name == "<>" {
		return c.in(t, values, name == "<>", w.room)
	}
	literal, ok := c.literal(t, values, 0)
	switch {
	case !ok || name == "":
		return "", false
	case !strings.HasSuffix(name, "~~"):
		return c.operand() + " " + name + " " + literal, c.ordered()
	}
	// Under this collation LIKE is PostgreSQL's, but for a pattern that ends in an
	// escape. Under the column's own, an index search for a prefix can miss rows.
	word := " LIKE "
	if name == "!~~" {
		word = " NOT LIKE "
	}
	return c.unicode() + " COLLATE utf8mb4_bin" + word + literal, c.Type.IsText() && !c.inView && !bytes.HasSuffix(right[0].Value, []byte(`\`))
}

// column returns the column that e is, apart from casts that change no value.
func (w *conditions) column(e *expr.Expr) *column {
	for e.Op == expr.OpCast && preserves(e.Args[0].Type, e.Type) {
		e = e.Args[0]
	}
	if e.Op != expr.OpColumn {
		return nil
	}
	return w.columns[e.Column-1]
}

// exactWidths orders the exact types by the values that they hold.
var exactWidths = map[uint32]int{sqltype.Int2OID: 1, sqltype.Int4OID: 2, sqltype.Int8OID: 3, sqltype.NumericOID: 4}

func preserves(from, to sqltype.Type) bool {
	switch {
	case to.Mod != -1 || to.User != nil:
		return false
	case isExact(from):
		return exactWidths[to.OID] >= exactWidths[from.OID]
	case from.OID == sqltype.DateOID:
		return to.OID == sqltype.TimestampOID
	}
	return comparesBytes(from) && comparesBytes(to)
}
