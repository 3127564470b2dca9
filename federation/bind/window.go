package bind

import (
	"slices"

	"starcast/federation/bind/nodetree"
	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

func (x *binding) windowCall(n nodetree.Node) *expr.Expr {
	l := x.level
	windows := l.query.List("windowClause")
	window := windows[slices.IndexFunc(windows, func(w nodetree.Node) bool { return w.Int("winref") == n.Int("winref") })]
	call := logical.WindowCall{
		Name: x.catalogFunction(n.OID("winfnoid")), Args: x.exprs(n.List("args")), Filter: x.expr(n.Field("aggfilter")),
		OrderBy: x.sortKeys(window.List("orderClause"), l.targets, x.target), Frame: x.frame(window),
	}
	for _, clause := range window.List("partitionClause") {
		call.PartitionBy = append(call.PartitionBy, x.target(targetOf(l.targets, clause)))
	}
	call.Output = x.query.NewColumn(call.Name, x.typeOf(n))
	l.windows = append(l.windows, call)
	return ref(call.Output)
}

// frameWords spells PostgreSQL's frame options, in the order that SQL has them.
var frameWords = []struct {
	option int
	// offset is the field with the value that comes before the text.
	offset, text string
}{
	{0x2, "", "RANGE BETWEEN "}, {0x4, "", "ROWS BETWEEN "}, {0x8, "", "GROUPS BETWEEN "},
	{0x20, "", "UNBOUNDED PRECEDING AND "}, {0x200, "", "CURRENT ROW AND "},
	{0x800, "startOffset", " PRECEDING AND "}, {0x2000, "startOffset", " FOLLOWING AND "},
	{0x100, "", "UNBOUNDED FOLLOWING"}, {0x400, "", "CURRENT ROW"},
	{0x1000, "endOffset", " PRECEDING"}, {0x4000, "endOffset", " FOLLOWING"},
	{0x8000, "", " EXCLUDE CURRENT ROW"}, {0x10000, "", " EXCLUDE GROUP"}, {0x20000, "", " EXCLUDE TIES"},
}

// frame returns a window's frame clause, or nil for the default.
func (x *binding) frame(window nodetree.Node) *expr.Expr {
	const written = 0x1
	options := window.Int("frameOptions")
	if options&written == 0 {
		return nil
	}
	frame := newClause("")
	for _, word := range frameWords {
		if options&word.option != 0 {
			if word.offset != "" {
				frame.arg(x.expr(window.Field(word.offset)))
			}
			frame.text(word.text)
		}
	}
	return &frame.Expr
}
