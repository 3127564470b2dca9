package hashkey

import (
	"math/bits"
	"unsafe"

	"starcast/internal/memory"
)

// packedIndex holds the keys that are whole in one or two words.
type packedIndex interface {
	// aim sets work.slots to where the search for each row starts.
	aim(words []uint64, work probes)
	// find sets the id of every row, and leaves work.slots where it ended.
	find(words []uint64, ids []uint32, work probes)
	// reserve makes room for n more keys.
	reserve(account *memory.Account, n int) error
	// insert sets the ids of some rows, numbering new keys from next, and
	// returns the first id that is still free. Each search goes on from at.
	insert(words []uint64, at, rows, ids []uint32, next uint32) uint32
	size() int64
}

// newPackedIndex returns nil for rows that are too wide.
func newPackedIndex(words int, seed uint64) packedIndex {
	switch words {
	case 1:
		return &wordIndex[[1]uint64]{seed: seed}
	case 2:
		return &wordIndex[[2]uint64]{seed: seed}
	}
	return nil
}

// cacheSize is the size up to which an index is taken to be in a core's cache.
const cacheSize = 512 << 10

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
	x.aim(words, work)
	x.firstProbe(keys, ids, work.slots, work.taken)
	n := 0
	for row, taken := range work.taken[:len(ids)] {
		work.rows[n] = uint32(row)
		n += int(taken)
	}
	for n > 0 {
		rows := work.rows[:n]
		x.nextProbe(keys, ids, work.slots, rows, work.taken)
		n = 0
		for i, row := range rows {
			rows[n] = row
			n += int(work.taken[i])
		}
	}
}

func (x *wordIndex[K]) aim(words []uint64, work probes) {
	keys, seed, shift := keysOf[K](words), x.seed, x.shift&63
	at := work.slots[:len(keys)]
	for i := range keys {
		at[i] = uint32(hashWords(&keys[i], seed) >> shift)
	}
	if x.size() > cacheSize {
		touch(x.slots, at, work.rows)
	}
}

// touch pulls slots into the cache, in the shortest loop that will.
func touch[K words](slots []slot[K], at, sink []uint32) {
	sink = sink[:len(at)]
	for i, p := range at {
		sink[i] = slots[p].id
	}
}

// firstProbe looks at each key's first slot, and sets taken to 1 where another
// key is there. Listing those rows is left to a later pass, because a store
// whose address depends on a slot would hold up the loads that follow it.
func (x *wordIndex[K]) firstProbe(keys []K, ids, at []uint32, taken []uint8) {
	slots := x.slots
	ids, at, taken = ids[:len(keys)], at[:len(keys)], taken[:len(keys)]
	for i := range keys {
		s := &slots[at[i]]
		ids[i], taken[i] = s.id-1, uint8(bit(differ(&s.key, &keys[i]) != 0)&bit(s.id != 0))
	}
}

// nextProbe does the same with the next slot of some rows.
func (x *wordIndex[K]) nextProbe(keys []K, ids, at, rows []uint32, taken []uint8) {
	slots, mask := x.slots, uint32(len(x.slots)-1)
	taken = taken[:len(rows)]
	for i, row := range rows {
		p := (at[row] + 1) & mask
		s := &slots[p]
		at[row], ids[row], taken[i] = p, s.id-1, uint8(bit(differ(&s.key, &keys[row]) != 0)&bit(s.id != 0))
	}
}

func (x *wordIndex[K]) insert(words []uint64, at, rows, ids []uint32, next uint32) uint32 {
	keys, slots, mask := keysOf[K](words), x.slots, uint32(len(x.slots)-1)
	first := next
	for _, row := range rows {
		key, p := &keys[row], at[row]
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
