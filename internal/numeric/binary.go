package numeric

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/big"

	"starcast/internal/sqlerr"
)

// The binary format is four 16-bit words (digit count, weight of the first
// digit, sign, display scale) and then digits in base 10000.
const (
	headerSize = 8
	base       = 10000

	signPositive    = 0x0000
	signNegative    = 0x4000
	signNaN         = 0xC000
	signInfinity    = 0xD000
	signNegInfinity = 0xF000

	maxStoredScale = 0x3FFF
	maxWholeDigits = 131072
)

// packed is a view of a well-formed numeric in binary format.
type packed []byte

func (p packed) count() int   { return (len(p) - headerSize) / 2 }
func (p packed) weight() int  { return int(int16(binary.BigEndian.Uint16(p[2:]))) }
func (p packed) sign() uint16 { return binary.BigEndian.Uint16(p[4:]) }
func (p packed) scale() int   { return int(binary.BigEndian.Uint16(p[6:])) }

// digit returns digit i, which is zero outside those stored.
func (p packed) digit(i int) uint16 {
	if i < 0 || i >= p.count() {
		return 0
	}
	return binary.BigEndian.Uint16(p[headerSize+2*i:])
}

func (p packed) class() Class {
	switch p.sign() {
	case signNaN:
		return NaN
	case signInfinity:
		return Infinity
	case signNegInfinity:
		return NegInfinity
	}
	return Finite
}

// Check returns an error unless b is a numeric in binary format. The other
// functions that take that format rely on it.
func Check(b []byte) error {
	p := packed(b)
	ok := len(b) >= headerSize && len(b) == headerSize+2*int(binary.BigEndian.Uint16(b)) &&
		p.scale() <= maxStoredScale && (p.class() != Finite || p.sign()&^signNegative == 0)
	for i := 0; ok && i < p.count(); i++ {
		ok = p.digit(i) < base
	}
	if !ok {
		return sqlerr.New(sqlerr.InvalidBinaryRepresentation, "incorrect binary data format for type numeric")
	}
	return nil
}

// Decode reads a numeric in binary format.
func Decode(b []byte) Number {
	if value, scale, ok := DecodeScaled(b); ok {
		return FromScaled(value, int(scale))
	}
	p := packed(b)
	if class := p.class(); class != Finite {
		return Number{class: class}
	}
	coef, word := new(big.Int), new(big.Int)
	groups := (p.count() + 3) / 4
	for g := range groups {
		var chunk int64
		for i := range 4 {
			chunk = chunk*base + int64(p.digit(4*g+i))
		}
		coef.Mul(coef, power(16)).Add(coef, word.SetInt64(chunk))
	}
	if shift := p.scale() + 4*(p.weight()+1-4*groups); shift >= 0 {
		coef.Mul(coef, power(shift))
	} else {
		coef.Quo(coef, power(-shift))
	}
	if p.sign() == signNegative {
		coef.Neg(coef)
	}
	return FromBig(coef, p.scale())
}

// Append appends n in binary format.
func (n Number) Append(dst []byte) []byte {
	// PostgreSQL sends the infinities with a display scale of 32.
	switch n.class {
	case NaN:
		return appendHeader(dst, 0, 0, signNaN, 0)
	case Infinity:
		return appendHeader(dst, 0, 0, signInfinity, 32)
	case NegInfinity:
		return appendHeader(dst, 0, 0, signNegInfinity, 32)
	}
	if value, scale, ok := n.Scaled(); ok {
		return AppendScaled(dst, value, scale)
	}
	fraction := (n.scale + 3) / 4
	text := append(n.digits(), "000"[:4*fraction-n.scale]...)
	digits := make([]uint16, (len(text)+3)/4)
	for i, c := range text {
		at := len(digits) - 1 - (len(text)-1-i)/4
		digits[at] = digits[at]*10 + uint16(c-'0')
	}
	return appendDigits(dst, digits, fraction, n.Sign() < 0, n.scale)
}

// appendDigits writes a number whose last fraction digits follow the point.
func appendDigits(dst []byte, digits []uint16, fraction int, negative bool, scale int) []byte {
	for len(digits) > 0 && digits[0] == 0 {
		digits = digits[1:]
	}
	if len(digits) == 0 {
		return appendHeader(dst, 0, 0, signPositive, scale)
	}
	weight, sign := len(digits)-fraction-1, uint16(signPositive)
	for digits[len(digits)-1] == 0 {
		digits = digits[:len(digits)-1]
	}
	if negative {
		sign = signNegative
	}
	dst = appendHeader(dst, len(digits), weight, sign, scale)
	for _, digit := range digits {
		dst = binary.BigEndian.AppendUint16(dst, digit)
	}
	return dst
}

func appendHeader(dst []byte, count, weight int, sign uint16, scale int) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(count)<<48|uint64(uint16(weight))<<32|uint64(sign)<<16|uint64(scale))
}

// AppendBinaryText appends a numeric in binary format as PostgreSQL prints it.
func AppendBinaryText(dst, b []byte) []byte {
	p := packed(b)
	if class := p.class(); class != Finite {
		return append(dst, class.spelling()...)
	}
	var buffer [64]byte
	digits, fraction := buffer[:0], (p.scale()+3)/4
	for i := min(0, p.weight()); i <= p.weight()+fraction; i++ {
		d := p.digit(i)
		digits = append(digits, '0'+byte(d/1000), '0'+byte(d/100%10), '0'+byte(d/10%10), '0'+byte(d%10))
	}
	digits = digits[:len(digits)-(4*fraction-p.scale())]
	for len(digits) > 0 && digits[0] == '0' {
		digits = digits[1:]
	}
	return appendDecimal(dst, digits, p.sign() == signNegative, p.scale())
}

// AppendCanonical appends bytes that are equal exactly if the numerics are.
func AppendCanonical(dst, b []byte) []byte {
	return append(append(dst, b[2:6]...), b[headerSize:]...)
}

// CompareBinary orders numerics in the binary format that PostgreSQL and this
// package write, which has no leading or trailing zero digits.
func CompareBinary(a, b []byte) int {
	p, q := packed(a), packed(b)
	if p.class() != Finite || q.class() != Finite {
		return cmp.Compare(p.class(), q.class())
	}
	if c := cmp.Compare(p.signum(), q.signum()); c != 0 {
		return c
	}
	return p.signum() * cmp.Or(cmp.Compare(p.weight(), q.weight()), bytes.Compare(a[headerSize:], b[headerSize:]))
}

func (p packed) signum() int {
	if p.sign() == signNegative {
		return -1
	}
	return min(p.count(), 1)
}
