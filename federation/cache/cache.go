// Package cache keeps copies of tables in one peer's memory, and decides when a
// copy may stand in for its shard. It only ever changes how fast a query is: a
// copy is used if it is shown to be current, or is as young as the user asked.
// Where a shard publishes its log, package follow keeps the copies current.
package cache

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"starcast/federation/cache/follow"
	"starcast/federation/catalog"
	"starcast/federation/source"
	"starcast/internal/memory"
	"starcast/joinexec/colcache"
)

// Cache is the tables in one peer's memory. It is safe for concurrent use.
type Cache struct {
	budget  *memory.Budget
	workers int
	log     *slog.Logger
	hub     follow.Hub

	// background ends the loads, which running counts.
	background context.Context
	stop       context.CancelFunc
	running    sync.WaitGroup

	// mu is never held while asking for memory, which may call Evict.
	mu      sync.Mutex
	entries map[key]*entry
}

type key struct{ layout, shard, table string }

// Part is one shard's share of a table.
type Part struct {
	Table *catalog.Table
	Shard int
}

func (p Part) shard() *catalog.Shard    { return p.Table.Source.Shards[p.Shard] }
func (p Part) described() *source.Table { return p.Table.PerShard[p.Shard] }
func (p Part) key() key                 { return key{p.Table.Source.Layout, p.shard().Name, p.Table.Name} }

// sameShape reports whether a copy of one part can be read as the other. Columns
// are numbered in the first shard's order, which can change while this shard does not.
func (p Part) sameShape(other Part) bool {
	a, b := p.described(), other.described()
	return a.Signature == b.Signature && slices.EqualFunc(a.Columns, b.Columns, func(x, y source.Column) bool { return x.Name == y.Name })
}

// entry is what the cache knows of a part. Cache.mu guards it.
type entry struct {
	part Part
	// asked says that a user wants the whole table kept. Otherwise it is a
	// dimension, of which attrs are the columns that queries have read.
	asked bool
	attrs []int
	copy  *Copy
	load  *load
	// err is why the last load failed.
	err error
	// seen is the version that the last query found upstream.
	seen string
	// followed, unless nil, is what copy is a version of. Otherwise unfollowed says
	// why not, if the shard has a publication.
	followed   *followed
	unfollowed error
	// loading spaces the loads that served no query, and following the failed tries
	// to follow.
	loading, following backoff
	hits, misses       int64
	lastUsed, lastMiss time.Time
}

// Copy is the rows of a part at one moment.
type Copy struct {
	Rows *colcache.Table

	cache   *Cache
	account *memory.Account
	free    func()
	attrs   []int
	version string

	// Guarded by Cache.mu.
	current time.Time // when the copy was last known to be current
	holders int
}

// New returns an empty cache, which loads a table with so many goroutines.
func New(budget *memory.Budget, workers int, log *slog.Logger) *Cache {
	c := &Cache{budget: budget, workers: workers, log: log, entries: map[key]*entry{}}
	c.background, c.stop = context.WithCancel(context.Background())
	return c
}

// Close stops the loads and drops every copy.
func (c *Cache) Close() {
	c.stop()
	c.Retain(func(Part, bool) bool { return false })
	c.running.Wait()
	c.hub.Wait()
}

// Positions returns where the copy has some of the table's columns, or nil if it
// lacks one.
func (c *Copy) Positions(attrs []int) []int {
	positions := make([]int, len(attrs))
	for i, attr := range attrs {
		if positions[i] = slices.Index(c.attrs, attr); positions[i] < 0 {
			return nil
		}
	}
	return positions
}

// Release ends the use of a copy that Get returned.
func (c *Copy) Release() {
	c.cache.mu.Lock()
	defer c.cache.mu.Unlock()
	c.release()
}

func (c *Copy) release() {
	if c.holders--; c.holders == 0 {
		c.free()
	}
}

func (e *entry) drop() {
	if e.unfollow(); e.copy != nil {
		e.copy.release()
		e.copy = nil
	}
}

func (c *Cache) entry(part Part) *entry {
	e := c.entries[part.key()]
	if e == nil {
		e = &entry{}
		c.entries[part.key()] = e
	}
	if e.part.Table != nil && !e.part.sameShape(part) {
		e.drop()
		e.attrs = nil
	}
	// A reload may have replaced the shard's connections.
	if e.part = part; e.followed != nil && e.followed.shard != part.shard().Shard {
		e.unfollow()
	}
	c.checkFollowed(e)
	return e
}

// Retain forgets the parts for which keep, told if a user asked for the part, is
// false.
func (c *Cache) Retain(keep func(part Part, asked bool) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for k, e := range c.entries {
		if !keep(e.part, e.asked) {
			c.forget(k)
		}
	}
}

func (c *Cache) forget(k key) {
	e := c.entries[k]
	if e.load != nil {
		e.load.cancel()
	}
	e.drop()
	delete(c.entries, k)
}

// Evict drops copies that no query is reading until it has freed so many bytes:
// dimensions first, and the least recently used first.
func (c *Cache) Evict(bytes int64) (freed int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var idle []*entry
	for _, e := range c.entries {
		if e.copy != nil && e.copy.holders == 1 {
			idle = append(idle, e)
		}
	}
	slices.SortFunc(idle, func(a, b *entry) int {
		switch {
		case a.asked == b.asked:
			return a.lastUsed.Compare(b.lastUsed)
		case a.asked:
			return 1
		}
		return -1
	})
	for _, e := range idle {
		if freed >= bytes {
			break
		}
		freed += e.copy.account.Used()
		e.drop()
		e.loading.extend(0, maxPause)
	}
	return freed
}
