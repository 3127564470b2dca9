// Package follow keeps copies of tables up with their shard's write-ahead log, and
// shows a copy as any recent snapshot of the shard would see the table.
//
// One log serves all of a shard's tables. A table is read in a snapshot taken after
// its changes began to be collected, and the changes that this snapshot does not
// see are applied to it. Each stays marked with its transaction for a few seconds.
// A statement brings its own snapshot, waits until the log has delivered all that
// the snapshot sees, and gets the rows with every other transaction undone. So
// followed tables agree with each other, and with those that are read live.
//
// The package does not decide what is worth keeping, or when to load it again.
package follow

import (
	"context"
	"errors"
	"sync"
	"time"

	"starcast/federation/source"
	"starcast/internal/memory"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
)

const (
	// maxTries bounds how often a subscription starts again because of ErrChanged.
	maxTries = 3
	// visibleWithin is how long a commit that is in the log may take to show in a
	// snapshot. It takes long only while it waits for a synchronous standby.
	visibleWithin = 5 * time.Second
	visiblePoll   = 10 * time.Millisecond
)

// ErrChanged says that a table, or what is published of it, changed in a way that
// the log does not describe.
var ErrChanged = sqlerr.New(sqlerr.ObjectNotInPrerequisiteState, "the table was truncated or altered, or a publication was")

var errClosed = errors.New("the table is no longer followed")

// Hub has one log for each shard with a followed table. Its zero value is ready,
// and it is safe for concurrent use.
type Hub struct {
	running sync.WaitGroup

	mu        sync.Mutex
	followers map[source.Publisher]*follower
}

// Subscription asks for a table's changes.
type Subscription struct {
	Shard source.Publisher
	Table *source.Table
	Attrs []int
	// Partial says to do without the columns that the log lacks, rather than fail.
	Partial bool
	Budget  *memory.Budget
}

// Session is how the snapshots that serve no statement show upstream.
var Session = source.Session{Settings: sqltype.DefaultSettings, QueryID: "cache"}

// Subscribe starts to collect a table's changes. The caller reads the Table's Attrs
// in the snapshot, gives them to Start, and closes both.
func (h *Hub) Subscribe(ctx context.Context, s Subscription) (t *Table, snapshot source.Snapshot, err error) {
	for range maxTries {
		if t, snapshot, err = h.subscribe(ctx, s); !errors.Is(err, ErrChanged) {
			break
		}
	}
	return t, snapshot, err
}

func (h *Hub) subscribe(ctx context.Context, s Subscription) (*Table, source.Snapshot, error) {
	published, err := s.Shard.Published(ctx, s.Table)
	if err != nil {
		return nil, nil, err
	}
	t, err := newTable(s, published)
	if err != nil {
		return nil, nil, err
	}
	t.attach(h, h.join(s.Shard, published.Epoch))
	snapshot, err := t.openSnapshot(ctx, s)
	if err != nil {
		t.Close()
		return nil, nil, err
	}
	return t, snapshot, nil
}

// openSnapshot returns one that sees every transaction whose changes t will not get.
func (t *Table) openSnapshot(ctx context.Context, s Subscription) (source.Snapshot, error) {
	seesEarlier, err := t.follower.route(ctx, t)
	if err != nil {
		return nil, err
	}
	for began := time.Now(); time.Since(began) < visibleWithin; time.Sleep(visiblePoll) {
		snapshot, err := s.Shard.Open(ctx, []*source.Table{s.Table}, Session)
		if err != nil {
			return nil, err
		}
		if t.loaded, err = t.place(snapshot, s.Table); err == nil && seesEarlier(t.loaded) {
			return snapshot, nil
		}
		if snapshot.Close(); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("a commit is in the log but is not visible; it may be waiting for a synchronous standby")
}

// join returns the follower of a shard's log, which the caller must leave.
func (h *Hub) join(shard source.Publisher, epoch string) *follower {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.followers[shard]
	if f != nil && f.epoch != epoch {
		f.end(ErrChanged)
	}
	if f == nil || f.life.Err() != nil {
		if f = newFollower(shard, epoch); h.followers == nil {
			h.followers = map[source.Publisher]*follower{}
		}
		h.followers[shard] = f
		h.running.Go(f.run)
	}
	f.users++
	return f
}

func (h *Hub) leave(f *follower) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f.users--; f.users > 0 {
		return
	}
	if f.end(errClosed); h.followers[f.shard] == f {
		delete(h.followers, f.shard)
	}
}

// Wait returns when all logs are closed, as they are soon after their tables.
func (h *Hub) Wait() { h.running.Wait() }
