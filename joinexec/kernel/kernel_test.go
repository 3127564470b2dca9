package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// eachImplementation runs a property on seeded cases with every implementation,
// the plain one included, so all are held to the same row-at-a-time definition.
func eachImplementation(t *testing.T, property func(t *testing.T, r *rand.Rand)) {
	defer func(was *loops) { active = was }(active)
	for _, active = range supported() {
		t.Run(active.name, func(t *testing.T) {
			for seed := range uint64(1000) {
				property(t, rand.New(rand.NewPCG(seed, 1)))
				if t.Failed() {
					t.Fatalf("with seed %d", seed)
				}
			}
		})
	}
}

// randomValues returns integers in [base, base+span], often at an end of int64.
func randomValues(r *rand.Rand, maxBits int) (values []int64, base int64, span uint32) {
	span = uint32(r.Uint64() & (1<<r.IntN(maxBits+1) - 1))
	base = []int64{0, -1000, math.MinInt64, math.MaxInt64 - int64(span), r.Int64() >> 8}[r.IntN(5)]
	values = make([]int64, r.IntN(400))
	for i := range values {
		values[i] = base + r.Int64N(int64(span)+1)
	}
	return values, base, span
}

func randomMask(r *rand.Rand, n int) Mask {
	mask, odds := Mask(nil).Ones(n), r.IntN(5)
	for i := range uint32(n) {
		mask.ClearIf(i, r.IntN(4) < odds)
	}
	return mask
}

func checkKeep(t *testing.T, r *rand.Rand, name string, values []int64, keep func(Mask), want func(int64) bool) {
	got := randomMask(r, len(values))
	expected := slices.Clone(got)
	for i, v := range values {
		expected.ClearIf(uint32(i), !want(v))
	}
	if keep(got); !slices.Equal(got, expected) {
		t.Errorf("%s = %x, want %x", name, got, expected)
	}
}

func TestPackedValuesComeBack(t *testing.T) {
	eachImplementation(t, func(t *testing.T, r *rand.Rand) {
		values, base, span := randomValues(r, 32)
		p, first := Pack(values, base, span), r.IntN(len(values)+1)&^7
		distances, got := make([]uint32, len(values)-first), make([]int64, len(values)-first)
		p.Slice(first, len(got)).Unpack(distances)
		if Widen(got, distances, base); !slices.Equal(got, values[first:]) {
			t.Errorf("unpacked %v, want %v", got, values[first:])
		}
		rows := randomMask(r, len(values)).Positions(nil, 0)
		distances = make([]uint32, len(rows))
		p.Gather(distances, rows)
		for i, row := range rows {
			if base+int64(distances[i]) != values[row] {
				t.Errorf("gathered %d from row %d, want %d", base+int64(distances[i]), row, values[row])
			}
		}
	})
}

func TestKeepRange(t *testing.T) {
	eachImplementation(t, func(t *testing.T, r *rand.Rand) {
		values, base, span := randomValues(r, 32)
		bounds := append([]int64{math.MinInt64, math.MaxInt64, base - 1, base + int64(span) + 1}, values[:min(6, len(values))]...)
		low, high := bounds[r.IntN(len(bounds))], bounds[r.IntN(len(bounds))]
		want := func(v int64) bool { return low <= v && v <= high }
		checkKeep(t, r, "packed", values, func(m Mask) { Pack(values, base, span).KeepRange(low, high, m) }, want)
		checkKeep(t, r, "wide", values, func(m Mask) { KeepRange(values, low, high, m) }, want)
	})
}

func TestSet(t *testing.T) {
	eachImplementation(t, func(t *testing.T, r *rand.Rand) {
		values, base, span := randomValues(r, 18)
		members := slices.Clone(values[:r.IntN(len(values)+1)])
		s := NewSet(members)
		slices.Sort(members)
		members = slices.Compact(members)
		want := func(v int64) bool { return slices.Contains(members, v) }

		part := values[len(values)/3:]
		if len(part) > 0 && r.IntN(2) == 0 {
			base = slices.Min(part)
			span = uint32(slices.Max(part) - base)
		}
		checkKeep(t, r, "packed", part, func(m Mask) { Pack(part, base, span).KeepMembers(s, m) }, want)

		values = append([]int64{math.MinInt64, math.MaxInt64, base + 1<<32, base - 1}, values...)
		ranks := make([]uint32, len(values))
		checkKeep(t, r, "wide", values, func(m Mask) { s.Keep(values, m, ranks) }, want)
		// The later rounds find the ranks of a narrow set listed.
		for range 4 {
			s.Ranks(ranks, values)
			for i, v := range values {
				rank, found := slices.BinarySearch(members, v)
				if !found {
					rank = len(members)
				}
				if ranks[i] != uint32(rank) {
					t.Errorf("rank of %d = %d, want %d", v, ranks[i], rank)
				}
			}
		}
	})
}

func TestScreenPassesKeysAndFewOthers(t *testing.T) {
	eachImplementation(t, func(t *testing.T, r *rand.Rand) {
		values := make([]int64, 300)
		for i := range values {
			values[i] = int64(r.Uint64())
		}
		keys := r.IntN(200)
		mask := Mask(nil).Ones(len(values))
		NewScreen(values[:keys]).Keep(values, mask, make([]uint32, len(values)))
		kept := mask.Positions(nil, 0)
		if len(kept) < keys || keys > 0 && kept[keys-1] != uint32(keys-1) || len(kept) > keys+10 {
			t.Errorf("with %d keys in front, kept %v", keys, kept)
		}
	})
}

func TestMaskToPositions(t *testing.T) {
	eachImplementation(t, func(t *testing.T, r *rand.Rand) {
		n := r.IntN(400)
		mask := randomMask(r, n)
		var all, want []uint32
		for i := range uint32(n) {
			if all = append(all, i+7); mask.Has(i) {
				want = append(want, i+7)
			}
		}
		if got := mask.Positions(nil, 7); !slices.Equal(got, want) || mask.Count() != len(want) {
			t.Errorf("Positions = %v, want %v", got, want)
		}
		if got := mask.Compress(all); !slices.Equal(got, want) {
			t.Errorf("Compress = %v, want %v", got, want)
		}
	})
}

func BenchmarkKernels(b *testing.B) {
	const rows = 1 << 15
	defer func(was *loops) { active = was }(active)
	for _, span := range []uint32{2000, 20_000, 800_000} {
		r := rand.New(rand.NewPCG(1, 1))
		values := make([]int64, rows)
		for i := range values {
			values[i] = r.Int64N(int64(span))
		}
		p, set, mask := Pack(values, 0, span), NewSet(values[:500]), randomMask(r, rows)
		all, dst := Mask(nil).Ones(rows).Positions(nil, 0), make([]uint32, rows)
		for _, active = range supported() {
			run := func(name string, loop func()) {
				b.Run(fmt.Sprintf("%s/%d/%s", name, span, active.name), func(b *testing.B) {
					for b.Loop() {
						loop()
					}
					b.ReportMetric(float64(b.Elapsed())/float64(b.N)/rows, "ns/row")
				})
			}
			run("positions", func() { mask.Positions(dst, 0) })
			run("range", func() { p.KeepRange(10, 1000, mask) })
			run("members", func() { p.KeepMembers(set, mask) })
			run("gather", func() { p.Gather(dst, all) })
		}
	}
}
