package coordinator

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"starcast/cluster"
	"starcast/federation/plan"
	"starcast/federation/source"
	"starcast/federation/worker"
	"starcast/internal/sqlerr"
	"starcast/internal/stack"
)

// patience is about how long a statement waits for a snapshot while it may hold
// others. It then lets go of all, and takes them one at a time in an order that
// every statement shares, so that statements cannot deadlock on connections.
const patience = time.Second

// disorderWait bounds a wait for a snapshot that cannot keep to that order.
const disorderWait = 15 * time.Second

var errBusy = errors.New("an upstream is busy")

// leases are the snapshots of an attempt, which are all taken at once.
type leases struct {
	once      sync.Once
	taking    sync.WaitGroup
	databases map[string]*pendingLease
	enlisted  memo[string, struct{}]
}

type pendingLease struct {
	reads []worker.Read
	done  chan struct{}
	// One of these is set before done is closed.
	release func()
	err     error
	// stages are those that read the snapshot. execution.mu guards them.
	stages map[*plan.Stage]bool
}

func (x *execution) lease(reads []worker.Read) *worker.Lease {
	r := x.request
	lease := &worker.Lease{
		Statement: x.id, Scope: x.id, Staleness: r.Tuning.MaxStaleness, Reads: reads, Collation: x.Worker.Catalogs.Current().Collation,
		Session: source.Session{Settings: r.Settings, User: r.User, QueryID: x.query.ID},
	}
	if r.Transaction != nil {
		lease.Scope = r.Transaction.scope()
	}
	return lease
}

// enlist has a peer keep the statement's state until the attempt ends.
func (x *execution) enlist(peer string) error {
	_, err := x.leases.enlisted.get(peer, func() (struct{}, error) {
		_, err := x.hold(x.ctx, peer, x.lease(nil))
		return struct{}{}, err
	})
	return err
}

// hold takes a lease that ends with the attempt, unless it is released sooner.
func (x *execution) hold(ctx context.Context, peer string, lease *worker.Lease) (release func(), err error) {
	if release, err = x.Worker.Hold(ctx, peer, lease); err == nil {
		release = sync.OnceFunc(release)
		x.onClose(release)
	}
	return release, err
}

// takeSnapshots starts to open every database that the statement names.
func (x *execution) takeSnapshots() {
	x.leases.once.Do(func() {
		x.listReads()
		previous := make(chan struct{})
		close(previous)
		for _, database := range slices.Sorted(maps.Keys(x.leases.databases)) {
			pending, turn := x.leases.databases[database], previous
			if x.known.inOrder {
				previous = pending.done
			}
			x.leases.taking.Go(func() {
				defer close(pending.done)
				stack.Reserve()
				<-turn
				pending.err = x.takeSnapshot(database, pending)
			})
		}
	})
}

func (x *execution) listReads() {
	x.placement = placement{readers: map[string]string{}, homes: map[string]int{}}
	if t := x.request.Transaction; t != nil {
		x.placement = t.placed(x.placement)
	}
	x.leases.databases = map[string]*pendingLease{}
	for _, table := range x.bound.Tables {
		x.place(table.Source)
		// Any shard may be asked to join a sharded table with this one.
		for _, shard := range x.shardsOf(table.Source, x.needsAll(table.Source)) {
			database := table.Source.Shards[shard].Database()
			if x.leases.databases[database] == nil {
				x.leases.databases[database] = &pendingLease{done: make(chan struct{}), stages: map[*plan.Stage]bool{}}
			}
			pending := x.leases.databases[database]
			pending.reads = append(pending.reads, worker.Read{TableRef: plan.RefTo(table), Shard: shard})
		}
	}
}

func (x *execution) takeSnapshot(database string, pending *pendingLease) (err error) {
	ctx := x.ctx
	if !x.known.inOrder && len(x.leases.databases) > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, patience+rand.N(patience), errBusy)
		defer cancel()
	}
	t := x.request.Transaction
	if t != nil && t.holdsAny() || x.queries.hasSibling(x.query) {
		// What the session holds it cannot let go of, and others may be waiting for that.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, disorderWait, worker.NoSnapshot(
			"got no snapshot of source %q within %s, while this session holds others", pending.reads[0].Source, disorderWait).
			WithHint("End the transaction or close its cursors and try again, or raise the source's pool_size."))
		defer cancel()
	}
	peer, lease := x.readers[database], x.lease(pending.reads)
	lease.Existing = t != nil && t.has(database)
	if lease.Eager = x.known.eager; len(x.leases.databases) > 1 {
		lease.Patience = disorderWait
	}
	pending.release, err = x.hold(ctx, peer, lease)
	if t != nil && err == nil {
		err = t.keep(ctx, x.Worker, peer, database, *lease)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if peer != x.self() && sqlerr.Is(err, sqlerr.UndefinedFile) {
		// The files are not on that peer, so the others read its share.
		return sqlerr.New(sqlerr.UndefinedFile, "%w", &cluster.UnreachableError{Peer: peer, Reason: err.Error(), Declined: true})
	}
	return markDown(err, database)
}

// leaseOn returns the lease under which a scan reads one of its shards.
func (x *execution) leaseOn(scan *plan.Scan, shard int) *pendingLease {
	return x.leases.databases[scan.Table.Source.Shards[shard].Database()]
}

func (p *pendingLease) wait(ctx context.Context) error {
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// awaitSnapshots waits for all that were asked for.
func (x *execution) awaitSnapshots() error {
	for _, pending := range x.leases.databases {
		if err := pending.wait(x.ctx); err != nil {
			return err
		}
	}
	return nil
}
