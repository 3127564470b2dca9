package codec

import (
	"cmp"
	"encoding/binary"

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
	printers []Printer
	message  byte // the type of the message around each row; 0 for none
	binary   bool // the stream is binary COPY
	lines    *lineWriter
	header   []string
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
	e := &RowEncoder{message: 'D', printers: make([]Printer, len(types))}
	for i, t := range types {
		format := TextFormat
		if len(formats) > 0 {
			format = formats[min(i, len(formats)-1)]
		}
		if e.printers[i] = printerFor(t, format, settings); e.printers[i] == nil {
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
	for row := from; row < to; row++ {
		start := len(dst)
		if dst = e.begin(dst); e.lines != nil {
			dst = e.appendLine(dst, b, row)
		} else {
			dst = e.appendFields(dst, b, row)
		}
		dst = e.end(dst, start)
	}
	return dst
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

// locate finds a row in a flat vector; ok is false for NULL.
func locate(v *vector.Vector, row int) (_ *vector.Vector, _ int, ok bool) {
	if v.Kind == vector.Dict && (len(v.Nulls) == 0 || !v.Nulls[row]) {
		v, row = v.Values, int(v.Codes[row])
	}
	return v, row, len(v.Nulls) == 0 || !v.Nulls[row]
}

func (e *RowEncoder) appendFields(dst []byte, b *vector.Batch, row int) []byte {
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(e.printers)))
	for i, printer := range e.printers {
		dst = append(dst, 0xff, 0xff, 0xff, 0xff)
		if v, at, ok := locate(b.Columns[i], row); ok {
			start := len(dst)
			dst = printer(dst, v, at)
			binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
		}
	}
	return dst
}

func (e *RowEncoder) appendLine(dst []byte, b *vector.Batch, row int) []byte {
	for i, printer := range e.printers {
		dst = e.lines.separate(dst, i)
		if v, at, ok := locate(b.Columns[i], row); ok {
			dst = e.lines.protect(printer(dst, v, at), len(dst), e.lines.force[i])
		} else {
			dst = append(dst, e.lines.null...)
		}
	}
	return append(dst, '\n')
}

// lineWriter keeps values apart from the syntax of COPY's text and CSV formats.
type lineWriter struct {
	csv                      bool
	delimiter, quote, escape byte
	null                     string
	force                    []bool
	// special is not zero for a byte that makes CSV quote, or that text writes
	// as a backslash and this letter.
	special [256]byte
	scratch []byte
}

func newLineWriter(o CopyOptions, columns int) *lineWriter {
	w := &lineWriter{csv: o.Format == CopyCSV, force: make([]bool, columns)}
	if w.csv {
		w.delimiter, w.quote = cmp.Or(o.Delimiter, ','), cmp.Or(o.Quote, '"')
		w.escape = cmp.Or(o.Escape, w.quote)
		w.special[w.delimiter], w.special[w.quote], w.special['\n'], w.special['\r'] = 1, 1, 1, 1
		copy(w.force, o.ForceQuote)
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

// protect quotes or escapes the value dst[start:] if it needs that.
func (w *lineWriter) protect(dst []byte, start int, force bool) []byte {
	value := dst[start:]
	var special byte
	for _, c := range value {
		special |= w.special[c]
	}
	// Unquoted, these would read as NULL or as the end of the data.
	ambiguous := w.csv && (string(value) == w.null || len(w.force) == 1 && string(value) == `\.`)
	if special == 0 && !force && !ambiguous {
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
