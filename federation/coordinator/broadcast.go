package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"starcast/broadcaster"
	"starcast/federation/plan"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

// tooLargeError says that a broadcast outgrew its limit while it was read.
type tooLargeError struct {
	*plan.Broadcast
	measured int64
}

func (e *tooLargeError) Error() string {
	return fmt.Sprintf("broadcast of %q exceeds %s", e.Name, config.FormatSize(e.Limit))
}

var errSlowBroadcast = errors.New("broadcast timeout")

// spread collects a build side and starts it on its way to the peers that probe
// it. It stays pinned until the attempt ends.
func (x *execution) spread(ctx context.Context, b *plan.Broadcast) (*broadcaster.Table, error) {
	return x.broadcasts.get(b, func() (*broadcaster.Table, error) {
		began := time.Since(x.query.Began)
		if err := x.prepareAll(ctx, b.Stages); err != nil {
			return nil, err
		}
		if timeout := x.request.Tuning.BroadcastTimeout; timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, timeout, errSlowBroadcast)
			defer cancel()
		}
		x.mu.Lock()
		peers := x.audience[b]
		x.mu.Unlock()
		writer := x.Worker.Broadcaster.NewWriter(x.ctx, storedName(b), peers, b.Limit)
		defer writer.Abort()
		var rows atomic.Int64
		err := x.streamAll(ctx, b.Stages, func(batch *vector.Batch) error {
			rows.Add(int64(batch.Rows))
			return writer.Add(batch)
		})
		var table *broadcaster.Table
		if err == nil {
			table, err = writer.Finish()
		}
		switch {
		case errors.Is(err, broadcaster.ErrTooLarge):
			return nil, &tooLargeError{Broadcast: b, measured: b.Limit + 1}
		case err != nil && errors.Is(context.Cause(ctx), errSlowBroadcast):
			return nil, x.slowBroadcast(b, rows.Load())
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

func (x *execution) slowBroadcast(b *plan.Broadcast, rows int64) error {
	return sqlerr.New(sqlerr.QueryCanceled, "broadcast of %q was too slow", b.Name).
		WithDetail("After %s it had %d rows, and was still within its size limit.", config.FormatDuration(x.request.Tuning.BroadcastTimeout), rows).
		WithHint("Raise starcast.broadcast_timeout, or look for what slows its source down.")
}
