package coordinator

import (
	"context"
	"slices"

	"starcast/federation/catalog"
	"starcast/internal/vector"
	"starcast/joinexec/spill"
)

// A transaction's snapshot of a database lives on one connection. A scan whose
// client has stopped fetching keeps that connection, and the client's next statement
// would wait for it for ever. So the rest of such a result goes to disk first.

// openResult is the rows of a statement in a Transaction.
type openResult struct {
	*rows
	transaction *Transaction

	// The rows that were set aside come first: loaded, then the segments of file.
	loaded   []*vector.Batch
	segments []spill.Segment
	file     *spill.File
	// ended, unless nil, is what follows them: io.EOF or a failure.
	ended error
}

// track makes a result known to the transaction's later statements.
func (t *Transaction) track(r *rows) *openResult {
	t.mu.Lock()
	defer t.mu.Unlock()
	result := &openResult{rows: r, transaction: t}
	t.open = append(t.open, result)
	return result
}

// makeWay sets aside the results that may be using a connection which a read of
// the tables needs. It fails only if ctx ends.
func (t *Transaction) makeWay(ctx context.Context, tables []*catalog.Table) error {
	t.mu.Lock()
	open := slices.Clone(t.open)
	t.mu.Unlock()
	for _, r := range open {
		if slices.ContainsFunc(tables, r.sharesConnection) {
			if err := r.setAside(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *openResult) sharesConnection(table *catalog.Table) bool {
	return !table.Source.Local && !table.Source.Files &&
		slices.ContainsFunc(table.Source.Shards, func(s *catalog.Shard) bool { return r.x.leases.databases[s.Database()] != nil })
}

func (r *openResult) setAside(ctx context.Context) error {
	for r.ended == nil {
		b, err := r.rows.Next(ctx)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err == nil {
			err = r.store(b)
		}
		if r.ended = err; err != nil {
			r.rows.Close()
		}
	}
	return nil
}

func (r *openResult) store(b *vector.Batch) (err error) {
	if r.file == nil {
		if r.file, err = spill.Create(r.x.Worker.SpillDir); err != nil {
			return err
		}
	}
	segment, err := r.file.Write(b)
	if err == nil {
		r.segments = append(r.segments, segment)
	}
	return err
}

func (r *openResult) Next(ctx context.Context) (b *vector.Batch, err error) {
	for len(r.loaded) == 0 && len(r.segments) > 0 {
		if r.loaded, err = r.file.Read(r.segments[0]); err != nil {
			return nil, err
		}
		r.segments = r.segments[1:]
	}
	switch {
	case len(r.loaded) > 0:
		b, r.loaded = r.loaded[0], r.loaded[1:]
		return b, nil
	case r.ended != nil:
		return nil, r.ended
	}
	if b, err = r.rows.Next(ctx); err != nil {
		return nil, err
	}
	// The session may still be reading it when the rest are set aside.
	return b.Clone(), nil
}

func (r *openResult) Close() {
	r.rows.Close()
	r.file.Close()
	t := r.transaction
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open = slices.DeleteFunc(t.open, func(other *openResult) bool { return other == r })
}
