package rewrite

import (
	"strings"

	"starcast/federation/logical"
	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// placeholderName marks a value that the planner does not compute.
const placeholderName = "placeholder"

// Placeholder returns an expression that prints as text and is never evaluated.
func Placeholder(text string, t sqltype.Type) *expr.Expr {
	return &expr.Expr{Op: expr.OpOpaque, Type: t, Name: placeholderName, Parts: []string{text}}
}

// fold replaces constant expressions by their values, and plans that can have
// no rows by empty ones.
func (r *rewriter) fold(n logical.Node) logical.Node {
	for _, input := range n.Inputs() {
		*input = r.fold(*input)
	}
	join, _ := n.(*logical.Join)
	for _, e := range n.Exprs() {
		if join != nil && join.NullAware {
			// Its condition must remain an equality.
			*e = (*e).MapArgs(r.simplify)
		} else {
			*e = r.simplify(*e)
		}
	}
	// Only the subqueries that are still read, since the others may fail.
	for _, sub := range r.q.Nested(n) {
		sub.Root = r.fold(sub.Root)
	}
	return r.dropEmpty(n)
}

// hasLiteral reports whether constants of a type can be written as SQL.
func hasLiteral(t sqltype.Type) bool {
	return logical.Travels(t) && codec.CanSpell(t)
}

func isConstant(e *expr.Expr) bool {
	return movable(e) && !e.Contains(func(x *expr.Expr) bool { return x.Op == expr.OpColumn || x.Name == placeholderName })
}

// simplify works from left to right and leaves the arms that it drops alone, so
// that a constant fails only where PostgreSQL's planner would evaluate it.
func (r *rewriter) simplify(e *expr.Expr) *expr.Expr {
	switch e.Op {
	case expr.OpConst, expr.OpColumn:
		return e
	case expr.OpSubquery:
		if value := r.initPlan(e); value != e {
			return r.simplify(value)
		}
	case expr.OpAnd, expr.OpOr:
		return r.simplifyConnective(e)
	case expr.OpCase:
		return r.simplifyCase(e)
	case expr.OpCoalesce:
		if !isConstant(e) {
			return r.simplifyCoalesce(e)
		}
	}
	if !isConstant(e) || !hasLiteral(e.Type) {
		e = e.MapArgs(r.simplify)
	}
	if r.err == nil && hasLiteral(e.Type) && isConstant(e) {
		return r.constant(e)
	}
	if e.Op == expr.OpNot && e.Args[0].Op == expr.OpNot {
		return e.Args[0].Args[0]
	}
	for _, arg := range e.Args {
		if e.Strict && arg.Null && logical.Travels(e.Type) && !returnsSet(e) && propagatesNull(e) {
			return expr.Null(e.Type)
		}
	}
	return e
}

// constant returns the value of e. PostgreSQL's planner does not know the values
// of subqueries, so what they make fail does so only when a row reaches it.
func (r *rewriter) constant(e *expr.Expr) *expr.Expr {
	const dataException = "22"
	value, err := r.eval.Constant(e)
	switch {
	case err == nil:
		return value
	case r.late && e.MaxReach() <= expr.Peers && strings.HasPrefix(sqlerr.From(err).Code, dataException):
		return postponed(e)
	}
	r.err = err
	return e
}

func (r *rewriter) simplifyConnective(e *expr.Expr) *expr.Expr {
	decisive := e.Op == expr.OpOr
	var args []*expr.Expr
	for _, arg := range e.Args {
		switch arg = r.simplify(arg); {
		case arg.Is(decisive):
			return arg
		case arg.Op == e.Op:
			args = append(args, arg.Args...)
		case !arg.Is(!decisive):
			args = append(args, arg)
		}
	}
	if decisive {
		return expr.Or(args...)
	}
	return expr.And(args...)
}

func (r *rewriter) simplifyCoalesce(e *expr.Expr) *expr.Expr {
	simpler := *e
	simpler.Args = nil
	for _, arg := range e.Args {
		arg = r.simplify(arg)
		if simpler.Args = append(simpler.Args, arg); arg.Op == expr.OpConst && !arg.Null {
			break
		}
	}
	if len(simpler.Args) == 1 {
		return r.simplify(expr.Cast(simpler.Args[0], e.Type))
	}
	return &simpler
}

func (r *rewriter) simplifyCase(e *expr.Expr) *expr.Expr {
	var args []*expr.Expr
	last := e.Args[len(e.Args)-1]
	for i := 0; i+1 < len(e.Args); i += 2 {
		condition := r.simplify(e.Args[i])
		if condition.Is(true) {
			last = e.Args[i+1]
			break
		}
		if condition.Op != expr.OpConst {
			args = append(args, condition, r.simplify(e.Args[i+1]))
		}
	}
	if len(args) == 0 {
		return r.simplify(expr.Cast(last, e.Type))
	}
	simpler := *e
	simpler.Args = append(simpler.Args[:0:0], args...)
	simpler.Args = append(simpler.Args, r.simplify(last))
	return &simpler
}
