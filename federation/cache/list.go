package cache

import "time"

// Status describes one part, for starcast.cached_tables.
type Status struct {
	Table, Shard string
	// State is loading, loaded, stale (a query found the shard changed), failed or
	// waiting.
	State string
	// Asked is false for a dimension that is kept because it is small.
	Asked       bool
	Rows, Bytes int64
	// Progress is the share of the rows that a load has read, from 0 to 1.
	Progress float64
	// Current is when the copy was last known to be current.
	Current      time.Time
	Hits, Misses int64
	Error        string
	// Following says that the copy follows the shard's log, which is ahead by Lag.
	// Otherwise Unfollowed says why not, if the source has a publication.
	Following  bool
	Lag        time.Duration
	Unfollowed string
}

// List describes the parts that are in memory or are to be.
func (c *Cache) List() (list []Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		s := Status{Table: e.part.Table.QualifiedName(), Shard: e.part.shard().Name, State: "waiting", Asked: e.asked, Hits: e.hits, Misses: e.misses}
		if e.copy != nil {
			s.State, s.Progress, s.Rows, s.Bytes, s.Current = "loaded", 1, int64(e.copy.Rows.Rows()), e.copy.account.Used(), e.copy.current
			if e.followed == nil && e.seen != e.copy.version && e.lastMiss.After(e.copy.current) {
				s.State = "stale"
			}
		}
		if c.checkFollowed(e); e.followed != nil {
			s.Following, s.Lag = true, e.followed.Lag()
		} else if e.unfollowed != nil {
			s.Unfollowed = e.unfollowed.Error()
		}
		switch {
		case e.load != nil && (e.load.reading.Load() || e.copy == nil && e.load.plain):
			s.State, s.Rows = "loading", e.load.rows.Load()
			s.Progress = min(float64(s.Rows)/max(e.part.described().Rows, 1), 0.99)
		case e.err != nil:
			s.State, s.Error = "failed", e.err.Error()
		case e.copy == nil && !e.asked:
			continue
		}
		list = append(list, s)
	}
	return list
}
