package aggregate

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// BenchmarkGroup times a count and a decimal sum by several kinds of key. One
// goroutine plays both workers until the merge.
func BenchmarkGroup(b *testing.B) {
	const batches = 1000
	dictionary := vector.New(sqltype.Text)
	for i := range 1000 {
		dictionary.AppendBytes(fmt.Appendf(nil, "nation %d", i%25))
	}
	dense := func(v *vector.Vector, n int) { v.AppendInt(int64(n)) }
	sparse := func(v *vector.Vector, n int) { v.AppendInt(int64(n) * 0x2545f4914f6cdd1d) }
	row := 0
	clustered := func(v *vector.Vector, _ int) { row++; v.AppendInt(int64(row / 4 * 4)) }
	text := func(format string) func(*vector.Vector, int) {
		return func(v *vector.Vector, n int) { v.AppendBytes(fmt.Appendf(nil, format, n)) }
	}
	dict := func(v *vector.Vector, n int) {
		v.Kind, v.Values, v.Codes = vector.Dict, dictionary, append(v.Codes, uint32(n))
	}
	for _, c := range []struct {
		name           string
		keys, distinct int
		t              sqltype.Type
		add            func(*vector.Vector, int)
	}{
		{"none", 0, 1, sqltype.Int8, dense},
		{"few", 2, 2, sqltype.Int8, dense},
		{"dict", 2, 1000, sqltype.Text, dict},
		{"dense", 1, 200_000, sqltype.Int8, dense},
		{"sparse", 1, 1000, sqltype.Int8, sparse},
		{"sparse many", 1, 500_000, sqltype.Int8, sparse},
		{"unique", 1, 1 << 40, sqltype.Int8, sparse},
		{"clustered", 1, 1, sqltype.Int8, clustered},
		{"pairs", 2, 300, sqltype.Int8, sparse},
		{"flags", 2, 3, sqltype.Text, text("%d")},
		{"uuid", 1, 100_000, sqltype.UUID, text("%016d")},
		{"long text", 1, 100_000, sqltype.Text, text("Customer#%012d")},
		{"two texts", 2, 30, sqltype.Text, text("UNITED KI%d")},
	} {
		b.Run(c.name, func(b *testing.B) {
			rng := rand.New(rand.NewPCG(1, 2))
			types, keys := []sqltype.Type{sqltype.Numeric}, []expr.Assignment(nil)
			for i := range c.keys {
				types, keys = append(types, c.t), append(keys, expr.Assignment{Expr: column(i+2, c.t)})
			}
			input := make([]*vector.Batch, batches)
			for i := range input {
				input[i] = vector.NewBatch(types)
				for ; input[i].Rows < vector.BatchSize; input[i].Rows++ {
					input[i].Columns[0].AppendScaled(rng.Int64N(1e7), 2)
					for _, v := range input[i].Columns[1:] {
						c.add(v, rng.IntN(c.distinct))
					}
				}
			}
			aggs := []expr.Aggregate{call(expr.Count, sqltype.Int8), call(expr.Sum, sqltype.Numeric, column(1, sqltype.Numeric))}
			env, discard := bareEnv(b, plenty, 2), func(*vector.Batch) error { return nil }
			for b.Loop() {
				g, err := New(env, keys, aggs, false)
				if err == nil {
					err = batchesOf(2, input...)(g.Columns(), func(w int, rows *vector.Batch) error { return g.Add(b.Context(), w, rows, nil) })
				}
				if err != nil || g.Finish(b.Context(), discard) != nil {
					b.Fatal("grouping failed: ", err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*batches*vector.BatchSize), "ns/row")
		})
	}
}
