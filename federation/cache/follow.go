package cache

import (
	"context"
	"slices"
	"time"

	"starcast/federation/cache/follow"
	"starcast/federation/source"
)

const (
	// A statement waits for the log for a quarter of the time that the table took to
	// load, which is about what reading it live would take, but within these bounds.
	minPatience, maxPatience = 20 * time.Millisecond, 500 * time.Millisecond
	// tidyInterval is how often a followed table is compacted.
	tidyInterval = time.Second
)

// followed is a table that keeps up with its shard's log.
type followed struct {
	*follow.Table
	shard    source.Publisher
	patience time.Duration
}

// mayFollow reports whether it is time to try following a part that is not.
func (e *entry) mayFollow() bool {
	_, publishes := e.part.shard().Shard.(source.Publisher)
	return publishes && e.followed == nil && e.following.due()
}

// isPartial reports whether the part is followed without the columns that the log
// lacks. Other parts are better served by a copy that has them all.
func (e *entry) isPartial() bool { return e.asked && e.part.Table.MaxStaleness == 0 }

// follows reports whether each of the columns is followed, or is done without.
func (e *entry) follows(attrs []int) bool {
	return e.followed != nil && !slices.ContainsFunc(attrs, func(attr int) bool {
		return !slices.Contains(e.followed.Attrs, attr) && (!e.isPartial() || e.followed.Missing(attr) == nil)
	})
}

// unfollow leaves the last version as an ordinary copy.
func (e *entry) unfollow() {
	if e.followed != nil {
		e.followed.Close()
		e.followed = nil
	}
}

// checkFollowed notes that the part has lost its log, if it has.
func (c *Cache) checkFollowed(e *entry) {
	if e.followed == nil || e.followed.Life().Err() == nil {
		return
	}
	e.unfollowed = context.Cause(e.followed.Life())
	c.log.Info("cached table stopped following", "table", e.part.Table.QualifiedName(), "shard", e.part.shard().Name, "cause", e.unfollowed)
	e.unfollow()
}

// subscribe returns nil, and notes why, if the part cannot be followed.
func (c *Cache) subscribe(ctx context.Context, e *entry, l *load) (*followed, source.Snapshot) {
	shard := l.part.shard().Shard.(source.Publisher)
	table, snapshot, err := c.hub.Subscribe(ctx, follow.Subscription{Shard: shard, Table: l.part.described(), Attrs: l.attrs, Partial: l.partial, Budget: c.budget})
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		e.unfollowed, e.following = nil, backoff{}
		return &followed{Table: table, shard: shard}, snapshot
	}
	if e.asked && ctx.Err() == nil && (e.unfollowed == nil || e.unfollowed.Error() != err.Error()) {
		c.log.Warn("cannot follow table", "table", l.part.Table.QualifiedName(), "shard", l.part.shard().Name, "error", err)
	}
	e.unfollow()
	e.unfollowed = err
	e.following.extend(0, maxRetryPause)
	return nil, nil
}

// copyOf returns a version as a copy, which the caller holds.
func (c *Cache) copyOf(f *followed, v *follow.Version, version string, at time.Time) *Copy {
	return &Copy{Rows: v.Rows, cache: c, account: f.Account, free: v.Release, attrs: f.Attrs, version: version, current: at, holders: 1}
}

// catchUp returns a followed part as it is in a snapshot that was taken after at,
// or why it cannot. The result also becomes the entry's copy, if it is the later.
func (c *Cache) catchUp(ctx context.Context, e *entry, f *followed, table *source.Table, snapshot source.Snapshot, at time.Time) (*Copy, error) {
	v, err := f.Version(ctx, snapshot, table, f.patience)
	if err != nil {
		return nil, err
	}
	found := c.copyOf(f, v, snapshot.Version(table), at)
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.followed == f && at.After(e.copy.current) {
		found.holders++
		e.copy.release()
		e.copy = found
	}
	return found, nil
}

// Version is the snapshot's Version of a part, but that of a followed part stays
// the same while only other tables are written to.
func (c *Cache) Version(ctx context.Context, part Part, snapshot source.Snapshot) string {
	var f *followed
	c.mu.Lock()
	if e := c.entries[part.key()]; e != nil && e.followed != nil && e.followed.shard == part.shard().Shard {
		f = e.followed
	}
	c.mu.Unlock()
	if f != nil {
		if edition := f.Edition(ctx, snapshot, part.described(), f.patience); edition != "" {
			return edition
		}
	}
	return snapshot.Version(part.described())
}

// tend compacts a followed part until it ends. It also renews the entry's copy,
// which serves max_staleness, and would otherwise keep replaced blocks in memory.
func (c *Cache) tend(e *entry, f *followed) {
	ticker := time.NewTicker(tidyInterval)
	defer ticker.Stop()
	for outdated := false; ; {
		select {
		case <-f.Life().Done():
		case <-ticker.C:
			outdated = f.Tidy() || outdated
		}
		c.mu.Lock()
		if c.checkFollowed(e); e.followed != f {
			c.mu.Unlock()
			return
		}
		part, age := e.part, time.Since(e.copy.current)
		c.mu.Unlock()
		if staleness := part.Table.MaxStaleness; outdated && age > tidyInterval/2 || staleness > 0 && age > staleness/2 {
			outdated = c.renew(e, f, part.described()) != nil
		}
	}
}

func (c *Cache) renew(e *entry, f *followed, table *source.Table) error {
	at := time.Now()
	snapshot, err := f.shard.Open(f.Life(), []*source.Table{table}, follow.Session)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	renewed, err := c.catchUp(f.Life(), e, f, table, snapshot, at)
	if err == nil {
		renewed.Release()
	}
	return err
}
