// Package oracle serves the tests of the operators. It fills a PostgreSQL table
// with awkward values, feeds them to an operator in every form of vector, and
// spells both sides' answers so that they can be compared.
package oracle

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"starcast/internal/codec"
	"starcast/internal/memory"
	"starcast/internal/pgtest"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// columns are those of the table t. Each value is SQL over the row number n,
// and r, a random whole number.
var columns = []struct {
	name  string
	t     sqltype.Type
	value string
}{
	{"id", sqltype.Int8, `n::int8`},
	{"small", sqltype.Int4, `nullif(r % 7, 3)::int4 - 2`},
	{"drift", sqltype.Int4, `(n / 40 * (1 - n % 2 * 2))::int4`},
	{"sparse", sqltype.Int8, `CASE r % 50 WHEN 0 THEN NULL WHEN 1 THEN 9223372036854775807 WHEN 2 THEN -9223372036854775808
		ELSE hashint8extended(r % (n + 1), 0) END`},
	{"flag", sqltype.Bool, `nullif(r % 3, 2) = 1`},
	{"day", sqltype.Date, `CASE WHEN r % 900 = 0 THEN 'infinity' ELSE date '1999-12-01' + (r % 90)::int END`},
	{"price", sqltype.Decimal(12, 2), `((r % 3000 - 900) / 100.0)::numeric(12,2)`},
	{"mixed", sqltype.Numeric, `round(nullif(r % 41 - 20, 7) / 4.0, (r / 41 % 4)::int)`},
	{"huge", sqltype.Numeric, `CASE r % 400 WHEN 0 THEN 'NaN' WHEN 1 THEN 'Infinity' WHEN 2 THEN '-Infinity' WHEN 3 THEN NULL
		WHEN 4 THEN 1e40 * (r % 9 - 4) WHEN 5 THEN (r % 9 - 4) / 3e25 ELSE (r % 19 - 9) * 999999999999999999 END`},
	{"ratio", sqltype.Numeric, `(r % 2001 - 1000) / 7.0 / (r % 13 + 1)`},
	{"real", sqltype.Float8, `CASE r % 300 WHEN 0 THEN 'NaN' WHEN 1 THEN 'Infinity' WHEN 2 THEN '-Infinity' WHEN 3 THEN NULL
		WHEN 4 THEN '-0' ELSE (r % 33 - 16)::float8 / 4 END`},
	{"word", sqltype.Text, `(ARRAY['', 'a', 'A', 'b', 'B', 'é', 'e ', '_z', 'ab', 'a b', NULL])[r % 11 + 1]`},
	{"phrase", sqltype.Text, `repeat('aB', (r % 13)::int) || nullif(r % 997, 5)`},
	{"raw", sqltype.Type{OID: sqltype.TextOID, Mod: -1, Collation: `"C"`}, `(repeat('Ab', (r % 11)::int) || left(nullif(r % 97, 5)::text, (r % 3)::int)) COLLATE "C"`},
	{"padded", sqltype.Type{OID: sqltype.BPCharOID, Mod: -1, Collation: `"C"`}, `(ARRAY['a', 'a ', E'a\t', '', ' ', 'b', NULL])[r % 7 + 1]::bpchar COLLATE "C"`},
	{"blob", sqltype.Bytea, `decode(repeat('00', (r % 18)::int) || repeat('ff', (r / 18 % 2)::int), 'hex')`},
	{"token", sqltype.UUID, `md5(nullif(r % (n + 1), 4)::text)::uuid`},
	{"span", sqltype.Interval, `(ARRAY['1 day', '24 hours', '1 mon', '30 days', '-1 sec', NULL])[r % 6 + 1]::interval`},
	{"mood", sqltype.Type{OID: sqltype.TextOID, Mod: -1, User: &sqltype.UserType{Name: "mood", Labels: []string{"sad", "ok", "happy"}}},
		`(ARRAY['sad', 'ok', 'happy', NULL])[r % 4 + 1]::mood`},
}

// Names returns the names of the table's columns. The first, id, is unique.
func Names() (names []string) {
	for _, c := range columns {
		names = append(names, c.name)
	}
	return names
}

// Column returns a column of the table.
func Column(name string) expr.Column {
	i := slices.Index(Names(), name)
	return expr.Column{ID: expr.ColumnID(i + 1), Type: columns[i].t}
}

// Table is a PostgreSQL table named t. Its server also ranks values.
type Table struct {
	rows *vector.Batch

	mu    sync.Mutex
	conn  *pgx.Conn
	ranks int
}

// New fills a table with so many rows, the same each time.
func New(t testing.TB, rows int) *Table {
	var values []string
	var types []sqltype.Type
	for i, c := range columns {
		values = append(values, fmt.Sprintf("(SELECT %s FROM (SELECT hashint8extended(n, %d) & 1073741823) s (r)) AS %s", c.value, i, c.name))
		types = append(types, c.t)
	}
	db := pgtest.NewDatabase(t)
	db.Exec(t, fmt.Sprintf(`CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy'); SET jit = off;
		CREATE TABLE t AS SELECT %s FROM generate_series(1, %d) n`, strings.Join(values, ", "), rows))
	table := &Table{conn: db.Connect(t)}
	table.rows = table.Query(t, types, "SELECT * FROM t ORDER BY id")
	return table
}

// Query returns PostgreSQL's answer, whose columns have the given types.
func (o *Table) Query(t testing.TB, types []sqltype.Type, sql string) *vector.Batch {
	t.Helper()
	result := o.conn.PgConn().ExecParams(t.Context(), sql, nil, nil, nil, []int16{pgx.BinaryFormatCode}).Read()
	if result.Err != nil {
		t.Fatalf("%s: %v", sql, result.Err)
	}
	b := vector.NewBatch(types)
	b.Rows = len(result.Rows)
	for _, row := range result.Rows {
		for c, value := range row {
			if value == nil {
				b.Columns[c].AppendNull()
			} else if err := codec.Append(b.Columns[c], types[c], value); err != nil {
				t.Fatalf("%s: %v", sql, err)
			}
		}
	}
	return b
}

// Env returns an environment that the test must leave with no memory charged
// and no file behind.
func (o *Table) Env(t testing.TB, budget int64, workers int) *eval.Env {
	env := &eval.Env{
		Settings: sqltype.DefaultSettings, Companion: o, Memory: memory.NewBudget(budget).Open(),
		Workers: workers, SpillDir: t.TempDir(),
	}
	t.Cleanup(func() {
		if files, err := os.ReadDir(env.SpillDir); env.Memory.Used() != 0 || len(files) > 0 || err != nil {
			t.Errorf("left %d bytes charged and the files %v (%v)", env.Memory.Used(), files, err)
		}
	})
	return env
}

// Evaluate fails: the operators' tests use only expressions that have kernels.
func (o *Table) Evaluate(_ context.Context, _ sqltype.Settings, e *expr.Expr, _ *vector.Batch) (*vector.Vector, error) {
	return nil, fmt.Errorf("no kernel for %q", e.Name)
}

// Rank ranks text or intervals, as eval.Companion says.
func (o *Table) Rank(ctx context.Context, t sqltype.Type, values *vector.Vector) ([]uint32, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ranks++
	array, _ := codec.ArrayText(t, values)
	name := map[uint32]string{sqltype.TextOID: "text", sqltype.IntervalOID: "interval"}[t.OID]
	rows, _ := o.conn.Query(ctx, `SELECT dense_rank() OVER (ORDER BY v) - 1
		FROM unnest($1::text::`+name+`[]) WITH ORDINALITY u (v, n) ORDER BY n`, array)
	return pgx.CollectRows(rows, pgx.RowTo[uint32])
}

// RankCalls returns the number of calls to Rank since it was last asked.
func (o *Table) RankCalls() (calls int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	calls, o.ranks = o.ranks, 0
	return calls
}

// Feed gives some columns of the table to so many workers at once, in batches
// of at most so many rows and of random forms.
func (o *Table) Feed(rng *rand.Rand, input []expr.Column, workers, most int, add func(worker int, b *vector.Batch) error) error {
	batches := make([][]*vector.Batch, workers)
	forms := make([]int, len(input))
	for from := 0; from < o.rows.Rows; {
		b := &vector.Batch{Rows: min(1+rng.IntN(most), o.rows.Rows-from)}
		for i, c := range input {
			if from == 0 || rng.IntN(20) == 0 {
				forms[i] = rng.IntN(5)
			}
			b.Columns = append(b.Columns, reshape(o.rows.Columns[c.ID-1], c.Type, from, from+b.Rows, forms[i]))
		}
		worker := rng.IntN(workers)
		batches[worker], from = append(batches[worker], b), from+b.Rows
	}
	var group errgroup.Group
	for worker, own := range batches {
		group.Go(func() error {
			for _, b := range own {
				if err := add(worker, b); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// reshape returns some rows of a column in one of five forms.
func reshape(column *vector.Vector, t sqltype.Type, from, to, form int) *vector.Vector {
	flat := vector.New(t)
	dict := &vector.Vector{Kind: vector.Dict, Values: column}
	for i := from; i < to; i++ {
		dict.Codes = append(dict.Codes, uint32(i))
		if column.IsNull(i) {
			flat.AppendNull()
		} else if err := codec.Append(flat, t, codec.Binary(nil, column, t, i)); err != nil {
			panic(err)
		}
	}
	switch form {
	case 0: // one large dictionary for all batches
		return dict
	case 1: // a dictionary of its own, whose NULLs have the code of any value
		dict.Values, dict.Nulls = flat, flat.Nulls
		for i := range dict.Codes {
			if dict.Codes[i] = uint32(i); flat.IsNull(i) {
				dict.Codes[i] = 0
			}
		}
		return dict
	case 2:
		if flat.Numeric {
			flat.Widen()
		}
	}
	return flat
}

// Spell returns each row of b as a line. The columns for which exact is false
// are spelled alike where their values are equal.
func Spell(types []sqltype.Type, b *vector.Batch, exact func(column int) bool) []string {
	lines := make([][]byte, b.Rows)
	for c, t := range types {
		v := b.Columns[c].Flat(new(vector.Vector))
		if !exact(c) {
			v, t = eval.NewKey(t).Canonical(v), sqltype.Bytea
			if v.Kind == vector.Ints {
				t = sqltype.Int8
			}
		}
		for i := range lines {
			if v.IsNull(i) {
				lines[i] = append(lines[i], "NULL"...)
			} else {
				text, _ := codec.Text(t, codec.Binary(nil, v, t, i))
				lines[i] = append(lines[i], text...)
			}
			lines[i] = append(lines[i], '|')
		}
	}
	spelled := make([]string, b.Rows)
	for i, line := range lines {
		spelled[i] = string(line)
	}
	return spelled
}

// Same fails the test at the first line that differs.
func Same(t testing.TB, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("row %d of %d:\n got %s\nwant %s", i, len(want), got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d rows, want %d", len(got), len(want))
	}
}
