package kernel

import (
	"math/bits"
	"slices"
)

// Mask has a bit for each of some rows. The bits past the last row are zero.
type Mask []uint64

// Words returns the length of a mask for n rows.
func Words(n int) int { return (n + 63) / 64 }

// Zeros returns a mask of n clear bits, reusing m's array.
func (m Mask) Zeros(n int) Mask {
	m = slices.Grow(m[:0], Words(n))[:Words(n)]
	clear(m)
	return m
}

// Ones returns a mask of n set bits, reusing m's array.
func (m Mask) Ones(n int) Mask {
	m = slices.Grow(m[:0], Words(n))[:Words(n)]
	for i := range m {
		m[i] = ^uint64(0)
	}
	if n%64 != 0 {
		m[n/64] = 1<<(n%64) - 1
	}
	return m
}

// Has reports whether bit i is set.
func (m Mask) Has(i uint32) bool { return m[i/64]>>(i%64)&1 != 0 }

// Set sets bit i.
func (m Mask) Set(i uint32) { m[i/64] |= 1 << (i % 64) }

// Clear clears bit i.
func (m Mask) Clear(i uint32) { m[i/64] &^= 1 << (i % 64) }

// ClearIf clears bit i if drop holds, without a branch.
func (m Mask) ClearIf(i uint32, drop bool) { m[i/64] &^= bit(drop) << (i % 64) }

// Count returns the number of set bits.
func (m Mask) Count() (n int) {
	for _, word := range m {
		n += bits.OnesCount64(word)
	}
	return n
}

// And clears the bits that other lacks.
func (m Mask) And(other Mask) {
	for i, word := range other[:len(m)] {
		m[i] &= word
	}
}

// AndNot clears the bits that other has.
func (m Mask) AndNot(other Mask) {
	for i, word := range other[:len(m)] {
		m[i] &^= word
	}
}

// Or sets the bits that other has.
func (m Mask) Or(other Mask) {
	for i, word := range other[:len(m)] {
		m[i] |= word
	}
}

// Positions returns first + i for each set bit i, reusing dst's array.
func (m Mask) Positions(dst []uint32, first uint32) []uint32 {
	dst = slices.Grow(dst[:0], 64*len(m))[:64*len(m)]
	return dst[:active.positions(dst, first, m)]
}

// Compress moves the values whose bits are set to the front, and returns them.
func (m Mask) Compress(values []uint32) []uint32 {
	n := whole(len(values))
	kept := active.compress(values[:n], values[:n], m[:n/64])
	return values[:kept+plain.compress(values[kept:], values[n:], m[n/64:])]
}
