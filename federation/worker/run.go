package worker

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"starcast/broadcaster"
	"starcast/federation/plan"
	"starcast/internal/sqlerr"
	"starcast/internal/stack"
	"starcast/internal/vector"
	"starcast/joinexec"
	"starcast/joinexec/expr"
)

// run is an assignment in progress.
type run struct {
	*Worker
	*Assignment
	statement *statement

	// mu lets concurrent tasks take turns at the report.
	mu     sync.Mutex
	report *plan.Report
}

// builds are the tables that a task probes, and the rows that they were made of.
type builds struct {
	tables []*joinexec.Table
	rows   [][]*vector.Batch
}

func (w *Worker) run(ctx context.Context, a *Assignment, emit Emit) (*plan.Report, error) {
	began := time.Now()
	s, leave, err := w.join(a.Statement)
	if err != nil {
		return nil, err
	}
	defer leave()
	r := &run{Worker: w, Assignment: a, statement: s}
	r.report = &plan.Report{Peer: w.Node.Name(), Pipelines: make([]plan.PipelineRows, len(a.Fragment.Pipelines))}
	if a.Foretell {
		return r.report, r.foretell(ctx)
	}
	var sink *exchangeWriter
	if a.Sink != nil {
		sink = s.exchange(a.Sink, expr.Types(a.Fragment.Output())).newWriter()
		emit = InTurn(sink.add)
	}
	if err := r.tasks(ctx, emit); err != nil {
		return nil, err
	}
	if sink != nil {
		r.report.Partitions, r.report.Spilled = sink.rows, sink.spilled
	}
	r.report.Elapsed, r.report.Memory = time.Since(began), s.env.Memory.Peak()
	return r.report, nil
}

func (r *run) tasks(ctx context.Context, emit Emit) error {
	b, release, err := r.buildBroadcasts(ctx)
	defer release()
	switch {
	case err != nil:
		return err
	case r.Input != nil:
		r.report.Tasks = 1
		return r.chain(ctx, r.Fragment.Pipelines, r.First, b, *r.Input, emit)
	case r.Fragment.Scan != nil:
		r.report.Tasks = len(r.Shards)
		return r.scanShards(ctx, b, emit)
	}
	r.report.Tasks = len(r.Partitions)
	for _, partition := range r.Partitions {
		if err := r.runPartition(ctx, partition, b, emit); err != nil {
			return err
		}
	}
	return nil
}

// buildBroadcasts fetches the broadcasts and builds their tables, all at once.
func (r *run) buildBroadcasts(ctx context.Context) (b builds, release func(), err error) {
	b = builds{tables: make([]*joinexec.Table, len(r.Builds)), rows: make([][]*vector.Batch, len(r.Builds))}
	releases := make([]func(), len(r.Builds))
	began := time.Now()
	r.report.Waits = make([]time.Duration, len(r.Builds))
	group, ctx := errgroup.WithContext(ctx)
	for i, source := range r.Builds {
		if source.Broadcast == nil {
			continue
		}
		group.Go(func() error {
			stack.Reserve()
			spread, err := r.receive(ctx, source)
			if err != nil {
				return err
			}
			b.rows[i], releases[i], r.report.Waits[i] = spread.Batches(), spread.Release, time.Since(began)
			b.tables[i], err = r.sharedTable(ctx, spread, r.Fragment.Builds[i].Probe)
			return err
		})
	}
	return b, func() {
		for _, release := range releases {
			if release != nil {
				release()
			}
		}
	}, group.Wait()
}

func (r *run) receive(ctx context.Context, source BuildSource) (*broadcaster.Table, error) {
	a := source.Broadcast
	if source.Timeout > 0 && len(a.Blocks) > 0 && a.Inline == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, source.Timeout, TooSlow(a.Name).
			WithDetail("Its %d rows were within the size limit, but did not reach peer %q in time.", a.Rows, r.Node.Name()))
		defer cancel()
	}
	return r.Broadcaster.Get(ctx, *a)
}

// TooSlow is the error for a broadcast that outlasts its timeout.
func TooSlow(name string) *sqlerr.Error {
	return sqlerr.New(sqlerr.QueryCanceled, "broadcast of %q was too slow", name).
		WithHint("Raise starcast.broadcast_timeout, or look for what slows its source or the network down.")
}

// sharedTable returns the table that all statements probe if they join these rows
// in the same way. It is valid while the rows are pinned.
func (r *run) sharedTable(ctx context.Context, rows *broadcaster.Table, probe *joinexec.Probe) (*joinexec.Table, error) {
	env := r.statement.env
	recipe, err := json.Marshal([]any{probe.Kind, probe.Track, probe.Columns, probe.Keys, env.Settings})
	if err != nil {
		return nil, err
	}
	return broadcaster.Derive(ctx, rows, string(recipe), func() (*joinexec.Table, error) {
		return joinexec.Build(ctx, env, probe, rows.Batches())
	})
}

// chain runs the pipelines from first on, each feeding the next.
func (r *run) chain(ctx context.Context, pipelines []*joinexec.Pipeline, first int, b builds, input joinexec.Input, emit Emit) error {
	last := len(pipelines) - 1
	for i := first; i < last; i++ {
		previous := input
		input = Merge(func(ctx context.Context, next Emit) error { return r.pipeline(ctx, pipelines[i], i, b, previous, next) })
	}
	return r.pipeline(ctx, pipelines[last], last, b, input, emit)
}

func (r *run) pipeline(ctx context.Context, pipeline *joinexec.Pipeline, position int, b builds, input joinexec.Input, emit Emit) error {
	outcome, err := joinexec.Run(ctx, r.statement.env, pipeline, b.tables, input, emit)
	if err != nil {
		return err
	}
	r.count(position, outcome)
	probe := plan.Tracked(pipeline)
	if probe == nil {
		return nil
	}
	build := r.Fragment.Builds[probe.Table]
	if r.Fragment.Whole || r.Builds[probe.Table].Broadcast == nil {
		return Remainder(build, b.rows[probe.Table], outcome.Matched[probe.Table], pipeline.Output, emit)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Match(probe.Table, outcome.Matched[probe.Table])
	return nil
}

func (r *run) count(position int, outcome *joinexec.Outcome) {
	// A scan from memory has extra steps in front, which stand for the upstream's.
	steps := outcome.StepRows
	rows := plan.PipelineRows{Input: outcome.InputRows, Output: outcome.OutputRows, Steps: steps}
	if extra := len(steps) - len(r.Fragment.Pipelines[position].Steps); extra > 0 {
		rows.Input, rows.Steps = steps[extra-1], steps[extra:]
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Pipelines[position].Add(rows)
}

// Remainder emits the build rows that a tracked join still owes, as the given
// columns, with NULL for those of the probe side.
func Remainder(build *plan.Build, rows []*vector.Batch, matched []uint64, columns []expr.Column, emit Emit) error {
	out := vector.NewBatch(expr.Types(columns))
	var picked []uint32
	position := 0
	for _, batch := range rows {
		picked = picked[:0]
		for row := range batch.Rows {
			found := position>>6 < len(matched) && matched[position>>6]>>(position&63)&1 != 0
			if position++; found == (build.Remainder == plan.Matched) {
				picked = append(picked, uint32(row))
			}
		}
		if out.Rows = len(picked); out.Rows == 0 {
			continue
		}
		for i, c := range columns {
			if own := slices.IndexFunc(build.Probe.Columns, func(b expr.Column) bool { return b.ID == c.ID }); own >= 0 {
				out.Columns[i].Gather(batch.Columns[own], picked)
				continue
			}
			null := vector.New(c.Type)
			null.AppendNull()
			out.Columns[i].Repeat(null, 0, out.Rows)
		}
		if err := emit(out); err != nil {
			return err
		}
	}
	return nil
}
