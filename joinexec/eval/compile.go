package eval

import (
	"cmp"
	"slices"

	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// compiler turns expressions into nodes. It keeps its first error.
type compiler struct {
	env   *Env
	slots map[expr.ColumnID]int
	// perCode is set below a node that already computes once per Dict code.
	perCode bool
	err     error
}

func (c *compiler) compile(e *expr.Expr) node {
	switch e.Op {
	case expr.OpColumn:
		return &column{slot: c.slots[e.Column]}
	case expr.OpConst:
		return &scalar{value: c.constants(e)}
	}
	if isRelabel(e) {
		return c.compile(e.Args[0])
	}
	switch inputs := firstColumns(e, maxColumns+1); {
	case len(inputs) == 0:
		return &scalar{source: c.operation(e)}
	case c.perCode, len(inputs) > maxColumns, len(inputs) > 1 && !isCostly(e):
		return c.operation(e)
	default:
		// Below several columns, each may still be worth a table of its own.
		c.perCode = len(inputs) == 1
		defer func() { c.perCode = false }()
		return c.newPerCode(e, inputs)
	}
}

// firstColumns returns up to n of the columns that e reads.
func firstColumns(e *expr.Expr, n int) (columns []expr.Column) {
	e.Contains(func(x *expr.Expr) bool {
		if x.Op == expr.OpColumn && !slices.ContainsFunc(columns, func(c expr.Column) bool { return c.ID == x.Column }) {
			columns = append(columns, expr.Column{ID: x.Column, Type: x.Type})
		}
		return len(columns) == n
	})
	return columns
}

func (c *compiler) constants(list ...*expr.Expr) *vector.Vector {
	v, err := constants(list...)
	c.err = cmp.Or(c.err, err)
	return v
}

func (c *compiler) all(list []*expr.Expr) []node {
	nodes := make([]node, len(list))
	for i, e := range list {
		nodes[i] = c.compile(e)
	}
	return nodes
}

func (c *compiler) operation(e *expr.Expr) node {
	if build := c.env.native(e); build != nil {
		return build(c)
	}
	if e.Op == expr.OpIntrinsic {
		c.err = cmp.Or(c.err, error(sqlerr.New(sqlerr.InternalError, "unknown intrinsic %q", e.Name)))
	}
	shipped, inputs := c.env.cut(e)
	return &foreign{inputs: c.all(inputs), remote: c.env.newRemote(shipped)}
}

// builder makes the node for one expression.
type builder func(*compiler) node

// native returns how to compute the top node of e in Go, or nil if it cannot be.
func (env *Env) native(e *expr.Expr) builder {
	switch {
	case e.Op == expr.OpColumn || e.Op == expr.OpConst || isRelabel(e):
		return func(c *compiler) node { return c.compile(e) }
	case slices.ContainsFunc(e.Args, stuck):
		return nil
	}
	switch e.Op {
	case expr.OpAnd, expr.OpOr:
		return func(c *compiler) node { return &connective{args: c.all(e.Args), decisive: bit(e.Op == expr.OpOr)} }
	case expr.OpCase:
		return func(c *compiler) node { return c.conditional(e) }
	case expr.OpCoalesce:
		return func(c *compiler) node { return &coalesce{args: c.all(e.Args)} }
	case expr.OpIsNull:
		return func(c *compiler) node { return &nullTest{arg: c.compile(e.Args[0])} }
	case expr.OpAny, expr.OpAll:
		return env.list(e)
	case expr.OpOperator:
		if build := env.comparison(e); build != nil {
			return build
		}
	}
	if same := rephrase(e); same != nil {
		return env.native(same)
	}
	if k := env.kernel(e); k != nil {
		return func(c *compiler) node { return c.call(e, k) }
	}
	return nil
}

// stuck reports whether e's values cannot pass to or from the companion, so
// that e must go there together with its parent.
func stuck(e *expr.Expr) bool {
	const recordArrayOID = 2287
	return e.Op != expr.OpColumn && (e.Op == expr.OpRow || e.Type.OID == sqltype.RecordOID ||
		e.Type.OID == recordArrayOID || e.Type.User != nil && e.Type.User.Local)
}

// rephrase returns an equivalent of e that has a kernel, or nil.
func rephrase(e *expr.Expr) *expr.Expr {
	if e.Op != expr.OpOperator || len(e.Args) != 2 {
		return nil
	}
	a, b, same := e.Args[0], e.Args[1], *e
	switch {
	case e.Name == "+" && isMoment(b.Type) && (a.Type.IsInteger() || a.Type.OID == sqltype.IntervalOID):
		same.Args = []*expr.Expr{b, a}
	case e.Name == "||" && e.Type.OID == sqltype.TextOID && (a.Type.OID != sqltype.TextOID || b.Type.OID != sqltype.TextOID):
		same.Args = []*expr.Expr{expr.Cast(a, sqltype.Text), expr.Cast(b, sqltype.Text)}
	default:
		return nil
	}
	return &same
}

// kernel finds the kernel for the top node of e, or nil.
func (env *Env) kernel(e *expr.Expr) kernel {
	switch e.Op {
	case expr.OpNot:
		return mapInts(func(x int64) (int64, bool) { return x ^ 1, true })
	case expr.OpIsTrue:
		return isTrue
	case expr.OpDistinct, expr.OpNullIf, expr.OpGreatest, expr.OpLeast:
		return env.selection(e)
	case expr.OpCast:
		return env.cast(e.Args[0].Type, e.Type)
	case expr.OpIntrinsic:
		return variance(e)
	case expr.OpOperator, expr.OpFunction:
		for _, family := range [...]func(*expr.Expr) kernel{
			integerKernel, floatKernel, numericKernel, env.timeKernel, env.textKernel,
		} {
			if k := family(e); k != nil {
				return k
			}
		}
	}
	return nil
}

// signature spells a call as its name and a letter for each argument's type,
// as in "substr(sii)".
func signature(e *expr.Expr) string {
	s := append([]byte(e.Name), '(')
	for _, arg := range e.Args {
		s = append(s, class(arg.Type))
	}
	return string(append(s, ')'))
}

// class gives one letter to the types that kernels treat alike.
func class(t sqltype.Type) byte {
	switch {
	case t.Loose:
		return '?'
	case t.IsEnum():
		return 'e'
	case t.IsInteger():
		return 'i'
	case t.IsFloat():
		return 'f'
	}
	return cmp.Or(classes[t.OID], '?')
}

var classes = map[uint32]byte{
	sqltype.BoolOID: 'b', sqltype.OIDOID: 'o', sqltype.NumericOID: 'n',
	sqltype.TextOID: 's', sqltype.VarcharOID: 's', sqltype.NameOID: 's', sqltype.BPCharOID: 'c',
	sqltype.ByteaOID: 'y', sqltype.UUIDOID: 'u',
	sqltype.DateOID: 'd', sqltype.TimeOID: 'h', sqltype.TimestampOID: 't', sqltype.TimestamptzOID: 'z',
	sqltype.IntervalOID: 'v',
}
