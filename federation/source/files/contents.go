package files

import (
	"context"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"starcast/federation/source"
	"starcast/federation/source/files/store"
	"starcast/federation/source/files/tabular"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

const (
	// wholeBytes is the size up to which a table is not worth sharing out.
	wholeBytes = 8 << 20
	// maxColumns is PostgreSQL's limit for a table.
	maxColumns = 1600
)

// contents is a table while its files stay the same. It never changes.
type contents struct {
	files   *store.Set
	objects []store.Object
	// table has the first of columns. The others come from the folders' names, and
	// folders has their values with a row for each file.
	table   *tabular.Table
	folders []*vector.Vector
	columns []source.Column

	pieces      []piece
	rows, bytes int64
	// signature is equal on all peers that see copies of the same files. version
	// changes when a file is written to, even if signature does not.
	signature, version string
}

// piece is a part of a file that has rows.
type piece struct {
	tabular.Part
	file, part int
}

func newContents(ctx context.Context, files *store.Set, objects []store.Object, table *tabular.Table, options config.File) (*contents, error) {
	c := &contents{files: files, objects: objects, table: table, columns: slices.Clone(table.Columns)}
	if err := c.addFolderColumns(options); err != nil {
		return nil, err
	}
	if err := c.checkColumns(options); err != nil {
		return nil, err
	}
	var identity, stamps []byte
	for i, file := range table.Files {
		object := objects[i]
		identity = fmt.Appendf(identity, "%q %d %x\n", object.Name, object.Size, file.Digest())
		if stamps = fmt.Appendln(stamps, object.Stamp); files.Remote() {
			identity = fmt.Appendln(identity, object.Stamp)
		}
		for number, part := range file.Parts() {
			if part.Rows > 0 {
				c.pieces, c.rows, c.bytes = append(c.pieces, piece{part, i, number}), c.rows+part.Rows, c.bytes+part.Bytes
			}
		}
	}
	c.signature = fmt.Sprintf("%x", xxh3.Hash128(fmt.Append(identity, c.columns)).Bytes())
	c.version = fmt.Sprintf("%s-%x", c.signature, xxh3.Hash(stamps))
	c.estimate(ctx)
	return c, nil
}

func (c *contents) checkColumns(options config.File) error {
	if len(c.columns) > maxColumns {
		return sqlerr.New(sqlerr.ProgramLimitExceeded, "file %q has %d columns, and a table can have %d", c.files.Path(c.objects[0]), len(c.columns), maxColumns)
	}
	for _, declared := range options.Columns {
		switch at := c.position(declared.Name); {
		case at < 0:
			return sqlerr.New(sqlerr.ConfigFileError, "file %q has no column %q", c.files.Path(c.objects[0]), declared.Name).
				WithHint("Under columns, spell each name as the file does.")
		case at < len(c.table.Columns) && options.Format == "parquet":
			return sqlerr.New(sqlerr.ConfigFileError, "column %q of table %q has its type from the Parquet files", declared.Name, options.Name).
				WithHint("Remove it from columns, and cast it in a view.")
		}
	}
	return nil
}

func (c *contents) position(name string) int {
	return slices.IndexFunc(c.columns, func(column source.Column) bool { return column.Name == name })
}

func (c *contents) whole() bool { return len(c.pieces) < 2 || c.bytes <= wholeBytes }

// share deals out the pieces in turn, so that a range of a sorted table is spread too.
func (c *contents) share(share, shares int) (pieces []piece) {
	if c.whole() {
		return slices.Clone(c.pieces)
	}
	for i := share; i < len(c.pieces); i += shares {
		pieces = append(pieces, c.pieces[i])
	}
	return pieces
}

func (c *contents) describe(share, shares int) *source.Table {
	t := &source.Table{Columns: slices.Clone(c.columns), Signature: c.signature, Whole: c.whole()}
	for _, p := range c.share(share, shares) {
		t.Rows, t.Bytes = t.Rows+float64(p.Rows), t.Bytes+p.Bytes
	}
	for i := range t.Columns {
		t.Columns[i].Distinct = min(t.Columns[i].Distinct, t.Rows)
	}
	return t
}

// rangeOf tells what a column of a piece may hold.
func (c *contents) rangeOf(p piece, column int) tabular.Range {
	if column < len(c.table.Columns) {
		return c.table.Files[p.file].Range(p.part, column)
	}
	values := c.folders[column-len(c.table.Columns)]
	if values.IsNull(p.file) {
		return tabular.Range{AllNull: true}
	}
	bounds := new(vector.Vector)
	bounds.Repeat(values, p.file, 2)
	return tabular.Range{Bounds: bounds, NoNulls: true}
}

// read lends some columns of a piece to emit.
func (c *contents) read(ctx context.Context, p piece, columns []int, emit func(*vector.Batch) error) error {
	stored := slices.DeleteFunc(slices.Clone(columns), func(column int) bool { return column >= len(c.table.Columns) })
	batch := &vector.Batch{Columns: make([]*vector.Vector, len(columns))}
	return withFile(ctx, c.files, c.objects[p.file], func(in tabular.Input) error {
		return c.table.Files[p.file].Read(in, p.part, stored, func(read *vector.Batch) error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			next := read.Columns
			for i, column := range columns {
				if column < len(c.table.Columns) {
					batch.Columns[i], next = next[0], next[1:]
				} else if batch.Rows != read.Rows {
					batch.Columns[i] = repeated(c.folders[column-len(c.table.Columns)], p.file, read.Rows)
				}
			}
			batch.Rows = read.Rows
			return emit(batch)
		})
	})
}

// repeated returns n copies of a row. Text is not written out.
func repeated(values *vector.Vector, row, n int) *vector.Vector {
	v := new(vector.Vector)
	if values.Kind != vector.Bytes || values.IsNull(row) {
		v.Repeat(values, row, n)
		return v
	}
	v.Repeat(values, row, 1)
	return &vector.Vector{Kind: vector.Dict, Codes: make([]uint32, n), Values: v}
}
