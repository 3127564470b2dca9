package cache

import (
	"context"
	"sync/atomic"
	"time"

	"starcast/federation/cache/follow"
	"starcast/federation/source"
	"starcast/internal/memory"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/colcache"
)

const (
	// maxPause is the longest pause between loads that serve no query.
	maxPause = 5 * time.Minute
	// maxRetryPause is the longest after a try that failed before it read any rows.
	maxRetryPause = 30 * time.Second
	// quietPause is the longest pause that a still shard cuts short.
	quietPause = 10 * time.Second
	// A load stops when less than 1/headroom of the budget is left for queries.
	headroom = 5
)

// load is a copy being made.
type load struct {
	part  Part
	attrs []int
	// follow says to try following the part, and partial is as in follow.Subscription.
	// Failing that, plain says to make an ordinary copy.
	follow, partial, plain bool
	staleness              time.Duration

	cancel context.CancelFunc
	done   chan struct{}
	began  time.Time
	// reading is set once it is clear that the rows will be read.
	reading atomic.Bool
	rows    atomic.Int64
	err     error // set before done is closed
}

// Keep sees to it, in the background, that a part is in memory, and that its
// copy follows the log or is renewed before it is as old as the table's max_staleness.
func (c *Cache) Keep(part Part) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entry(part)
	e.asked = true
	staleness := part.Table.MaxStaleness
	whole := e.copy != nil && len(e.copy.attrs) == len(part.Table.Columns)
	c.loadWhenDue(e, staleness, !whole || staleness > 0 && time.Since(e.copy.current) > staleness/2)
}

// Load returns when a part is followed, or is in memory as it was at the call or later.
func (c *Cache) Load(ctx context.Context, part Part) error {
	called := time.Now()
	for {
		c.mu.Lock()
		e := c.entry(part)
		if e.asked = true; e.follows(e.wanted()) {
			c.mu.Unlock()
			return nil
		}
		l := e.load
		if e.following.skip(); l == nil {
			l = c.start(e, part.Table.MaxStaleness, true)
		}
		c.mu.Unlock()
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-l.done:
		}
		if !l.began.Before(called) && l.plain {
			return l.err
		}
	}
}

// wanted returns the columns that a load is to read.
func (e *entry) wanted() []int {
	if !e.asked {
		return e.attrs
	}
	attrs := make([]int, len(e.part.Table.Columns))
	for attr := range attrs {
		attrs[attr] = attr
	}
	return attrs
}

// loadWhenDue starts a load if the part may come to be followed, or if an ordinary
// copy is worth making.
func (c *Cache) loadWhenDue(e *entry, staleness time.Duration, plain bool) {
	if e.load != nil || e.follows(e.wanted()) {
		return
	}
	// Ordinary copies that came to nothing do not delay following, once that is allowed.
	due, refused := e.loading.due(), e.following.pause > 0
	if due && (plain || e.followed != nil) || (due || refused) && e.mayFollow() {
		c.start(e, staleness, due && plain)
	}
}

func (c *Cache) start(e *entry, staleness time.Duration, plain bool) *load {
	ctx, cancel := context.WithCancel(c.background)
	l := &load{
		part: e.part, attrs: e.wanted(), follow: e.followed != nil || e.mayFollow(), partial: e.isPartial(), plain: plain, staleness: staleness,
		cancel: cancel, done: make(chan struct{}), began: time.Now(),
	}
	e.load = l
	c.running.Go(func() {
		defer close(l.done)
		defer cancel()
		var f *followed
		var snapshot source.Snapshot
		if l.follow {
			f, snapshot = c.subscribe(ctx, e, l)
		}
		var loaded *Copy
		if f != nil {
			loaded, l.err = c.readFollowed(ctx, e, l, f, snapshot)
		} else if plain {
			loaded, l.err = c.readPlain(ctx, e, l)
		}
		c.install(e, l, loaded, f)
	})
	return l
}

// readPlain returns a new copy, or nil if the present one is current.
func (c *Cache) readPlain(ctx context.Context, e *entry, l *load) (*Copy, error) {
	table := l.part.described()
	snapshot, err := l.part.shard().Open(ctx, []*source.Table{table}, follow.Session)
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	version := snapshot.Version(table)
	c.mu.Lock()
	current := e.serves(l.attrs) && e.confirm(version, l.began)
	c.mu.Unlock()
	if current {
		return nil, nil
	}
	account := c.budget.Open()
	rows, err := c.scan(ctx, e, l, snapshot, l.attrs, account)
	if err != nil {
		account.Close()
		return nil, err
	}
	return &Copy{Rows: rows, cache: c, account: account, free: account.Close, attrs: l.attrs, version: version, current: l.began, holders: 1}, nil
}

func (c *Cache) readFollowed(ctx context.Context, e *entry, l *load, f *followed, snapshot source.Snapshot) (*Copy, error) {
	began, version := time.Now(), snapshot.Version(l.part.described())
	rows, err := c.scan(ctx, e, l, snapshot, f.Attrs, f.Account)
	if snapshot.Close(); err != nil {
		return nil, err
	}
	f.patience = min(max(time.Since(began)/4, minPatience), maxPatience)
	first, err := f.Start(rows)
	if err != nil {
		return nil, err
	}
	return c.copyOf(f, first, version, l.began), nil
}

// scan reads some columns, after dropping the entry's copy if it is of no more use.
func (c *Cache) scan(ctx context.Context, e *entry, l *load, snapshot source.Snapshot, attrs []int, account *memory.Account) (*colcache.Table, error) {
	table := l.part.described()
	version := snapshot.Version(table)
	c.mu.Lock()
	if e.copy != nil && e.followed == nil && e.copy.version != version && time.Since(e.copy.current) >= l.staleness {
		e.drop()
	}
	c.mu.Unlock()
	l.reading.Store(true)
	types := make([]sqltype.Type, len(attrs))
	for i, attr := range attrs {
		types[i] = table.Columns[attr].Type
	}
	builder := colcache.NewBuilder(types, account, c.workers)
	_, err := snapshot.Scan(ctx, &source.Scan{Table: table, Columns: attrs}, c.workers, func(worker int, b *vector.Batch) error {
		if limit := c.budget.Limit(); c.budget.Used() > limit-limit/headroom {
			return sqlerr.New(sqlerr.OutOfMemory, "table %q does not fit in memory", l.part.Table.QualifiedName()).
				WithHint("Raise memory_limit, or cache fewer tables.")
		}
		l.rows.Add(int64(b.Rows))
		return builder.Add(worker, b)
	})
	if err != nil {
		return nil, err
	}
	return builder.Finish()
}

// install ends a load. Either of loaded and f may be nil.
func (c *Cache) install(e *entry, l *load, loaded *Copy, f *followed) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.load = nil; l.plain || f != nil {
		e.err = l.err
	}
	wanted := c.entries[e.part.key()] == e && c.background.Err() == nil
	if l.err != nil && wanted {
		c.log.Warn("cannot cache table", "table", e.part.Table.QualifiedName(), "shard", e.part.shard().Name, "error", l.err)
	}
	if l.err != nil && !l.reading.Load() {
		e.loading.extend(0, maxRetryPause)
	} else if l.err != nil || loaded != nil {
		e.loading.extend(time.Since(l.began), maxPause)
	}
	if loaded != nil && wanted && l.part.sameShape(e.part) {
		e.drop()
		if e.copy, e.followed = loaded, f; f != nil {
			c.running.Go(func() { c.tend(e, f) })
		}
		return
	}
	if loaded != nil {
		loaded.release()
	}
	if f != nil {
		f.Close()
	}
}
