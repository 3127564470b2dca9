package planner

import (
	"slices"

	"starcast/federation/logical"
	"starcast/internal/numeric"
	"starcast/internal/sqltype"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// variances maps the names of the variance family to their intrinsics.
var variances = map[string]string{
	"var_pop": expr.VarPop, "var_samp": expr.VarSamp, "variance": expr.VarSamp,
	"stddev_pop": expr.StddevPop, "stddev_samp": expr.StddevSamp, "stddev": expr.StddevSamp,
}

// aggregateObstacle says what the peers cannot compute in n. A grouping that one
// upstream could compute whole is no exception, since it may be cached.
func (p *planner) aggregateObstacle(n *logical.Aggregate) string {
	for _, key := range n.Keys {
		if reason := exprObstacle(key.Expr); reason != "" {
			return reason
		}
		if !eval.Hashable(key.Expr.Type) {
			return "grouping by a type that has no hash"
		}
	}
	for _, call := range n.Calls {
		if !decomposable(call) {
			return "aggregate " + call.Name
		}
		for _, e := range append(countedValues(call), call.Filter) {
			if e != nil && exprObstacle(e) != "" {
				return exprObstacle(e)
			}
		}
	}
	return ""
}

// countedValues returns the arguments of a call, or the fields of the row that
// count(DISTINCT (a, b)) counts.
func countedValues(call logical.AggregateCall) []*expr.Expr {
	if countsRows(call) {
		return slices.Clip(call.Args[0].Args)
	}
	return slices.Clip(call.Args)
}

func countsRows(call logical.AggregateCall) bool {
	return call.Name == "count" && call.Distinct && call.Args[0].Op == expr.OpRow
}

func decomposable(call logical.AggregateCall) bool {
	if call.WithinGroup || len(call.Args) > 1 || len(call.OrderBy) > 0 && !call.Distinct ||
		call.Distinct && slices.ContainsFunc(countedValues(call), func(e *expr.Expr) bool { return !eval.Hashable(e.Type) }) {
		return false
	}
	switch call.Name {
	case "count", "min", "max", "bool_and", "bool_or", "every", "any_value":
		return true
	case "sum", "avg":
		if call.Args[0].Type.OID == sqltype.IntervalOID {
			return true
		}
	default:
		if variances[call.Name] == "" {
			return false
		}
	}
	t := call.Args[0].Type
	return t.IsInteger() || t.IsFloat() || t.OID == sqltype.NumericOID
}

// grouping is an aggregation in the functions that the peers compute.
type grouping struct {
	keys       []expr.Assignment
	aggregates []expr.Aggregate
	// moments has, for each deviation's output, the positions of the count and
	// the sum of the same values.
	moments map[expr.ColumnID][2]int
}

// add returns the position of an aggregate, which it adds unless it is there.
func (p *planner) add(g *grouping, fn expr.AggregateFunc, t sqltype.Type, filter *expr.Expr, args ...*expr.Expr) int {
	i := slices.IndexFunc(g.aggregates, func(a expr.Aggregate) bool {
		return a.Func == fn && a.Output.Type.Equal(t) && a.Filter.Equal(filter) && slices.EqualFunc(a.Args, args, (*expr.Expr).Equal)
	})
	if i < 0 {
		i = len(g.aggregates)
		g.aggregates = append(g.aggregates, expr.Aggregate{Output: p.q.NewColumn(fn.String(), t), Func: fn, Args: args, Filter: filter})
	}
	return i
}

// formula computes a call's result from the values of a grouping's aggregates.
type formula func(value func(position int) *expr.Expr) *expr.Expr

// decompose adds to g what a call of name on arg needs. Arg is nil for count(*).
func (p *planner) decompose(g *grouping, name string, t sqltype.Type, arg, filter *expr.Expr) formula {
	if filter == nil && arg != nil && arg.Op == expr.OpCase && len(arg.Args) == 3 && arg.Args[1].Type.OID == arg.Type.OID {
		// A CASE of one branch is a FILTER, which computes nothing for the other rows.
		switch condition, value, otherwise := arg.Args[0], arg.Args[1], arg.Args[2]; {
		case otherwise.Null && !arg.Type.IsText():
			filter, arg = condition, value
		case name == "sum" && isZero(otherwise):
			return p.sumOrZero(g, t, condition, value, expr.Cast(otherwise, t))
		}
	}
	single := func(fn expr.AggregateFunc, filter *expr.Expr) formula {
		i := p.add(g, fn, t, filter, arg)
		return func(value func(int) *expr.Expr) *expr.Expr { return value(i) }
	}
	switch name {
	case "min", "bool_and", "every":
		return single(expr.Min, filter)
	case "max", "bool_or":
		return single(expr.Max, filter)
	case "any_value":
		return single(expr.AnyValue, expr.And(append(filter.Conjuncts(), expr.Not(expr.IsNull(arg)))...))
	case "sum":
		return single(expr.Sum, filter)
	}
	var counted []*expr.Expr
	if arg != nil {
		if arg.Type.IsFloat() && name != "count" {
			arg = expr.Cast(arg, sqltype.Float8)
		}
		counted = []*expr.Expr{arg}
	}
	n := p.add(g, expr.Count, sqltype.Int8, filter, counted...)
	if name == "count" {
		// Merging no partial counts gives NULL.
		return func(value func(int) *expr.Expr) *expr.Expr { return expr.Coalesce(value(n), expr.Int8(0)) }
	}
	sum := p.add(g, expr.Sum, sumType(arg.Type), filter, arg)
	switch {
	case name == "avg":
		return func(value func(int) *expr.Expr) *expr.Expr { return mean(t, value(sum), value(n)) }
	case arg.Type.IsFloat():
		deviation := p.add(g, expr.Deviation, sqltype.Float8, filter, arg)
		g.moments[g.aggregates[deviation].Output.ID] = [2]int{n, sum}
		return func(value func(int) *expr.Expr) *expr.Expr {
			return floatVariance(variances[name], value(n), value(deviation))
		}
	}
	exact := expr.Cast(arg, sqltype.Numeric)
	squares := p.add(g, expr.Sum, sqltype.Numeric, filter, expr.Operator("*", sqltype.Numeric, exact, exact))
	return func(value func(int) *expr.Expr) *expr.Expr {
		args := []*expr.Expr{expr.Coalesce(value(n), expr.Int8(0)), expr.Cast(value(sum), sqltype.Numeric), value(squares)}
		return &expr.Expr{Op: expr.OpIntrinsic, Type: t, Name: variances[name], Args: args}
	}
}

// sumOrZero adds up value where a condition holds, and zero elsewhere. One zero
// does for all: it keeps the sum from being NULL, and may lengthen its scale.
func (p *planner) sumOrZero(g *grouping, t sqltype.Type, condition, value, zero *expr.Expr) formula {
	sum, all, hits := p.add(g, expr.Sum, t, condition, value), p.add(g, expr.Count, sqltype.Int8, nil), p.add(g, expr.Count, sqltype.Int8, condition)
	return func(value func(int) *expr.Expr) *expr.Expr {
		missed := expr.Operator(">", sqltype.Bool, value(all), value(hits))
		return expr.Case(missed, expr.Coalesce(expr.Operator("+", t, value(sum), zero), zero), value(sum))
	}
}

// isZero reports whether e is an integer or numeric constant 0.
func isZero(e *expr.Expr) bool {
	if e.Op == expr.OpConst && !e.Null && e.Type.OID == sqltype.NumericOID {
		value, _, ok := numeric.DecodeScaled(e.Value)
		return ok && value == 0
	}
	n, ok := e.Integer()
	return ok && n == 0
}

// sumType returns the type of PostgreSQL's sum of values of type t.
func sumType(t sqltype.Type) sqltype.Type {
	switch {
	case t.OID == sqltype.Int2OID || t.OID == sqltype.Int4OID:
		return sqltype.Int8
	case t.IsFloat(), t.OID == sqltype.IntervalOID:
		return sqltype.Of(t.OID)
	}
	return sqltype.Numeric
}

func mean(t sqltype.Type, sum, count *expr.Expr) *expr.Expr {
	switch {
	case t.OID == sqltype.IntervalOID:
		return expr.Operator("/", t, sum, expr.Cast(count, sqltype.Float8))
	case t.IsFloat():
		// Unlike its sum, PostgreSQL's avg starts from 0, and so is never -0.
		sum = expr.Operator("+", t, sum, expr.Const(t, make([]byte, 8)))
	}
	return expr.Operator("/", t, expr.Cast(sum, t), expr.Cast(count, t))
}

func floatVariance(kind string, count, deviation *expr.Expr) *expr.Expr {
	if kind == expr.VarSamp || kind == expr.StddevSamp {
		count = expr.Operator("-", sqltype.Int8, count, expr.Int8(1))
	}
	result := expr.Operator("/", sqltype.Float8, deviation, expr.Cast(count, sqltype.Float8))
	if kind == expr.StddevPop || kind == expr.StddevSamp {
		result = &expr.Expr{Op: expr.OpFunction, Type: sqltype.Float8, Name: "sqrt", Args: []*expr.Expr{result}, Strict: true}
	}
	return expr.When(expr.Operator(">", sqltype.Bool, count, expr.Int8(0)), result)
}

// merge returns the aggregates that combine g's results over parts of a group,
// at the same positions, under new keys.
func (p *planner) merge(g grouping, keys []expr.Assignment) grouping {
	merged := grouping{keys: keys, moments: map[expr.ColumnID][2]int{}}
	for _, a := range g.aggregates {
		part := expr.Ref(a.Output)
		next := expr.Aggregate{Output: p.q.NewColumn(p.q.ColumnNames[a.Output.ID], a.Output.Type), Func: a.Func, Args: []*expr.Expr{part}}
		switch a.Func {
		case expr.Count:
			next.Func = expr.Sum
		case expr.AnyValue:
			// A part may be NULL only because none of its rows counted.
			if a.Filter != nil {
				next.Filter = expr.Not(expr.IsNull(part))
			}
		case expr.Deviation, expr.MergeDeviation:
			moments := g.moments[a.Output.ID]
			next.Func = expr.MergeDeviation
			next.Args = []*expr.Expr{expr.Ref(g.aggregates[moments[0]].Output), expr.Ref(g.aggregates[moments[1]].Output), part}
			merged.moments[next.Output.ID] = moments
		}
		merged.aggregates = append(merged.aggregates, next)
	}
	return merged
}

func (g grouping) outputs() (columns []expr.Column) {
	for _, a := range g.aggregates {
		columns = append(columns, a.Output)
	}
	return columns
}
