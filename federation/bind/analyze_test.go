package bind

import (
	"slices"
	"testing"

	"starcast/internal/sqlerr"
	"starcast/internal/ssb"
)

func TestAnalyzeLeavesNoTrace(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (a integer)")
	f.run("SET client_min_messages = error")
	state := func() string {
		return outcome(f.run(`SELECT current_setting('client_min_messages'), current_setting('debug_print_rewritten'),
			current_setting('debug_pretty_print'), (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_cursors)`), true)
	}
	check := func(sql, code string, recovery ...string) {
		t.Helper()
		before := state()
		if _, err := f.bind(sql); (err != nil || code != "") && !sqlerr.Is(err, code) {
			t.Fatalf("%s: error %v, want %q", sql, err, code)
		}
		for _, step := range recovery {
			f.run(step)
		}
		if after := state(); after != before {
			t.Errorf("%s changed\n%s\nto\n%s", sql, before, after)
		}
	}
	check("SELECT a FROM t", "")
	check("SELECT b FROM t", sqlerr.UndefinedColumn)
	check("SELECT ctid FROM t", sqlerr.FeatureNotSupported)
	check("SELECT a FROM t FOR UPDATE", sqlerr.ReadOnlyTransaction)
	check("", sqlerr.FeatureNotSupported)
	f.run("BEGIN")
	f.run("SET LOCAL client_min_messages = warning")
	f.run("SAVEPOINT s")
	check("SELECT a FROM t", "")
	check("SELECT b FROM t", sqlerr.UndefinedColumn, "ROLLBACK TO s")
	f.run("COMMIT")
	if got := string(f.run("SHOW client_min_messages").Rows[0][0]); got != "error" {
		t.Errorf("client_min_messages is %s after the transaction", got)
	}
}

func TestAnalyzeReports(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (a integer, b integer); CREATE VIEW v AS SELECT b FROM t")
	f.run("SET TimeZone = 'Asia/Tokyo'")
	f.run("SET starcast.pushdown = off")
	defer f.sync()
	s, err := f.binder.Analyze(t.Context(), f.conn, "SELECT b FROM v WHERE b = $1", nil)
	f.must(err)
	if got := s.Session; got.Settings.TimeZone != "Asia/Tokyo" || got.Pushdown != "off" || got.User != "postgres" || got.Isolation != "read committed" {
		t.Errorf("session is %+v", got)
	}
	const superuser = 10
	if r := s.Relations; len(r) != 2 || r[0].View == r[1].View ||
		!slices.ContainsFunc(r, func(r Relation) bool {
			return f.Table(r.OID) != nil && r.CheckAs == superuser && slices.Equal(r.Columns, []int{2})
		}) {
		t.Errorf("relations are %+v", r)
	}
}

func TestAnalysisDoesNotOutliveItsDate(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (a timetz)")
	analyze := func() *Statement {
		s, err := f.binder.Analyze(t.Context(), f.conn, "SELECT FROM t WHERE a = '12:00'", nil)
		f.must(err)
		f.sync()
		return s
	}
	// A period may end during one try.
	if first, second := analyze().With(nil), analyze().With(nil); first == nil && second == nil {
		t.Error("a fresh analysis is not reused")
	}
	old := analyze()
	network.PutUint64(old.Session.now, network.Uint64(old.Session.now)-15*60e6)
	if old.With(nil) != nil {
		t.Error("an analysis is reused though midnight may have passed")
	}
}

func BenchmarkAnalyzeAndBind(b *testing.B) {
	f := newFixture(b, ssb.Tables(0.001, ssb.Dense).SchemaSQL())
	queries := ssb.Queries()
	for i := 0; b.Loop(); i++ {
		_, err := f.bind(queries[i%len(queries)].SQL)
		f.must(err)
	}
}
