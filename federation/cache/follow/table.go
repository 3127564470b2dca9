package follow

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"starcast/federation/source"
	"starcast/internal/memory"
	"starcast/internal/sqltype"
	"starcast/joinexec/colcache"
)

var (
	errStandby   = errors.New("the statement reads another server than the one that is followed")
	errTooOld    = errors.New("the statement's snapshot is older than the copy")
	errTidying   = errors.New("the copy is being reorganized")
	errAmbiguous = errors.New("transactions that changed equal rows ended at the same time")
)

// Table is a copy that follows the log. It is safe for concurrent use. Apart from
// Start, Version, Edition and Tidy, its methods neither wait nor ask for memory.
type Table struct {
	// Attrs are the columns that it has, and Types their types.
	Attrs []int
	Types []sqltype.Type
	// Account is charged for the rows. It closes with the Table and its last Version.
	Account *memory.Account

	id        string
	published *source.Published
	names     []string
	key       []int // positions in Attrs
	follower  *follower
	life      context.Context
	end       context.CancelCauseFunc
	close     func()
	// loaded is the snapshot that the rows were read in. It is set before Start.
	loaded *source.Position

	mu      sync.Mutex
	holders int

	// turn guards the rest.
	turn *semaphore.Weighted
	// editor is nil until Start, and meanwhile backlog has the changes.
	editor  *colcache.Editor
	backlog []change
	// Of the transactions that changed the table, settled counts those that can no
	// longer be undone, all of which floor sees. Unsettled has the others.
	settled   int
	floor     *source.Position
	unsettled []uint64
	layouts   map[uint32]layout
	edited    bool
}

// Version is a table's rows as one snapshot sees them.
type Version struct {
	Rows    *colcache.Table
	Release func()
}

func newTable(s Subscription, published *source.Published) (*Table, error) {
	t := &Table{id: rand.Text(), published: published, holders: 1, turn: semaphore.NewWeighted(1), layouts: map[uint32]layout{}}
	for attr, column := range s.Table.Columns {
		identifies := slices.Contains(published.Key, attr)
		if !identifies && !slices.Contains(s.Attrs, attr) {
			continue
		}
		if err := published.Missing[attr]; err != nil && s.Partial {
			continue
		} else if err != nil {
			return nil, err
		}
		// Without a key, any one of the rows that are equal in these columns will do.
		if identifies || len(published.Key) == 0 {
			t.key = append(t.key, len(t.Attrs))
		}
		t.Attrs, t.Types, t.names = append(t.Attrs, attr), append(t.Types, column.Type), append(t.names, column.Name)
	}
	t.Account = s.Budget.Open()
	return t, nil
}

func (t *Table) attach(h *Hub, f *follower) {
	t.follower = f
	t.life, t.end = context.WithCancelCause(f.life)
	t.close = sync.OnceFunc(func() {
		t.end(errClosed)
		f.unroute(t)
		h.leave(f)
		t.release()
	})
}

// Close stops following. The versions that are out stay valid.
func (t *Table) Close() { t.close() }

// Life ends, with the cause, when the table can no longer be kept up to date.
func (t *Table) Life() context.Context { return t.life }

// Lag returns how far the shard's log is ahead of what has been applied.
func (t *Table) Lag() time.Duration { return t.follower.lag() }

// Missing says why a column cannot be followed, or returns nil.
func (t *Table) Missing(attr int) error { return t.published.Missing[attr] }

// hold keeps the account open until release, unless it has closed.
func (t *Table) hold() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.holders > 0 {
		t.holders++
	}
	return t.holders > 0
}

func (t *Table) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.holders--; t.holders == 0 {
		t.Account.Close()
	}
}

// edit runs work in its turn, unless the table has ended. If work fails, it does end.
func (t *Table) edit(ctx context.Context, work func() error) error {
	if !t.turn.TryAcquire(1) && t.turn.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer t.turn.Release(1)
	if t.life.Err() != nil || !t.hold() {
		return context.Cause(t.life)
	}
	defer t.release()
	err := work()
	if err != nil {
		t.end(err)
	}
	return err
}

// place returns the position of a snapshot, if the table is the same there as when
// it was subscribed to.
func (t *Table) place(snapshot source.Snapshot, described *source.Table) (*source.Position, error) {
	logged, ok := snapshot.(source.LoggedSnapshot)
	switch {
	case !ok || logged.Position() == nil || logged.Position().Server != t.follower.server:
		return nil, errStandby
	case logged.Stamp(described) != t.published.Stamp:
		return nil, ErrChanged
	}
	return logged.Position(), nil
}

// Start takes over the rows that were read, which are charged to Account, and
// returns them as the first version.
func (t *Table) Start(rows *colcache.Table) (first *Version, err error) {
	err = t.edit(t.life, func() error {
		t.editor, t.floor = colcache.NewEditor(rows, t.Types, t.key, t.Account), t.loaded
		if first, err = t.version(t.loaded); err != nil {
			return err
		}
		for i, c := range t.backlog {
			t.Account.Shrink(c.size())
			if err := t.apply(c); err != nil {
				first.Release()
				return err
			}
			t.backlog[i] = change{}
		}
		t.backlog = nil
		return nil
	})
	return first, err
}

// Version returns the rows as a snapshot sees them, or says why it cannot. It waits
// for the log for at most patience, and as long again for an edit to end.
func (t *Table) Version(ctx context.Context, snapshot source.Snapshot, described *source.Table, patience time.Duration) (v *Version, err error) {
	err = t.asOf(ctx, snapshot, described, patience, func(position *source.Position) (err error) {
		v, err = t.version(position)
		return err
	})
	if err == nil && v == nil {
		return nil, errAmbiguous
	}
	return v, err
}

// Edition is equal for snapshots between which no transaction changed the table,
// in any column. It waits as Version does, and is empty if it cannot tell.
func (t *Table) Edition(ctx context.Context, snapshot source.Snapshot, described *source.Table, patience time.Duration) (edition string) {
	if len(t.published.Missing) > 0 {
		return ""
	}
	_ = t.asOf(ctx, snapshot, described, patience, func(position *source.Position) error {
		// Of two snapshots, one sees all that the other does. So a count tells them apart.
		seen := t.settled
		for _, xid := range t.unsettled {
			if position.Sees(xid) {
				seen++
			}
		}
		edition = fmt.Sprint(t.id, " ", seen)
		return nil
	})
	return edition
}

// asOf runs work as an edit, once the table has all that a snapshot sees and can
// still undo the rest.
func (t *Table) asOf(ctx context.Context, snapshot source.Snapshot, described *source.Table, patience time.Duration, work func(*source.Position) error) error {
	position, err := t.place(snapshot, described)
	if errors.Is(err, ErrChanged) {
		// An old snapshot may show the table as it was before the subscription.
		if logged := snapshot.(source.LoggedSnapshot); logged.Stamp(described) == "" || !logged.Position().Covers(t.loaded) {
			return errTooOld
		}
		t.end(err)
	}
	if err != nil {
		return err
	}
	if err := t.follower.await(ctx, position, patience); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errTidying)
	defer cancel()
	tooOld := false
	err = t.edit(ctx, func() error {
		if tooOld = !position.Covers(t.floor); tooOld {
			return nil
		}
		return work(position)
	})
	if tooOld {
		return errTooOld
	}
	return err
}

func (t *Table) version(position *source.Position) (*Version, error) {
	rows, release, err := t.editor.Version(position.Sees)
	if rows == nil {
		return nil, err
	}
	t.hold()
	return &Version{rows, func() {
		release()
		t.release()
	}}, nil
}

// Tidy forgets the history that no recent snapshot needs, and compacts the rows a
// block at a time. It reports whether the table has changed since the last call.
func (t *Table) Tidy() (edited bool) {
	horizon := t.follower.horizon()
	for worked := true; worked; horizon = nil {
		err := t.edit(t.life, func() (err error) {
			if horizon != nil {
				t.settle(horizon)
			}
			worked, err = t.editor.Compact()
			edited, t.edited = edited || worked || t.edited, false
			return err
		})
		if err != nil {
			return false
		}
	}
	return edited
}

func (t *Table) settle(horizon *source.Position) {
	before := len(t.unsettled)
	if t.unsettled = slices.DeleteFunc(t.unsettled, horizon.Sees); len(t.unsettled) < before {
		t.floor, t.settled = horizon, t.settled+before-len(t.unsettled)
		t.editor.Settle(horizon.Sees)
	}
}
