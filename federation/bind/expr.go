package bind

import (
	"slices"

	"starcast/federation/bind/nodetree"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

func (x *binding) exprs(list []nodetree.Node) []*expr.Expr {
	bound := make([]*expr.Expr, len(list))
	for i, n := range list {
		bound[i] = x.expr(n)
	}
	return bound
}

// expr binds an expression of the current level. A missing one is nil.
func (x *binding) expr(n nodetree.Node) *expr.Expr {
	if !n.Exists() {
		return nil
	}
	if e, ok := x.bound[n]; ok {
		return e
	}
	if key := x.level.matchKey(n); key != nil {
		return key
	}
	switch n.Tag() {
	case "VAR":
		return x.variable(n)
	case "CONST":
		return x.constant(n)
	case "PARAM":
		return x.param(n)
	case "CASETESTEXPR":
		return x.caseValue
	case "AGGREF":
		return x.aggregate(n)
	case "GROUPINGFUNC":
		return x.grouping(n)
	case "WINDOWFUNC":
		return x.windowCall(n)
	case "SUBLINK":
		return x.sublink(n)
	case "FUNCEXPR":
		return x.call(n)
	case "OPEXPR":
		return x.operation(n, expr.OpOperator)
	case "DISTINCTEXPR":
		return x.operation(n, expr.OpDistinct)
	case "NULLIFEXPR":
		return x.operation(n, expr.OpNullIf)
	case "SCALARARRAYOPEXPR":
		return x.quantified(n)
	case "RELABELTYPE", "COERCEVIAIO", "COERCETODOMAIN", "COLLATEEXPR", "ARRAYCOERCEEXPR":
		return x.coercion(n, x.expr(n.Field("arg")))
	case "BOOLEXPR":
		return x.connective(n)
	case "NULLTEST":
		return x.nullTest(n)
	case "BOOLEANTEST":
		return x.booleanTest(n)
	case "CASEEXPR":
		return x.caseOf(n)
	case "COALESCEEXPR":
		return confine(x.compound(n, expr.OpCoalesce))
	case "MINMAXEXPR":
		e := x.compound(n, []expr.Op{expr.OpGreatest, expr.OpLeast}[n.Int("op")])
		x.collates(e, n.OID("inputcollid"), true)
		return confine(e)
	case "ROWEXPR":
		return x.row(x.exprs(n.List("args")), fieldNames(n), x.typeOf(n))
	case "FIELDSELECT":
		return x.fieldSelect(n)
	case "SQLVALUEFUNCTION":
		return x.valueFunction(n)
	case "JSONCONSTRUCTOREXPR":
		// JSON_ARRAYAGG and its kin are calls of ordinary aggregates.
		if call := n.Field("func"); call.Exists() {
			return cast(x.expr(call), x.typeOf(n))
		}
	}
	return x.opaque(n)
}

func (x *binding) compound(n nodetree.Node, op expr.Op) *expr.Expr {
	return &expr.Expr{Op: op, Type: x.typeOf(n), Args: x.exprs(n.List("args"))}
}

func (x *binding) param(n nodetree.Node) *expr.Expr {
	const external = 0
	i := n.Int("paramid") - 1
	if n.Int("paramkind") != external {
		return ref(x.sublinkOutput[i])
	}
	return cast(x.params[i], x.typeOf(n))
}

// cast converts e to t by an immutable or built-in implicit cast.
func cast(e *expr.Expr, t sqltype.Type) *expr.Expr {
	if e.Type.Equal(t) {
		return e
	}
	if constant := retyped(e, t); constant != nil {
		return constant
	}
	return confine(expr.Cast(e, t))
}

// isCast reports whether a function was called by an explicit or implicit cast.
func isCast(call nodetree.Node) bool {
	format := call.Int("funcformat")
	return format == 1 || format == 2
}

func (x *binding) call(n nodetree.Node) *expr.Expr {
	f, args := x.function(n.OID("funcid")), n.List("args")
	switch {
	case f.Name == "now" || f.Name == "transaction_timestamp":
		return x.now()
	case f.Name == "statement_timestamp":
		return newConst(sqltype.Timestamptz, x.statement.Session.began)
	case isCast(n):
		return x.coercion(n, x.expr(args[0]))
	case f.Schema != "pg_catalog" || f.Name == "pg_typeof" || n.Bool("funcvariadic") ||
		slices.ContainsFunc(args, func(arg nodetree.Node) bool { return arg.Tag() == "NAMEDARGEXPR" }):
		return x.opaque(n)
	}
	e := x.compound(n, expr.OpFunction)
	e.Name, e.Strict, e.Set = f.Name, f.Strict, n.Bool("funcretset")
	x.applies(e, f.OID, n.OID("inputcollid"))
	return confine(e)
}

func (x *binding) now() *expr.Expr { return newConst(sqltype.Timestamptz, x.statement.Session.now) }

// valueFunction binds CURRENT_DATE and its kin.
func (x *binding) valueFunction(n nodetree.Node) *expr.Expr {
	if t := x.typeOf(n); t.OID != sqltype.NameOID {
		return cast(x.now(), t)
	}
	return x.opaque(n)
}

// coercion applies a cast of the tree to a value.
func (x *binding) coercion(n nodetree.Node, value *expr.Expr) *expr.Expr {
	raw := x.rawTypeOf(n)
	if raw.oid != sqltype.RecordOID && n.Tag() == "RELABELTYPE" && x.typeInfo(raw.oid).Kind == "p" {
		return value
	}
	e := cast(value, x.resolve(raw))
	if e == value || e.Op != expr.OpCast {
		return e
	}
	if element := n.Field("elemexpr"); element.Exists() {
		n = element
	}
	if n.Tag() == "FUNCEXPR" {
		e.Reach = max(e.Reach, functionReach(x.function(n.OID("funcid")), e))
	}
	return e
}

func (x *binding) operation(n nodetree.Node, op expr.Op) *expr.Expr {
	operator := x.operator(n.OID("opno"))
	if operator.Schema != "pg_catalog" {
		return x.opaque(n)
	}
	e := x.compound(n, op)
	if op == expr.OpOperator {
		e.Name, e.Strict, e.Set = operator.Name, x.function(operator.Function).Strict, n.Bool("opretset")
	}
	x.applies(e, operator.Function, n.OID("inputcollid"))
	return confine(e)
}

// quantified binds a comparison with ANY or ALL of an array, which IN also is.
func (x *binding) quantified(n nodetree.Node) *expr.Expr {
	args, operator := n.List("args"), x.operator(n.OID("opno"))
	items, ok := x.arrayItems(args[1])
	if !ok || operator.Schema != "pg_catalog" {
		return x.opaque(n)
	}
	e := &expr.Expr{Op: expr.OpAll, Type: sqltype.Bool, Name: operator.Name}
	if n.Bool("useOr") {
		e.Op = expr.OpAny
	}
	if len(items) == 0 {
		return expr.Bool(e.Op == expr.OpAll)
	}
	e.Args = append([]*expr.Expr{x.expr(args[0])}, items...)
	x.applies(e, operator.Function, n.OID("inputcollid"))
	return confine(e)
}

// arrayItems binds the elements of an array, if the statement lists them.
func (x *binding) arrayItems(n nodetree.Node) (items []*expr.Expr, ok bool) {
	switch n.Tag() {
	case "ARRAYEXPR":
		if !n.Bool("multidims") && x.level.matchKey(n) == nil {
			return x.exprs(n.List("elements")), true
		}
	case "CONST", "PARAM":
		raw := x.rawTypeOf(n)
		array := x.expr(n)
		if raw.oid = x.typeInfo(raw.oid).Element; array.Op == expr.OpConst && !array.Null && raw.oid != 0 {
			return elements(x.resolve(raw), array.Value), true
		}
	case "ARRAYCOERCEEXPR":
		items, ok = x.arrayItems(n.Field("arg"))
		defer func(outer *expr.Expr) { x.caseValue = outer }(x.caseValue)
		for i, item := range items {
			x.caseValue = item
			items[i] = x.expr(n.Field("elemexpr"))
		}
	}
	return items, ok
}

func (x *binding) connective(n nodetree.Node) *expr.Expr {
	args := x.exprs(n.List("args"))
	switch n.Name("boolop") {
	case "and":
		return expr.And(args...)
	case "or":
		return expr.Or(args...)
	}
	return expr.Not(args[0])
}

func (x *binding) nullTest(n nodetree.Node) *expr.Expr {
	if n.Bool("argisrow") {
		return x.opaque(n)
	}
	e := confine(expr.IsNull(x.expr(n.Field("arg"))))
	if n.Int("nulltesttype") != 0 {
		return expr.Not(e)
	}
	return e
}

// booleanTest binds IS TRUE, IS FALSE and IS UNKNOWN, each followed in
// PostgreSQL's numbering by its negation.
func (x *binding) booleanTest(n nodetree.Node) *expr.Expr {
	arg, test := x.expr(n.Field("arg")), n.Int("booltesttype")
	e := []*expr.Expr{expr.IsTrue(arg), expr.IsTrue(expr.Not(arg)), expr.IsNull(arg)}[test/2]
	if test%2 == 1 {
		return expr.Not(e)
	}
	return e
}

// maxNestedCaseTests keeps a simple CASE on the value of another from growing
// exponentially when it is written out.
const maxNestedCaseTests = 8

func caseTests(n nodetree.Node) (count int) {
	for s := range n.Structures() {
		if s.Tag() == "CASETESTEXPR" {
			count++
		}
	}
	return count
}

func (x *binding) caseOf(n nodetree.Node) *expr.Expr {
	if value := n.Field("arg"); value.Exists() {
		// Writing the value out in each comparison would evaluate it again.
		if x.volatile(value) || caseTests(value) > maxNestedCaseTests {
			return x.opaque(n)
		}
		defer func(outer *expr.Expr) { x.caseValue = outer }(x.caseValue)
		x.caseValue = x.expr(value)
	}
	e := &expr.Expr{Op: expr.OpCase, Type: x.typeOf(n)}
	for _, when := range n.List("args") {
		e.Args = append(e.Args, x.expr(when.Field("expr")), x.expr(when.Field("result")))
	}
	e.Args = append(e.Args, x.expr(n.Field("defresult")))
	return confine(e)
}

// volatile reports whether evaluating a part of the tree twice may give two results.
func (x *binding) volatile(n nodetree.Node) bool {
	for s := range n.Structures() {
		switch s.Tag() {
		case "FUNCEXPR":
			if x.function(s.OID("funcid")).Volatility == "v" {
				return true
			}
		case "TABLESAMPLECLAUSE":
			return true
		}
	}
	return false
}
