package deparse

import (
	"slices"
	"strings"

	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

func (w *writer) constant(e *expr.Expr) fragment {
	f := fragment{sql: w.literal(e), constant: true}
	if strings.HasPrefix(f.sql, "-") {
		f.binding = operator
	}
	if e.Type.Collation != "" && e.Type.OID != sqltype.NameOID {
		return collate(f, e.Type.Collation)
	}
	return f
}

func (w *writer) literal(e *expr.Expr) string {
	t := e.Type
	if e.Null {
		return w.typed("NULL", t, "")
	}
	text := w.text(e)
	if t.User == nil {
		switch t.OID {
		case sqltype.Int4OID:
			return text
		case sqltype.BoolOID:
			if e.Is(true) {
				return "true"
			}
			return "false"
		case sqltype.NumericOID:
			if t.Mod < 0 && strings.Contains(text, ".") {
				return text
			}
		}
	}
	return w.typed(codec.QuoteLiteral(text), t, "")
}

// typed casts a literal to t, or with brackets to an array of t. Upstream, an
// enum has another name, and the literal takes it from what it is compared with.
func (w *writer) typed(literal string, t sqltype.Type, brackets string) string {
	if w.dialect == forUpstream && hasLabels(t) {
		return literal
	}
	return literal + "::" + w.typeName(t) + brackets
}

func (w *writer) text(e *expr.Expr) string {
	text, ok := codec.Text(e.Type, e.Value)
	if !ok {
		w.fail("a constant of type %s has no text", TypeName(e.Type))
	}
	if e.Type.IsFloat() && text == "NaN" && e.Value[0]&0x80 != 0 {
		return "-NaN" // its sign shows in binary format
	}
	return text
}

var elementEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// list writes OpAny or OpAll. Constants make one array literal, which
// PostgreSQL can hash or look up in an index.
func (w *writer) list(e *expr.Expr) fragment {
	items := e.Args[1:]
	if len(items) == 0 {
		return w.constant(expr.Bool(e.Op == expr.OpAll))
	}
	element := items[0].Type
	element.Mod = -1
	var left fragment
	var array string
	if slices.ContainsFunc(items, func(x *expr.Expr) bool { return x.Op != expr.OpConst || x.Type.OID != element.OID }) {
		args := w.operands(e)
		left, array = args[0], "ARRAY["+commaList(args[1:])+"]"
	} else {
		pair := *e
		pair.Args = e.Args[:2]
		left, array = w.operands(&pair)[0], w.typed(codec.QuoteLiteral(w.arrayText(items)), element, "[]")
	}
	quantifier := " ANY("
	if e.Op == expr.OpAll {
		quantifier = " ALL("
	}
	return fragment{sql: left.operand() + " " + e.Name + quantifier + array + ")", binding: operator}
}

func (w *writer) arrayText(items []*expr.Expr) string {
	var s strings.Builder
	separator := byte('{')
	for _, item := range items {
		s.WriteByte(separator)
		separator = ','
		switch {
		case item.Null:
			s.WriteString("NULL")
		case item.Type.IsInteger():
			s.WriteString(w.text(item))
		default:
			s.WriteString(`"` + elementEscaper.Replace(w.text(item)) + `"`)
		}
	}
	s.WriteByte('}')
	return s.String()
}
