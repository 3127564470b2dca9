package eval

import (
	"context"
	"slices"

	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// Foreign returns the largest parts of e that go to the companion under the
// default settings and a linguistic default collation.
func Foreign(e *expr.Expr) []*expr.Expr {
	return (&Env{Settings: sqltype.DefaultSettings}).Foreign(e)
}

// Foreign returns the largest parts of e that go to the companion.
func (env *Env) Foreign(e *expr.Expr) (parts []*expr.Expr) {
	below := e.Args
	if env.native(e) == nil {
		parts = append(parts, e)
		_, below = env.cut(e)
	}
	for _, arg := range below {
		parts = append(parts, env.Foreign(arg)...)
	}
	return parts
}

// CanFail reports whether some row might make e raise an error. If not, e may
// be evaluated for rows that the query would never have given it.
func CanFail(e *expr.Expr) bool { return e.Contains(func(x *expr.Expr) bool { return !harmless(x) }) }

// harmless reports whether the top node of e is known never to fail.
func harmless(e *expr.Expr) bool {
	switch e.Op {
	case expr.OpColumn, expr.OpConst, expr.OpAnd, expr.OpOr, expr.OpNot, expr.OpIsNull, expr.OpIsTrue,
		expr.OpCase, expr.OpCoalesce, expr.OpRow:
		return true
	case expr.OpDistinct, expr.OpNullIf, expr.OpGreatest, expr.OpLeast:
		return allKnown(e.Args)
	case expr.OpCast:
		return harmlessCast(e)
	case expr.OpOperator, expr.OpAny, expr.OpAll:
		if _, ok := relations[e.Name]; ok {
			return allKnown(e.Args)
		}
		if _, ok := likeOperators[e.Name]; ok {
			return allKnown(e.Args) && !slices.ContainsFunc(e.Args[1:], func(pattern *expr.Expr) bool {
				return pattern.Op != expr.OpConst || !new(likePattern).parse(pattern.Value)
			})
		}
	}
	return (e.Op == expr.OpOperator || e.Op == expr.OpFunction) && slices.Contains(harmlessCalls, signature(e))
}

var harmlessCalls = []string{
	"||(ss)", "upper(s)", "lower(s)", "length(s)", "length(c)", "char_length(s)", "left(si)", "right(si)",
	"btrim(s)", "ltrim(s)", "rtrim(s)", "strpos(ss)", "starts_with(ss)", "md5(s)", "abs(n)", "abs(f)",
}

func allKnown(list []*expr.Expr) bool {
	return !slices.ContainsFunc(list, func(e *expr.Expr) bool { return class(e.Type) == '?' })
}

func harmlessCast(e *expr.Expr) bool {
	from, to := e.Args[0].Type, e.Type
	return isRelabel(e) || to.User == nil && (to.IsText() && class(from) != '?' ||
		from.IsInteger() && (to.IsFloat() || to.OID == sqltype.NumericOID && to.Mod < 0))
}

// Fold replaces the parts of e that read no column by their values, and drops
// what constants keep AND, OR, CASE and COALESCE from reaching. As in
// PostgreSQL's planner, an error in any other constant part is an error. Parts
// with a Reach above expr.Peers, or a type that codec cannot spell, are kept.
func Fold(ctx context.Context, env *Env, e *expr.Expr) (*expr.Expr, error) {
	f := folder{ctx: ctx, env: env}
	e = f.fold(e)
	return e, f.err
}

// folder keeps its first error, and computes nothing after it.
type folder struct {
	ctx context.Context
	env *Env
	err error
}

func (f *folder) fold(e *expr.Expr) *expr.Expr {
	if f.err != nil || e.Op == expr.OpConst {
		return e
	}
	variable := e.Contains(func(x *expr.Expr) bool { return x.Op == expr.OpColumn || sessionBound(x) })
	if !variable && !stuck(e) && codec.CanSpell(e.Type) {
		return f.compute(e)
	}
	switch e.Op {
	case expr.OpAnd, expr.OpOr:
		return f.connective(e)
	case expr.OpCase:
		return f.conditional(e)
	case expr.OpCoalesce:
		return f.coalesce(e)
	}
	return e.MapArgs(f.fold)
}

func (f *folder) compute(e *expr.Expr) *expr.Expr {
	var p *Program
	var v *vector.Vector
	if p, f.err = Compile(f.env, e); f.err != nil {
		return e
	}
	if v, f.err = p.Eval(f.ctx, &vector.Batch{Rows: 1}); f.err != nil {
		return e
	}
	if v.IsNull(0) {
		return expr.Null(e.Type)
	}
	return expr.Const(e.Type, codec.Binary([]byte{}, v, e.Type, 0))
}

func isBool(e *expr.Expr, value bool) bool { return e.Equal(expr.Bool(value)) }

func (f *folder) connective(e *expr.Expr) *expr.Expr {
	var args []*expr.Expr
	decisive := e.Op == expr.OpOr
	for _, arg := range e.Args {
		if arg = f.fold(arg); isBool(arg, decisive) {
			return arg
		} else if !isBool(arg, !decisive) {
			args = append(args, arg)
		}
	}
	if decisive {
		return expr.Or(args...)
	}
	return expr.And(args...)
}

func (f *folder) conditional(e *expr.Expr) *expr.Expr {
	var args []*expr.Expr
	otherwise := e.Args[len(e.Args)-1]
	for i := 0; i+1 < len(e.Args); i += 2 {
		condition := f.fold(e.Args[i])
		if isBool(condition, true) {
			otherwise = e.Args[i+1]
			break
		}
		if condition.Op != expr.OpConst {
			args = append(args, condition, f.fold(e.Args[i+1]))
		}
	}
	return withArgs(e, append(args, f.fold(otherwise)))
}

func (f *folder) coalesce(e *expr.Expr) *expr.Expr {
	var args []*expr.Expr
	for i, arg := range e.Args {
		if arg = f.fold(arg); !arg.Null || i == len(e.Args)-1 {
			args = append(args, arg)
		}
		if arg.Op == expr.OpConst && !arg.Null {
			break
		}
	}
	return withArgs(e, args)
}

// withArgs returns a CASE or COALESCE with the arguments that remain of it.
func withArgs(e *expr.Expr, args []*expr.Expr) *expr.Expr {
	if len(args) == 1 {
		return expr.Cast(args[0], e.Type)
	}
	same := *e
	same.Args = args
	return &same
}
