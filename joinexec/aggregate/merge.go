package aggregate

import (
	"cmp"
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"starcast/internal/sqlerr"
	"starcast/internal/vector"
	"starcast/joinexec/spill"
)

const (
	// firstLevel splits rows in another way than a shuffle among peers did.
	firstLevel = 1
	// fewGroups are merged faster by one goroutine than they can be split. So are
	// any number that an array finds.
	fewGroups = 1 << 16
)

// finish brings the workers' states together, in the cheapest way that will do.
func (g *Grouper) finish(ctx context.Context, emit func(*vector.Batch) error) error {
	var busy []*groups
	total, overflowed, addressed := 0, false, true
	for _, w := range g.workers {
		if w.groups != nil && w.groups.count > 0 {
			busy, total = append(busy, w.groups), total+w.groups.count
			addressed = addressed && w.groups.index != nil && w.groups.index.cells != nil
		}
		overflowed = overflowed || w.overflowed
	}
	inTurn := func(emit func(*vector.Batch) error) error {
		for _, groups := range busy {
			if err := groups.drain(ctx, emit); err != nil {
				return err
			}
		}
		return nil
	}
	switch {
	case overflowed:
	case len(busy) <= 1:
		return inTurn(emit)
	case total <= fewGroups || addressed:
		merger, err := newGroups(g.env, g.merge)
		if err != nil {
			return err
		}
		return g.mergeStates(ctx, merger, inTurn, firstLevel, 0, emit)
	case g.partial:
		return g.drainWorkers(ctx, func(_ int, states *vector.Batch) error { return emit(states) })
	}
	if err := g.drainWorkers(ctx, g.overflow.Add); err != nil {
		return err
	}
	// Where memory has been short, partitions do not compete for it.
	mergers := len(g.workers)
	if g.overflow.Spilled() {
		mergers = 1
	}
	return g.mergePartitions(ctx, g.overflow, firstLevel, mergers, emit)
}

// drainWorkers empties all the workers at once.
func (g *Grouper) drainWorkers(ctx context.Context, emit func(worker int, states *vector.Batch) error) error {
	draining, ctx := errgroup.WithContext(ctx)
	for i, w := range g.workers {
		if w.groups != nil {
			draining.Go(func() error { return w.groups.drain(ctx, func(b *vector.Batch) error { return emit(i, b) }) })
		}
	}
	return draining.Wait()
}

// mergePartitions merges each partition of a level, on so many goroutines.
func (g *Grouper) mergePartitions(ctx context.Context, parts *spill.Partitions, level, mergers int, emit func(*vector.Batch) error) error {
	var next atomic.Int32
	merging, ctx := errgroup.WithContext(ctx)
	for range mergers {
		merging.Go(func() error {
			merger, err := newGroups(g.env, g.merge)
			// Partitions are much alike, so each foretells the next.
			expected := 0
			for p := int(next.Add(1) - 1); p < spill.Fanout && err == nil; p = int(next.Add(1) - 1) {
				drain := func(emit func(*vector.Batch) error) error { return parts.Drain(p, emit) }
				emitted := 0
				err = g.mergeStates(ctx, merger, drain, level+1, expected, func(b *vector.Batch) error {
					emitted = merger.count
					return emit(b)
				})
				expected = emitted
			}
			return err
		})
	}
	return merging.Wait()
}

// mergeStates emits the merger of the states from source, of which it expects
// about so many groups. If they do not fit it splits them at the given level.
func (g *Grouper) mergeStates(ctx context.Context, merger *groups, source func(func(*vector.Batch) error) error,
	level, expected int, emit func(*vector.Batch) error,
) error {
	defer merger.reset()
	overflow, overflowed := spill.NewPartitions(g.env, g.merge.types, len(g.merge.keys), level), false
	defer overflow.Close()
	giveUp := func(states *vector.Batch) error {
		if level >= spill.Levels {
			return sqlerr.New(sqlerr.OutOfMemory, "out of memory").
				WithDetail("There is no room to merge even a few groups.").WithHint("Raise memory_limit.")
		}
		overflowed = true
		return overflow.Add(0, states)
	}
	merger.expected = expected
	err := source(func(states *vector.Batch) error {
		return cmp.Or(ctx.Err(), merger.addOrGiveUp(ctx, states, 1, giveUp))
	})
	switch {
	case err != nil:
		return err
	case !overflowed:
		return merger.drain(ctx, emit)
	}
	if err := merger.drain(ctx, giveUp); err != nil {
		return err
	}
	return g.mergePartitions(ctx, overflow, level, 1, emit)
}
