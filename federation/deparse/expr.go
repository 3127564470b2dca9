package deparse

import (
	"slices"
	"strings"

	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// binding says how tightly an expression's text holds together.
type binding uint8

const (
	tight    binding = iota // a name, a literal, a call or a cast
	operator                // binds more tightly than AND
	loose
)

// fragment is the text of an expression.
type fragment struct {
	sql     string
	binding binding
	// stored marks a column of a FROM item of the block that has the fragment.
	stored   bool
	constant bool
	// qualified is the text with its table's alias, if sql leaves that out.
	qualified string
}

func stored(alias, name string) fragment { return fragment{sql: alias + "." + name, stored: true} }

func (f fragment) operand() string {
	if f.binding == tight {
		return f.sql
	}
	return "(" + f.sql + ")"
}

// asKey spells f for ORDER BY and its kin, where a bare number is a position
// and a bare name may be that of an output column.
func (f fragment) asKey() string {
	switch {
	case f.constant:
		return "0::integer"
	case f.qualified != "":
		return f.qualified
	}
	return f.sql
}

func commaList(list []fragment) string {
	items := make([]string, len(list))
	for i, f := range list {
		items[i] = f.sql
	}
	return strings.Join(items, ", ")
}

// connect joins conditions with AND or OR.
func connect(list []fragment, word string) string {
	items := make([]string, len(list))
	for i, f := range list {
		if items[i] = f.sql; f.binding == loose && len(list) > 1 {
			items[i] = f.operand()
		}
	}
	return strings.Join(items, word)
}

func (w *writer) exprs(list []*expr.Expr) []fragment {
	fragments := make([]fragment, len(list))
	for i, e := range list {
		fragments[i] = w.expr(e)
	}
	return fragments
}

var callNames = map[expr.Op]string{
	expr.OpCoalesce: "COALESCE", expr.OpNullIf: "NULLIF", expr.OpGreatest: "GREATEST", expr.OpLeast: "LEAST",
}

func (w *writer) expr(e *expr.Expr) fragment {
	switch e.Op {
	case expr.OpColumn:
		return w.columnRef(e.Column)
	case expr.OpConst:
		return w.constant(e)
	case expr.OpCast:
		return w.cast(e)
	case expr.OpAny, expr.OpAll:
		return w.list(e)
	case expr.OpOpaque:
		return w.opaque(e)
	case expr.OpSubquery:
		return w.subquery(e)
	case expr.OpRow:
		return fragment{sql: "ROW(" + commaList(w.exprs(e.Args)) + ")"}
	}
	args := w.operands(e)
	switch e.Op {
	case expr.OpOperator:
		if len(args) == 1 {
			return fragment{sql: e.Name + " " + args[0].operand(), binding: operator}
		}
		return fragment{sql: args[0].operand() + " " + e.Name + " " + args[1].operand(), binding: operator}
	case expr.OpFunction:
		return fragment{sql: w.function(e.Name) + "(" + commaList(args) + ")"}
	case expr.OpIntrinsic:
		if w.dialect != forDisplay {
			w.fail("function %s has no SQL", e.Name)
		}
		return fragment{sql: e.Name + "(" + commaList(args) + ")"}
	case expr.OpAnd:
		return fragment{sql: connect(args, " AND "), binding: loose}
	case expr.OpOr:
		return fragment{sql: connect(args, " OR "), binding: loose}
	case expr.OpNot:
		return fragment{sql: "NOT " + args[0].operand(), binding: operator}
	case expr.OpIsNull:
		// On a row, IS NULL would test the fields.
		if isRecord(e.Args[0].Type) {
			return fragment{sql: args[0].operand() + " IS NOT DISTINCT FROM NULL", binding: operator}
		}
		return fragment{sql: args[0].operand() + " IS NULL", binding: operator}
	case expr.OpIsTrue:
		return fragment{sql: args[0].operand() + " IS TRUE", binding: operator}
	case expr.OpDistinct:
		return fragment{sql: args[0].operand() + " IS DISTINCT FROM " + args[1].operand(), binding: operator}
	case expr.OpCase:
		return caseOf(args)
	}
	return fragment{sql: callNames[e.Op] + "(" + commaList(args) + ")"}
}

func (w *writer) columnRef(id expr.ColumnID) fragment {
	if w.column != nil {
		return fragment{sql: w.column(id)}
	}
	for i, b := range slices.Backward(w.scopes) {
		if f, ok := b.columns[id]; ok {
			f.stored = f.stored && i == len(w.scopes)-1
			return f
		}
	}
	w.fail("column %d is not among the inputs of its reader", id)
	return fragment{}
}

func (w *writer) function(name string) string {
	if w.dialect == forCompanion {
		return catalogPrefix + Name(name)
	}
	return Name(name)
}

func (w *writer) typeName(t sqltype.Type) string {
	if w.dialect == forCompanion || w.dialect == forDisplay && t.User != nil {
		return TypeName(t)
	}
	return carrierName(t, "")
}

// operands writes the arguments of e, so that PostgreSQL derives the collation
// that e has, and finds no conflict among them.
func (w *writer) operands(e *expr.Expr) []fragment {
	args := w.exprs(e.Args)
	derived, conflict := "", false
	for _, arg := range e.Args {
		if c := arg.Type.Collation; c != "" {
			conflict = conflict || derived != "" && derived != c
			derived = c
		}
	}
	wanted := derived
	if e.Collated {
		wanted = e.Collation
	} else if collatable(e.Type) && e.Type.OID != sqltype.NameOID {
		wanted = e.Type.Collation
	}
	if conflict || wanted != derived || e.Collated && wanted != "" {
		for i, arg := range e.Args {
			if collatable(arg.Type) {
				args[i] = collate(args[i], wanted)
			}
		}
	}
	return args
}

func collate(f fragment, collation string) fragment {
	if collation == "" {
		collation = catalogPrefix + `"default"`
	}
	if f.binding == operator && strings.HasSuffix(f.sql, " COLLATE "+collation) {
		return f
	}
	return fragment{sql: f.operand() + " COLLATE " + collation, binding: operator, constant: f.constant}
}

func (w *writer) cast(e *expr.Expr) fragment {
	from, to := e.Args[0].Type, e.Type
	f := w.expr(e.Args[0])
	relabelled := from
	relabelled.Collation = to.Collation
	if !relabelled.Equal(to) {
		f = fragment{sql: f.operand() + "::" + w.typeName(to), constant: f.constant}
	}
	if collatable(to) && from.Collation != to.Collation {
		return collate(f, to.Collation)
	}
	return f
}

func caseOf(args []fragment) fragment {
	var s strings.Builder
	s.WriteString("CASE")
	for ; len(args) > 1; args = args[2:] {
		s.WriteString(" WHEN " + args[0].sql + " THEN " + args[1].sql)
	}
	s.WriteString(" ELSE " + args[0].sql + " END")
	return fragment{sql: s.String()}
}

func (w *writer) opaque(e *expr.Expr) fragment {
	var s strings.Builder
	for i, arg := range e.Args {
		s.WriteString(e.Parts[i])
		f := w.expr(arg)
		// In ANY (...), a subquery without a cast would be taken as a set of rows.
		if arg.Op == expr.OpSubquery && isArray(arg.Type) && !isRecord(arg.Type) {
			f.sql += "::" + w.typeName(arg.Type)
		}
		s.WriteString("(" + f.sql + ")")
	}
	s.WriteString(e.Parts[len(e.Args)])
	return fragment{sql: s.String(), binding: loose}
}
