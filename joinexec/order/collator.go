package order

import (
	"bytes"
	"cmp"
	"context"

	"starcast/internal/memory"
	"starcast/internal/numeric"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/hashkey"
)

// method is how the values of a type are put in order.
type method uint8

const (
	byMachine   method = iota // Ints or Floats
	byNumeric                 // Ints of any one scale, or Bytes
	byBytes                   //
	byTrimmed                 // bytes without trailing blanks
	byLabel                   // an enum
	byCompanion               //
)

// Collator knows the order of one type, for sorts and for min and max. It is
// safe for concurrent use.
type Collator struct {
	env    *eval.Env
	t      sqltype.Type
	method method
	labels map[string]int
}

// NewCollator returns the order of t under its collation.
func NewCollator(env *eval.Env, t sqltype.Type) *Collator {
	c := &Collator{env: env, t: t, method: byCompanion}
	switch {
	case t.OID == sqltype.NumericOID:
		c.method = byNumeric
	case vector.KindOf(t) != vector.Bytes:
		c.method = byMachine
	case t.IsEnum():
		c.method, c.labels = byLabel, make(map[string]int, len(t.User.Labels))
		for i, label := range t.User.Labels {
			c.labels[label] = i
		}
	case t.OID == sqltype.ByteaOID, t.OID == sqltype.UUIDOID, t.OID == sqltype.CharOID:
		c.method = byBytes
	case t.IsText() && env.Bytewise(t.Collation):
		c.method = byBytes
		if t.OID == sqltype.BPCharOID {
			c.method = byTrimmed
		}
	}
	return c
}

// Native reports whether values are ordered without the companion.
func (c *Collator) Native() bool { return c.method != byCompanion }

// Compare orders two values of a Bytes vector, if Native holds.
func (c *Collator) Compare(a, b []byte) int {
	switch c.method {
	case byNumeric:
		return numeric.CompareBinary(a, b)
	case byTrimmed:
		return bytes.Compare(trim(a), trim(b))
	case byLabel:
		return cmp.Compare(c.labels[string(a)], c.labels[string(b)])
	}
	return bytes.Compare(a, b)
}

func trim(b []byte) []byte { return bytes.TrimRight(b, " ") }

// Rank returns, for each row of a Bytes vector, a number that compares as the
// value does; that of a NULL means nothing. It calls the companion once, with
// the distinct values, unless there are fewer than two.
func (c *Collator) Rank(ctx context.Context, v *vector.Vector) ([]uint32, error) {
	table := hashkey.New([]sqltype.Type{sqltype.Bytea}, memory.Unlimited())
	ids, err := table.Insert([]*vector.Vector{v}, nil)
	if err != nil {
		return nil, err
	}
	rows := make([]uint32, 0, table.Len())
	places := make([]uint32, table.Len()) // of each id among rows
	for id, row := range table.Fresh() {
		if !v.IsNull(int(row)) {
			places[id] = uint32(len(rows))
			rows = append(rows, row)
		}
	}
	if len(rows) < 2 {
		clear(ids)
		return ids, nil
	}
	var distinct vector.Vector
	distinct.Gather(v, rows)
	distinct.Nulls = nil
	ranks, err := c.env.Companion.Rank(ctx, c.t, &distinct)
	if err != nil {
		return nil, err
	}
	for i, id := range ids {
		ids[i] = ranks[places[id]]
	}
	return ids, nil
}

// RankSize is about the most that Rank allocates for so many rows of so many
// bytes in all. Callers charge it while they collect the rows, because by the
// time they rank them they may be short of memory.
func RankSize(rows int, size int64) int64 { return 64*int64(rows) + 2*size }
