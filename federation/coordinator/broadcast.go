package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"starcast/broadcaster"
	"starcast/federation/plan"
	"starcast/federation/worker"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

// tooLargeError says that a broadcast outgrew its limit or a peer's memory.
type tooLargeError struct {
	*plan.Broadcast
	outOfMemory bool
}

func (e *tooLargeError) Error() string { return fmt.Sprintf("broadcast of %q is too large", e.Name) }

var errSlowBroadcast = errors.New("broadcast timeout")

// spread collects a build side and starts it on its way to the peers that probe
// it. It stays pinned until the attempt ends.
func (x *execution) spread(ctx context.Context, b *plan.Broadcast) (*broadcaster.Table, error) {
	return x.broadcasts.get(b, func() (*broadcaster.Table, error) {
		if err := x.prepareAll(ctx, b.Stages); err != nil {
			return nil, err
		}
		began := time.Since(x.query.Began)
		if timeout := x.request.Tuning.BroadcastTimeout; timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, timeout, errSlowBroadcast)
			defer cancel()
		}
		x.mu.Lock()
		peers := slices.Sorted(slices.Values(x.audience[b]))
		x.mu.Unlock()
		var rows atomic.Int64
		table, err := x.sharePull(ctx, b, peers, func() (*broadcaster.Table, error) { return x.collect(ctx, b, peers, &rows) })
		switch {
		case errors.Is(err, broadcaster.ErrTooLarge):
			return nil, &tooLargeError{Broadcast: b}
		case err != nil && errors.Is(context.Cause(ctx), errSlowBroadcast):
			return nil, worker.TooSlow(b.Name).WithDetail("After %s it had %d rows, and was still within its size limit.",
				config.FormatDuration(x.request.Tuning.BroadcastTimeout), rows.Load())
		case err != nil:
			return nil, err
		}
		x.onClose(table.Release)
		x.mu.Lock()
		defer x.mu.Unlock()
		x.profile.Broadcasts[b] = plan.BroadcastReport{
			Rows: table.Announcement.Rows, Bytes: table.Announcement.Bytes, Peers: len(peers) + 1,
			Began: began, Elapsed: time.Since(x.query.Began) - began,
		}
		return table, nil
	})
}

// collect runs a broadcast's stages, and counts their rows as they come.
func (x *execution) collect(ctx context.Context, b *plan.Broadcast, peers []string, rows *atomic.Int64) (table *broadcaster.Table, err error) {
	writer := x.Worker.Broadcaster.NewWriter(x.ctx, storedName(b), peers, b.Limit)
	defer writer.Abort()
	var bytes atomic.Int64
	err = x.streamAll(ctx, b.Stages, func(batch *vector.Batch) error {
		rows.Add(int64(batch.Rows))
		bytes.Add(batch.Size())
		return writer.Add(batch)
	})
	if err == nil {
		table, err = writer.Finish()
	}
	if sqlerr.Is(err, sqlerr.OutOfMemory) && x.weighs(b, bytes.Load()) {
		return nil, &tooLargeError{Broadcast: b, outOfMemory: true}
	}
	return table, err
}

// heavyShare is the part of the budget from which a broadcast is blamed when memory
// runs out. Its blocks, its rows and its hash table take several times as much.
const heavyShare = 32

// weighs reports whether a shuffle in place of b could save much memory.
func (x *execution) weighs(b *plan.Broadcast, bytes int64) bool {
	return b.Limit > 0 && bytes > x.Worker.Budget.Limit()/heavyShare
}

// heaviest returns the largest broadcast that weighs, or nil.
func (x *execution) heaviest() (found *plan.Broadcast) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for b, report := range x.profile.Broadcasts {
		if x.weighs(b, report.Bytes) && report.Bytes > x.profile.Broadcasts[found].Bytes {
			found = b
		}
	}
	return found
}

// timeLeft returns what pulling b has left of its timeout, or 0 if there is none.
func (x *execution) timeLeft(b *plan.Broadcast) time.Duration {
	timeout := x.request.Tuning.BroadcastTimeout
	if timeout <= 0 {
		return 0
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return max(timeout-x.profile.Broadcasts[b].Elapsed, 1)
}

// storedName is the name of the table that b mostly comes from, by which
// starcast.broadcasts shows it and starcast.uncache finds it.
func storedName(b *plan.Broadcast) string {
	stage := b.Stages[0]
	for stage.Gather != nil {
		stage = stage.Gather[0]
	}
	if stage.Scan != nil {
		return stage.Scan.Table.QualifiedName()
	}
	return "(query)"
}
