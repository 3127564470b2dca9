package aggregate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"starcast/internal/memory"
	"starcast/internal/pgtest"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
	"starcast/joinexec/internal/oracle"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Run(m)) }

const plenty = 1 << 30

func ref(name string) *expr.Expr { return expr.Ref(oracle.Column(name)) }

func call(f expr.AggregateFunc, t sqltype.Type, args ...*expr.Expr) expr.Aggregate {
	return expr.Aggregate{Output: expr.Column{Type: t}, Func: f, Args: args}
}

// item is an aggregate and its SQL.
type item struct {
	agg expr.Aggregate
	sql string
}

func items() []item {
	square := expr.Operator("*", sqltype.Numeric, ref("price"), ref("price"))
	all := []item{
		{call(expr.Count, sqltype.Int8), "count(*)"},
		{call(expr.Sum, sqltype.Int8, ref("small")), "sum(small)"},
		{call(expr.Sum, sqltype.Float8, ref("real")), "sum(real)"},
		{call(expr.Sum, sqltype.Numeric, square), "sum(price * price)"},
		{call(expr.Sum, sqltype.Numeric, expr.Operator("*", sqltype.Numeric, square, ref("mixed"))), "sum(price * price * mixed)"},
		{call(expr.Min, sqltype.Bool, ref("flag")), "bool_and(flag)"},
		{call(expr.Max, sqltype.Bool, ref("flag")), "bool_or(flag)"},
	}
	for _, name := range []string{"sparse", "price", "mixed", "huge", "ratio"} {
		all = append(all, item{call(expr.Sum, sqltype.Numeric, ref(name)), "sum(" + name + ")"},
			item{call(expr.Count, sqltype.Int8, ref(name)), "count(" + name + ")"})
	}
	for _, name := range strings.Fields("sparse day price mixed huge real word phrase raw padded span mood") {
		e := ref(name)
		all = append(all, item{call(expr.Min, e.Type, e), "min(" + name + ")"}, item{call(expr.Max, e.Type, e), "max(" + name + ")"})
	}
	return all
}

// group runs a grouper over what feed gives it, and returns what it emits.
func group(t testing.TB, env *eval.Env, keys []*expr.Expr, aggs []expr.Aggregate, partial bool,
	feed func([]expr.Column, func(int, *vector.Batch) error) error,
) ([]*vector.Batch, error) {
	var assignments []expr.Assignment
	for _, key := range keys {
		assignments = append(assignments, expr.Assignment{Expr: key})
	}
	g, err := New(env, assignments, aggs, partial)
	if err != nil {
		return nil, err
	}
	defer g.Close()
	var mu sync.Mutex
	var out []*vector.Batch
	emit := func(b *vector.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		out = append(out, b.Clone())
		return nil
	}
	if err := feed(g.Columns(), func(w int, b *vector.Batch) error { return g.Add(t.Context(), w, b, emit) }); err != nil {
		return nil, err
	}
	err = g.Finish(t.Context(), emit)
	return out, err
}

// batchesOf feeds batches, whose columns have the IDs 1, 2 and so on, to the
// workers in turn.
func batchesOf(workers int, batches ...*vector.Batch) func([]expr.Column, func(int, *vector.Batch) error) error {
	return func(columns []expr.Column, add func(int, *vector.Batch) error) error {
		for i, b := range batches {
			picked := &vector.Batch{Rows: b.Rows}
			for _, c := range columns {
				picked.Columns = append(picked.Columns, b.Columns[c.ID-1])
			}
			if err := add(i%workers, picked); err != nil {
				return err
			}
		}
		return nil
	}
}

func column(id int, t sqltype.Type) *expr.Expr {
	return expr.Ref(expr.Column{ID: expr.ColumnID(id), Type: t})
}

// finalPhase merges what a partial grouping emitted, as the planner would.
func finalPhase(t *testing.T, env *eval.Env, types []sqltype.Type, first []expr.Aggregate, batches []*vector.Batch) ([]*vector.Batch, error) {
	var keys []*expr.Expr
	var aggs []expr.Aggregate
	for i, of := range types {
		if n := i - (len(types) - len(first)); n < 0 {
			keys = append(keys, column(i+1, of))
		} else {
			agg := call(max(first[n].Func, expr.Sum), of, column(i+1, of))
			if agg.Func == expr.AnyValue && first[n].Filter != nil {
				agg.Filter = expr.Not(expr.IsNull(agg.Args[0]))
			}
			aggs = append(aggs, agg)
		}
	}
	return group(t, env, keys, aggs, false, batchesOf(env.Workers, batches...))
}

func TestGroupsMatchPostgreSQL(t *testing.T) {
	table, names, items := oracle.New(t, 5000), oracle.Names(), items()
	filters := map[string]*expr.Expr{"flag": ref("flag"), "huge IS NULL": expr.IsNull(ref("huge")), "false": expr.Bool(false)}
	for seed := range 120 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(uint64(seed), 0))
			var keys []*expr.Expr
			var aggs []expr.Aggregate
			var types []sqltype.Type
			var list []string
			for _, i := range rng.Perm(len(names))[:[]int{0, 1, 1, 1, 2, 2, 4}[rng.IntN(7)]] {
				keys, types, list = append(keys, ref(names[i])), append(types, ref(names[i]).Type), append(list, names[i])
			}
			groupBy := strings.Join(append(slices.Clone(list), "()"), ", ")
			for range 1 + rng.IntN(7) {
				it := items[rng.IntN(len(items))]
				if filter := []string{"flag", "flag", "huge IS NULL", "false", 11: ""}[rng.IntN(12)]; filter != "" {
					it.agg.Filter, it.sql = filters[filter], it.sql+" FILTER (WHERE "+filter+")"
				}
				aggs, types, list = append(aggs, it.agg), append(types, it.agg.Output.Type), append(list, it.sql)
			}
			if len(keys) > 0 {
				agg := call(expr.AnyValue, keys[0].Type, keys[0])
				filtered := agg
				filtered.Filter = ref("flag")
				aggs, types = append(aggs, agg, filtered), append(types, keys[0].Type, keys[0].Type)
				list = append(list, list[0], "CASE WHEN bool_or(flag) THEN "+list[0]+" END")
			}
			sql := "SELECT " + strings.Join(list, ", ") + " FROM t GROUP BY " + groupBy
			t.Log(sql)

			env, partial := table.Env(t, []int64{plenty, 500 << 10, 100 << 10}[rng.IntN(3)], 1+rng.IntN(3)), rng.IntN(3) == 0
			out, err := group(t, env, keys, aggs, partial, func(input []expr.Column, add func(int, *vector.Batch) error) error {
				return table.Feed(rng, input, env.Workers, []int{20, 300, 3000}[rng.IntN(3)], add)
			})
			if partial && err == nil {
				out, err = finalPhase(t, env, types, aggs, out)
			}
			if err != nil {
				t.Fatal(err)
			}
			exact := func(c int) bool { return strings.HasPrefix(list[c], "sum") && !types[c].IsFloat() }
			got, want := oracle.Spell(types, vector.Concat(types, out), exact), oracle.Spell(types, table.Query(t, types, sql), exact)
			slices.Sort(got)
			slices.Sort(want)
			oracle.Same(t, got, want)
		})
	}
}

func TestDeviationMatchesPostgreSQL(t *testing.T) {
	table := oracle.New(t, 2000)
	types := []sqltype.Type{sqltype.Int4, sqltype.Float8}
	want := table.Query(t, types, "SELECT drift, var_pop(real) * count(real) FROM t GROUP BY 1")
	for workers := 1; workers <= 3; workers++ {
		aggs := []expr.Aggregate{call(expr.Deviation, sqltype.Float8, ref("real"))}
		out, err := group(t, table.Env(t, plenty, workers), []*expr.Expr{ref("drift")}, aggs, false,
			func(input []expr.Column, add func(int, *vector.Batch) error) error {
				return table.Feed(rand.New(rand.NewPCG(1, 0)), input, workers, 9, add)
			})
		got := vector.Concat(types, out)
		if err != nil || got.Rows != want.Rows {
			t.Fatalf("got %d rows and %v, want %d rows", got.Rows, err, want.Rows)
		}
		for i, key := range got.Columns[0].Ints {
			a, b := got.Columns[1].Floats[i], want.Columns[1].Floats[slices.Index(want.Columns[0].Ints, key)]
			if math.IsNaN(a) != math.IsNaN(b) || math.Abs(a-b) > 1e-9 {
				t.Errorf("%d workers, group %d: got %v, want %v", workers, key, a, b)
			}
		}
	}
}

func TestLinguisticExtremeRanksOnce(t *testing.T) {
	table := oracle.New(t, 5000)
	aggs := []expr.Aggregate{call(expr.Min, sqltype.Text, ref("phrase"))}
	_, err := group(t, table.Env(t, plenty, 1), []*expr.Expr{ref("day")}, aggs, false,
		func(input []expr.Column, add func(int, *vector.Batch) error) error {
			return table.Feed(rand.New(rand.NewPCG(1, 0)), input, 1, 50, add)
		})
	if calls := table.RankCalls(); err != nil || calls != 1 {
		t.Errorf("got %d calls and %v, want one", calls, err)
	}
}

func bareEnv(t testing.TB, budget int64, workers int) *eval.Env {
	return &eval.Env{Memory: memory.NewBudget(budget).Open(), Workers: workers, SpillDir: t.TempDir()}
}

func TestNoInput(t *testing.T) {
	var aggs []expr.Aggregate
	var types []sqltype.Type
	want := ""
	for _, it := range append(items(), item{agg: call(expr.AnyValue, sqltype.Numeric, ref("huge"))}) {
		aggs, types = append(aggs, it.agg), append(types, it.agg.Output.Type)
		want += []string{"NULL|", "0|"}[bit(it.agg.Func == expr.Count)]
	}
	out, err := group(t, bareEnv(t, plenty, 2), nil, aggs, false, batchesOf(2))
	if err != nil {
		t.Fatal(err)
	}
	oracle.Same(t, oracle.Spell(types, vector.Concat(types, out), func(int) bool { return true }), []string{want})
	if out, err = group(t, bareEnv(t, plenty, 2), []*expr.Expr{ref("id")}, aggs, false, batchesOf(2)); len(out) > 0 || err != nil {
		t.Errorf("with a key got %d batches and %v", len(out), err)
	}
}

func TestOverflowIsAnError(t *testing.T) {
	floats := func(values ...float64) *vector.Vector { return &vector.Vector{Kind: vector.Floats, Floats: values} }
	for _, c := range []struct {
		f       expr.AggregateFunc
		t       sqltype.Type
		v       *vector.Vector
		message string
	}{
		{expr.Sum, sqltype.Int8, &vector.Vector{Ints: []int64{math.MaxInt64, 1}}, "bigint out of range"},
		{expr.Sum, sqltype.Int8, &vector.Vector{Ints: []int64{math.MinInt64, -1}}, "bigint out of range"},
		{expr.Sum, sqltype.Float8, floats(1e308, 1e308), "value out of range: overflow"},
		{expr.Sum, sqltype.Float4, floats(3e38, 3e38), "value out of range: overflow"},
		{expr.Deviation, sqltype.Float8, floats(1e200, -1e200), "value out of range: overflow"},
	} {
		b, aggs := &vector.Batch{Rows: 2, Columns: []*vector.Vector{c.v}}, []expr.Aggregate{call(c.f, c.t, column(1, c.t))}
		for workers := 1; workers <= 2; workers++ {
			_, err := group(t, bareEnv(t, plenty, workers), nil, aggs, false, batchesOf(workers, b.Slice(0, 1), b.Slice(1, 2)))
			if !sqlerr.Is(err, sqlerr.NumericValueOutOfRange) || err.Error() != c.message {
				t.Errorf("%+v with %d workers: got %v", c, workers, err)
			}
		}
	}
}

func TestKeyKeepsItsSpelling(t *testing.T) {
	v := vector.New(sqltype.Numeric)
	v.AppendScaled(10, 1)
	v.AppendScaled(1000, 3)
	out, err := group(t, bareEnv(t, plenty, 1), []*expr.Expr{column(1, sqltype.Numeric)}, nil, false,
		batchesOf(1, &vector.Batch{Rows: 2, Columns: []*vector.Vector{v}}))
	if err != nil {
		t.Fatal(err)
	}
	oracle.Same(t, oracle.Spell([]sqltype.Type{sqltype.Numeric}, out[0], func(int) bool { return true }), []string{"1.0|"})
}

func TestManyGroups(t *testing.T) {
	t.Run("scattered", func(t *testing.T) { manyGroups(t, 1) })
	t.Run("clustered", func(t *testing.T) { manyGroups(t, 2) })
}

// manyGroups has two runs of each key, so far apart that no trial sees both.
func manyGroups(t *testing.T, run int) {
	const keys, spread = 100 * vector.BatchSize, 1_000_003
	var batches []*vector.Batch
	for from := 0; from < 2*run*keys; from += vector.BatchSize {
		v := vector.New(sqltype.Int8)
		for i := range vector.BatchSize {
			v.AppendInt(int64((from + i) / run % keys * spread))
		}
		batches = append(batches, &vector.Batch{Rows: vector.BatchSize, Columns: []*vector.Vector{v}})
	}
	key := column(1, sqltype.Int8)
	aggs := []expr.Aggregate{call(expr.Count, sqltype.Int8), call(expr.Sum, sqltype.Int8, key)}
	for _, c := range []struct {
		budget  int64
		workers int
		partial bool
	}{{plenty, 1, false}, {plenty, 2, false}, {plenty, 3, false}, {plenty, 1, true}, {4 << 20, 2, false}, {400 << 10, 2, false}, {1 << 20, 2, true}} {
		env := bareEnv(t, c.budget, c.workers)
		out, err := group(t, env, []*expr.Expr{key}, aggs, c.partial, batchesOf(c.workers, batches...))
		counts, rows := make([]int64, keys), 0
		for _, b := range out {
			rows += b.Rows
			for i, k := range b.Columns[0].Ints {
				if counts[k/spread] += b.Columns[1].Ints[i]; b.Columns[2].Ints[i] != k*b.Columns[1].Ints[i] {
					t.Fatalf("%+v: key %d has the sum %d", c, k, b.Columns[2].Ints[i])
				}
			}
		}
		if err != nil || slices.Min(counts) != int64(2*run) || slices.Max(counts) != int64(2*run) || (rows > keys) != c.partial || env.Memory.Used() != 0 {
			t.Errorf("%+v: %d rows, counts from %d to %d, %d bytes charged, %v", c, rows, slices.Min(counts), slices.Max(counts), env.Memory.Used(), err)
		}
	}
}

func TestNoMemoryIsAnError(t *testing.T) {
	env := bareEnv(t, 16, 1)
	_, err := group(t, env, []*expr.Expr{column(1, sqltype.Int8)}, nil, false,
		batchesOf(1, &vector.Batch{Rows: 2, Columns: []*vector.Vector{{Ints: []int64{1, 2}}}}))
	if !sqlerr.Is(err, sqlerr.OutOfMemory) || env.Memory.Used() != 0 {
		t.Errorf("got %v with %d bytes charged", err, env.Memory.Used())
	}
}
