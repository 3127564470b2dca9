package companion

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// fetch returns the rows of a query as one batch.
func fetch(t testing.TB, conn *Conn, sql string, types ...sqltype.Type) *vector.Batch {
	t.Helper()
	all := vector.NewBatch(types)
	must(t, conn.Query(t.Context(), sql, types, func(b *vector.Batch) error {
		all.Append(b)
		return nil
	}))
	return all
}

func handOver(t testing.TB, conn *Conn, b *vector.Batch, types ...sqltype.Type) string {
	t.Helper()
	from, err := conn.HandOver(t.Context(), types, func(emit func(*vector.Batch) error) error { return emit(b) })
	must(t, err)
	return from + " AS h"
}

func TestHandOverKeepsTypesAndCollations(t *testing.T) {
	conn := connect(t, shared(t), "postgres")
	moods := sqltype.Type{OID: sqltype.TextArrayOID, Mod: -1, User: &sqltype.UserType{Name: "public.mood[]", Labels: moodLabels}}
	types := []sqltype.Type{mood, price, caseless, moods, {OID: sqltype.BPCharOID, Mod: 3 + 4}}
	from := handOver(t, conn, fetch(t, conn, `VALUES ('happy', 1.50, 'a', '{ok,sad}'::text[], 'x'::char(3)),
		('sad', NULL, 'A', NULL, NULL)`, types...), types...)
	expect(t, conn, "SELECT * FROM "+from, "happy|1.50|a|{ok,sad}|x  \nsad||A||")
	expect(t, conn, "SELECT min(c1), pg_typeof(min(c4)), count(DISTINCT c3), min(pg_typeof(c2)::text) FROM "+from, "sad|mood[]|1|price")
	expect(t, conn, "SELECT count(*) FROM "+handOver(t, conn, &vector.Batch{Rows: 3}), "3")
}

func TestHandOverUnderACursorInAReadOnlyTransaction(t *testing.T) {
	c := shared(t)
	conn := connect(t, c, "postgres")
	expect(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT 1", "1")
	from := handOver(t, conn, fetch(t, conn, "SELECT generate_series(1, 54321)", sqltype.Int4), sqltype.Int4)
	expect(t, conn, "DECLARE c SCROLL CURSOR FOR SELECT * FROM "+from+"; FETCH 2 c", "1\n2")
	empty := handOver(t, conn, vector.NewBatch([]sqltype.Type{sqltype.Int4}), sqltype.Int4)
	expect(t, conn, "SELECT count(*) FROM "+empty, "0")
	expect(t, conn, "FETCH LAST c", "54321")
	expect(t, conn, "FETCH PRIOR c", "54320")
	if plan, _, _ := strings.Cut(ask(conn, "EXPLAIN SELECT * FROM "+from), "\n"); !strings.Contains(plan, "rows=54321 ") {
		t.Errorf("the planner expects %s", plan)
	}
	expect(t, connect(t, c, "postgres"), "SELECT count(*) FROM "+from, "0")
	expect(t, connect(t, c, "starcast"), "SELECT count(*) FROM "+from, "ERROR 42501")
}

func TestSlotsAreReusedAndDropped(t *testing.T) {
	c := shared(t)
	conn, observer := connect(t, c, "postgres"), connect(t, c, "postgres")
	slots := fmt.Sprintf("SELECT count(*) FROM pg_views WHERE schemaname = 'pg_starcast' AND definition ~ '= %d\\M'", conn.PublicPID())
	one := func(n int) string {
		return handOver(t, conn, fetch(t, conn, fmt.Sprint("SELECT ", n), sqltype.Int4), sqltype.Int4)
	}
	for n := range 10 {
		expect(t, conn, "SELECT * FROM "+one(n), fmt.Sprint(n))
		conn.Release()
	}
	failure := errors.New("no more rows")
	if _, err := conn.HandOver(t.Context(), []sqltype.Type{sqltype.Int4}, func(func(*vector.Batch) error) error { return failure }); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	expect(t, observer, slots, "1")
	for n := range 2 * maxSpare {
		one(n)
	}
	conn.Release()
	expect(t, observer, slots, fmt.Sprint(maxSpare/2))
	conn.Close()
	expect(t, observer, slots, "0")
}

func TestRunningOutOfSpaceFailsOneHandOver(t *testing.T) {
	conn := connect(t, shared(t), "postgres")
	types := []sqltype.Type{sqltype.Text}
	large := fetch(t, conn, "SELECT repeat('x', 2000000)", types...)

	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: limit.Max}))
	_, err := conn.HandOver(t.Context(), types, func(emit func(*vector.Batch) error) error { return emit(large) })
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if !sqlerr.Is(err, sqlerr.DiskFull) {
		t.Errorf("got %v", err)
	}
	expect(t, conn, "SELECT length(c1) FROM "+handOver(t, conn, large, types...), "2000000")
}

func TestQueryFailuresSpareTheTransaction(t *testing.T) {
	conn := connect(t, shared(t), "postgres")
	expect(t, conn, "BEGIN", "")
	enough := errors.New("enough")
	stop := func(*vector.Batch) error { return enough }
	if err := conn.Query(t.Context(), "SELECT generate_series(1, 10000)", []sqltype.Type{sqltype.Int4}, stop); !errors.Is(err, enough) {
		t.Errorf("got %v", err)
	}
	if err := conn.Query(t.Context(), "SELECT 1::real", []sqltype.Type{sqltype.Int4}, stop); !sqlerr.Is(err, sqlerr.InternalError) {
		t.Errorf("a real read as an integer gave %v", err)
	}
	expect(t, conn, "SET client_encoding = LATIN1; SELECT 1", "1")
	if err := conn.Query(t.Context(), "SELECT 'a'", []sqltype.Type{sqltype.Text}, stop); !sqlerr.Is(err, sqlerr.FeatureNotSupported) {
		t.Errorf("text in another encoding gave %v", err)
	}
}

func BenchmarkSmallHandOver(b *testing.B) {
	conn := connect(b, shared(b), "postgres")
	types := []sqltype.Type{sqltype.Int4, sqltype.Text}
	rows := fetch(b, conn, "SELECT n, n::text FROM generate_series(1, 20) n", types...)
	for b.Loop() {
		fetch(b, conn, "SELECT * FROM "+handOver(b, conn, rows, types...), types...)
		conn.Release()
	}
}
