package broadcaster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

// parallelBlocks is how many blocks of a table are worked on at once.
const parallelBlocks = 8

// pushWait is how long a block that gossip is bringing is waited for. To ask for
// it at once would have it sent twice.
const pushWait = 200 * time.Millisecond

// Table is one pin on a version of a table, which keeps it in memory until
// Release. The publisher must keep its pin until the other peers have theirs.
type Table struct {
	Announcement Announcement

	b       *Broadcaster
	entry   *entry
	batches []*vector.Batch
	release sync.Once
}

// Batches returns the rows, in the same order on every peer. They are shared,
// and must not be changed. Only the rows are the same everywhere: the forms of
// the vectors may differ.
func (t *Table) Batches() []*vector.Batch { return t.batches }

// Release takes the pin off. A second call does nothing.
func (t *Table) Release() {
	t.release.Do(func() {
		t.b.mu.Lock()
		defer t.b.mu.Unlock()
		t.b.unpin(t.entry)
	})
}

// Get returns the announced table, and pulls whatever part of it is not here.
// A table that was published for no other peer is found only where it was
// published, and only until it is evicted.
func (b *Broadcaster) Get(ctx context.Context, a Announcement) (*Table, error) {
	return b.get(ctx, a, a.Inline)
}

// get is Get, given the table's only block if that came with the news of it.
func (b *Broadcaster) get(ctx context.Context, a Announcement, data []byte) (*Table, error) {
	if err := checkBlocks(a.Route, a.Blocks...); err != nil {
		return nil, err
	}
	b.mu.Lock()
	e := b.entries[identity{a.Name, a.Version}]
	if e == nil && len(a.Blocks) == 0 && a.Rows > 0 {
		b.mu.Unlock()
		return nil, sqlerr.New(sqlerr.ObjectNotInPrerequisiteState, "broadcast %q is not on peer %q", a.Name, b.node.Name())
	}
	if e == nil {
		blocks := make([]*block, len(a.Blocks))
		for i, info := range a.Blocks {
			blocks[i] = b.ref(info)
		}
		e = b.add(a, blocks)
	}
	loaded := e.loaded
	t := b.pin(a, e)
	b.mu.Unlock()

	if !loaded {
		if err := b.load(ctx, e, a, data); err != nil {
			t.Release()
			return nil, err
		}
	}
	t.gather()
	return t, nil
}

// add records a table, and takes over a reference to each block. It needs b.mu.
func (b *Broadcaster) add(a Announcement, blocks []*block) *entry {
	e := &entry{identity: identity{a.Name, a.Version}, rows: a.Rows, bytes: a.Bytes, blocks: blocks, derived: map[string]*derived{}}
	b.entries[e.identity] = e
	for _, k := range blocks {
		b.forgetEarly(k)
	}
	return e
}

// pin needs b.mu.
func (b *Broadcaster) pin(a Announcement, e *entry) *Table {
	if e.pins++; e.loaded {
		e.hits++
	}
	return &Table{Announcement: a, b: b, entry: e}
}

// gather lists the batches, once every block is decoded.
func (t *Table) gather() {
	for _, k := range t.entry.blocks {
		t.batches = append(t.batches, k.batches...)
	}
}

func (b *Broadcaster) load(ctx context.Context, e *entry, a Announcement, data []byte) error {
	if len(e.blocks) == 1 && data != nil && hashOf(data) == e.blocks[0].info.Hash {
		if err := b.store(e.blocks[0], data); err != nil {
			return err
		}
	} else if len(e.blocks) == 1 && a.Pushed && slices.Contains(a.Route, b.node.Name()) {
		select {
		case <-e.blocks[0].arrived:
		case <-time.After(pushWait):
		case <-ctx.Done():
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelBlocks)
	for _, k := range e.blocks {
		group.Go(func() error { return b.loadBlock(ctx, k, a.Route) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("could not get broadcast %q: %w", e.name, err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	e.loaded = true
	return nil
}

func (b *Broadcaster) loadBlock(ctx context.Context, k *block, route Route) error {
	data, err := b.fetch(ctx, k, route)
	if err != nil {
		return err
	}
	return b.setBatches(ctx, k, k.info.Raw, func() ([]*vector.Batch, error) { return decodeBlock(k.info, data) })
}

// Closer is a value that holds memory until it is closed.
type Closer interface{ Close() }

type derived struct {
	building gate
	value    Closer
}

// Derive returns a value made from a table's rows, such as a hash table, and
// builds it only if no user of this version has. The key must say all else that
// the value depends on, the columns' types included. The value is valid while
// t is pinned, and may be kept long after the query that built it; its Close
// must not call the Broadcaster.
func Derive[T Closer](ctx context.Context, t *Table, key string, build func() (T, error)) (value T, err error) {
	key = fmt.Sprintf("%T %s", value, key)
	t.b.mu.Lock()
	d := t.entry.derived[key]
	if d == nil {
		d = &derived{building: newGate()}
		t.entry.derived[key] = d
	}
	t.b.mu.Unlock()

	if err := d.building.enter(ctx); err != nil {
		return value, err
	}
	defer d.building.leave()
	if built, ok := d.value.(T); ok {
		return built, nil
	}
	if value, err = build(); err == nil {
		d.value = value
	}
	return value, err
}
