package hashkey

import (
	"encoding/binary"
	"math"
	"slices"
	"unsafe"

	"github.com/zeebo/xxh3"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// layout places each key column in a row of words. It is guessed from the first
// rows. A wrong guess costs only speed: a value that does not fit is written out
// after the words.
type layout struct {
	fields []field
	words  int
	// bare marks a lone column of long strings, which are their own keys in the
	// string index. NULL is then the one key of the packed index.
	bare bool
}

// field is the place of one column. An integer takes 4 or 8 bytes. A string
// takes 4, 8 or 16, the last of which is its length, or none if it is long.
// NULL is the top bit alone: no string has that length, and the least integer
// gives way.
type field struct {
	offset, size int
	// full marks strings that fill 16 bytes and so need no length.
	full bool
}

func chooseLayout(types []sqltype.Type, columns []*vector.Vector) *layout {
	l := &layout{fields: make([]field, len(columns))}
	for i, v := range columns {
		l.fields[i] = chooseField(types[i], v, len(columns) == 1)
	}
	offset := 0
	for _, size := range []int{16, 8, 4} {
		for i := range l.fields {
			if l.fields[i].size == size {
				l.fields[i].offset = offset
				offset += size
			}
		}
	}
	l.words, l.bare = max((offset+7)/8, 1), len(columns) == 1 && offset == 0
	return l
}

func chooseField(t sqltype.Type, v *vector.Vector, alone bool) field {
	rows := min(v.Len(), vector.BatchSize)
	if v.Kind == vector.Ints {
		if alone || slices.ContainsFunc(v.Ints[:rows], func(n int64) bool { return n != int64(int32(n)) }) {
			return field{size: 8}
		}
		return field{size: 4}
	}
	if t.OID == sqltype.UUIDOID {
		return field{size: 16, full: true}
	}
	longest, long := 0, 0
	for i := range rows {
		length := len(v.At(i))
		longest, long = max(longest, length), long+bit(length >= 16)
	}
	switch {
	case long > rows/2:
		return field{}
	case longest < 4 && !alone:
		return field{size: 4}
	case longest < 8 && !alone, longest < 4:
		return field{size: 8}
	}
	return field{size: 16}
}

// holds reports whether the field can hold row i of v.
func (f field) holds(v *vector.Vector, i int) bool {
	switch {
	case len(v.Nulls) > 0 && v.Nulls[i]:
		return f.size > 0 && !f.full
	case v.Kind == vector.Ints && f.size == 8:
		return v.Ints[i] != math.MinInt64
	case v.Kind == vector.Ints:
		return uint64(v.Ints[i]+math.MaxInt32) <= 2*math.MaxInt32
	}
	return f.holdsLength(int(v.Offsets[i+1] - v.Offsets[i]))
}

func (f field) holdsLength(n int) bool {
	if f.full {
		return n == f.size
	}
	return n < f.size
}

// encoded is some rows in a table's layout.
type encoded struct {
	words  []uint64 // row after row; may be a column's own array
	buffer []uint64

	// long lists the rows that belong in the string index. The other fields
	// are set only if there are any.
	long    []uint32
	isLong  []bool
	hashes  []uint64
	offsets []int
	data    []byte // may be a column's own, or the words
	spelled []byte
}

func (e *encoded) at(row uint32) []byte { return e.data[e.offsets[row]:e.offsets[row+1]] }

// encode packs n rows of canonical columns, starting at from.
func (e *encoded) encode(l *layout, columns []*vector.Vector, from, n int, seed uint64) {
	e.long = e.long[:0]
	if v := columns[0]; len(columns) == 1 && v.Kind == vector.Ints && len(v.Nulls) == 0 && !slices.Contains(v.Ints[from:from+n], math.MinInt64) {
		e.words = unsafe.Slice((*uint64)(unsafe.Pointer(&v.Ints[from])), n)
		return
	}
	e.buffer = vector.Resize(e.buffer, n*l.words)
	e.words = e.buffer
	clear(e.words)
	if l.bare {
		e.borrowStrings(columns[0], from, n)
		e.hashLong(seed)
		return
	}
	whole := true
	for c, f := range l.fields {
		v := columns[c]
		switch {
		case f.size == 0:
			whole = false
			continue
		case v.Kind == vector.Ints:
			whole = f.packInts(e.words, l.words, v.Ints[from:from+n]) && whole
		default:
			whole = f.packStrings(e.words, l.words, v.Offsets[from:from+n+1], v.Data) && whole
		}
		if len(v.Nulls) > 0 {
			whole = f.packNulls(e.words, l.words, v.Nulls[from:from+n]) && whole
		}
	}
	if !whole {
		e.spellLong(l, columns, from, n)
	} else if l.words > 2 {
		e.borrowWords(l, n)
	}
	e.hashLong(seed)
}

// packInts fills the field in each row, and reports whether every value fit.
func (f field) packInts(words []uint64, stride int, values []int64) bool {
	at := f.offset / 8
	if f.size == 8 {
		for _, n := range values {
			words[at] = uint64(n)
			at += stride
		}
		return !slices.Contains(values, math.MinInt64)
	}
	shift, reach := uint(f.offset%8*8)&63, uint64(0)
	for _, n := range values {
		words[at] |= uint64(uint32(n)) << shift
		reach = max(reach, uint64(n+math.MaxInt32))
		at += stride
	}
	return reach <= 2*math.MaxInt32
}

// prefixMasks[n] keeps the first n bytes of two words.
var prefixMasks = func() (masks [17][2]uint64) {
	for n := range masks {
		masks[n] = [2]uint64{1<<(8*min(n, 8)) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// packStrings is as packInts.
func (f field) packStrings(words []uint64, stride int, offsets []int32, data []byte) bool {
	whole := true
	at, shift := f.offset/8-stride, uint(f.offset%8*8)&63
	lengthShift := uint(f.size-1) % 8 * 8
	var padded [16]byte
	for i, end := range offsets[1:] {
		at += stride
		start := int(offsets[i])
		length := int(end) - start
		if !f.holdsLength(length) {
			whole = false
			continue
		}
		source := &padded
		if start+16 <= len(data) {
			source = (*[16]byte)(data[start:])
		} else {
			copy(padded[:], data[start:end])
		}
		mask, tag := &prefixMasks[length], uint64(length&15)<<lengthShift
		low := binary.LittleEndian.Uint64(source[:8]) & mask[0]
		if f.size == 16 {
			words[at], words[at+1] = low, binary.LittleEndian.Uint64(source[8:])&mask[1]|tag
		} else {
			words[at] |= (low | tag) << shift
		}
	}
	return whole
}

// packNulls marks the field where it is NULL, and reports whether that is enough.
func (f field) packNulls(words []uint64, stride int, nulls []bool) bool {
	shift, last := f.offset%8*8, (f.size-1)/8
	mask := prefixMasks[f.size][0] << shift
	top := mask &^ (mask >> 1)
	for i, null := range nulls {
		at, chosen := i*stride+f.offset/8, -uint64(bit(null))
		words[at] &^= mask & chosen
		words[at+last] = words[at+last]&^(mask&chosen) | top&chosen
	}
	return !f.full || !slices.Contains(nulls, true)
}

func (e *encoded) resizeLong(n int) {
	e.isLong, e.hashes, e.offsets = vector.Resize(e.isLong, n), vector.Resize(e.hashes, n), vector.Resize(e.offsets, n+1)
	e.offsets[0] = 0
}

// endRow records where row i's bytes end, and whether it is long.
func (e *encoded) endRow(i, end int, long bool) {
	if e.offsets[i+1], e.isLong[i] = end, long; long {
		e.long = append(e.long, uint32(i))
	}
}

func (e *encoded) wordBytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(e.words))), 8*len(e.words))
}

// borrowStrings makes the keys of a bare layout.
func (e *encoded) borrowStrings(v *vector.Vector, from, n int) {
	e.resizeLong(n)
	e.data, e.offsets[0] = v.Data, int(v.Offsets[from])
	for i, end := range v.Offsets[from+1 : from+n+1] {
		e.endRow(i, int(end), len(v.Nulls) == 0 || !v.Nulls[from+i])
	}
}

// borrowWords makes the keys of wide rows whose values are all in their fields.
func (e *encoded) borrowWords(l *layout, n int) {
	e.resizeLong(n)
	e.data = e.wordBytes()
	for i := range n {
		e.endRow(i, (i+1)*8*l.words, true)
	}
}

// spellLong writes each row's words, then the values that are not in their fields.
func (e *encoded) spellLong(l *layout, columns []*vector.Vector, from, n int) {
	e.resizeLong(n)
	packed, data, width := e.wordBytes(), e.spelled[:0], 8*l.words
	for i := range n {
		start := len(data)
		data = append(data, packed[i*width:(i+1)*width]...)
		for c, v := range columns {
			if !l.fields[c].holds(v, from+i) {
				data = appendValue(binary.AppendUvarint(data, uint64(c)), v, from+i)
			}
		}
		e.endRow(i, len(data), l.words > 2 || len(data) > start+width)
	}
	e.data, e.spelled = data, data
}

func (e *encoded) hashLong(seed uint64) {
	for _, row := range e.long {
		e.hashes[row] = xxh3.HashSeed(e.at(row), seed)
	}
}

func appendValue(dst []byte, v *vector.Vector, i int) []byte {
	switch {
	case len(v.Nulls) > 0 && v.Nulls[i]:
		return append(dst, 0)
	case v.Kind == vector.Ints:
		return binary.LittleEndian.AppendUint64(append(dst, 1), uint64(v.Ints[i]))
	}
	value := v.At(i)
	return append(binary.AppendUvarint(dst, uint64(len(value)+1)), value...)
}
