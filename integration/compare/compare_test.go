package compare

import (
	"slices"
	"strings"
	"testing"

	"starcast/internal/dataset"
	"starcast/internal/pgtest"
)

func parse(t *testing.T, sql string) Case {
	t.Helper()
	c, err := NewCase(dataset.Query{Name: "test", SQL: sql})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDiff(t *testing.T) {
	client := func() *Client {
		database := pgtest.NewDatabase(t)
		database.Exec(t, "CREATE TYPE mood AS ENUM ('glad')")
		c := NewClient(database.URL)
		t.Cleanup(c.Close)
		return c
	}
	first, second := client(), client()
	const approximate = approximateMark + "\n"
	for _, test := range []struct{ want, got, difference string }{
		{"VALUES (1), (2)", "VALUES (2), (1)", ""},
		{"VALUES (1), (2) ORDER BY 1", "VALUES (2), (1)", "another order"},
		{"VALUES (1), (1), (2)", "VALUES (1), (2), (2)", "row 2 differs"},
		{"VALUES (1), (1)", "VALUES (1)", "no row"},
		{"SELECT 1 AS a WHERE false", "SELECT 1 AS b WHERE false", "columns differ"},
		{"SELECT 1 AS a", "SELECT 1::bigint AS a", "columns differ"},
		{"SELECT 'x'::varchar(3)", "SELECT 'x'::varchar(4)", "columns differ"},
		{"SELECT ''::text", "SELECT NULL::text", "row 1 differs"},
		{"SELECT 'x'::text", "SELECT 'x '::text", "row 1 differs"},
		{"SELECT 1.0", "SELECT 1.00", "row 1 differs"},
		{"SELECT 'glad'::mood, '{glad}'::mood[]", "SELECT 'glad'::mood, '{glad}'::mood[]", ""},
		{"SELECT 0.1::float8 + 0.2 AS f", "SELECT 0.3::float8 AS f", "row 1 differs"},
		{approximate + "SELECT 0.1::float8 + 0.2 AS f", "SELECT 0.3::float8 AS f", ""},
		{approximate + "SELECT 0.3::float8", "SELECT 0.300000001::float8", "row 1 differs"},
		{approximate + "SELECT 0::float8", "SELECT '-0'::float8", "row 1 differs"},
		{approximate + "SELECT 'inf'::float8", "SELECT '-inf'::float8", "row 1 differs"},
		{approximate + "SELECT 0.30000000000000004", "SELECT 0.30000000000000000", "row 1 differs"},
		{"SELECT 1 / 0", "SELECT 2 % 0", ""},
		{"SELECT 1 / 0", "SELECT 'x'::int", "outcome differs"},
		{"SELECT 1 / 0", "SELECT 1", "outcome differs"},
		{"SET TIME ZONE 'Asia/Tokyo'; SHOW TimeZone", "SHOW TimeZone", "row 1 differs"},
		{"SHOW TimeZone", "SHOW TimeZone", ""},
	} {
		for _, format := range Formats {
			c := parse(t, test.want)
			want, err := first.Ask(t.Context(), c, format)
			if err != nil {
				t.Fatal(err)
			}
			got, err := second.Ask(t.Context(), parse(t, test.got), format)
			if err != nil {
				t.Fatal(err)
			}
			if d := Diff(want, got, c.Rules); !strings.Contains(d, test.difference) || (d == "") != (test.difference == "") {
				t.Errorf("%q against %q in %s: got %q, want %q", test.got, test.want, format, d, test.difference)
			}
		}
	}
}

func TestNewCase(t *testing.T) {
	c := parse(t, "SET a.b = ';';\nSET TIME ZONE 'UTC';\n/*+ MAPJOIN(t) */ SELECT * FROM (SELECT 1 ORDER BY 1) t")
	if !slices.Equal(c.Setup, []string{"SET a.b = ';'", "SET TIME ZONE 'UTC'"}) ||
		!strings.HasPrefix(c.SQL, "/*+ MAPJOIN") || c.Rules.Ordered {
		t.Errorf("got %+v", c)
	}
	if _, err := NewCase(dataset.Query{Name: "two", SQL: "SELECT 1; SELECT 2"}); err == nil {
		t.Error("a case of two queries was accepted")
	}
}
