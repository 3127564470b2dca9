package colcache

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"starcast/internal/codec"
	"starcast/internal/memory"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

var editedTypes = []sqltype.Type{sqltype.Int8, sqltype.Text, sqltype.Int8}

func editedRow(id int, label string, n int) [][]byte {
	row := [][]byte{binary.BigEndian.AppendUint64(nil, uint64(id)), []byte(label), binary.BigEndian.AppendUint64(nil, uint64(n))}
	if n%7 == 0 {
		row[1+n%2] = nil
	}
	return row
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startEditor(t testing.TB, rows [][][]byte, key ...int) (*Editor, *memory.Account) {
	account := memory.NewBudget(1 << 30).Open()
	builder := NewBuilder(editedTypes, account, 1)
	decoder := codec.NewRowDecoder(editedTypes, func(b *vector.Batch) error { return builder.Add(0, b) })
	for _, row := range rows {
		must(t, decoder.Row(row))
	}
	must(t, decoder.Flush())
	table, err := builder.Finish()
	must(t, err)
	return NewEditor(table, editedTypes, key, account), account
}

func spell(row [][]byte) string { return fmt.Sprint(row[0] == nil, row[1] == nil, row[2] == nil, row) }

// contents counts each row of a table.
func contents(table *Table) map[string]int {
	counts := map[string]int{}
	for _, block := range table.Blocks {
		var columns []*vector.Vector
		for i := range block.Columns {
			columns = append(columns, block.Columns[i].Read(&vector.Vector{}, Span{N: block.Rows}, make([]uint32, block.Rows)))
		}
		for at := range block.Rows {
			if block.Live != nil && !block.Live.Has(uint32(at)) {
				continue
			}
			row := make([][]byte, len(columns))
			for i, v := range columns {
				if !v.IsNull(at) {
					row[i] = codec.Binary([]byte{}, v, editedTypes[i], at)
				}
			}
			counts[spell(row)]++
		}
	}
	return counts
}

func compactFully(t testing.TB, e *Editor) {
	for worked := true; worked; {
		var err error
		worked, err = e.Compact()
		must(t, err)
	}
}

func seesAll(uint64) bool { return true }

func TestVersionsShowEachMomentAndNeverChange(t *testing.T) {
	for name, key := range map[string][]int{"keyed": {0}, "equal rows": {0, 1, 2}} {
		t.Run(name, func(t *testing.T) {
			random, next := rand.New(rand.NewPCG(1, 2)), 0
			fresh := func() [][]byte {
				if next++; len(key) > 1 {
					return editedRow(random.IntN(3), "same", random.IntN(2))
				}
				return editedRow(next, fmt.Sprint("label ", random.IntN(5+next/100)), random.IntN(100)<<random.IntN(50))
			}
			var rows [][][]byte
			for range 1500 {
				rows = append(rows, fresh())
			}
			e, _ := startEditor(t, rows, key...)
			moments := [][][][]byte{slices.Clone(rows)}
			var checks []func()
			for xid := uint64(1); xid <= 120; xid++ {
				for range random.IntN(200) {
					at := random.IntN(len(rows))
					if random.IntN(2) == 0 {
						rows = append(rows, fresh())
						must(t, e.Insert(xid, rows[len(rows)-1]))
						continue
					}
					old := slices.Clone(rows[at])
					if len(key) == 1 {
						old[1], old[2] = nil, nil
					}
					if must(t, e.Delete(xid, old, []int{1, 2})); spell(old) != spell(rows[at]) {
						t.Fatalf("deleted %v, want %v", old, rows[at])
					}
					rows = slices.Delete(rows, at, at+1)
				}
				moments = append(moments, slices.Clone(rows))
				e.Settle(func(x uint64) bool { return x+10 < xid })
				compactFully(t, e)
				moment := xid - min(xid, random.Uint64N(10))
				table, release, err := e.Version(func(x uint64) bool { return x <= moment })
				must(t, err)
				checks = append(checks, func() {
					defer release()
					want := map[string]int{}
					for _, row := range moments[moment] {
						want[spell(row)]++
					}
					if !maps.Equal(contents(table), want) {
						t.Fatalf("the version as of %d, made after %d, has other rows", moment, xid)
					}
				})
			}
			for _, check := range checks {
				check()
			}
		})
	}
}

func TestVersionLeavesOutAnEarlierTransaction(t *testing.T) {
	a, b, c := editedRow(1, "a", 1), editedRow(2, "b", 2), editedRow(3, "c", 3)
	e, _ := startEditor(t, [][][]byte{a, b}, 0, 1, 2)
	must(t, e.Delete(1, a, nil))
	must(t, e.Insert(1, c))
	must(t, e.Delete(2, b, nil))
	table, _, err := e.Version(func(xid uint64) bool { return xid == 2 })
	if must(t, err); !maps.Equal(contents(table), map[string]int{spell(a): 1}) {
		t.Errorf("got %v, want only the first row", contents(table))
	}
	must(t, e.Delete(3, c, nil))
	if table, _, _ := e.Version(func(xid uint64) bool { return xid != 1 }); table != nil {
		t.Error("a version has the deletion of a row without its insertion")
	}
	if e.Delete(4, c, nil) == nil {
		t.Error("a row was deleted twice")
	}
}

func TestChurnKeepsSizeBlocksAndDictionary(t *testing.T) {
	const n = 2 * BlockRows
	row := func(id, round int) [][]byte { return editedRow(id, fmt.Sprint("label ", id%20+round), 1+id%5) }
	var rows [][][]byte
	for id := range n {
		rows = append(rows, row(id, 0))
	}
	e, account := startEditor(t, rows, 0)
	loaded, random := account.Used(), rand.New(rand.NewPCG(3, 4))
	var table *Table
	for xid := range uint64(400) {
		for range 1000 {
			changed := row(random.IntN(n), int(xid/100))
			must(t, e.Delete(xid, changed, nil))
			must(t, e.Insert(xid, changed))
		}
		e.Settle(seesAll)
		compactFully(t, e)
		version, release, err := e.Version(seesAll)
		must(t, err)
		release()
		table = version
	}
	if extra := (account.Used() - loaded) / n; extra > 10 || len(table.Blocks) > 12 || table.Rows() != n {
		t.Errorf("%d rows take %d more bytes each, in %d blocks", table.Rows(), extra, len(table.Blocks))
	}
	for _, block := range table.Blocks {
		if c := block.Columns[1]; c.Form != Coded || c.Values != table.Blocks[0].Columns[1].Values {
			t.Fatal("the blocks do not share one dictionary")
		}
	}
}

func BenchmarkUpdate(b *testing.B) {
	var rows [][][]byte
	for id := range 16 * BlockRows {
		rows = append(rows, editedRow(id, "label", id))
	}
	e, _ := startEditor(b, rows, 0)
	for b.Loop() {
		row := rows[rand.IntN(len(rows))]
		must(b, e.Delete(1, row, nil))
		must(b, e.Insert(1, row))
	}
}
