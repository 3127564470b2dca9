package codec

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// The protocol's format codes.
const (
	TextFormat   int16 = 0
	BinaryFormat int16 = 1
)

// firstUserOID is the lowest OID of an object that is not built in.
const firstUserOID = 16384

// CanEncode reports whether a RowEncoder can write type t in the given format
// exactly as PostgreSQL would.
func CanEncode(t sqltype.Type, format int16, settings sqltype.Settings) bool {
	return printerFor(t, format, settings) != nil
}

func printerFor(t sqltype.Type, format int16, settings sqltype.Settings) Printer {
	switch {
	case t.OID >= firstUserOID, t.User != nil && t.User.Local:
		return nil
	case t.OID == sqltype.TextArrayOID && t.User != nil && t.User.Labels != nil:
		return nil // the value names text as its element type, not the enum
	case format == BinaryFormat:
		return layoutOf(t).encode
	}
	return NewPrinter(t, settings)
}

// CopyFormat is the FORMAT option of COPY.
type CopyFormat uint8

// The formats of COPY.
const (
	CopyText CopyFormat = iota
	CopyCSV
	CopyBinary
)

// CopyOptions are the options of COPY TO. A zero field means the default.
type CopyOptions struct {
	Format                   CopyFormat
	Delimiter, Quote, Escape byte
	Null                     *string
	// ForceQuote is empty, or says for each column if CSV always quotes it.
	ForceQuote []bool
	// Header, unless nil, has the names for a first line of text or CSV.
	Header []string
	// Bare leaves out the CopyData framing, as for a file.
	Bare bool
}

// RowEncoder writes batches as DataRow messages or as COPY data. It is not safe
// for concurrent use.
type RowEncoder struct {
	columns []columnWriter
	grid    grid
	message byte // the type of the message around each row; 0 for none
	binary  bool // the stream is binary COPY
	lines   *lineWriter
	header  []string
	// unsigned says that the signature of binary COPY is still to be written.
	unsigned bool
}

// NewRowEncoder returns an encoder of DataRow messages. As in a Bind message,
// formats has no code (all text), one for all columns, or one for each.
func NewRowEncoder(types []sqltype.Type, formats []int16, settings sqltype.Settings) (*RowEncoder, error) {
	if len(formats) > 1 && len(formats) != len(types) {
		return nil, sqlerr.New(sqlerr.ProtocolViolation,
			"bind message has %d result formats but query has %d columns", len(formats), len(types))
	}
	e := &RowEncoder{message: 'D', columns: make([]columnWriter, len(types))}
	for i, t := range types {
		format := TextFormat
		if len(formats) > 0 {
			format = formats[min(i, len(formats)-1)]
		}
		e.columns[i] = columnWriter{printer: printerFor(t, format, settings), shape: shapeOf(t, format)}
		if e.columns[i].printer == nil {
			return nil, sqlerr.New(sqlerr.FeatureNotSupported,
				"cannot encode the type with OID %d in format %d under the session's settings", t.OID, format)
		}
	}
	return e, nil
}

// NewCopyEncoder returns an encoder of COPY data. The caller writes Header, the
// rows, and Trailer.
func NewCopyEncoder(types []sqltype.Type, options CopyOptions, settings sqltype.Settings) (*RowEncoder, error) {
	format := TextFormat
	if options.Format == CopyBinary {
		format = BinaryFormat
	}
	e, err := NewRowEncoder(types, []int16{format}, settings)
	if err != nil {
		return nil, err
	}
	if e.message = 'd'; options.Bare {
		e.message = 0
	}
	if e.binary = format == BinaryFormat; !e.binary {
		e.lines, e.header = newLineWriter(options, len(types)), options.Header
		for i := range e.columns {
			e.lines.direct(&e.columns[i], i < len(options.ForceQuote) && options.ForceQuote[i], i == len(types)-1)
		}
	}
	return e, nil
}

// Header appends what comes before the rows, if anything does. The signature of
// binary COPY waits for the next message, where drivers expect to find it.
func (e *RowEncoder) Header(dst []byte) []byte {
	start := len(dst)
	switch {
	case e.binary:
		e.unsigned = true
	case e.header != nil:
		dst = e.begin(dst)
		for i, name := range e.header {
			dst = e.lines.separate(dst, i)
			dst = e.lines.protect(append(dst, name...), len(dst), false)
		}
		return e.end(append(dst, '\n'), start)
	}
	return dst
}

// Trailer appends what comes after the rows, if anything does.
func (e *RowEncoder) Trailer(dst []byte) []byte {
	if e.binary {
		return e.end(append(e.begin(dst), 0xff, 0xff), len(dst))
	}
	return dst
}

// Append appends all rows of b.
func (e *RowEncoder) Append(dst []byte, b *vector.Batch) []byte {
	return e.AppendRows(dst, b, 0, b.Rows)
}

// AppendRows appends the rows of b from from up to to.
func (e *RowEncoder) AppendRows(dst []byte, b *vector.Batch, from, to int) []byte {
	g, stride := &e.grid, len(e.columns)
	for from < to {
		// The one row that may carry the signature goes by itself.
		start, signed, rows := len(dst), e.unsigned, min(gridCells/max(stride, 1)+1, to-from)
		if signed {
			rows = 1
		}
		g.cells, g.long = slices.Grow(g.cells[:0], rows*stride)[:rows*stride], g.long[:0]
		for i := range e.columns {
			e.columns[i].fill(g, g.cells[i:], stride, b.Columns[i], from, from+rows)
		}
		if dst, from = e.assemble(dst, rows), from+rows; signed {
			dst = e.end(slices.Insert(dst, start+e.framing(), []byte(copyHeader)...), start)
			e.unsigned = false
		}
	}
	return dst
}

// framing returns the size of the header of a row's message.
func (e *RowEncoder) framing() int {
	if e.message == 0 {
		return 0
	}
	return 5
}

// assemble appends the rows of the grid.
func (e *RowEncoder) assemble(dst []byte, rows int) []byte {
	// Every row starts with some of these bytes.
	var lead [8]byte
	framing, columns := e.framing(), e.columns
	lead[0] = e.message
	leading := framing
	if e.lines == nil {
		binary.BigEndian.PutUint16(lead[framing:], uint16(len(columns)))
		leading += 2
	} else if len(columns) == 0 {
		lead[framing] = '\n'
		leading++
	}
	g, at := &e.grid, len(dst)
	dst = slices.Grow(dst, rows*len(lead)+len(g.cells)*len(cell{})+len(g.long))
	dst = dst[:cap(dst)]
	for row := range rows {
		start := at
		*(*[8]byte)(dst[at:]) = lead
		at = g.put(dst, at+leading, g.cells[row*len(columns):(row+1)*len(columns)])
		if framing > 0 {
			binary.BigEndian.PutUint32(dst[start+1:], uint32(at-start-1))
		}
	}
	return dst[:at]
}

func (e *RowEncoder) begin(dst []byte) []byte {
	if e.message != 0 {
		dst = append(dst, e.message, 0, 0, 0, 0)
	}
	if e.unsigned {
		dst, e.unsigned = append(dst, copyHeader...), false
	}
	return dst
}

func (e *RowEncoder) end(dst []byte, start int) []byte {
	if e.message != 0 {
		binary.BigEndian.PutUint32(dst[start+1:], uint32(len(dst)-start-1))
	}
	return dst
}

// lineWriter keeps values apart from the syntax of COPY's text and CSV formats.
type lineWriter struct {
	csv                      bool
	delimiter, quote, escape byte
	null                     string
	// lone says that there is one column.
	lone bool
	// special is not zero for a byte that makes CSV quote, or that text writes
	// as a backslash and this letter.
	special [256]byte
	scratch []byte
}

func newLineWriter(o CopyOptions, columns int) *lineWriter {
	w := &lineWriter{csv: o.Format == CopyCSV, lone: columns == 1}
	if w.csv {
		w.delimiter, w.quote = cmp.Or(o.Delimiter, ','), cmp.Or(o.Quote, '"')
		w.escape = cmp.Or(o.Escape, w.quote)
		w.special[w.delimiter], w.special[w.quote], w.special['\n'], w.special['\r'] = 1, 1, 1, 1
	} else {
		w.delimiter, w.null = cmp.Or(o.Delimiter, '\t'), `\N`
		w.special[w.delimiter], w.special['\\'] = w.delimiter, '\\'
		copy(w.special['\b':], "btnvfr")
	}
	if o.Null != nil {
		w.null = *o.Null
	}
	return w
}

func (w *lineWriter) separate(dst []byte, column int) []byte {
	if column == 0 {
		return dst
	}
	return append(dst, w.delimiter)
}

// direct makes a column part of the lines.
func (w *lineWriter) direct(c *columnWriter, force, last bool) {
	if c.lines, c.ending, c.force = w, w.delimiter, force && w.csv; last {
		c.ending = '\n'
	}
	const digits = "-0123456789"
	nullIsNumber := w.csv && w.null != "" && strings.Trim(w.null, digits) == ""
	if c.force || c.shape == digitsShape && (nullIsNumber || w.hasSpecial([]byte(digits))) {
		c.shape = anyShape
	}
}

func (w *lineWriter) hasSpecial(value []byte) bool {
	var special byte
	for _, c := range value {
		special |= w.special[c]
	}
	return special != 0
}

// isAmbiguous reports whether an unquoted value would read as NULL or as the end of the data.
func (w *lineWriter) isAmbiguous(value []byte) bool {
	return w.csv && (string(value) == w.null || w.lone && string(value) == `\.`)
}

// protect quotes or escapes the value dst[start:] if it needs that.
func (w *lineWriter) protect(dst []byte, start int, force bool) []byte {
	value := dst[start:]
	if !force && !w.hasSpecial(value) && !w.isAmbiguous(value) {
		return dst
	}
	w.scratch, dst = append(w.scratch[:0], value...), dst[:start]
	if w.csv {
		return appendQuoted(dst, w.scratch, w.quote, w.escape)
	}
	for _, c := range w.scratch {
		if letter := w.special[c]; letter != 0 {
			dst = append(dst, '\\', letter)
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}
