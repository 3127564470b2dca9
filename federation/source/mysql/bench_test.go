package mysql

import (
	"slices"
	"testing"

	"starcast/federation/source"
	"starcast/internal/dataset"
	"starcast/internal/ssb"
	"starcast/internal/vector"
)

func BenchmarkScan(b *testing.B) {
	u := newUpstream(b, "DO 0")
	must(b, u.Load(b.Context(), ssb.Tables(0.05, ssb.Dense).Facts(), dataset.Part{}))
	table := u.table("lineorder")
	at := func(names ...string) (positions []int) {
		for _, name := range names {
			positions = append(positions, slices.IndexFunc(table.Columns, func(c source.Column) bool { return c.Name == name }))
		}
		return positions
	}
	keys := &vector.Vector{}
	for key := int64(1); key <= 10000; key += 25 {
		keys.AppendInt(key)
	}
	star := at("lo_orderdate", "lo_partkey", "lo_suppkey", "lo_revenue")
	for name, scan := range map[string]*source.Scan{
		"four-columns": {Table: table, Columns: star},
		"all-columns":  whole(table),
		"keys":         {Table: table, Columns: star, Keys: []source.KeyFilter{{Column: star[1], Values: keys, Selectivity: 0.04}}},
	} {
		b.Run(name, func(b *testing.B) {
			snap := u.open(table)
			defer snap.Close()
			for b.Loop() {
				_, err := snap.Scan(b.Context(), scan, 1, func(int, *vector.Batch) error { return nil })
				must(b, err)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/table.Rows, "ns/row")
		})
	}
	b.Run("open", func(b *testing.B) {
		for b.Loop() {
			u.open(table).Close()
		}
	})
}
