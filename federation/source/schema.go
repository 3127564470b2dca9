package source

import (
	"strings"

	"starcast/internal/sqltype"
)

// PublicName spells a TypeDefinition or a Collation as a sqltype.Type names it.
func PublicName(name string) string { return `public."` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// Schema is what one shard holds.
type Schema struct {
	Tables []*Table
	// Types are the enums and domains that the tables use, each after those
	// that it depends on.
	Types []TypeDefinition
	// Collations are those of the tables' columns that are not built in.
	Collations []Collation
	// Collation is the database's default. It is zero if the shard has none
	// that PostgreSQL knows.
	Collation Collation
	// ServerVersion is PostgreSQL's server_version_num, or 0.
	ServerVersion int
	// Version stays the same for as long as nothing is written to the shard. It
	// is empty if the shard cannot tell.
	Version string
}

// Collation is a rule for sorting text.
type Collation struct {
	Name     string // empty for a database's default
	Provider string // libc, icu or builtin
	Locale   string
	Loose    bool // nondeterministic
	// CType is a libc collation's LC_CTYPE, if that differs from Locale.
	CType string
	// Rules are an ICU collation's tailoring rules.
	Rules string
}

// TypeDefinition is an enum if it has Labels, and otherwise a domain.
type TypeDefinition struct {
	Name   string // unquoted, in schema public
	Labels []string
	Base   sqltype.Type
}

// TableKind tells tables from views.
type TableKind uint8

// The kinds of relation.
const (
	Ordinary TableKind = iota
	Partitioned
	View
	MaterializedView
	Foreign
)

// Table describes a table or view. It never changes once described.
type Table struct {
	// Schema and Name are the upstream's own, unquoted.
	Schema, Name string
	Kind         TableKind
	Comment      string
	Columns      []Column
	Keys         []Key
	ForeignKeys  []ForeignKey
	// Rows and Bytes are estimates, scaled to the table's present size.
	Rows  float64
	Bytes int64
	// Signature changes whenever the columns, their types or the keys do. It is
	// the same on all shards that agree on those.
	Signature string
	// Restricted says that the upstream's role may read these columns but has
	// no privilege on the table as a whole.
	Restricted bool
	// Inherited says that the rows may include those of inheritance children.
	Inherited bool
	// ExpectEmpty makes Open treat a table that has come to take up space as
	// changed. The catalog sets it where it must see the first rows.
	ExpectEmpty bool
	// Whole says that every shard of the source serves all the table's rows.
	Whole bool
	// Problem says why this table cannot be read, though the shard's others can.
	Problem error
}

// Column describes a column of a table.
type Column struct {
	Name string
	Type sqltype.Type
	// AsText marks a column whose upstream type the companion lacks. Its Type is
	// text, and remote SQL must cast it.
	AsText  bool
	NotNull bool
	Comment string
	// Indexed marks the first column of an index.
	Indexed bool
	// Distinct estimates the number of different values; 0 is unknown.
	Distinct float64
	// Width estimates the bytes of a value.
	Width int
}

// Key is a set of columns that is unique at all times.
type Key struct {
	Name    string
	Primary bool
	Columns []int
}

// ForeignKey is a reference to another table of the same source.
type ForeignKey struct {
	Name       string
	Columns    []int
	Table      string
	Referenced []string
}
