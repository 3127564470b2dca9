package bind

import (
	"math"
	"slices"

	"starcast/federation/bind/nodetree"
	"starcast/federation/logical"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// PostgreSQL's RTEKind and JoinType, as far as all versions agree.
const (
	relationEntry, subqueryEntry, functionEntry, tableFuncEntry, valuesEntry, cteEntry = 0, 1, 3, 4, 5, 6

	innerJoin, leftJoin, fullJoin, rightJoin = 0, 1, 2, 3
)

// item is a FROM item that has been bound.
type item struct {
	// columns[i] is the value of column i+1, unless column is set.
	columns []*expr.Expr
	// column returns a column that the item reads only if something uses it.
	column func(number int, t sqltype.Type) *expr.Expr
	// present, if set, is NULL where an outer join found no row of the item.
	present *expr.Expr
	// position is the item's place in the order of binding.
	position int
}

// from binds FROM and WHERE.
func (x *binding) from(n nodetree.Node) logical.Node {
	var root logical.Node
	for _, entry := range n.List("fromlist") {
		right, lateral := x.rightSide(entry, false)
		if root == nil {
			root = right
		} else {
			root = &logical.Join{Left: root, Right: right, Lateral: lateral}
		}
	}
	if root == nil {
		root = &logical.Values{Rows: [][]*expr.Expr{{}}}
	}
	return filter(root, x.expr(n.Field("quals")))
}

// rightSide binds a part of FROM, and reports whether it reads an earlier one.
func (x *binding) rightSide(n nodetree.Node, nullable bool) (node logical.Node, lateral bool) {
	l := x.level
	first, before := l.itemCount, l.oldestRead
	l.oldestRead = math.MaxInt
	node = x.fromItem(n, nullable)
	lateral = l.oldestRead < first
	l.oldestRead = min(l.oldestRead, before)
	return node, lateral
}

// fromItem binds a table or a join. nullable says that an outer join may pad it.
func (x *binding) fromItem(n nodetree.Node, nullable bool) (node logical.Node) {
	l, index, it := x.level, n.Int("rtindex")-1, &item{}
	entry := l.rtable[index]
	if n.Tag() == "JOINEXPR" {
		node = x.join(n, nullable)
	} else {
		node = x.entry(entry, it)
	}
	x.offerToHints(entry, node)
	if x.wholeRows && nullable {
		var columns []expr.Column
		node, columns = x.project(node, append(refs(node.Columns()), expr.Bool(true)), func(int) string { return "present" })
		it.present = ref(columns[len(columns)-1])
	}
	it.position, l.items[index] = l.itemCount, it
	l.itemCount++
	return node
}

func (x *binding) join(n nodetree.Node, nullable bool) logical.Node {
	kind := n.Int("jointype")
	j := &logical.Join{Left: x.fromItem(n.Field("larg"), nullable || kind == rightJoin || kind == fullJoin)}
	j.Right, j.Lateral = x.rightSide(n.Field("rarg"), nullable || kind == leftJoin || kind == fullJoin)
	j.On = x.expr(n.Field("quals")).Conjuncts()
	// The sides of a right or full join can read only what is outside both.
	switch kind {
	case innerJoin:
	case leftJoin:
		j.Kind = logical.Left
	case rightJoin:
		j.Kind, j.Left, j.Right, j.Lateral = logical.Left, j.Right, j.Left, false
	case fullJoin:
		j.Kind, j.Lateral = logical.Full, false
	}
	return j
}

// entry binds an entry of the range table, and describes its columns in it.
func (x *binding) entry(entry nodetree.Node, it *item) (node logical.Node) {
	if entry.Field("securityQuals").Exists() && x.shadows.Table(entry.OID("relid")) != nil {
		unsupported("row security")
	}
	var columns []expr.Column
	switch entry.Int("rtekind") {
	case relationEntry:
		return x.table(entry, entry.OID("relid"), it)
	case subqueryEntry:
		query := entry.Field("subquery")
		if view := viewOf(entry); view != 0 && (x.shadows.Table(view) != nil || !x.readsFederated(query)) {
			return x.table(entry, view, it)
		}
		node, columns = x.selectIn(x.level, query)
	case functionEntry:
		return x.functions(entry, it)
	case tableFuncEntry:
		construct := entry.Field("tablefunc")
		columns = x.newColumns(entry, x.listedTypes(construct, "coltypes", "coltypmods", "colcollations"))
		call := x.opaque(construct)
		call.Type = clauseType
		node = &logical.Function{Call: call, Output: columns}
	case valuesEntry:
		columns = x.newColumns(entry, x.listedTypes(entry, "coltypes", "coltypmods", "colcollations"))
		values := &logical.Values{Output: columns}
		for _, row := range entry.List("values_lists") {
			var list []*expr.Expr
			for value := range row.Children() {
				list = append(list, x.expr(value))
			}
			values.Rows = append(values.Rows, list)
		}
		node = values
	case cteEntry:
		node, columns = x.commonTable(entry)
	default:
		unsupported("this kind of FROM item")
	}
	it.columns = refs(columns)
	return node
}

func (x *binding) newColumns(entry nodetree.Node, types []sqltype.Type) []expr.Column {
	names := fieldNames(entry.Field("eref"))
	columns := make([]expr.Column, len(types))
	for i, t := range types {
		columns[i] = x.query.NewColumn(names[i], t)
	}
	return columns
}

// variable binds a reference to a column, or to a whole row.
func (x *binding) variable(n nodetree.Node) *expr.Expr {
	l, index, number := x.level.up(n.Int("varlevelsup")), n.Int("varno")-1, n.Int("varattno")
	if l.items[index] == nil {
		// From PostgreSQL 18 on, the keys of GROUP BY are an entry of their own.
		key := l.rtable[index].List("groupexprs")[number-1]
		return ref(l.group.node.Keys[slices.Index(l.group.trees, key)].Column())
	}
	if !l.grouped() {
		return x.column(l, index, number, x.typeOf(n))
	}
	l.group.open = true
	value := x.column(l, index, number, x.typeOf(n))
	l.group.open = false
	return x.groupValue(l, value)
}

// column returns a column of an item of l, or for number 0 its row, of type t.
func (x *binding) column(l *level, index, number int, t sqltype.Type) *expr.Expr {
	it, entry := l.items[index], l.rtable[index]
	l.oldestRead = min(l.oldestRead, it.position)
	switch {
	case number == 0 && !isLocal(t):
		// The row of a function that returns one value is that value.
		return x.column(l, index, 1, t)
	case number == 0:
		var fields []*expr.Expr
		var names []string
		for i, name := range fieldNames(entry.Field("eref")) {
			if name != "" {
				fields, names = append(fields, x.column(l, index, i+1, sqltype.Type{})), append(names, name)
			}
		}
		row := x.row(fields, names, t)
		if it.present != nil {
			return confine(expr.When(it.present, row))
		}
		return row
	case it.column != nil:
		return it.column(number, t)
	case it.columns != nil:
		return it.columns[number-1]
	}
	defer func(outer *level) { x.level = outer }(x.level)
	x.level = l
	return x.expr(entry.List("joinaliasvars")[number-1])
}
