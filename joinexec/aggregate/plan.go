package aggregate

import (
	"slices"

	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// plan is what one phase of a grouping computes: its keys, then its states.
type plan struct {
	input  []expr.Column
	keys   []*expr.Expr
	states []expr.Aggregate
	// types are those of the keys and the states.
	types []sqltype.Type
}

// newPlans returns the plan that reads the input, the plan that merges what
// either of the two emits, and where the keys and aggs are in that.
func newPlans(keys []expr.Assignment, aggs []expr.Aggregate) (first, merge *plan, output []int, err error) {
	first = new(plan)
	for i, key := range keys {
		first.keys, first.types = append(first.keys, key.Expr), append(first.types, key.Expr.Type)
		first.read(key.Expr)
		output = append(output, i)
	}
	for _, agg := range aggs {
		if err := check(agg); err != nil {
			return nil, nil, nil, err
		}
		output = append(output, first.state(agg))
		for _, moment := range moments(agg) {
			first.state(moment)
		}
	}

	merge = &plan{types: first.types}
	refs := make([]*expr.Expr, len(first.types))
	for i, t := range first.types {
		merge.input = append(merge.input, expr.Column{ID: expr.ColumnID(i + 1), Type: t})
		refs[i] = expr.Ref(merge.input[i])
	}
	merge.keys = refs[:len(keys)]
	for i, agg := range first.states {
		merged := expr.Aggregate{Output: agg.Output, Func: agg.Func}
		for _, moment := range moments(agg) {
			merged.Func, merged.Args = expr.MergeDeviation, append(merged.Args, refs[first.state(moment)])
		}
		merged.Args = append(merged.Args, refs[len(keys)+i])
		if agg.Func == expr.Count {
			merged.Func = expr.Sum
		}
		if agg.Func == expr.AnyValue && agg.Filter != nil {
			// A state may be NULL only because the filter passed none of its rows.
			merged.Filter = expr.Not(expr.IsNull(merged.Args[0]))
		}
		merge.states = append(merge.states, merged)
	}
	return first, merge, output, nil
}

func check(agg expr.Aggregate) error {
	want := 1
	switch agg.Func {
	case expr.Count:
		want = min(len(agg.Args), 1)
	case expr.MergeDeviation:
		want = 3
	}
	if agg.Func > expr.MergeDeviation || len(agg.Args) != want {
		return sqlerr.New(sqlerr.InternalError, "there is no aggregate %d of %d arguments", agg.Func, len(agg.Args))
	}
	return nil
}

// moments returns the count and the sum without which a deviation cannot be
// merged. Other aggregates need none.
func moments(agg expr.Aggregate) []expr.Aggregate {
	count := expr.Aggregate{Output: expr.Column{Type: sqltype.Int8}, Func: expr.Sum, Filter: agg.Filter}
	sum := expr.Aggregate{Output: expr.Column{Type: sqltype.Float8}, Func: expr.Sum, Filter: agg.Filter}
	switch agg.Func {
	case expr.Deviation:
		count.Func, count.Args, sum.Args = expr.Count, agg.Args, agg.Args
	case expr.MergeDeviation:
		count.Args, sum.Args = agg.Args[:1], agg.Args[1:2]
	default:
		return nil
	}
	return []expr.Aggregate{count, sum}
}

// state returns the column that computes agg, adding one if none does yet.
func (p *plan) state(agg expr.Aggregate) int {
	i := slices.IndexFunc(p.states, func(s expr.Aggregate) bool {
		return s.Func == agg.Func && s.Output.Type.Equal(agg.Output.Type) && s.Filter.Equal(agg.Filter) &&
			slices.EqualFunc(s.Args, agg.Args, (*expr.Expr).Equal)
	})
	if i < 0 {
		i = len(p.states)
		p.states, p.types = append(p.states, agg), append(p.types, agg.Output.Type)
		if agg.Filter != nil {
			p.read(agg.Filter)
		}
		for _, arg := range agg.Args {
			p.read(arg)
		}
	}
	return len(p.keys) + i
}

// read adds the columns of e to the input.
func (p *plan) read(e *expr.Expr) {
	for _, c := range e.Columns() {
		if p.position(c.ID) < 0 {
			p.input = append(p.input, c)
		}
	}
}

func (p *plan) position(id expr.ColumnID) int {
	return slices.IndexFunc(p.input, func(c expr.Column) bool { return c.ID == id })
}

// carries reports whether agg is just a value of its group's first row, which
// is stored as the keys are.
func (p *plan) carries(agg expr.Aggregate) bool {
	return agg.Func == expr.AnyValue && agg.Filter == nil && len(p.keys) > 0
}
