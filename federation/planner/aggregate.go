package planner

import (
	"slices"

	"starcast/federation/logical"
	"starcast/internal/sqltype"
	"starcast/joinexec"
	"starcast/joinexec/expr"
)

// aggregation lowers a logical.Aggregate to a series of plain groupings:
//
//  1. by all keys and the values of DISTINCT calls;
//  2. with grouping sets, each group repeated once for each set, its other keys
//     NULL, and grouped again;
//  3. with DISTINCT calls, grouped by the keys alone, where the values that are
//     now distinct feed those calls.
type aggregation struct {
	*planner
	n *logical.Aggregate
	f *flow
	// last is the latest grouping. Its keys are n's, then the number of the set
	// once there is one, then the distinct values.
	last     grouping
	formulas []formula
	distinct []distinctCall
}

// distinctCall is a call that reads the distinct values at last.keys[key].
type distinctCall struct{ call, key int }

func (p *planner) aggregate(n *logical.Aggregate, f *flow) *flow {
	defer p.renumber(f)
	if p.aggregateRemotely(n, f) {
		return f
	}
	a := &aggregation{planner: p, n: n, f: f, formulas: make([]formula, len(n.Calls))}
	a.groupFinest()
	kept := len(n.Keys)
	if n.Sets != nil {
		a.groupSets()
		kept++
	}
	if len(a.distinct) > 0 {
		a.groupDistinct(kept)
	}
	a.conclude()
	return a.f
}

func (a *aggregation) groupFinest() {
	a.last = grouping{moments: map[expr.ColumnID][2]int{}}
	for _, key := range a.n.Keys {
		a.last.keys = append(a.last.keys, a.assign(a.q.ColumnNames[key.ID], key.Expr))
	}
	once := a.addDistinctValues()
	for i, call := range a.n.Calls {
		if needsDistinct(call) {
			continue
		}
		var arg, filter *expr.Expr
		if len(call.Args) > 0 {
			arg = call.Args[0]
		}
		if conditions := append(once.Conjuncts(), call.Filter.Conjuncts()...); len(conditions) > 0 {
			filter = expr.And(conditions...)
		}
		a.formulas[i] = a.decompose(&a.last, call.Name, call.Output.Type, arg, filter)
	}
	a.group(a.f, a.last)
}

func needsDistinct(call logical.AggregateCall) bool {
	return call.Distinct && !slices.Contains([]string{"min", "max", "bool_and", "bool_or", "every", "any_value"}, call.Name)
}

// addDistinctValues adds the values of DISTINCT calls to the keys. If calls
// differ in them, each row is repeated for each list of values, the others being
// NULL, and the result is a condition that holds for one copy.
func (a *aggregation) addDistinctValues() (once *expr.Expr) {
	var lists [][]*expr.Expr
	var starts []int
	width := len(a.n.Keys)
	for i, call := range a.n.Calls {
		if !needsDistinct(call) {
			continue
		}
		values := slices.Clone(countedValues(call))
		if countsRows(call) {
			values = slices.Insert(values, 0, expr.Bool(true))
		}
		if call.Filter != nil {
			for j, value := range values {
				values[j] = expr.When(call.Filter, value)
			}
		}
		list := slices.IndexFunc(lists, func(other []*expr.Expr) bool { return slices.EqualFunc(other, values, (*expr.Expr).Equal) })
		if list < 0 {
			list, lists, starts = len(lists), append(lists, values), append(starts, width)
			width += len(values)
		}
		a.distinct = append(a.distinct, distinctCall{call: i, key: starts[list]})
	}
	values := slices.Concat(lists...)
	if len(lists) > 1 {
		values, once = a.repeatFor(lists)
	}
	for _, value := range values {
		a.last.keys = append(a.last.keys, a.assign("distinct", value))
	}
	return once
}

func (a *aggregation) repeatFor(lists [][]*expr.Expr) (values []*expr.Expr, once *expr.Expr) {
	first := a.assign("first", expr.Bool(true))
	copies := make([][]expr.Assignment, len(lists))
	for i := range copies {
		copies[i] = []expr.Assignment{{ID: first.ID, Expr: expr.Bool(i == 0)}}
	}
	for i, list := range lists {
		for _, value := range list {
			own := a.assign("distinct", value)
			values = append(values, expr.Ref(own.Column()))
			for j := range copies {
				copies[j] = append(copies[j], expr.Assignment{ID: own.ID, Expr: keepIf(i == j, value)})
			}
		}
	}
	a.expand(copies)
	return values, expr.Ref(first.Column())
}

func keepIf(keep bool, value *expr.Expr) *expr.Expr {
	if keep {
		return value
	}
	return expr.Null(value.Type)
}

func (a *aggregation) expand(copies [][]expr.Assignment) {
	a.f.add(joinexec.Step{Expand: copies})
	a.f.rows *= float64(len(copies))
	a.f.columns = slices.Clip(a.f.columns)
	for _, assign := range copies[0] {
		a.f.columns = append(a.f.columns, assign.Column())
	}
}

func (a *aggregation) groupSets() {
	keyCount := len(a.n.Keys)
	var keys []expr.Assignment
	for _, key := range a.last.keys[:keyCount] {
		keys = append(keys, a.copyOf(key.Column()))
	}
	keys = append(keys, a.assign("set", expr.Int4(0)))
	copies := make([][]expr.Assignment, len(a.n.Sets))
	for i, set := range a.n.Sets {
		for j, key := range keys[:keyCount] {
			copies[i] = append(copies[i], expr.Assignment{ID: key.ID, Expr: keepIf(slices.Contains(set, j), key.Expr)})
		}
		copies[i] = append(copies[i], expr.Assignment{ID: keys[keyCount].ID, Expr: expr.Int4(int32(i))})
	}
	a.expand(copies)
	a.seedEmptySets(keys[keyCount].ID)
	a.last = a.merge(a.last, a.copies(slices.Concat(keys, a.last.keys[keyCount:])))
	a.group(a.f, a.last)
	for i := range a.distinct {
		a.distinct[i].key++
	}
}

// seedEmptySets adds a row of NULLs for each set with no keys, which has a group
// even if there are no rows.
func (a *aggregation) seedEmptySets(number expr.ColumnID) {
	seeds := &logical.Values{Output: a.f.columns}
	for i, set := range a.n.Sets {
		if len(set) > 0 {
			continue
		}
		row := make([]*expr.Expr, len(seeds.Output))
		for j, c := range seeds.Output {
			if row[j] = expr.Null(c.Type); c.ID == number {
				row[j] = expr.Int4(int32(i))
			}
		}
		seeds.Rows = append(seeds.Rows, row)
	}
	if len(seeds.Rows) > 0 {
		*a.f = *a.concatenate(seeds.Output, a.f, a.values(seeds))
		a.gather(a.f)
	}
}

// copies returns new columns with the values of the assigned ones.
func (p *planner) copies(assigns []expr.Assignment) (copies []expr.Assignment) {
	for _, a := range assigns {
		copies = append(copies, p.copyOf(a.Column()))
	}
	return copies
}

func (a *aggregation) groupDistinct(kept int) {
	values := a.last.keys
	a.last = a.merge(a.last, a.copies(values[:kept]))
	for _, d := range a.distinct {
		call := a.n.Calls[d.call]
		a.formulas[d.call] = a.decompose(&a.last, call.Name, call.Output.Type, expr.Ref(values[d.key].Column()), nil)
	}
	a.group(a.f, a.last)
}

// conclude computes n's columns from the last grouping.
func (a *aggregation) conclude() {
	var assigns []expr.Assignment
	for i, key := range a.n.Keys {
		assigns = append(assigns, expr.Assignment{ID: key.ID, Expr: expr.Ref(a.last.keys[i].Column())})
	}
	a.f.partition = a.f.partitionAmong(assigns)
	value := func(position int) *expr.Expr { return expr.Ref(a.last.aggregates[position].Output) }
	for i, call := range a.n.Calls {
		assigns = append(assigns, expr.Assignment{ID: call.Output.ID, Expr: a.formulas[i](value)})
	}
	for _, g := range a.n.Groupings {
		assigns = append(assigns, expr.Assignment{ID: g.Output.ID, Expr: a.groupingMask(g)})
	}
	a.f.project(assigns...)
	a.f.columns = a.n.Columns()
}

// groupingMask computes GROUPING: a bit for each key that the row's set lacks.
func (a *aggregation) groupingMask(g logical.Grouping) *expr.Expr {
	if a.n.Sets == nil {
		return expr.Int4(0)
	}
	number := expr.Ref(a.last.keys[len(a.n.Keys)].Column())
	var arms []*expr.Expr
	for i, set := range a.n.Sets {
		var mask int32
		for _, key := range g.Keys {
			if mask <<= 1; !slices.Contains(set, key) {
				mask |= 1
			}
		}
		arms = append(arms, expr.Operator("=", sqltype.Bool, number, expr.Int4(int32(i))), expr.Int4(mask))
	}
	return &expr.Expr{Op: expr.OpCase, Type: sqltype.Int4, Args: append(arms, expr.Null(sqltype.Int4))}
}
