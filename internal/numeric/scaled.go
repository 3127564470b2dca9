package numeric

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

// MaxScale is the largest scale of a numeric held as a scaled int64.
const MaxScale = 18

// Pow10 holds the powers of ten that fit an int64.
var Pow10 = [MaxScale + 1]int64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18,
}

// MulInt64 returns a * b and whether it fits.
func MulInt64(a, b int64) (int64, bool) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return int64(lo), int64(hi)-(a>>63&b)-(b>>63&a) == int64(lo)>>63
}

// Magnitude returns the absolute value of n, which always fits unsigned.
func Magnitude(n int64) uint64 { return uint64((n ^ n>>63) - n>>63) }

// DecodeScaled reads a numeric in binary format as value / 10^scale. It fails
// for NaN, infinity, too many digits and malformed input.
func DecodeScaled(b []byte) (value int64, scale uint8, ok bool) {
	if len(b) < headerSize {
		return 0, 0, false
	}
	head := binary.BigEndian.Uint64(b)
	count, weight, sign, display := int(head>>48), int(int16(head>>32)), uint16(head>>16), int(uint16(head))
	if len(b) != headerSize+2*count || sign&^signNegative != 0 || display > MaxScale || count > 6 {
		return 0, 0, false
	}
	if count == 0 {
		return 0, uint8(display), true
	}
	var upper uint64
	for i := headerSize; i < len(b)-2; i += 2 {
		digit := uint64(binary.BigEndian.Uint16(b[i:]))
		if digit >= base || upper > math.MaxInt64/base {
			return 0, 0, false
		}
		upper = upper*base + digit
	}
	last := uint32(binary.BigEndian.Uint16(b[len(b)-2:]))
	if last >= base {
		return 0, 0, false
	}
	// The last digit stands shift decimal places to the left of the scale's end.
	shift, step := display+4*(weight+1-count), uint64(base)
	switch {
	case shift == -1:
		last, step, shift = last/10, 1000, 0
	case shift == -2:
		last, step, shift = last/100, 100, 0
	case shift == -3:
		last, step, shift = last/1000, 10, 0
	case shift < 0 || shift > MaxScale:
		return 0, 0, false
	}
	over, joined := bits.Mul64(upper, step)
	joined, carry := bits.Add64(joined, uint64(last), 0)
	hi, lo := bits.Mul64(joined, uint64(Pow10[shift]))
	if over|carry|hi|lo>>63 != 0 {
		return 0, 0, false
	}
	if sign != 0 {
		lo = -lo
	}
	return int64(lo), uint8(display), true
}

// AppendScaled appends value / 10^scale in binary format.
func AppendScaled(dst []byte, value int64, scale uint8) []byte {
	var digits [7]uint16
	rest, first, fraction := Magnitude(value), len(digits), int(scale+3)/4
	if part := scale % 4; part != 0 {
		first--
		digits[first] = uint16(rest % uint64(Pow10[part]) * uint64(Pow10[4-part]))
		rest /= uint64(Pow10[part])
	}
	for ; rest != 0; rest /= base {
		first--
		digits[first] = uint16(rest % base)
	}
	return appendDigits(dst, digits[first:], fraction, value < 0, int(scale))
}

// AppendScaledText appends value / 10^scale as PostgreSQL prints it.
func AppendScaledText(dst []byte, value int64, scale uint8) []byte {
	var buffer [20]byte
	return appendDecimal(dst, strconv.AppendUint(buffer[:0], Magnitude(value), 10), value < 0, int(scale))
}

// appendDecimal places the point scale digits from the right.
func appendDecimal(dst, digits []byte, negative bool, scale int) []byte {
	if negative {
		dst = append(dst, '-')
	}
	whole := len(digits) - scale
	if whole > 0 {
		dst, digits = append(dst, digits[:whole]...), digits[whole:]
	} else {
		dst = append(dst, '0')
	}
	if scale == 0 {
		return dst
	}
	dst = append(dst, '.')
	for ; whole < 0; whole++ {
		dst = append(dst, '0')
	}
	return append(dst, digits...)
}

// ScaledFloat returns the double nearest to value / 10^scale.
func ScaledFloat(value int64, scale uint8) float64 {
	if scale == 0 || Magnitude(value) <= 1<<53 {
		return float64(value) / float64(Pow10[scale])
	}
	var buffer [24]byte
	f, _ := strconv.ParseFloat(string(AppendScaledText(buffer[:0], value, scale)), 64)
	return f
}
