package cache

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"starcast/federation/source"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/colcache"
)

const (
	// The pause between loads that serve no query lies between these.
	minPause = 500 * time.Millisecond
	maxPause = 5 * time.Minute
	// quietPause is the longest pause that a still shard cuts short.
	quietPause = 10 * time.Second
	// A load stops when less than 1/headroom of the budget is left for queries.
	headroom = 5
)

// load is a copy being made.
type load struct {
	cancel context.CancelFunc
	done   chan struct{}
	began  time.Time
	rows   atomic.Int64
	err    error // set before done is closed
}

// Keep sees to it, in the background, that a part is in memory, and that its
// copy is renewed before it is as old as the table's max_staleness.
func (c *Cache) Keep(part Part) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entry(part)
	e.asked = true
	staleness := part.Table.MaxStaleness
	whole := e.copy != nil && len(e.copy.attrs) == len(part.Table.Columns)
	if !whole || staleness > 0 && time.Since(e.copy.current) > staleness/2 {
		c.loadWhenDue(e, staleness)
	}
}

// Load returns when a part is in memory as it was at the call or later.
func (c *Cache) Load(ctx context.Context, part Part) error {
	called := time.Now()
	for {
		c.mu.Lock()
		e := c.entry(part)
		l := e.load
		if e.asked = true; l == nil {
			l = c.start(e, part.Table.MaxStaleness)
		}
		c.mu.Unlock()
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-l.done:
		}
		if !l.began.Before(called) {
			return l.err
		}
	}
}

func (c *Cache) loadWhenDue(e *entry, staleness time.Duration) {
	if e.load == nil && !time.Now().Before(e.notBefore) {
		c.start(e, staleness)
	}
}

func (e *entry) backOff(took time.Duration) {
	e.pause = min(max(2*e.pause, took, minPause), maxPause)
	e.notBefore = time.Now().Add(e.pause)
}

func (c *Cache) start(e *entry, staleness time.Duration) *load {
	ctx, cancel := context.WithCancel(c.background)
	l := &load{cancel: cancel, done: make(chan struct{}), began: time.Now()}
	e.load = l
	part, attrs := e.part, slices.Sorted(slices.Values(e.attrs))
	if e.asked {
		attrs = nil
		for attr := range part.Table.Columns {
			attrs = append(attrs, attr)
		}
	}
	// keep decides, given the shard's version, whether the present copy will do.
	keep := func(version string) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		switch {
		case e.copy == nil:
		case e.serves(attrs) && version != "" && e.copy.version == version:
			e.copy.current = l.began
			return true
		case e.copy.version != version && time.Since(e.copy.current) >= staleness:
			e.drop()
		}
		return false
	}
	c.running.Go(func() {
		defer close(l.done)
		defer cancel()
		loaded, err := c.read(ctx, l, part, attrs, keep)
		c.install(e, l, loaded, err)
	})
	return l
}

// read returns a new copy of some columns, or nil if keep prefers the old one.
func (c *Cache) read(ctx context.Context, l *load, part Part, attrs []int, keep func(version string) bool) (*Copy, error) {
	table := part.described()
	snapshot, err := part.shard().Open(ctx, []*source.Table{table}, source.Session{Settings: sqltype.DefaultSettings, QueryID: "cache"})
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	version := snapshot.Version(table)
	if keep(version) {
		return nil, nil
	}
	types := make([]sqltype.Type, len(attrs))
	for i, attr := range attrs {
		types[i] = table.Columns[attr].Type
	}
	account := c.budget.Open()
	builder := colcache.NewBuilder(types, account, c.workers)
	_, err = snapshot.Scan(ctx, &source.Scan{Table: table, Columns: attrs}, c.workers, func(worker int, b *vector.Batch) error {
		if limit := c.budget.Limit(); c.budget.Used() > limit-limit/headroom {
			return sqlerr.New(sqlerr.OutOfMemory, "table %q does not fit in memory", part.Table.QualifiedName()).
				WithHint("Raise memory_limit, or cache fewer tables.")
		}
		l.rows.Add(int64(b.Rows))
		return builder.Add(worker, b)
	})
	loaded := &Copy{cache: c, account: account, attrs: attrs, signature: table.Signature, version: version, current: l.began, holders: 1}
	if err == nil {
		loaded.Rows, err = builder.Finish()
	}
	if err != nil {
		account.Close()
		return nil, err
	}
	return loaded, nil
}

func (c *Cache) install(e *entry, l *load, loaded *Copy, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l.err, e.err, e.load = err, err, nil
	wanted := c.entries[e.part.key()] == e
	if err != nil && wanted && c.background.Err() == nil {
		c.log.Warn("cannot cache table", "table", e.part.Table.QualifiedName(), "shard", e.part.shard().Name, "error", err)
	}
	if err != nil || loaded != nil {
		e.backOff(time.Since(l.began))
	}
	if loaded == nil {
		return
	}
	if !wanted || loaded.signature != e.part.described().Signature {
		loaded.release()
		return
	}
	e.drop()
	e.copy = loaded
}
