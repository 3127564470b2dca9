package bind

import (
	"strconv"

	"starcast/federation/bind/nodetree"
	"starcast/federation/deparse"
	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

func words(list []nodetree.Node) []string {
	names := make([]string, len(list))
	for i, n := range list {
		names[i] = n.Word()
	}
	return names
}

func fieldNames(n nodetree.Node) []string { return words(n.List("colnames")) }

// template builds an opaque expression from text and arguments in turn.
type template struct{ expr.Expr }

func newTemplate(t sqltype.Type, text string) *template {
	return &template{expr.Expr{Op: expr.OpOpaque, Type: t, Parts: []string{text}}}
}

func (t *template) text(s string) { t.Parts[len(t.Parts)-1] += s }

func (t *template) arg(e *expr.Expr) { t.Args, t.Parts = append(t.Args, e), append(t.Parts, "") }

// list adds arguments with commas between them, each followed by its suffix.
func (t *template) list(args []*expr.Expr, suffix func(i int) string) {
	for i, arg := range args {
		if i > 0 {
			t.text(", ")
		}
		if t.arg(arg); suffix != nil {
			t.text(suffix(i))
		}
	}
}

// row makes a row of type t. The names matter if t is anonymous.
func (x *binding) row(fields []*expr.Expr, names []string, t sqltype.Type) *expr.Expr {
	row := confine(&expr.Expr{Op: expr.OpRow, Type: x.resolve(rawType{oid: sqltype.RecordOID}), Args: fields})
	if t.OID != sqltype.RecordOID {
		return cast(row, t)
	}
	for i, name := range names {
		if name != "f"+strconv.Itoa(i+1) {
			// Only a subquery can name the fields of an anonymous row.
			named := newTemplate(t, `(SELECT "row".*::pg_catalog.record FROM (SELECT `)
			named.list(fields, func(i int) string { return " AS " + deparse.Name(names[i]) })
			named.text(`) "row")`)
			return confine(&named.Expr)
		}
	}
	return row
}

func (x *binding) fieldSelect(n nodetree.Node) *expr.Expr {
	arg, position := n.Field("arg"), n.Int("fieldnum")-1
	row := x.expr(arg)
	if row.Op == expr.OpRow {
		return row.Args[position]
	}
	fields := x.fieldsOf(arg)
	if fields == nil && position == 0 && x.typeOf(n).IsInteger() {
		// SEARCH BREADTH FIRST keeps its depth in such a field. SQL cannot name it, but
		// can cut it out of the row's text.
		first := newTemplate(sqltype.Text, "pg_catalog.substring(")
		first.arg(row)
		first.text(`::pg_catalog.text, '^[(](-?[0-9]+)')`)
		return cast(confine(&first.Expr), x.typeOf(n))
	}
	if position >= len(fields) {
		unsupported("selecting a field of an anonymous record")
	}
	field := newTemplate(x.typeOf(n), "")
	field.arg(row)
	field.text("." + codec.QuoteName(fields[position].Name))
	return confine(&field.Expr)
}

// fieldsOf describes the row that an expression gives, if the catalog does.
func (x *binding) fieldsOf(n nodetree.Node) []attribute {
	oid := x.rawTypeOf(n).oid
	if oid == sqltype.RecordOID && n.Tag() == "FUNCEXPR" {
		return x.function(n.OID("funcid")).Results
	}
	if relation := x.typeInfo(oid).Relation; relation != 0 {
		return x.relation(relation).Columns
	}
	return nil
}
