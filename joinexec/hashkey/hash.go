package hashkey

import (
	"math/bits"

	"github.com/zeebo/xxh3"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
)

// Odd numbers with no pattern: the fractions of the golden ratio and of pi.
// Peers must agree on them.
const (
	multiplierA = 0x9e3779b97f4a7c15
	multiplierB = 0x243f6a8885a308d3
	nullHash    = 0x13198a2e03707345
)

// fold multiplies, and mixes the halves of the product so that every bit of a
// bears on every bit of the result.
func fold(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high ^ low
}

// canonicalizer turns key columns into flat Ints or Bytes that are bytewise
// equal where the keys are equal.
type canonicalizer struct {
	keys    []*eval.Key
	columns []*vector.Vector
}

func newCanonicalizer(types, others []sqltype.Type) canonicalizer {
	c := canonicalizer{keys: make([]*eval.Key, len(types)), columns: make([]*vector.Vector, len(types))}
	for i, t := range types {
		if others == nil {
			c.keys[i] = eval.NewKey(t)
		} else {
			c.keys[i] = eval.NewSharedKey(t, others[i])
		}
	}
	return c
}

func (c *canonicalizer) canonical(keys []*vector.Vector) []*vector.Vector {
	for i, v := range keys {
		c.columns[i] = c.keys[i].Canonical(v)
	}
	return c.columns
}

// Hasher hashes rows for partitioning. Equal keys get equal hashes on every
// peer, whatever the form of their vectors and the width of their integers. All
// 64 bits are good, and unrelated to a key's place in any Table. Each goroutine
// needs its own Hasher.
type Hasher struct {
	keys   canonicalizer
	known  []knownHashes
	hashes []uint64
}

// knownHashes has the hash of each of a Dict's Values, once it has served as many rows.
type knownHashes struct {
	values *vector.Vector
	rows   int
	byCode []uint64
}

// NewHasher returns a hasher for one or more key columns, which it compares as
// a Table does.
func NewHasher(types []sqltype.Type) *Hasher {
	return &Hasher{keys: newCanonicalizer(types, nil), known: make([]knownHashes, len(types))}
}

// Hash returns the hash of each row, in dst's array if that is large enough.
func (h *Hasher) Hash(keys []*vector.Vector, dst []uint64) []uint64 {
	dst = vector.Resize(dst, keys[0].Len())
	clear(dst)
	for column, v := range keys {
		for i, value := range h.hashColumn(column, v) {
			dst[i] = fold(fold(dst[i]^value^multiplierB, multiplierA), multiplierB)
		}
	}
	return dst
}

func (h *Hasher) hashColumn(column int, v *vector.Vector) []uint64 {
	key, known := h.keys.keys[column], &h.known[column]
	if v.Values != known.values {
		*known = knownHashes{values: v.Values}
	}
	if known.rows += v.Len(); v.Kind != vector.Dict || known.rows < v.Values.Len() {
		h.hashes = hashValues(h.hashes, key.Canonical(v))
		return h.hashes
	}
	if known.byCode == nil {
		known.byCode = hashValues(nil, key.Canonical(v.Values))
	}
	h.hashes = vector.Resize(h.hashes, len(v.Codes))
	for i, code := range v.Codes {
		h.hashes[i] = known.byCode[code]
	}
	return hashNulls(h.hashes, v.Nulls)
}

// hashValues takes a canonical column.
func hashValues(dst []uint64, v *vector.Vector) []uint64 {
	dst = vector.Resize(dst, v.Len())
	for i := range dst {
		if v.Kind == vector.Ints {
			dst[i] = uint64(v.Ints[i])
		} else {
			dst[i] = xxh3.Hash(v.At(i))
		}
	}
	return hashNulls(dst, v.Nulls)
}

func hashNulls(hashes []uint64, nulls []bool) []uint64 {
	for i, null := range nulls {
		if null {
			hashes[i] = nullHash
		}
	}
	return hashes
}
