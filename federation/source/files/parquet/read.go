package parquet

import (
	"fmt"
	"io"
	"math"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"golang.org/x/sync/errgroup"

	"starcast/federation/source/files/tabular"
	"starcast/internal/vector"
)

const (
	// Each column is read through a buffer of this size. Pages that are larger
	// pass it by, so a local one need only hold a page's header.
	localBuffer  = 32 << 10
	remoteBuffer = 4 << 20
	// remoteRequests is how many columns of a row group are fetched at once.
	remoteRequests = 8
	// batchBytes is about the most that a batch of long values takes.
	batchBytes = 16 << 20
)

// columnReader reads one column of a row group.
type columnReader interface {
	// available returns how many rows the next read may ask for, at least one.
	available() (int, error)
	// read lends the next n rows until it is called again.
	read(n int) (*vector.Vector, error)
	close()
}

// Read reads a row group.
func (f *tableFile) Read(in tabular.Input, part int, columns []int, emit func(*vector.Batch) error) error {
	left := f.parts[part].Rows
	if left == 0 {
		return nil
	}
	readers, err := f.open(in, part, columns)
	defer func() {
		for _, r := range readers {
			if r != nil {
				r.close()
			}
		}
	}()
	if err != nil {
		return err
	}
	width := max(f.meta.RowGroups[part].TotalByteSize/left, 1)
	batch := &vector.Batch{Columns: make([]*vector.Vector, len(columns))}
	for ; left > 0; left -= int64(batch.Rows) {
		batch.Rows = int(min(left, vector.BatchSize, batchBytes/width+1))
		if failed, err := fill(batch, readers); err != nil {
			return f.columnError(err, columns[failed])
		}
		if err := emit(batch); err != nil {
			return err
		}
	}
	return nil
}

// fill reads up to batch.Rows rows, or says which reader failed.
func fill(batch *vector.Batch, readers []columnReader) (i int, err error) {
	err = guarded(func() error {
		for i = range readers {
			n, err := readers[i].available()
			if err != nil {
				return err
			}
			batch.Rows = min(batch.Rows, n)
		}
		for i = range readers {
			if batch.Columns[i], err = readers[i].read(batch.Rows); err != nil {
				return err
			}
		}
		return nil
	})
	return i, err
}

func (f *tableFile) columnError(err error, column int) error {
	return locate(err, fmt.Sprintf("column %q of file %q", f.columns[column].Name, f.name))
}

// open returns readers that have fetched their first page. Some are nil if it fails.
func (f *tableFile) open(in tabular.Input, part int, columns []int) ([]columnReader, error) {
	properties := pq.NewReaderProperties(&pageBuffers)
	properties.BufferedStreamEnabled, properties.BufferSize = true, localBuffer
	// Some writers put a whole chunk in one page.
	properties.MaxCompressedPageSize = pq.DefaultMaxUncompressedPageSize
	if in.Remote {
		properties.BufferSize = remoteBuffer
	}
	reader, err := file.NewParquetReader(io.NewSectionReader(in, 0, in.Size), file.WithMetadata(f.meta), file.WithReadProps(properties))
	if err != nil {
		return nil, err
	}
	readers, group := make([]columnReader, len(columns)), reader.RowGroup(part)
	var fetches errgroup.Group
	fetches.SetLimit(remoteRequests)
	for i, column := range columns {
		start := func() error {
			err := guarded(func() (err error) {
				if readers[i], err = f.openColumn(group, column); err == nil {
					_, err = readers[i].available()
				}
				return err
			})
			if err != nil {
				return f.columnError(err, column)
			}
			return nil
		}
		if in.Remote {
			fetches.Go(start)
		} else if err := start(); err != nil {
			return readers, err
		}
	}
	return readers, fetches.Wait()
}

func (f *tableFile) openColumn(group *file.RowGroupReader, column int) (columnReader, error) {
	field := f.ordered[column]
	if field.untyped() {
		return nullReader{vector.New(f.columns[column].Type)}, nil
	}
	nested := &nestedReader{root: field}
	for _, l := range field.leaves {
		chunk, err := group.MetaData().ColumnChunk(l.index)
		if err != nil {
			return nil, err
		}
		pages, err := group.GetColumnPageReader(l.index)
		if err != nil {
			return nil, err
		}
		if field.shape == scalar {
			return &flatReader{leaf: l, pages: pages}, nil
		}
		nested.add(l, pages, chunk.NumValues())
	}
	return nested, nil
}

// nullReader reads a column that has only NULLs.
type nullReader struct{ nulls *vector.Vector }

func (nullReader) available() (int, error) { return math.MaxInt, nil }
func (nullReader) close()                  {}

func (r nullReader) read(n int) (*vector.Vector, error) {
	for r.nulls.Len() < n {
		r.nulls.AppendNull()
	}
	return r.nulls.Slice(0, n), nil
}
