// Package parquet reads Parquet files into vectors. The library finds and
// decompresses the pages; this package gives their values their SQL types.
package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/zeebo/xxh3"

	"starcast/federation/source"
	"starcast/federation/source/files/tabular"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// tailSize is how much of a file's end is read at once and goes into its digest,
// besides the footer. That is all of a small file, whose footer tells too little.
const tailSize = 256 << 10

// Options say how to read a file.
type Options struct {
	// RoundNanoseconds rounds times to microseconds. Otherwise it is an error to
	// read one that would change.
	RoundNanoseconds bool
}

// Footer is what a file says of itself.
type Footer struct {
	name   string
	meta   *metadata.FileMetaData
	digest uint64
	names  []string
	fields []*field
	parts  []tabular.Part
}

// Inspect reads a file's footer.
func Inspect(in tabular.Input, options Options) (f *Footer, err error) {
	f = &Footer{name: in.Name}
	if err := guarded(func() error { return f.read(in, options) }); err != nil {
		return nil, locate(err, fmt.Sprintf("Parquet file %q", in.Name))
	}
	return f, nil
}

func (f *Footer) read(in tabular.Input, options Options) error {
	footer, err := f.readTail(in)
	if err != nil {
		return err
	}
	if f.meta, err = metadata.NewFileMetaData(footer, nil); err != nil {
		return err
	}
	f.meta.SetSourceFileSize(in.Size)
	f.meta.WriterVersion() // it is worked out on first use, which readers would race for
	f.fields = fieldsOf(f.meta.Schema, options)
	for _, field := range f.fields {
		f.names = append(f.names, field.name)
	}
	f.names = tabular.Names(f.names)
	for _, group := range f.meta.RowGroups {
		part := tabular.Part{Rows: group.NumRows}
		for _, chunk := range group.Columns {
			m := chunk.GetMetaData()
			if m == nil || m.TotalCompressedSize < 0 || m.DataPageOffset > in.Size || m.TotalCompressedSize > in.Size {
				return errors.New("a column lies outside the file")
			}
			part.Bytes += m.TotalCompressedSize
		}
		if part.Rows < 0 || len(group.Columns) != f.meta.Schema.NumColumns() {
			return errors.New("a row group does not match the schema")
		}
		f.parts = append(f.parts, part)
	}
	return nil
}

// readTail returns the footer, which its length and four magic bytes follow.
func (f *Footer) readTail(in tabular.Input) ([]byte, error) {
	const trailer = 8
	last := func(n int64) ([]byte, error) {
		tail := make([]byte, n)
		_, err := io.ReadFull(io.NewSectionReader(in, in.Size-n, n), tail)
		f.digest = xxh3.Hash(tail)
		return tail, err
	}
	tail, err := last(min(in.Size, tailSize))
	switch magic := string(tail[max(len(tail)-4, 0):]); {
	case err != nil:
		return nil, err
	case magic == "PARE":
		return nil, sqlerr.New(sqlerr.FeatureNotSupported, "encryption is not supported")
	case magic != "PAR1" || len(tail) < trailer:
		return nil, errors.New("it is truncated, still being written, or not Parquet")
	}
	size := int64(binary.LittleEndian.Uint32(tail[len(tail)-trailer:])) + trailer
	if size > in.Size {
		return nil, errors.New("its footer is longer than the file")
	}
	if size > int64(len(tail)) {
		if tail, err = last(size); err != nil {
			return nil, err
		}
	}
	return tail[len(tail)-int(size) : len(tail)-trailer], nil
}

// guarded returns a panic as an error: the library panics on some damaged files.
func guarded(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is damaged: %v", cause)
		}
	}()
	return run()
}

// locate says where err arose. One without an SQLSTATE is damage to the file.
func locate(err error, place string) error {
	located := sqlerr.New(sqlerr.DataCorrupted, "cannot read %s: %w", place, err)
	if known, ok := errors.AsType[*sqlerr.Error](err); ok {
		located = sqlerr.New(known.Code, "cannot read %s: %s", place, known.Message)
		located.Hint = known.Hint
	}
	return located
}

// Combine makes a table of files that have the same columns, in any order.
func Combine(footers []*Footer) (*tabular.Table, error) {
	first := footers[0]
	table := &tabular.Table{Columns: make([]source.Column, len(first.names))}
	for i, name := range first.names {
		table.Columns[i] = source.Column{Name: name, Type: sqltype.Text, NotNull: true}
	}
	typedBy := make([]*Footer, len(first.names))
	for _, footer := range footers {
		positions, err := tabular.Align(first.names, footer.names, first.name, footer.name)
		if err != nil {
			return nil, err
		}
		m := &tableFile{Footer: footer, columns: table.Columns}
		for i, position := range positions {
			f, column := footer.fields[position], &table.Columns[i]
			m.ordered = append(m.ordered, f)
			column.NotNull = column.NotNull && f.defined == 0 && !f.untyped()
			switch {
			case f.untyped():
			case typedBy[i] == nil:
				typedBy[i], column.Type = footer, f.sqlType()
			case !column.Type.Equal(f.sqlType()):
				return nil, sqlerr.New(sqlerr.DatatypeMismatch, "column %q has different types in files %q and %q", column.Name, typedBy[i].name, footer.name).
					WithDetail("It is %s in the first and %s in the second.", typeName(column.Type), typeName(f.sqlType())).
					WithHint("Write the files with one schema, narrow the path, or make them two tables.")
			}
		}
		table.Files = append(table.Files, m)
	}
	return table, nil
}

func typeName(t sqltype.Type) string {
	if precision, scale, ok := t.PrecisionScale(); ok {
		return fmt.Sprintf("numeric(%d,%d)", precision, scale)
	}
	known, _ := pgtype.NewMap().TypeForOID(t.OID)
	return known.Name
}

// tableFile is a file with its fields in the order of a table's columns.
type tableFile struct {
	*Footer
	columns []source.Column
	ordered []*field
}

func (f *tableFile) Digest() uint64        { return f.digest }
func (f *tableFile) Parts() []tabular.Part { return f.parts }

// Range passes over statistics that are missing, damaged or from a writer known
// to get them wrong, and the bounds of floats, which leave out NaN.
func (f *tableFile) Range(part, column int) (r tabular.Range) {
	field := f.ordered[column]
	if field.shape != scalar || field.untyped() {
		return tabular.Range{AllNull: field.untyped()}
	}
	l := field.leaves[0]
	_ = guarded(func() error {
		chunk, err := f.meta.RowGroup(part).ColumnChunk(l.index)
		if err != nil {
			return err
		}
		stats, err := chunk.Statistics()
		if stats == nil || err != nil {
			return err
		}
		if stats.HasNullCount() {
			r.NoNulls, r.AllNull = stats.NullCount() == 0, stats.NullCount() == f.parts[part].Rows
		}
		raw := f.meta.RowGroups[part].Columns[l.index].MetaData.Statistics
		low, high := raw.MinValue, raw.MaxValue
		if low == nil && high == nil && l.column.SortOrder() == schema.SortSIGNED && l.column.TypeLength() <= 0 && l.column.PhysicalType() != pq.Types.ByteArray {
			low, high = raw.Min, raw.Max // the older fields compare everything as signed
		}
		if low != nil && high != nil && !l.typ.IsFloat() && l.typ.OID != sqltype.BoolOID {
			r.Bounds, err = l.bounds(low, high)
		}
		return err
	})
	return r
}

func (l *leaf) bounds(low, high []byte) (*vector.Vector, error) {
	var plain []byte
	for _, value := range [][]byte{low, high} {
		if l.column.PhysicalType() == pq.Types.ByteArray {
			plain = binary.LittleEndian.AppendUint32(plain, uint32(len(value)))
		}
		plain = append(plain, value...)
	}
	stored, err := decodePlain(l.column, plain, 2)
	if err != nil {
		return nil, err
	}
	return l.convert(stored, new(vector.Vector))
}
