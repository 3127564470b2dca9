package numeric

import (
	"slices"

	"starcast/internal/sqlerr"
)

// Sum adds numerics in binary format without allocating for each. It keeps a
// machine word for each digit and carries only at the end, which is exact for
// up to 9e14 values. The zero Sum is zero.
type Sum struct {
	columns []int64 // least significant first
	lowest  int32   // the weight of columns[0]
	scale   uint16
	class   Class
}

// Add adds a value that passes Check.
func (s *Sum) Add(b []byte) {
	p := packed(b)
	if class := p.class(); class != Finite {
		if s.class != Finite && s.class != class {
			class = NaN
		}
		s.class = class
		return
	}
	s.scale = max(s.scale, uint16(p.scale()))
	count, sign := p.count(), int64(p.signum())
	if count == 0 {
		return
	}
	s.cover(p.weight()-count+1, p.weight())
	top := p.weight() - int(s.lowest)
	for i := range count {
		s.columns[top-i] += sign * int64(p.digit(i))
	}
}

// cover makes columns for the weights from low to high.
func (s *Sum) cover(low, high int) {
	if len(s.columns) == 0 {
		s.lowest = int32(low)
	}
	if below := int(s.lowest) - low; below > 0 {
		s.columns, s.lowest = slices.Insert(s.columns, 0, make([]int64, below)...), int32(low)
	}
	if above := high - int(s.lowest) + 1 - len(s.columns); above > 0 {
		s.columns = append(s.columns, make([]int64, above)...)
	}
}

// Size returns the bytes that s points to.
func (s *Sum) Size() int { return 8 * cap(s.columns) }

// Append appends the total in binary format, with the largest scale added.
func (s *Sum) Append(dst []byte) ([]byte, error) {
	if s.class != Finite {
		return Special(s.class).Append(dst), nil
	}
	var buffer [32]uint16
	digits, ok := s.carry(buffer[:0], 1)
	if !ok {
		digits, _ = s.carry(buffer[:0], -1)
	}
	for len(digits) > 0 && digits[len(digits)-1] == 0 {
		digits = digits[:len(digits)-1]
	}
	if 4*(len(digits)+int(s.lowest)) > maxWholeDigits {
		return dst, sqlerr.New(sqlerr.NumericValueOutOfRange, "value overflows numeric format")
	}
	slices.Reverse(digits)
	return appendDigits(dst, digits, -int(s.lowest), !ok, int(s.scale)), nil
}

// carry appends the digits of sign times the total, least significant first. It
// fails if that is negative.
func (s *Sum) carry(digits []uint16, sign int64) ([]uint16, bool) {
	var carry int64
	for _, column := range s.columns {
		carry += sign * column
		digit := (carry%base + base) % base
		digits, carry = append(digits, uint16(digit)), (carry-digit)/base
	}
	for ; carry > 0; carry /= base {
		digits = append(digits, uint16(carry%base))
	}
	return digits, carry == 0
}
