// Package tabular is what the file formats have in common: how a file's bytes
// reach a format, and how its rows come back.
package tabular

import (
	"io"

	"starcast/federation/source"
	"starcast/internal/vector"
)

// Input is an open file.
type Input struct {
	io.ReaderAt
	// Name is the file's whole path, for messages.
	Name string
	Size int64
	// Remote says that each read is a round trip, so reads should be few and large.
	Remote bool
}

// Table is some files of one format that agree on their columns.
type Table struct {
	Columns []source.Column
	Files   []File
}

// File is one file of a Table, whose numbers for the columns it uses. It is safe
// for concurrent use.
type File interface {
	// Digest is equal for copies of the file, wherever they are.
	Digest() uint64
	// Parts lists the pieces that can be read on their own.
	Parts() []Part
	// Range tells what is known of a column of a part without reading it.
	Range(part, column int) Range
	// Read lends some columns of a part to emit, whose errors it returns unchanged.
	Read(in Input, part int, columns []int, emit func(*vector.Batch) error) error
}

// Part is the size of a piece of a file.
type Part struct{ Rows, Bytes int64 }

// Range is what a column may hold. Its zero value rules nothing out.
type Range struct {
	// Bounds is nil, or flat with two rows between which every value lies. Text
	// is ordered by its bytes.
	Bounds           *vector.Vector
	NoNulls, AllNull bool
}
