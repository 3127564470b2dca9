package codec

import (
	"bytes"
	"math"
	"math/bits"
	"strconv"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// floatFormat describes real or double precision.
type floatFormat struct {
	size, mantissa int // in bits
	digits         int // decimal digits that always survive
}

func floatPrinter(t sqltype.Type, extraDigits int) Printer {
	format := floatFormat{size: 64, mantissa: 53, digits: 15}
	if t.OID == sqltype.Float4OID {
		format = floatFormat{size: 32, mantissa: 24, digits: 6}
	}
	fixedBelow := math.Pow10(format.digits)
	fixedFrom := 1e-4
	if format.size == 32 {
		fixedFrom = float64(float32(fixedFrom))
	}
	return func(dst []byte, v *vector.Vector, row int) []byte {
		f := v.Floats[row]
		switch size := math.Abs(f); {
		case math.IsNaN(f):
			return append(dst, "NaN"...)
		case math.IsInf(f, 1):
			return append(dst, "Infinity"...)
		case math.IsInf(f, -1):
			return append(dst, "-Infinity"...)
		case extraDigits <= 0:
			return strconv.AppendFloat(dst, f, 'g', max(format.digits+extraDigits, 1), 64)
		case size == 0 || size >= fixedFrom && size < fixedBelow:
			return strconv.AppendFloat(dst, f, 'f', -1, format.size)
		}
		return format.appendScientific(dst, f)
	}
}

// appendScientific appends the shortest digits that identify f. Go accepts a
// decimal exactly halfway to the next float where PostgreSQL takes more digits:
// the double 1e23 prints there as 9.999999999999999e+22.
func (format floatFormat) appendScientific(dst []byte, f float64) []byte {
	_, exponent := math.Frexp(f)
	halfGap := exponent - format.mantissa - 1 // as a power of two
	for precision := -1; ; {
		out := strconv.AppendFloat(dst, f, 'e', precision, format.size)
		if halfGap < 0 {
			return out
		}
		mantissa, power, _ := bytes.Cut(out[len(dst):], []byte("e"))
		digits, count := readDigits(mantissa)
		tens, _ := readDigits(power)
		// Only the halfway points nearby are odd multiples of half the gap.
		if zeros := int(tens) - count + 1; zeros < 0 || zeros+bits.TrailingZeros64(digits) != halfGap {
			return out
		}
		precision = count
	}
}

// readDigits reads the digits of text as one number, skipping other bytes.
func readDigits(text []byte) (n uint64, count int) {
	for _, c := range text {
		if c >= '0' && c <= '9' {
			n, count = n*10+uint64(c-'0'), count+1
		}
	}
	return n, count
}
