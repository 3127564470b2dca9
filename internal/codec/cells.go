package codec

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

const (
	// slack is the room that follows a buffer's contents, so that short values
	// can be moved as whole words.
	slack = 32
	// longestInteger is the most bytes that the cell of an integer takes.
	longestInteger = 4 + 20
)

// cells are values as they go into rows: each after its length, or else escaped
// and before its delimiter. Cell i is data[ends[i]:ends[i+1]].
type cells struct {
	data []byte
	ends []int
}

// shape names the loops that write a column without a call for each value.
type shape uint8

const (
	anyShape shape = iota
	digitsShape
	verbatimShape
	int4Shape
	int8Shape
)

// columnWriter makes the cells of one column.
type columnWriter struct {
	printer Printer
	shape   shape
	// lines is nil unless the rows are text or CSV, where ending follows each value.
	lines  *lineWriter
	ending byte
	force  bool

	// Row i of the current rows is cell codes[i] of shown, or without codes cell i.
	shown *cells
	codes []uint32

	own cells
	// words has the cells of dictionary, once it has been used for as many rows as
	// it has values. Until then it is empty, and used counts them.
	dictionary *vector.Vector
	words      cells
	used       int
}

func shapeOf(t sqltype.Type, format int16) shape {
	switch l := layoutOf(t); {
	case format == TextFormat && t.IsInteger():
		return digitsShape
	case t.IsText(), format == BinaryFormat && l >= layoutBytes16:
		return verbatimShape
	case format == BinaryFormat && l == layoutInt4:
		return int4Shape
	case format == BinaryFormat && l == layoutInt8:
		return int8Shape
	}
	return anyShape
}

// show makes some rows of v the current ones.
func (w *columnWriter) show(v *vector.Vector, from, to int) {
	if v.Kind == vector.Dict && len(v.Nulls) == 0 {
		if v.Values != w.dictionary {
			w.dictionary, w.words.ends, w.used = v.Values, w.words.ends[:0], 0
		}
		if w.used += to - from; len(w.words.ends) == 0 && w.used >= v.Values.Len() && v.Values.Size() <= batchBytes {
			w.write(&w.words, v.Values, 0, v.Values.Len())
		}
		if len(w.words.ends) > 0 {
			w.shown, w.codes = &w.words, v.Codes[from:to]
			return
		}
	}
	w.write(&w.own, v, from, to)
	w.shown, w.codes = &w.own, nil
}

// write replaces the contents of c.
func (w *columnWriter) write(c *cells, v *vector.Vector, from, to int) {
	c.ends = slices.Grow(c.ends[:0], to-from+1)[:to-from+1]
	data, ends := c.data[:0], c.ends[1:]
	switch {
	case v.Kind == vector.Dict || len(v.Nulls) > 0 && slices.Contains(v.Nulls[from:to], true):
		data = w.writeAny(data, ends, v, from)
	case w.shape == digitsShape:
		data = w.writeDigits(data, ends, v.Ints[from:to])
	case w.shape == verbatimShape && w.needsNoCare(v, from, to):
		data = w.writeVerbatim(data, ends, v.Data, v.Offsets[from:to+1])
	case w.shape == int4Shape:
		for i, n := range v.Ints[from:to] {
			data = binary.BigEndian.AppendUint64(data, 4<<32|uint64(uint32(n)))
			ends[i] = len(data)
		}
	case w.shape == int8Shape:
		for i, n := range v.Ints[from:to] {
			data = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(data, 8), uint64(n))
			ends[i] = len(data)
		}
	default:
		data = w.writeAny(data, ends, v, from)
	}
	c.data = slices.Grow(data, slack)
}

func (w *columnWriter) writeAny(data []byte, ends []int, column *vector.Vector, from int) []byte {
	for i := range ends {
		switch v, at, ok := locate(column, from+i); {
		case w.lines != nil && ok:
			data = append(w.lines.protect(w.printer(data, v, at), len(data), w.force), w.ending)
		case w.lines != nil:
			data = append(append(data, w.lines.null...), w.ending)
		case ok:
			start := len(data)
			data = w.printer(append(data, 0, 0, 0, 0), v, at)
			binary.BigEndian.PutUint32(data[start:], uint32(len(data)-start-4))
		default:
			data = append(data, 0xff, 0xff, 0xff, 0xff)
		}
		ends[i] = len(data)
	}
	return data
}

// locate finds a row in a flat vector; ok is false for NULL.
func locate(v *vector.Vector, row int) (_ *vector.Vector, _ int, ok bool) {
	if v.Kind == vector.Dict && (len(v.Nulls) == 0 || !v.Nulls[row]) {
		v, row = v.Values, int(v.Codes[row])
	}
	return v, row, len(v.Nulls) == 0 || !v.Nulls[row]
}

// framing returns the bytes that a cell has before its value and after it.
func (w *columnWriter) framing() (before, after int) {
	if w.lines != nil {
		return 0, 1
	}
	return 4, 0
}

func (w *columnWriter) writeDigits(data []byte, ends []int, numbers []int64) []byte {
	const zeros, eight = 0x3030303030303030, 100_000_000
	data = slices.Grow(data, len(numbers)*longestInteger+slack)
	data = data[:cap(data)]
	before, after := w.framing()
	at, ending := 0, w.ending
	for i, n := range numbers {
		cell := (*[slack]byte)(data[at:])
		value, size := cell[before:], 0
		if uint64(n) < eight {
			digits := eightDigits(uint64(n))
			skipped := bits.TrailingZeros64(digits|1<<56) &^ 7
			binary.LittleEndian.PutUint64(value, (digits|zeros)>>(skipped&63))
			size = 8 - skipped>>3
		} else {
			size = len(strconv.AppendInt(value[:0], n, 10))
		}
		if value[size] = ending; before > 0 {
			binary.BigEndian.PutUint32(cell[:], uint32(size))
		}
		at += before + size + after
		ends[i] = at
	}
	return data[:at]
}

// eightDigits returns the decimal digits of n, below 10^8, the first in the lowest
// byte. Each step halves all the groups of digits at once.
func eightDigits(n uint64) uint64 {
	high := n * 109951163 >> 40 // n / 10000
	fours := high | (n-high*10000)<<32
	high = fours * 10486 >> 20 & 0x7f_0000007f // each / 100
	twos := high | (fours-high*100)<<16
	high = twos * 103 >> 10 & 0xf_000f_000f_000f // each / 10
	return high | (twos-high*10)<<8
}

// needsNoCare reports whether some rows of text can do without quotes and escapes.
func (w *columnWriter) needsNoCare(v *vector.Vector, from, to int) bool {
	if w.lines == nil {
		return true
	}
	for row := from; w.lines.csv && row < to; row++ {
		if w.lines.isAmbiguous(v.At(row)) {
			return false
		}
	}
	return !w.lines.hasSpecial(v.Data[v.Offsets[from]:v.Offsets[to]])
}

func (w *columnWriter) writeVerbatim(data []byte, ends []int, text []byte, offsets []int32) []byte {
	before, after := w.framing()
	data = slices.Grow(data, int(offsets[len(ends)]-offsets[0])+len(ends)*(before+after)+slack)
	data = data[:cap(data)]
	at := 0
	for i := range ends {
		start, size := int(offsets[i]), int(offsets[i+1]-offsets[i])
		binary.BigEndian.PutUint32(data[at:], uint32(size))
		at += before
		move(data[at:], text[start:], size)
		data[at+size] = w.ending
		at += size + after
		ends[i] = at
	}
	return data[:at]
}

// move copies size bytes. It may overwrite up to slack bytes of dst.
func move(dst, src []byte, size int) {
	if size <= 16 && len(src) >= 16 {
		*(*[16]byte)(dst) = [16]byte(src)
	} else {
		copy(dst, src[:size])
	}
}
