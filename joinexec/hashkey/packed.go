package hashkey

import (
	"math/bits"
	"unsafe"

	"starcast/internal/memory"
)

// packedIndex holds the keys that are whole in one or two words.
type packedIndex interface {
	// find sets the id of every row.
	find(words []uint64, ids []uint32, work probes)
	// reserve makes room for n more keys.
	reserve(account *memory.Account, n int) error
	// insert sets the ids of some rows, numbering new keys from next, and
	// returns the first id that is still free.
	insert(words []uint64, rows, ids []uint32, next uint32) uint32
	size() int64
}

// newPackedIndex returns nil for rows that are too wide or have no words.
func newPackedIndex(words int, seed uint64) packedIndex {
	switch words {
	case 1:
		return &wordIndex[[1]uint64]{seed: seed}
	case 2:
		return &wordIndex[[2]uint64]{seed: seed}
	}
	return nil
}

type words interface{ [1]uint64 | [2]uint64 }

type slot[K words] struct {
	key K
	id  uint32 // one more than the key's id, so that zero is an empty slot
}

// wordIndex probes linearly from the hash's top bits, so growing it reads and
// writes memory in order.
type wordIndex[K words] struct {
	slots []slot[K]
	shift uint8
	seed  uint64
	count int
}

// slotsFor returns how many slots n keys get: at least twice as many, and more
// while the table fits a core's cache, since that saves second probes.
func slotsFor(n int) int {
	return 1 << bits.Len(uint(max(2*n, min(8*n, 1<<14), 16)-1))
}

// shiftFor returns the shift that turns a hash into one of so many slots.
func shiftFor(slots int) uint8 { return uint8(64 - bits.TrailingZeros(uint(slots))) }

func keysOf[K words](words []uint64) []K {
	var key K
	return unsafe.Slice((*K)(unsafe.Pointer(unsafe.SliceData(words))), len(words)/len(key))
}

func hashWords[K words](key *K, seed uint64) uint64 {
	h := fold((*key)[0]^seed, multiplierA)
	if len(*key) > 1 {
		h = fold(h^(*key)[len(*key)-1], multiplierA)
	}
	return h * multiplierB
}

// differ returns zero if a and b are equal.
func differ[K words](a, b *K) uint64 {
	return ((*a)[0] ^ (*b)[0]) | ((*a)[len(*a)-1] ^ (*b)[len(*b)-1])
}

func (x *wordIndex[K]) find(words []uint64, ids []uint32, work probes) {
	if x.count == 0 {
		fillMissing(ids)
		return
	}
	keys := keysOf[K](words)[:len(ids)]
	x.home(keys, work.slots)
	n := x.firstProbe(keys, ids, work.slots, work.rows)
	for n > 0 {
		n = x.nextProbe(keys, ids, work.slots, work.rows[:n])
	}
}

// home finds each key's first slot. As a pass of its own it keeps the loop that
// waits for memory short, which puts more loads in flight.
func (x *wordIndex[K]) home(keys []K, at []uint32) {
	seed, shift := x.seed, x.shift&63
	at = at[:len(keys)]
	for i := range keys {
		at[i] = uint32(hashWords(&keys[i], seed) >> shift)
	}
}

// firstProbe looks at each key's first slot, and lists in again the rows that
// found another key there.
func (x *wordIndex[K]) firstProbe(keys []K, ids, at, again []uint32) (n int) {
	slots := x.slots
	ids, at = ids[:len(keys)], at[:len(keys)]
	for i := range keys {
		s := &slots[at[i]]
		ids[i] = s.id - 1
		again[n] = uint32(i)
		n += bit(differ(&s.key, &keys[i]) != 0) & bit(s.id != 0)
	}
	return n
}

func (x *wordIndex[K]) nextProbe(keys []K, ids, at, rows []uint32) (n int) {
	slots, mask := x.slots, uint32(len(x.slots)-1)
	for _, row := range rows {
		p := (at[row] + 1) & mask
		s := &slots[p]
		at[row], ids[row] = p, s.id-1
		rows[n] = row
		n += bit(differ(&s.key, &keys[row]) != 0) & bit(s.id != 0)
	}
	return n
}

func (x *wordIndex[K]) insert(words []uint64, rows, ids []uint32, next uint32) uint32 {
	keys, slots, mask := keysOf[K](words), x.slots, uint64(len(x.slots)-1)
	first := next
	for _, row := range rows {
		key := &keys[row]
		p := hashWords(key, x.seed) >> (x.shift & 63)
		for slots[p].id != 0 && differ(&slots[p].key, key) != 0 {
			p = (p + 1) & mask
		}
		s := &slots[p]
		if s.id == 0 {
			next++
			s.key, s.id = *key, next
		}
		ids[row] = s.id - 1
	}
	x.count += int(next - first)
	return next
}

func (x *wordIndex[K]) reserve(account *memory.Account, n int) error {
	size := slotsFor(x.count + n)
	if size <= len(x.slots) {
		return nil
	}
	slots, err := memory.Make[slot[K]](account, size)
	if err != nil {
		return err
	}
	shift, mask := shiftFor(size), uint64(size-1)
	// Packing the old keys first avoids a branch that cannot be predicted.
	used := 0
	for i := range x.slots {
		x.slots[used] = x.slots[i]
		used += bit(x.slots[i].id != 0)
	}
	for i := range x.slots[:used] {
		p := hashWords(&x.slots[i].key, x.seed) >> (shift & 63)
		for slots[p].id != 0 {
			p = (p + 1) & mask
		}
		slots[p] = x.slots[i]
	}
	account.Shrink(x.size())
	x.slots, x.shift = slots, shift
	return nil
}

func (x *wordIndex[K]) size() int64 { return memory.SizeOf(x.slots) }
