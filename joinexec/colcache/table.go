// Package colcache holds a table in memory as compact columns: integers and
// decimals in the fewest bits that a block's range needs, and repeated values as
// codes into one dictionary for the column. Tables never change once built.
package colcache

import (
	"starcast/internal/vector"
	"starcast/joinexec/kernel"
)

// BlockRows is the most rows in a block.
const BlockRows = 1 << 16

// Table is rows in blocks, in no particular order.
type Table struct {
	Blocks []*Block
}

// Block is some rows of every column.
type Block struct {
	Rows    int
	Columns []Column
	// Live, unless nil, has a bit for each row that has not been deleted.
	Live kernel.Mask
}

// Form is how a block stores a column.
type Form uint8

// The forms.
const (
	Flat   Form = iota // Values has the rows
	Packed             // Bits has the rows of an Ints vector like Values
	Coded              // Bits has positions in Values, which many blocks share
)

// Column is one column of one block.
type Column struct {
	Form Form
	Bits kernel.Packed
	// Values of a Packed column is empty, and only gives its scale.
	Values *vector.Vector
	// Nulls, unless nil, has a bit for each NULL of a Packed column.
	Nulls kernel.Mask
	// Low and High bound a Flat column of Ints.
	Low, High int64
}

// Rows returns the number of rows that have not been deleted.
func (t *Table) Rows() (rows int) {
	for _, b := range t.Blocks {
		if b.Live == nil {
			rows += b.Rows
		} else {
			rows += b.Live.Count()
		}
	}
	return rows
}

// size returns the bytes that the column takes, leaving out a dictionary.
func (c *Column) size() int64 {
	if c.Form == Flat {
		return c.Values.Size()
	}
	return c.Bits.Size() + 8*int64(len(c.Nulls))
}

// Span is some rows of a block: N of them from First, which is a multiple of 64,
// or if Rows is not nil, those at these distances from First.
type Span struct {
	First, N int
	Rows     []uint32
}

// Len returns the number of rows.
func (s Span) Len() int {
	if s.Rows != nil {
		return len(s.Rows)
	}
	return s.N
}

// Read returns the rows of a span, in dst or as a view of the block. Scratch has
// room for one value of each.
func (c *Column) Read(dst *vector.Vector, s Span, scratch []uint32) *vector.Vector {
	if c.Form == Flat {
		view := c.Values.Slice(s.First, s.First+s.N)
		if s.Rows == nil {
			return view
		}
		dst.Gather(view, s.Rows)
		return dst
	}
	n := s.Len()
	if c.Form == Coded {
		dst.Reset(vector.Dict)
		dst.Codes, dst.Values = vector.Resize(dst.Codes, n), c.Values
		scratch = dst.Codes
	}
	if bits := c.Bits.Slice(s.First, s.N); s.Rows == nil {
		bits.Unpack(scratch)
	} else {
		bits.Gather(scratch, s.Rows)
	}
	if c.Form == Coded {
		return dst
	}
	dst.Reset(vector.Ints)
	dst.Ints, dst.Numeric, dst.Scale = vector.Resize(dst.Ints, n), c.Values.Numeric, c.Values.Scale
	kernel.Widen(dst.Ints, scratch[:n], c.Bits.Base)
	if c.Nulls != nil {
		nulls := c.Nulls[s.First/64:]
		dst.Nulls = vector.Resize(dst.Nulls, n)
		for i := range dst.Nulls {
			row := uint32(i)
			if s.Rows != nil {
				row = s.Rows[i]
			}
			dst.Nulls[i] = nulls.Has(row)
		}
	}
	return dst
}
