package cache

import (
	"context"
	"slices"
	"time"

	"starcast/federation/source"
	"starcast/internal/sqlerr"
)

// Request asks for a copy of a part.
type Request struct {
	Part
	Attrs []int
	// Asked says that a user wants the table kept, rather than its being small.
	Asked bool
	// Staleness is how old a copy may be without a check.
	Staleness time.Duration
	// Check returns the statement's snapshot, and a moment before it was taken.
	Check func() (snapshot source.Snapshot, at time.Time, err error)
}

// IsRecent reports whether a copy of part is young enough to need no check.
func (c *Cache) IsRecent(part Part, staleness time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[part.key()]
	return e != nil && e.copy != nil && time.Since(e.copy.current) < staleness
}

// Get returns a copy that may stand in for the part, for the caller to Release.
// Otherwise it says why there is none, and may start to load one.
func (c *Cache) Get(ctx context.Context, r Request) (found *Copy, miss string, err error) {
	if found = c.recent(r); found != nil {
		return found, "", nil
	}
	snapshot, at, err := r.Check()
	if err != nil {
		return nil, "", err
	}
	version := snapshot.Version(r.described())
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entry(r.Part)
	e.asked = e.asked || r.Asked
	quiet := version != "" && version == e.seen
	e.seen = version
	if e.serves(r.Attrs) && e.confirm(version, at) {
		return e.use(), "", nil
	}
	var behind error
	if f := e.followed; f != nil && e.serves(r.Attrs) {
		c.mu.Unlock()
		found, behind = c.catchUp(ctx, e, f, r.described(), snapshot, at)
		if c.mu.Lock(); found != nil {
			e.hit()
			return found, "", nil
		}
		if c.entries[r.key()] != e {
			return nil, behind.Error(), nil
		}
		c.checkFollowed(e)
	}
	e.misses, e.lastMiss = e.misses+1, at
	if miss = e.explainMiss(r, version); behind != nil {
		miss = behind.Error()
	}
	if r.Table.Source.Files && !e.asked {
		return nil, miss, nil // see Remember
	}
	e.attrs = union(e.attrs, r.Attrs)
	if (quiet && e.loading.pause <= quietPause || e.followed != nil) && e.err == nil {
		e.loading.skip()
	}
	// An ordinary copy is worth loading if it can be used without a check, or if the
	// shard has been still since the last query.
	c.loadWhenDue(e, r.Staleness, version != "" && e.asked || r.Staleness > 0 || quiet)
	return nil, miss, nil
}

// confirm reports whether the copy has a version that the shard had after a moment.
func (e *entry) confirm(version string, at time.Time) bool {
	if version == "" || e.copy.version != version {
		return false
	}
	if at.After(e.copy.current) {
		e.copy.current = at
	}
	return true
}

// Remember starts to load the columns of files that a query has just read through,
// if they are likely to fit. It comes after the scan so as not to slow it, and so
// that a look at the first rows loads nothing.
func (c *Cache) Remember(part Part, attrs []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entry(part)
	if e.err != nil && e.load == nil {
		// What failed is not tried again unless it is still in use.
		if e.attrs = nil; e.copy != nil {
			e.attrs = e.copy.attrs
		}
	}
	wanted, width := union(e.attrs, attrs), 0
	for _, attr := range wanted {
		width += part.Table.Columns[attr].Width
	}
	// Packed, columns take about half of their width.
	if len(wanted) == 0 || part.described().Rows*float64(width) > float64(c.budget.Limit()) {
		return
	}
	if e.attrs = wanted; e.err == nil && e.copy != nil {
		e.loading.skip()
	}
	c.loadWhenDue(e, 0, true)
}

func union(a, b []int) []int {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// recent returns a copy that needs no check. Past half its allowed age it is
// renewed in the background, so that queries need not fall back to the shard.
func (c *Cache) recent(r Request) *Copy {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entry(r.Part)
	if !e.serves(r.Attrs) || time.Since(e.copy.current) >= r.Staleness {
		return nil
	}
	found := e.use()
	if time.Since(found.current) > r.Staleness/2 {
		c.loadWhenDue(e, r.Staleness, true)
	}
	return found
}

func (e *entry) serves(attrs []int) bool { return e.copy != nil && e.copy.Positions(attrs) != nil }

func (e *entry) hit() { e.hits, e.lastUsed, e.loading.pause = e.hits+1, time.Now(), 0 }

func (e *entry) use() *Copy {
	e.hit()
	e.copy.holders++
	return e.copy
}

func (e *entry) explainMiss(r Request, version string) string {
	for _, attr := range r.Attrs {
		if e.followed != nil && e.followed.Missing(attr) != nil {
			return e.followed.Missing(attr).Error()
		}
	}
	switch {
	case version == "" && r.Staleness == 0:
		return "a copy of this relation cannot be shown to be current; set max_staleness"
	case e.serves(r.Attrs) && e.unfollowed != nil:
		return "the shard may have changed since it was loaded, and its log is not followed: " + e.unfollowed.Error()
	case e.serves(r.Attrs):
		return "the shard may have changed since it was loaded"
	case e.load != nil:
		return "still loading"
	case sqlerr.Is(e.err, sqlerr.OutOfMemory):
		return "it does not fit in memory"
	case e.err != nil:
		return "loading failed: " + e.err.Error()
	}
	return "not loaded"
}
