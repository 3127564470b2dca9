package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"starcast/federation/source"
	"starcast/internal/sqlerr"
)

const (
	// maxLag is how far a follower may fall behind. The upstream must keep the log
	// that has not been read, so one that cannot keep up lets go.
	maxLag = 2 * time.Minute
	// beatTimeout keeps a full pool of connections from holding up confirmations.
	beatTimeout = 10 * time.Second
)

var errBehind = errors.New("it has not caught up with the log")

// follower reads one shard's log, and hands the changes to the tables.
type follower struct {
	shard source.Publisher
	epoch string
	users int // guarded by Hub.mu
	life  context.Context
	end   context.CancelCauseFunc
	// ready is closed once server and progress are set.
	ready  chan struct{}
	server string

	mu       sync.Mutex
	progress *progress
	// tables has those of each relation. The slices never change in place.
	tables map[uint32][]*Table
	// advanced, unless nil, is closed at the next progress.
	advanced chan struct{}
}

func newFollower(shard source.Publisher, epoch string) *follower {
	f := &follower{shard: shard, epoch: epoch, ready: make(chan struct{}), tables: map[uint32][]*Table{}}
	f.life, f.end = context.WithCancelCause(context.Background())
	return f
}

func (f *follower) run() {
	log, err := f.shard.Follow(f.life)
	if err != nil {
		f.end(err)
		return
	}
	var receiving sync.WaitGroup
	defer receiving.Wait()
	defer log.Close()
	if log.Epoch() != f.epoch {
		f.end(ErrChanged)
		return
	}
	f.server, f.progress = log.Start().Server, newProgress(moment{log.Start(), time.Now()})
	close(f.ready)
	receiving.Go(func() { f.end(f.receive(log)) })
	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	for {
		select {
		case <-f.life.Done():
			return
		case <-ticker.C:
			if err := errors.Join(log.Confirm(), f.beat()); err != nil {
				f.end(err)
			}
		}
	}
}

func (f *follower) receive(log source.Log) error {
	var xid uint64
	for {
		entry, err := log.Receive()
		if err != nil {
			return err
		}
		switch entry.Kind {
		case source.Change:
			f.deliver(entry.Relation.ID, change{xid, entry})
		case source.Truncate:
			for _, relation := range entry.Truncated {
				f.deliver(relation, change{xid, entry})
			}
		default:
			f.mu.Lock()
			f.progress.advance(entry)
			if xid = f.progress.current; f.advanced != nil {
				close(f.advanced)
				f.advanced = nil
			}
			f.mu.Unlock()
		}
	}
}

func (f *follower) deliver(relation uint32, c change) {
	f.mu.Lock()
	tables := f.tables[relation]
	f.mu.Unlock()
	for _, t := range tables {
		t.receive(c)
	}
}

// beat measures the lag, and fails if following must end.
func (f *follower) beat() error {
	ctx, cancel := context.WithTimeout(f.life, beatTimeout)
	defer cancel()
	position, err := f.shard.Position(ctx)
	if sqlerr.Is(err, sqlerr.ObjectNotInPrerequisiteState) {
		return err
	}
	if err == nil && position.Server != f.server {
		return errors.New("the server has restarted")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	if m := (moment{position, now}); err == nil && !f.progress.prove(m) {
		f.progress.awaited = append(f.progress.awaited, m)
	}
	if f.progress.lag(now) > maxLag {
		return fmt.Errorf("%w for %s", errBehind, maxLag)
	}
	return nil
}

// route has a table's changes delivered from now on. The result tells whether a
// snapshot sees all the earlier ones.
func (f *follower) route(ctx context.Context, t *Table) (seesEarlier func(*source.Position) bool, err error) {
	select {
	case <-f.ready:
	case <-f.life.Done():
		return nil, context.Cause(f.life)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, relation := range t.published.Relations {
		f.tables[relation] = append(slices.Clip(f.tables[relation]), t)
	}
	return f.progress.seesDelivered(), nil
}

func (f *follower) unroute(t *Table) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, relation := range t.published.Relations {
		if f.tables[relation] = slices.DeleteFunc(slices.Clone(f.tables[relation]), func(u *Table) bool { return u == t }); len(f.tables[relation]) == 0 {
			delete(f.tables, relation)
		}
	}
}

// await returns once the log has delivered all that a position sees. It gives up
// when the log has been behind for so long, so while that lasts nobody waits.
func (f *follower) await(ctx context.Context, position *source.Position, patience time.Duration) error {
	m := moment{position, time.Now()}
	for {
		advanced, waited := f.watch(m)
		if advanced == nil {
			return nil
		}
		if waited >= patience {
			return errBehind
		}
		select {
		case <-advanced:
		case <-time.After(patience - waited):
		case <-f.life.Done():
			return context.Cause(f.life)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// watch returns nil if m has been reached.
func (f *follower) watch(m moment) (advanced <-chan struct{}, waited time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.progress
	if p.prove(m) {
		return nil, 0
	}
	if len(p.awaited) == 0 {
		p.awaited = append(p.awaited, m)
	}
	if f.advanced == nil {
		f.advanced = make(chan struct{})
	}
	return f.advanced, max(p.lag(time.Now()), time.Since(m.at))
}

func (f *follower) horizon() *source.Position {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.progress.horizon()
}

func (f *follower) lag() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.progress.lag(time.Now())
}
