package joinexec

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"starcast/internal/memory"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/colcache"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
	"starcast/joinexec/kernel"
)

// null stands for NULL among the numbers of these tests, which are not negative.
const null = -1

// row is a row of either side of a join. Its position is a column too.
type row struct {
	key   [2]int64
	shade int64
}

// shape says how a row's keys are written.
type shape struct {
	name string
	// first is the type of the first key, and spread what it is multiplied by.
	first  sqltype.Type
	spread int64
	keys   int
	// shared is how many values of the second key go with one of the first.
	shared int64
}

var shapes = []shape{
	{"dense", sqltype.Int4, 1, 1, 1},
	{"scattered", sqltype.Int8, 1_000_000_007, 1, 1},
	{"text", sqltype.Text, 1_000_000_007, 1, 1},
	{"composite", sqltype.Int4, 1, 2, 5},
	{"composite-with-text", sqltype.Text, 1, 2, 5},
	{"composite-with-a-lone-key", sqltype.Int4, 3, 2, 1},
}

// row returns the row with the nth key.
func (s shape) row(rng *rand.Rand, n int, nulls bool) row {
	r := row{key: [2]int64{int64(n) / s.shared * s.spread}, shade: rng.Int64N(7)}
	if s.keys > 1 {
		r.key[1] = int64(n) % 5
	}
	if nulls && rng.IntN(40) == 0 {
		r.key[rng.IntN(s.keys)] = null
	}
	return r
}

// columns describes the position, the keys and the shade.
func (s shape) columns(from expr.ColumnID) []expr.Column {
	return []expr.Column{{ID: from, Type: sqltype.Int8}, {ID: from + 1, Type: s.first}, {ID: from + 2, Type: sqltype.Int4}, {ID: from + 3, Type: sqltype.Int4}}
}

// batches returns rows as flat columns, or as Dicts that all batches share.
func (s shape) batches(rng *rand.Rand, rows []row, coded bool) (batches []*vector.Batch) {
	all := &vector.Batch{Rows: len(rows)}
	for c, column := range s.columns(1) {
		numbers := make([]int64, len(rows))
		for i, r := range rows {
			numbers[i] = [...]int64{int64(i), r.key[0], r.key[1], r.shade}[c]
		}
		if coded {
			all.Columns = append(all.Columns, dict(column.Type, numbers, rng.IntN(2) == 0))
		} else {
			all.Columns = append(all.Columns, flat(column.Type, numbers))
		}
	}
	for from := 0; from < all.Rows; {
		to := min(from+1+rng.IntN(2*vector.BatchSize), all.Rows)
		batches, from = append(batches, all.Slice(from, to)), to
	}
	return batches
}

func flat(t sqltype.Type, numbers []int64) *vector.Vector {
	v := vector.New(t)
	for _, n := range numbers {
		switch {
		case n == null:
			v.AppendNull()
		case t.IsText():
			v.AppendBytes(fmt.Appendf(nil, "key %d", n))
		default:
			v.AppendInt(n)
		}
	}
	return v
}

// dict marks NULLs beside the codes if masked, and otherwise among the values.
// No row has the second value.
func dict(t sqltype.Type, numbers []int64, masked bool) *vector.Vector {
	v, codes, values := &vector.Vector{Kind: vector.Dict}, map[int64]uint32{0: 0}, []int64{0, 1 << 30}
	masked = masked && slices.Contains(numbers, null)
	for _, n := range numbers {
		if masked {
			v.Nulls, n = append(v.Nulls, n == null), max(n, 0)
		}
		if _, known := codes[n]; !known {
			codes[n], values = uint32(len(values)), append(values, n)
		}
		v.Codes = append(v.Codes, codes[n])
	}
	v.Values = flat(t, values)
	return v
}

func (s shape) inputs(t *testing.T, rng *rand.Rand, rows []row) map[string]Input {
	plain := s.batches(rng, rows, false)
	builder := colcache.NewBuilder(expr.Types(s.columns(1)), memory.Unlimited(), 2)
	for i, b := range plain {
		check(t, builder.Add(i%2, b))
	}
	cached, err := builder.Finish()
	check(t, err)
	return map[string]Input{"flat": Batches(plain), "coded": Batches(s.batches(rng, rows, true)), "cached": Input{}.WithCached(cached, []int{0, 1, 2, 3})}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newEnv(workers int) *eval.Env {
	return &eval.Env{Settings: sqltype.DefaultSettings, Memory: memory.Unlimited(), Workers: workers}
}

// pack makes one number of up to three, each below a million.
func pack(numbers ...int64) (packed int64) {
	for _, n := range numbers {
		packed = packed*1_000_000 + n - null
	}
	return packed
}

// collect runs a pipeline whose output is Ints, and returns its rows packed and sorted.
func collect(t *testing.T, env *eval.Env, p *Pipeline, tables []*Table, input Input) (rows []int64, _ *Outcome, _ error) {
	var mu sync.Mutex
	outcome, err := Run(t.Context(), env, p, tables, input, func(b *vector.Batch) error {
		packed := make([]int64, b.Rows)
		for _, column := range b.Columns {
			v := column.Flat(new(vector.Vector))
			for i, n := range v.Ints {
				if v.IsNull(i) {
					n = null
				}
				packed[i] = pack(packed[i]+null, n)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		rows = append(rows, packed...)
		return nil
	})
	slices.Sort(rows)
	return rows, outcome, err
}

// joined is what a probe must give.
type joined struct {
	rows    []int64
	matched kernel.Mask
	// tooMany says that a Single join must fail.
	tooMany bool
}

// reference joins with a map. A residual asks for the lesser shade on the left.
func reference(probe *Probe, left, right []row) (want joined) {
	positions := map[[2]int64][]int{}
	for i, r := range right {
		if probe.Keys[0].NullSafe || !slices.Contains(r.key[:], null) {
			positions[r.key] = append(positions[r.key], i)
		}
	}
	want.matched = want.matched.Zeros(len(right))
	nullKey := slices.ContainsFunc(right, func(r row) bool { return r.key[0] == null })
	for i, l := range left {
		id, partners := int64(i), 0
		for _, j := range positions[l.key] {
			if probe.Residual != nil && l.shade >= right[j].shade {
				continue
			}
			partners++
			want.matched.Set(uint32(j))
			if probe.Kind <= Single {
				want.rows = append(want.rows, pack(id, int64(j), right[j].shade))
			}
		}
		want.tooMany = want.tooMany || probe.Kind == Single && partners > 1
		mark := int64(min(partners, 1))
		if mark == 0 && probe.NullAware && (nullKey || l.key[0] == null) {
			mark = null
		}
		switch {
		case partners == 0 && (probe.Kind == Left || probe.Kind == Single):
			want.rows = append(want.rows, pack(id, null, null))
		case probe.Kind == Semi && mark == 1, probe.Kind == Anti && mark == 0:
			want.rows = append(want.rows, pack(id))
		case probe.Kind == Mark:
			want.rows = append(want.rows, pack(id, mark))
		}
	}
	return want
}

// pipeline returns one probe of a kind, with options chosen at random.
func (s shape) pipeline(rng *rand.Rand, kind JoinKind) *Pipeline {
	left, right, mark := s.columns(1), s.columns(11), expr.Column{ID: 20, Type: sqltype.Bool}
	probe := &Probe{Kind: kind, Columns: right, Mark: mark.ID, Track: kind == Drain || kind <= Left && rng.IntN(4) == 0}
	option := rng.IntN(6)
	switch {
	case option < 2:
		probe.Residual = expr.Operator("<", sqltype.Bool, expr.Ref(left[3]), expr.Ref(right[3]))
	case option < 4:
		probe.NullAware = s.keys == 1 && (kind == Anti || kind == Mark)
	}
	for i := range s.keys {
		probe.Keys = append(probe.Keys, Key{Probe: expr.Ref(left[1+i]), Build: expr.Ref(right[1+i]), NullSafe: option == 4})
	}
	p := &Pipeline{Input: left, Steps: []Step{{Probe: probe}}, Output: []expr.Column{left[0]}}
	switch {
	case kind <= Single:
		p.Output = append(p.Output, right[0], right[3])
	case kind == Mark:
		p.Output = append(p.Output, mark)
	}
	return p
}

// TestProbes compares every kind of join with a map. Each table serves three
// runs at once, as it does for statements that share it.
func TestProbes(t *testing.T) {
	const leftRows, rightKeys = 20000, 3000
	for seed, s := range shapes {
		t.Run(s.name, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(1, uint64(seed)))
			left := make([]row, leftRows)
			for i := range left {
				if left[i] = s.row(rng, rng.IntN(rightKeys*21/20), true); s.keys > 1 && rng.IntN(20) == 0 {
					left[i].key[1] = rng.Int64N(5)
				}
			}
			inputs := s.inputs(t, rng, left)
			for _, repeats := range []int{0, rightKeys / 2} {
				for _, kind := range []JoinKind{Inner, Inner, Inner, Left, Left, Single, Semi, Anti, Mark, Drain} {
					// With few gaps among the keys, an inner join skips its test.
					keys, nulls := rng.Perm(rightKeys)[rng.IntN(3)*rightKeys/40:], rng.IntN(2) == 0
					for range repeats {
						keys = append(keys, keys[rng.IntN(len(keys))])
					}
					if rng.IntN(3) == 0 {
						slices.Sort(keys)
					}
					var right []row
					for _, n := range keys {
						right = append(right, s.row(rng, n, nulls))
					}
					p := s.pipeline(rng, kind)
					want, batches := reference(p.Steps[0].Probe, left, right), s.batches(rng, right, rng.IntN(2) == 0)
					t.Run(fmt.Sprintf("kind-%d-repeats-%d", kind, repeats), func(t *testing.T) { probeAll(t, p, batches, inputs, want) })
				}
			}
		})
	}
}

func probeAll(t *testing.T, p *Pipeline, right []*vector.Batch, inputs map[string]Input, want joined) {
	probe, env := p.Steps[0].Probe, newEnv(2)
	table, err := Build(t.Context(), env, probe, right)
	check(t, err)
	defer table.Close()
	var runs sync.WaitGroup
	for form, input := range inputs {
		runs.Go(func() {
			switch got, outcome, err := collect(t, env, p, []*Table{table}, input); {
			case want.tooMany:
				if !sqlerr.Is(err, sqlerr.CardinalityViolation) {
					t.Errorf("%s: a second partner gave the error %v", form, err)
				}
			case err != nil:
				t.Errorf("%s: %v", form, err)
			case !slices.Equal(got, want.rows):
				t.Errorf("%s: the %d rows differ from the %d wanted of %+v", form, len(got), len(want.rows), *probe)
			case probe.Track && !slices.Equal(outcome.Matched[0], want.matched):
				t.Errorf("%s: the wrong build rows are marked as matched by %+v", form, *probe)
			}
		})
	}
	runs.Wait()
}

// An inner join's test may be skipped only if its look-up comes before all that can fail.
func TestProjectionSeesOnlyJoinedRows(t *testing.T) {
	s, rng, env := shapes[1], rand.New(rand.NewPCG(2, 0)), newEnv(1)
	left, right := s.columns(1), s.columns(11)
	rows := make([]row, 20000)
	var want []int64
	for i := range rows {
		if rows[i] = (row{key: [2]int64{int64(i%100) * s.spread}, shade: int64(min(i%100, 1))}); rows[i].shade > 0 {
			want = append(want, pack(6, 2))
		}
	}
	probe := &Probe{Columns: right, Keys: []Key{{Probe: expr.Ref(left[1]), Build: expr.Ref(right[1])}}}
	table, err := Build(t.Context(), env, probe, s.batches(rng, rows[1:100], false))
	check(t, err)
	defer table.Close()
	assigns := []expr.Assignment{
		{ID: 20, Expr: expr.Operator("/", sqltype.Int4, expr.Int4(6), expr.Ref(left[3]))},
		{ID: 21, Expr: expr.Operator("+", sqltype.Int4, expr.Ref(right[3]), expr.Int4(1))},
	}
	p := &Pipeline{Input: left, Steps: []Step{{Probe: probe}, {Project: assigns}}, Output: []expr.Column{assigns[0].Column(), assigns[1].Column()}}
	got, _, err := collect(t, env, p, []*Table{table}, Batches(s.batches(rng, rows, false)))
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %d rows of %d, and the error %v", len(got), len(want), err)
	}
}

func TestRangeOfAColumnWithTwoNames(t *testing.T) {
	first, second := expr.Column{ID: 1, Type: sqltype.Int4}, expr.Column{ID: 2, Type: sqltype.Int4}
	p := &Pipeline{Input: []expr.Column{first}, Output: []expr.Column{second}, Steps: []Step{
		{Filter: expr.Operator(">", sqltype.Bool, expr.Ref(first), expr.Int4(1))},
		{Project: []expr.Assignment{{ID: second.ID, Expr: expr.Ref(first)}}},
		{Filter: expr.Operator("<", sqltype.Bool, expr.Ref(second), expr.Int4(4))},
	}}
	input := &vector.Batch{Rows: 5, Columns: []*vector.Vector{dict(first.Type, []int64{1, 2, null, 3, 4}, true)}}
	got, _, err := collect(t, newEnv(1), p, nil, Batches([]*vector.Batch{input}))
	if want := []int64{pack(2), pack(3)}; err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v and the error %v, want %v", got, err, want)
	}
}
