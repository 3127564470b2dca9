package bind

import (
	"slices"

	"starcast/federation/bind/nodetree"
	"starcast/federation/logical"
	"starcast/internal/sqlerr"
	"starcast/joinexec/expr"
)

// maxColumns bounds a statement's plan, which copies of CTEs can multiply.
const maxColumns = 1 << 20

// level is one SELECT, or set operation, while it is being bound.
type level struct {
	parent *level
	depth  int
	query  nodetree.Node
	rtable []nodetree.Node
	// items[i] is what entry i+1 of the range table became.
	items []*item
	// itemCount is the number of items so far, and oldestRead is the earliest
	// that an expression has read, by which a lateral reference shows.
	itemCount, oldestRead int
	// targets are the select list, and values those that have been bound.
	targets []nodetree.Node
	values  []*expr.Expr

	group   *group
	windows []logical.WindowCall
	// common has the CTEs that are evaluated once, each after those it reads.
	common       []*logical.CommonTable
	commonByName map[string]*logical.CommonTable
}

func (l *level) up(n int) *level {
	for range n {
		l = l.parent
	}
	return l
}

// selectIn binds a query whose outer references start at parent.
func (x *binding) selectIn(parent *level, query nodetree.Node) (logical.Node, []expr.Column) {
	check(x.ctx.Err())
	switch {
	case query.Field("rowMarks").Exists():
		check(sqlerr.New(sqlerr.ReadOnlyTransaction, "cannot lock rows in a query that reads federated tables"))
	case query.Bool("hasModifyingCTE"):
		unsupported("a data-modifying statement in WITH")
	case len(x.query.ColumnNames) > maxColumns:
		check(sqlerr.New(sqlerr.StatementTooComplex, "statement has more than %d columns in all", maxColumns))
	}
	l := &level{parent: parent, query: query, rtable: query.List("rtable"), targets: query.List("targetList")}
	l.items, l.values = make([]*item, len(l.rtable)), make([]*expr.Expr, len(l.targets))
	if parent != nil {
		l.depth = parent.depth + 1
	}
	defer func(outer *level) { x.level = outer }(x.level)
	x.level = l
	if x.hints != nil {
		x.hinted = append(x.hinted, l)
	}

	var root logical.Node
	if operation := query.Field("setOperations"); operation.Exists() {
		root = x.setOperations(operation)
	} else {
		root = x.from(query.Field("jointree"))
	}
	root, output := x.shape(x.compute(root))
	for _, table := range slices.Backward(l.common) {
		root = &logical.With{Table: table, Input: root}
	}
	return root, output
}

func filter(input logical.Node, condition *expr.Expr) logical.Node {
	if condition == nil {
		return input
	}
	return &logical.Filter{Input: input, Conditions: condition.Conjuncts()}
}

// compute binds the select list, and adds the grouping and windows that it reads.
func (x *binding) compute(root logical.Node) logical.Node {
	l := x.level
	having := l.query.Field("havingQual")
	if l.query.Bool("hasAggs") || having.Exists() || l.query.Field("groupClause").Exists() || l.query.Field("groupingSets").Exists() {
		root = x.groupBy(root)
		root = filter(root, x.expr(having))
	}
	for i := range l.targets {
		x.target(i)
	}
	if l.windows != nil {
		root = &logical.Window{Input: root, Calls: l.windows}
	}
	return root
}

// target binds an item of the select list, once.
func (x *binding) target(i int) *expr.Expr {
	l := x.level
	if l.values[i] == nil {
		l.values[i] = x.expr(l.targets[i].Field("expr"))
	}
	return l.values[i]
}

// targetOf finds the item that a clause of ORDER BY, GROUP BY or DISTINCT means.
func targetOf(targets []nodetree.Node, clause nodetree.Node) int {
	label := clause.Int("tleSortGroupRef")
	return slices.IndexFunc(targets, func(t nodetree.Node) bool { return t.Int("ressortgroupref") == label })
}

func (x *binding) sortKeys(clauses, targets []nodetree.Node, value func(int) *expr.Expr) (keys []expr.SortKey) {
	for _, clause := range clauses {
		name := x.operator(clause.OID("sortop")).Name
		key := expr.SortKey{Expr: value(targetOf(targets, clause)), Descending: name == ">", NullsFirst: clause.Bool("nulls_first")}
		if name != "<" && name != ">" {
			key.Using = name
		}
		keys = append(keys, key)
	}
	return keys
}

// shape adds the select list, DISTINCT, ORDER BY and LIMIT.
func (x *binding) shape(root logical.Node) (logical.Node, []expr.Column) {
	l := x.level
	order, distinct := l.query.List("sortClause"), l.query.List("distinctClause")
	if order != nil && distinct == nil && l.query.Bool("hasTargetSRFs") {
		// As in PostgreSQL, the rows that one row expands to stay in their order.
		keys := x.sortKeys(order, l.targets, x.target)
		if !slices.ContainsFunc(keys, func(k expr.SortKey) bool {
			return k.Expr.Contains(func(e *expr.Expr) bool { return e.Set || isVolatile(e) })
		}) && !x.withTies() {
			root, order = &logical.Sort{Input: root, Keys: keys}, nil
		}
	}
	root, columns := x.project(root, l.values, func(i int) string { return l.targets[i].Name("resname") })
	if distinct != nil && !l.query.Bool("hasDistinctOn") {
		root = x.distinct(root, columns)
	}
	column := func(i int) *expr.Expr { return ref(columns[i]) }
	if order != nil {
		root = &logical.Sort{Input: root, Keys: x.sortKeys(order, l.targets, column)}
	}
	if l.query.Bool("hasDistinctOn") {
		first := &logical.DistinctOn{Input: root}
		for _, clause := range distinct {
			first.Keys = append(first.Keys, column(targetOf(l.targets, clause)))
		}
		root = first
	}
	if count, offset := x.expr(l.query.Field("limitCount")), x.expr(l.query.Field("limitOffset")); count != nil || offset != nil {
		root = &logical.Limit{Input: root, Count: count, Offset: offset, WithTies: x.withTies()}
	}
	// The items that only the other clauses use come last.
	if shown := slices.IndexFunc(l.targets, func(t nodetree.Node) bool { return t.Bool("resjunk") }); shown >= 0 {
		return x.project(root, refs(columns[:shown]), nil)
	}
	return root, columns
}

func (x *binding) withTies() bool {
	const withTies = 1
	return x.level.query.Int("limitOption") == withTies && x.level.query.Field("limitCount").Exists()
}

// project makes a column of each value. One of the input's keeps its ID.
func (x *binding) project(input logical.Node, values []*expr.Expr, name func(int) string) (logical.Node, []expr.Column) {
	p := &logical.Project{Input: input}
	// passed has the input's columns, and is true for those that are assigned.
	passed := map[expr.ColumnID]bool{}
	for _, c := range input.Columns() {
		passed[c.ID] = false
	}
	columns := make([]expr.Column, len(values))
	for i, value := range values {
		done, own := passed[value.Column]
		if own = own && value.Op == expr.OpColumn; own {
			columns[i], passed[value.Column] = expr.Column{ID: value.Column, Type: value.Type}, true
		} else {
			columns[i] = x.query.NewColumn(name(i), value.Type)
		}
		if !own || !done {
			p.Assigns = append(p.Assigns, expr.Assignment{ID: columns[i].ID, Expr: value})
		}
	}
	return p, columns
}

// distinct groups by all the columns, and replaces them with the keys.
func (x *binding) distinct(input logical.Node, columns []expr.Column) logical.Node {
	node := &logical.Aggregate{Input: input}
	keys := map[expr.ColumnID]expr.Column{}
	for i, c := range columns {
		if _, ok := keys[c.ID]; !ok {
			keys[c.ID] = x.query.NewColumn(x.query.ColumnNames[c.ID], c.Type)
			node.Keys = append(node.Keys, expr.Assignment{ID: keys[c.ID].ID, Expr: ref(c)})
		}
		columns[i] = keys[c.ID]
	}
	return node
}

// setOperations binds a tree of UNION, INTERSECT and EXCEPT. The select list
// refers to its result as if that were the leftmost branch.
func (x *binding) setOperations(n nodetree.Node) logical.Node {
	root, columns := x.setOperation(n)
	for n.Tag() == "SETOPERATIONSTMT" {
		n = n.Field("larg")
	}
	x.level.items[n.Int("rtindex")-1] = &item{columns: refs(columns)}
	return root
}

func (x *binding) setOperation(n nodetree.Node) (logical.Node, []expr.Column) {
	if n.Tag() == "RANGETBLREF" {
		return x.selectIn(x.level, x.level.rtable[n.Int("rtindex")-1].Field("subquery"))
	}
	node := &logical.SetOp{Kind: logical.SetKind(n.Int("op") - 1), All: n.Bool("all")}
	types := x.listedTypes(n, "colTypes", "colTypmods", "colCollations")
	for _, side := range []string{"larg", "rarg"} {
		input, columns := x.setOperation(n.Field(side))
		values, converted := refs(columns), false
		for i, t := range types {
			if t.Mod = columns[i].Type.Mod; !t.Equal(columns[i].Type) {
				values[i], converted = cast(values[i], types[i]), true
			}
		}
		if converted {
			input, columns = x.project(input, values, func(i int) string { return x.query.ColumnNames[columns[i].ID] })
		}
		if same, ok := input.(*logical.SetOp); ok && side == "larg" && same.Kind == node.Kind && same.All == node.All {
			node.Branches = same.Branches
		} else {
			node.Branches = append(node.Branches, logical.Branch{Input: input, Columns: columns})
		}
	}
	for i, t := range types {
		node.Output = append(node.Output, x.query.NewColumn(x.query.ColumnNames[node.Branches[0].Columns[i].ID], t))
	}
	return node, node.Output
}
