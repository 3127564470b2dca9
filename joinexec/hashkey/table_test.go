package hashkey

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"starcast/internal/memory"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// randomKeys returns key columns, and a string for each row that is equal where
// the keys are. Values need more bytes, and can be NULL, as wild rises to 3.
func randomKeys(rng *rand.Rand, types []sqltype.Type, rows, wild int) ([]*vector.Vector, []string) {
	keys, names := make([]*vector.Vector, len(types)), make([]string, rows)
	for c, t := range types {
		v := vector.New(t)
		for i := range names {
			n, size := rng.IntN(12)-2, rng.IntN(wild+1)
			name := fmt.Sprint(n)
			switch {
			case size == 3 && n < 2:
				name = "NULL"
				v.AppendNull()
			case t.OID == sqltype.NumericOID:
				v.AppendScaled(int64(n)*[]int64{1, 10, 100, 1000}[size], uint8(size))
			case t.OID == sqltype.UUIDOID:
				v.AppendBytes(binary.BigEndian.AppendUint64(make([]byte, 8), uint64(n)))
			case v.Kind == vector.Ints:
				v.AppendInt(int64(n) << (size * 16))
				name = fmt.Sprint(v.Ints[i])
			default:
				name = strings.Repeat("\x00", size*(n+2)*2) + "ab"[:n&1+n>>3&1]
				v.AppendBytes([]byte(name))
			}
			names[i] += name + "|"
		}
		if keys[c] = v; rng.IntN(3) == 0 {
			keys[c] = &vector.Vector{Kind: vector.Dict, Values: v}
			for i := range rows {
				keys[c].Codes = append(keys[c].Codes, uint32(i))
			}
		}
	}
	return keys, names
}

func TestTableAgreesWithAMap(t *testing.T) {
	choices := []sqltype.Type{sqltype.Int8, sqltype.Int8, sqltype.Text, sqltype.Text, sqltype.UUID, sqltype.Numeric}
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		types := make([]sqltype.Type, 1+rng.IntN(4))
		for i := range types {
			types[i] = choices[rng.IntN(len(choices))]
		}
		account := memory.Unlimited()
		table, hasher := New(types, account), NewHasher(types)
		finder, model, hashes := table.NewFinder(), map[string]uint32{}, map[string]uint64{}
		for range 8 {
			keys, names := randomKeys(rng, types, rng.IntN([]int{5, 100, 100, 3000}[rng.IntN(4)]), rng.IntN(4))
			for i, id := range finder.Find(keys, nil) {
				if want, ok := model[names[i]]; ok && id != want || !ok && id != Missing {
					t.Fatalf("seed %d: found %q as %d", seed, names[i], id)
				}
			}
			var want, fresh []uint32
			for i, hash := range hasher.Hash(keys, nil) {
				if _, ok := model[names[i]]; !ok {
					model[names[i]], hashes[names[i]], fresh = uint32(len(model)), hash, append(fresh, uint32(i))
				}
				if want = append(want, model[names[i]]); hashes[names[i]] != hash {
					t.Fatalf("seed %d: %q has two hashes", seed, names[i])
				}
			}
			ids, err := table.Insert(keys, nil)
			if err != nil || !slices.Equal(ids, want) || !slices.Equal(table.Fresh(), fresh) || table.Len() != len(model) {
				t.Fatalf("seed %d: ids differ from the model's (%v)", seed, err)
			}
		}
		if table.Close(); account.Used() != 0 {
			t.Fatalf("seed %d: %d bytes are still charged", seed, account.Used())
		}
	}
}

func multiples(n int, step int64) []*vector.Vector {
	v := vector.New(sqltype.Int8)
	for i := range int64(n) {
		v.AppendInt(i * step)
	}
	return []*vector.Vector{v}
}

func TestPatternedKeysSpread(t *testing.T) {
	const n = 1 << 15
	for shift := range 49 {
		keys := multiples(n, 1<<shift)
		table := New([]sqltype.Type{sqltype.Int8}, memory.Unlimited())
		table.seed = uint64(shift)
		if _, err := table.Insert(keys, nil); err != nil {
			t.Fatal(err)
		}
		index, steps := table.packed.(*wordIndex[[1]uint64]), 0
		for p, s := range index.slots {
			if s.id != 0 {
				steps += (p - int(hashWords(&s.key, index.seed)>>index.shift)) & (len(index.slots) - 1)
			}
		}
		var top, bottom [16]int
		for _, hash := range NewHasher(table.types).Hash(keys, nil) {
			top[hash>>60]++
			bottom[hash&15]++
		}
		if most := max(slices.Max(top[:]), slices.Max(bottom[:])); steps > n || most > n/14 {
			t.Errorf("multiples of 2^%d: %d extra probes, and %d keys in one partition", shift, steps, most)
		}
	}
}

func TestBudgetIsEnforced(t *testing.T) {
	account := memory.NewBudget(1 << 20).Open()
	table := New([]sqltype.Type{sqltype.Int8}, account)
	_, err := table.Insert(multiples(100_000, 1), nil)
	if table.Close(); !sqlerr.Is(err, sqlerr.OutOfMemory) || account.Used() != 0 {
		t.Errorf("got %v with %d bytes charged", err, account.Used())
	}
}

func TestRepeatsTakeNoRoom(t *testing.T) {
	table := New([]sqltype.Type{sqltype.Int8}, memory.NewBudget(32<<10).Open())
	if _, err := table.Insert(multiples(10_000, 0), nil); err != nil || table.Len() != 1 {
		t.Errorf("got %d keys and %v", table.Len(), err)
	}
}

// BenchmarkFind seeks keys of which half are present.
func BenchmarkFind(b *testing.B) {
	for _, format := range []string{"", "%010d", "Customer#%012d"} {
		for _, size := range []int{2000, 1_000_000} {
			b.Run(fmt.Sprintf("%q/%d", format, size), func(b *testing.B) {
				t, all := sqltype.Int8, multiples(2*size, 0x2545f4914f6cdd1d)[0]
				if format != "" {
					t, all = sqltype.Text, vector.New(sqltype.Text)
					for i := range 2 * size {
						all.AppendBytes(fmt.Appendf(nil, format, i))
					}
				}
				table := New([]sqltype.Type{t}, memory.Unlimited())
				table.Expect(size)
				if _, err := table.Insert([]*vector.Vector{all.Slice(0, size)}, nil); err != nil {
					b.Fatal(err)
				}
				rows, sought := make([]uint32, 1<<20), new(vector.Vector)
				for i := range rows {
					rows[i] = uint32(rand.IntN(2 * size))
				}
				sought.Gather(all, rows)
				for finder := table.NewFinder(); b.Loop(); {
					rows = finder.Find([]*vector.Vector{sought}, rows)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(rows)), "ns/row")
			})
		}
	}
}
