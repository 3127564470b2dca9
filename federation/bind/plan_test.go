package bind

import (
	"slices"
	"strings"
	"testing"

	"starcast/federation/deparse"
	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

func visit(n logical.Node, f func(logical.Node)) {
	f(n)
	for _, input := range n.Inputs() {
		visit(*input, f)
	}
}

func TestReach(t *testing.T) {
	f := newFixture(t, readFile(t, "testdata/odd_schema.sql"))
	for reach, list := range map[expr.Reach][]string{
		expr.Anywhere: {"k + 1", "d < now()", "date_trunc('day', d)", "m = 'ok'", "m IN ('ok', 'sad')", "c = 'x'", "s::date",
			"to_char(d, 'YYYY')", "concat(s, k)", "a[1]", "j ->> 'a'", "current_date", "statement_timestamp()"},
		expr.Peers: {"m = m", "m::text", "s::mood", "to_char(d, 'TMMonth')", "to_char(n, '9G9')", "n::money", "f = 'a'",
			`s < 'a' COLLATE "de-x-icu"`},
		expr.Session: {"current_user", "current_setting(s)", "age(d)", "s::regclass", "t", "(k, s)", "to_tsvector(s)",
			"version()"},
		expr.Volatile: {"random()", "(SELECT random())"},
	} {
		for _, sql := range list {
			q, err := f.bind("SELECT " + sql + " FROM t")
			f.must(err)
			if got := (*q.Root.Exprs()[0]).MaxReach(); got != reach {
				t.Errorf("%s has reach %d, want %d", sql, got, reach)
			}
		}
	}
	for sql, want := range map[string]bool{
		"s = v": false, "s LIKE 'a%'": false, "s IN ('a', 'b')": false, "substring(s, 2)": false, "k < 1": false,
		"s < v": true, "s ILIKE 'a'": true, "s ~ 'a'": true, "upper(s)": true, "substring(s, 'a')": true,
		"f = 'a'": true, "GREATEST(s, v)": true, "(k, s) < (1, 'a')": true,
	} {
		q, err := f.bind("SELECT " + sql + " FROM t")
		f.must(err)
		if got := (*q.Root.Exprs()[0]).Collated; got != want {
			t.Errorf("%s has Collated %t", sql, got)
		}
	}
}

func TestHints(t *testing.T) {
	f := newFixture(t, readFile(t, "testdata/odd_schema.sql"))
	for sql, want := range map[string]string{
		"SELECT /*+ broadcast(U) merge(public.t) */ 1 FROM t a, u":                            "BROADCAST(U)=u MERGE(public.t)=a",
		"SELECT /*+ MERGE(u), MAPJOIN(u) */ * FROM t, u":                                      "MAPJOIN(u)=u MERGE(u)=u",
		"SELECT 1 FROM t JOIN /*+ BROADCAST(u) */ u ON true":                                  "BROADCAST(u)=u",
		"SELECT /*+ BROADCAST(u) */ 1 FROM u a, (SELECT * FROM u b) x":                        "BROADCAST(u)=a",
		"SELECT /*+ BROADCAST(u) */ k FROM t WHERE k IN (SELECT k FROM u b) GROUP BY k":       "BROADCAST(u)=b",
		"/*+ BROADCAST(u) */ SELECT 1 FROM u a, (SELECT * FROM u b) x":                        "BROADCAST(u)=a BROADCAST(u)=b",
		"SELECT k FROM u a UNION SELECT /*+ BROADCAST(u) */ k FROM u b":                       "BROADCAST(u)=b",
		"WITH c AS (SELECT * FROM u) SELECT /*+ BROADCAST(c, tv) */ 1 FROM c x, tv y":         "BROADCAST(c)=u BROADCAST(tv)=t",
		"SELECT 1 FROM u, (SELECT /*+ BROADCAST(u) */ * FROM t) x":                            "notice",
		`SELECT /*+ BROADCAST("U") NOPE(u) BROADCAST */ '/*+ MERGE(u) */' FROM u /*+ x(u) */`: "notice notice notice notice",
	} {
		q, err := f.bind(sql)
		f.must(err)
		got := slices.Repeat([]string{"notice"}, len(q.Notices))
		roots := []logical.Node{q.Root}
		for _, s := range q.Subqueries {
			roots = append(roots, s.Root)
		}
		for _, root := range roots {
			visit(root, func(n logical.Node) {
				if h, ok := n.(*logical.Hint); ok {
					got = append(got, h.Text+"="+firstScan(h).Alias)
				}
			})
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%s: got %v %v, want %s", sql, got, q.Notices, want)
		}
	}
}

func firstScan(n logical.Node) *logical.Scan {
	if scan, ok := n.(*logical.Scan); ok {
		return scan
	}
	return firstScan(*n.Inputs()[0])
}

func TestRemoteSQL(t *testing.T) {
	f := newFixture(t, readFile(t, "testdata/odd_schema.sql"))
	for _, c := range []struct {
		sql, want string
		// kind, if set, replaces that of the join.
		kind                  logical.JoinKind
		splittable, nullAware bool
	}{
		{sql: "SELECT id, s FROM t WHERE k < 25 AND m = 'ok' AND v IN ('a', 'b')", splittable: true,
			want: `SELECT id, s FROM public.t t WHERE k < 25 AND m = 'ok' AND v::text = ANY('{"a","b"}'::text[])`},
		{sql: "SELECT k, sum(n) FROM t GROUP BY k ORDER BY k DESC LIMIT 3",
			want: "SELECT k, sum(n) FROM public.t t GROUP BY k ORDER BY t.k DESC LIMIT 3"},
		{sql: "SELECT id FROM t LEFT JOIN (SELECT * FROM u WHERE w = 'one') x USING (k)", splittable: true,
			want: "SELECT t.id FROM public.t t LEFT JOIN public.u u ON t.k = u.k AND u.w = 'one'::text"},
		{sql: "SELECT id FROM t JOIN u USING (k)", kind: logical.Semi, splittable: true,
			want: "SELECT t.id FROM public.t t WHERE EXISTS (SELECT FROM public.u u WHERE t.k = u.k)"},
		{sql: "SELECT id FROM t JOIN u USING (k)", kind: logical.Anti, nullAware: true, splittable: true,
			want: "SELECT t.id FROM public.t t WHERE NOT ((t.k) = ANY (SELECT u.k FROM public.u u))"},
	} {
		q, err := f.bind(c.sql)
		f.must(err)
		visit(q.Root, func(n logical.Node) {
			if j, ok := n.(*logical.Join); ok && c.kind != logical.Inner {
				j.Kind, j.NullAware = c.kind, c.nullAware
			}
		})
		remote, err := deparse.Remote(q, q.Root, q.Output, firstScan(q.Root))
		f.must(err)
		got := remote.Head + "public.t" + remote.Tail
		if f.run(got); got != c.want || remote.Splittable != c.splittable {
			t.Errorf("got  %s (splittable: %t)\nwant %s", got, remote.Splittable, c.want)
		}
	}
}
