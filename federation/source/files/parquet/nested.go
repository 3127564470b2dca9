package parquet

import (
	"cmp"
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/parquet/file"

	"starcast/internal/codec"
	"starcast/internal/jsonb"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// cursor steps through the entries of a leaf of a nested column. An entry is a
// value, or says how far down the path to the leaf a NULL or an empty list is.
type cursor struct {
	leaf   *leaf
	pages  file.PageReader
	reader *storedReader
	print  codec.Printer
	unread int64

	defs, reps        []int16
	values            *vector.Vector
	entry, value      int
	stored, converted vector.Vector
	// err ends the column: from then on, there seem to be only NULL rows.
	err error
}

// more reports whether there is an entry to look at.
func (c *cursor) more() bool {
	if c.entry == len(c.defs) && c.unread > 0 && c.err == nil {
		n := int(min(c.unread, vector.BatchSize))
		c.defs, c.reps, c.entry, c.value, c.unread = vector.Resize(c.defs, n), vector.Resize(c.reps, n), 0, 0, c.unread-int64(n)
		clear(c.defs)
		clear(c.reps)
		if c.err = c.reader.read(&c.stored, c.defs, c.reps); c.err == nil {
			c.values, c.err = c.leaf.convert(&c.stored, &c.converted)
		}
	}
	return c.err == nil && c.entry < len(c.defs)
}

func (c *cursor) level() int16 {
	if !c.more() {
		c.err = cmp.Or(c.err, errShortPage)
		return -1
	}
	return c.defs[c.entry]
}

// take passes an entry, and returns its row of values, or -1 if it has no value.
func (c *cursor) take() int {
	level := c.level()
	if level < 0 {
		return -1
	}
	if c.entry++; level < c.leaf.column.MaxDefinitionLevel() {
		return -1
	}
	if c.value == c.values.Len() {
		c.err = errShortPage
		return -1
	}
	c.value++
	return c.value - 1
}

// nestedReader puts a nested column together from its leaves: a list of plain
// values as an array, and anything else as jsonb.
type nestedReader struct {
	root    *field
	cursors []*cursor
	out     vector.Vector
	// members and text are scratch space for JSON.
	members []jsonb.Member
	text    []byte
}

func (r *nestedReader) add(l *leaf, pages file.PageReader, entries int64) {
	r.cursors = append(r.cursors, &cursor{
		leaf: l, pages: pages, reader: newStoredReader(l.column, pages), unread: entries,
		print: codec.NewPrinter(l.typ, sqltype.DefaultSettings),
	})
}

func (r *nestedReader) close() {
	for _, c := range r.cursors {
		_ = c.pages.Close() // it only frees buffers
	}
}

func (r *nestedReader) available() (int, error) { return math.MaxInt, nil }

func (r *nestedReader) read(n int) (*vector.Vector, error) {
	const jsonbVersion = 1
	out := &r.out
	out.Reset(vector.Bytes)
	for range n {
		switch {
		case r.skipBelow(r.root, r.root.defined):
			out.AppendNull()
			continue
		case r.root.isArray():
			out.Data = r.appendArray(out.Data)
		default:
			out.Data = r.appendJSON(append(out.Data, jsonbVersion), r.root)
		}
		if out.EndBytes(); len(out.Data) > math.MaxInt32 {
			return nil, errTooLarge
		}
	}
	for _, c := range r.cursors {
		if c.err != nil {
			return nil, c.err
		}
	}
	return out, nil
}

func (r *nestedReader) cursor(l *leaf) *cursor { return r.cursors[l.index-r.root.leaves[0].index] }

// skipBelow passes the next value of f if it is not defined up to level.
func (r *nestedReader) skipBelow(f *field, level int16) bool {
	if r.cursor(f.leaves[0]).level() >= level {
		return false
	}
	for _, l := range f.leaves {
		r.cursor(l).take()
	}
	return true
}

// elements calls read, which must pass one element, for each in the next value of f.
func (r *nestedReader) elements(f *field, read func(i int)) {
	if r.skipBelow(f, f.defined+1) {
		return
	}
	c := r.cursor(f.leaves[0])
	for i := 0; i == 0 || c.more() && c.reps[c.entry] >= f.repeated; i++ {
		read(i)
	}
}

// appendArray writes PostgreSQL's binary format: dimensions, a flag for NULLs and
// the element type, then length and lower bound unless it is empty.
func (r *nestedReader) appendArray(dst []byte) []byte {
	const emptyHeader, header = 12, 20
	c, start, order := r.cursors[0], len(dst), binary.BigEndian
	dst = append(dst, make([]byte, header)...)
	order.PutUint32(dst[start+8:], c.leaf.typ.OID)
	r.elements(r.root, func(i int) {
		order.PutUint32(dst[start+12:], uint32(i+1))
		at := len(dst)
		dst = order.AppendUint32(dst, math.MaxUint32)
		if row := c.take(); row < 0 {
			order.PutUint32(dst[start+4:], 1)
		} else {
			dst = codec.Binary(dst, c.values, c.leaf.typ, row)
			order.PutUint32(dst[at:], uint32(len(dst)-at-4))
		}
	})
	if len(dst) == start+header {
		return dst[:start+emptyHeader]
	}
	order.PutUint32(dst[start:], 1)
	order.PutUint32(dst[start+16:], 1)
	return dst
}
