package eval

import (
	"math"

	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// relation is a comparison operator, written with = or < alone.
type relation struct{ ordered, swap, negate bool }

var relations = map[string]relation{
	"=": {}, "<>": {negate: true},
	"<": {ordered: true}, ">=": {ordered: true, negate: true},
	">": {ordered: true, swap: true}, "<=": {ordered: true, swap: true, negate: true},
}

// comparison is a call that can also select rows in the same pass.
type comparison struct {
	*call
	relation
	reduce reducer
}

func (env *Env) comparison(e *expr.Expr) builder {
	r, ok := relations[e.Name]
	if !ok || len(e.Args) != 2 {
		return nil
	}
	reduce := env.reducer(e, e.Args[0].Type, e.Args[1].Type, r.ordered)
	if reduce == nil {
		return nil
	}
	return func(c *compiler) node {
		n := &comparison{relation: r, reduce: reduce}
		n.call = c.call(e, n.compute)
		return n
	}
}

func (n *comparison) operands() (x, y []int64) {
	if x, y = n.reduce(n.in[0], n.in[1], n.n); n.swap {
		return y, x
	}
	return x, y
}

func (n *comparison) compute(c *call) error {
	x, y := n.operands()
	out, negate := c.ints(), bit(n.negate)
	xMask, yMask := maskFor(len(x), c.n), maskFor(len(y), c.n)
	if n.ordered {
		for i := range out {
			out[i] = bit(x[i&xMask] < y[i&yMask]) ^ negate
		}
		return nil
	}
	for i := range out {
		out[i] = bit(x[i&xMask] == y[i&yMask]) ^ negate
	}
	return nil
}

func (n *comparison) choose(f frame, dst []uint32) ([]uint32, error) {
	if err := n.load(f); err != nil {
		return nil, err
	}
	x, y := n.operands()
	dst = vector.Resize(dst, f.n)
	negate := bit(n.negate)
	var kept int64
	switch {
	case len(x) == f.n && len(y) == f.n && n.ordered:
		for i, value := range x {
			dst[kept] = uint32(i)
			kept += bit(value < y[i]) ^ negate
		}
	case len(x) == f.n && len(y) == f.n:
		for i, value := range x {
			dst[kept] = uint32(i)
			kept += bit(value == y[i]) ^ negate
		}
	case len(x) == f.n && n.ordered:
		kept = selectRange(dst, x, y[0], math.MaxInt64, negate^1)
	case len(x) == f.n:
		kept = selectRange(dst, x, y[0], y[0], negate)
	case len(y) == f.n && n.ordered:
		kept = selectRange(dst, y, math.MinInt64, x[0], negate^1)
	case len(y) == f.n:
		kept = selectRange(dst, y, x[0], x[0], negate)
	case n.ordered && x[0] < y[0] != n.negate, !n.ordered && x[0] == y[0] != n.negate:
		kept = int64(len(sequence(dst, f.n)))
	}
	return dropNulls(dst[:kept], n.nulls), nil
}

// selectRange writes the positions of the values from low to high, or with
// negate of the others, and returns their number.
func selectRange(dst []uint32, values []int64, low, high, negate int64) (kept int64) {
	span := uint64(high - low)
	for i, value := range values {
		dst[kept] = uint32(i)
		kept += bit(uint64(value-low) <= span) ^ negate
	}
	return kept
}

// selection returns the kernel for IS DISTINCT FROM, NULLIF, GREATEST or LEAST.
func (env *Env) selection(e *expr.Expr) kernel {
	extreme := e.Op == expr.OpGreatest || e.Op == expr.OpLeast
	reduce := env.reducer(e, e.Args[0].Type, e.Args[len(e.Args)-1].Type, extreme)
	if reduce == nil {
		return nil
	}
	if extreme {
		return extremum(reduce, e.Op == expr.OpLeast)
	}
	return func(c *call) error {
		a, b := c.in[0], c.in[1]
		x, y := reduce(a, b, c.n)
		xMask, yMask := maskFor(len(x), c.n), maskFor(len(y), c.n)
		c.nulls = c.nulls[:0]
		if e.Op == expr.OpDistinct {
			for i := range c.ints() {
				c.out.Ints[i] = bit(a.null(i) != b.null(i) || !a.null(i) && x[i&xMask] != y[i&yMask])
			}
			return nil
		}
		c.copyOut(a)
		for i := range c.n {
			if a.null(i) || !b.null(i) && x[i&xMask] == y[i&yMask] {
				c.setNull(i)
			}
		}
		return nil
	}
}

// copyOut makes the result a copy of in.
func (c *call) copyOut(in operand) {
	if in.mask == 0 {
		c.out.Repeat(in.Vector, 0, c.n)
	} else {
		c.out.Append(in.Vector)
	}
}

// extremum ignores NULLs, and keeps the first of equal values.
func extremum(reduce reducer, least bool) kernel {
	var m merger
	return func(c *call) error {
		best := c.in[0]
		for _, next := range c.in[1:] {
			x, y := reduce(best, next, c.n)
			if least {
				x, y = y, x
			}
			xMask, yMask := maskFor(len(x), c.n), maskFor(len(y), c.n)
			m.reset(c.n)
			m.add(best.Vector, nil)
			m.add(next.Vector, []uint32{})
			start := best.Len()
			for i := range c.n {
				if best.null(i) || !next.null(i) && x[i&xMask] < y[i&yMask] {
					m.index[i] = uint32(start + i&next.mask)
				}
			}
			best = operand{m.finish(), -1}
		}
		c.copyOut(best)
		c.nulls = append(c.nulls[:0], c.out.Nulls...)
		return nil
	}
}
