package eval

import (
	"slices"

	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// list compiles ANY or ALL of a list: IN and NOT IN of constants as a set, and
// the rest as the operators that they stand for.
func (env *Env) list(e *expr.Expr) builder {
	left, items := e.Args[0], e.Args[1:]
	isIn := e.Op == expr.OpAny && e.Name == "="
	isNotIn := e.Op == expr.OpAll && e.Name == "<>"
	alike := !slices.ContainsFunc(items, func(item *expr.Expr) bool { return class(item.Type) != class(left.Type) })
	if (isIn || isNotIn) && len(items) > 1 && alike && allConstant(items) && Hashable(left.Type) {
		return func(c *compiler) node {
			test := *e
			test.Args = e.Args[:1]
			members := c.constants(items...)
			if members == nil {
				return nil
			}
			return c.call(&test, membership(NewKey(left.Type), members, isNotIn))
		}
	}
	expanded := &expr.Expr{Op: expr.OpAnd, Type: e.Type}
	if e.Op == expr.OpAny {
		expanded.Op = expr.OpOr
	}
	for _, item := range items {
		test := *e
		test.Op, test.Args = expr.OpOperator, []*expr.Expr{left, item}
		if env.native(&test) == nil {
			return nil
		}
		expanded.Args = append(expanded.Args, &test)
	}
	if len(items) == 0 {
		return env.native(expr.Bool(e.Op == expr.OpAll))
	}
	return env.native(expanded)
}

func membership(key *Key, members *vector.Vector, negate bool) kernel {
	hasNull := slices.Contains(members.Nulls, true)
	members = key.Canonical(members)
	var find func(out []int64, in operand)
	if members.Kind == vector.Bytes {
		find = byteSet(members)
	} else {
		find = intSet(members)
	}
	return func(c *call) error {
		out := c.ints()
		find(out, operand{key.Canonical(c.in[0].Vector), c.in[0].mask})
		for i := 0; hasNull && i < len(out); i++ {
			if out[i] == 0 {
				c.setNull(i)
			}
		}
		for i := 0; negate && i < len(out); i++ {
			out[i] ^= 1
		}
		return nil
	}
}

func byteSet(members *vector.Vector) func(out []int64, in operand) {
	set := make(map[string]int64, members.Len())
	for i := range members.Len() {
		if !members.IsNull(i) {
			set[string(members.At(i))] = 1
		}
	}
	return func(out []int64, in operand) {
		for i := range out {
			out[i] = set[string(in.bytes(i))]
		}
	}
}

// maxBitmapSpan keeps a set's bitmap within the second-level cache.
const maxBitmapSpan = 1 << 20

func intSet(members *vector.Vector) func(out []int64, in operand) {
	var values []int64
	for i, value := range members.Ints {
		if !members.IsNull(i) {
			values = append(values, value)
		}
	}
	if len(values) > 0 && uint64(slices.Max(values)-slices.Min(values)) < maxBitmapSpan {
		low := slices.Min(values)
		end := uint64(slices.Max(values)-low) + 1
		bitmap := make([]int64, end/64+1)
		for _, value := range values {
			bitmap[(value-low)/64] |= 1 << ((value - low) % 64)
		}
		return func(out []int64, in operand) {
			for i := range out {
				at := uint64(in.int(i) - low)
				inside := bit(at < end)
				out[i] = bitmap[at/64*uint64(inside)] >> (at % 64) & inside
			}
		}
	}
	set := make(map[int64]int64, len(values))
	for _, value := range values {
		set[value] = 1
	}
	return func(out []int64, in operand) {
		for i := range out {
			out[i] = set[in.int(i)]
		}
	}
}
