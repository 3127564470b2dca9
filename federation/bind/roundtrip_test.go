package bind

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/federation/deparse"
	"starcast/internal/dataset"
	"starcast/internal/sqlerr"
	"starcast/internal/ssb"
	"starcast/internal/tpch"
)

// outcome spells a result: its error, or its columns and rows.
func outcome(r *pgconn.Result, ordered bool) string {
	if r.Err != nil {
		return sqlerr.From(r.Err).Code + " " + sqlerr.From(r.Err).Message
	}
	var head, rows []string
	for _, f := range r.FieldDescriptions {
		head = append(head, fmt.Sprint(f.Name, " ", f.DataTypeOID, f.TypeModifier))
	}
	for _, row := range r.Rows {
		line := ""
		for _, value := range row {
			line += fmt.Sprintf("%t%q ", value == nil, value)
		}
		rows = append(rows, line)
	}
	if !ordered {
		slices.Sort(rows)
	}
	return strings.Join(append(head, rows...), "\n")
}

// roundTrip compares a statement with the SQL that is written from its plan.
func (f *fixture) roundTrip(t *testing.T, sql string, params ...Param) {
	var values [][]byte
	var formats []int16
	for _, p := range params {
		values, formats = append(values, p.Value), append(formats, p.Format)
	}
	ordered := strings.LastIndex(sql, "ORDER BY") > strings.LastIndex(sql, ")")
	want := outcome(f.conn.ExecParams(t.Context(), sql, values, nil, formats, nil).Read(), ordered)
	var written string
	result := &pgconn.Result{}
	q, err := f.bind(sql, params...)
	if err == nil {
		written, err = deparse.Companion(q, q.Root, q.Output, append([]string{}, q.Names...), nil)
	}
	if result.Err = err; err == nil {
		result = f.conn.ExecParams(t.Context(), written, nil, nil, nil, nil).Read()
	} else if strings.HasPrefix(want, "42") && !strings.Contains(t.Name(), "/error-") {
		t.Errorf("the statement is wrong: %s", want)
	}
	if got := outcome(result, ordered); got != want {
		t.Errorf("%.1500s\ngot  %.600s\nwant %.600s", written, got, want)
	}
}

func (f *fixture) roundTrips(t *testing.T, queries []dataset.Query) {
	for _, q := range queries {
		t.Run(q.Name, func(t *testing.T) {
			sql := q.SQL
			if before, rest, ok := strings.Cut(sql, ";\n"); ok && strings.Contains(before, "SET ") {
				f.run(before)
				defer f.run("RESET ALL")
				sql, _, _ = strings.Cut(rest, ";\n")
			}
			f.roundTrip(t, sql)
		})
	}
}

func TestOddQueries(t *testing.T) {
	f := newFixture(t, readFile(t, "testdata/odd_schema.sql"))
	f.roundTrips(t, dataset.MustParseQueries(readFile(t, "testdata/odd.sql")))
}

func TestEdgeCases(t *testing.T) {
	f := newFixture(t, readFile(t, "../../integration/testdata/edge_schema.sql"))
	f.roundTrips(t, dataset.MustParseQueries(readFile(t, "../../integration/testdata/edge.sql")))
}

func TestBenchmarkQueries(t *testing.T) {
	for _, suite := range []struct {
		tables  dataset.Tables
		queries []dataset.Query
	}{
		{tpch.Tables(0.001), append(tpch.Queries(), dataset.MustParseQueries(readFile(t, "../../integration/testdata/bi.sql"))...)},
		{ssb.Tables(0.001, ssb.Dense), ssb.Queries()},
	} {
		f := newFixture(t, "")
		f.must(suite.tables.Load(t.Context(), f.conn.PgConn, dataset.LoadOptions{}))
		f.federate()
		f.roundTrips(t, suite.queries)
	}
}

func TestParameters(t *testing.T) {
	f := newFixture(t, readFile(t, "testdata/odd_schema.sql"))
	f.run("SET DateStyle = 'SQL, DMY'")
	text := func(s string) Param { return Param{Value: []byte(s)} }
	f.roundTrip(t, "SELECT id, d < $2, m = ANY ($3), v = ANY ($4), $5::inet, $6::text, $7::numeric(4,1), $8::code FROM t WHERE id > $1",
		Param{Value: []byte{0, 0, 0, 1}, Format: 1}, text("01/03/2020"), text("{ok,NULL}"), text("{x}"), text("::1"), Param{}, text("1.26"), text("é"))
	f.roundTrip(t, "SELECT id FROM t WHERE id = $1", text("99999999999"))

	params, list := make([]Param, 5000), make([]string, 5000)
	for i := range params {
		params[i], list[i] = text(fmt.Sprint(i, ".5")), fmt.Sprint("$", i+1)
	}
	f.roundTrip(t, "SELECT id FROM t WHERE n IN ("+strings.Join(list, ",")+")", params...)
}

func TestLargeStatements(t *testing.T) {
	f := newFixture(t, readFile(t, "testdata/odd_schema.sql"))
	list := make([]string, 50000)
	for i := range list {
		list[i] = fmt.Sprint(2 * i)
	}
	f.roundTrip(t, "SELECT id FROM t WHERE id IN ("+strings.Join(list, ",")+")")
	f.roundTrip(t, "SELECT "+strings.Repeat("CASE ", 40)+"k"+strings.Repeat(" WHEN 1 THEN 2 WHEN 2 THEN 1 END", 40)+" FROM t")
	f.roundTrip(t, "SELECT x FROM "+strings.Repeat("(SELECT (x + x) % 7 AS x FROM ", 14)+"(SELECT k AS x FROM t) s"+strings.Repeat(") s", 14))
	f.roundTrip(t, "SELECT k"+strings.Repeat(" + 1", 2000)+" FROM t")

	f.run("CREATE TABLE wide AS SELECT 1 AS c" + strings.Join(list[:1000], ", 1 AS c"))
	f.federate()
	f.roundTrip(t, "SELECT a.c0, count(b.*) FROM wide a LEFT JOIN wide b ON true, wide c GROUP BY 1")
}

func TestTemporaryTableOfTheOpenTransaction(t *testing.T) {
	f := newFixture(t, readFile(t, "testdata/odd_schema.sql"))
	f.run("BEGIN")
	f.run("CREATE TEMP TABLE date AS SELECT 1 AS gone, 1 AS k, 'x' AS z")
	f.run("ALTER TABLE date DROP gone")
	f.roundTrip(t, "SELECT id, y, x, d > '2020-01-01' FROM t JOIN date x(k, y) USING (k)")
}
