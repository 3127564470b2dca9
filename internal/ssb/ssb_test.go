package ssb

import (
	"os"
	"slices"
	"testing"

	"starcast/internal/dataset"
	"starcast/internal/pgtest"
	"starcast/internal/vector"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Run(m)) }

func TestCardinalities(t *testing.T) {
	want := map[string]int64{"dates": 2556, "customer": 300_000, "supplier": 20_000, "part": 800_000, "lineorder": 60_000_000}
	for _, table := range Tables(10, Dense) {
		if table.Rows != want[table.Name] {
			t.Errorf("%s has %d rows at scale 10", table.Name, table.Rows)
		}
	}
}

func TestAnswersAreAlikeInEveryKeyStyle(t *testing.T) {
	answers := map[string]string{}
	for _, style := range KeyStyles {
		conn := pgtest.NewDatabase(t).Connect(t)
		if err := Tables(0.003, style).Load(t.Context(), conn.PgConn(), dataset.LoadOptions{}); err != nil {
			t.Fatal(err)
		}
		for _, q := range append(Queries(), Varied(1)...) {
			var answer string
			if err := conn.QueryRow(t.Context(), "select coalesce(string_agg(q::text, ''), '()') from ("+q.SQL+") q").Scan(&answer); err != nil {
				t.Fatalf("%s: %v", q.Name, err)
			}
			if style == Dense {
				answers[q.SQL] = answer
			}
			// At this scale, these expect about one row of lineorder or fewer.
			rare := slices.Contains([]string{"q1_3", "q3_3", "q3_4", "q4_3"}, q.Name)
			if answer != answers[q.SQL] || answer == "()" && !rare {
				t.Errorf("%s with %s keys: got %s, want %s and some rows", q.Name, style, answer, answers[q.SQL])
			}
		}
	}
}

func TestVariedChangesEveryQuery(t *testing.T) {
	for i, q := range Queries() {
		if Varied(1)[i] == q && Varied(2)[i] == q {
			t.Errorf("%s does not vary", q.Name)
		}
	}
}

func BenchmarkLineorder(b *testing.B) {
	table := Tables(0.1, Dense).Facts()[0]
	for b.Loop() {
		_ = table.Generate(dataset.Part{}, func(*vector.Batch) error { return nil })
	}
	b.ReportMetric(float64(table.Rows)*float64(b.N)/b.Elapsed().Seconds(), "rows/s")
}
