package joinexec

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"starcast/internal/vector"
	"starcast/joinexec/colcache"
)

// Input is the rows that a pipeline reads.
type Input struct {
	stream  func(ctx context.Context, workers int, emit func(worker int, b *vector.Batch) error) error
	table   *colcache.Table
	columns []int
}

// Stream returns an input that lends batches to emit, from up to workers
// goroutines numbered from 0, until it is done, ctx ends or emit fails.
func Stream(produce func(ctx context.Context, workers int, emit func(worker int, b *vector.Batch) error) error) Input {
	return Input{stream: produce}
}

// Batches returns an input of rows in memory.
func Batches(batches []*vector.Batch) Input {
	return Stream(func(ctx context.Context, workers int, emit func(int, *vector.Batch) error) error {
		return handOut(ctx, workers, len(batches), func(worker, i int) error { return emit(worker, batches[i]) })
	})
}

// Cached returns an input of some columns of a cached table.
func Cached(table *colcache.Table, columns []int) Input { return Input{table: table, columns: columns} }

// handOut gives so many morsels to workers as they become free.
func handOut(ctx context.Context, workers, morsels int, do func(worker, morsel int) error) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	work := func(worker int) error {
		for morsel := int(next.Add(1) - 1); morsel < morsels && ctx.Err() == nil; morsel = int(next.Add(1) - 1) {
			if err := do(worker, morsel); err != nil {
				return err
			}
		}
		return context.Cause(ctx)
	}
	if min(workers, morsels) <= 1 {
		return work(0)
	}
	for worker := range min(workers, morsels) {
		group.Go(func() error { return work(worker) })
	}
	return group.Wait()
}
