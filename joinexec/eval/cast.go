package eval

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"starcast/internal/codec"
	"starcast/internal/numeric"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// isRelabel reports whether e is a cast that leaves the vector as it is.
func isRelabel(e *expr.Expr) bool {
	if e.Op != expr.OpCast || stuck(e.Args[0]) {
		return false
	}
	from, to := e.Args[0].Type, e.Type
	switch {
	case to.User != nil: // a domain may have constraints, and an enum checks labels
		return from.User != nil && from.User.Name == to.User.Name
	case from.OID == to.OID:
		return to.Mod < 0 || to.Mod == from.Mod
	case from.IsInteger() && to.IsInteger():
		return rangeOf(from).bits < rangeOf(to).bits
	case from.OID == sqltype.TextOID || from.OID == sqltype.VarcharOID || from.OID == sqltype.NameOID:
		return to.IsText() && to.OID != sqltype.NameOID && to.Mod < 0
	}
	return from.OID == sqltype.Float4OID && to.OID == sqltype.Float8OID
}

// cast returns the kernel for an explicit cast, or nil.
func (env *Env) cast(from, to sqltype.Type) kernel {
	switch {
	case to.User != nil:
		return nil
	case to.IsText() && to.OID != sqltype.NameOID:
		return env.castToText(from, to)
	case to.IsInteger():
		return castToInteger(from, to)
	case to.IsFloat():
		return castToFloat(from, to.OID == sqltype.Float4OID)
	case to.OID == sqltype.NumericOID:
		return castToNumeric(from, to)
	case to.OID == sqltype.BoolOID && from.OID == sqltype.Int4OID:
		return mapInts(func(x int64) (int64, bool) { return bit(x != 0), true })
	case to.Mod < 0:
		return env.castTime(from, to)
	}
	return nil
}

func (env *Env) castToText(from, to sqltype.Type) kernel {
	printer := codec.NewPrinter(from, env.Settings)
	switch {
	case printer == nil:
		return nil
	case from.OID == sqltype.BoolOID:
		printer = func(dst []byte, v *vector.Vector, row int) []byte { return strconv.AppendBool(dst, v.Ints[row] != 0) }
	case from.OID == sqltype.BPCharOID && to.OID != sqltype.BPCharOID:
		printer = func(dst []byte, v *vector.Vector, row int) []byte { return append(dst, trimBlanks(v.At(row))...) }
	}
	limit := int(to.Mod) - 4 // a typmod counts the length word
	return byteRows(func(dst []byte, in []operand, i int) ([]byte, bool) {
		start := len(dst)
		if dst = printer(dst, in[0].Vector, i&in[0].mask); limit < 0 {
			return dst, true
		}
		dst = dst[:start+skipChars(dst[start:], int64(limit))]
		for n := utf8.RuneCount(dst[start:]); to.OID == sqltype.BPCharOID && n < limit; n++ {
			dst = append(dst, ' ')
		}
		return dst, true
	})
}

// parsePlain reads digits with an optional minus sign and point, if they are
// few enough for machine words. Other spellings are left to the companion.
func parsePlain(text []byte) (n scaled, hasPoint, ok bool) {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	for _, c := range text {
		switch {
		case c >= '0' && c <= '9':
			n.value, n.scale, ok = n.value*10+int64(c-'0'), n.scale+uint8(bit(hasPoint)), true
		case c == '.' && !hasPoint:
			hasPoint = true
		default:
			return n, false, false
		}
	}
	if negative {
		n.value = -n.value
	}
	return n, hasPoint, ok && len(text) <= numeric.MaxScale
}

// Rows that a cast cannot convert are punted, and the companion words the error.

func castToInteger(from, to sqltype.Type) kernel {
	r := rangeOf(to)
	switch class(from) {
	case 'i', 'b':
		return r.unary(func(x int64) (int64, bool) { return x, true })
	case 'f':
		return intRows(func(in []operand, i int) (int64, bool) {
			f := math.RoundToEven(in[0].float(i))
			return int64(f), math.Abs(f) < 1<<63 && r.holds(int64(f))
		})
	case 'n':
		return intRows(func(in []operand, i int) (int64, bool) {
			x, ok := roundScaled(in[0].Vector, i&in[0].mask, 0, numeric.HalfAway)
			if !ok {
				x, _, ok = in[0].number(i).Round(0, numeric.HalfAway).Scaled()
			}
			return x, ok && r.holds(x)
		})
	case 's', 'c':
		return intRows(func(in []operand, i int) (int64, bool) {
			n, hasPoint, ok := parsePlain(trimBlanks(in[0].bytes(i)))
			return n.value, ok && !hasPoint && r.holds(n.value)
		})
	}
	return nil
}

func castToFloat(from sqltype.Type, single bool) kernel {
	switch class(from) {
	case 'i':
		return func(c *call) error {
			in, out := c.in[0], c.floats()
			for i := range out {
				if out[i] = float64(in.int(i)); single {
					out[i] = float64(float32(in.int(i)))
				}
			}
			return nil
		}
	case 'f':
		return floatRows(func(in []operand, i int) (float64, bool) {
			x := in[0].float(i)
			y := float64(float32(x))
			return y, math.IsInf(x, 0) == math.IsInf(y, 0) && x == 0 == (y == 0)
		})
	case 'n':
		printer, size := codec.NewPrinter(from, sqltype.DefaultSettings), 64>>bit(single)
		var text []byte
		return floatRows(func(in []operand, i int) (float64, bool) {
			v, row := in[0].Vector, i&in[0].mask
			x, scale, fits := scaledAt(v, row)
			if fits && !single {
				return numeric.ScaledFloat(x, scale), true
			}
			text = printer(text[:0], v, row)
			f, err := strconv.ParseFloat(string(text), size)
			return f, err == nil && !math.IsNaN(f) && (f != 0 || fits)
		})
	}
	return nil
}

func castToNumeric(from, to sqltype.Type) kernel {
	var convert kernel
	switch class(from) {
	case 'i', 'n':
		convert = func(c *call) error {
			c.copyOut(c.in[0])
			c.out.Numeric = c.out.Kind == vector.Ints
			return nil
		}
	case 'f':
		convert = floatToNumeric(from)
	case 's', 'c':
		convert = numericRows(func(c *call, i int) error {
			if n, _, ok := parsePlain(trimBlanks(c.in[0].bytes(i))); ok {
				c.out.AppendScaled(n.value, n.scale)
			}
			return nil
		})
	default:
		return nil
	}
	precision, scale, ok := to.PrecisionScale()
	if !ok {
		return convert
	}
	tooLong := func(x int64) bool {
		return precision <= numeric.MaxScale && numeric.Magnitude(x) >= uint64(numeric.Pow10[precision])
	}
	var loose vector.Vector
	fit := numericRows(func(c *call, i int) error {
		if loose.IsNull(i) { // punted already
			c.out.AppendNull()
			return nil
		}
		x, ok := roundScaled(&loose, i, int64(scale), numeric.HalfAway)
		if ok && !tooLong(x) {
			c.out.AppendScaled(x, uint8(scale))
			return nil
		}
		n, err := loose.NumberAt(i).Fit(precision, scale)
		c.out.AppendNumber(n)
		return err
	})
	return func(c *call) error {
		if err := convert(c); err != nil {
			return err
		}
		loose, c.out = c.out, loose
		c.out.Reset(vector.Ints)
		c.out.Numeric, c.out.Scale = true, uint8(scale)
		if roundAll(c.ints(), &loose, int64(scale), numeric.HalfAway) && !slices.ContainsFunc(c.out.Ints, tooLong) {
			return nil
		}
		return fit(c)
	}
}

// floatToNumeric keeps the 15 digits of a double, or the 6 of a real, that are
// sure to be significant.
func floatToNumeric(from sqltype.Type) kernel {
	digits := 15
	if from.OID == sqltype.Float4OID {
		digits = 6
	}
	var text []byte
	return numericRows(func(c *call, i int) error {
		text = strconv.AppendFloat(text[:0], c.in[0].float(i), 'g', digits, 64)
		if n, _, ok := parsePlain(text); ok {
			c.out.AppendScaled(n.value, n.scale)
			return nil
		}
		n, err := numeric.Parse(string(text))
		c.out.AppendNumber(n)
		return err
	})
}
