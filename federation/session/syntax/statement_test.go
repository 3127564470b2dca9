package syntax

import (
	"strings"
	"testing"
	"unicode/utf8"

	"starcast/internal/sqlerr"
)

func one(t *testing.T, text string) *Statement {
	t.Helper()
	statements, err := Split(text)
	if err != nil || len(statements) != 1 {
		t.Fatalf("%.80s: got %d statements, %v", text, len(statements), err)
	}
	return statements[0]
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestQueryInsideStatement(t *testing.T) {
	for _, c := range []struct{ text, query, spliced string }{
		{"/*+ h */ DECLARE é CURSOR WITH HOLD FOR SELECT 'é' FROM t", "/*+ h */ SELECT 'é' FROM t", "DECLARE é CURSOR WITH HOLD FOR q"},
		{"CREATE TEMP TABLE x (a) ON COMMIT DROP AS TABLE t WITH DATA", "TABLE t", "CREATE TEMP TABLE x (a) ON COMMIT DROP AS q WITH DATA"},
		{"SELECT a INTO LOCAL TEMP TABLE x FROM t UNION SELECT 1", "SELECT a FROM t UNION SELECT 1", `CREATE TEMP TABLE "x" AS q`},
		{"INSERT INTO pg_temp.x AS y (a, b) (SELECT 1, 2 FROM t) RETURNING a", "(SELECT 1, 2 FROM t)", "INSERT INTO pg_temp.x AS y (a, b) q RETURNING a"},
		{"WITH w AS (TABLE t) INSERT INTO x SELECT * FROM w JOIN u ON true ON CONFLICT DO NOTHING",
			"WITH w AS (TABLE t) SELECT * FROM w JOIN u ON true", "INSERT INTO x q ON CONFLICT DO NOTHING"},
		{"COPY (SELECT a FROM t -- c\n) TO STDOUT csv header", "SELECT a FROM t -- c", "COPY ( q ) TO STDOUT csv header"},
		{"COPY s.t (a, \"B\") TO STDOUT (FORMAT csv)", `SELECT "a", "B" FROM "s"."t"`, "COPY (q ) TO STDOUT (FORMAT csv)"},
		{"EXPLAIN ANALYZE VERBOSE DECLARE c CURSOR FOR TABLE t", "TABLE t", "DECLARE c CURSOR FOR q"},
		{"EXPLAIN (COSTS off) (TABLE t)", "(TABLE t)", "q"},
		{"EXPLAIN (TABLE t)", "(TABLE t)", "q"},
		{"PREPARE p (numeric(3)) AS SELECT $1 AS a FROM t", "SELECT $1 AS a FROM t", "q"},
		{"SELECT 1", "", "q"},
	} {
		s := one(t, c.text)
		if s.Inner != nil {
			s = s.Inner
		}
		if query, spliced := squeeze(s.Query), squeeze(s.Before+"q"+s.After); query != c.query || spliced != c.spliced || s.Refusal != nil {
			t.Errorf("%s: got %q in %q, %v", c.text, query, spliced, s.Refusal)
		}
		if s.Kind == Store && utf8.RuneCountInString(s.Query) != utf8.RuneCountInString(c.text) {
			t.Errorf("%s: positions have moved in %q", c.text, s.Query)
		}
	}
}

func TestSplit(t *testing.T) {
	statements, err := Split("; SELECT 'é;' ; -- ;\n SELECT $$;$$;; /* only a comment */")
	if err != nil || len(statements) != 2 || statements[1].Text != " -- ;\n SELECT $$;$$" || statements[1].Offset != 15 {
		t.Fatalf("got %+v, %v", statements, err)
	}
	if _, err := Split("SELECT 'é'; SELECT FROM FROM"); !sqlerr.Is(err, sqlerr.SyntaxError) || sqlerr.From(err).Position != 25 {
		t.Errorf("got %#v", err)
	}
}

func TestRefusals(t *testing.T) {
	for code, texts := range map[string][]string{
		sqlerr.ReadOnlyTransaction: {
			"CREATE TABLE t (a int)", "CREATE VIEW v AS SELECT 1", "SELECT 1 INTO t", "(SELECT 1 INTO t) UNION SELECT 2",
			"EXPLAIN ANALYZE CREATE TABLE t AS SELECT 1", "PREPARE p AS SELECT 1 INTO t", "ALTER ROLE me PASSWORD 'x'",
			"CREATE FUNCTION pg_temp.f() RETURNS int RETURN 1", "GRANT ALL ON t TO public", "DROP OWNED BY me",
			"CREATE MATERIALIZED VIEW pg_temp.m AS SELECT 1", "ALTER ROLE me RENAME TO you", "LOAD 'x'",
		},
		sqlerr.InsufficientPrivilege: {"COPY t TO ''", "COPY t FROM 'f'", "COPY (SELECT 1) TO PROGRAM 'p'"},
		sqlerr.FeatureNotSupported: {
			"DO $$ $$", "LISTEN c", "PREPARE TRANSACTION 'x'", "CREATE TEMP VIEW v AS SELECT set_config('a.b', 'c', false)",
		},
	} {
		for _, text := range texts {
			if err := one(t, text).Refusal; !sqlerr.Is(err, code) {
				t.Errorf("%s: got %v, want %s", text, err, code)
			}
		}
	}
}

func TestDepth(t *testing.T) {
	const n = 50_000
	for _, link := range []string{"+1", "::int", " UNION SELECT 1, 2", " + t.and", " BETWEEN 1 AND 2 IS TRUE", " + CASE WHEN a THEN 1 END"} {
		if _, err := Split("EXPLAIN SELECT 1" + strings.Repeat(link, 2*MaxDepth)); !sqlerr.Is(err, sqlerr.StatementTooComplex) {
			t.Errorf("a chain of %q: got %v", link, err)
		}
	}
	if _, err := Split("EXPLAIN SELECT " + strings.Repeat("(", 50) + "1" + strings.Repeat(strings.Repeat("+1", 50)+")", 50)); !sqlerr.Is(err, sqlerr.StatementTooComplex) {
		t.Errorf("chains within chains: got %v", err)
	}
	if _, err := Split(strings.Repeat(";", MaxLength+1)); !sqlerr.Is(err, sqlerr.ProgramLimitExceeded) {
		t.Errorf("a long text: got %v", err)
	}
	one(t, "EXPLAIN SELECT 1"+strings.Repeat("+1", MaxDepth-10))
	one(t, "SELECT a IN (0"+strings.Repeat(", -1", n)+")")
	one(t, "SELECT a"+strings.Repeat(" OR a = 1 AND b BETWEEN 1 AND 2", 2*MaxDepth))
	one(t, "SELECT CASE"+strings.Repeat(" WHEN a = 1 THEN 2", 2*MaxDepth)+" END")
}

func FuzzSplit(f *testing.F) {
	for _, seed := range []string{
		"WITH a AS (DELETE FROM t RETURNING *) INSERT INTO x (a) TABLE a ON CONFLICT DO NOTHING; SELECT 1 INTO TEMP é",
		"EXPLAIN (ANALYZE) EXECUTE p(1)", "COPY BINARY t TO STDOUT", "CREATE OR REPLACE VIEW v AS SELECT 1 case", ");(",
		`INSERT INTO U&"x" UESCAPE '!' SELECT FROM t`, "DECLARE c CURSOR FOR SELECT set_config('a', 'b', true)",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		statements, _ := Split(text)
		for _, s := range statements {
			if !strings.Contains(text, s.Text) {
				t.Errorf("%q is not part of the text", s.Text)
			}
		}
	})
}
