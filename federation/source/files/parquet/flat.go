package parquet

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"starcast/internal/vector"
)

var errBadCode = errors.New("a value is not in the dictionary")

// flatReader reads a column that is not nested. A chunk's pages of dictionary
// codes come first. It decodes those itself, since the library would look each
// code up, and leaves the pages after them to the library.
type flatReader struct {
	leaf  *leaf
	pages file.PageReader

	dictionary    *vector.Vector
	left          int // rows left in the page of codes
	levels, codes hybrid

	rest *storedReader // nil while the pages have codes

	out, stored, converted vector.Vector
	scratch                []uint32
	defs                   []int16
	nulls                  []bool
}

func (r *flatReader) close() { _ = r.pages.Close() } // it only frees buffers

func (r *flatReader) available() (int, error) {
	for r.left == 0 && r.rest == nil {
		if !r.pages.Next() {
			return 0, cmp.Or(r.pages.Err(), errShortPage)
		}
		if err := r.startPage(r.pages.Page()); err != nil {
			return 0, err
		}
	}
	if r.rest != nil {
		return math.MaxInt, nil
	}
	return r.left, nil
}

func (r *flatReader) startPage(page file.Page) error {
	data, levelBytes, runLength := page.Data(), 0, true
	switch p := page.(type) {
	case *file.DictionaryPage:
		stored, err := decodePlain(r.leaf.column, data, int(p.NumValues()))
		if err == nil {
			r.dictionary, err = r.leaf.convert(stored, new(vector.Vector))
		}
		return err
	case *file.DataPageV1:
		if r.leaf.column.MaxDefinitionLevel() > 0 && len(data) >= 4 {
			data, levelBytes = data[4:], int(binary.LittleEndian.Uint32(data))
			runLength = p.DefinitionLevelEncoding() == pq.Encodings.RLE
		}
	case *file.DataPageV2:
		data, levelBytes = data[min(int(p.RepetitionLevelByteLen()), len(data)):], int(p.DefinitionLevelByteLen())
	}
	encoding := pq.Encoding(page.Encoding())
	coded := encoding == pq.Encodings.RLEDict || encoding == pq.Encodings.PlainDict
	if !coded || !runLength || r.dictionary == nil || r.dictionary.Len() == 0 {
		r.rest = newStoredReader(r.leaf.column, &resumedPages{PageReader: r.pages, first: page})
		return nil
	}
	if levelBytes > len(data) {
		return errShortPage
	}
	r.left, r.levels, r.codes = int(page.NumValues()), hybrid{data: data[:levelBytes], width: 1}, hybrid{}
	if data = data[levelBytes:]; len(data) > 0 {
		r.codes = hybrid{data: data[1:], width: uint(data[0])}
	}
	if r.codes.width > 32 {
		return errBadCode
	}
	return nil
}

func (r *flatReader) read(n int) (*vector.Vector, error) {
	if r.rest != nil {
		return r.readValues(n)
	}
	r.left -= n
	r.scratch = vector.Resize(r.scratch, n)
	codes, present := r.scratch, n
	r.nulls = r.nulls[:0]
	if r.leaf.column.MaxDefinitionLevel() > 0 && !r.levels.skipRepeats(1, n) {
		if err := r.levels.read(codes); err != nil {
			return nil, err
		}
		r.nulls, present = markNulls(r.nulls, codes)
	}
	if err := r.codes.read(codes[:present]); err != nil {
		return nil, err
	}
	spread(codes[:present], r.nulls)
	return &r.out, r.lookUp(codes)
}

// lookUp makes out of codes. Numbers are quicker to compute on written out.
func (r *flatReader) lookUp(codes []uint32) error {
	var ok bool
	out, values := &r.out, r.dictionary
	out.Kind, out.Numeric, out.Scale, out.Nulls = values.Kind, values.Numeric, values.Scale, r.nulls
	switch values.Kind {
	case vector.Ints:
		out.Ints, ok = gather(out.Ints, values.Ints, codes)
	case vector.Floats:
		out.Floats, ok = gather(out.Floats, values.Floats, codes)
	default:
		out.Kind, out.Codes, out.Values = vector.Dict, codes, values
		ok = int(slices.Max(codes)) < values.Len()
	}
	if !ok {
		return errBadCode
	}
	return nil
}

func gather[T any](dst, values []T, codes []uint32) ([]T, bool) {
	dst = vector.Resize(dst, len(codes))[:len(codes)]
	for i, code := range codes {
		if int(code) >= len(values) {
			return dst, false
		}
		dst[i] = values[code]
	}
	return dst, true
}

func (r *flatReader) readValues(n int) (*vector.Vector, error) {
	r.defs = vector.Resize(r.defs, n)
	if err := r.rest.read(&r.stored, r.defs, r.defs); err != nil {
		return nil, err
	}
	v, err := r.leaf.convert(&r.stored, &r.converted)
	if err != nil || v.Len() == n {
		return v, err
	}
	var present int
	if r.nulls, present = markNulls(r.nulls, r.defs); present != v.Len() || r.leaf.column.MaxDefinitionLevel() == 0 {
		return nil, errShortPage
	}
	switch v.Nulls = append(v.Nulls[:0], r.nulls...); v.Kind {
	case vector.Ints:
		v.Ints = spread(v.Ints, r.nulls)
	case vector.Floats:
		v.Floats = spread(v.Floats, r.nulls)
	default:
		v.Offsets = spreadOffsets(v.Offsets, r.nulls)
	}
	return v, nil
}

// markNulls turns definition levels into a vector's Nulls.
func markNulls[L int16 | uint32](nulls []bool, levels []L) (_ []bool, present int) {
	nulls = vector.Resize(nulls, len(levels))
	for i, level := range levels {
		if nulls[i] = level == 0; level != 0 {
			present++
		}
	}
	if present == len(levels) {
		return nulls[:0], present
	}
	return nulls, present
}

// spread moves values to the rows that are not NULL, in place if there is room,
// and zeroes the others.
func spread[T any](values []T, nulls []bool) []T {
	if len(nulls) == 0 {
		return values
	}
	var zero T
	next := len(values)
	values = slices.Grow(values, len(nulls)-next)[:len(nulls)]
	for i := len(nulls) - 1; i >= next; i-- {
		if nulls[i] {
			values[i] = zero
		} else {
			next--
			values[i] = values[next]
		}
	}
	return values
}

// spreadOffsets is spread for a Bytes vector.
func spreadOffsets(offsets []int32, nulls []bool) []int32 {
	if len(offsets) == 0 {
		offsets = append(offsets, 0)
	}
	next := len(offsets) - 1
	offsets = slices.Grow(offsets, len(nulls)-next)[:len(nulls)+1]
	for i := len(nulls); i > next; i-- {
		if offsets[i] = offsets[next]; !nulls[i-1] {
			next--
		}
	}
	return offsets
}
