package joinexec

import (
	"context"
	"errors"
	"math"

	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/kernel"
)

// Outcome is what a run did.
type Outcome struct {
	InputRows, OutputRows int64
	// StepRows has the rows after each step. Steps run in the order that suits the
	// data, so all but the last figure are worked out from each step's share.
	StepRows []int64
	// Matched has, by Probe.Table, a bit for each row of a tracked build side that
	// found a partner.
	Matched map[int][]uint64
}

// run is a pipeline in progress.
type run struct {
	ctx     context.Context
	env     *eval.Env
	program *program
	input   Input
	sink    *sink
	workers []*worker
}

// Run puts the input through a pipeline, whose probes read tables. It lends the
// output to emit, from several goroutines at once unless it is sorted or limited.
func Run(ctx context.Context, env *eval.Env, p *Pipeline, tables []*Table, input Input, emit func(*vector.Batch) error) (_ *Outcome, err error) {
	defer contain(&err)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r := &run{ctx: ctx, env: env, program: compile(p, tables), input: input, workers: make([]*worker, env.Workers)}
	if r.sink, err = newSink(env, p, r.program, emit); err != nil {
		return nil, err
	}
	defer r.sink.close()
	if !r.program.hopeless && r.sink.wanted != 0 {
		err = r.read(stop)
	}
	if err == nil {
		err = r.sink.finish(ctx)
	}
	if err != nil && !errors.Is(err, r.sink.full) && !errors.Is(context.Cause(ctx), r.sink.full) {
		return nil, err
	}
	return r.outcome(len(p.Steps)), nil
}

// read feeds the workers. The first failure stops them all, and the input.
func (r *run) read(stop context.CancelCauseFunc) error {
	as := func(number int, take func(*worker) error) (err error) {
		defer func() {
			if err != nil {
				stop(err)
			}
		}()
		defer contain(&err)
		if r.workers[number] == nil {
			if r.workers[number], err = r.newWorker(number); err != nil {
				return err
			}
		}
		return take(r.workers[number])
	}
	var err error
	if blocks := r.input.blocks; r.input.stream == nil {
		err = handOut(r.ctx, len(r.workers), len(blocks), func(number, i int) error {
			return as(number, func(w *worker) error { return w.takeBlock(blocks[i]) })
		})
	} else {
		err = r.input.stream(r.ctx, len(r.workers), func(number int, b *vector.Batch) error {
			return as(number, func(w *worker) error { return w.takeBatch(b) })
		})
	}
	if r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	return err
}

func (r *run) outcome(steps int) *Outcome {
	o := &Outcome{OutputRows: r.sink.emitted.Load(), StepRows: make([]int64, steps), Matched: map[int][]uint64{}}
	var totals []counter
	for _, w := range r.workers {
		if w == nil {
			continue
		}
		if o.InputRows += w.read; totals == nil {
			totals = make([]counter, len(w.counters))
		}
		for i, c := range w.counters {
			totals[i] = counter{c.step, totals[i].in + c.in, totals[i].out + c.out}
		}
		for _, p := range w.tracking {
			if o.Matched[p.Table] == nil {
				o.Matched[p.Table] = kernel.Mask(nil).Zeros(p.table.rows)
			}
			p.addMatched(o.Matched[p.Table])
		}
	}
	rows := float64(o.InputRows)
	for step := range steps {
		for _, c := range totals {
			if c.step == step && c.in > 0 {
				rows *= float64(c.out) / float64(c.in)
			}
		}
		o.StepRows[step] = int64(math.Round(rows))
	}
	if steps > 0 {
		o.StepRows[steps-1] = r.sink.received.Load()
	}
	return o
}
