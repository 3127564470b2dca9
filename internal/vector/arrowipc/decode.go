package arrowipc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/zeebo/xxh3"

	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

const checksumSize = 8

// Decode reads a message that Encode wrote. The caller owns the batches, which
// share no memory with it. Consecutive batches that shared Values do so again.
func Decode(message []byte) (batches []*vector.Batch, err error) {
	defer func() {
		// Arrow's accessors report short buffers by panicking.
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
		if err != nil {
			batches, err = nil, sqlerr.New(sqlerr.DataCorrupted, "invalid Arrow message: %w", err)
		}
	}()
	end := len(message) - checksumSize
	if end < 0 || binary.LittleEndian.Uint64(message[end:]) != xxh3.Hash(message[:end]) {
		return nil, errors.New("wrong checksum")
	}
	for in := bytes.NewReader(message[:end]); in.Len() > 0 && err == nil; {
		batches, err = readStream(batches, in)
	}
	return batches, err
}

func readStream(batches []*vector.Batch, in *bytes.Reader) ([]*vector.Batch, error) {
	stream, err := ipc.NewReader(in, ipc.WithMetadataSizeLimit(in.Size()), ipc.WithBodySizeLimit(in.Size()))
	if err != nil {
		return nil, err
	}
	defer stream.Release()
	d := decoder{}
	for stream.Next() {
		record := stream.RecordBatch()
		b := &vector.Batch{Rows: int(record.NumRows()), Columns: make([]*vector.Vector, record.NumCols())}
		for i, column := range record.Columns() {
			if b.Columns[i], err = d.vector(column, record.Schema().Field(i).Metadata); err != nil {
				return nil, err
			}
			if b.Columns[i].Len() != b.Rows {
				return nil, errors.New("columns differ in length")
			}
		}
		batches = append(batches, b)
	}
	return batches, stream.Err()
}

// decoder holds the Values made of each of a stream's dictionaries.
type decoder map[arrow.ArrayData]*vector.Vector

// vector keeps a's buffers, which the garbage collector owns.
func (d decoder) vector(a arrow.Array, metadata arrow.Metadata) (*vector.Vector, error) {
	v := &vector.Vector{}
	switch a := a.(type) {
	case *array.Int64:
		v.Ints = slices.Clip(a.Int64Values())
	case *array.Struct:
		v.Ints = slices.Clip(a.Field(0).(*array.Int64).Int64Values())
		v.Scales = slices.Clip(a.Field(1).(*array.Uint8).Uint8Values()[:len(v.Ints)])
	case *array.Float64:
		v.Kind, v.Floats = vector.Floats, slices.Clip(a.Float64Values())
	case *array.Binary:
		if v.Kind = vector.Bytes; a.Len() > 0 {
			v.Offsets, v.Data = slices.Clip(a.ValueOffsets()), slices.Clip(a.ValueBytes())
			if v.Offsets[0] != 0 || !slices.IsSorted(v.Offsets) {
				return nil, errors.New("offsets are out of order")
			}
		}
	case *array.Dictionary:
		if err := d.dictionary(v, a, metadata); err != nil {
			return nil, err
		}
	default:
		return nil, fmt.Errorf("unexpected type %s", a.DataType())
	}
	if text, ok := metadata.GetValue(scaleKey); ok && v.Kind == vector.Ints {
		scale, err := strconv.ParseUint(text, 10, 8)
		if err != nil || scale > vector.MaxScale {
			return nil, fmt.Errorf("invalid scale %q", text)
		}
		v.Numeric, v.Scale = true, uint8(scale)
	}
	if a.NullN() > 0 {
		v.Nulls = make([]bool, v.Len())
		for i := range v.Nulls {
			v.Nulls[i] = a.IsNull(i)
		}
	}
	return v, nil
}

func (d decoder) dictionary(v *vector.Vector, a *array.Dictionary, metadata arrow.Metadata) (err error) {
	v.Kind, v.Codes = vector.Dict, slices.Clip(a.Indices().(*array.Uint32).Uint32Values())
	key := a.Data().Dictionary()
	if v.Values = d[key]; v.Values == nil {
		if v.Values, err = d.vector(a.Dictionary(), metadata); err != nil {
			return err
		}
		d[key] = v.Values
	}
	if v.Values.Kind == vector.Dict || len(v.Codes) > 0 && int(slices.Max(v.Codes)) >= v.Values.Len() {
		return errors.New("a code is outside its dictionary")
	}
	return nil
}
