package codec

import (
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// batchBytes ends a batch of wide rows early.
const batchBytes = 4 << 20

// RowDecoder turns rows in binary format into batches, which it lends to emit.
// After an error it must not be used again.
type RowDecoder struct {
	layouts []layout
	batch   *vector.Batch
	emit    func(*vector.Batch) error
	bytes   int
	emitted int64
}

// NewRowDecoder returns a decoder for rows of the given types.
func NewRowDecoder(types []sqltype.Type, emit func(*vector.Batch) error) *RowDecoder {
	d := &RowDecoder{batch: vector.NewBatch(types), emit: emit}
	for _, t := range types {
		d.layouts = append(d.layouts, layoutOf(t))
	}
	return d
}

// Rows returns the number of rows decoded so far.
func (d *RowDecoder) Rows() int64 { return d.emitted + int64(d.batch.Rows) }

// Row adds the values of a DataRow, in which nil is NULL.
func (d *RowDecoder) Row(values [][]byte) error {
	if len(values) != len(d.layouts) {
		return d.wrongCount(len(values))
	}
	size := 0
	for i, value := range values {
		if value == nil {
			d.batch.Columns[i].AppendNull()
		} else if !d.layouts[i].decode(d.batch.Columns[i], value) {
			return wrongField(i, len(value))
		}
		size += len(value)
	}
	return d.endRows(1, size)
}

func (d *RowDecoder) endRows(count, size int) error {
	d.batch.Rows += count
	if d.bytes += size; d.batch.Rows < vector.BatchSize && d.bytes < batchBytes {
		return nil
	}
	return d.Flush()
}

// Flush emits the rows that are waiting, if there are any.
func (d *RowDecoder) Flush() error {
	if d.batch.Rows == 0 {
		return nil
	}
	err := d.emit(d.batch)
	d.emitted += int64(d.batch.Rows)
	d.batch.Rows, d.bytes = 0, 0
	for i, v := range d.batch.Columns {
		if d.layouts[i] == layoutNumeric {
			v.Reset(vector.Ints)
			v.Numeric = true
		} else {
			v.Reset(v.Kind)
		}
	}
	return err
}

func (d *RowDecoder) wrongCount(count int) error {
	return malformed("row field count is %d, expected %d", count, len(d.layouts))
}

func wrongField(column, size int) error {
	return malformed("incorrect binary data format in column %d", column+1).
		WithDetail("A value of %d bytes is not valid for the column's type.", size)
}

func malformed(format string, args ...any) *sqlerr.Error {
	return sqlerr.New(sqlerr.InvalidBinaryRepresentation, format, args...)
}
