package worker

import (
	"context"
	"fmt"
	"slices"

	"starcast/cluster"
	"starcast/federation/catalog"
	"starcast/federation/plan"
	"starcast/internal/sqlerr"
)

// Peers reload their configuration one after another, so for a while one name
// may mean different upstreams on two of them. A worker therefore takes on a
// table only if its source has the layout that the coordinator planned for, and
// then keeps that table until the statement ends.

// checkLayout declines a table whose source this peer has configured differently.
func (w *Worker) checkLayout(current *catalog.Catalog, ref plan.TableRef) error {
	if source := current.Source(ref.Source); source != nil && source.Layout == ref.Layout {
		return nil
	}
	return sqlerr.New(sqlerr.ConnectionFailure, "%w", &cluster.UnreachableError{
		Peer: w.Node.Name(), Reason: fmt.Sprintf("it has another configuration of source %q", ref.Source), Declined: true,
	})
}

// pin keeps the tables of a lease for the statement's tasks.
func (w *Worker) pin(id string, tables []*catalog.Table) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.statements[id]; s != nil {
		s.tables = append(s.tables, tables...)
	}
}

// table returns a table as the statement's lease found it.
func (r *run) table(ctx context.Context, ref plan.TableRef) (*catalog.Table, error) {
	r.Worker.mu.Lock()
	pinned := r.statement.tables
	r.Worker.mu.Unlock()
	if i := slices.IndexFunc(pinned, func(t *catalog.Table) bool { return plan.RefTo(t) == ref }); i >= 0 {
		return pinned[i], nil
	}
	return r.Resolve(ctx, ref)
}

// Uses reports whether a statement or a transaction still reads from a shard.
func (w *Worker) Uses(shard *catalog.Shard) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.snapshots {
		if s.shard == shard.Shard {
			return true
		}
	}
	return false
}
