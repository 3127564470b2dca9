// Package config reads a peer's configuration from a file, flags and the
// environment, checks it, and fills in the defaults. It contacts nothing: a
// Config that loads is well formed, but its sources may still be unreachable.
package config

import (
	"log/slog"
	"time"
)

// Config is everything that a peer is told. Every default is filled in, and
// every local path is absolute.
type Config struct {
	Listen string // host:port for PostgreSQL clients
	HTTP   string // host:port for the console, metrics and health checks
	TLS    TLS

	MemoryLimit    int64 // bytes
	MaxConnections int
	TempDir        string
	// CatalogRefresh is how often the sources' catalogs are read again; 0 is never.
	CatalogRefresh time.Duration
	// Collation, if set, is the locale in which text sorts, whatever the sources do.
	Collation string
	Log       Log
	Settings  Settings

	Users   []User   // never empty
	Sources []Source // in the order written, which is the default search_path
	Views   []View   // in the order written, so a view may use an earlier one
	Cluster Cluster
}

// TLS names the PEM files that are presented to clients. Both or neither are set.
type TLS struct{ Cert, Key string }

// Log says what is logged, and how.
type Log struct {
	Level  slog.Level
	Format string // text or json
	// SlowQuery is the time from which a statement is logged; 0 logs none.
	SlowQuery time.Duration
}

// User is someone who may log in.
type User struct {
	Name string
	// Password is plain text or a SCRAM verifier, never empty.
	Password string
	// Generated marks a password that was made up, and must be shown once.
	Generated bool
	Admin     bool
	// Allow lists what the user may read, as schema.table or schema.*. Nil
	// allows everything, and an empty list nothing.
	Allow []string
}

// Kind is the sort of system behind a source.
type Kind string

// The kinds of source.
const (
	Postgres Kind = "postgres"
	MySQL    Kind = "mysql"
	Files    Kind = "files"
)

// Source is one schema of the federated database.
type Source struct {
	Name string
	Kind Kind
	// Shards has one entry for an unsharded database, and none for Files.
	Shards []Shard
	// Schema is the upstream schema whose tables appear. It is empty for MySQL,
	// where the URL names the database.
	Schema string
	// Tables holds options by table name. A table need not be listed to appear.
	Tables      map[string]Table
	Publication string
	// PoolSize is the most connections that a peer opens to each shard.
	PoolSize int
	Files    []File
}

// Shard is one database of a source. Its URLs may hold passwords: see Redact.
type Shard struct {
	URL      string
	Peer     string // the preferred scanner, if any
	Replicas []string
}

// Table holds the options of one table.
type Table struct {
	ShardKey     []string // rows with equal values in these columns share a shard
	ColocateWith string
	Replicated   *bool // nil if the configuration does not say
	Cache        bool
	MaxStaleness time.Duration
}

// File is a table made of one file, or of all that match a glob. Apart from
// Format, an option left at its zero value is worked out from the contents.
type File struct {
	Name   string
	Path   string // an absolute path, or an s3:// URL
	Format string // parquet, csv or tsv

	Columns   []Column
	Delimiter rune
	Decimal   rune   // '.' or ','
	DateOrder string // dmy, mdy or ymd
	Encoding  string
	Header    *bool
	SkipRows  int      // lines to pass over before the header
	Null      []string // spellings of NULL besides an empty field
	TotalRow  string   // skip or keep: what to do with a last row that looks like a total

	// Nanoseconds is "round" to let Parquet's times lose what is finer than a
	// microsecond, which is otherwise an error.
	Nanoseconds string
}

// Column gives a column of a text file its type, in PostgreSQL's spelling.
type Column struct{ Name, Type string }

// View is a view in schema public.
type View struct{ Name, SQL string }

// Cluster is this peer's place among the others.
type Cluster struct {
	// Enabled is false for a single peer, which has only Name and BlockSize.
	Enabled bool
	Name    string
	// Gossip and Flight are the host:port addresses to listen on.
	Gossip, Flight string
	// AdvertiseGossip and AdvertiseFlight are where other peers reach those
	// listeners, if that is somewhere else. A port left out is the listener's.
	AdvertiseGossip, AdvertiseFlight string

	Join      []string
	Secret    string
	BlockSize int64 // the bytes of rows in one block of a broadcast
}
