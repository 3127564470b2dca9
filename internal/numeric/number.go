// Package numeric is PostgreSQL's exact numeric type in three forms: the binary
// wire format, a scaled int64 for values that fit one, and Number for
// arithmetic of any size with PostgreSQL's result scales.
package numeric

import (
	"cmp"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"starcast/internal/sqlerr"
)

// Class tells finite numbers from the special values. Classes are in sort order.
type Class int8

// The classes of number.
const (
	NegInfinity Class = iota - 1
	Finite
	Infinity
	NaN
)

func (c Class) spelling() string { return [...]string{"-Infinity", "", "Infinity", "NaN"}[c+1] }

// Number is an immutable numeric. Its zero value is 0.
type Number struct {
	class Class
	coef  *big.Int // the value is coef / 10^scale; nil is zero
	scale int
}

var zero = new(big.Int)

// FromScaled returns value / 10^scale, for a scale that is not negative.
func FromScaled(value int64, scale int) Number { return FromBig(big.NewInt(value), scale) }

// FromBig is FromScaled for any size. It keeps coef.
func FromBig(coef *big.Int, scale int) Number { return Number{coef: coef, scale: scale} }

// Special returns NaN or an infinity.
func Special(class Class) Number { return Number{class: class} }

var decimalSyntax = regexp.MustCompile(`^([+-]?)(\d*)\.?(\d*)(?:[eE]([+-]?\d+))?$`)

// Parse reads decimal notation with an optional exponent, NaN or an infinity.
func Parse(text string) (Number, error) {
	trimmed := strings.Trim(text, " \t\n\r\v\f")
	switch strings.ToLower(trimmed) {
	case "nan":
		return Special(NaN), nil
	case "infinity", "+infinity", "inf", "+inf":
		return Special(Infinity), nil
	case "-infinity", "-inf":
		return Special(NegInfinity), nil
	}
	m := decimalSyntax.FindStringSubmatch(trimmed)
	if m == nil || m[2]+m[3] == "" {
		return Number{}, sqlerr.New(sqlerr.InvalidTextRepresentation, `invalid input syntax for type numeric: "%s"`, text)
	}
	exponent, err := strconv.ParseInt(cmp.Or(m[4], "0"), 10, 32)
	scale := len(m[3]) - int(exponent)
	if err != nil || scale > maxStoredScale || len(strings.TrimLeft(m[2]+m[3], "0"))-scale > maxWholeDigits {
		return Number{}, overflow()
	}
	coef, _ := new(big.Int).SetString(m[1]+m[2]+m[3], 10)
	if scale < 0 {
		return FromBig(coef.Mul(coef, power(-scale)), 0), nil
	}
	return FromBig(coef, scale), nil
}

// Class says whether n is finite.
func (n Number) Class() Class { return n.class }

// Scale returns the number of digits that n prints after the point.
func (n Number) Scale() int { return n.scale }

// Sign returns -1, 0 or 1. NaN counts as positive.
func (n Number) Sign() int {
	if n.class != Finite {
		return min(int(n.class), 1)
	}
	return n.coefficient().Sign()
}

// Scaled returns n as value / 10^scale if that fits machine words.
func (n Number) Scaled() (value int64, scale uint8, ok bool) {
	coef := n.coefficient()
	return coef.Int64(), uint8(n.scale), n.class == Finite && n.scale <= MaxScale && coef.IsInt64()
}

// String returns n as PostgreSQL prints it.
func (n Number) String() string {
	if n.class != Finite {
		return n.class.spelling()
	}
	return string(appendDecimal(nil, n.digits(), n.Sign() < 0, n.scale))
}

// Compare orders numbers as PostgreSQL does, with NaN equal to itself and last.
func Compare(a, b Number) int {
	if a.class != Finite || b.class != Finite {
		return cmp.Compare(a.class, b.class)
	}
	x, y, _ := align(a, b)
	return x.Cmp(y)
}

func (n Number) coefficient() *big.Int { return cmp.Or(n.coef, zero) }

// digits returns the coefficient's magnitude in decimal.
func (n Number) digits() []byte { return new(big.Int).Abs(n.coefficient()).Append(nil, 10) }

// at returns the coefficient for a scale that is at least n's. It may be shared.
func (n Number) at(scale int) *big.Int {
	if scale == n.scale {
		return n.coefficient()
	}
	return new(big.Int).Mul(n.coefficient(), power(scale-n.scale))
}

func align(a, b Number) (x, y *big.Int, scale int) {
	scale = max(a.scale, b.scale)
	return a.at(scale), b.at(scale), scale
}

var powers = func() (table [80]*big.Int) {
	table[0] = big.NewInt(1)
	for i := 1; i < len(table); i++ {
		table[i] = new(big.Int).Mul(table[i-1], big.NewInt(10))
	}
	return table
}()

// power returns 10^n, which may be shared.
func power(n int) *big.Int {
	if n < len(powers) {
		return powers[n]
	}
	return new(big.Int).Exp(powers[1], big.NewInt(int64(n)), nil)
}

func overflow() error {
	return sqlerr.New(sqlerr.NumericValueOutOfRange, "value overflows numeric format")
}
