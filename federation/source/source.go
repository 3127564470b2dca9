// Package source is the seam between Starcast and the places where rows live.
// Its subpackages each speak to one kind of upstream.
package source

import (
	"context"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// Shard is one upstream database or set of files. It connects when first used,
// and is safe for concurrent use. Its errors name it and never show a password.
type Shard interface {
	// Describe reads the shard's tables.
	Describe(ctx context.Context) (*Schema, error)
	// Open fixes one point in time for reading the given tables. It fails with
	// sqlerr.SchemaChanged if one of them no longer has its Signature.
	Open(ctx context.Context, tables []*Table, session Session) (Snapshot, error)
	// Close ends the shard's connections.
	Close()
}

// Database is a Shard that shows one schema of a database.
type Database interface {
	Shard
	// Identity is equal, on all peers, for shards that are the same database
	// and role. A Snapshot of one of them can read the tables of all.
	Identity() string
}

// Sampler is a Shard that can tell cheaply what a table looks like, so that a
// copy left on every shard is not mistaken for a sharded table.
type Sampler interface {
	Shard
	// Sample digests a small table whole, whatever the order of its rows, and a
	// bounded number of a large table's first rows.
	Sample(ctx context.Context, table *Table) (Sample, error)
}

// Sample is equal for tables that look the same.
type Sample struct {
	Rows   int64
	Digest string
	// Whole says that the table has no other rows.
	Whole bool
}

// Session is what a shard knows of the statement that reads it.
type Session struct {
	Settings sqltype.Settings
	User     string
	// QueryID lets an upstream's administrator trace a scan.
	QueryID string
}

// Snapshot is a shard at one point in time. Scans may run concurrently, and
// wait for each other rather than for a connection that may never come.
type Snapshot interface {
	// Version identifies the contents of a table: a copy read under an equal
	// version is current. It is empty if the shard can give no such proof.
	Version(table *Table) string
	// Scan lends rows to emit, from up to workers goroutines numbered from 0,
	// and stops the upstream's work if ctx ends or emit fails. It may read any
	// table of the shard, also one that Open was not given.
	Scan(ctx context.Context, scan *Scan, workers int, emit func(worker int, b *vector.Batch) error) (ScanStats, error)
	// Close gives back the snapshot's connections.
	Close()
}

// Scan asks a shard for rows.
type Scan struct {
	// Table drives the scan: Keys restrict it, and it is split among the workers.
	Table *Table
	// Query, which only PostgreSQL shards are given, computes the rows.
	Query *Query
	// Others are the Query's other tables. Those that Open was given may be left out.
	Others []*Table
	// Settings, unless zero, replace those that Open was given: a client can
	// change them in the middle of a transaction.
	Settings sqltype.Settings
	// Without a Query, the rows are these Columns of Table. The shard may drop
	// rows that fail Filter, in which column i of Table has ID i+1.
	Columns []int
	Filter  []*expr.Expr
	// Keys let the shard drop rows that will find no partner.
	Keys []KeyFilter
	// Lookup says that an index will find the few rows of Table that the query
	// wants, so that it should not be split.
	Lookup bool
}

// Query is a SELECT with a gap for the driving table. The shard fills it with
// a FROM item, without an alias, that has the table's columns.
type Query struct {
	Head, Tail string
	Types      []sqltype.Type
	// Splittable says that running the query on parts of the driving table, and
	// putting the results together, serves as well as running it once.
	Splittable bool
	// NotNull lists some columns that the driving table, as described, keeps from being NULL.
	NotNull []int
}

// KeyFilter lists the values that a column must have for its row to matter.
type KeyFilter struct {
	Column int
	// Values is flat, with no NULLs or repeats. It has the column's type, apart
	// from the typmod and the width of integers.
	Values *vector.Vector
	// Selectivity estimates the share of rows that pass.
	Selectivity float64
}

// ScanStats describes a finished scan.
type ScanStats struct {
	Rows, Bytes int64
	// Parts is the number of pieces that the table was read in.
	Parts int
	// Keys says in a few words each how key filters were applied.
	Keys []string
}
