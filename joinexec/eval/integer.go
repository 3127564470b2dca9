package eval

import (
	"math"
	"math/bits"

	"starcast/internal/numeric"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// The loops below wrap around instead of testing each result. They return a
// number of bits w such that no true result exceeds 2^w in magnitude, which
// nearly always proves that the whole batch is right. An operand has as many
// values as out, or one.

// spread has as many significant bits as the magnitude of x, near enough.
func spread(x int64) uint64 { return uint64(x ^ x>>63) }

// multiply sets out to a * b.
func multiply(out, a, b []int64) (width int) {
	if len(a) != len(out) {
		a, b = b, a
	}
	var aBits, bBits uint64
	if len(b) == len(out) {
		a = a[:len(out)]
		for i, y := range b {
			out[i] = a[i] * y
			aBits |= spread(a[i])
			bBits |= spread(y)
		}
	} else {
		y, mask := b[0], maskFor(len(a), len(out))
		bBits = spread(y)
		for i := range out {
			x := a[i&mask]
			out[i] = x * y
			aBits |= spread(x)
		}
	}
	return bits.Len64(aBits) + bits.Len64(bBits)
}

// combine sets out to a*aFactor + b*bFactor.
func combine(out, a, b []int64, aFactor, bFactor int64) (width int) {
	if len(a) != len(out) {
		a, b, aFactor, bFactor = b, a, bFactor, aFactor
	}
	var aBits, bBits uint64
	if len(b) == len(out) {
		a = a[:len(out)]
		for i, y := range b {
			out[i] = a[i]*aFactor + y*bFactor
			aBits |= spread(a[i])
			bBits |= spread(y)
		}
	} else {
		y, mask := b[0]*bFactor, maskFor(len(a), len(out))
		bBits = spread(b[0])
		for i := range out {
			x := a[i&mask]
			out[i] = x*aFactor + y
			aBits |= spread(x)
		}
	}
	return 1 + max(bits.Len64(aBits)+bits.Len64(numeric.Magnitude(aFactor)-1),
		bits.Len64(bBits)+bits.Len64(numeric.Magnitude(bFactor)-1))
}

func addInt64(x, y int64) (int64, bool) { return x + y, (x^(x+y))&(y^(x+y)) >= 0 }
func subInt64(x, y int64) (int64, bool) { return x - y, (x^y)&(x^(x-y)) >= 0 }

// intRange is the range of an integer type.
type intRange struct {
	bits int // without the sign
	name string
}

func rangeOf(t sqltype.Type) intRange {
	switch t.OID {
	case sqltype.Int2OID:
		return intRange{15, "smallint"}
	case sqltype.Int4OID:
		return intRange{31, "integer"}
	}
	return intRange{63, "bigint"}
}

func (r intRange) holds(x int64) bool { return spread(x)>>r.bits == 0 }

func (r intRange) exceeded() error {
	return sqlerr.New(sqlerr.NumericValueOutOfRange, "%s out of range", r.name)
}

func integerKernel(e *expr.Expr) kernel {
	r := rangeOf(e.Type)
	switch signature(e) {
	case "+(ii)":
		return r.binary(func(out, a, b []int64) int { return combine(out, a, b, 1, 1) }, addInt64)
	case "-(ii)":
		return r.binary(func(out, a, b []int64) int { return combine(out, a, b, 1, -1) }, subInt64)
	case "*(ii)":
		return r.binary(multiply, numeric.MulInt64)
	case "/(ii)":
		return r.divide(false)
	case "%(ii)", "mod(ii)":
		return r.divide(true)
	case "-(i)":
		return r.unary(func(x int64) (int64, bool) { return subInt64(0, x) })
	case "abs(i)", "@(i)":
		return r.unary(func(x int64) (int64, bool) { return max(x, -x), x != math.MinInt64 })
	case "&(ii)":
		return intRows(func(in []operand, i int) (int64, bool) { return in[0].int(i) & in[1].int(i), true })
	case "|(ii)":
		return intRows(func(in []operand, i int) (int64, bool) { return in[0].int(i) | in[1].int(i), true })
	}
	return nil
}

// binary runs a wrapping loop, and checks each row only if that leaves doubt.
func (r intRange) binary(wrapping func(out, a, b []int64) int, exact func(x, y int64) (int64, bool)) kernel {
	return func(c *call) error {
		a, b := c.in[0], c.in[1]
		if wrapping(c.ints(), a.Ints, b.Ints) < r.bits {
			return nil
		}
		for i := range c.n {
			if x, ok := exact(a.int(i), b.int(i)); (!ok || !r.holds(x)) && !c.null(i) {
				return r.exceeded()
			}
		}
		return nil
	}
}

func (r intRange) unary(exact func(x int64) (int64, bool)) kernel {
	return func(c *call) error {
		in, out := c.in[0], c.ints()
		for i := range out {
			x, ok := exact(in.int(i))
			if out[i] = x; (!ok || !r.holds(x)) && !c.null(i) {
				return r.exceeded()
			}
		}
		return nil
	}
}

func (r intRange) divide(remainder bool) kernel {
	return func(c *call) error {
		a, b, out := c.in[0], c.in[1], c.ints()
		for i := range out {
			switch x, y := a.int(i), b.int(i); {
			case c.null(i):
			case y == 0:
				return divisionByZero()
			case remainder:
				out[i] = x % y
			case y == -1 && x == -1<<r.bits:
				return r.exceeded()
			default:
				out[i] = x / y
			}
		}
		return nil
	}
}
