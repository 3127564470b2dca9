// Package aggregate groups rows and computes their aggregates, within a memory
// budget.
//
// Each worker groups its own rows. The state of an aggregate is the same as its
// result, so whenever states must meet, be they of different workers or back
// from disk, they are emitted as ordinary batches and grouped again: counts are
// summed, and so on. Where there are many, they are first split by the hash of
// their keys, and each partition is merged by itself.
package aggregate

import (
	"context"

	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
	"starcast/joinexec/spill"
)

const (
	// trialGroups is when a worker judges whether its groups are worth keeping.
	// Its table has by then outgrown the core's cache.
	trialGroups = 1 << 17
	// They are not if fewer than one row in rareRepeats belongs to a group of an
	// earlier batch. Either equal keys arrive together, or there are more than
	// six million keys.
	rareRepeats = 50
	// The worker then gives up its groups whenever it has hastyGroups, which fit
	// the cache, or does not group at all if that would remove few rows.
	hastyGroups = 1 << 14
	// hasteFactor is how many rows are treated so, for each row of the trial.
	hasteFactor = 32
)

// Grouper is one run of a grouping.
type Grouper struct {
	env          *eval.Env
	first, merge *plan
	output       []int // the emitted columns, among the plans' types
	partial      bool

	workers []worker
	// overflow has the groups that the workers of a final grouping gave up.
	overflow *spill.Partitions
}

type worker struct {
	groups     *groups // nil until there are rows
	hasty      int     // rows to come before the next trial begins
	passing    bool    // those rows are passed on ungrouped
	overflowed bool
}

// New returns a grouper that emits the keys and then aggs. With no keys it emits
// one row, even for no input. If partial, it may emit a group more than once.
// The caller must Finish or Close it.
func New(env *eval.Env, keys []expr.Assignment, aggs []expr.Aggregate, partial bool) (*Grouper, error) {
	first, merge, output, err := newPlans(keys, aggs)
	if err != nil {
		return nil, err
	}
	g := &Grouper{
		env: env, first: first, merge: merge, output: output, partial: partial,
		workers:  make([]worker, max(env.Workers, 1)),
		overflow: spill.NewPartitions(env, first.types, len(keys), firstLevel),
	}
	g.workers[0].groups, err = newGroups(env, first)
	return g, err
}

// Columns returns the columns that Add takes.
func (g *Grouper) Columns() []expr.Column { return g.first.input }

// Add takes in a batch. Different workers may call it at the same time. Only a
// partial grouper calls emit, and it does so on the caller's goroutine.
func (g *Grouper) Add(ctx context.Context, worker int, b *vector.Batch, emit func(*vector.Batch) error) (err error) {
	if b.Rows == 0 {
		return nil
	}
	w := &g.workers[worker]
	if w.groups == nil {
		if w.groups, err = newGroups(g.env, g.first); err != nil {
			return err
		}
	}
	giveUp := func(states *vector.Batch) error {
		if g.partial {
			return emit(g.project(states))
		}
		w.overflowed = true
		return g.overflow.Add(worker, states)
	}
	groups, hasty := w.groups, w.hasty > 0
	if hasty {
		w.hasty -= b.Rows
	}
	if hasty && w.passing {
		return groups.pass(ctx, b, giveUp)
	}
	before := groups.count
	if hasty {
		groups.expected = hastyGroups
	}
	if err := groups.addOrGiveUp(ctx, b, len(g.workers), giveUp); err != nil {
		return err
	}
	if hasty && groups.count+b.Rows > hastyGroups {
		return groups.drain(ctx, giveUp)
	}
	// The only worker of a final grouping has no merge to leave the work to.
	merged := g.partial || len(g.workers) > 1 || w.overflowed
	if merged && groups.index != nil && groups.index.cells == nil && before < trialGroups && groups.count >= trialGroups && countBelow(groups.ids, before)*rareRepeats < b.Rows {
		w.hasty, w.passing = hasteFactor*groups.rows, 4*groups.rows < 5*groups.count
		return groups.drain(ctx, giveUp)
	}
	return nil
}

func countBelow(ids []uint32, limit int) (n int) {
	for _, id := range ids {
		n += bit(int(id) < limit)
	}
	return n
}

// addOrGiveUp takes in b, and hands all groups to giveUp if memory is short. So
// many others like g are thought to be running.
func (g *groups) addOrGiveUp(ctx context.Context, b *vector.Batch, sharers int, giveUp func(*vector.Batch) error) error {
	added, err := g.add(ctx, b)
	switch {
	case err != nil:
		return err
	case len(g.plan.keys) == 0:
		return g.charge()
	case added && g.charge() == nil && (g.count <= vector.BatchSize || !spill.Crowded(g.env.Memory, g.size()*int64(sharers))):
		return nil
	}
	if err := g.drain(ctx, giveUp); err != nil || added {
		return err
	}
	return g.pass(ctx, b, giveUp)
}

// project picks the emitted columns from a batch of states.
func (g *Grouper) project(states *vector.Batch) *vector.Batch {
	b := &vector.Batch{Rows: states.Rows, Columns: make([]*vector.Vector, len(g.output))}
	for i, column := range g.output {
		b.Columns[i] = states.Columns[column]
	}
	return b
}

// Finish emits the groups, after the last Add, and closes the grouper. It may call
// emit from several goroutines at once.
func (g *Grouper) Finish(ctx context.Context, emit func(*vector.Batch) error) error {
	defer g.Close()
	return g.finish(ctx, func(states *vector.Batch) error { return emit(g.project(states)) })
}

// Close frees the grouper's memory and files. It may be called more than once.
func (g *Grouper) Close() {
	for _, w := range g.workers {
		if w.groups != nil {
			w.groups.reset()
		}
	}
	clear(g.workers)
	g.overflow.Close()
}
