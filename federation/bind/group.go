package bind

import (
	"slices"

	"starcast/federation/bind/nodetree"
	"starcast/federation/logical"
	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// group is the grouping of a level.
type group struct {
	node *logical.Aggregate
	// trees are the expressions of the keys that GROUP BY lists.
	trees []nodetree.Node
	// positions finds a key by the label of its item in the select list.
	positions map[int]int
	// open says that expressions read the input's rows, as an aggregate's
	// arguments do, and not the groups.
	open bool
}

func (l *level) grouped() bool { return l.group != nil && !l.group.open }

// matchKey returns the key that n repeats, or nil. Columns are matched once they
// are bound, and a constant is never a key unless GROUP BY names its item.
func (l *level) matchKey(n nodetree.Node) *expr.Expr {
	if tag := n.Tag(); l.grouped() && tag != "VAR" && tag != "CONST" {
		if i := slices.IndexFunc(l.group.trees, n.Equal); i >= 0 {
			return ref(l.group.node.Keys[i].Column())
		}
	}
	return nil
}

func (x *binding) groupBy(input logical.Node) logical.Node {
	l := x.level
	g := &group{node: &logical.Aggregate{Input: input}, positions: map[int]int{}}
	for _, clause := range l.query.List("groupClause") {
		i := targetOf(l.targets, clause)
		tree := l.targets[i].Field("expr")
		if tree.Tag() == "VAR" && tree.Int("varlevelsup") == 0 {
			if keys := l.rtable[tree.Int("varno")-1].List("groupexprs"); keys != nil {
				tree = keys[tree.Int("varattno")-1]
			}
		}
		value := x.expr(tree)
		key := x.query.NewColumn(l.targets[i].Name("resname"), value.Type)
		g.positions[clause.Int("tleSortGroupRef")] = len(g.trees)
		g.trees, g.node.Keys = append(g.trees, tree), append(g.node.Keys, expr.Assignment{ID: key.ID, Expr: value})
		l.values[i] = ref(key)
	}
	if sets := l.query.List("groupingSets"); sets != nil {
		g.node.Sets = g.writeOut(sets, l.query.Bool("groupDistinct"))
	}
	l.group = g
	return g.node
}

// writeOut returns the product of the items of a GROUP BY. PostgreSQL has
// refused the statement if that is more than 4,096 sets.
func (g *group) writeOut(items []nodetree.Node, distinct bool) [][]int {
	sets := [][]int{{}}
	for _, item := range items {
		sets = product(sets, g.expand(item))
	}
	if distinct {
		slices.SortFunc(sets, slices.Compare)
		sets = slices.CompactFunc(sets, slices.Equal)
	}
	return sets
}

func product(left, right [][]int) (sets [][]int) {
	for _, l := range left {
		for _, r := range right {
			set := append(append([]int{}, l...), r...)
			slices.Sort(set)
			sets = append(sets, slices.Compact(set))
		}
	}
	return sets
}

func (g *group) expand(n nodetree.Node) (sets [][]int) {
	const empty, simple, rollup, cube = 0, 1, 2, 3
	switch n.Int("kind") {
	case empty, simple:
		var set []int
		for _, label := range n.Ints("content") {
			set = append(set, g.positions[label])
		}
		return [][]int{set}
	case rollup:
		sets = [][]int{{}}
		for _, item := range n.List("content") {
			sets = append(product(sets[:1], g.expand(item)), sets...)
		}
	case cube:
		sets = [][]int{{}}
		for _, item := range n.List("content") {
			sets = product(sets, append(g.expand(item), nil))
		}
	default:
		for _, item := range n.List("content") {
			sets = append(sets, g.expand(item)...)
		}
	}
	return sets
}

// groupValue returns, for the groups of l, a column of its input. One that is
// not a key has one value in each group, as it depends on a primary key.
func (x *binding) groupValue(l *level, value *expr.Expr) *expr.Expr {
	node := l.group.node
	for _, key := range node.Keys {
		if key.Expr.Equal(value) {
			return ref(key.Column())
		}
	}
	if value.Op != expr.OpColumn {
		return value.MapArgs(func(arg *expr.Expr) *expr.Expr { return x.groupValue(l, arg) })
	}
	t := value.Type
	if !l.query.Field("constraintDeps").Exists() || !codec.CanSpell(t) || isLocal(t) || x.typeInfo(t.OID).Element != 0 || t.OID == sqltype.JSONOID {
		return x.addCall(l, logical.AggregateCall{Name: "any_value", Args: []*expr.Expr{value}}, t)
	}
	key := x.query.NewColumn(x.query.ColumnNames[value.Column], t)
	for i := range node.Sets {
		node.Sets[i] = append(node.Sets[i], len(node.Keys))
	}
	node.Keys = append(node.Keys, expr.Assignment{ID: key.ID, Expr: value})
	return ref(key)
}

// catalogFunction names an aggregate or window function.
func (x *binding) catalogFunction(oid uint32) string {
	f := x.function(oid)
	if f.Schema != "pg_catalog" {
		unsupported("function " + f.sql())
	}
	return f.Name
}

func (x *binding) aggregate(n nodetree.Node) *expr.Expr {
	if n.Bool("aggvariadic") {
		unsupported("VARIADIC in an aggregate")
	}
	l := x.level.up(n.Int("agglevelsup"))
	defer func(was bool) { l.group.open = was }(l.group.open)
	l.group.open = true
	call := logical.AggregateCall{
		Name: x.catalogFunction(n.OID("aggfnoid")), Distinct: n.Field("aggdistinct").Exists(),
		Filter: x.expr(n.Field("aggfilter")), WithinGroup: n.Name("aggkind") != "n", Args: x.exprs(n.List("aggdirectargs")),
	}
	items := n.List("args")
	values := make([]*expr.Expr, len(items))
	for i, item := range items {
		if values[i] = x.expr(item.Field("expr")); !call.WithinGroup && !item.Bool("resjunk") {
			call.Args = append(call.Args, values[i])
		}
	}
	call.OrderBy = x.sortKeys(n.List("aggorder"), items, func(i int) *expr.Expr { return values[i] })
	return x.addCall(l, call, x.typeOf(n))
}

// addCall returns the result of an aggregate, which is computed once however
// often it is written.
func (x *binding) addCall(l *level, call logical.AggregateCall, t sqltype.Type) *expr.Expr {
	node := l.group.node
	for _, c := range node.Calls {
		if c.Name == call.Name && c.Distinct == call.Distinct && c.OrderBy == nil && call.OrderBy == nil && c.Filter.Equal(call.Filter) &&
			slices.EqualFunc(c.Args, call.Args, func(a, b *expr.Expr) bool { return a.Equal(b) && !a.Contains(isVolatile) }) {
			return ref(c.Output)
		}
	}
	call.Output = x.query.NewColumn(call.Name, t)
	node.Calls = append(node.Calls, call)
	return ref(call.Output)
}

func (x *binding) grouping(n nodetree.Node) *expr.Expr {
	g := x.level.up(n.Int("agglevelsup")).group
	if g.node.Sets == nil {
		return expr.Int4(0)
	}
	call := logical.Grouping{Output: x.query.NewColumn("grouping", sqltype.Int4)}
	for _, label := range n.Ints("refs") {
		call.Keys = append(call.Keys, g.positions[label])
	}
	g.node.Groupings = append(g.node.Groupings, call)
	return ref(call.Output)
}
