package joinexec

import (
	"context"
	"runtime/debug"
	"slices"

	"starcast/internal/sqlerr"
	"starcast/internal/vector"
	"starcast/joinexec/colcache"
)

// worker is one goroutine's share of a run.
type worker struct {
	*run
	number int
	first  operator
	top    *frame

	// The input at hand is rows, or unit of block.
	rows  *vector.Batch
	block *colcache.Block
	// positions says where block has each column.
	positions []int
	unit      colcache.Span
	// stride is the rows in a unit. It grows while the first tests leave few, so
	// that what follows them still gets full batches.
	stride   int
	survived int

	sources  []vector.Vector
	numbers  []uint32
	read     int64
	counters []*counter
	tracking []*prober
}

// counter counts the rows that enter and leave one operator of a step.
type counter struct {
	step    int
	in, out int64
}

func (c *counter) add(in, out int) { c.in, c.out = c.in+int64(in), c.out+int64(out) }

func (w *worker) newCounter(step int) *counter {
	w.counters = append(w.counters, &counter{step: step})
	return w.counters[len(w.counters)-1]
}

func (r *run) newWorker(number int) (w *worker, err error) {
	w = &worker{run: r, number: number, stride: vector.BatchSize, sources: make([]vector.Vector, len(r.program.built))}
	w.top, w.first = w.newFrame(), r.sink.add
	for i, s := range slices.Backward(r.program.stages) {
		next := w.first
		switch {
		case i == 0:
			w.first, err = w.testers(s.tests, func(f *frame) error {
				f.settle()
				w.survived = f.n
				return next(f)
			})
		case s.make == nil:
			w.first, err = w.testers(s.tests, next)
		default:
			w.first, err = w.counted(s, next)
		}
		if err != nil {
			return nil, err
		}
	}
	return w, nil
}

func (w *worker) counted(s stage, next operator) (operator, error) {
	count := w.newCounter(s.step)
	own, err := s.make(w, func(f *frame) error {
		count.add(0, f.left())
		return next(f)
	})
	return func(f *frame) error {
		count.add(f.left(), 0)
		return own(f)
	}, err
}

// stopped returns why the run is over, if it is.
func (w *worker) stopped() error {
	if w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	return nil
}

// contain turns a fault in an operator into an error of its query.
func contain(err *error) {
	if fault := recover(); fault != nil {
		*err = sqlerr.New(sqlerr.InternalError, "internal error in a pipeline: %v", fault).WithDetail("%s", debug.Stack())
	}
}

func (w *worker) takeBatch(b *vector.Batch) error {
	const most = 8 * vector.BatchSize
	w.read += int64(b.Rows)
	for from := 0; from < b.Rows; from += most {
		if err := w.stopped(); err != nil {
			return err
		}
		if w.rows = b; b.Rows > most {
			w.rows = b.Slice(from, min(from+most, b.Rows))
		}
		w.top.reset(w.rows.Rows)
		if err := w.first(w.top); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) takeBlock(block block) error {
	w.block, w.positions = block.Block, block.positions
	for from := 0; from < block.Rows; from += w.unit.N {
		w.unit, w.survived = colcache.Span{First: from, N: min(w.stride, block.Rows-from)}, 0
		if w.top.reset(w.unit.N); block.Live != nil {
			w.top.pending().And(block.Live[from/64:])
		}
		w.read += int64(w.top.left())
		if err := w.first(w.top); err != nil {
			return err
		}
		switch {
		case w.survived > 2*vector.BatchSize:
			w.stride = max(w.stride/2, vector.BatchSize)
		case w.survived < vector.BatchSize && w.unit.N == w.stride:
			w.stride = min(2*w.stride, colcache.BlockRows)
		}
	}
	return nil
}
