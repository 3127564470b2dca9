package rewrite

import (
	"slices"

	"starcast/federation/logical"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// decorrelate turns the subqueries in n's expressions, and lateral joins, into
// plain joins where it can. The rest is left for the companion.
func (r *rewriter) decorrelate(n logical.Node) logical.Node {
	if join, ok := n.(*logical.Join); ok && join.Lateral {
		n = r.unlateral(join)
	}
	if len(r.q.Nested(n)) == 0 || !r.q.Federated(n) {
		return n
	}
	switch n := n.(type) {
	case *logical.Filter:
		return r.decorrelateConditions(n.Input, n.Conditions)
	case *logical.Join:
		return r.decorrelateJoin(n)
	case *logical.Project, *logical.Aggregate, *logical.Sort, *logical.Window:
		// Sort keys and DISTINCT ON keys must stay alike, and a join below a
		// projection would lose the order that the projection is to keep.
		if _, project := n.(*logical.Project); project && logical.Ordered(*n.Inputs()[0]) {
			return n
		}
		lifted := map[int]*expr.Expr{}
		for _, e := range n.Exprs() {
			*e = r.lift(*e, n.Inputs()[0], hasFilter(n), lifted)
		}
	}
	return n
}

// hasFilter reports whether some call in n skips rows by a FILTER clause.
func hasFilter(n logical.Node) bool {
	switch n := n.(type) {
	case *logical.Aggregate:
		return slices.ContainsFunc(n.Calls, func(c logical.AggregateCall) bool { return c.Filter != nil })
	case *logical.Window:
		return slices.ContainsFunc(n.Calls, func(c logical.WindowCall) bool { return c.Filter != nil })
	}
	return false
}

func (r *rewriter) decorrelateJoin(n *logical.Join) logical.Node {
	nested, plain := partition(normalize(n.On), func(c *expr.Expr) bool { return c.Contains(isSubquery) })
	switch {
	case n.Lateral || n.NullAware:
	case n.Kind == logical.Inner:
		n.On = plain
		return r.decorrelateConditions(n, nested)
	case n.Kind != logical.Full:
		right := logical.Provides(n.Right)
		own, both := partition(nested, func(c *expr.Expr) bool { return r.q.Reads(c).Within(right) })
		n.Right, n.On = r.decorrelateConditions(n.Right, own), slices.Concat(plain, both)
	}
	return n
}

// decorrelateConditions applies the plain conditions first, so that subqueries
// see no row that those drop, and the ones that read an outer row last, so that
// the joins below them stay independent.
func (r *rewriter) decorrelateConditions(input logical.Node, conditions []*expr.Expr) logical.Node {
	own := logical.Provides(input)
	local, late := partition(normalize(conditions), func(c *expr.Expr) bool { return r.q.Reads(c).Within(own) })
	nested, plain := partition(local, func(c *expr.Expr) bool { return c.Contains(isSubquery) })
	input = filter(input, plain)
	for _, c := range nested {
		if join := r.semiJoin(input, c); join != nil {
			input = join
		} else if c = r.lift(c, &input, false, map[int]*expr.Expr{}); c.Contains(isSubquery) {
			late = append(late, c)
		} else {
			input = filter(input, []*expr.Expr{c})
		}
	}
	return filter(input, late)
}

// semiJoin returns the rows of input that pass c, if c is EXISTS, ANY or ALL or
// the negation of one, and nil otherwise.
func (r *rewriter) semiJoin(input logical.Node, c *expr.Expr) logical.Node {
	negated := c.Op == expr.OpNot
	if negated {
		c = c.Args[0]
	}
	join, test := r.matches(input, c)
	if join == nil {
		return nil
	}
	if r.q.Subqueries[c.Subquery].Kind == logical.All {
		negated = !negated
	}
	switch {
	case !negated:
		join.Kind, join.On = logical.Semi, append(join.On, test.Conjuncts()...)
	case test == nil || neverNull(join, test):
		join.Kind, join.On = logical.Anti, append(join.On, test.Conjuncts()...)
	case nullAware(join, test):
		join.Kind, join.On, join.NullAware = logical.Anti, []*expr.Expr{test}, true
	default:
		join.Kind, join.On = logical.Anti, append(join.On, expr.Not(expr.IsTrue(expr.Not(test))))
	}
	return join
}

// matches returns a join, of no kind yet, of input with the rows of an EXISTS,
// ANY or ALL subquery. Test is what ANY looks for, or what would refute ALL.
func (r *rewriter) matches(input logical.Node, e *expr.Expr) (join *logical.Join, test *expr.Expr) {
	if !isSubquery(e) || !all(e.Args, movable) {
		return nil, nil
	}
	sub := r.q.Subqueries[e.Subquery]
	root, values := peel(sub.Root)
	switch sub.Kind {
	case logical.Exists:
		if limit, ok := root.(*logical.Limit); ok && limit.Offset == nil {
			if count, ok := limit.Count.Integer(); ok && count > 0 {
				root = limit.Input
			}
		}
	case logical.Any, logical.All:
		for i, c := range sub.Left {
			values[c.ID] = e.Args[i]
		}
		if test = sub.Test.Substitute(values); sub.Kind == logical.All {
			test = negate(test)
		}
	default:
		return nil, nil
	}
	if sort, ok := root.(*logical.Sort); ok {
		root = sort.Input
	}
	if join = r.joinWith(input, root); join == nil || test != nil && !joinable(join, test) {
		return nil, nil
	}
	return join, test
}

// negate returns NOT test, as an equality if it can.
func negate(test *expr.Expr) *expr.Expr {
	if test.Op == expr.OpOperator && test.Name == "<>" && eval.Hashable(test.Args[0].Type) && eval.Hashable(test.Args[1].Type) {
		equal := *test
		equal.Name = "="
		return &equal
	}
	return expr.Not(test)
}

// peel takes the projection off the top of a subquery, and returns its values.
func peel(n logical.Node) (logical.Node, map[expr.ColumnID]*expr.Expr) {
	project, ok := n.(*logical.Project)
	if !ok || slices.ContainsFunc(project.Assigns, func(a expr.Assignment) bool { return !movable(a.Expr) }) {
		return n, map[expr.ColumnID]*expr.Expr{}
	}
	return project.Input, expr.Values(project.Assigns)
}

// joinWith joins input with a subquery on the conditions that correlate them. It
// returns nil unless the peers can run that join, since some kinds have no SQL.
func (r *rewriter) joinWith(input, subquery logical.Node) *logical.Join {
	right, on, ok := r.pull(subquery)
	if !ok || !r.q.Independent(input) || !r.q.Independent(right) || !logical.AllTravel(input.Columns()) {
		return nil
	}
	join := &logical.Join{Left: input, Right: right, On: on}
	if !joinable(join, on...) {
		return nil
	}
	return join
}

func joinable(join *logical.Join, conditions ...*expr.Expr) bool {
	return all(conditions, logical.Portable) &&
		expr.Reads(conditions...).Within(logical.Provides(join.Left).Union(logical.Provides(join.Right)))
}

// neverNull reports whether test compares columns that are never NULL.
func neverNull(join *logical.Join, test *expr.Expr) bool {
	return all(test.Conjuncts(), func(c *expr.Expr) bool {
		return c.IsEquality() && all(c.Args, func(arg *expr.Expr) bool {
			column := logical.Bare(arg)
			return column != nil && (logical.NotNull(join.Left, column.Column) || logical.NotNull(join.Right, column.Column))
		})
	})
}

// nullAware reports whether test can be the one key of a null-aware join.
func nullAware(join *logical.Join, test *expr.Expr) bool {
	return len(join.On) == 0 && test.IsEquality() && logical.SameFamily(test.Args[0], test.Args[1]) &&
		eval.Hashable(test.Args[0].Type) && eval.Hashable(test.Args[1].Type) &&
		expr.Reads(test.Args[0]).Within(logical.Provides(join.Left)) && expr.Reads(test.Args[1]).Within(logical.Provides(join.Right))
}

// lift replaces the subqueries in e by columns that it joins to input. Guarded
// says that e is not evaluated for every row. Lifted remembers the replacements.
func (r *rewriter) lift(e *expr.Expr, input *logical.Node, guarded bool, lifted map[int]*expr.Expr) *expr.Expr {
	guards := e.Op == expr.OpCase || e.Op == expr.OpCoalesce || e.Op == expr.OpAnd || e.Op == expr.OpOr
	first := true
	e = e.MapArgs(func(arg *expr.Expr) *expr.Expr {
		arg, first = r.lift(arg, input, guarded || guards && !first, lifted), false
		return arg
	})
	if !isSubquery(e) {
		return e
	}
	if value := lifted[e.Subquery]; value != nil {
		return value
	}
	join, value := r.markJoin(*input, e)
	if sub := r.q.Subqueries[e.Subquery]; sub.Kind == logical.Scalar {
		join, value = r.scalarJoin(*input, sub, guarded)
	}
	if join == nil {
		return e
	}
	*input, lifted[e.Subquery] = join, value
	return value
}

func (r *rewriter) markJoin(input logical.Node, e *expr.Expr) (*logical.Join, *expr.Expr) {
	join, test := r.matches(input, e)
	switch {
	case join == nil:
		return nil, nil
	case test == nil || neverNull(join, test):
		join.On = append(join.On, test.Conjuncts()...)
	case nullAware(join, test):
		join.On, join.NullAware = []*expr.Expr{test}, true
	default:
		return nil, nil
	}
	join.Kind, join.Marker = logical.Mark, r.q.NewColumn("matched", e.Type)
	if r.q.Subqueries[e.Subquery].Kind == logical.All {
		return join, expr.Not(expr.Ref(join.Marker))
	}
	return join, expr.Ref(join.Marker)
}

func (r *rewriter) scalarJoin(input logical.Node, sub *logical.Subquery, guarded bool) (*logical.Join, *expr.Expr) {
	root, values := peel(sub.Root)
	value := expr.Ref(sub.Output[0]).Substitute(values)
	if !logical.Portable(value) {
		return nil, nil
	}
	if total := asTotal(root); total != nil {
		join, results := r.totalJoin(input, total)
		return join, value.Substitute(results)
	}
	join := r.joinWith(input, root)
	if join == nil {
		return nil, nil
	}
	right := logical.Provides(join.Right)
	if join.Kind = logical.Single; hasOneRow(root) || logical.Unique(join.Right, logical.Equated(join.On, right)) {
		join.Kind = logical.Left
	} else if guarded {
		return nil, nil
	}
	if nullWith(value, right) {
		return join, value
	}
	found := r.assign("found", expr.Bool(true))
	join.Right = extend(join.Right, found)
	return join, expr.When(expr.Ref(found.Column()), value)
}

// hasOneRow reports whether n ends in LIMIT 1.
func hasOneRow(n logical.Node) bool {
	limit, ok := n.(*logical.Limit)
	if !ok || limit.WithTies {
		return false
	}
	count, _ := limit.Count.Integer()
	return count == 1
}
