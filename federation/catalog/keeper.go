package catalog

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"starcast/federation/source"
	"starcast/internal/sqlerr"
)

// Options tune a Keeper.
type Options struct {
	// Collation, unless zero, overrides the sources' default collation.
	Collation source.Collation
	// Timeout bounds the description of one shard, and again the search of one
	// source for copied tables. Zero means 15 seconds.
	Timeout time.Duration
}

// Keeper keeps the catalog current. It is safe for concurrent use.
type Keeper struct {
	timeout time.Duration
	current atomic.Pointer[Catalog]
	// life bounds the runs, which belong to no one caller.
	life context.Context
	end  context.CancelFunc
	runs sync.WaitGroup

	mu       sync.Mutex
	watchers []*watcher
	// collation is zero until the first Refresh returns, unless configured.
	collation source.Collation
	// shape counts the catalogs that differed in what shadow tables show.
	shape int
}

// watcher follows one source. Its fields are guarded by Keeper.mu.
type watcher struct {
	spec    *Source
	survey  *survey
	running bool
	// next closes when a run that has not begun yet is published.
	next chan struct{}
}

// NewKeeper returns a keeper whose catalog has the sources and no tables yet.
// Of each source it reads Name, Layout, Shards, SQL, Files, Local and Options. The shards stay
// the caller's to close.
func NewKeeper(sources []*Source, options Options) *Keeper {
	k := &Keeper{timeout: cmp.Or(options.Timeout, 15*time.Second), collation: options.Collation}
	k.life, k.end = context.WithCancel(context.Background())
	k.Replace(sources)
	return k
}

// Current returns the latest catalog.
func (k *Keeper) Current() *Catalog { return k.current.Load() }

// Replace changes the list of sources. A source with the same *Shard values as
// before keeps its tables; any other has none until it is refreshed.
func (k *Keeper) Replace(sources []*Source) {
	k.mu.Lock()
	defer k.mu.Unlock()
	watchers := make([]*watcher, len(sources))
	for i, spec := range sources {
		watchers[i] = &watcher{spec: spec, survey: newSurvey(spec)}
		for _, old := range k.watchers {
			if slices.Equal(old.spec.Shards, spec.Shards) {
				watchers[i].survey = old.survey
			}
		}
	}
	k.watchers = watchers
	k.publish()
}

// Refresh describes the named sources anew, or all if none is named, and sees
// every change made before the call. Concurrent calls share the work. If ctx
// ends first, it returns what is known by then and the work goes on.
//
// changed reports whether what shadow tables show changed during the call.
// Estimates are renewed either way.
func (k *Keeper) Refresh(ctx context.Context, names ...string) (c *Catalog, changed bool) {
	k.mu.Lock()
	before := k.shape
	var waits []chan struct{}
	for _, w := range k.watchers {
		if k.life.Err() == nil && (len(names) == 0 || slices.Contains(names, w.spec.Name)) {
			waits = append(waits, k.request(w))
		}
	}
	k.mu.Unlock()

	for _, done := range waits {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	c = k.Current()
	k.collation = c.Collation
	return c, k.shape != before
}

// Close stops the work in progress.
func (k *Keeper) Close() {
	k.mu.Lock()
	k.end()
	k.mu.Unlock()
	k.runs.Wait()
}

// request asks for a run that begins after now. The caller holds k.mu.
func (k *Keeper) request(w *watcher) chan struct{} {
	if w.next == nil {
		w.next = make(chan struct{})
	}
	if !w.running {
		w.running = true
		k.runs.Go(func() { k.serve(w) })
	}
	return w.next
}

// serve surveys a source for as long as somebody waits for it.
func (k *Keeper) serve(w *watcher) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for w.next != nil {
		done, last := w.next, w.survey
		w.next = nil
		k.mu.Unlock()
		next := last.repeat(k.life, w.spec, k.timeout)
		k.mu.Lock()
		w.survey = next
		k.publish()
		close(done)
	}
	w.running = false
}

// publish makes a catalog of the latest surveys. The caller holds k.mu.
func (k *Keeper) publish() {
	c := &Catalog{Collation: k.collation}
	if c.Collation == (source.Collation{}) {
		c.Collation = defaultCollation(k.watchers)
	}
	var names namespace
	for _, w := range k.watchers {
		c.Sources = append(c.Sources, mergeSource(w.spec, w.survey, &names, c.Collation))
	}
	c.Types, c.Collations = names.types, names.collations
	if old := k.current.Swap(c); old == nil || !old.SameShape(c) {
		k.shape++
	}
}

// survey is what a source's shards said when last asked. It never changes.
type survey struct {
	// schemas has each shard's latest description, or nil if it never gave one.
	schemas []*source.Schema
	// errs has, for each shard, why the latest attempt failed.
	errs []error
	// samples has one entry a shard for each table that might be a copy.
	samples map[string][]sample
}

func newSurvey(spec *Source) *survey {
	s := &survey{schemas: make([]*source.Schema, len(spec.Shards)), errs: make([]error, len(spec.Shards))}
	for i, shard := range spec.Shards {
		s.errs[i] = sqlerr.New(sqlerr.CannotConnectNow, "shard %q has not been described yet", shard.Name)
	}
	return s
}

// repeat asks all shards at once, and keeps the old answer of any that fails.
func (last *survey) repeat(ctx context.Context, spec *Source, timeout time.Duration) *survey {
	s := &survey{schemas: slices.Clone(last.schemas), errs: make([]error, len(spec.Shards))}
	var shards sync.WaitGroup
	for i, shard := range spec.Shards {
		shards.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			switch schema, err := shard.Describe(ctx); {
			case err == nil:
				s.schemas[i] = schema
			case ctx.Err() != nil:
				s.errs[i] = sqlerr.New(sqlerr.ConnectionFailure, "shard %q did not list its tables within %s", shard.Name, timeout).
					WithHint("Check that %s is running and can be reached.", shard.Address)
			default:
				s.errs[i] = err
			}
		})
	}
	shards.Wait()

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s.takeSamples(ctx, spec, last.samples)
	return s
}
