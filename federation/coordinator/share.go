package coordinator

import (
	"context"
	"reflect"
	"slices"
	"sync"

	"starcast/broadcaster"
	"starcast/federation/plan"
	"starcast/federation/worker"
)

// pulls are the broadcasts that running statements have read or are reading, and
// that others may use too.
type pulls struct {
	mu   sync.Mutex
	list []*pull
}

// pull is one statement's reading of one table.
type pull struct {
	ref plan.TableRef
	// recipe is all that the rows depend on, apart from the table's contents.
	recipe []any
	// versions has one for each shard, or is nil if one has no proof. It takes a
	// call to each shard's reader, so it is only asked when recipes meet.
	versions func() []string

	done  chan struct{}
	table *broadcaster.Table // set before done is closed, unless the pull failed
}

// shareable reports whether a broadcast is a function of one table's contents in
// the statement's own snapshot.
func (x *execution) shareable(b *plan.Broadcast) bool {
	stage := b.Stages[0]
	scan := stage.Scan
	// Only a plain read of a table has Direct: no sample, and no join upstream.
	return len(b.Stages) == 1 && scan != nil && scan.Direct != nil && len(stage.Builds) == 0 && !scan.Table.Source.Local &&
		max(x.request.Tuning.MaxStaleness, scan.Table.MaxStaleness) == 0 && !x.explaining
}

// sharePull returns the table of a running statement that provably reads the same
// rows for the same peers. Otherwise it calls collect, and offers the result to
// others until the attempt ends.
func (x *execution) sharePull(ctx context.Context, b *plan.Broadcast, peers []string, collect func() (*broadcaster.Table, error)) (*broadcaster.Table, error) {
	if !x.shareable(b) {
		return collect()
	}
	stage := b.Stages[0]
	scan, shards := stage.Scan, x.shardsOf(stage.Scan.Table.Source, stage.Scan.Sharded)
	// Nobody may wait for a statement that itself waits for a connection.
	for _, shard := range shards {
		if err := x.leaseOn(scan, shard).wait(ctx); err != nil {
			return nil, err
		}
	}
	own := &pull{
		ref: scan.Ref, recipe: []any{shards, peers, x.request.Settings, scan.Query, scan.Direct, stage.Pipelines},
		versions: sync.OnceValue(func() []string { return x.versions(scan, shards) }), done: make(chan struct{}),
	}
	defer close(own.done)
	earlier := x.pulls.add(own)
	x.onClose(func() { x.pulls.remove(own) })
	var err error
	if own.table = x.borrow(ctx, own, earlier); own.table == nil {
		own.table, err = collect()
	} else if x.onClose(own.table.Release); b.Limit > 0 && own.table.Announcement.Bytes > b.Limit {
		return nil, broadcaster.ErrTooLarge
	}
	return own.table, err
}

// borrow waits for the first earlier pull that is the same as own and succeeds,
// and pins its table. It returns nil if there is none.
func (x *execution) borrow(ctx context.Context, own *pull, earlier []*pull) *broadcaster.Table {
	for _, other := range earlier {
		if !reflect.DeepEqual(other.recipe, own.recipe) || own.versions() == nil || !slices.Equal(other.versions(), own.versions()) {
			continue
		}
		select {
		case <-other.done:
		case <-ctx.Done():
			return nil
		}
		if other.table != nil {
			if table, err := x.Worker.Broadcaster.Get(ctx, other.table.Announcement); err == nil {
				return table
			}
		}
	}
	return nil
}

func (x *execution) versions(scan *plan.Scan, shards []int) (versions []string) {
	for _, shard := range shards {
		reader := x.readers[scan.Table.Source.Shards[shard].Database()]
		version, err := x.Worker.Version(x.ctx, reader, x.id, worker.Read{TableRef: scan.Ref, Shard: shard})
		if err != nil || version == "" {
			return nil
		}
		versions = append(versions, version)
	}
	return versions
}

// add returns the pulls of the same table that were there before p.
func (ps *pulls) add(p *pull) (earlier []*pull) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, other := range ps.list {
		if other.ref == p.ref {
			earlier = append(earlier, other)
		}
	}
	ps.list = append(ps.list, p)
	return earlier
}

func (ps *pulls) remove(p *pull) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.list = slices.DeleteFunc(ps.list, func(other *pull) bool { return other == p })
}
