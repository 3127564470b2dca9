package deparse

import (
	"slices"
	"strconv"
	"strings"

	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// nests reports whether the SQL of e is a SELECT of its own.
func nests(e *expr.Expr) bool {
	return e.Op == expr.OpSubquery || e.Op == expr.OpOpaque && strings.HasPrefix(e.Parts[0], "(SELECT")
}

func (w *writer) subquery(e *expr.Expr) fragment {
	if w.query == nil {
		return fragment{sql: "(SubPlan " + strconv.Itoa(e.Subquery+1) + ")"}
	}
	s := w.query.Subqueries[e.Subquery]
	switch s.Kind {
	case logical.Scalar:
		return fragment{sql: "(" + w.selectFrom(s.Root, refs(s.Output)...) + ")"}
	case logical.Array:
		return fragment{sql: "ARRAY(" + w.selectFrom(s.Root, refs(s.Output)...) + ")"}
	case logical.Exists:
		return fragment{sql: "EXISTS (" + w.selectFrom(s.Root) + ")"}
	}

	left := newBlock("")
	for i, c := range s.Left {
		left.columns[c.ID] = w.expr(e.Args[i])
	}
	defer w.enter(left)()
	if s.Kind == logical.RowCompare {
		return fragment{sql: "(" + w.selectFrom(s.Root, s.Test) + ")"}
	}
	quantifier := "ANY"
	if s.Kind == logical.All {
		quantifier = "ALL"
	}
	tests := s.Test.Conjuncts()
	if len(tests) == len(s.Left) && !slices.ContainsFunc(tests, func(test *expr.Expr) bool { return !separates(test, s) }) {
		return fragment{sql: w.quantified(tests, quantifier, s.Root), binding: operator}
	}
	return fragment{sql: "true = " + quantifier + " (" + w.selectFrom(s.Root, s.Test) + ")", binding: operator}
}

// separates reports whether a part of s.Test has the left side's value alone as
// its first operand, so that PostgreSQL can hash the subquery's rows.
func separates(test *expr.Expr, s *logical.Subquery) bool {
	isLeft := func(e *expr.Expr) bool {
		return e.Op == expr.OpColumn && slices.ContainsFunc(s.Left, func(c expr.Column) bool { return c.ID == e.Column })
	}
	return test.Op == expr.OpOperator && len(test.Args) == 2 && (len(s.Left) == 1 || test.Name == "=") &&
		isLeft(test.Args[0]) && !test.Args[1].Contains(isLeft)
}

// quantified writes (a, b) op ANY (SELECT x, y ...) for the tests a op x, b op y.
func (w *writer) quantified(tests []*expr.Expr, quantifier string, root logical.Node) string {
	left, right := make([]fragment, len(tests)), make([]*expr.Expr, len(tests))
	for i, test := range tests {
		// The right operand is written inside the subquery; here only its type counts.
		outside := *test
		outside.Args = []*expr.Expr{test.Args[0], expr.Null(test.Args[1].Type)}
		left[i], right[i] = w.operands(&outside)[0], test.Args[1]
	}
	return "(" + commaList(left) + ") " + tests[0].Name + " " + quantifier + " (" + w.selectFrom(root, right...) + ")"
}
