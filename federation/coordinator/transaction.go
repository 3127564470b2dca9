package coordinator

import (
	"context"
	"sync"

	"starcast/federation/worker"
)

// Transaction holds the upstream snapshots of a REPEATABLE READ transaction: one
// for each database, from the first statement that reads it. The zero value is
// ready for use.
type Transaction struct {
	mu        sync.Mutex
	id        string
	placement placement
	releases  map[string]func()
	// open has the results that are not closed yet.
	open []*openResult
}

func (t *Transaction) scope() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.id == "" {
		t.id, t.releases = newID(), map[string]func(){}
	}
	return t.id
}

// placed returns the placement that all the transaction's statements add to.
func (t *Transaction) placed(first placement) placement {
	if t.placement.readers == nil {
		t.placement = first
	}
	return t.placement
}

// keep extends a statement's lease on a snapshot to the transaction's end.
func (t *Transaction) keep(ctx context.Context, w *worker.Worker, peer, database string, lease worker.Lease) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.releases[database] != nil {
		return nil
	}
	lease.Statement = ""
	release, err := w.Hold(ctx, peer, &lease)
	if err == nil {
		t.releases[database] = release
	}
	return err
}

// has reports whether an earlier statement took the snapshot of a database.
func (t *Transaction) has(database string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.releases[database] != nil
}

func (t *Transaction) holdsAny() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.releases) > 0
}

// Close gives back the snapshots on all peers.
func (t *Transaction) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, release := range t.releases {
		release()
	}
	t.id, t.placement, t.releases = "", placement{}, nil
}
