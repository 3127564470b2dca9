package companion

import (
	"context"
	"slices"
	"testing"

	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

var _ eval.Companion = (*Companion)(nil)

// opaque puts columns of the given types between parts.
func opaque(result sqltype.Type, types []sqltype.Type, parts ...string) *expr.Expr {
	e := &expr.Expr{Op: expr.OpOpaque, Type: result, Parts: parts}
	for i, t := range types {
		e.Args = append(e.Args, expr.Ref(expr.Column{ID: expr.ColumnID(9 - i), Type: t}))
	}
	return e
}

func TestEvaluate(t *testing.T) {
	c := shared(t)
	conn := connect(t, c, "postgres")
	tokyo := sqltype.DefaultSettings
	tokyo.TimeZone, tokyo.DateStyle = "Asia/Tokyo", "German, DMY"
	type types = []sqltype.Type
	for name, test := range map[string]struct {
		settings sqltype.Settings
		types    types
		rows     string
		result   sqltype.Type
		parts    []string
		want     string
	}{
		"two columns": {sqltype.DefaultSettings, types{sqltype.Text, sqltype.Int4}, "VALUES ('é', 2), (NULL, 1), ('', 3)",
			sqltype.Text, []string{"quote_nullable(repeat(upper(", "), ", "))"}, "'ÉÉ'\nNULL\n''"},
		"no columns": {sqltype.DefaultSettings, nil, "SELECT FROM generate_series(1, 2)", sqltype.Int4, []string{"abs(-7)"}, "7\n7"},
		"settings": {tokyo, types{sqltype.Timestamptz}, "SELECT timestamptz '2020-01-31 20:00+0'",
			sqltype.Text, []string{"text(", ")"}, "01.02.2020 05:00:00 JST"},
		"enum":      {sqltype.DefaultSettings, types{mood}, "VALUES ('sad'), ('happy')", mood, []string{"greatest(", ", 'ok')"}, "ok\nhappy"},
		"collation": {sqltype.DefaultSettings, types{caseless}, "VALUES ('a'), ('b')", sqltype.Bool, []string{"(", " = 'A')"}, "t\nf"},
		"array": {sqltype.DefaultSettings, types{sqltype.Of(sqltype.TextArrayOID)}, "VALUES ('{a,b}'::text[]), (NULL), ('{}')",
			sqltype.Int4, []string{"cardinality(", ")"}, "2\n\n0"},
		"record": {sqltype.DefaultSettings, types{sqltype.Of(sqltype.RecordOID)},
			"SELECT CASE WHEN n > 1 THEN ROW(n, ROW('a'::text, NULL::date)) END FROM generate_series(1, 3) n",
			sqltype.Text, []string{"format('%s', ", ")"}, "\n(2,\"(a,)\")\n(3,\"(a,)\")"},
	} {
		t.Run(name, func(t *testing.T) {
			args := fetch(t, conn, test.rows, test.types...)
			v, err := c.Evaluate(t.Context(), test.settings, opaque(test.result, test.types, test.parts...), args)
			must(t, err)
			expect(t, conn, "SELECT * FROM "+handOver(t, conn, &vector.Batch{Rows: v.Len(), Columns: []*vector.Vector{v}}, test.result), test.want)
		})
	}
}

func TestEvaluateFails(t *testing.T) {
	c := shared(t)
	evaluate := func(ctx context.Context, sql string) error {
		_, err := c.Evaluate(ctx, sqltype.DefaultSettings, opaque(sqltype.Text, nil, sql), &vector.Batch{Rows: 1})
		return err
	}
	if e := sqlerr.From(evaluate(t.Context(), "text('{'::json)")); e.Code != sqlerr.InvalidTextRepresentation || e.Detail == "" || e.Position != 0 {
		t.Errorf("got %+v", e)
	}
	if err := evaluate(t.Context(), "pg_read_file('PG_VERSION')"); !sqlerr.Is(err, sqlerr.InsufficientPrivilege) {
		t.Errorf("got %v", err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error)
	go func() { done <- evaluate(ctx, "text(pg_advisory_xact_lock(1)) || text(pg_sleep(600))") }()
	observer := connect(t, c, "postgres")
	for ask(observer, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") != "1" {
		select {
		case err := <-done:
			t.Fatalf("ended early: %v", err)
		default:
		}
	}
	cancel()
	if err := <-done; !sqlerr.Is(err, sqlerr.QueryCanceled) {
		t.Errorf("got %v", err)
	}
	expect(t, observer, "SELECT pg_try_advisory_xact_lock(1)", "t")
}

func TestRank(t *testing.T) {
	c := shared(t)
	conn := connect(t, c, "postgres")
	bytewise := sqltype.Type{OID: sqltype.TextOID, Mod: -1, Collation: `pg_catalog."C"`}
	for _, test := range []struct {
		t    sqltype.Type
		rows string
		want []uint32
	}{
		{sqltype.Text, "VALUES ('B'), ('a'), ('b'), ('a')", []uint32{2, 0, 1, 0}},
		{sqltype.Text, "VALUES ('B'), ('a'), ('B')", []uint32{1, 0, 1}},
		{sqltype.Text, "VALUES ('B'), ('a '), ('a')", []uint32{2, 1, 0}},
		{sqltype.Of(sqltype.BPCharOID), "VALUES ('B'::bpchar), ('a '), ('a')", []uint32{1, 0, 0}},
		{caseless, "VALUES ('B'), ('a'), ('b'), ('a')", []uint32{1, 0, 1, 0}},
		{bytewise, "VALUES ('B'), ('a'), ('b'), ('a')", []uint32{0, 1, 2, 1}},
		{mood, "VALUES ('happy'), ('sad')", []uint32{1, 0}},
		{sqltype.Of(sqltype.TextArrayOID), "VALUES ('{a,b}'::text[]), ('{a}')", []uint32{1, 0}},
		{sqltype.Text, "SELECT '' WHERE false", nil},
	} {
		got, err := c.Rank(t.Context(), test.t, fetch(t, conn, test.rows, test.t).Columns[0])
		if err != nil || !slices.Equal(got, test.want) {
			t.Errorf("%s as %+v: got %v, %v, want %v", test.rows, test.t, got, err, test.want)
		}
	}
}

func BenchmarkEvaluate(b *testing.B) {
	c := shared(b)
	types := []sqltype.Type{sqltype.Text}
	args := fetch(b, connect(b, c, "postgres"), "SELECT n::text FROM generate_series(1, 2048) n", types...)
	for b.Loop() {
		_, err := c.Evaluate(b.Context(), sqltype.DefaultSettings, opaque(sqltype.Text, types, "reverse(", ")"), args)
		must(b, err)
	}
}
