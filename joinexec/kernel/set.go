package kernel

import (
	"math"
	"math/bits"
	"slices"
	"sync/atomic"
)

// MaxSetSpan is the greatest distance between two members of a Set.
const MaxSetSpan = math.MaxInt32 - 1

// maxListedSpan is the widest Set whose ranks are worth listing. A longer list
// would miss the cache that the bitmap fits in.
const maxListedSpan = 1 << 17

// Set is an immutable set of integers that lie close together: a bit for each
// value between the least and the greatest. Counts of the bits before each word
// give every member a dense rank, at a twentieth of the size of an array from
// value to rank, so the whole stays in the processor's cache.
type Set struct {
	low, high int64
	count     int
	bitmap    Mask
	before    []uint32

	// ranks has the rank of each value from low to one past high, once as many
	// have been asked for.
	ranks atomic.Pointer[[]uint32]
	asked atomic.Int64
}

// SetSize returns the bytes that a Set of the given span takes.
func SetSize(span uint64) int64 { return 12*int64(span/64+2) + 4*int64(min(span, maxListedSpan)) }

// NewSet returns the set of values, which may repeat and must lie within
// MaxSetSpan of each other.
func NewSet[T int64 | uint32](values []T) *Set {
	if len(values) == 0 {
		return &Set{low: 0, high: -1}
	}
	s := &Set{low: int64(slices.Min(values)), high: int64(slices.Max(values))}
	// One more bit, which stays clear, stands for every value beyond the span.
	s.bitmap = make(Mask, (s.high-s.low+1)/64+1)
	for _, v := range values {
		s.bitmap.Set(uint32(int64(v) - s.low))
	}
	s.before = make([]uint32, len(s.bitmap))
	for i, word := range s.bitmap {
		s.before[i] = uint32(s.count)
		s.count += bits.OnesCount64(word)
	}
	return s
}

// Len returns the number of members.
func (s *Set) Len() int { return s.count }

// Full reports whether the members are all the values of one range.
func (s *Set) Full() bool { return int64(s.count) == s.high-s.low+1 }

// Keep clears the bit of each value that is not in s. It overwrites scratch,
// which is as long as values.
func (s *Set) Keep(values []int64, mask Mask, scratch []uint32) {
	if s.Full() {
		KeepRange(values, s.low, s.high, mask)
		return
	}
	outside := uint32(s.high-s.low) + 1
	narrow(scratch, values, s.low, outside)
	view(scratch[:len(values)], s.low, outside).KeepMembers(s, mask)
}

// Ranks sets dst[i] to the number of members below values[i] if that is a
// member, and otherwise to Len.
func (s *Set) Ranks(dst []uint32, values []int64) {
	size := s.high - s.low + 1
	dst = dst[:len(values)]
	if narrow(dst, values, s.low, uint32(size)); s.Full() {
		return
	}
	ranks := s.ranks.Load()
	if ranks == nil && size <= maxListedSpan && s.asked.Add(int64(len(values))) > 2*size {
		ranks = new(Mask(nil).Ones(int(size)+1).Positions(nil, 0))
		s.rank(*ranks)
		s.ranks.Store(ranks)
	}
	if ranks == nil {
		s.rank(dst)
	} else {
		Lookup(dst, *ranks, dst)
	}
}

// rank replaces distances from s.low by ranks.
func (s *Set) rank(distances []uint32) {
	bitmap, before, count := s.bitmap, s.before[:len(s.bitmap)], uint32(s.count)
	for i, at := range distances {
		// The value's own bit becomes the top one, with the lower ones below it.
		word := bitmap[at/64] << (63 - at%64)
		distances[i] = min((before[at/64]+uint32(bits.OnesCount64(word))-1)|(uint32(word>>63)-1), count)
	}
}

// Screen is a Bloom filter with one hash, for integers too scattered for a Set.
// It spares most strangers a visit to a hash table.
type Screen struct {
	bits   int
	bitmap Mask
}

// screenBits gives each key 16 to 32 bits, which lets 3 to 6 strangers in 100
// through, and a small table enough for far fewer.
func screenBits(keys int) int { return min(max(bits.Len(uint(keys))+4, 16), 30) }

// ScreenSize returns the bytes that a Screen for so many keys takes.
func ScreenSize(keys int) int64 { return 1 << screenBits(keys) / 8 }

// NewScreen returns a filter that passes all of keys.
func NewScreen(keys []int64) *Screen {
	s := &Screen{bits: screenBits(len(keys))}
	s.bitmap = make(Mask, 1<<s.bits/64)
	hashes := make([]uint32, min(len(keys), 1024))
	for part := range slices.Chunk(keys, 1024) {
		hash(hashes, part, s.bits)
		for _, h := range hashes[:len(part)] {
			s.bitmap.Set(h)
		}
	}
	return s
}

// Keep clears the bits of most values that are not keys, and of no key. It
// overwrites scratch, which is as long as values.
func (s *Screen) Keep(values []int64, mask Mask, scratch []uint32) {
	hash(scratch, values, s.bits)
	hashes := Set{high: 1<<s.bits - 1, bitmap: s.bitmap}
	view(scratch[:len(values)], 0, uint32(hashes.high)).KeepMembers(&hashes, mask)
}

// Span returns the distance between the least and the greatest member.
func (s *Set) Span() uint64 { return uint64(max(s.high-s.low, 0)) }
