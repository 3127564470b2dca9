// Package arrowipc writes batches in Arrow's IPC format and reads them back.
//
// Ints are int64, Floats float64, Bytes binary, and a Dict is a dictionary with
// uint32 indices. A numeric's scale is in its field's metadata, and one with
// per-row scales is a struct of int64 and uint8. Because a column's form can
// differ by batch, a message is a series of IPC streams, one for each run of
// batches with the same forms. A checksum ends it, because Arrow's reader
// allocates whatever a damaged length asks for, which can end the process.
package arrowipc

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/zeebo/xxh3"

	"starcast/internal/vector"
)

const scaleKey = "scale"

var scaledType = arrow.StructOf(
	arrow.Field{Name: "value", Type: arrow.PrimitiveTypes.Int64},
	arrow.Field{Name: "scale", Type: arrow.PrimitiveTypes.Uint8},
)

// Encode returns a self-contained message with the batches. A Dict with more
// Values than rows that use them is written flat.
func Encode(batches []*vector.Batch) ([]byte, error) {
	e := encoder{
		uses: map[*vector.Vector]int{}, floats: map[*vector.Vector]int{}, dictionaries: map[*vector.Vector]*array.Data{},
	}
	var size int64
	for _, b := range batches {
		size += b.Size() + 128*int64(len(b.Columns)+2)
		for _, v := range b.Columns {
			if v.Kind == vector.Dict {
				e.uses[v.Values] += b.Rows
			}
		}
	}
	e.out.Grow(int(size))
	for _, b := range batches {
		if err := e.write(b); err != nil {
			return nil, fmt.Errorf("could not encode a batch: %w", errors.Join(err, e.endStream()))
		}
	}
	if err := e.endStream(); err != nil {
		return nil, err
	}
	return binary.LittleEndian.AppendUint64(e.out.Bytes(), xxh3.Hash(e.out.Bytes())), nil
}

type encoder struct {
	out    bytes.Buffer
	stream *ipc.Writer
	schema *arrow.Schema
	// These are keyed by a Dict's Values.
	floats       map[*vector.Vector]int // serial numbers
	uses         map[*vector.Vector]int
	dictionaries map[*vector.Vector]*array.Data
}

func (e *encoder) write(b *vector.Batch) error {
	fields, columns := make([]arrow.Field, len(b.Columns)), make([]arrow.Array, len(b.Columns))
	for i, v := range b.Columns {
		if v.Len() != b.Rows {
			return fmt.Errorf("column %d has %d values for %d rows", i+1, v.Len(), b.Rows)
		}
		if v.Kind == vector.Dict && v.Values.Len() > e.uses[v.Values] {
			v = v.Flat(new(vector.Vector))
		}
		columns[i] = array.MakeFromData(e.data(v))
		fields[i] = arrow.Field{Name: strconv.Itoa(i + 1), Type: columns[i].DataType(), Nullable: true}
		if v.Kind == vector.Dict {
			v = v.Values
			// Arrow sends a dictionary again only if it differs by more than a
			// tolerance, so each one of floats gets a stream of its own.
			if v.Kind == vector.Floats {
				e.floats[v] = cmp.Or(e.floats[v], len(e.floats)+1)
				fields[i].Name += "." + strconv.Itoa(e.floats[v])
			}
		}
		if v.Kind == vector.Ints && (v.Numeric || v.Scale > 0) {
			fields[i].Metadata = arrow.NewMetadata([]string{scaleKey}, []string{strconv.Itoa(int(v.Scale))})
		}
	}
	if schema := arrow.NewSchema(fields, nil); !schema.Equal(e.schema) {
		if err := e.endStream(); err != nil {
			return err
		}
		e.stream, e.schema = ipc.NewWriter(&e.out, ipc.WithSchema(schema)), schema
	}
	return e.stream.Write(array.NewRecordBatch(e.schema, columns, int64(b.Rows)))
}

func (e *encoder) endStream() error {
	if e.stream == nil {
		return nil
	}
	return e.stream.Close()
}

// data describes v's buffers to Arrow without copying them.
func (e *encoder) data(v *vector.Vector) *array.Data {
	valid, nulls := validity(v.Nulls)
	n := v.Len()
	switch v.Kind {
	case vector.Floats:
		return array.NewData(arrow.PrimitiveTypes.Float64, n, []*memory.Buffer{valid, buffer(v.Floats)}, nil, nulls, 0)
	case vector.Bytes:
		offsets := v.Offsets
		if n == 0 {
			offsets = []int32{0}
		}
		return array.NewData(arrow.BinaryTypes.Binary, n, []*memory.Buffer{valid, buffer(offsets), buffer(v.Data)}, nil, nulls, 0)
	case vector.Dict:
		values := e.dictionaries[v.Values]
		if values == nil {
			values = e.data(v.Values)
			e.dictionaries[v.Values] = values
		}
		t := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Uint32, ValueType: values.DataType()}
		return array.NewDataWithDictionary(t, n, []*memory.Buffer{valid, buffer(v.Codes)}, nulls, 0, values)
	}
	if len(v.Scales) == 0 {
		return array.NewData(arrow.PrimitiveTypes.Int64, n, []*memory.Buffer{valid, buffer(v.Ints)}, nil, nulls, 0)
	}
	return array.NewData(scaledType, n, []*memory.Buffer{valid}, []arrow.ArrayData{
		array.NewData(arrow.PrimitiveTypes.Int64, n, []*memory.Buffer{nil, buffer(v.Ints)}, nil, 0, 0),
		array.NewData(arrow.PrimitiveTypes.Uint8, n, []*memory.Buffer{nil, buffer(v.Scales)}, nil, 0, 0),
	}, nulls, 0)
}

func buffer[T arrow.FixedWidthType](values []T) *memory.Buffer {
	return memory.NewBufferBytes(arrow.GetBytes(values))
}

// validity returns Arrow's bitmap of the values that are not NULL.
func validity(nulls []bool) (_ *memory.Buffer, count int) {
	bitmap := make([]byte, (len(nulls)+7)/8)
	for i, null := range nulls {
		if null {
			count++
		} else {
			bitmap[i/8] |= 1 << (i % 8)
		}
	}
	if count == 0 {
		return nil, 0
	}
	return memory.NewBufferBytes(bitmap), count
}
