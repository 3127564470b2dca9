package order

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"starcast/internal/memory"
	"starcast/internal/pgtest"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
	"starcast/joinexec/internal/oracle"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Run(m)) }

const plenty = 1 << 30

// check sorts the table by the named columns, in random directions, and then by
// id, and compares the rows with PostgreSQL's. It reports whether it spilled.
func check(t *testing.T, table *oracle.Table, env *eval.Env, rng *rand.Rand, names []string, keep int64, batchRows int) bool {
	t.Helper()
	var columns []expr.Column
	var types []sqltype.Type
	var keys []expr.SortKey
	var items []string
	names = append(names, "id")
	for _, name := range names {
		c := oracle.Column(name)
		k := expr.SortKey{Expr: expr.Ref(c), Descending: rng.IntN(2) == 0, NullsFirst: rng.IntN(2) == 0}
		if name == "small" {
			k.Expr, name = expr.Operator("*", c.Type, k.Expr, k.Expr), "small * small"
		}
		columns, types, keys = append(columns, c), append(types, c.Type), append(keys, k)
		items = append(items, name+[]string{" ASC", " DESC"}[bit(k.Descending)]+[]string{" NULLS LAST", " NULLS FIRST"}[bit(k.NullsFirst)])
	}
	sql := fmt.Sprintf("SELECT %s FROM t ORDER BY %s LIMIT nullif(%d, -1)", strings.Join(names, ", "), strings.Join(items, ", "), keep)
	t.Log(sql)
	s, err := New(env, columns, keys, keep)
	if err != nil {
		t.Fatal(err)
	}
	if err := table.Feed(rng, columns, env.Workers, batchRows, func(w int, b *vector.Batch) error { return s.Add(t.Context(), w, b) }); err != nil {
		t.Fatal(err)
	}
	spilled := slices.ContainsFunc(s.workers, func(w worker) bool { return len(w.runs) > 0 })
	exact := func(int) bool { return true }
	var got []string
	if err := s.Finish(t.Context(), func(b *vector.Batch) error {
		got = append(got, oracle.Spell(types, b, exact)...)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	oracle.Same(t, got, oracle.Spell(types, table.Query(t, types, sql), exact))
	return spilled
}

func TestOrderMatchesPostgreSQL(t *testing.T) {
	table, names, spills := oracle.New(t, 5000), oracle.Names()[1:], 0
	for seed := range 8 * len(names) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(uint64(seed), 0))
			keys := []string{names[seed%len(names)]}
			for range rng.IntN(3) {
				if name := names[rng.IntN(len(names))]; !slices.Contains(keys, name) {
					keys = append(keys, name)
				}
			}
			env := table.Env(t, []int64{plenty, plenty, 300 << 10, 30 << 10}[rng.IntN(4)], 1+rng.IntN(3))
			keep := []int64{-1, -1, -1, 0, 1, 10, 10, 700, 1 << 62}[rng.IntN(9)]
			spills += bit(check(t, table, env, rng, keys, keep, []int{20, 300, 3000}[rng.IntN(3)]))
		})
	}
	if spills == 0 {
		t.Error("no sort spilled")
	}
}

func TestLargeSortRanksOncePerKey(t *testing.T) {
	table, rng := oracle.New(t, 3*parallelRows), rand.New(rand.NewPCG(1, 0))
	for _, keep := range []int64{-1, 10} {
		check(t, table, table.Env(t, plenty, 3), rng, []string{"price", "phrase", "raw", "word"}, keep, vector.BatchSize)
		if calls := table.RankCalls(); calls != 2 {
			t.Errorf("keeping %d rows took %d calls to Rank, want 2", keep, calls)
		}
	}
}

func TestOneValueNeedsNoRank(t *testing.T) {
	v := vector.New(sqltype.Text)
	v.AppendBytes([]byte("a"))
	v.AppendNull()
	v.AppendBytes([]byte("a"))
	ranks, err := NewCollator(&eval.Env{}, sqltype.Text).Rank(t.Context(), v)
	if err != nil || ranks[0] != ranks[2] {
		t.Errorf("got %v, %v", ranks, err)
	}
}

func TestCancelledSortGivesBackItsMemory(t *testing.T) {
	env := &eval.Env{Memory: memory.NewBudget(200 << 10).Open(), Workers: 1, SpillDir: t.TempDir()}
	s, _ := sorterOf(t, env, sqltype.Int8, -1, 10)
	ctx, cancel := context.WithCancel(t.Context())
	err := s.Finish(ctx, func(*vector.Batch) error { cancel(); return nil })
	if !errors.Is(err, context.Canceled) || env.Memory.Used() != 0 {
		t.Errorf("got %v with %d bytes charged", err, env.Memory.Used())
	}
}

// sorterOf returns a sorter that has been given random batches, and the batches.
func sorterOf(t testing.TB, env *eval.Env, of sqltype.Type, keep int64, count int) (*Sorter, []*vector.Batch) {
	rng, batches := rand.New(rand.NewPCG(1, 2)), make([]*vector.Batch, count)
	for i := range batches {
		v := vector.New(of)
		for range vector.BatchSize {
			if v.Kind == vector.Ints {
				v.AppendInt(rng.Int64())
			} else {
				v.AppendBytes(fmt.Appendf(nil, "Customer#%09d", rng.IntN(1e9)))
			}
		}
		batches[i] = &vector.Batch{Rows: vector.BatchSize, Columns: []*vector.Vector{v}}
	}
	return fill(t, env, of, keep, batches), batches
}

func fill(t testing.TB, env *eval.Env, of sqltype.Type, keep int64, batches []*vector.Batch) *Sorter {
	c := expr.Column{ID: 1, Type: of}
	s, err := New(env, []expr.Column{c}, []expr.SortKey{{Expr: expr.Ref(c)}}, keep)
	for i := 0; i < len(batches) && err == nil; i++ {
		err = s.Add(t.Context(), i%env.Workers, batches[i])
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func BenchmarkSort(b *testing.B) {
	for _, c := range []struct {
		name string
		t    sqltype.Type
		keep int64
	}{{"bigint", sqltype.Int8, -1}, {"text", sqltype.Text, -1}, {"top bigint", sqltype.Int8, 100}, {"top text", sqltype.Text, 100}} {
		b.Run(c.name, func(b *testing.B) {
			env := &eval.Env{Memory: memory.Unlimited(), Workers: 2, ByteOrder: true}
			s, batches := sorterOf(b, env, c.t, c.keep, 500)
			s.Close()
			for b.Loop() {
				if err := fill(b, env, c.t, c.keep, batches).Finish(b.Context(), func(*vector.Batch) error { return nil }); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(batches)*vector.BatchSize), "ns/row")
		})
	}
}
