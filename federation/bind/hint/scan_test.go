package hint

import "testing"

func TestOnlyCommentsAreHints(t *testing.T) {
	for sql, want := range map[string]int{
		`SELECT /*+ BROADCAST(a, "b c" s.d) MERGE(e) */ 1`:          4,
		"SELECT -- note\n /* x /* y */ */ /*+ MAPJOIN(a) */ 1":      1,
		`SELECT '/*+ MERGE(a) */', E'\' SELECT /*+ MERGE(a) */'`:    0,
		`SELECT $q$ SELECT /*+ MERGE(a) */ $q$, "/*+ MERGE(a) */"`:  0,
		`SELECT $1, a$b FROM (SELECT /*+ MERGE(1 + 2) MERGE(a) */)`: 1,
	} {
		if got := len(Find(sql).All); got != want {
			t.Errorf("%s has %d hints, want %d", sql, got, want)
		}
	}
}

func FuzzFind(f *testing.F) {
	f.Add(`/*+ MERGE(a.b) */ SELECT /*+ BROADCAST("x""", y), z */ $$a$$ FROM (SELECT e'\'') UNION SELECT 1`)
	f.Fuzz(func(t *testing.T, sql string) {
		s := Find(sql)
		if s == nil {
			return
		}
		if len(s.Notices) > maxNotices || len(s.All) > maxHints {
			t.Errorf("%d notices and %d hints", len(s.Notices), len(s.All))
		}
		for _, sel := range s.Selects {
			if s.At(sel.From) != sel {
				t.Errorf("the SELECT at %d is not found there", sel.From)
			}
		}
	})
}
