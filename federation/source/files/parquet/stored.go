package parquet

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/memory"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

var errTooLarge = sqlerr.New(sqlerr.ProgramLimitExceeded, "neighbouring values take more than 2 GB")

var decoderBuffers = sync.Pool{New: func() any { return memory.NewResizableBuffer(memory.DefaultAllocator) }}

// storedReader decodes a column in any encoding to its values as they are
// stored: Ints, Floats or Bytes, with nothing in the place of a NULL.
type storedReader struct {
	column file.ColumnChunkReader
	kind   vector.Kind
	// readPage appends the values of up to n entries of one page to dst.
	readPage func(dst *vector.Vector, n int, defs, reps []int16) (entries int, err error)
}

func newStoredReader(column *schema.Column, pages file.PageReader) *storedReader {
	//nolint:staticcheck // nothing else decodes pages that the caller has begun to read
	r := &storedReader{column: file.NewColumnReader(column, pages, memory.DefaultAllocator, &decoderBuffers), kind: vector.Bytes}
	switch c := r.column.(type) {
	case *file.BooleanColumnChunkReader:
		r.kind, r.readPage = vector.Ints, pageReader(c.ReadBatchInPage, appendBools)
	case *file.Int32ColumnChunkReader:
		r.kind, r.readPage = vector.Ints, pageReader(c.ReadBatchInPage, func(v *vector.Vector, s []int32) { v.Ints = appendWide(v.Ints, s) })
	case *file.Int64ColumnChunkReader:
		r.kind, r.readPage = vector.Ints, pageReader(c.ReadBatchInPage, func(v *vector.Vector, s []int64) { v.Ints = append(v.Ints, s...) })
	case *file.Float32ColumnChunkReader:
		r.kind, r.readPage = vector.Floats, pageReader(c.ReadBatchInPage, func(v *vector.Vector, s []float32) { v.Floats = appendWide(v.Floats, s) })
	case *file.Float64ColumnChunkReader:
		r.kind, r.readPage = vector.Floats, pageReader(c.ReadBatchInPage, func(v *vector.Vector, s []float64) { v.Floats = append(v.Floats, s...) })
	case *file.Int96ColumnChunkReader:
		r.readPage = pageReader(c.ReadBatchInPage, appendInt96s)
	case *file.ByteArrayColumnChunkReader:
		r.readPage = pageReader(c.ReadBatchInPage, appendArrays[pq.ByteArray])
	case *file.FixedLenByteArrayColumnChunkReader:
		r.readPage = pageReader(c.ReadBatchInPage, appendArrays[pq.FixedLenByteArray])
	}
	return r
}

func pageReader[T any](read func(int64, []T, []int16, []int16) (int64, int, error), add func(*vector.Vector, []T)) func(*vector.Vector, int, []int16, []int16) (int, error) {
	var scratch []T
	return func(dst *vector.Vector, n int, defs, reps []int16) (int, error) {
		scratch = vector.Resize(scratch, n)
		entries, values, err := read(int64(n), scratch, defs, reps)
		if err == nil {
			add(dst, scratch[:values])
		}
		return int(entries), err
	}
}

func appendWide[W int64 | float64, N int32 | float32](dst []W, src []N) []W {
	from := len(dst)
	dst = slices.Grow(dst, len(src))[:from+len(src)]
	added := dst[from:][:len(src)]
	for i, value := range src {
		added[i] = W(value)
	}
	return dst
}

func appendBools(dst *vector.Vector, values []bool) {
	for _, value := range values {
		var n int64
		if value {
			n = 1
		}
		dst.Ints = append(dst.Ints, n)
	}
}

func appendInt96s(dst *vector.Vector, values []pq.Int96) {
	for i := range values {
		dst.AppendBytes(values[i][:])
	}
}

func appendArrays[T ~[]byte](dst *vector.Vector, values []T) {
	for _, value := range values {
		dst.AppendBytes(value)
	}
}

// read sets dst to the values of the next len(defs) entries, and defs and reps,
// which is as long, to their levels. Levels that the column lacks are left alone.
func (r *storedReader) read(dst *vector.Vector, defs, reps []int16) error {
	dst.Reset(r.kind)
	for len(defs) > 0 {
		n, err := r.readPage(dst, len(defs), defs, reps)
		if err != nil || n == 0 {
			return cmp.Or(err, r.column.Err(), errShortPage)
		}
		if len(dst.Data) > math.MaxInt32 {
			return errTooLarge
		}
		defs, reps = defs[n:], reps[n:]
	}
	return nil
}

// resumedPages yields a page that has been read already, and then the rest.
type resumedPages struct {
	file.PageReader
	first   file.Page
	started bool
}

func (p *resumedPages) Next() bool {
	if !p.started {
		p.started = true
		return true
	}
	p.first = nil
	return p.PageReader.Next()
}

func (p *resumedPages) Page() file.Page {
	if p.first != nil {
		return p.first
	}
	return p.PageReader.Page()
}

// noPages is the rest of a column that has a single page.
type noPages struct{ file.PageReader }

func (noPages) Next() bool { return false }
func (noPages) Err() error { return nil }

// decodePlain returns the n values that data has in the plain encoding, as
// dictionaries and statistics do.
func decodePlain(column *schema.Column, data []byte, n int) (*vector.Vector, error) {
	if n > 8*len(data) {
		return nil, errShortPage
	}
	page := file.NewDataPageV1(memory.NewBufferBytes(data), int32(n), pq.Encodings.Plain, pq.Encodings.RLE, pq.Encodings.RLE, int32(len(data)))
	required := schema.NewColumn(column.SchemaNode().(*schema.PrimitiveNode), 0, 0)
	values, levels := new(vector.Vector), make([]int16, n)
	err := newStoredReader(required, &resumedPages{PageReader: noPages{}, first: page}).read(values, levels, levels)
	if err == nil && values.Len() != n {
		err = errShortPage
	}
	return values, err
}
