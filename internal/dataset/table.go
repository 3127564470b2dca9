// Package dataset holds what the generators of sample data share: tables whose
// rows are a pure function of their position, loading them into PostgreSQL,
// and files of named queries.
package dataset

import (
	"fmt"
	"slices"
	"strings"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// Column is a column of a generated table. It holds no NULL.
type Column struct {
	Name string
	Type sqltype.Type
	SQL  string // the type, as CREATE TABLE spells it
}

// typmodHeader is what PostgreSQL adds to a text type's length in its typmod.
const typmodHeader = 4

// Integer returns a column of type integer.
func Integer(name string) Column { return Column{name, sqltype.Int4, "integer"} }

// Bigint returns a column of type bigint.
func Bigint(name string) Column { return Column{name, sqltype.Int8, "bigint"} }

// UUID returns a column of type uuid.
func UUID(name string) Column { return Column{name, sqltype.UUID, "uuid"} }

// Date returns a column of type date, which is written as a Day.
func Date(name string) Column { return Column{name, sqltype.Date, "date"} }

// Decimal returns a column of type numeric(15,2), which is written in hundredths.
func Decimal(name string) Column { return Column{name, sqltype.Decimal(15, 2), "numeric(15,2)"} }

// Varchar returns a column of type varchar(n).
func Varchar(name string, n int32) Column {
	return Column{name, sqltype.Type{OID: sqltype.VarcharOID, Mod: n + typmodHeader}, fmt.Sprintf("varchar(%d)", n)}
}

// Char returns a column of type char(n).
func Char(name string, n int32) Column {
	return Column{name, sqltype.Type{OID: sqltype.BPCharOID, Mod: n + typmodHeader}, fmt.Sprintf("char(%d)", n)}
}

// Table is a generated table. Its rows come in units, such as an order with
// its lines, and each unit can be made without the others.
type Table struct {
	Name    string
	Columns []Column
	Key     []string // the primary key
	// ShardKey is set on a fact table. Rows with equal values of it fall in
	// the same Part, in all the tables that have one.
	ShardKey string
	Units    int64
	// Rows is the number of rows, or the number expected where units vary.
	Rows int64
	// Fill writes the rows of one unit, counted from 0. It is safe for
	// concurrent use.
	Fill func(w *Writer, unit int64)
}

// Part is one of several even, consecutive shares of a table, counted from 0.
// The zero Part is the whole table.
type Part struct{ Index, Of int }

// Split returns the index-th of n shares of p, for n workers to make p.
func (p Part) Split(index, n int) Part { return Part{p.Index*n + index, max(p.Of, 1) * n} }

// Types returns the types of the columns.
func (t *Table) Types() []sqltype.Type {
	types := make([]sqltype.Type, len(t.Columns))
	for i, c := range t.Columns {
		types[i] = c.Type
	}
	return types
}

// Generate makes the rows of a part, and lends them to emit a batch at a time.
func (t *Table) Generate(part Part, emit func(*vector.Batch) error) error {
	of := int64(max(part.Of, 1))
	unit, end := t.Units*int64(part.Index)/of, t.Units*int64(part.Index+1)/of
	w := newWriter(t.Columns)
	for unit < end {
		for w.reset(); unit < end && w.batch.Rows < vector.BatchSize; unit++ {
			t.Fill(w, unit)
		}
		if err := emit(&w.batch); err != nil {
			return err
		}
	}
	return nil
}

// CreateSQL returns the statement that creates the table, without its key.
func (t *Table) CreateSQL() string {
	columns := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		columns[i] = c.Name + " " + c.SQL + " NOT NULL"
	}
	return fmt.Sprintf("CREATE TABLE %s (\n  %s\n)", t.Name, strings.Join(columns, ",\n  "))
}

// KeySQL returns the statement that adds the primary key, which is quickest
// once the rows are in.
func (t *Table) KeySQL() string {
	return fmt.Sprintf("ALTER TABLE %s ADD PRIMARY KEY (%s)", t.Name, strings.Join(t.Key, ", "))
}

// Tables is a set of tables.
type Tables []*Table

// Facts returns the tables that have a shard key.
func (ts Tables) Facts() Tables { return ts.where(func(t *Table) bool { return t.ShardKey != "" }) }

// Dimensions returns the tables that have no shard key.
func (ts Tables) Dimensions() Tables {
	return ts.where(func(t *Table) bool { return t.ShardKey == "" })
}

func (ts Tables) where(keep func(*Table) bool) Tables {
	return slices.DeleteFunc(slices.Clone(ts), func(t *Table) bool { return !keep(t) })
}

// SchemaSQL returns a script that creates the tables and their keys.
func (ts Tables) SchemaSQL() string {
	var script strings.Builder
	for _, t := range ts {
		fmt.Fprintf(&script, "%s;\n%s;\n", t.CreateSQL(), t.KeySQL())
	}
	return script.String()
}

// Scaled returns n times scale, rounded, or least if that is more.
func Scaled(n int64, scale float64, least int64) int64 {
	return max(int64(float64(n)*scale+0.5), least)
}
