// Package worker is one peer's share of every statement in the cluster: it holds
// snapshots of the shards that it reads, and runs the tasks that a coordinator
// assigns to it. It is also the coordinator's way to reach any peer's worker,
// its own included. It makes no plans and talks to no client.
package worker

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"starcast/broadcaster"
	"starcast/cluster"
	"starcast/federation/cache"
	"starcast/federation/catalog"
	"starcast/federation/plan"
	"starcast/internal/memory"
	"starcast/internal/sqlerr"
	"starcast/joinexec/eval"
)

// Catalogs gives the peer's view of the federated tables.
type Catalogs interface {
	Current() *catalog.Catalog
	// Refresh reads the named sources again, and returns the catalog with them.
	Refresh(ctx context.Context, sources ...string) (*catalog.Catalog, error)
}

// Options are the parts of a peer that a worker uses.
type Options struct {
	Node        *cluster.Node
	Broadcaster *broadcaster.Broadcaster
	Catalogs    Catalogs
	Cache       *cache.Cache
	Budget      *memory.Budget
	Companion   eval.Companion
	// ByteOrder, Workers and SpillDir are as in eval.Env.
	ByteOrder bool
	Workers   int
	SpillDir  string
}

// Worker is safe for concurrent use.
type Worker struct {
	Options
	// queue is held whole by the statement that has the turn: see Turn.
	queue *semaphore.Weighted

	mu         sync.Mutex
	statements map[string]*statement
	snapshots  map[snapshotKey]*snapshot
}

// New returns a worker that answers other peers from now on.
func New(options Options) *Worker {
	w := &Worker{Options: options, queue: semaphore.NewWeighted(wholeQueue), statements: map[string]*statement{}, snapshots: map[snapshotKey]*snapshot{}}
	w.Node.Handle(holdMethod, w.serveHold)
	w.Node.Handle(runMethod, w.serveRun)
	w.Node.Handle(fetchMethod, w.serveFetch)
	w.Node.Handle(turnMethod, w.serveTurn)
	w.Node.Handle(versionMethod, w.serveVersion)
	return w
}

// Resolve finds a table in this peer's catalog, which may be behind another's.
func (w *Worker) Resolve(ctx context.Context, ref plan.TableRef) (*catalog.Table, error) {
	current := w.Catalogs.Current()
	if err := w.checkLayout(current, ref); err != nil {
		return nil, err
	}
	table := current.Table(ref.Source, ref.Name)
	if table == nil || table.Signature != ref.Signature || table.Err != nil {
		refreshed, err := w.Catalogs.Refresh(ctx, ref.Source)
		if err == nil {
			err = w.checkLayout(refreshed, ref)
		}
		if err != nil {
			return nil, err
		}
		table = refreshed.Table(ref.Source, ref.Name)
		if source := refreshed.Source(ref.Source); table == nil && source != nil && source.Err != nil {
			return nil, source.Err
		}
	}
	if table != nil && table.Problem != nil {
		return nil, table.Problem
	}
	if table != nil && table.Source.Files && table.Signature != ref.Signature {
		return nil, sqlerr.New(sqlerr.SchemaChanged, "peer %q sees other files for table %q than the statement was planned for", w.Node.Name(), table.QualifiedName()).
			WithHint("Wait until the files stop changing, and give every peer the same files or none.")
	}
	if table == nil || table.Signature != ref.Signature {
		return nil, sqlerr.New(sqlerr.SchemaChanged, "table \"%s.%s\" changed during the statement", ref.Source, ref.Name)
	}
	return table, table.Err
}

// pollInterval is how often a wait for statements to end looks again.
const pollInterval = 20 * time.Millisecond

// Drain waits until the peer holds nothing for any statement, or ctx ends.
func (w *Worker) Drain(ctx context.Context) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		w.mu.Lock()
		idle := len(w.statements)+len(w.snapshots) == 0
		w.mu.Unlock()
		if idle {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
