package codec

import (
	"encoding/binary"
	"slices"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// copyHeader starts a binary COPY stream: a signature, no flags, no extension.
const copyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

// chunkRows is how many rows are decoded a column at a time, so that they stay in
// the fastest cache.
const chunkRows = 256

// CopyDecoder turns a binary COPY stream, split anywhere, into batches, which
// it lends to emit. After an error it must not be used again.
type CopyDecoder struct {
	rows           RowDecoder
	started, ended bool
	// pending is an incomplete row, not worth another try below need bytes.
	pending []byte
	need    int
	// widths has the size of each column's values, or noWidth.
	widths []int32
	// places has, row by row, where each field of some rows starts.
	places []int
}

// NewCopyDecoder returns a decoder for rows of the given types.
func NewCopyDecoder(types []sqltype.Type, emit func(*vector.Batch) error) *CopyDecoder {
	d := &CopyDecoder{rows: *NewRowDecoder(types, emit)}
	for _, l := range d.rows.layouts {
		d.widths = append(d.widths, l.width())
	}
	return d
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

// next decodes the header, rows or trailer at the start of b and returns their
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
	count, size := d.findRows(b)
	if count == 0 {
		return size, nil
	}
	for i := range d.widths {
		if err := d.decodeColumn(b, i, count); err != nil {
			return 0, err
		}
	}
	return size, d.rows.endRows(count, size)
}

// findRows fills places for the complete rows at the start of b, or as many as are
// worth decoding together. If there is none, size is a lower bound on the first's.
func (d *CopyDecoder) findRows(b []byte) (count, size int) {
	widths := d.widths
	most := min(chunkRows, vector.BatchSize-d.rows.batch.Rows, len(b)/(2+4*len(widths))+1)
	d.places = slices.Grow(d.places[:0], most*len(widths))[:most*len(widths)]
	places, room := d.places, batchBytes-d.rows.bytes
	for ; count < most && size < room && size+2 <= len(b) && int(binary.BigEndian.Uint16(b[size:])) == len(widths); count++ {
		end := findFields(b, size+2, widths, places[count*len(widths):])
		if end > len(b) && count == 0 {
			return 0, end
		} else if end > len(b) {
			break
		}
		size = end
	}
	return count, size
}

// findFields returns the end of a row's fields, or a lower bound that is beyond b.
func findFields(b []byte, at int, widths []int32, places []int) int {
	places = places[:len(widths)]
	for i, width := range widths {
		if at+4 > len(b) {
			return at + 4
		}
		places[i] = at
		// Going by the width lets the processor run ahead of the load.
		if size := int32(binary.BigEndian.Uint32(b[at : at+4])); size != width {
			at += 4 + int(max(size, 0))
			continue
		}
		at += 4 + int(width)
	}
	return at
}

// decodeColumn adds one field of each row that was found.
func (d *CopyDecoder) decodeColumn(b []byte, column, count int) error {
	v, l := d.rows.batch.Columns[column], d.rows.layouts[column]
	places, stride := d.places[column:], len(d.widths)
	row := 0
	switch {
	case len(v.Nulls) > 0:
	case l == layoutInt4, l == layoutInt8:
		row = decodeInts(v, b, places, stride, count, l.width())
	case l == layoutBytes:
		row = decodeBytes(v, b, places, stride, count)
	}
	for ; row < count; row++ {
		field := b[places[row*stride]:]
		if size := int(int32(binary.BigEndian.Uint32(field))); size == -1 {
			v.AppendNull()
		} else if size < 0 || !l.decode(v, field[4:4+size]) {
			return wrongField(column, size)
		}
	}
	return nil
}

// decodeInts stops before a NULL or a fault, and returns how many rows it has added.
func decodeInts(v *vector.Vector, b []byte, places []int, stride, count int, width int32) (row int) {
	have := len(v.Ints)
	ints := slices.Grow(v.Ints, count)[:have+count]
	for added := ints[have:]; row < len(added); row++ {
		at := places[row*stride]
		if int32(binary.BigEndian.Uint32(b[at:at+4])) != width {
			break
		}
		if width == 4 {
			added[row] = int64(int32(binary.BigEndian.Uint32(b[at+4 : at+8])))
		} else {
			added[row] = int64(binary.BigEndian.Uint64(b[at+4 : at+12]))
		}
	}
	v.Ints = ints[:have+row]
	return row
}

// decodeBytes is decodeInts for values that are kept as they come.
func decodeBytes(v *vector.Vector, b []byte, places []int, stride, count int) (row int) {
	data, offsets := v.Data, v.Offsets
	if len(offsets) == 0 {
		offsets = append(offsets, 0)
	}
	for ; row < count; row++ {
		at := places[row*stride]
		size := int(int32(binary.BigEndian.Uint32(b[at : at+4])))
		if size < 0 {
			break
		}
		data = slices.Grow(data, size+shortMove)
		move(data[len(data):cap(data)], b[at+4:], size)
		data = data[:len(data)+size]
		offsets = append(offsets, int32(len(data)))
	}
	v.Data, v.Offsets = data, offsets
	return row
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
