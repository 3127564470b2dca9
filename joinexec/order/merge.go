package order

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"starcast/internal/vector"
	"starcast/joinexec/spill"
)

const (
	// fanIn is the most runs that are merged at once.
	fanIn = 32
	// blocksPerRun keeps blocks so small that a merge, which holds two for each
	// run, needs no more memory than sorting one run did.
	blocksPerRun = 2 * fanIn
	// minBlockRows keeps a block's framing from outweighing its rows.
	minBlockRows = 64
)

// run is sorted rows on disk.
type run struct {
	file   *spill.File
	blocks []spill.Segment
	// firsts has the first row of each block.
	firsts    *vector.Batch
	blockRows int
}

func (r *run) write(b *vector.Batch) error {
	segment, err := r.file.Write(b)
	r.blocks = append(r.blocks, segment)
	r.firsts.Append(b.Slice(0, 1))
	return err
}

// spill writes w's rows as a run.
func (s *Sorter) spill(ctx context.Context, w *worker) (err error) {
	defer s.release(w)
	if w.file == nil {
		if w.file, err = spill.Create(s.env.SpillDir); err != nil {
			return err
		}
	}
	rows := s.take(w)
	order, err := sortRows(ctx, rows, s.keys, 1)
	if err != nil {
		return err
	}
	s.tighten(w, rows, order)
	r := run{file: w.file, firsts: vector.NewBatch(s.types), blockRows: max(rows.Rows/blocksPerRun, minBlockRows)}
	err = emitRows(ctx, rows, s.first(order), r.blockRows, r.write)
	w.runs = append(w.runs, r)
	return err
}

// errEnough ends a merge that has emitted all the rows that are wanted.
var errEnough = errors.New("enough rows")

func (s *Sorter) finishSpilled(ctx context.Context, emit func(*vector.Batch) error) error {
	var runs []run
	for i := range s.workers {
		w := &s.workers[i]
		if w.rows > 0 {
			if err := s.spill(ctx, w); err != nil {
				return err
			}
		}
		runs = append(runs, w.runs...)
	}
	for len(runs) > fanIn {
		some := runs[:min(fanIn, len(runs)-fanIn+1)]
		merged := run{file: some[0].file, firsts: vector.NewBatch(s.types), blockRows: minBlockRows}
		for _, r := range some {
			merged.blockRows = max(merged.blockRows, r.blockRows)
		}
		if err := s.merge(ctx, some, merged.blockRows, merged.write); err != nil {
			return err
		}
		runs = append(runs[len(some):], merged)
	}
	left := s.keep
	err := s.merge(ctx, runs, vector.BatchSize, func(b *vector.Batch) error {
		b = &vector.Batch{Rows: b.Rows, Columns: b.Columns[:len(s.columns)]}
		if s.keep < 0 {
			return emit(b)
		}
		if left -= int64(b.Rows); left > 0 {
			return emit(b)
		}
		return cmp.Or(emit(b.Slice(0, b.Rows+int(left))), errEnough)
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// merge emits the rows of some runs in order, at most so many at a time.
//
// Ranks from different calls to the companion cannot be compared, so it never
// compares single rows. It reads blocks in the order of their first rows, and
// sorts a few at a time along with the first row of the next. Nothing on disk
// sorts before that row, so all before it can go, and what is left for the next
// round is at most one block of each run.
func (s *Sorter) merge(ctx context.Context, runs []run, most int, emit func(*vector.Batch) error) error {
	type block struct {
		file    *spill.File
		segment spill.Segment
	}
	var blocks []block
	firsts := vector.NewBatch(s.types)
	for _, r := range runs {
		firsts.Append(r.firsts)
		for _, segment := range r.blocks {
			blocks = append(blocks, block{r.file, segment})
		}
	}
	queue, err := sortRows(ctx, firsts, s.keys, 1)
	if err != nil {
		return err
	}
	w, left := &s.workers[0], vector.NewBatch(s.types)
	for len(queue) > 0 {
		// Reading at least as much as is left over keeps the work linear. Beyond
		// that, the fewer rounds the better.
		for room := s.hold(w, left); len(queue) > 0 && (room || w.rows <= 2*left.Rows); queue = queue[1:] {
			batches, err := blocks[queue[0]].file.Read(blocks[queue[0]].segment)
			if err != nil {
				return err
			}
			room = s.hold(w, batches[0]) && room
		}
		if len(queue) > 0 {
			w.batches = append(w.batches, firsts.Slice(int(queue[0]), int(queue[0])+1))
		}
		rows := s.take(w)
		order, err := sortRows(ctx, rows, s.keys, len(s.workers))
		if err != nil {
			return err
		}
		if len(queue) > 0 {
			fence := slices.Index(order, uint32(rows.Rows-1))
			order, left = order[:fence], gather(new(vector.Batch), rows, order[fence+1:])
		}
		if err := emitRows(ctx, rows, order, most, emit); err != nil {
			return err
		}
		s.release(w)
	}
	return nil
}
