package eval

import (
	"math"

	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

func floatKernel(e *expr.Expr) kernel {
	switch signature(e) {
	case "+(ff)", "-(ff)", "*(ff)", "/(ff)":
		return floatArithmetic(e.Name[0], e.Type.OID == sqltype.Float4OID)
	case "-(f)":
		return mapFloats(func(x float64) float64 { return -x })
	case "abs(f)", "@(f)":
		return mapFloats(math.Abs)
	case "round(f)":
		return mapFloats(math.RoundToEven)
	case "trunc(f)":
		return mapFloats(math.Trunc)
	case "floor(f)":
		return mapFloats(math.Floor)
	case "ceil(f)", "ceiling(f)":
		return mapFloats(math.Ceil)
	case "sign(f)":
		return mapFloats(func(x float64) float64 { return float64(bit(x > 0) - bit(x < 0)) })
	case "sqrt(f)", "|/(f)":
		return floatRows(func(in []operand, i int) (float64, bool) {
			return math.Sqrt(in[0].float(i)), in[0].float(i) >= 0
		})
	}
	return nil
}

func mapFloats(f func(float64) float64) kernel {
	return floatRows(func(in []operand, i int) (float64, bool) { return f(in[0].float(i)), true })
}

// floatArithmetic computes in double precision. Rounding that to real gives
// what computing in real would, because a double has over twice the digits.
func floatArithmetic(operator byte, single bool) kernel {
	return func(c *call) error {
		a, b, out := c.in[0], c.in[1], c.floats()
		for i := range out {
			x, y := a.float(i), b.float(i)
			var z float64
			switch operator {
			case '+':
				z = x + y
			case '-':
				z = x - y
			case '*':
				z = x * y
			default:
				z = x / y
			}
			if single {
				z = float64(float32(z))
			}
			// One test finds zeros, infinities and NaNs: a magnitude of 0 wraps around.
			const infinity = 0x7ff << 52
			if out[i] = z; math.Float64bits(z)&math.MaxInt64-1 >= infinity-1 && !c.null(i) {
				if err := floatFault(operator, x, y, z); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// floatFault returns the error, if any, for computing z from x and y.
func floatFault(operator byte, x, y, z float64) error {
	switch {
	case operator == '/' && y == 0 && !math.IsNaN(x):
		return divisionByZero()
	case math.IsInf(z, 0) && !math.IsInf(x, 0) && !math.IsInf(y, 0):
		return sqlerr.New(sqlerr.NumericValueOutOfRange, "value out of range: overflow")
	case z == 0 && x != 0 && (operator == '*' && y != 0 || operator == '/' && !math.IsInf(y, 0)):
		return sqlerr.New(sqlerr.NumericValueOutOfRange, "value out of range: underflow")
	}
	return nil
}
