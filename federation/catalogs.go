package federation

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"starcast/federation/catalog"
	"starcast/federation/companion"
	"starcast/internal/sqlerr"
)

const (
	// A refresh that a client causes is waited for up to clientWait. One that took
	// longer than cheapRefresh is followed by a pause of restFactor times as long.
	clientWait = 2 * time.Second
	// firstWait is how long a client waits for a source that has never been described.
	firstWait    = 15 * time.Second
	cheapRefresh = 50 * time.Millisecond
	restFactor   = 4
	// retryInterval is how often a source that is down is tried again.
	retryInterval = 2 * time.Second
)

// catalogs keeps the companion's shadow tables in step with the catalog.
type catalogs struct {
	keeper    *catalog.Keeper
	companion *companion.Companion
	log       *slog.Logger

	// mu orders the syncs, and guards the rest.
	mu sync.Mutex
	// problems has the last complaint about each source, so that it is logged once.
	problems map[string]string
	// resting is when clients may next cause a refresh.
	resting time.Time
}

// Current returns the catalog that the shadow tables show.
func (c *catalogs) Current() *catalog.Catalog { return c.companion.Shadows().Catalog }

// Refresh describes the named sources again, or all if none is named.
func (c *catalogs) Refresh(ctx context.Context, sources ...string) (*catalog.Catalog, error) {
	c.keeper.Refresh(ctx, sources...)
	return c.sync(context.WithoutCancel(ctx))
}

// catchUp refreshes the sources that are up, for a client that names an unknown
// table or browses the catalog, and reports whether anything changed.
func (c *catalogs) catchUp(ctx context.Context) bool {
	began, before := time.Now(), c.Current()
	var names []string
	wait := clientWait
	for _, source := range before.Sources {
		first := sqlerr.Is(source.Err, sqlerr.CannotConnectNow)
		if first {
			wait = firstWait
		}
		if first || source.Err == nil {
			names = append(names, source.Name)
		}
	}
	c.mu.Lock()
	resting := began.Before(c.resting)
	c.mu.Unlock()
	if resting && wait == clientWait {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	after, err := c.Refresh(ctx, names...)
	changed := err == nil && !after.SameShape(before)
	if took := time.Since(began); took > cheapRefresh && !changed {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.resting = time.Now().Add(restFactor * took)
	}
	return changed
}

// describe returns an error's message with its detail and its hint.
func describe(err error) string {
	if err == nil {
		return ""
	}
	e := sqlerr.From(err)
	return strings.Join(slices.DeleteFunc([]string{err.Error(), e.Detail, e.Hint}, func(s string) bool { return s == "" }), "; ")
}

func (c *catalogs) sync(ctx context.Context) (*catalog.Catalog, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	current := c.keeper.Current()
	for _, source := range current.Sources {
		problems := append([]error{source.Err}, source.Problems...)
		for _, table := range source.Tables {
			problems = append(problems, table.Err)
		}
		c.report(source.Name, errors.Join(problems...))
	}
	err := c.companion.Sync(ctx, current)
	if err != nil && !errors.Is(err, companion.ErrIncomplete) {
		return nil, err
	}
	c.report("public", err)
	return current, nil
}

// report logs a change in what is wrong with a schema.
func (c *catalogs) report(schema string, err error) {
	problem := describe(err)
	switch {
	case problem == c.problems[schema]:
	case err == nil:
		c.log.Info("schema is in order again", "schema", schema)
	default:
		c.log.Warn("schema cannot be served in full", "schema", schema, "error", problem)
	}
	c.problems[schema] = problem
}

// watch refreshes the catalog every interval, unless that is 0, and sources that
// are down more often, until ctx ends.
func (c *catalogs) watch(ctx context.Context, interval time.Duration) {
	ticker := time.NewTicker(min(retryInterval, cmp.Or(interval, retryInterval)))
	defer ticker.Stop()
	last := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		due := interval > 0 && time.Since(last) >= interval
		var names []string
		for _, source := range c.keeper.Current().Sources {
			if due || source.Err != nil {
				names = append(names, source.Name)
			}
		}
		if due {
			last = time.Now()
		}
		if len(names) == 0 && c.keeper.Current() == c.Current() {
			continue
		}
		if len(names) > 0 {
			c.keeper.Refresh(ctx, names...)
		}
		if _, err := c.sync(ctx); err != nil && ctx.Err() == nil {
			c.log.Warn("cannot update the shadow tables", "error", err)
		}
	}
}
