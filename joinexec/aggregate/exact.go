package aggregate

import (
	"context"
	"math/big"
	"math/bits"
	"slices"
	"unsafe"

	"starcast/internal/numeric"
	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

// wideSums are sums of 128 bits: low + high * 2^64, both signed. Nearly always
// low is enough, and high is not even allocated.
type wideSums struct {
	low, high []int64
}

func (w *wideSums) add(values []int64, ids []uint32) {
	if len(w.low) == 1 {
		w.addToOne(values)
		return
	}
	if len(w.low) <= fewSums && w.addToFew(values, ids) || addWrapping(w.low, values, ids) {
		return
	}
	// Take the values out again, and this time see where they overflow.
	for i, value := range values {
		w.low[ids[i]] -= value
	}
	for i, value := range values {
		if addTo(&w.low[ids[i]], value) < 0 {
			w.carry(ids[i], value>>63|1)
		}
	}
}

// fewSums are so few that neighbouring rows often share one, and each addition
// would wait for the last. They are kept in four copies, which rows use in turn.
const fewSums = 64

// addToFew adds nothing and returns false if a batch's own sums might overflow.
func (w *wideSums) addToFew(values []int64, ids []uint32) bool {
	var copies [fewSums][4]int64
	var reach int64
	ids = ids[:len(values)]
	i := 0
	for ; i+4 <= len(ids); i += 4 {
		at, v := (*[4]uint32)(ids[i:]), (*[4]int64)(values[i:])
		copies[at[0]%fewSums][0] += v[0]
		copies[at[1]%fewSums][1] += v[1]
		copies[at[2]%fewSums][2] += v[2]
		copies[at[3]%fewSums][3] += v[3]
		reach |= (v[0] + 1<<42) | (v[1] + 1<<42) | (v[2] + 1<<42) | (v[3] + 1<<42)
	}
	for ; i < len(ids); i++ {
		copies[ids[i]%fewSums][0] += values[i]
		reach |= values[i] + 1<<42
	}
	if reach>>43 != 0 || len(values) > 1<<20 {
		return false
	}
	for id := range w.low {
		if c := &copies[id]; addTo(&w.low[id], c[0]+c[1]+c[2]+c[3]) < 0 {
			w.carry(uint32(id), (c[0]+c[1]+c[2]+c[3])>>63|1)
		}
	}
	return true
}

// addWrapping adds each value to its group's sum, and reports whether none
// overflowed. It finds four sums before it stores to any, so that a processor
// which does not move loads ahead of stores still works on several at once.
func addWrapping(sums, values []int64, ids []uint32) bool {
	var overflow int64
	ids = ids[:len(values)]
	i := 0
	for ; i+4 <= len(ids); i += 4 {
		at, v := (*[4]uint32)(ids[i:]), (*[4]int64)(values[i:])
		a, b, c, d := &sums[at[0]], &sums[at[1]], &sums[at[2]], &sums[at[3]]
		overflow |= addTo(a, v[0]) | addTo(b, v[1]) | addTo(c, v[2]) | addTo(d, v[3])
	}
	for ; i < len(ids); i++ {
		overflow |= addTo(&sums[ids[i]], values[i])
	}
	return overflow >= 0
}

// addTo adds value to *sum, and returns a negative number if that overflowed.
func addTo(sum *int64, value int64) int64 {
	old := *sum
	total := old + value
	*sum = total
	return (old ^ total) & (value ^ total)
}

func (w *wideSums) addToOne(values []int64) {
	low, high := uint64(w.low[0]), uint64(w.low[0]>>63)
	for _, value := range values {
		var carry uint64
		low, carry = bits.Add64(low, uint64(value), 0)
		high, _ = bits.Add64(high, uint64(value>>63), carry)
	}
	w.low[0] = int64(low)
	if carry := int64(high) - int64(low)>>63; carry != 0 {
		w.carry(0, carry)
	}
}

func (w *wideSums) carry(id uint32, amount int64) {
	w.high = extend(w.high, len(w.low))
	w.high[id] += amount
}

// fits reports whether the sums of some groups are all in low.
func (w *wideSums) fits(from, to int) bool {
	for id := from; id < min(to, len(w.high)); id++ {
		if w.high[id] != 0 {
			return false
		}
	}
	return true
}

func (w *wideSums) number(id, scale int) numeric.Number {
	if w.fits(id, id+1) {
		return numeric.FromScaled(w.low[id], scale)
	}
	sum := big.NewInt(w.high[id])
	return numeric.FromBig(sum.Lsh(sum, 64).Add(sum, big.NewInt(w.low[id])), scale)
}

// scaledSums add the values that arrive as Ints of one scale.
type scaledSums struct {
	wideSums
	scale uint8
}

// exactSum adds integers or numerics. Each form and scale of input is added up
// apart from the others, so nothing is converted until the end.
type exactSum struct {
	arg     *argument
	numeric bool

	scaled []*scaledSums
	// long adds the values that arrive as Bytes. It is empty until some do.
	long     []numeric.Sum
	longSize int
	// marks are one more than the largest scale that a group's Ints print with.
	marks  marks
	buffer []byte
}

func (s *exactSum) grow(n int) {
	s.marks.grow(n)
	for _, sums := range s.scaled {
		sums.low = extend(sums.low, n)
	}
	if len(s.long) > 0 {
		s.long = extend(s.long, n)
	}
}

func (s *exactSum) size() int {
	size := len(s.marks.of) + len(s.long)*int(unsafe.Sizeof(numeric.Sum{})) + s.longSize
	for _, sums := range s.scaled {
		size += 8 * (len(sums.low) + len(sums.high))
	}
	return size
}

func (s *exactSum) add(context.Context) error {
	v, ids, all := s.arg.present()
	switch {
	case len(ids) == 0:
	case v.Kind == vector.Bytes:
		s.long = extend(s.long, len(s.marks.of))
		for i, id := range ids {
			sum := &s.long[id]
			s.longSize -= sum.Size()
			sum.Add(v.At(i))
			s.longSize += sum.Size()
		}
		s.marks.set(ids, 1, all)
	case len(v.Scales) > 0:
		s.sumsOf(v.Scale).add(v.Ints, ids)
		s.marks.setEach(ids, v.Scales)
	default:
		s.sumsOf(v.Scale).add(v.Ints, ids)
		s.marks.set(ids, v.Scale+1, all)
	}
	return nil
}

// setEach marks each group with one more than the scale of its row.
func (m *marks) setEach(ids []uint32, scales []uint8) {
	m.even = -1
	for i, id := range ids {
		m.of[id] = max(m.of[id], scales[i]+1)
	}
}

func (s *exactSum) sumsOf(scale uint8) *scaledSums {
	for _, sums := range s.scaled {
		if sums.scale == scale {
			return sums
		}
	}
	sums := &scaledSums{scale: scale}
	sums.low = extend(sums.low, len(s.marks.of))
	s.scaled = append(s.scaled, sums)
	return sums
}

func (s *exactSum) result(_ context.Context, dst *vector.Vector, from, to int) error {
	dst.Reset(vector.Ints)
	dst.Numeric = s.numeric
	if len(s.scaled) == 1 && len(s.long) == 0 && s.scaled[0].fits(from, to) {
		dst.Ints, dst.Scale = append(dst.Ints, s.scaled[0].low[from:to]...), s.scaled[0].scale
		s.marks.setNulls(dst, from, to)
		printsShorter := func(mark uint8) bool { return mark > 0 && mark <= dst.Scale }
		if slices.ContainsFunc(s.marks.of[from:to], printsShorter) {
			for _, mark := range s.marks.of[from:to] {
				dst.Scales = append(dst.Scales, max(mark, 1)-1)
			}
		}
		return nil
	}
	for id := from; id < to; id++ {
		switch {
		case s.marks.of[id] == 0:
			dst.AppendNull()
		case !s.numeric:
			// One of these sums does not fit.
			return sqlerr.New(sqlerr.NumericValueOutOfRange, "bigint out of range")
		default:
			if err := s.appendTotal(dst, id); err != nil {
				return err
			}
		}
	}
	return nil
}

// appendTotal adds up the parts of one group's sum.
func (s *exactSum) appendTotal(dst *vector.Vector, id int) (err error) {
	scale := int(s.marks.of[id] - 1)
	total := numeric.FromScaled(0, scale)
	if len(s.long) > 0 {
		if s.buffer, err = s.long[id].Append(s.buffer[:0]); err != nil {
			return err
		}
		if len(s.scaled) == 0 {
			dst.AppendNumeric(s.buffer)
			return nil
		}
		total = numeric.Decode(s.buffer)
	}
	for _, sums := range s.scaled {
		// The digits that this drops are zeros.
		part := sums.number(id, int(sums.scale)).Round(scale, numeric.HalfAway)
		if total, err = numeric.Add(total, part); err != nil {
			return err
		}
	}
	dst.AppendNumber(total)
	return nil
}
