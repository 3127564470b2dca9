package vector

import (
	"slices"

	"starcast/internal/sqltype"
)

// New returns an empty flat vector for values of type t.
func New(t sqltype.Type) *Vector {
	return &Vector{Kind: KindOf(t), Numeric: t.OID == sqltype.NumericOID}
}

// Reset empties v and gives it a form, keeping its buffers.
func (v *Vector) Reset(kind Kind) {
	*v = Vector{
		Kind: kind, Nulls: v.Nulls[:0], Ints: v.Ints[:0], Scales: v.Scales[:0], Floats: v.Floats[:0],
		Offsets: v.Offsets[:0], Data: v.Data[:0], Codes: v.Codes[:0],
	}
}

// Resize returns s with length n, reusing its array if that is large enough.
// The contents are undefined.
func Resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// Clone returns a copy that shares nothing with v but a Dict's Values.
func (v *Vector) Clone() *Vector {
	c := *v
	c.Nulls, c.Scales = slices.Clone(v.Nulls), slices.Clone(v.Scales)
	c.Ints, c.Floats = slices.Clone(v.Ints), slices.Clone(v.Floats)
	c.Offsets, c.Data, c.Codes = slices.Clone(v.Offsets), slices.Clone(v.Data), slices.Clone(v.Codes)
	return &c
}

// Clone returns a batch that the caller owns.
func (b *Batch) Clone() *Batch {
	c := &Batch{Rows: b.Rows, Columns: make([]*Vector, len(b.Columns))}
	for i, v := range b.Columns {
		c.Columns[i] = v.Clone()
	}
	return c
}

// Gather sets v to the given rows of src, in src's form. v must not be src.
func (v *Vector) Gather(src *Vector, rows []uint32) {
	v.Reset(src.Kind)
	if len(src.Nulls) > 0 {
		v.Nulls = gather(v.Nulls, src.Nulls, rows)
	}
	switch src.Kind {
	case Ints:
		v.Ints, v.Numeric, v.Scale = gather(v.Ints, src.Ints, rows), src.Numeric, src.Scale
		if len(src.Scales) > 0 {
			v.Scales = gather(v.Scales, src.Scales, rows)
		}
	case Floats:
		v.Floats = gather(v.Floats, src.Floats, rows)
	case Bytes:
		v.Offsets = Resize(v.Offsets, len(rows)+1)
		v.Offsets[0] = 0
		for i, row := range rows {
			v.Data = append(v.Data, src.At(int(row))...)
			v.Offsets[i+1] = int32(len(v.Data))
		}
	case Dict:
		v.Codes, v.Values = gather(v.Codes, src.Codes, rows), src.Values
	}
}

func gather[T any](dst, src []T, rows []uint32) []T {
	dst = Resize(dst, len(rows))
	for i, row := range rows {
		dst[i] = src[row]
	}
	return dst
}

// Flat returns v unless it is a Dict, whose values it writes out into scratch.
func (v *Vector) Flat(scratch *Vector) *Vector {
	if v.Kind != Dict {
		return v
	}
	scratch.Gather(v.Values, v.Codes)
	if len(scratch.Nulls) == 0 {
		scratch.Nulls = append(scratch.Nulls, v.Nulls...)
		return scratch
	}
	for i, null := range v.Nulls {
		scratch.Nulls[i] = scratch.Nulls[i] || null
	}
	return scratch
}

// Set makes v a copy of src, in src's form and v's own buffers.
func (v *Vector) Set(src *Vector) {
	v.Reset(src.Kind)
	v.Nulls = append(v.Nulls, src.Nulls...)
	switch src.Kind {
	case Ints:
		v.Ints, v.Scales = append(v.Ints, src.Ints...), append(v.Scales, src.Scales...)
		v.Numeric, v.Scale = src.Numeric, src.Scale
	case Floats:
		v.Floats = append(v.Floats, src.Floats...)
	case Bytes:
		v.Append(src)
	case Dict:
		v.Codes, v.Values = append(v.Codes, src.Codes...), src.Values
	}
}
