package cache

import (
	"errors"
	"testing"
	"time"
)

const changed = "the shard may have changed since it was loaded"

func TestQueriesDoNotWaitForALoad(t *testing.T) {
	withRig(t, false, func(r rig) {
		r.shard.scanTime = time.Minute
		r.Keep(r.part)
		began := time.Now()
		if r.expect(r.now(), "still loading"); time.Since(began) > 0 || r.List()[0].State != "loading" {
			r.Errorf("after %s the cache has %+v", time.Since(began), r.List())
		}
		r.pass(time.Minute)
		r.expect(r.now(), "")
	})
}

func TestACopyServesOnlyItsOwnVersion(t *testing.T) {
	withRig(t, false, func(r rig) {
		r.load()
		before := r.now()
		r.shard.commit()
		r.pass(time.Millisecond)
		if r.expect(r.now(), changed); r.List()[0].State != "stale" {
			r.Errorf("the cache has %+v", r.List())
		}
		r.load()
		r.expect(r.now(), "")
		r.expect(before, changed)
	})
}

func TestLoadsBackOffWhileTheShardIsBusy(t *testing.T) {
	withRig(t, false, func(r rig) {
		r.load()
		for range 3600 {
			r.shard.commit()
			r.expect(r.now(), changed)
			r.pass(time.Second)
		}
		if scans := r.shard.scanCount(); scans < 12 || scans > 24 {
			r.Errorf("%d loads in an hour, want one in five minutes after the first few", scans)
		}
		r.pass(maxPause)
		r.get(r.now(), 0)
		r.pass(time.Second)
		r.expect(r.now(), "")
	})
}

func TestADimensionIsLoadedOnceItsShardIsStill(t *testing.T) {
	withRig(t, false, func(r rig) {
		for range 5 {
			r.shard.commit()
			r.expect(r.now(), "not loaded")
			r.pass(time.Second)
		}
		r.expect(r.now(), "not loaded")
		r.pass(time.Second)
		if r.expect(r.now(), ""); r.shard.scanCount() != 1 || r.List()[0].Asked {
			r.Errorf("after %d loads the cache has %+v", r.shard.scanCount(), r.List())
		}
	})
}

func TestACopyIsRenewedBeforeItIsTooOld(t *testing.T) {
	for _, publishes := range []bool{false, true} {
		withRig(t, publishes, func(r rig) {
			const allowed = 10 // seconds, and so commits
			r.part.Table.MaxStaleness = allowed * time.Second
			r.load()
			for range 100 {
				r.shard.commit()
				r.Keep(r.part)
				r.pass(time.Second)
				if rows, miss := r.get(r.now(), r.part.Table.MaxStaleness); len(rows) < len(r.now().rows())-allowed || miss != "" {
					r.Fatalf("got %d of %d rows, and miss %q", len(rows), len(r.now().rows()), miss)
				}
			}
			if scans := r.shard.scanCount(); scans > 21 || publishes && scans > 1 {
				r.Errorf("%d loads", scans)
			}
		})
	}
}

func TestLoadingResumesSoonAfterAnOutage(t *testing.T) {
	for _, publishes := range []bool{false, true} {
		withRig(t, publishes, func(r rig) {
			keep := func(d time.Duration) {
				for range d / time.Second {
					r.Keep(r.part)
					r.pass(time.Second)
				}
			}
			r.shard.down = errors.New("it is down")
			keep(10 * time.Minute)
			if s := r.List()[0]; s.State != "failed" || s.Error != "it is down" {
				r.Errorf("the cache has %+v", s)
			}
			r.shard.with(func() { r.shard.down = nil })
			keep(time.Minute)
			if s := r.List()[0]; s.State != "loaded" || s.Following != publishes {
				r.Errorf("the cache has %+v", s)
			}
		})
	}
}

func TestMemoryGoesToQueriesFirst(t *testing.T) {
	for _, publishes := range []bool{false, true} {
		withRig(t, publishes, func(r rig) {
			r.load()
			held, _, _ := r.Get(r.Context(), Request{Part: r.part, Attrs: []int{0}, Staleness: time.Hour})
			if freed := r.Evict(1); freed != 0 {
				r.Errorf("%d bytes of a copy in use were freed", freed)
			}
			held.Release()
			if used := r.budget.Used(); used == 0 || r.Evict(1) != used || r.budget.Used() != 0 {
				r.Errorf("%d of %d bytes are left", r.budget.Used(), used)
			}

			query := r.budget.Open()
			defer query.Close()
			if err := query.Grow(r.budget.Limit() * 9 / 10); err != nil || r.Load(r.Context(), r.part) == nil {
				r.Fatal("a load took the last of the budget", err)
			}
			r.expect(r.now(), "it does not fit in memory")
		})
	}
}
