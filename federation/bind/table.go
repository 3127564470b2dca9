package bind

import (
	"slices"

	"starcast/federation/bind/nodetree"
	"starcast/federation/catalog"
	"starcast/federation/deparse"
	"starcast/federation/logical"
	"starcast/federation/source"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// viewOf returns the view that a subquery is the definition of, or 0. Version 15
// names the view only in the first entry of the definition's own range table.
func viewOf(entry nodetree.Node) uint32 {
	if entry.Int("rtekind") != subqueryEntry {
		return 0
	}
	for first := range entry.Field("subquery").Field("rtable").Children() {
		if first.Int("rtekind") == relationEntry && first.Name("relkind") == "v" {
			return first.OID("relid")
		}
		break
	}
	return entry.OID("relid")
}

func (x *binding) readsFederated(query nodetree.Node) bool {
	for n := range query.Structures() {
		if n.Tag() == "RANGETBLENTRY" && x.shadows.Table(n.OID("relid")) != nil {
			return true
		}
	}
	return false
}

func aliasOf(entry nodetree.Node) string { return entry.Field("eref").Name("aliasname") }

// table binds a federated table or a relation of the companion.
func (x *binding) table(entry nodetree.Node, oid uint32, it *item) logical.Node {
	var node logical.Node
	var add func(number int, t sqltype.Type) expr.Column
	only := entry.Int("rtekind") == relationEntry && !entry.Bool("inh")
	if table := x.shadows.Table(oid); table != nil {
		node, add = x.scan(entry, table)
		if only && table.Kind == source.Partitioned {
			node = filter(node, expr.Bool(false))
		} else if only && table.Kind == source.Ordinary && table.Inherited {
			unsupported("ONLY on a table that others inherit from")
		}
	} else {
		node, add = x.local(entry, x.relation(oid), only)
	}
	read := map[int]*expr.Expr{}
	it.column = func(number int, t sqltype.Type) *expr.Expr {
		if read[number] == nil {
			read[number] = ref(add(number, t))
		}
		return read[number]
	}
	// A node that passes the columns on may come before their first use.
	if x.wholeRows {
		for i, name := range fieldNames(entry.Field("eref")) {
			if name != "" {
				it.column(i+1, sqltype.Type{})
			}
		}
	}
	return node
}

func (x *binding) scan(entry nodetree.Node, table *catalog.Table) (logical.Node, func(int, sqltype.Type) expr.Column) {
	check(table.Err)
	if !slices.Contains(x.query.Tables, table) {
		x.query.Tables = append(x.query.Tables, table)
	}
	scan := &logical.Scan{Table: table, Alias: aliasOf(entry), Sample: x.sample(entry.Field("tablesample"))}
	names := fieldNames(entry.Field("eref"))
	return scan, func(number int, t sqltype.Type) expr.Column {
		if number < 0 {
			unsupported("a system column")
		}
		attr := number - 1
		for _, name := range names[:attr] {
			// A dropped column keeps its number, but has no name.
			if name == "" {
				attr--
			}
		}
		if attr >= len(table.Columns) || t.OID != 0 && t.OID != table.Columns[attr].Type.OID {
			check(sqlerr.New(sqlerr.SchemaChanged, "the columns of table %q have changed", table.QualifiedName()))
		}
		c := x.query.NewColumn(table.Columns[attr].Name, table.Columns[attr].Type)
		scan.Output, scan.Attrs = append(scan.Output, c), append(scan.Attrs, attr)
		return c
	}
}

// systemColumns are in the order of their numbers, from -1 down.
var systemColumns = []string{"ctid", "xmin", "cmin", "xmax", "cmax", "tableoid"}

func (x *binding) local(entry nodetree.Node, relation *relationInfo, only bool) (logical.Node, func(int, sqltype.Type) expr.Column) {
	local := &logical.Local{Relation: relation.sql(), Alias: aliasOf(entry), Sample: x.sample(entry.Field("tablesample"))}
	if only {
		local.Relation = "ONLY " + local.Relation
	}
	return local, func(number int, t sqltype.Type) expr.Column {
		var name string
		if number < 0 {
			name = systemColumns[-number-1]
		} else {
			a := relation.Columns[number-1]
			name, t = a.Name, x.resolve(rawType{a.Type, a.Collation, a.Mod})
		}
		c := x.query.NewColumn(name, t)
		local.Output, local.Names = append(local.Output, c), append(local.Names, name)
		return c
	}
}

// sample writes a TABLESAMPLE clause.
func (x *binding) sample(n nodetree.Node) string {
	if !n.Exists() {
		return ""
	}
	argument := func(n nodetree.Node) string {
		e := x.expr(n)
		if e.MaxReach() > expr.Anywhere || e.Contains(func(e *expr.Expr) bool { return e.Op == expr.OpColumn || e.Op == expr.OpSubquery }) {
			unsupported("a TABLESAMPLE argument that is not a constant")
		}
		return " (" + deparse.Expr(e, nil) + ")"
	}
	sql := "TABLESAMPLE " + deparse.Name(x.catalogFunction(n.OID("tsmhandler"))) + argument(n.List("args")[0])
	if seed := n.Field("repeatable"); seed.Exists() {
		sql += " REPEATABLE" + argument(seed)
	}
	return sql
}

// functions binds a function in FROM, or several in ROWS FROM.
func (x *binding) functions(entry nodetree.Node, it *item) logical.Node {
	call := newClause("ROWS FROM (")
	var types []sqltype.Type
	for i, f := range entry.List("functions") {
		if i > 0 {
			call.text(", ")
		}
		tree := f.Field("funcexpr")
		call.callOf(x.expr(tree), tree.Tag() == "FUNCEXPR" && !isCast(tree))
		if defined := x.listedTypes(f, "funccoltypes", "funccoltypmods", "funccolcollations"); defined != nil {
			separator := " AS ("
			for i, name := range words(f.List("funccolnames")) {
				call.text(separator + deparse.Name(name) + " " + deparse.TypeName(defined[i]))
				separator = ", "
			}
			call.text(")")
			types = append(types, defined...)
		} else if fields := x.fieldsOf(tree); fields != nil {
			for _, a := range fields {
				if a.Type == 0 {
					unsupported("a function whose rows have a dropped column")
				}
				types = append(types, x.resolve(rawType{a.Type, a.Collation, a.Mod}))
			}
		} else {
			types = append(types, x.typeOf(tree))
		}
	}
	if call.text(")"); entry.Bool("funcordinality") {
		call.text(" WITH ORDINALITY")
		types = append(types, sqltype.Int8)
	}
	node := &logical.Function{Call: &call.Expr, Output: x.newColumns(entry, types)}
	it.column = func(number int, t sqltype.Type) *expr.Expr {
		// Only a use of the column tells what a polymorphic result stands for.
		if t.OID != 0 {
			node.Output[number-1].Type = t
		}
		return ref(node.Output[number-1])
	}
	return node
}

// callOf adds a value in the form of a call, as FROM needs it.
func (t *template) callOf(e *expr.Expr, isCall bool) {
	switch {
	case e.Op == expr.OpFunction:
		t.text("pg_catalog." + deparse.Name(e.Name) + "(")
		t.list(e.Args, nil)
		t.text(")")
	case e.Op == expr.OpOpaque && isCall:
		for i, arg := range e.Args {
			t.text(e.Parts[i])
			t.arg(arg)
		}
		t.text(e.Parts[len(e.Args)])
	default:
		t.text("COALESCE(")
		t.arg(e)
		t.text(")")
	}
	t.Reach = max(t.Reach, e.Reach)
	if e.Collated {
		t.Collated, t.Collation = true, e.Collation
	}
}
