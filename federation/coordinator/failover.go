package coordinator

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"starcast/cluster"
	"starcast/federation/plan"
	"starcast/federation/worker"
	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

// noteReader records that a stage reads its shards' snapshots.
func (x *execution) noteReader(stage *plan.Stage) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, shard := range x.shardsOf(stage.Scan.Table.Source, stage.Scan.Sharded) {
		x.leaseOn(stage.Scan, shard).stages[stage] = true
	}
}

// canMove reports whether a stage may read some shards under new snapshots. It may
// if it is all that reads them, so that the statement still sees one of each.
func (x *execution) canMove(stage *plan.Stage, shards []int) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.request.Transaction == nil &&
		!slices.ContainsFunc(shards, func(shard int) bool { return len(x.leaseOn(stage.Scan, shard).stages) > 1 })
}

// scanSomewhere runs a scan whose rows go towards the client, when it may be too
// late to start the statement again. If the peer or its connection to a shard is
// lost before the job's first row, the job alone starts again.
func (x *execution) scanSomewhere(ctx context.Context, stage *plan.Stage, j job, emit worker.Emit) error {
	var begun atomic.Bool
	watched := func(b *vector.Batch) error {
		begun.Store(true)
		return emit(b)
	}
	avoid, cuts := slices.Clone(x.known.avoid), x.known.cuts
	err := x.dispatch(ctx, stage, j, watched)
	for range maxFailures {
		if !sqlerr.Is(err, sqlerr.ConnectionFailure) || ctx.Err() != nil || begun.Load() || !x.canMove(stage, j.Shards) {
			break
		}
		if lost, ok := errors.AsType[*cluster.UnreachableError](err); ok {
			avoid = append(avoid, lost.Peer)
			j.peer = x.Owners(stage.Scan.Table.Source, avoid...)[j.Shards[0]]
		} else if cuts++; cuts > maxCuts {
			break
		}
		x.Log.Debug("starting scan again", "query", x.query.ID, "peer", j.peer, "cause", err)
		err = x.scanAfresh(ctx, stage, j, watched)
	}
	return err
}

// scanAfresh runs a job under leases of its own, and so under new snapshots.
func (x *execution) scanAfresh(ctx context.Context, stage *plan.Stage, j job, emit worker.Emit) error {
	j.Statement = newID()
	bounded, cancel := context.WithTimeoutCause(ctx, disorderWait,
		sqlerr.New(sqlerr.ConnectionFailure, "a scan of %q was lost, and peer %q got no connection to start it again", stage.Scan.Table.QualifiedName(), j.peer))
	defer cancel()
	for _, shard := range j.Shards {
		lost := x.leaseOn(stage.Scan, shard)
		if err := lost.wait(ctx); err != nil {
			return err
		}
		lost.release()
		lease := x.lease(lost.reads)
		lease.Statement, lease.Scope = j.Statement, j.Statement
		release, err := x.Worker.Hold(bounded, j.peer, lease)
		if err != nil {
			return markDown(err, stage.Scan.Table.Source.Shards[shard].Database())
		}
		defer release()
	}
	return x.dispatch(ctx, stage, j, emit)
}

// blame notes what a peer's failure says about that peer.
func (x *execution) blame(peer string, err error) error {
	if lost, ok := errors.AsType[*cluster.UnreachableError](err); ok && lost.Peer == x.self() && peer != x.self() {
		// Of two peers that cannot talk, the coordinator is the one that must stay.
		return sqlerr.New(sqlerr.ConnectionFailure, "%w", &cluster.UnreachableError{Peer: peer, Reason: "it cannot reach the coordinator: " + lost.Reason})
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.short == "" && sqlerr.Is(err, sqlerr.OutOfMemory) {
		x.short = peer
	}
	return err
}
