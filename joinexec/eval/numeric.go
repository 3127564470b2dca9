package eval

import (
	"math"

	"starcast/internal/numeric"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// scaledAt returns a row of a flat numeric vector in machine words, if it fits.
func scaledAt(v *vector.Vector, i int) (value int64, scale uint8, ok bool) {
	if v.Kind == vector.Bytes {
		return numeric.DecodeScaled(v.At(i))
	}
	value, scale = v.ScaledAt(i)
	return value, scale, true
}

// binaryAt returns a row of a flat numeric vector in binary format.
func binaryAt(v *vector.Vector, i int, scratch *[]byte) []byte {
	if v.Kind == vector.Bytes {
		return v.At(i)
	}
	value, scale := v.ScaledAt(i)
	*scratch = numeric.AppendScaled((*scratch)[:0], value, scale)
	return *scratch
}

func (o operand) number(i int) numeric.Number { return o.NumberAt(i & o.mask) }

// scale returns the digits that row i of an Ints operand prints after the point.
func (o operand) scale(i int) uint8 {
	if len(o.Scales) == 0 {
		return o.Scale
	}
	return min(o.Scales[i&o.mask], o.Scale)
}

func numericKernel(e *expr.Expr) kernel {
	switch signature(e) {
	case "+(nn)":
		return numericSum(1, numeric.Add)
	case "-(nn)":
		return numericSum(-1, numeric.Sub)
	case "*(nn)":
		return numericProduct()
	case "/(nn)":
		var quotient []byte
		return numericBinary(numeric.Div, func(out *vector.Vector, x, y scaled) (ok bool) {
			if quotient, ok = numeric.AppendQuotient(quotient[:0], x.value, x.scale, y.value, y.scale); ok {
				out.AppendNumeric(quotient)
			}
			return ok
		})
	case "%(nn)", "mod(nn)":
		return numericBinary(numeric.Mod, aligned(func(x, y int64) (int64, bool) {
			if y == 0 {
				return 0, false
			}
			return x % y, true
		}))
	case "-(n)":
		return numericSigned(func(int) bool { return true })
	case "abs(n)", "@(n)":
		return numericSigned(func(sign int) bool { return sign < 0 })
	case "sign(n)":
		return numericRows(numericSign)
	case "round(n)", "round(ni)":
		return numericRound(numeric.HalfAway)
	case "trunc(n)", "trunc(ni)":
		return numericRound(numeric.TowardZero)
	case "floor(n)":
		return numericRound(numeric.Floor)
	case "ceil(n)", "ceiling(n)":
		return numericRound(numeric.Ceiling)
	}
	return nil
}

// scaled is value / 10^scale.
type scaled struct {
	value int64
	scale uint8
}

// wordOperation appends its result to out, or returns false if it does not fit
// machine words.
type wordOperation func(out *vector.Vector, x, y scaled) bool

// numericBinary computes row by row: in machine words if it can, else exactly.
func numericBinary(exact func(a, b numeric.Number) (numeric.Number, error), words wordOperation) kernel {
	return numericRows(func(c *call, i int) error {
		a, b := c.in[0], c.in[1]
		x, xScale, xOK := scaledAt(a.Vector, i&a.mask)
		y, yScale, yOK := scaledAt(b.Vector, i&b.mask)
		if xOK && yOK && words(&c.out, scaled{x, xScale}, scaled{y, yScale}) {
			return nil
		}
		n, err := exact(a.number(i), b.number(i))
		c.out.AppendNumber(n)
		return err
	})
}

// aligned applies f to operands at the larger of their scales.
func aligned(f func(x, y int64) (int64, bool)) wordOperation {
	return func(out *vector.Vector, a, b scaled) bool {
		scale := max(a.scale, b.scale)
		x, xOK := numeric.MulInt64(a.value, numeric.Pow10[scale-a.scale])
		y, yOK := numeric.MulInt64(b.value, numeric.Pow10[scale-b.scale])
		z, ok := f(x, y)
		if ok = ok && xOK && yOK; ok {
			out.AppendScaled(z, scale)
		}
		return ok
	}
}

// setScales gives a result computed from whole Ints vectors its display scales.
func (c *call) setScales(join func(a, b uint8) uint8) {
	a, b := c.in[0], c.in[1]
	if c.out.Scale = join(a.Scale, b.Scale); len(a.Scales)+len(b.Scales) > 0 {
		c.out.Scales = vector.Resize(c.out.Scales, c.n)
		for i := range c.out.Scales {
			c.out.Scales[i] = join(a.scale(i), b.scale(i))
		}
	}
}

func numericSum(sign int64, exact func(a, b numeric.Number) (numeric.Number, error)) kernel {
	words := addInt64
	if sign < 0 {
		words = subInt64
	}
	byRow := numericBinary(exact, aligned(words))
	return func(c *call) error {
		a, b := c.in[0], c.in[1]
		scale := max(a.Scale, b.Scale)
		if a.Kind != vector.Ints || b.Kind != vector.Ints ||
			combine(c.ints(), a.Ints, b.Ints, numeric.Pow10[scale-a.Scale], sign*numeric.Pow10[scale-b.Scale]) >= 63 {
			return byRow(c)
		}
		c.setScales(func(a, b uint8) uint8 { return max(a, b) })
		return nil
	}
}

func numericProduct() kernel {
	byRow := numericBinary(numeric.Mul, func(out *vector.Vector, x, y scaled) bool {
		z, ok := numeric.MulInt64(x.value, y.value)
		if ok = ok && x.scale+y.scale <= numeric.MaxScale; ok {
			out.AppendScaled(z, x.scale+y.scale)
		}
		return ok
	})
	return func(c *call) error {
		a, b := c.in[0], c.in[1]
		if a.Kind != vector.Ints || b.Kind != vector.Ints || a.Scale+b.Scale > numeric.MaxScale ||
			multiply(c.ints(), a.Ints, b.Ints) >= 63 {
			return byRow(c)
		}
		c.setScales(func(a, b uint8) uint8 { return a + b })
		return nil
	}
}

// numericSigned negates the values whose sign passes flip.
func numericSigned(flip func(sign int) bool) kernel {
	return numericRows(func(c *call, i int) error {
		in := c.in[0]
		if x, scale, ok := scaledAt(in.Vector, i&in.mask); ok && x != math.MinInt64 {
			c.out.AppendScaled(x*(1-2*bit(flip(int(x>>63)))), scale)
		} else if n := in.number(i); flip(n.Sign()) {
			c.out.AppendNumber(n.Neg())
		} else {
			c.out.AppendNumber(n)
		}
		return nil
	})
}

func numericSign(c *call, i int) error {
	in := c.in[0]
	if x, _, ok := scaledAt(in.Vector, i&in.mask); ok {
		c.out.AppendScaled(bit(x > 0)-bit(x < 0), 0)
	} else if n := in.number(i); n.Class() == numeric.NaN {
		c.out.AppendNumber(n)
	} else {
		c.out.AppendScaled(int64(n.Sign()), 0)
	}
	return nil
}

// roundScaled returns a row of a flat numeric vector at another scale, if both
// fit machine words.
func roundScaled(v *vector.Vector, i int, to int64, mode numeric.Rounding) (int64, bool) {
	x, scale, ok := scaledAt(v, i)
	if !ok || to < 0 || to > numeric.MaxScale {
		return 0, false
	}
	if to >= int64(scale) {
		return numeric.MulInt64(x, numeric.Pow10[to-int64(scale)])
	}
	unit := numeric.Pow10[int64(scale)-to]
	rest := x % unit
	return x/unit + mode.Step(int(bit(rest > 0)-bit(rest < 0)), 2*max(rest, -rest) >= unit), true
}

// maxRoundingScale is well within the bounds to which PostgreSQL's versions,
// each in its own way, clamp the argument of round and trunc.
const maxRoundingScale = 1000

func numericRound(mode numeric.Rounding) kernel {
	byRow := numericRows(func(c *call, i int) error {
		in := c.in[0]
		var scale int64
		if len(c.in) > 1 {
			scale = c.in[1].int(i)
		}
		if x, ok := roundScaled(in.Vector, i&in.mask, scale, mode); ok {
			c.out.AppendScaled(x, uint8(scale))
		} else if max(scale, -scale) <= maxRoundingScale {
			c.out.AppendNumber(in.number(i).Round(int(scale), mode))
		}
		return nil
	})
	return func(c *call) error {
		scales := scalarZero
		if len(c.in) > 1 {
			scales = c.in[1].Ints
		}
		if len(scales) > 1 || !roundAll(c.ints(), c.in[0].Vector, scales[0], mode) {
			return byRow(c)
		}
		c.out.Scale = uint8(scales[0])
		return nil
	}
}

// roundAll is roundScaled for a whole vector, without branches. It fails unless
// every row surely fits.
func roundAll(out []int64, v *vector.Vector, to int64, mode numeric.Rounding) bool {
	if v.Kind != vector.Ints || len(v.Ints) != len(out) || to < 0 || to > numeric.MaxScale {
		return false
	}
	if to >= int64(v.Scale) {
		return multiply(out, v.Ints, numeric.Pow10[to-int64(v.Scale):][:1]) < 63
	}
	// What is added to the magnitude before it is truncated, by sign.
	unit := uint64(numeric.Pow10[int64(v.Scale)-to])
	bias := [...][2]uint64{
		numeric.HalfAway: {unit / 2, unit / 2}, numeric.TowardZero: {0, 0},
		numeric.Floor: {0, unit - 1}, numeric.Ceiling: {unit - 1, 0},
	}[mode]
	for i, x := range v.Ints {
		out[i] = (int64((numeric.Magnitude(x)+bias[uint64(x)>>63])/unit) ^ x>>63) - x>>63
	}
	return true
}

// variance returns the kernel of an intrinsic of the variance family, or nil.
func variance(e *expr.Expr) kernel {
	sample := e.Name == expr.VarSamp || e.Name == expr.StddevSamp
	root := e.Name == expr.StddevPop || e.Name == expr.StddevSamp
	if !sample && !root && e.Name != expr.VarPop || signature(e) != e.Name+"(inn)" {
		return nil
	}
	return numericRows(func(c *call, i int) error {
		n, ok, err := numeric.Variance(c.in[0].int(i), c.in[1].number(i), c.in[2].number(i), sample, root)
		if ok {
			c.out.AppendNumber(n)
		} else {
			c.setNull(i)
		}
		return err
	})
}
