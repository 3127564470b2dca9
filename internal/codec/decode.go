package codec

import (
	"encoding/binary"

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
	return d.endRow(size)
}

// fields adds the length-prefixed fields of one row, which start at b[at], and
// returns where they end. If that is beyond b it adds nothing, and the result
// is a lower bound.
func (d *RowDecoder) fields(b []byte, at int) (int, error) {
	columns := d.batch.Columns[:len(d.layouts)]
	for i, l := range d.layouts {
		if at += 4; at > len(b) {
			return d.undo(at), nil
		}
		v, size := columns[i], int(int32(binary.BigEndian.Uint32(b[at-4:])))
		switch {
		case size > len(b)-at:
			return d.undo(at + size), nil
		case size == 4 && l == layoutInt4: // keys and dates, spared the call below
			v.AppendInt(int64(int32(binary.BigEndian.Uint32(b[at:]))))
		case size == 8 && l == layoutInt8:
			v.AppendInt(int64(binary.BigEndian.Uint64(b[at:])))
		case size == -1:
			v.AppendNull()
			continue
		case size < 0 || !l.decode(v, b[at:at+size]):
			return 0, wrongField(i, size)
		}
		at += size
	}
	return at, nil
}

// undo drops an incomplete row and returns end.
func (d *RowDecoder) undo(end int) int {
	for _, v := range d.batch.Columns {
		v.Truncate(d.batch.Rows)
	}
	return end
}

func (d *RowDecoder) endRow(size int) error {
	d.batch.Rows++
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

// copyHeader starts a binary COPY stream: a signature, no flags, no extension.
const copyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

// CopyDecoder turns a binary COPY stream, split anywhere, into batches, which
// it lends to emit. After an error it must not be used again.
type CopyDecoder struct {
	rows           RowDecoder
	started, ended bool
	// pending is an incomplete row, not worth another try below need bytes.
	pending []byte
	need    int
}

// NewCopyDecoder returns a decoder for rows of the given types.
func NewCopyDecoder(types []sqltype.Type, emit func(*vector.Batch) error) *CopyDecoder {
	return &CopyDecoder{rows: *NewRowDecoder(types, emit)}
}

// Rows returns the number of rows decoded so far.
func (d *CopyDecoder) Rows() int64 { return d.rows.Rows() }

// Write decodes the next part of the stream. It returns emit's errors unchanged.
func (d *CopyDecoder) Write(p []byte) (int, error) {
	b := p
	if len(d.pending) > 0 {
		d.pending = append(d.pending, p...)
		if b = d.pending; len(b) < d.need {
			return len(p), nil
		}
	}
	for len(b) > 0 {
		size, err := d.next(b)
		if err != nil {
			return 0, err
		}
		if size > len(b) {
			d.need = size
			break
		}
		b = b[size:]
	}
	d.pending = append(d.pending[:0], b...)
	return len(p), nil
}

// next decodes the header, row or trailer at the start of b and returns its
// size. If that is more than len(b) it is a lower bound, and nothing was done.
func (d *CopyDecoder) next(b []byte) (int, error) {
	switch {
	case d.ended:
		return 0, malformed("received copy data after EOF marker")
	case !d.started:
		if d.started = len(b) >= len(copyHeader); d.started && string(b[:len(copyHeader)]) != copyHeader {
			return 0, malformed("COPY file signature not recognized")
		}
		return len(copyHeader), nil
	case len(b) < 2:
		return 2, nil
	}
	if count := int(int16(binary.BigEndian.Uint16(b))); count != len(d.rows.layouts) {
		if d.ended = count == -1; d.ended {
			return 2, nil
		}
		return 0, d.rows.wrongCount(count)
	}
	size, err := d.rows.fields(b, 2)
	if err != nil || size > len(b) {
		return size, err
	}
	return size, d.rows.endRow(size)
}

// Flush emits the complete rows that are waiting, if there are any.
func (d *CopyDecoder) Flush() error { return d.rows.Flush() }

// Close emits the last rows. It fails if the stream was cut short.
func (d *CopyDecoder) Close() error {
	if !d.ended {
		return malformed("unexpected EOF in COPY data")
	}
	return d.Flush()
}
