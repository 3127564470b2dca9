package coordinator

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"starcast/federation/plan"
	"starcast/federation/worker"
	"starcast/internal/stack"
	"starcast/internal/vector"
	"starcast/joinexec"
	"starcast/joinexec/expr"
)

// orderedRows is the most rows of a computed table that are read by one worker,
// and so in their order.
const orderedRows = 1 << 16

// runStages prepares the stages and emits their rows, never concurrently.
func (x *execution) runStages(ctx context.Context, stages []*plan.Stage, emit worker.Emit) error {
	if err := x.prepareAll(ctx, stages); err != nil {
		return err
	}
	return x.streamAll(ctx, stages, worker.InTurn(emit))
}

// inParallel calls f for each item at once, and returns the first failure.
func inParallel[T any](ctx context.Context, items []T, f func(context.Context, T) error) error {
	if len(items) == 1 {
		return f(ctx, items[0])
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, item := range items {
		group.Go(func() error {
			stack.Reserve()
			return f(ctx, item)
		})
	}
	return group.Wait()
}

// prepareAll computes all that the stages need before their first row can flow:
// broadcasts, exchanges, and what the companion contributes.
func (x *execution) prepareAll(ctx context.Context, stages []*plan.Stage) error {
	x.survey(stages)
	return inParallel(ctx, stages, x.prepare)
}

// survey starts the snapshots if a stage scans, and notes who probes each broadcast.
func (x *execution) survey(stages []*plan.Stage) {
	plan.Walk(stages, func(stage *plan.Stage) {
		var peers []string
		switch {
		case stage.Scan != nil:
			x.takeSnapshots()
			x.noteReader(stage)
			peers = slices.Collect(maps.Keys(x.scanners(stage.Scan)))
		case stage.Exchange != nil:
			peers = x.peers()
		}
		x.mu.Lock()
		defer x.mu.Unlock()
		for _, build := range stage.Builds {
			for _, peer := range peers {
				if b := build.Broadcast; b != nil && peer != x.self() && !slices.Contains(x.audience[b], peer) {
					x.audience[b] = append(x.audience[b], peer)
				}
			}
		}
	})
}

func (x *execution) prepare(ctx context.Context, stage *plan.Stage) error {
	steps := []func(context.Context) error{func(ctx context.Context) (err error) {
		switch {
		case stage.Exchange != nil:
			_, err = x.fill(ctx, stage.Exchange)
		case stage.Companion != nil, stage.Shared != nil:
			_, err = x.table(ctx, stage)
		default:
			err = inParallel(ctx, stage.Gather, x.prepare)
		}
		return err
	}}
	for _, build := range stage.Builds {
		steps = append(steps, func(ctx context.Context) error {
			_, err := x.buildSource(ctx, build)
			return err
		})
	}
	return inParallel(ctx, steps, func(ctx context.Context, step func(context.Context) error) error { return step(ctx) })
}

func (x *execution) buildSource(ctx context.Context, build *plan.Build) (worker.BuildSource, error) {
	if build.Broadcast == nil {
		holdings, err := x.fill(ctx, build.Exchange)
		return worker.BuildSource{Exchange: build.Exchange.ID, Holdings: holdings}, err
	}
	table, err := x.spread(ctx, build.Broadcast)
	if err != nil {
		return worker.BuildSource{}, err
	}
	return worker.BuildSource{Broadcast: &table.Announcement, Timeout: x.timeLeft(build.Broadcast)}, nil
}

// tableKey is one source of rows that are computed ahead.
type tableKey struct {
	shared    *plan.Shared
	companion *plan.Companion
}

// table returns the rows of a stage's source, if they are computed ahead.
func (x *execution) table(ctx context.Context, stage *plan.Stage) ([]*vector.Batch, error) {
	if stage.Values != nil {
		return []*vector.Batch{stage.Values}, nil
	}
	return x.tables.get(tableKey{stage.Shared, stage.Companion}, func() (batches []*vector.Batch, err error) {
		keep := func(b *vector.Batch) error {
			batches = append(batches, b.Clone())
			return x.env.Memory.Grow(b.FlatSize())
		}
		if stage.Shared != nil {
			err = x.runStages(ctx, stage.Shared.Stages, keep)
			return batches, err
		}
		sql, err := x.companionSQL(ctx, stage.Companion, nil)
		if err == nil {
			err = x.ask(sql, expr.Types(stage.Companion.Output), keep)
		}
		return batches, err
	})
}

// streamAll emits the rows of prepared stages, from many goroutines.
func (x *execution) streamAll(ctx context.Context, stages []*plan.Stage, emit worker.Emit) error {
	stream := func(ctx context.Context, stage *plan.Stage) error {
		_, err := x.stream(ctx, stage, nil, emit)
		return err
	}
	if !slices.ContainsFunc(stages, func(stage *plan.Stage) bool { return stage.Whole }) {
		return inParallel(ctx, stages, stream)
	}
	// People count on a UNION ALL to keep a heading, a total or a sorted part in its place.
	for _, stage := range stages {
		if err := stream(ctx, stage); err != nil {
			return err
		}
	}
	return nil
}

// stream runs the tasks of a prepared stage. Their rows go into sink if that is
// set, and otherwise to emit, from many goroutines.
func (x *execution) stream(ctx context.Context, stage *plan.Stage, sink *plan.Exchange, emit worker.Emit) ([]*plan.Report, error) {
	common := worker.Assignment{Statement: x.id, Fragment: &stage.Fragment, Sink: sink}
	for _, build := range stage.Builds {
		source, err := x.buildSource(ctx, build)
		if err != nil {
			return nil, err
		}
		common.Builds = append(common.Builds, source)
	}
	jobs, err := x.assign(ctx, stage, common)
	if err != nil {
		return nil, err
	}
	err = inParallel(ctx, jobs, func(ctx context.Context, j job) error {
		if x.streaming && stage.Scan != nil {
			return x.scanSomewhere(ctx, stage, j, emit)
		}
		return x.dispatch(ctx, stage, j, emit)
	})
	if err == nil && !stage.Whole {
		err = x.streamRemainders(ctx, stage, common, emit)
	}
	return x.reports(stage), err
}

// job is an assignment, and the peer that is to carry it out.
type job struct {
	peer string
	worker.Assignment
}

// assign shares out a stage's tasks.
func (x *execution) assign(ctx context.Context, stage *plan.Stage, common worker.Assignment) (jobs []job, err error) {
	switch {
	case stage.Scan != nil:
		for peer, shards := range x.scanners(stage.Scan) {
			together := len(shards)
			if x.streaming && !holdsBack(stage) {
				// Apart, a shard can start again after another's rows have gone out.
				together = 1
			}
			for common.Shards = range slices.Chunk(shards, together) {
				common.Beside = len(shards) - together
				jobs = append(jobs, job{peer, common})
			}
		}
		return jobs, nil
	case stage.Exchange != nil:
		holdings, err := x.fill(ctx, stage.Exchange)
		if err != nil {
			return nil, err
		}
		for peer, partitions := range deal(holdings, common.Builds, stage, x.peers()) {
			common.Source, common.Partitions = stage.Exchange.ID, partitions
			jobs = append(jobs, job{peer, common})
		}
		return jobs, nil
	case stage.Gather != nil:
		common.Input = new(worker.Merge(func(ctx context.Context, emit worker.Emit) error { return x.streamAll(ctx, stage.Gather, emit) }))
	default:
		batches, err := x.table(ctx, stage)
		if err != nil {
			return nil, err
		}
		common.Input = new(inputOf(batches, stage.Shared != nil && stage.Shared.Ordered))
	}
	return []job{{x.self(), common}}, nil
}

// holdsBack reports whether a stage's tasks read all their rows before they emit.
func holdsBack(stage *plan.Stage) bool {
	return slices.ContainsFunc(stage.Pipelines, func(p *joinexec.Pipeline) bool { return p.Group != nil || p.Sort != nil })
}

func inputOf(batches []*vector.Batch, ordered bool) joinexec.Input {
	rows := 0
	for _, b := range batches {
		rows += b.Rows
	}
	if rows > orderedRows && !ordered {
		return joinexec.Batches(batches)
	}
	return worker.Merge(func(_ context.Context, emit worker.Emit) (err error) {
		for _, b := range batches {
			if err == nil && b.Rows > 0 {
				err = emit(b)
			}
		}
		return err
	})
}

// dispatch runs one peer's tasks, once that peer is ready for them.
func (x *execution) dispatch(ctx context.Context, stage *plan.Stage, j job, emit worker.Emit) error {
	for _, shard := range j.Shards {
		if err := x.leaseOn(stage.Scan, shard).wait(ctx); err != nil {
			return err
		}
	}
	if j.Partitions != nil {
		if err := x.enlist(j.peer); err != nil {
			return err
		}
	}
	began := time.Since(x.query.Began)
	report, err := x.Worker.Run(ctx, j.peer, &j.Assignment, emit)
	if err != nil {
		return x.blame(j.peer, err)
	}
	report.Began = began
	x.mu.Lock()
	defer x.mu.Unlock()
	x.profile.Stages[stage] = append(x.profile.Stages[stage], report)
	for i, wait := range report.Waits {
		if spread, ok := x.profile.Broadcasts[stage.Builds[i].Broadcast]; ok {
			spread.Wait = max(spread.Wait, wait)
			x.profile.Broadcasts[stage.Builds[i].Broadcast] = spread
		}
	}
	return nil
}

func (x *execution) reports(stage *plan.Stage) []*plan.Report {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.profile.Stages[stage]
}

// streamRemainders completes the joins that preserve a broadcast side. Only now
// is it known which of its rows no task matched; they go through the rest of the
// stage here, once.
func (x *execution) streamRemainders(ctx context.Context, stage *plan.Stage, common worker.Assignment, emit worker.Emit) error {
	for i, pipeline := range stage.Pipelines {
		probe := plan.Tracked(pipeline)
		if probe == nil || stage.Builds[probe.Table].Broadcast == nil {
			continue
		}
		build := stage.Builds[probe.Table]
		table, err := x.spread(ctx, build.Broadcast)
		if err != nil {
			return err
		}
		var all plan.Report
		for _, report := range x.reports(stage) {
			all.Match(probe.Table, report.Matched[probe.Table])
		}
		common.First, common.Input = i+1, new(worker.Merge(func(_ context.Context, emit worker.Emit) error {
			return worker.Remainder(build, table.Batches(), all.Matched[probe.Table], pipeline.Output, emit)
		}))
		if err := x.dispatch(ctx, stage, job{x.self(), common}, emit); err != nil {
			return err
		}
	}
	return nil
}

// foretell asks the owners of cached tables whether they would read from memory.
func (x *execution) foretell() (err error) {
	plan.Walk(slices.Concat(x.plan.InitPlans, x.plan.Top()), func(stage *plan.Stage) {
		if stage.Scan == nil || !stage.Scan.Cached || stage.Scan.Direct == nil {
			return
		}
		x.takeSnapshots()
		for peer, shards := range x.scanners(stage.Scan) {
			if err == nil {
				a := worker.Assignment{Statement: x.id, Fragment: &stage.Fragment, Shards: shards, Foretell: true}
				err = x.dispatch(x.ctx, stage, job{peer, a}, nil)
			}
		}
	})
	return err
}
