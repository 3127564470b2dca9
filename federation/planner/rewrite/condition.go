package rewrite

import (
	"slices"

	"starcast/federation/logical"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// propagatesNull reports whether any NULL argument makes e NULL.
func propagatesNull(e *expr.Expr) bool {
	switch e.Op {
	case expr.OpOperator, expr.OpFunction, expr.OpCast, expr.OpNot, expr.OpOpaque:
		return e.Strict
	}
	return false
}

// nullWith reports whether e is NULL whenever all the given columns are.
func nullWith(e *expr.Expr, columns expr.ColumnSet) bool {
	follows := func(arg *expr.Expr) bool { return nullWith(arg, columns) }
	switch e.Op {
	case expr.OpColumn:
		return columns.Has(e.Column)
	case expr.OpAny, expr.OpAll:
		return e.Strict && len(e.Args) > 1 && follows(e.Args[0])
	case expr.OpAnd, expr.OpOr, expr.OpCoalesce:
		return all(e.Args, follows)
	}
	return propagatesNull(e) && slices.ContainsFunc(e.Args, follows)
}

// rejectsNulls reports whether c cannot be true when all the columns are NULL.
func rejectsNulls(c *expr.Expr, columns expr.ColumnSet) bool {
	rejects := func(arg *expr.Expr) bool { return rejectsNulls(arg, columns) }
	switch {
	case c.Op == expr.OpAnd:
		return slices.ContainsFunc(c.Args, rejects)
	case c.Op == expr.OpOr:
		return all(c.Args, rejects)
	case c.Op == expr.OpIsTrue:
		return rejects(c.Args[0])
	case c.Op == expr.OpNot && c.Args[0].Op == expr.OpIsNull:
		return nullWith(c.Args[0].Args[0], columns)
	}
	return nullWith(c, columns)
}

func all(exprs []*expr.Expr, test func(*expr.Expr) bool) bool {
	return !slices.ContainsFunc(exprs, func(e *expr.Expr) bool { return !test(e) })
}

// normalize splits conditions into the smallest ones that must each be true.
func normalize(conditions []*expr.Expr) (parts []*expr.Expr) {
	for _, c := range expr.And(conditions...).Conjuncts() {
		switch {
		case c.Is(true):
		case c.Op == expr.OpOr && movable(c):
			parts = append(parts, factor(nullSafe(c))...)
		default:
			parts = append(parts, c)
		}
	}
	return parts
}

// nullSafe recognises a = b OR (a IS NULL AND b IS NULL), which tools write for
// IS NOT DISTINCT FROM.
func nullSafe(or *expr.Expr) *expr.Expr {
	if len(or.Args) != 2 {
		return or
	}
	for i, equal := range or.Args {
		nulls := or.Args[1-i].Conjuncts()
		if !equal.IsEquality() || len(nulls) != 2 || !eval.Hashable(equal.Args[0].Type) {
			continue
		}
		tests := func(operand *expr.Expr) bool {
			return slices.ContainsFunc(nulls, func(test *expr.Expr) bool {
				return test.Op == expr.OpIsNull && (test.Args[0].Equal(operand) || test.Args[0].Equal(logical.Bare(operand)))
			})
		}
		if all(equal.Args, tests) && !equal.Args[0].Equal(equal.Args[1]) && !expr.Reads(equal.Args[0]).Meets(expr.Reads(equal.Args[1])) {
			distinct := *equal
			distinct.Op, distinct.Name, distinct.Strict = expr.OpDistinct, "", false
			return expr.Not(&distinct)
		}
	}
	return or
}

// factor takes what all alternatives share out of an OR.
func factor(or *expr.Expr) []*expr.Expr {
	if or.Op != expr.OpOr {
		return []*expr.Expr{or}
	}
	common, _ := partition(or.Args[0].Conjuncts(), func(c *expr.Expr) bool {
		return all(or.Args[1:], func(arm *expr.Expr) bool { return slices.ContainsFunc(arm.Conjuncts(), c.Equal) })
	})
	if len(common) == 0 {
		return []*expr.Expr{or}
	}
	var arms []*expr.Expr
	for _, arm := range or.Args {
		_, rest := partition(arm.Conjuncts(), func(c *expr.Expr) bool { return slices.ContainsFunc(common, c.Equal) })
		if len(rest) == 0 {
			return common
		}
		arms = append(arms, expr.And(rest...))
	}
	return append(common, expr.Or(arms...))
}

// implied returns a condition on side alone that follows from c, or nil.
func implied(c *expr.Expr, side expr.ColumnSet) *expr.Expr {
	if c.Op != expr.OpOr {
		return nil
	}
	var arms []*expr.Expr
	for _, arm := range c.Args {
		own, _ := partition(arm.Conjuncts(), func(part *expr.Expr) bool {
			reads := expr.Reads(part)
			return reads.Len() > 0 && reads.Within(side) && logical.Portable(part) && !eval.CanFail(part)
		})
		if len(own) == 0 {
			return nil
		}
		arms = append(arms, expr.And(own...))
	}
	return expr.Or(arms...)
}

// transfer returns the comparisons of a column with constants among known,
// restated for the columns of side that the equalities make equal to it.
func transfer(known, equalities []*expr.Expr, side expr.ColumnSet) (restated []*expr.Expr) {
	for _, equal := range equalities {
		if !equal.IsEquality() || !logical.SameFamily(equal.Args[0], equal.Args[1]) || equal.Args[0].Type.Loose || equal.Args[1].Type.Loose {
			continue
		}
		for i, to := range equal.Args {
			from := equal.Args[1-i]
			if logical.Bare(to) == nil || logical.Bare(from) == nil || !expr.Reads(to).Within(side) || expr.Reads(from).Meets(side) {
				continue
			}
			for _, c := range known {
				if comparesWithConstants(c) && c.Args[0].Equal(from) && to.Type.Collation == from.Type.Collation {
					same := *c
					same.Args = append([]*expr.Expr{to}, c.Args[1:]...)
					restated = append(restated, &same)
				}
			}
		}
	}
	return restated
}

func comparesWithConstants(c *expr.Expr) bool {
	return (c.Op == expr.OpOperator || c.Op == expr.OpAny) && len(c.Args) > 1 &&
		slices.Contains([]string{"=", "<", "<=", ">", ">="}, c.Name) &&
		all(c.Args[1:], func(arg *expr.Expr) bool { return arg.Op == expr.OpConst })
}

// addNew appends the conditions that list does not have yet.
func addNew(list []*expr.Expr, conditions ...*expr.Expr) []*expr.Expr {
	for _, c := range conditions {
		if c != nil && !slices.ContainsFunc(list, c.Equal) {
			list = append(list, c)
		}
	}
	return list
}
