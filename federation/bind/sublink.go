package bind

import (
	"starcast/federation/bind/nodetree"
	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// PostgreSQL's SubLinkType.
const (
	existsLink = iota
	allLink
	anyLink
	rowCompareLink
	scalarLink
	_
	arrayLink
)

var subqueryKinds = map[int]logical.SubqueryKind{
	existsLink: logical.Exists, allLink: logical.All, anyLink: logical.Any,
	rowCompareLink: logical.RowCompare, scalarLink: logical.Scalar, arrayLink: logical.Array,
}

func (x *binding) sublink(n nodetree.Node) *expr.Expr {
	s := &logical.Subquery{Kind: subqueryKinds[n.Int("subLinkType")]}
	e := &expr.Expr{Op: expr.OpSubquery, Type: x.typeOf(n)}
	s.Root, s.Output = x.selectIn(x.level, n.Field("subselect"))
	if test := n.Field("testexpr"); test.Exists() {
		left := leftOperands(test)
		e.Args = x.exprs(left)
		for i, operand := range left {
			s.Left = append(s.Left, x.query.NewColumn("", e.Args[i].Type))
			x.bound[operand] = ref(s.Left[i])
			defer delete(x.bound, operand)
		}
		x.sublinkOutput = s.Output
		s.Test = x.expr(test)
	}
	if x.volatile(n.Field("subselect")) {
		e.Reach = expr.Volatile
	} else if isLocal(e.Type) {
		e.Reach = expr.Session
	}
	e.Subquery = len(x.query.Subqueries)
	x.query.Subqueries = append(x.query.Subqueries, s)
	return e
}

// leftOperands finds the values that a subquery's test compares its rows with.
func leftOperands(test nodetree.Node) (left []nodetree.Node) {
	switch test.Tag() {
	case "ROWCOMPAREEXPR":
		return test.List("largs")
	case "BOOLEXPR":
		for _, part := range test.List("args") {
			left = append(left, leftOperands(part)...)
		}
		return left
	}
	return test.List("args")[:1]
}
