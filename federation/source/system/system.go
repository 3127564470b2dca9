// Package system is the source named starcast, whose tables show the state of
// the cluster. Their rows are made when they are read.
package system

import (
	"context"
	"slices"
	"time"

	"starcast/federation/source"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// Name is the source's name.
const Name = "starcast"

// Column is a column of a table whose rows are Rs.
type Column[R any] struct {
	source.Column
	append func(*vector.Vector, R)
}

// Text returns a text column, in which the empty string is NULL.
func Text[R any](name, comment string, get func(R) string) Column[R] {
	return column(name, comment, sqltype.Text, func(v *vector.Vector, row R) {
		if text := get(row); text == "" {
			v.AppendNull()
		} else {
			v.AppendBytes([]byte(text))
		}
	})
}

// Int returns a bigint column.
func Int[R any](name, comment string, get func(R) int64) Column[R] {
	return column(name, comment, sqltype.Int8, func(v *vector.Vector, row R) { v.AppendInt(get(row)) })
}

// Float returns a double precision column.
func Float[R any](name, comment string, get func(R) float64) Column[R] {
	return column(name, comment, sqltype.Float8, func(v *vector.Vector, row R) { v.AppendFloat(get(row)) })
}

// Seconds returns a double precision column, which is NULL where get reports false.
func Seconds[R any](name, comment string, get func(R) (time.Duration, bool)) Column[R] {
	return column(name, comment, sqltype.Float8, func(v *vector.Vector, row R) {
		if d, ok := get(row); ok {
			v.AppendFloat(d.Seconds())
		} else {
			v.AppendNull()
		}
	})
}

// Bool returns a boolean column.
func Bool[R any](name, comment string, get func(R) bool) Column[R] {
	return column(name, comment, sqltype.Bool, func(v *vector.Vector, row R) {
		if get(row) {
			v.AppendInt(1)
		} else {
			v.AppendInt(0)
		}
	})
}

// Time returns a timestamptz column, in which the zero time is NULL.
func Time[R any](name, comment string, get func(R) time.Time) Column[R] {
	epoch := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	return column(name, comment, sqltype.Timestamptz, func(v *vector.Vector, row R) {
		if at := get(row); at.IsZero() {
			v.AppendNull()
		} else {
			v.AppendInt(at.Sub(epoch).Microseconds())
		}
	})
}

func column[R any](name, comment string, t sqltype.Type, add func(*vector.Vector, R)) Column[R] {
	return Column[R]{Column: source.Column{Name: name, Comment: comment, Type: t}, append: add}
}

// Table is a table and the way to make its rows.
type Table struct {
	described *source.Table
	read      func(ctx context.Context, user string, columns []int) (*vector.Batch, error)
}

// NewTable returns a table of the rows that list gives for a user.
func NewTable[R any](name, comment string, list func(ctx context.Context, user string) ([]R, error), columns ...Column[R]) Table {
	described := &source.Table{Schema: Name, Name: name, Kind: source.View, Comment: comment, Rows: 10, Signature: name}
	for _, c := range columns {
		described.Columns = append(described.Columns, c.Column)
	}
	return Table{described: described, read: func(ctx context.Context, user string, wanted []int) (*vector.Batch, error) {
		rows, err := list(ctx, user)
		batch := &vector.Batch{Rows: len(rows)}
		for _, i := range wanted {
			v := vector.New(columns[i].Type)
			for _, row := range rows {
				columns[i].append(v, row)
			}
			batch.Columns = append(batch.Columns, v)
		}
		return batch, err
	}}
}

// New returns the shard that holds the tables.
func New(tables ...Table) source.Shard { return shard(tables) }

type shard []Table

func (s shard) Describe(context.Context) (*source.Schema, error) {
	schema := &source.Schema{}
	for _, t := range s {
		schema.Tables = append(schema.Tables, t.described)
	}
	return schema, nil
}

func (s shard) Open(_ context.Context, _ []*source.Table, session source.Session) (source.Snapshot, error) {
	return snapshot{tables: s, user: session.User}, nil
}

func (shard) Close() {}

type snapshot struct {
	tables []Table
	user   string
}

func (snapshot) Version(*source.Table) string { return "" }

func (s snapshot) Scan(ctx context.Context, scan *source.Scan, _ int, emit func(int, *vector.Batch) error) (source.ScanStats, error) {
	i := slices.IndexFunc(s.tables, func(t Table) bool { return t.described.Name == scan.Table.Name })
	batch, err := s.tables[i].read(ctx, s.user, scan.Columns)
	if err == nil && batch.Rows > 0 {
		err = emit(0, batch)
	}
	return source.ScanStats{Rows: int64(batch.Rows), Parts: 1}, err
}

func (snapshot) Close() {}
