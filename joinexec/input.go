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
	stream func(ctx context.Context, workers int, emit func(worker int, b *vector.Batch) error) error
	blocks []block
}

// block is a cached block, and where it has each column of the input.
type block struct {
	*colcache.Block
	positions []int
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

// WithCached returns in with some columns of one more cached table. The zero
// Input has no rows.
func (in Input) WithCached(table *colcache.Table, columns []int) Input {
	for _, b := range table.Blocks {
		in.blocks = append(in.blocks, block{b, columns})
	}
	return in
}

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
