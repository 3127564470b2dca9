package colcache

import (
	"sync"

	"starcast/internal/memory"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/hashkey"
)

// A dictionary is given up past these sizes, or if after trialRows rows more than
// 19 in 20 were new. A key into a dimension of millions of rows stays below that.
const (
	maxValues     = 4 << 20
	maxValueBytes = 256 << 20
	trialRows     = 4 * BlockRows
)

// dictionary numbers the values of a column that cannot be packed. That makes a
// text, uuid or scattered key as cheap to scan as a dense one. Values are told
// apart by their bytes, so each keeps its spelling; NULL is one of them.
type dictionary struct {
	t       sqltype.Type
	account *memory.Account

	mu sync.Mutex
	// numbers is nil if the column is not, or no longer, encoded.
	numbers *hashkey.Table
	values  *vector.Vector
	rows    int
	fresh   vector.Vector
}

func newDictionary(t sqltype.Type, account *memory.Account) *dictionary {
	d := &dictionary{t: t, account: account, values: vector.New(t)}
	switch {
	case t.OID == sqltype.NumericOID, t.IsFloat():
	case vector.KindOf(t) == vector.Ints:
		d.numbers = hashkey.New([]sqltype.Type{sqltype.Int8}, account)
	case t.OID == sqltype.UUIDOID:
		d.numbers = hashkey.New([]sqltype.Type{sqltype.UUID}, account)
	default:
		d.numbers = hashkey.New([]sqltype.Type{sqltype.Bytea}, account)
	}
	return d
}

// encode returns the code of each row in codes' array, or none.
func (d *dictionary) encode(v *vector.Vector, codes []uint32) (_ []uint32, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.numbers == nil {
		return codes[:0], nil
	}
	before := d.values.Size()
	codes = vector.Resize(codes, v.Len())
	for from := 0; from < len(codes); from += vector.BatchSize {
		to := min(from+vector.BatchSize, len(codes))
		part := v.Slice(from, to)
		if _, err := d.numbers.Insert([]*vector.Vector{part}, codes[from:to]); err != nil {
			return nil, err
		}
		d.fresh.Gather(part, d.numbers.Fresh())
		d.values.Append(&d.fresh)
	}
	d.rows += len(codes)
	if n := d.values.Len(); n > maxValues || d.values.Size() > maxValueBytes || d.rows >= trialRows && 20*n > 19*d.rows {
		d.numbers.Close()
		d.numbers, d.rows = nil, 0
	}
	return codes, d.account.Grow(d.values.Size() - before)
}

// finish returns the values, and whether they repeat enough to stay a dictionary.
func (d *dictionary) finish() (values *vector.Vector, worthwhile bool) {
	if d.numbers != nil {
		d.numbers.Close()
	}
	if 2*d.values.Len() > d.rows {
		d.account.Shrink(d.values.Size())
		return d.values, false
	}
	return d.values.Clone(), true
}
