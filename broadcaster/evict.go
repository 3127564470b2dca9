package broadcaster

import (
	"cmp"
	"slices"

	"starcast/internal/memory"
)

// Evict frees tables that are not in use, least recently used first, until it
// has freed the given bytes or none is left. It returns the bytes freed, not
// counting derived values, whose memory their builders account for.
func (b *Broadcaster) Evict(bytes int64) (freed int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.idle() {
		if freed >= bytes {
			break
		}
		freed += b.remove(e)
	}
	for k := range b.early {
		if freed >= bytes {
			break
		}
		freed += b.forgetEarly(k)
	}
	return freed
}

// Drop frees every version of a table on this peer, each that is pinned as soon
// as it is released. It returns the number of versions.
func (b *Broadcaster) Drop(name string) (versions int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.entries {
		if e.name == name {
			versions++
			b.drop(e)
		}
	}
	return versions
}

// reserve grows an account, at the cost of idle tables if it must.
func (b *Broadcaster) reserve(account *memory.Account, bytes int64) error {
	if account.Grow(bytes) == nil {
		return nil
	}
	b.Evict(bytes)
	return account.Grow(bytes)
}

// The methods below need b.mu.

// drop frees an entry as soon as it has no pin.
func (b *Broadcaster) drop(e *entry) {
	if e.dropped = true; e.pins == 0 {
		b.remove(e)
	}
}

// idle returns the entries without a pin, least recently used first.
func (b *Broadcaster) idle() (idle []*entry) {
	for _, e := range b.entries {
		if e.pins == 0 {
			idle = append(idle, e)
		}
	}
	slices.SortFunc(idle, func(x, y *entry) int { return cmp.Compare(x.released, y.released) })
	return idle
}

// unpin takes a pin off an entry, and keeps the idle ones within their limits.
func (b *Broadcaster) unpin(e *entry) {
	if e.pins--; e.pins > 0 {
		return
	}
	b.clock++
	e.released = b.clock
	if !e.loaded || e.dropped || b.ctx.Err() != nil || e.footprint() > b.options.Retain {
		b.remove(e)
		return
	}
	if e.isLocal() && len(e.labels) == 0 {
		e.closeDerived()
	}
	var tables int
	var bytes int64
	for _, e := range b.entries {
		if e.pins == 0 {
			tables, bytes = tables+1, bytes+e.footprint()
		}
	}
	for tables > maxIdleTables || bytes > b.options.Retain {
		oldest := e
		for _, other := range b.entries {
			if other.pins == 0 && other.released < oldest.released {
				oldest = other
			}
		}
		tables, bytes = tables-1, bytes-oldest.footprint()
		b.remove(oldest)
	}
}

// footprint estimates the memory that an entry keeps, taking each derived value
// to be as large as the rows.
func (e *entry) footprint() int64 { return e.bytes * int64(1+len(e.derived)) }

func (e *entry) closeDerived() {
	for _, d := range e.derived {
		if d.value != nil {
			d.value.Close()
		}
	}
	clear(e.derived)
}

func (b *Broadcaster) remove(e *entry) (freed int64) {
	delete(b.entries, e.identity)
	e.closeDerived()
	for _, k := range e.blocks {
		freed += b.unref(k)
	}
	return freed
}
