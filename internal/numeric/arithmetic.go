package numeric

import (
	"math/big"
	"math/bits"
	"strconv"

	"starcast/internal/sqlerr"
)

// Neg returns -n.
func (n Number) Neg() Number {
	switch n.class {
	case NaN:
		return n
	case Finite:
		return FromBig(new(big.Int).Neg(n.coefficient()), n.scale)
	}
	return Special(-n.class)
}

// Add returns a + b. Like the other operations it fails if the result has more
// digits than the type can hold.
func Add(a, b Number) (Number, error) {
	switch {
	case a.class == Finite && b.class == Finite:
		x, y, scale := align(a, b)
		return checked(FromBig(new(big.Int).Add(x, y), scale))
	case a.class == Finite:
		return b, nil
	case b.class == Finite || a.class == b.class:
		return a, nil
	}
	return Special(NaN), nil
}

// Sub returns a - b.
func Sub(a, b Number) (Number, error) { return Add(a, b.Neg()) }

// Mul returns a * b.
func Mul(a, b Number) (Number, error) {
	if a.class == Finite && b.class == Finite {
		return checked(product(a, b).Round(min(a.scale+b.scale, maxStoredScale), HalfAway))
	}
	sign := a.Sign() * b.Sign()
	if a.class == NaN || b.class == NaN || sign == 0 {
		return Special(NaN), nil
	}
	return Special(Class(sign)), nil
}

func product(a, b Number) Number {
	return FromBig(new(big.Int).Mul(a.coefficient(), b.coefficient()), a.scale+b.scale)
}

// Div returns a / b with at least 16 significant digits.
func Div(a, b Number) (Number, error) {
	switch {
	case a.class == NaN || b.class == NaN || a.class != Finite && b.class != Finite:
		return Special(NaN), nil
	case b.Sign() == 0:
		return Number{}, divisionByZero()
	case a.class != Finite:
		return Special(Class(a.Sign() * b.Sign())), nil
	case b.class != Finite:
		return Number{}, nil
	}
	scale := quotientScale(a.leading(), b.leading(), max(a.scale, b.scale))
	x, y := a.at(a.scale+b.scale+scale), b.at(b.scale+a.scale)
	return checked(FromBig(divide(x, y, HalfAway), scale))
}

// Mod returns the remainder of a / b, which has the sign of a.
func Mod(a, b Number) (Number, error) {
	switch {
	case a.class == NaN || b.class == NaN:
		return Special(NaN), nil
	case b.Sign() == 0:
		return Number{}, divisionByZero()
	case a.class != Finite:
		return Special(NaN), nil
	case b.class != Finite:
		return a, nil
	}
	x, y, scale := align(a, b)
	return FromBig(new(big.Int).Rem(x, y), scale), nil
}

// AppendQuotient appends, in binary format, what Div gives for two scaled
// integers. It fails if the divisor is zero or the work outgrows 128 bits.
func AppendQuotient(dst []byte, a int64, aScale uint8, b int64, bScale uint8) ([]byte, bool) {
	if b == 0 {
		return dst, false
	}
	var left, right [20]byte
	x, y := Magnitude(a), Magnitude(b)
	scale := quotientScale(leadOf(strconv.AppendUint(left[:0], x, 10), int(aScale)),
		leadOf(strconv.AppendUint(right[:0], y, 10), int(bScale)), int(max(aScale, bScale)))
	var hi, lo uint64 = 0, x
	for shift := scale + int(bScale) - int(aScale); shift > 0; shift -= MaxScale {
		factor := uint64(Pow10[min(shift, MaxScale)])
		over, upper := bits.Mul64(hi, factor)
		if over != 0 || upper>>62 != 0 {
			return dst, false
		}
		hi, lo = bits.Mul64(lo, factor)
		hi += upper
	}
	hi, rest := hi/y, hi%y
	lo, rest = bits.Div64(rest, lo, y)
	if rest >= y-rest {
		var carry uint64
		lo, carry = bits.Add64(lo, 1, 0)
		hi += carry
	}
	var digits [12]uint16
	first, step := len(digits), uint64(Pow10[(scale+3)%4+1])
	for ; hi|lo != 0; step = base {
		hi, rest = hi/step, hi%step
		lo, rest = bits.Div64(rest, lo, step)
		first--
		digits[first] = uint16(rest * (base / step))
	}
	return appendDigits(dst, digits[first:], (scale+3)/4, a < 0 != (b < 0), scale), true
}

// lead is the first base-10000 digit of a number and its weight.
type lead struct{ digit, weight int }

func (n Number) leading() lead { return leadOf(n.digits(), n.scale) }

func leadOf(digits []byte, scale int) (l lead) {
	if digits[0] == '0' {
		return l
	}
	exponent := len(digits) - 1 - scale
	l.weight = exponent >> 2
	for i := range exponent&3 + 1 {
		l.digit *= 10
		if i < len(digits) {
			l.digit += int(digits[i] - '0')
		}
	}
	return l
}

// quotientScale is PostgreSQL's rule: estimate the quotient's weight from the
// leading digits, and keep 16 digits, no fewer decimals than either operand
// and at most 1000.
func quotientScale(a, b lead, operandScale int) int {
	weight := a.weight - b.weight
	if a.digit <= b.digit {
		weight--
	}
	return min(max(16-4*weight, operandScale), 1000)
}

// Rounding says which way dropped digits move a number.
type Rounding uint8

// The ways to round.
const (
	HalfAway Rounding = iota
	TowardZero
	Floor
	Ceiling
)

// Step returns what to add to a quotient that was truncated toward zero, given
// the sign of the dropped part and whether that is at least a half.
func (r Rounding) Step(sign int, half bool) int64 {
	if r == HalfAway && half || r == Floor && sign < 0 || r == Ceiling && sign > 0 {
		return int64(sign)
	}
	return 0
}

func divide(x, y *big.Int, mode Rounding) *big.Int {
	q, r := new(big.Int).QuoRem(x, y, new(big.Int))
	sign := r.Sign() * y.Sign()
	half := r.Lsh(r, 1).CmpAbs(y) >= 0
	return q.Add(q, r.SetInt64(mode.Step(sign, half)))
}

// Round returns n with scale digits after the point. A negative scale rounds
// to tens, hundreds and so on.
func (n Number) Round(scale int, mode Rounding) Number {
	if n.class != Finite {
		return n
	}
	if scale >= n.scale {
		return FromBig(n.at(scale), scale)
	}
	coef := divide(n.coefficient(), power(n.scale-scale), mode)
	if scale < 0 {
		return FromBig(coef.Mul(coef, power(-scale)), 0)
	}
	return FromBig(coef, scale)
}

// Fit converts n to numeric(precision, scale).
func (n Number) Fit(precision, scale int) (Number, error) {
	n = n.Round(scale, HalfAway)
	whole := precision - scale
	if n.class == NaN || n.class == Finite && n.coefficient().CmpAbs(power(whole+n.scale)) < 0 {
		return n, nil
	}
	rule := "must round to an absolute value less than 10^" + strconv.Itoa(whole)
	if n.class != Finite {
		rule = "cannot hold an infinite value"
	} else if whole == 0 {
		rule = "must round to an absolute value less than 1"
	}
	return n, sqlerr.New(sqlerr.NumericValueOutOfRange, "numeric field overflow").
		WithDetail("A field with precision %d, scale %d %s.", precision, scale, rule)
}

// Variance finishes var_pop, or var_samp if sample is set, with PostgreSQL's
// digits. With root it gives the standard deviation. The result is NULL, and ok
// false, if there are too few values.
func Variance(count int64, sum, squares Number, sample, root bool) (n Number, ok bool, err error) {
	degrees := count
	if sample {
		degrees--
	}
	if degrees <= 0 {
		return n, false, nil
	}
	if sum.class != Finite || squares.class != Finite {
		return Special(NaN), true, nil
	}
	total := FromScaled(count, 0)
	spread, err := Sub(product(total, squares).Round(2*sum.scale, HalfAway), product(sum, sum))
	if err != nil || spread.Sign() <= 0 {
		return n, true, err
	}
	n, err = Div(spread, product(total, FromScaled(degrees, 0)))
	if err == nil && root {
		// One more digit, truncated, decides the rounding.
		n = FromBig(new(big.Int).Sqrt(n.at(2*n.scale+2)), n.scale+1).Round(n.scale, HalfAway)
	}
	return n, true, err
}

func checked(n Number) (Number, error) {
	// A decimal digit takes more than three bits, so the cheap test comes first.
	if limit := maxWholeDigits + n.scale; n.coef.BitLen() > 3*limit && n.coef.CmpAbs(power(limit)) >= 0 {
		return Number{}, overflow()
	}
	return n, nil
}

func divisionByZero() error { return sqlerr.New(sqlerr.DivisionByZero, "division by zero") }
