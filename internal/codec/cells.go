package codec

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// cell is a value as it goes into a row: after its length, or else escaped and
// before its delimiter. The last byte is its size, so that a cell can be moved
// whole whatever it holds. One that is long has its place in grid.long instead.
type cell [32]byte

const (
	sizeByte = len(cell{}) - 1
	longCell = 0xff
	// gridCells is about how many cells are made before they are put into rows, so
	// that they stay in the fastest cache.
	gridCells = 512
	// maxWords is the largest dictionary whose cells are kept.
	maxWords = 1 << 15
)

// set copies by halves, since assigning a whole cell compiles to a call.
func (c *cell) set(from *cell) {
	const half = len(c) / 2
	*(*[half]byte)(c[:half]) = [half]byte(from[:half])
	*(*[half]byte)(c[half:]) = [half]byte(from[half:])
}

// grid is the cells of some rows, row by row.
type grid struct {
	cells []cell
	long  []byte
}

// take makes a cell of the end of g.long.
func (g *grid) take(c *cell, from int) {
	if size := len(g.long) - from; size <= sizeByte {
		copy(c[:], g.long[from:])
		c[sizeByte], g.long = byte(size), g.long[:from]
		return
	}
	binary.LittleEndian.PutUint64(c[:], uint64(from))
	binary.LittleEndian.PutUint64(c[8:], uint64(len(g.long)))
	c[sizeByte] = longCell
}

// put writes cells at dst[at:], and returns their end. There must be room for the
// whole of each.
func (g *grid) put(dst []byte, at int, cells []cell) int {
	for i := range cells {
		c := &cells[i]
		if size := c[sizeByte]; size != longCell {
			(*cell)(dst[at : at+len(c)]).set(c)
			at += int(size)
		} else {
			at += copy(dst[at:], g.long[binary.LittleEndian.Uint64(c[:]):binary.LittleEndian.Uint64(c[8:])])
		}
	}
	return at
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

	// words has the cells of dictionary, once used has counted as many rows as it
	// has values. It is of no use if any is long.
	dictionary *vector.Vector
	words      grid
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

// fill puts rows of v, from the given one on, in every stride'th of some of g's cells.
func (w *columnWriter) fill(g *grid, cells []cell, stride int, v *vector.Vector, from, to int) {
	switch {
	case len(v.Nulls) > 0 && slices.Contains(v.Nulls[from:to], true):
	case v.Kind == vector.Dict:
		if words := w.wordsOf(v.Values, to-from); words != nil {
			for i, code := range v.Codes[from:to] {
				cells[i*stride].set(&words[code])
			}
			return
		}
	case w.shape == digitsShape:
		w.fillDigits(cells, stride, v.Ints[from:to])
		return
	case w.shape == verbatimShape && w.needsNoCare(v, from, to):
		done := w.fillVerbatim(cells, stride, v.Data, v.Offsets[from:to+1])
		cells, from = cells[min(done*stride, len(cells)):], from+done
	case w.shape == int4Shape:
		for i, n := range v.Ints[from:to] {
			c := &cells[i*stride]
			binary.BigEndian.PutUint64(c[:], 4<<32|uint64(uint32(n)))
			c[sizeByte] = 4 + 4
		}
		return
	case w.shape == int8Shape:
		for i, n := range v.Ints[from:to] {
			c := &cells[i*stride]
			binary.BigEndian.PutUint32(c[:], 8)
			binary.BigEndian.PutUint64(c[4:], uint64(n))
			c[sizeByte] = 4 + 8
		}
		return
	}
	for i := range to - from {
		start := len(g.long)
		g.long = w.appendAny(g.long, v, from+i)
		g.take(&cells[i*stride], start)
	}
}

// wordsOf returns the cells of a dictionary's values, or nil if they are not worth keeping.
func (w *columnWriter) wordsOf(values *vector.Vector, rows int) []cell {
	words, count := &w.words, values.Len()
	if values != w.dictionary {
		w.dictionary, w.used, words.cells, words.long = values, 0, words.cells[:0], words.long[:0]
	}
	w.used += rows
	if len(words.cells) == 0 && w.used >= count && count <= maxWords && values.Size() <= int64(count*len(cell{})) {
		words.cells = slices.Grow(words.cells, count)[:count]
		w.fill(words, words.cells, 1, values, 0, count)
	}
	if len(words.cells) == 0 || len(words.long) > 0 {
		return nil
	}
	return words.cells
}

func (w *columnWriter) appendAny(data []byte, column *vector.Vector, row int) []byte {
	v, at, ok := locate(column, row)
	start := len(data)
	switch {
	case w.lines != nil && ok:
		return append(w.lines.protect(w.printer(data, v, at), start, w.force), w.ending)
	case w.lines != nil:
		return append(append(data, w.lines.null...), w.ending)
	case ok:
		data = w.printer(append(data, 0, 0, 0, 0), v, at)
		binary.BigEndian.PutUint32(data[start:], uint32(len(data)-start-4))
		return data
	}
	return append(data, 0xff, 0xff, 0xff, 0xff)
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

func (w *columnWriter) fillDigits(cells []cell, stride int, numbers []int64) {
	const zeros, eight = 0x3030303030303030, 100_000_000
	before, after := w.framing()
	before, ending := before&4, w.ending // The mask spares checks of bounds.
	for i, n := range numbers {
		c := &cells[i*stride]
		var size int
		if uint64(n) < eight {
			digits := uint64(fourDigits[uint32(n)/10_000]) | uint64(fourDigits[uint32(n)%10_000])<<32
			skipped := bits.TrailingZeros64(digits|1<<56) & 56
			size = 8 - skipped>>3
			binary.BigEndian.PutUint32(c[:], uint32(size))
			binary.LittleEndian.PutUint64(c[before:before+8], (digits|zeros)>>skipped)
		} else if size = len(strconv.AppendInt(c[before:before], n, 10)); before > 0 {
			binary.BigEndian.PutUint32(c[:], uint32(size))
		}
		c[(before+size)&sizeByte], c[sizeByte] = ending, byte(before+size+after)
	}
}

// fourDigits has the decimal digits of each number below 10,000, the first in the lowest byte.
var fourDigits = func() (table [10_000]uint32) {
	for n := range uint32(len(table)) {
		table[n] = n/1000 | n/100%10<<8 | n/10%10<<16 | n%10<<24
	}
	return table
}()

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

// fillVerbatim stops before a long value, and returns the number of cells that it has filled.
func (w *columnWriter) fillVerbatim(cells []cell, stride int, text []byte, offsets []int32) int {
	before, after := w.framing()
	for i := range len(offsets) - 1 {
		start, size := int(offsets[i]), int(offsets[i+1]-offsets[i])
		if before+size+after > sizeByte {
			return i
		}
		c := &cells[i*stride]
		binary.BigEndian.PutUint32(c[:], uint32(size))
		move(c[before:], text[start:], size)
		c[before+size] = w.ending
		c[sizeByte] = byte(before + size + after)
	}
	return len(offsets) - 1
}

// shortMove is the bytes that move copies at least, so dst must have room for them.
const shortMove = 16

// move copies size bytes, without a call if they are few.
func move(dst, src []byte, size int) {
	if size <= shortMove && len(src) >= shortMove {
		*(*[shortMove]byte)(dst) = [shortMove]byte(src)
	} else {
		copy(dst, src[:size])
	}
}
