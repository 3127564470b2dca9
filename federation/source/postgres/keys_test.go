package postgres

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"starcast/federation/source"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

func intKeys(n int, key func(i int64) int64) *vector.Vector {
	v := &vector.Vector{Kind: vector.Ints}
	for i := range int64(n) {
		v.Ints = append(v.Ints, key(i))
	}
	return v
}

func TestKeyFiltersTakeTheirCheapestForm(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	every := func(step int64) func(int64) int64 { return func(i int64) int64 { return i * step } }
	for _, c := range []struct {
		column      source.Column
		keys        *vector.Vector
		selectivity float64
		rows        float64
		want        string
	}{
		{source.Column{Type: sqltype.Int4}, intKeys(500, every(1)), 0.1, 1e6, "500 keys as range"},
		{source.Column{Type: sqltype.Int4}, intKeys(40000, every(5)), 0.2, 1e6, "40000 keys as bitmap"},
		{source.Column{Type: sqltype.Int4}, intKeys(300, every(2)), 0.05, 1e6, "300 keys as range and bitmap"},
		{source.Column{Type: sqltype.Int8}, intKeys(5000, func(int64) int64 { return int64(random.Uint64()) }), 0.04, 1e6, "5000 keys as bitmap"},
		{source.Column{Type: sqltype.Int8}, intKeys(5000, every(1<<22)), 0.04, 1e6, "5000 keys as list"},
		{source.Column{Type: sqltype.Int4, Indexed: true}, intKeys(50, every(7)), 0.001, 1e6, "50 keys as list"},
		{source.Column{Type: sqltype.Int4}, intKeys(1000, every(2)), 0.99, 1e6, "1000 keys not sent"},
		{source.Column{Type: sqltype.Date}, intKeys(40000, every(5)), 0.2, 100, "40000 keys not sent"},
		{source.Column{Type: sqltype.Int2}, intKeys(3, func(i int64) int64 { return 40000 + i }), 0.1, 1e6, "no keys"},
	} {
		table := &source.Table{Columns: []source.Column{c.column}}
		plan := planKeys(table, []source.KeyFilter{{Values: c.keys, Selectivity: c.selectivity}}, target{rows: c.rows, hashesLists: true, utf8: true})
		expect(t, "form", plan.notes[0], ": "+c.want)
		expect(t, "lookup for "+c.want, plan.lookup, c.column.Indexed || c.want == "no keys")
	}
}

// Whatever form is chosen, a row with a listed key must come back, and few others.
func TestKeyFiltersKeepEveryMatchingRow(t *testing.T) {
	u := newUpstream(t, Options{}, `CREATE TYPE mood AS ENUM ('0', '1', '2', '3'); CREATE DOMAIN code AS int;
		CREATE TABLE t AS SELECT g AS id, (g - 500)::int2 AS small, (g * 7 - 3000)::code AS domain, hashint8extended(g, 0) AS sparse,
			g::int8 << 32 AS tagged, date '2000-01-01' + g AS day, timestamptz '2000-01-01 00:00Z' + g * interval '1.5 s' AS at,
			g || E' "\\,{é''' AS label, g::char(6) AS padded, g::varchar AS short, md5(g::text)::uuid AS uuid, g / 4.0 AS amount,
			(g % 4)::text::mood AS mood, g AS indexed
		FROM generate_series(1, 1000) g;
		UPDATE t SET small = -32768, day = '-infinity', at = 'infinity', sparse = -9223372036854775808, amount = 'NaN' WHERE id = 1;
		UPDATE t SET small = 32767, day = 'infinity', sparse = 9223372036854775807 WHERE id = 2;
		INSERT INTO t (id) VALUES (1001); CREATE INDEX ON t (indexed); CREATE VIEW v AS TABLE t`)
	schema := u.describe()
	snap := u.open(schema.Tables...)
	random := rand.New(rand.NewPCG(3, 4))
	forms := map[string]bool{}
	for _, table := range schema.Tables {
		table.Rows = 1e7
		for at := 1; at < len(table.Columns); at++ {
			var all *vector.Batch
			_, err := snap.Scan(t.Context(), columns(table, 0, at), 1, func(_ int, b *vector.Batch) error { all = b.Clone(); return nil })
			must(t, err)
			for _, pick := range []func(id int64) bool{
				func(id int64) bool { return id <= 3 },
				func(id int64) bool { return id == 77 },
				func(id int64) bool { return id > 300 && id < 400 },
				func(id int64) bool { return id > 300 && id < 400 && id%2 == 0 },
				func(id int64) bool { return id <= 1000 && random.IntN(10) == 0 },
			} {
				var rows []uint32
				var want []int64
				for row, id := range all.Columns[0].Ints {
					if pick(id) {
						rows, want = append(rows, uint32(row)), append(want, id)
					}
				}
				keys := &vector.Vector{}
				keys.Gather(all.Columns[1].Flat(&vector.Vector{}), rows)
				keys.Nulls = nil
				if table.Columns[at].Name == "small" {
					keys.Ints = append(keys.Ints, math.MaxInt32)
				}
				scan := columns(table, 0)
				scan.Keys = []source.KeyFilter{{Column: at, Values: keys, Selectivity: float64(len(rows)) / 1000}}
				got, stats, err := firstInts(t.Context(), snap, scan, 1)
				what := fmt.Sprint(table.Name, stats.Keys)
				if err != nil {
					t.Fatalf("%s: %v", what, err)
				}
				if slices.ContainsFunc(want, func(id int64) bool { return !slices.Contains(got, id) }) {
					t.Errorf("%s lost rows", what)
				}
				if len(got) > len(want)+30 && !table.Columns[at].Type.IsEnum() {
					t.Errorf("%s returned %d rows for %d keys", what, len(got), len(want))
				}
				_, form, _ := strings.Cut(stats.Keys[0], " as ")
				forms[form] = true
			}
		}
	}
	for _, form := range []string{"range", "list", "bitmap", "range and list", "range and bitmap"} {
		expect(t, form+" was tried", forms[form], true)
	}
}
