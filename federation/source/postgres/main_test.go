package postgres

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"starcast/federation/source"
	"starcast/internal/codec"
	"starcast/internal/pgtest"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

func TestMain(m *testing.M) {
	code := pgtest.Run(m)
	if err := goleak.Find(); err != nil && code == 0 {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// upstream is a database and the shard that reads it.
type upstream struct {
	*pgtest.Database
	t     testing.TB
	shard source.Shard
}

func newUpstream(t testing.TB, options Options, sql string) *upstream {
	db := pgtest.NewDatabase(t)
	db.Exec(t, sql)
	return reach(t, db, db.URL, options)
}

func reach(t testing.TB, db *pgtest.Database, url string, options Options) *upstream {
	u := &upstream{Database: db, t: t, shard: New("sales/1", url, options)}
	t.Cleanup(u.shard.Close)
	return u
}

func editURL(t testing.TB, raw string, edit func(*url.URL)) string {
	u, err := url.Parse(raw)
	must(t, err)
	edit(u)
	return u.String()
}

// asNewRole makes a role, runs sql with {role} standing for it, and returns its URL.
func asNewRole(t testing.TB, db *pgtest.Database, sql string) string {
	role := db.Name + "_reader"
	db.Exec(t, strings.ReplaceAll("CREATE ROLE {role} LOGIN PASSWORD 'hunter2';"+sql, "{role}", role))
	return editURL(t, db.URL, func(u *url.URL) { u.User = url.UserPassword(role, "hunter2") })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectError(t testing.TB, err error, code string, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want %s", code)
	}
	e := sqlerr.From(err)
	text := e.Message + " " + e.Detail + " " + e.Hint
	if e.Code != code || strings.Contains(text, "hunter") || slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(text, p) }) {
		t.Errorf("got %s %q, want %s with %q and no password", e.Code, text, code, parts)
	}
}

func (u *upstream) describe() *source.Schema {
	u.t.Helper()
	schema, err := u.shard.Describe(u.t.Context())
	must(u.t, err)
	return schema
}

func find(schema *source.Schema, name string) *source.Table {
	if at := slices.IndexFunc(schema.Tables, func(t *source.Table) bool { return t.Name == name }); at >= 0 {
		return schema.Tables[at]
	}
	return nil
}

func (u *upstream) table(name string) *source.Table { return find(u.describe(), name) }

func (u *upstream) tryOpen(tables ...*source.Table) (source.Snapshot, error) {
	snap, err := u.shard.Open(u.t.Context(), tables, source.Session{QueryID: "q1"})
	if err == nil {
		u.t.Cleanup(snap.Close)
	}
	return snap, err
}

func (u *upstream) open(tables ...*source.Table) source.Snapshot {
	u.t.Helper()
	snap, err := u.tryOpen(tables...)
	must(u.t, err)
	return snap
}

func (u *upstream) version(table *source.Table) string {
	snap := u.open(table)
	defer snap.Close()
	return snap.Version(table)
}

// await returns once a condition in SQL holds.
func await(t testing.TB, db *pgtest.Database, condition string) {
	t.Helper()
	conn := db.Connect(t)
	defer conn.Close(context.Background())
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(2 * time.Millisecond) {
		var holds bool
		must(t, conn.QueryRow(t.Context(), "SELECT coalesce(("+condition+"), false)").Scan(&holds))
		if holds {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("it never became true that %s", condition)
		}
	}
}

// backends counts the shard's server processes that meet a condition.
func backends(condition string) string {
	return "(SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'starcast%' AND " + condition + ")"
}

func columns(table *source.Table, at ...int) *source.Scan {
	return &source.Scan{Table: table, Columns: at}
}

// selecting returns a scan of one bigint expression over table t.
func selecting(table *source.Table, expression string) *source.Scan {
	return &source.Scan{Table: table, Query: &source.Query{
		Head: "SELECT (" + expression + ")::int8 FROM ", Tail: " t", Types: []sqltype.Type{sqltype.Int8}, Splittable: true,
	}}
}

// firstInts returns the sorted values of a scan's first column.
func firstInts(ctx context.Context, snap source.Snapshot, scan *source.Scan, workers int) (ints []int64, stats source.ScanStats, err error) {
	var mu sync.Mutex
	stats, err = snap.Scan(ctx, scan, workers, func(_ int, b *vector.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		ints = append(ints, b.Columns[0].Flat(&vector.Vector{}).Ints...)
		return nil
	})
	slices.Sort(ints)
	return ints, stats, err
}

// expectSeries checks that a scan returns 1 to n, each once.
func expectSeries(t testing.TB, snap source.Snapshot, scan *source.Scan, workers, n int) source.ScanStats {
	t.Helper()
	ints, stats, err := firstInts(t.Context(), snap, scan, workers)
	if err != nil {
		t.Error(err)
	}
	expect(t, "rows", len(ints), n)
	for i, got := range ints {
		if got != int64(i+1) {
			t.Errorf("row %d is %d", i+1, got)
			break
		}
	}
	return stats
}

// firstRow spells the first row of a table.
func firstRow(t testing.TB, snap source.Snapshot, table *source.Table) (row []string) {
	scan := columns(table)
	for i := range table.Columns {
		scan.Columns = append(scan.Columns, i)
	}
	_, err := snap.Scan(t.Context(), scan, 1, func(_ int, b *vector.Batch) error {
		for i, c := range table.Columns {
			text, _ := codec.Text(c.Type, codec.Binary(nil, b.Columns[i], c.Type, 0))
			row = append(row, text)
		}
		return nil
	})
	must(t, err)
	return row
}

const numbers = "CREATE TABLE numbers AS SELECT generate_series(1, 20000) AS n;"
