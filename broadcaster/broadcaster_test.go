package broadcaster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"starcast/cluster"
	"starcast/internal/memory"
	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	blockSize  = 64 << 10
	budgetSize = 1 << 30
)

// start returns peers that know one another, and that must end with nothing held.
func start(t testing.TB, count int, options Options) (peers []*Broadcaster, names []string) {
	options.BlockSize = cmp.Or(options.BlockSize, blockSize)
	var seeds []string
	for i := range count {
		node, err := cluster.Join(t.Context(), cluster.Options{Name: fmt.Sprint("peer-", i), Secret: "a secret of the tests", Join: seeds})
		if err != nil {
			t.Fatal(err)
		}
		b := New(node, memory.NewBudget(budgetSize), options)
		t.Cleanup(func() {
			node.Close()
			b.Close()
			if b.budget.Used() != 0 || len(b.blocks) != 0 {
				t.Errorf("%s still holds %d bytes in %d blocks", node.Name(), b.budget.Used(), len(b.blocks))
			}
		})
		self, _ := node.Member(node.Name())
		peers, names, seeds = append(peers, b), append(names, self.Name), append(seeds, self.Gossip)
	}
	for _, b := range peers {
		eventually(t, func() bool { return len(b.node.Members()) == count })
	}
	return peers, names
}

func eventually(t testing.TB, holds func() bool) {
	t.Helper()
	for tick, timeout := time.Tick(2*time.Millisecond), time.After(time.Minute); !holds(); {
		select {
		case <-tick:
		case <-timeout:
			t.Fatal("the condition never held")
		}
	}
}

func numbers(rows int) []*vector.Batch {
	v := &vector.Vector{Kind: vector.Ints}
	for i := range rows {
		v.Ints = append(v.Ints, int64(i)*7919)
	}
	return []*vector.Batch{{Rows: rows, Columns: []*vector.Vector{v}}}
}

func flatten(batches []*vector.Batch) (values []int64) {
	for _, b := range batches {
		values = append(values, b.Columns[0].Ints...)
	}
	return values
}

func publish(t *testing.T, b *Broadcaster, name string, rows int, peers []string) *Table {
	t.Helper()
	table, err := b.Publish(t.Context(), name, numbers(rows), peers)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(table.Release)
	return table
}

// getEverywhere has each peer get the table twice at once, as queries would.
func getEverywhere(t *testing.T, peers []*Broadcaster, published *Table) {
	var a Announcement
	if text, err := json.Marshal(published.Announcement); err != nil || json.Unmarshal(text, &a) != nil {
		t.Fatal("the announcement does not survive JSON")
	}
	want := flatten(numbers(int(a.Rows)))
	var gets sync.WaitGroup
	for _, b := range slices.Concat(peers, peers) {
		gets.Go(func() {
			table, err := b.Get(t.Context(), a)
			if err != nil {
				t.Errorf("%s: %v", b.node.Name(), err)
				return
			}
			defer table.Release()
			if !slices.Equal(flatten(table.Batches()), want) {
				t.Errorf("%s has other rows", b.node.Name())
			}
		})
	}
	gets.Wait()
}

func deafen(peers []*Broadcaster) {
	for _, b := range peers {
		b.node.Subscribe(newsTopic, func([]byte) {})
	}
}

func bytesSent(b *Broadcaster, name string) (sent int64) {
	for _, info := range b.List() {
		if info.Name == name {
			sent += info.BytesSent
		}
	}
	return sent
}

func TestFirstOfEightSendsAtMostThreeCopies(t *testing.T) {
	for _, rows := range []int{0, 3, 8000, 200_000} {
		peers, names := start(t, 8, Options{})
		table := publish(t, peers[0], "t", rows, names)
		getEverywhere(t, peers, table)
		var size int64
		for _, info := range table.Announcement.Blocks {
			size += info.Size
		}
		if sent := bytesSent(peers[0], "t"); sent > 3*size {
			t.Errorf("%d rows take %d bytes, and the first peer sent %d", rows, size, sent)
		}
	}
}

func TestGossipAloneDelivers(t *testing.T) {
	peers, names := start(t, 5, Options{})
	for i, rows := range []int{8000, 50_000} {
		publish(t, peers[0], fmt.Sprint(rows), rows, names)
		for _, b := range peers[1:] {
			eventually(t, func() bool {
				list := b.List()
				return len(list) == i+1 && !slices.ContainsFunc(list, func(info Info) bool { return info.Pins > 0 })
			})
		}
	}
}

func TestOneBlockArrivesOnce(t *testing.T) {
	peers, names := start(t, 3, Options{})
	for _, rows := range []int{3, 8000} {
		table := publish(t, peers[0], fmt.Sprint(rows), rows, names)
		getEverywhere(t, peers, table)
		a := table.Announcement
		if got, want := bytesSent(peers[0], a.Name), 2*(a.Blocks[0].Size-int64(len(a.Inline))); got != want {
			t.Errorf("%d rows: sent %d bytes, want %d", rows, got, want)
		}
	}
}

func TestDictionariesCountTowardsTheLimit(t *testing.T) {
	peers, _ := start(t, 1, Options{})
	values := &vector.Vector{Kind: vector.Bytes, Offsets: []int32{0, 5000, 10_000}, Data: make([]byte, 10_000)}
	batch := &vector.Batch{Rows: 2, Columns: []*vector.Vector{{Kind: vector.Dict, Codes: []uint32{0, 1}, Values: values}}}
	w := peers[0].NewWriter(t.Context(), "t", nil, 15_000)
	defer w.Abort()
	if err := errors.Join(w.Add(batch), w.Add(batch)); err != nil {
		t.Fatalf("one dictionary counted twice: %v", err)
	}
	batch.Columns[0].Values = values.Clone()
	if err := w.Add(batch); !errors.Is(err, ErrTooLarge) {
		t.Fatalf("a second dictionary gave %v", err)
	}
}

func TestEqualContentIsSentOnce(t *testing.T) {
	peers, names := start(t, 3, Options{})
	deafen(peers)
	first := publish(t, peers[0], "t", 50_000, names)
	getEverywhere(t, peers, first)
	sent, used := bytesSent(peers[0], "t"), peers[0].budget.Used()
	second := publish(t, peers[0], "t", 50_000, names)
	getEverywhere(t, peers, second)
	getEverywhere(t, peers, publish(t, peers[0], "alias", 50_000, names))
	if first.Announcement.Version != second.Announcement.Version || bytesSent(peers[0], "t") != sent || peers[0].budget.Used() != used {
		t.Errorf("sent %d bytes and held %d, and then: %+v", sent, used, peers[0].List())
	}
}

func TestBlocksSpreadBeforeFinish(t *testing.T) {
	peers, names := start(t, 2, Options{})
	w := peers[0].NewWriter(t.Context(), "t", names, 0)
	defer w.Abort()
	if err := w.Add(numbers(50_000)[0]); err != nil {
		t.Fatal(err)
	}
	eventually(t, func() bool { return peers[1].budget.Used() > 4*blockSize })
	table, err := w.Finish()
	if err != nil {
		t.Fatal(err)
	}
	defer table.Release()
	getEverywhere(t, peers, table)
}

func TestBadOrLostParentIsPassedOver(t *testing.T) {
	peers, names := start(t, 6, Options{})
	deafen(peers)
	var corrupted atomic.Int64
	peers[1].node.Handle(blockMethod, func(_ context.Context, _ []byte, send func([]byte) error) error {
		corrupted.Add(1)
		return send([]byte("not the block"))
	})
	peers[2].node.Close()
	table := publish(t, peers[0], "t", 50_000, names)
	getEverywhere(t, peers[3:], table)
	if corrupted.Load() == 0 {
		t.Error("the corrupt peer was never asked")
	}
	// Any holder can stand in for the origin.
	peers[0].node.Close()
	getEverywhere(t, peers[1:2], table)
}

func TestLimits(t *testing.T) {
	peers, names := start(t, 2, Options{})
	deafen(peers)
	w := peers[0].NewWriter(t.Context(), "t", names, 500_000)
	if err := w.Add(numbers(50_000)[0]); err != nil {
		t.Fatal(err)
	}
	if err := w.Add(numbers(50_000)[0]); !errors.Is(err, ErrTooLarge) {
		t.Errorf("past the limit, Add gave %v", err)
	}
	if _, err := w.Finish(); !errors.Is(err, ErrTooLarge) || peers[0].budget.Used() != 0 {
		t.Errorf("past the limit, Finish gave %v and kept %d bytes", err, peers[0].budget.Used())
	}

	a := publish(t, peers[0], "t", 50_000, names).Announcement
	query := peers[1].budget.Open()
	if err := query.Grow(budgetSize - blockSize); err != nil {
		t.Fatal(err)
	}
	if _, err := peers[1].Get(t.Context(), a); !sqlerr.Is(err, sqlerr.OutOfMemory) {
		t.Errorf("without memory, Get gave %v", err)
	}
	query.Close()
	a.Blocks[0].Raw--
	if _, err := peers[1].Get(t.Context(), a); !sqlerr.Is(err, sqlerr.DataCorrupted) {
		t.Errorf("with a block larger than announced, Get gave %v", err)
	}
}

type index struct{ closed bool }

func (i *index) Close() { i.closed = true }

func TestPinsAndEviction(t *testing.T) {
	peers, _ := start(t, 1, Options{Retain: 20_000})
	b := peers[0]
	want := func(names ...string) {
		t.Helper()
		if list := b.List(); !slices.EqualFunc(list, names, func(info Info, name string) bool { return info.Name == name }) {
			t.Fatalf("got %+v, want %v", list, names)
		}
	}
	pinned := publish(t, b, "a", 1000, nil)
	if a := pinned.Announcement; a.Blocks != nil || a.Inline != nil {
		t.Errorf("a table for no other peer was encoded: %+v", a)
	}
	build := func() (*index, error) { return &index{}, nil }
	first, _ := Derive(t.Context(), pinned, "key", build)
	if again, _ := Derive(t.Context(), pinned, "key", build); again != first {
		t.Error("the derived value was built twice")
	}
	for _, name := range []string{"b", "c", "d"} {
		publish(t, b, name, 1000, nil).Release()
	}
	want("a", "c", "d")
	b.Evict(1)
	want("a", "d")
	b.Drop("a")
	getEverywhere(t, peers, pinned)
	pinned.Release()
	want("d")
	if _, err := b.Get(t.Context(), pinned.Announcement); !sqlerr.Is(err, sqlerr.ObjectNotInPrerequisiteState) || !first.closed {
		t.Errorf("after Drop, Get gave %v, and the derived value is %+v", err, first)
	}
}

func FuzzDecodeBlock(f *testing.F) {
	for _, rows := range []int{1, 500} {
		info, data, err := encodeBlock(numbers(rows))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data, info.Raw)
	}
	f.Fuzz(func(t *testing.T, data []byte, raw int64) {
		info := BlockInfo{Hash: hashOf(data), Size: int64(len(data)), Raw: raw}
		if checkBlocks(Route{"a"}, info) != nil {
			return
		}
		batches, _ := decodeBlock(info, data)
		for _, b := range batches {
			for _, v := range b.Columns {
				if v.Len() != b.Rows {
					t.Errorf("a batch of %d rows has a column of %d", b.Rows, v.Len())
				}
			}
		}
	})
}

// BenchmarkReachThreePeers times a new table from Publish to the last Get.
func BenchmarkReachThreePeers(b *testing.B) {
	for _, rows := range []int{400, 40_000, 10_000_000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			peers, names := start(b, 3, Options{BlockSize: 4 << 20, Retain: 1})
			batches := numbers(rows)
			b.SetBytes(batches[0].Size())
			for b.Loop() {
				table, err := peers[0].Publish(b.Context(), "t", batches, names)
				if err != nil {
					b.Fatal(err)
				}
				var gets sync.WaitGroup
				for _, peer := range peers[1:] {
					gets.Go(func() {
						if got, err := peer.Get(b.Context(), table.Announcement); err != nil {
							b.Error(err)
						} else {
							got.Release()
						}
					})
				}
				gets.Wait()
				table.Release()
			}
		})
	}
}
