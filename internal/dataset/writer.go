package dataset

import (
	"strconv"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// Writer takes a table's values one after another, in the order of its
// columns. A row ends with its last value.
type Writer struct {
	columns []Column
	batch   vector.Batch
	next    int // the column of the next value
}

func newWriter(columns []Column) *Writer {
	w := &Writer{columns: columns}
	for _, c := range columns {
		v := vector.New(c.Type)
		if v.Kind == vector.Bytes {
			v.Offsets = []int32{0}
		}
		if _, scale, ok := c.Type.PrecisionScale(); v.Numeric && ok {
			v.Scale = uint8(scale)
		}
		w.batch.Columns = append(w.batch.Columns, v)
	}
	return w
}

func (w *Writer) reset() {
	w.batch.Rows = 0
	for _, v := range w.batch.Columns {
		v.Ints, v.Data, v.Offsets = v.Ints[:0], v.Data[:0], v.Offsets[:min(len(v.Offsets), 1)]
	}
}

func (w *Writer) advance() {
	if w.next++; w.next == len(w.columns) {
		w.next = 0
		w.batch.Rows++
	}
}

// Int writes the next values, which are integers, days or hundredths.
func (w *Writer) Int(values ...int64) {
	for _, n := range values {
		v := w.batch.Columns[w.next]
		v.Ints = append(v.Ints, n)
		w.advance()
	}
}

// Text writes the next values, which are text.
func (w *Writer) Text(values ...string) {
	for _, s := range values {
		w.Add(s).End()
	}
}

// Add adds to the text value in hand, which End completes.
func (w *Writer) Add(s string) *Writer {
	v := w.batch.Columns[w.next]
	v.Data = append(v.Data, s...)
	return w
}

// AddBytes is Add for bytes.
func (w *Writer) AddBytes(b ...byte) *Writer {
	v := w.batch.Columns[w.next]
	v.Data = append(v.Data, b...)
	return w
}

// AddNumber adds n, with leading zeros up to the given width.
func (w *Writer) AddNumber(n int64, width int) *Writer {
	var buffer [20]byte
	digits := strconv.AppendInt(buffer[:0], n, 10)
	for range width - len(digits) {
		w.AddBytes('0')
	}
	return w.AddBytes(digits...)
}

// End completes the value in hand, padding it if its type is char(n).
func (w *Writer) End() {
	v := w.batch.Columns[w.next]
	if t := &w.columns[w.next].Type; t.OID == sqltype.BPCharOID {
		for end := int(v.Offsets[len(v.Offsets)-1] + t.Mod - typmodHeader); len(v.Data) < end; {
			v.Data = append(v.Data, ' ')
		}
	}
	v.Offsets = append(v.Offsets, int32(len(v.Data)))
	w.advance()
}
