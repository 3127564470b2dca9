package kernel

import (
	"encoding/binary"
	"math"
	"math/bits"
	"unsafe"
)

// Packed is a run of integers, each stored as its distance from Base in the
// fewest bits that the largest distance needs.
type Packed struct {
	// Base is at most the least value, and Base + Span at least the greatest.
	Base int64
	Span uint32

	n      int
	layout *layout
	data   []byte
}

const (
	// maxOddBits is the widest value that lies within four bytes at any bit
	// offset. Wider ones take 32 bits.
	maxOddBits = 25
	// padding lets assembly load a full register at the last value.
	padding = 64
)

// layout says how to bring values of one width into the 32-bit lanes of a
// register: which bytes go to each lane, and how far to shift them then. The
// generator relies on the order and sizes of the fields.
type layout struct {
	bytes512  [64]byte
	shifts    [16]uint32
	bytes256  [32]byte // each half counts from the first byte of its own values
	bits      uint64
	valueMask uint32
}

var layouts = func() (all [33]layout) {
	for width := range all {
		l := &all[width]
		l.bits, l.valueMask = uint64(width), uint32(uint64(1)<<width-1)
		for i := range l.bytes512 {
			l.bytes512[i] = byte(i/4*width/8 + i%4)
			l.shifts[i/4] = uint32(i / 4 * width % 8)
		}
		for i := range l.bytes256 {
			l.bytes256[i] = l.bytes512[i] - l.bytes512[i&^15]
		}
	}
	return all
}()

func (l *layout) at(data []byte, i int) uint32 {
	offset := uint64(i) * l.bits
	return binary.LittleEndian.Uint32(data[offset/8:]) >> (offset % 8) & l.valueMask
}

// Pack stores values, which must lie in [base, base + span].
func Pack[T int64 | uint32](values []T, base int64, span uint32) Packed {
	width := bits.Len32(span)
	if width > maxOddBits {
		width = 32
	}
	data := make([]byte, (len(values)*width+7)/8+padding)
	var pending uint64
	var held, at int
	for _, v := range values {
		pending |= uint64(int64(v)-base) << held
		if held += width; held >= 32 {
			binary.LittleEndian.PutUint32(data[at:], uint32(pending))
			pending, held, at = pending>>32, held-32, at+4
		}
	}
	binary.LittleEndian.PutUint32(data[at:], uint32(pending))
	return Packed{Base: base, Span: span, n: len(values), layout: &layouts[width], data: data}
}

// view presents distances from base as a Packed without copying them.
func view(distances []uint32, base int64, span uint32) Packed {
	data := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(distances))), 4*len(distances))
	return Packed{Base: base, Span: span, n: len(distances), layout: &layouts[32], data: data}
}

// Len returns the number of values.
func (p Packed) Len() int { return p.n }

// Size returns the bytes that the values take.
func (p Packed) Size() int64 { return int64(len(p.data)) }

// from returns the data from value i on. i is a multiple of 8.
func (p Packed) from(i int) []byte { return p.data[i/8*int(p.layout.bits):] }

// Slice returns n values starting at first, which must be a multiple of 8.
func (p Packed) Slice(first, n int) Packed {
	if first%8 != 0 || first+n > p.n {
		panic("kernel: slice of packed values is unaligned or out of range")
	}
	p.data, p.n = p.from(first), n
	return p
}

// Unpack writes each value's distance from Base to dst.
func (p Packed) Unpack(dst []uint32) {
	n := whole(p.n)
	active.unpack(dst[:n], p.data, p.layout)
	plain.unpack(dst[n:p.n], p.from(n), p.layout)
}

// MaxGather is the most values that Gather can choose among.
const MaxGather = 1 << 26

// Lookup sets dst[i] to table[at[i]], which must exist. dst may be at.
func Lookup(dst, table, at []uint32) {
	if len(table) <= MaxGather {
		view(table, 0, 0).Gather(dst, at)
		return
	}
	for i, position := range at {
		dst[i] = table[position]
	}
}

// Gather writes to dst the distance from Base of the value at each of rows, and
// returns a Packed that views them. The rows must be below Len and MaxGather.
func (p Packed) Gather(dst, rows []uint32) Packed {
	n := whole(len(rows))
	active.gather(dst[:n], p.data, p.layout, rows[:n])
	plain.gather(dst[n:], p.data, p.layout, rows[n:])
	return view(dst[:len(rows)], p.Base, p.Span)
}

// overlap returns the distances from Base that stand for values in [low, high].
func (p Packed) overlap(low, high int64) (first, span uint32, ok bool) {
	top := int64(math.MaxInt64)
	if p.Base <= top-int64(p.Span) {
		top = p.Base + int64(p.Span)
	}
	low, high = max(low, p.Base), min(high, top)
	return uint32(low - p.Base), uint32(high - low), low <= high
}

// KeepRange clears the bit of each value that is outside [low, high]. It reads
// no data if the bounds of the values settle the matter.
func (p Packed) KeepRange(low, high int64, mask Mask) {
	first, span, ok := p.overlap(low, high)
	if !ok {
		clear(mask)
	} else if span < p.Span {
		n := whole(p.n)
		active.keepRange(p.data, p.layout, n, first, span, mask[:n/64])
		plain.keepRange(p.from(n), p.layout, p.n-n, first, span, mask[n/64:])
	}
}

// KeepMembers clears the bit of each value that is not in s.
func (p Packed) KeepMembers(s *Set, mask Mask) {
	if s.Full() {
		p.KeepRange(s.low, s.high, mask)
		return
	}
	first, span, ok := p.overlap(s.low, s.high)
	if !ok {
		clear(mask)
		return
	}
	n, skip := whole(p.n), uint32(p.Base+int64(first)-s.low)
	active.keepMembers(p.data, p.layout, n, first, span, skip, s.bitmap, mask[:n/64])
	plain.keepMembers(p.from(n), p.layout, p.n-n, first, span, skip, s.bitmap, mask[n/64:])
}
