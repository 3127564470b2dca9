package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"starcast/federation/source"
	"starcast/internal/codec"
	"starcast/internal/mariadbtest"
	"starcast/internal/pgtest"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/testbed"
	"starcast/internal/vector"
)

// shared has the global settings that would do most harm if a session kept them.
var shared *mariadbtest.Server

func TestMain(m *testing.M) {
	var err error
	shared, err = mariadbtest.Start(context.Background(), "--default-time-zone=+05:30", "--transaction-isolation=READ-UNCOMMITTED",
		"--sql-mode=ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH,EMPTY_STRING_IS_NULL,NO_ZERO_DATE", "--completion-type=CHAIN",
		"--max-join-size=1000000000", "--init-connect=SET NAMES latin1, sql_select_limit = 1, max_join_size = 1, sql_auto_is_null = 1")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := pgtest.Run(m)
	for _, err := range []error{shared.Stop(), goleak.Find()} {
		if err != nil && code == 0 {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

const password = "hunter2 @/?"

// upstream is a database, and a shard that reads it as a user who may only SELECT.
type upstream struct {
	*mariadbtest.Database
	t     testing.TB
	shard source.Shard
}

func newUpstream(t testing.TB, script string) *upstream { return newUpstreamOn(t, shared, script) }

func newUpstreamOn(t testing.TB, server *mariadbtest.Server, script string) *upstream {
	t.Helper()
	db, err := server.NewDatabase(t.Context())
	must(t, err)
	u := &upstream{Database: db, t: t}
	u.exec(fmt.Sprintf("CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT SELECT ON %[1]s.* TO %[1]s; %[3]s", db.Name, password, script))
	return u.through(u.url(), Options{})
}

func (u *upstream) url() string { return u.URLAs(u.Name, password) }

// through returns the database with another shard.
func (u *upstream) through(url string, options Options) *upstream {
	other := &upstream{Database: u.Database, t: u.t, shard: New("shop/1", url, options)}
	u.t.Cleanup(other.shard.Close)
	return other
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, code string, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want %s with %q", code, parts)
	}
	e := sqlerr.From(err)
	text := e.Message + " " + e.Detail + " " + e.Hint
	if e.Code != code || strings.Contains(text, "hunter") || slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(text, p) }) {
		t.Errorf("got %s %q, want %s with %q and no password", e.Code, text, code, parts)
	}
}

func (u *upstream) exec(script string) {
	u.t.Helper()
	must(u.t, u.Exec(u.t.Context(), script))
}

// session opens a session of the administrator's, and runs a script in it.
func (u *upstream) session(script string) *sql.DB {
	u.t.Helper()
	session, err := u.Open()
	must(u.t, err)
	u.t.Cleanup(func() { session.Close() })
	_, err = session.Exec(script)
	must(u.t, err)
	return session
}

// await returns once the shard has so many sessions that meet a condition.
func (u *upstream) await(sessions int, condition string) {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), 30*time.Second)
	defer cancel()
	admin := u.session("DO 0")
	must(u.t, testbed.Await(ctx, func() error {
		var n int
		err := admin.QueryRow("SELECT COUNT(*) FROM information_schema.processlist WHERE user = DATABASE() AND " + condition).Scan(&n)
		if err == nil && n != sessions {
			return fmt.Errorf("%d sessions where %s, want %d", n, condition, sessions)
		}
		return err
	}))
}

func (u *upstream) table(name string) *source.Table {
	u.t.Helper()
	schema, err := u.shard.Describe(u.t.Context())
	must(u.t, err)
	if at := slices.IndexFunc(schema.Tables, func(t *source.Table) bool { return t.Name == name }); at >= 0 {
		return schema.Tables[at]
	}
	return nil
}

func (u *upstream) tryOpen(tables ...*source.Table) (source.Snapshot, error) {
	snap, err := u.shard.Open(u.t.Context(), tables, source.Session{QueryID: "q1", User: "a */ b?"})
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

// inBackground returns a function that waits for work, and gives its error.
func inBackground(work func() error) func() error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return sync.OnceValue(func() error { return <-done })
}

func whole(t *source.Table) *source.Scan {
	scan := &source.Scan{Table: t}
	for i := range t.Columns {
		scan.Columns = append(scan.Columns, i)
	}
	return scan
}

// collect returns each row's values in binary format, with nil for NULL.
func collect(ctx context.Context, snap source.Snapshot, scan *source.Scan) (rows [][][]byte, stats source.ScanStats, err error) {
	stats, err = snap.Scan(ctx, scan, 2, func(_ int, b *vector.Batch) error {
		for row := range b.Rows {
			values := make([][]byte, len(b.Columns))
			for i, v := range b.Columns {
				if !v.IsNull(row) {
					values[i] = codec.Binary([]byte{}, v, scan.Table.Columns[scan.Columns[i]].Type, row)
				}
			}
			rows = append(rows, values)
		}
		return nil
	})
	return rows, stats, err
}

// firstColumn spells the values of a scan's first column, in sorted order.
func firstColumn(t testing.TB, snap source.Snapshot, scan *source.Scan) (values []string) {
	t.Helper()
	rows, _, err := collect(t.Context(), snap, scan)
	must(t, err)
	for _, row := range rows {
		values = append(values, spell(scan.Table.Columns[scan.Columns[0]].Type, row[0]))
	}
	slices.Sort(values)
	return values
}

func spell(t sqltype.Type, value []byte) string {
	text, _ := codec.Text(t, value)
	return text
}

func wantRows(t testing.TB, snap source.Snapshot, table *source.Table, want string) {
	t.Helper()
	if got := strings.Join(firstColumn(t, snap, whole(table)), " "); got != want {
		t.Errorf("table %s has %q, want %q", table.Name, got, want)
	}
}

// numbers is a FROM item with the column n, from 0 up to 10^digits.
func numbers(digits int) string {
	const ten = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	sum, from := "t0.d", ten+" t0"
	for i := 1; i < digits; i++ {
		sum, from = fmt.Sprintf("(%s) * 10 + t%d.d", sum, i), fmt.Sprintf("%s, %s t%d", from, ten, i)
	}
	return "(SELECT " + sum + " AS n FROM " + from + ") numbers"
}
