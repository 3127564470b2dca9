package deparse

import (
	"maps"
	"strconv"
	"strings"

	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

func (w *writer) scan(n *logical.Scan) *block {
	relation := Name(n.Table.Source.Name) + "." + Name(n.Table.Name)
	switch {
	case n == w.driver:
		relation = gap
	case w.dialect == forUpstream:
		relation = Name(n.Table.Schema) + "." + Name(n.Table.Name)
	}
	alias := w.alias(n.Alias)
	b := newBlock(fromItem(relation, alias, n.Sample))
	for i, c := range n.Output {
		column := &n.Table.Columns[n.Attrs[i]]
		f := stored(alias, Name(column.Name))
		if w.unqualified {
			f.sql, f.qualified = Name(column.Name), f.sql
		}
		if column.AsText && w.dialect == forUpstream {
			f = fragment{sql: f.sql + "::text", stored: true}
		}
		b.columns[c.ID] = f
	}
	return b
}

func (w *writer) local(n *logical.Local) *block {
	relation := n.Relation
	if relation == "" {
		if n.Input >= len(w.handOvers) {
			w.fail("hand-over %d is missing", n.Input)
			return newBlock("")
		}
		relation = w.handOvers[n.Input]
	}
	alias := w.alias(n.Alias)
	b := newBlock(fromItem(relation, alias, n.Sample))
	for i, c := range n.Output {
		b.columns[c.ID] = stored(alias, Name(n.Names[i]))
	}
	return b
}

func fromItem(relation, alias, sample string) string {
	if sample == "" {
		return relation + " " + alias
	}
	return relation + " " + alias + " " + sample
}

// derived returns a block over a FROM item whose columns go by position.
func (w *writer) derived(item, name string, columns []expr.Column) *block {
	alias := w.alias(name)
	b := newBlock(item + " " + alias + positionList(len(columns)))
	for i, c := range columns {
		b.columns[c.ID] = stored(alias, position(i))
	}
	return b
}

func position(i int) string { return "c" + strconv.Itoa(i+1) }

func positionList(n int) string {
	if n == 0 {
		return ""
	}
	names := make([]string, n)
	for i := range names {
		names[i] = position(i)
	}
	return "(" + strings.Join(names, ", ") + ")"
}

func (w *writer) values(n *logical.Values) *block {
	switch {
	case len(n.Rows) == 0:
		b := newBlock("")
		b.where = []fragment{{sql: "false"}}
		for _, c := range n.Output {
			b.columns[c.ID] = w.expr(expr.Null(c.Type))
		}
		return b
	case len(n.Rows) == 1 && len(n.Output) == 0:
		return newBlock("")
	}
	rows := make([]string, len(n.Rows))
	for i, row := range n.Rows {
		if rows[i] = "(NULL)"; len(row) > 0 {
			rows[i] = "(" + commaList(w.exprs(row)) + ")"
		}
	}
	return w.derived("(VALUES "+strings.Join(rows, ", ")+")", "v", n.Output)
}

var setKeywords = [...]string{logical.Union: " UNION ", logical.Intersect: " INTERSECT ", logical.Except: " EXCEPT "}

func (w *writer) setOp(n *logical.SetOp) *block {
	keyword := setKeywords[n.Kind]
	if n.All {
		keyword += "ALL "
	}
	branches := make([]string, len(n.Branches))
	for i, branch := range n.Branches {
		branches[i] = "(" + w.selectFrom(branch.Input, refs(branch.Columns)...) + ")"
	}
	sql := strings.Join(branches, keyword)
	b := w.derived("("+sql+")", "u", n.Output)
	b.setOperation = sql
	return b
}

func refs(columns []expr.Column) []*expr.Expr {
	list := make([]*expr.Expr, len(columns))
	for i, c := range columns {
		list[i] = expr.Ref(c)
	}
	return list
}

func (w *writer) with(n *logical.With) *block {
	table := n.Table
	name := w.alias(table.Name)
	w.common[table] = name
	var body string
	if table.Recursive {
		// The union must be the outermost part of the definition.
		union := w.build(table.Root, table.Output)
		if body = union.withClause() + union.setOperation; union.setOperation == "" {
			w.fail("recursive table %s is not a union", name)
		}
	} else {
		body = w.selectFrom(table.Root, refs(table.Output)...)
	}
	b := w.node(n.Input)
	b.with = append([]string{name + positionList(len(table.Output)) + " AS MATERIALIZED (" + body + ")"}, b.with...)
	b.recursive = b.recursive || table.Recursive
	return b
}

func (w *writer) commonScan(n *logical.CommonScan) *block {
	name, ok := w.common[n.Table]
	if !ok {
		w.fail("common table %q is not defined", n.Table.Name)
	}
	return w.derived(name, n.Table.Name, n.Output)
}

func (w *writer) join(n *logical.Join) *block {
	if n.Lateral || n.Kind == logical.Semi || n.Kind == logical.Anti {
		defer w.need(w.outerColumns(n.Right))()
	}
	left := w.node(n.Left)
	if !left.simple() || left.volatile {
		left = w.unordered(left)
	}
	switch n.Kind {
	case logical.Semi, logical.Anti:
		defer w.enter(left)()
		left.where = append(left.where, w.semiJoin(n))
		return left
	case logical.Single, logical.Mark:
		w.fail("a join of kind %d has no SQL", n.Kind)
	}
	if left.from == "" || n.Kind == logical.Full && (left.where != nil || w.computes(left)) {
		left = w.wrap(left)
	}
	right := w.rightSide(n, left)

	maps.Copy(left.columns, right.columns)
	on := w.allIn(left, n.On)
	keyword := " JOIN "
	switch n.Kind {
	case logical.Left:
		keyword, on = " LEFT JOIN ", append(on, right.where...)
	case logical.Full:
		keyword = " FULL JOIN "
	default:
		left.where = append(left.where, right.where...)
	}
	switch {
	case len(on) > 0:
		left.from += keyword + right.from + " ON " + connect(on, " AND ")
	case n.Kind == logical.Inner:
		left.from += " CROSS JOIN " + right.from
	default:
		left.from += keyword + right.from + " ON true"
	}
	left.joined = true
	return left
}

// rightSide returns a simple block whose from can follow JOIN.
func (w *writer) rightSide(n *logical.Join, left *block) *block {
	if n.Lateral {
		defer w.enter(left)()
	}
	b := w.node(n.Right)
	if n.Lateral || !b.simple() || b.volatile || b.from == "" ||
		n.Kind != logical.Inner && w.computes(b) || n.Kind == logical.Full && b.where != nil {
		b = w.unordered(b)
	}
	if n.Lateral {
		b.from = "LATERAL " + b.from
	} else if b.joined {
		b.from = "(" + b.from + ")"
	}
	return b
}

// semiJoin writes a Semi or Anti join as a condition on its left side.
func (w *writer) semiJoin(n *logical.Join) fragment {
	if n.NullAware && n.Kind == logical.Anti {
		return fragment{sql: "NOT (" + w.quantified(n.On, "ANY", n.Right) + ")", binding: operator}
	}
	sql := "EXISTS (" + w.selectFrom(&logical.Filter{Input: n.Right, Conditions: n.On}) + ")"
	if n.Kind == logical.Anti {
		sql = "NOT " + sql
	}
	return fragment{sql: sql, binding: operator}
}
