// Package catalog merges what the shards hold into the tables that clients
// see, and keeps that picture current. It knows nothing of queries.
package catalog

import (
	"time"

	"starcast/federation/source"
	"starcast/internal/config"
)

// Catalog is the federated tables at one moment. It never changes; a refresh
// makes a new one.
type Catalog struct {
	// Sources are in the order of the configuration.
	Sources []*Source
	// Types and Collations are those that the tables use, in schema public.
	Types      []source.TypeDefinition
	Collations []source.Collation
	// Collation is how text sorts by default.
	Collation source.Collation
}

// Source is a schema of federated tables.
type Source struct {
	Name string
	// Layout is equal on the peers whose configurations give the source the same
	// shards in the same order.
	Layout string
	// Shards are all the source's shards, reachable or not.
	Shards []*Shard
	Tables []*Table
	// SQL marks a PostgreSQL source, which can be sent queries.
	SQL bool
	// SameCollation says that every shard's default collation is the catalog's.
	SameCollation bool
	// ServerVersion is the oldest server_version_num among the shards.
	ServerVersion int
	// Files marks a source whose shards are shares of the same files. Any peer
	// that sees those can read any share.
	Files bool
	// Local marks a source that only the coordinator may read.
	Local bool
	// Err says why a shard could not be described. The source's tables are then
	// those last seen, if any.
	Err error
	// Options are the configuration's, by table name.
	Options map[string]config.Table
	// Problems are the Options that name no table.
	Problems []error
}

// Shard is one upstream of a source. It is the same value in every catalog.
type Shard struct {
	source.Shard
	// Name is the source's name, with the shard's number from 1 if there are
	// several: "crm", "sales/2".
	Name string
	// Peer is the preferred scanner, if any.
	Peer string
	// Address shows where the shard is, without a password.
	Address string
}

// Database is equal for shards, of any sources, that one Snapshot can serve.
func (s *Shard) Database() string {
	if d, ok := s.Shard.(source.Database); ok {
		return d.Identity()
	}
	return s.Name
}

// Table is a federated table. In the embedded description, estimates cover all
// shards, and Keys and ForeignKeys are only those that hold across them.
type Table struct {
	source.Table
	Source *Source
	// PerShard is each shard's own description, for its Open and Scan.
	PerShard []*source.Table
	// Replicated says that each shard has all the rows.
	Replicated bool
	// ShardKey lists the columns whose equal values share a shard.
	ShardKey []int
	// Colocation is equal, and not empty, for the tables of a source whose equal
	// shard keys share a shard.
	Colocation string
	// Cache and MaxStaleness come from the configuration.
	Cache        bool
	MaxStaleness time.Duration
	// Err says why the table cannot be queried.
	Err error
}

// Sharded reports whether the table's rows are spread over several shards.
func (t *Table) Sharded() bool { return len(t.Source.Shards) > 1 && !t.Replicated }

// QualifiedName returns source.table, unquoted.
func (t *Table) QualifiedName() string { return t.Source.Name + "." + t.Name }

// Source returns the source with the given name, or nil.
func (c *Catalog) Source(name string) *Source {
	for _, s := range c.Sources {
		if s.Name == name {
			return s
		}
	}
	return nil
}

// Table returns a source's table, or nil.
func (c *Catalog) Table(sourceName, name string) *Table {
	if s := c.Source(sourceName); s != nil {
		return s.table(name)
	}
	return nil
}

func (s *Source) table(name string) *Table {
	for _, t := range s.Tables {
		if t.Name == name {
			return t
		}
	}
	return nil
}
