package vector

import (
	"slices"

	"starcast/internal/sqltype"
)

// AppendInt adds a row to an Ints vector that is not numeric.
func (v *Vector) AppendInt(n int64) {
	v.Ints = append(v.Ints, n)
	v.appendValid()
}

// AppendFloat adds a row to a Floats vector.
func (v *Vector) AppendFloat(f float64) {
	v.Floats = append(v.Floats, f)
	v.appendValid()
}

// AppendBytes adds a row to a Bytes vector.
func (v *Vector) AppendBytes(b []byte) {
	v.Data = append(v.Data, b...)
	v.EndBytes()
}

// EndBytes makes a row of what was appended to Data since the last row.
func (v *Vector) EndBytes() {
	if len(v.Offsets) == 0 {
		v.Offsets = append(v.Offsets, 0)
	}
	v.Offsets = append(v.Offsets, int32(len(v.Data)))
	v.appendValid()
}

func (v *Vector) appendValid() {
	if len(v.Nulls) > 0 {
		v.Nulls = append(v.Nulls, false)
	}
}

// AppendNull adds a NULL.
func (v *Vector) AppendNull() {
	v.flatten()
	n := v.Len()
	switch v.Kind {
	case Ints:
		v.Ints = append(v.Ints, 0)
		if len(v.Scales) > 0 {
			v.Scales = append(v.Scales, v.Scale)
		}
	case Floats:
		v.Floats = append(v.Floats, 0)
	default:
		v.EndBytes()
	}
	v.Nulls = append(pad(v.Nulls[:min(len(v.Nulls), n)], n, false), true)
}

// pad lengthens s to n with copies of value.
func pad[T any](s []T, n int, value T) []T {
	from := len(s)
	s = slices.Grow(s, n-from)[:n]
	for i := from; i < n; i++ {
		s[i] = value
	}
	return s
}

func (v *Vector) flatten() {
	if v.Kind == Dict {
		*v = *v.Flat(new(Vector))
	}
}

// adopt readies v for rows of the flat vector src. An empty v takes src's form.
func (v *Vector) adopt(src *Vector) {
	if v.Len() == 0 {
		v.Reset(src.Kind)
		v.Numeric, v.Scale = src.Numeric, src.Scale
	}
	v.flatten()
}

// AppendRow adds row i of src, which has v's type and any form. It leaves v
// flat. Numerics find a common scale or become Bytes.
func (v *Vector) AppendRow(src *Vector, i int) {
	null := src.IsNull(i)
	if src.Kind == Dict {
		src, i = src.Values, int(src.Codes[i])
	}
	v.adopt(src)
	switch {
	case null:
		v.AppendNull()
	case src.Kind == Floats:
		v.AppendFloat(src.Floats[i])
	case src.Kind == Bytes && v.Kind == Bytes:
		v.AppendBytes(src.At(i))
	case src.Kind == Bytes:
		v.AppendNumeric(src.At(i))
	case src.Numeric || v.Numeric || v.Kind == Bytes:
		v.AppendScaled(src.ScaledAt(i))
	default:
		v.AppendInt(src.Ints[i])
	}
}

// Append adds all rows of src as AppendRow does. The caller keeps a Bytes
// vector under 2 GiB.
func (v *Vector) Append(src *Vector) {
	n, more := v.Len(), src.Len()
	if more == 0 {
		return
	}
	if src.Kind == Dict {
		if n == 0 {
			src.Flat(v)
			return
		}
		src = src.Flat(new(Vector))
	}
	v.adopt(src)
	if v.Kind == Ints && src.Kind == Ints && v.Scale < src.Scale {
		v.raiseScale(src.Scale)
	}
	if v.Kind != src.Kind || v.Kind == Ints && v.Scale != src.Scale {
		for i := range more {
			v.AppendRow(src, i)
		}
		return
	}
	v.Nulls = appendSparse(v.Nulls, n, src.Nulls, more, false)
	switch v.Kind {
	case Ints:
		v.Ints = append(v.Ints, src.Ints...)
		v.Scales = appendSparse(v.Scales, n, src.Scales, more, v.Scale)
	case Floats:
		v.Floats = append(v.Floats, src.Floats...)
	default:
		shift := int32(len(v.Data)) - src.Offsets[0]
		v.Data = append(v.Data, src.Data[src.Offsets[0]:src.Offsets[more]]...)
		v.Offsets = slices.Grow(pad(v.Offsets, n+1, 0), more)
		for _, offset := range src.Offsets[1:] {
			v.Offsets = append(v.Offsets, offset+shift)
		}
	}
}

// Extend is Append, except that Dicts of the same Values stay one. That spares
// whoever reads v from hashing or copying the values.
func (v *Vector) Extend(src *Vector) {
	switch n := v.Len(); {
	case n == 0:
		v.Set(src)
	case src.Kind == Dict && src.Values == v.Values:
		v.Nulls = appendSparse(v.Nulls, n, src.Nulls, len(src.Codes), false)
		v.Codes = append(v.Codes, src.Codes...)
	default:
		v.Append(src)
	}
}

// ExtendRows is Extend for some rows of src. It may overwrite scratch.
func (v *Vector) ExtendRows(src *Vector, rows []uint32, scratch *Vector) {
	plain := v.Len() > 0 && v.Kind == src.Kind && len(v.Nulls)+len(src.Nulls)+len(v.Scales)+len(src.Scales) == 0
	switch {
	case plain && v.Kind == Ints && v.Scale == src.Scale:
		v.Ints = appendRows(v.Ints, src.Ints, rows)
	case plain && v.Kind == Dict && v.Values == src.Values:
		v.Codes = appendRows(v.Codes, src.Codes, rows)
	default:
		scratch.Gather(src, rows)
		v.Extend(scratch)
	}
}

func appendRows[T any](dst, src []T, rows []uint32) []T {
	n := len(dst)
	dst = slices.Grow(dst, len(rows))[:n+len(rows)]
	gather(dst[n:], src, rows)
	return dst
}

// appendSparse joins arrays of n and more rows, each empty if all are usual.
func appendSparse[T any](dst []T, n int, src []T, more int, usual T) []T {
	if len(dst) == 0 && len(src) == 0 {
		return dst
	}
	return pad(append(pad(dst, n, usual), src...), n+more, usual)
}

// Slice returns a read-only view of the rows from from up to to.
func (v *Vector) Slice(from, to int) *Vector {
	s := &Vector{Kind: v.Kind, Numeric: v.Numeric, Scale: v.Scale, Nulls: window(v.Nulls, from, to)}
	switch v.Kind {
	case Ints:
		s.Ints, s.Scales = window(v.Ints, from, to), window(v.Scales, from, to)
	case Floats:
		s.Floats = window(v.Floats, from, to)
	case Bytes:
		if from < to {
			s.Data, s.Offsets = window(v.Data, int(v.Offsets[from]), int(v.Offsets[to])), make([]int32, to-from+1)
			for i := range s.Offsets {
				s.Offsets[i] = v.Offsets[from+i] - v.Offsets[from]
			}
		}
	case Dict:
		s.Codes, s.Values = window(v.Codes, from, to), v.Values
	}
	return s
}

func window[T any](s []T, from, to int) []T {
	if len(s) == 0 {
		return nil
	}
	return s[from:to:to]
}

// Slice returns a read-only view of the rows from from up to to.
func (b *Batch) Slice(from, to int) *Batch {
	s := &Batch{Rows: to - from, Columns: make([]*Vector, len(b.Columns))}
	for i, v := range b.Columns {
		s.Columns[i] = v.Slice(from, to)
	}
	return s
}

// NewBatch returns an empty batch with a flat column of each type.
func NewBatch(types []sqltype.Type) *Batch {
	b := &Batch{Columns: make([]*Vector, len(types))}
	for i, t := range types {
		b.Columns[i] = New(t)
	}
	return b
}

// Append adds the rows of src, which has b's types.
func (b *Batch) Append(src *Batch) {
	b.Rows += src.Rows
	for i, v := range b.Columns {
		v.Append(src.Columns[i])
	}
}

// Concat copies batches of the given types into one with flat columns.
func Concat(types []sqltype.Type, batches []*Batch) *Batch {
	all := NewBatch(types)
	for c, v := range all.Columns {
		var ints, floats, offsets, data int
		for _, b := range batches {
			src := b.Columns[c]
			ints, floats, offsets, data = ints+len(src.Ints), floats+len(src.Floats), offsets+len(src.Offsets), data+len(src.Data)
		}
		v.Ints, v.Floats = make([]int64, 0, ints), make([]float64, 0, floats)
		v.Offsets, v.Data = make([]int32, 0, offsets), make([]byte, 0, data)
	}
	for _, b := range batches {
		all.Append(b)
	}
	return all
}

// Repeat sets v to n copies of a row of src, flat. v must not be src.
func (v *Vector) Repeat(src *Vector, row, n int) {
	null := src.IsNull(row)
	if src.Kind == Dict {
		src, row = src.Values, int(src.Codes[row])
	}
	v.Reset(src.Kind)
	switch src.Kind {
	case Ints:
		var value int64
		if !null {
			value, v.Scale = src.ScaledAt(row)
		}
		v.Ints, v.Numeric = pad(v.Ints, n, value), src.Numeric
	case Floats:
		v.Floats = pad(v.Floats, n, src.Floats[row])
	default:
		for range n {
			v.AppendBytes(src.At(row))
		}
	}
	if null {
		v.Nulls = pad(v.Nulls, n, true)
	}
}
