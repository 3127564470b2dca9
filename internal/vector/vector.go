// Package vector holds columns of values in the few physical forms that the
// engine computes on. Buffers have Arrow's layout, so they cross the network
// without conversion. A vector does not know its SQL type: the plan does.
package vector

import (
	"starcast/internal/numeric"
	"starcast/internal/sqltype"
)

// BatchSize is the number of rows that producers aim for, so that a batch's
// working set stays in the core's own cache. Consumers accept any size.
const BatchSize = 2048

// Kind is the physical form of a vector.
type Kind uint8

const (
	// Ints holds boolean (0 or 1), the integers, oid, and date, time, timestamp
	// and timestamptz as PostgreSQL counts them, infinities included. It also
	// holds a numeric when every value is finite and fits: see Vector.Scale.
	Ints Kind = iota
	// Floats holds double precision, and real widened to it.
	Floats
	// Bytes holds every other value in PostgreSQL's binary format. That is the
	// text itself for the text types, with char(n) padded, and an enum's label.
	Bytes
	// Dict holds positions in another vector. Any type can take this form.
	Dict
)

// KindOf returns the flat form of a type. For numeric it is Ints, but a vector
// with a value that does not fit is Bytes, so the form can differ by batch.
func KindOf(t sqltype.Type) Kind {
	switch t.OID {
	case sqltype.BoolOID, sqltype.Int2OID, sqltype.Int4OID, sqltype.Int8OID, sqltype.OIDOID, sqltype.NumericOID,
		sqltype.DateOID, sqltype.TimeOID, sqltype.TimestampOID, sqltype.TimestamptzOID:
		return Ints
	case sqltype.Float4OID, sqltype.Float8OID:
		return Floats
	}
	return Bytes
}

// Vector is one column of a batch. Only the fields of its Kind are meaningful.
type Vector struct {
	Kind Kind
	// Nulls is empty if no value is NULL, and otherwise has one entry a row.
	// The slot of a NULL holds anything, except that a Dict's code is in range.
	Nulls []bool

	Ints []int64
	// Numeric marks Ints that are numerics: each stands for Ints[i] / 10^Scale,
	// with 0 <= Scale <= MaxScale.
	Numeric bool
	Scale   uint8
	// Scales is empty if every numeric prints with Scale digits after the point,
	// and otherwise has each value's own number of digits, at most Scale.
	Scales []uint8

	Floats []float64

	// Value i of a Bytes vector is Data[Offsets[i]:Offsets[i+1]].
	Offsets []int32
	Data    []byte

	// Value i of a Dict vector is value Codes[i] of Values, which is flat, may
	// hold NULLs and repeats, and never changes: consumers may keep it, and may
	// remember what they worked out for a code under the pointer.
	Codes  []uint32
	Values *Vector
}

// MaxScale is the largest scale of a numeric held in Ints.
const MaxScale = numeric.MaxScale

// Len returns the number of rows.
func (v *Vector) Len() int {
	switch v.Kind {
	case Ints:
		return len(v.Ints)
	case Floats:
		return len(v.Floats)
	case Bytes:
		return max(len(v.Offsets)-1, 0)
	}
	return len(v.Codes)
}

// IsNull reports whether row i is NULL.
func (v *Vector) IsNull(i int) bool {
	if len(v.Nulls) > 0 && v.Nulls[i] {
		return true
	}
	return v.Kind == Dict && v.Values.IsNull(int(v.Codes[i]))
}

// At returns row i of a Bytes vector, without copying.
func (v *Vector) At(i int) []byte { return v.Data[v.Offsets[i]:v.Offsets[i+1]] }

// Size returns the bytes that the rows take, leaving out a Dict's Values.
func (v *Vector) Size() int64 {
	return int64(len(v.Nulls) + len(v.Scales) + len(v.Data) +
		8*(len(v.Ints)+len(v.Floats)) + 4*(len(v.Offsets)+len(v.Codes)))
}

// FlatSize returns the bytes that the rows would take if they were flat.
func (v *Vector) FlatSize() int64 {
	if v.Kind != Dict || v.Values.Len() == 0 {
		return v.Size()
	}
	size := len(v.Nulls) + 8*len(v.Codes)
	if offsets := v.Values.Offsets; v.Values.Kind == Bytes {
		size -= 4 * len(v.Codes)
		for i, code := range v.Codes {
			if !v.IsNull(i) {
				size += int(offsets[code+1] - offsets[code])
			}
		}
	}
	return int64(size)
}

// Batch is some rows of a table. It can have rows and no columns.
//
// A batch passed to a callback is lent: it is valid until the callback
// returns, and must not be changed. Clone it to keep it.
type Batch struct {
	Rows    int
	Columns []*Vector
}

// Size returns the bytes that the rows take, leaving out dictionaries.
func (b *Batch) Size() (size int64) {
	for _, v := range b.Columns {
		size += v.Size()
	}
	return size
}

// FlatSize returns the bytes that the rows would take with no dictionary.
func (b *Batch) FlatSize() (size int64) {
	for _, v := range b.Columns {
		size += v.FlatSize()
	}
	return size
}
