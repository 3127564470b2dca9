// Package hashkey numbers the distinct rows of some key columns, for joins and
// groupings. Keys are equal as their types say, and NULL is a value of its own.
//
// A row is packed into a few machine words. Rows of one or two words live in
// the slots of an open-addressed table, so that a lookup touches one cache
// line. Wider rows, and rows with a value that does not fit its field, are byte
// strings in a second table. Both are probed a batch at a time, in passes that
// do not branch on what they load, so that cache misses overlap.
package hashkey

import (
	"math"
	"math/rand/v2"

	"starcast/internal/memory"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// Missing is the id of a key that is not in the table.
const Missing = math.MaxUint32

// Table gives each distinct key an id, counted from 0 in order of first
// appearance. Any number of Finders may read it while nothing is inserted.
type Table struct {
	types, others []sqltype.Type
	account       *memory.Account
	seed          uint64

	count    int
	expected int
	layout   *layout // nil until the first rows arrive
	packed   packedIndex
	strings  stringIndex

	finder *Finder
	missed []uint32
	fresh  []uint32
}

// New returns an empty table for one or more key columns. Types for which
// eval.Hashable does not hold are compared by their bytes.
func New(types []sqltype.Type, account *memory.Account) *Table { return NewShared(types, nil, account) }

// NewShared is New with the promise that every key, inserted or sought, has its
// entry in types or in others, typmod included. That lets numerics of one
// declared scale be hashed as integers.
func NewShared(types, others []sqltype.Type, account *memory.Account) *Table {
	t := &Table{types: types, others: others, account: account, seed: rand.Uint64()}
	t.finder = t.NewFinder()
	return t
}

// Expect says that about n more distinct keys will come.
func (t *Table) Expect(n int) { t.expected = n }

// Len returns the number of distinct keys.
func (t *Table) Len() int { return t.count }

// Fresh returns the rows of the last Insert that brought a new key, in order of
// their ids. It is valid until the next Insert.
func (t *Table) Fresh() []uint32 { return t.fresh }

// Insert adds the rows of keys, and returns their ids in dst's array if that is
// large enough. After an error the table can only be closed.
func (t *Table) Insert(keys []*vector.Vector, dst []uint32) ([]uint32, error) {
	rows := keys[0].Len()
	dst, t.fresh = vector.Resize(dst, rows), t.fresh[:0]
	if rows == 0 {
		return dst, nil
	}
	if t.count+rows >= Missing {
		return dst, sqlerr.New(sqlerr.ProgramLimitExceeded, "hash table cannot hold more than %d keys", uint32(Missing-1))
	}
	f := t.finder
	columns := f.keys.canonical(keys)
	if t.layout == nil {
		t.layout = chooseLayout(t.types, columns)
		t.packed = newPackedIndex(t.layout.words, t.seed)
	}
	for from := 0; from < rows; from += vector.BatchSize {
		ids := dst[from:min(from+vector.BatchSize, rows)]
		f.find(columns, from, ids)
		if err := t.addMissing(from, ids); err != nil {
			return dst, err
		}
	}
	return dst, nil
}

// addMissing inserts the rows that the table's own finder has just missed.
func (t *Table) addMissing(from int, ids []uint32) error {
	missed := vector.Resize(t.missed, len(ids))
	t.missed = missed
	n := 0
	for i, id := range ids {
		missed[n] = uint32(i)
		n += bit(id == Missing)
	}
	// The rows may all be alike, so a small table makes room for a few at a time.
	for missed = missed[:n]; len(missed) > 0; missed = missed[n:] {
		n = min(len(missed), max(t.count/2, 64))
		if err := t.add(from, missed[:n], ids); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) add(from int, missed, ids []uint32) error {
	rows := &t.finder.rows
	if err := t.reserve(rows, missed); err != nil {
		return err
	}
	// Ids follow the order of the rows, so the two indexes take turns.
	for rest := missed; len(rest) > 0; {
		run, long := len(rest), len(rows.long) > 0 && rows.isLong[rest[0]]
		if len(rows.long) > 0 {
			for run = 1; run < len(rest) && rows.isLong[rest[run]] == long; {
				run++
			}
		}
		next := uint32(t.count)
		if long {
			t.count = int(t.strings.insert(rows, rest[:run], ids, next))
		} else {
			t.count = int(t.packed.insert(rows.words, t.finder.work.slots, rest[:run], ids, next))
		}
		for _, row := range rest[:run] {
			if ids[row] == next {
				t.fresh = append(t.fresh, uint32(from)+row)
				next++
			}
		}
		rest = rest[run:]
	}
	return nil
}

// reserve makes room for the missed rows, as if they all differed.
func (t *Table) reserve(rows *encoded, missed []uint32) error {
	long, size := 0, 0
	if len(rows.long) > 0 {
		for _, row := range missed {
			if rows.isLong[row] {
				long++
				size += len(rows.at(row))
			}
		}
	}
	short := len(missed) - long
	if long > short {
		long = max(long, t.expected)
	} else {
		short = max(short, t.expected)
	}
	t.expected = 0
	if short > 0 {
		before := t.packed.size()
		if err := t.packed.reserve(t.account, short); err != nil {
			return err
		}
		if t.packed.size() != before {
			t.packed.aim(rows.words, t.finder.work)
		}
	}
	if long > 0 {
		return t.strings.reserve(t.account, long, len(missed), size)
	}
	return nil
}

// Size returns the bytes that the table has charged to its account.
func (t *Table) Size() int64 {
	if t.packed == nil {
		return t.strings.size()
	}
	return t.strings.size() + t.packed.size()
}

// Close gives back the table's memory. That leaves it empty and fit for reuse.
func (t *Table) Close() {
	t.account.Shrink(t.Size())
	t.count, t.layout, t.packed, t.strings = 0, nil, nil, stringIndex{}
}

// Finder looks keys up in a table. Each goroutine needs its own.
type Finder struct {
	table *Table
	keys  canonicalizer
	rows  encoded
	work  probes
}

// probes are the lookups of a batch that are not yet decided.
type probes struct {
	rows, slots []uint32
	taken       []uint8
}

// NewFinder returns a reader of t.
func (t *Table) NewFinder() *Finder {
	return &Finder{table: t, keys: newCanonicalizer(t.types, t.others)}
}

// Find returns the id of each row of keys, or Missing, in dst's array if that
// is large enough. Integers may be wider or narrower than those inserted.
func (f *Finder) Find(keys []*vector.Vector, dst []uint32) []uint32 {
	dst = vector.Resize(dst, keys[0].Len())
	if f.table.count == 0 {
		fillMissing(dst)
		return dst
	}
	columns := f.keys.canonical(keys)
	for from := 0; from < len(dst); from += vector.BatchSize {
		f.find(columns, from, dst[from:min(from+vector.BatchSize, len(dst))])
	}
	return dst
}

func (f *Finder) find(columns []*vector.Vector, from int, ids []uint32) {
	t := f.table
	f.rows.encode(t.layout, columns, from, len(ids), t.seed)
	f.work.rows, f.work.slots = vector.Resize(f.work.rows, len(ids)), vector.Resize(f.work.slots, len(ids))
	f.work.taken = vector.Resize(f.work.taken, len(ids))
	if len(f.rows.long) < len(ids) {
		t.packed.find(f.rows.words, ids, f.work)
	}
	if len(f.rows.long) > 0 {
		t.strings.find(&f.rows, ids, f.work)
	}
}

func fillMissing(ids []uint32) {
	for i := range ids {
		ids[i] = Missing
	}
}

// bit compiles to an instruction that does not branch.
func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
