package spill

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"starcast/internal/memory"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
)

func TestPartitionsKeepEachRowWithItsKey(t *testing.T) {
	const rows, keys, batchRows = 200_000, 5000, 1000
	types := []sqltype.Type{sqltype.Int8, sqltype.Int8}
	for budget, spills := range map[int64]bool{1 << 30: false, 1 << 20: true, 0: true} {
		env := &eval.Env{Memory: memory.NewBudget(budget).Open(), Workers: 2, SpillDir: t.TempDir()}
		p := NewPartitions(env, types, 1, 1)
		for from := 0; from < rows; from += batchRows {
			b := vector.NewBatch(types)
			for ; b.Rows < batchRows; b.Rows++ {
				b.Columns[0].AppendInt(int64(from+b.Rows) % keys)
				b.Columns[1].AppendInt(int64(from + b.Rows))
			}
			if err := p.Add(from/batchRows%2, b); err != nil {
				t.Fatal(err)
			}
		}
		if files, _ := os.ReadDir(env.SpillDir); p.Spilled() != spills || len(files) > 0 {
			t.Errorf("budget %d: spilled is %v, with the files %v", budget, p.Spilled(), files)
		}
		seen, home := make([]int, rows), map[int64]int{}
		for partition := range Fanout {
			err := p.Drain(partition, func(b *vector.Batch) error {
				for i, key := range b.Columns[0].Ints {
					if at, ok := home[key]; ok && at != partition || b.Columns[1].Ints[i]%keys != key {
						t.Fatalf("budget %d: key %d is out of place", budget, key)
					}
					home[key] = partition
					seen[b.Columns[1].Ints[i]]++
				}
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
		}
		if p.Close(); slices.Min(seen) != 1 || slices.Max(seen) != 1 || env.Memory.Used() != 0 {
			t.Errorf("budget %d: rows came %d to %d times, and %d bytes are charged", budget, slices.Min(seen), slices.Max(seen), env.Memory.Used())
		}
	}
}

func TestLevelsAreIndependent(t *testing.T) {
	types, keys := []sqltype.Type{sqltype.Int8}, vector.New(sqltype.Int8)
	for i := range int64(1 << 16) {
		keys.AppendInt(i)
	}
	for level := range Levels {
		rows := NewSplitter(types, 2, level).Split([]*vector.Vector{keys})[0]
		if share := float64(len(rows)) / float64(keys.Len()); share < 0.4 || share > 0.6 {
			t.Fatalf("level %d put %.2f of the rows in one of two partitions", level, share)
		}
		half := new(vector.Vector)
		half.Gather(keys, rows)
		keys = half
	}
}

func TestFailuresHaveTheirCodes(t *testing.T) {
	if _, err := Create(filepath.Join(t.TempDir(), "missing")); !sqlerr.Is(err, sqlerr.IOError) {
		t.Errorf("a missing folder gave %v", err)
	}
	if err := failure("write to", &os.PathError{Op: "write", Err: syscall.ENOSPC}); !sqlerr.Is(err, sqlerr.DiskFull) {
		t.Errorf("a full disk gave %v", sqlerr.From(err).Code)
	}
}
