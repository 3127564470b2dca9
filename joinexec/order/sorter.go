// Package order sorts rows, or keeps the first few of them, within a memory
// budget. Keys become unsigned words or byte strings, which a radix sort orders.
// What only PostgreSQL can compare, such as text under a linguistic collation,
// is first replaced by its rank among the values at hand.
package order

import (
	"context"
	"slices"

	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
	"starcast/joinexec/spill"
)

// maxSortBytes bounds the rows that are sorted at once, since a vector's
// offsets have 32 bits.
const maxSortBytes = 1 << 30

// Sorter collects rows from several workers and emits them in order. With one
// worker and enough memory, equal rows keep their order.
type Sorter struct {
	env *eval.Env
	// types are those of the stored rows: the input, then the computed keys.
	types    []sqltype.Type
	columns  []expr.Column
	computed []*expr.Expr
	keys     []key
	keep     int64
	workers  []worker
}

// worker is the rows that one goroutine has added.
type worker struct {
	programs []*eval.Program
	row      vector.Batch // a view of the input and the computed keys
	scratch  []vector.Vector

	batches       []*vector.Batch
	rows          int
	size, charged int64

	cutoff cutoff
	runs   []run
	file   *spill.File
}

// New returns a sorter of rows that have the given columns. It emits only the
// first keep rows, or all if keep is -1. The caller must Finish or Close it.
func New(env *eval.Env, columns []expr.Column, keys []expr.SortKey, keep int64) (*Sorter, error) {
	s := &Sorter{env: env, columns: columns, keep: keep, workers: make([]worker, max(env.Workers, 1))}
	for _, c := range columns {
		s.types = append(s.types, c.Type)
	}
	for _, k := range keys {
		column := -1
		if k.Expr.Op == expr.OpColumn {
			column = s.position(k.Expr.Column)
		}
		if column < 0 {
			column = len(s.types)
			s.types, s.computed = append(s.types, k.Expr.Type), append(s.computed, k.Expr)
		}
		for _, c := range k.Expr.Columns() {
			if s.position(c.ID) < 0 {
				return nil, sqlerr.New(sqlerr.InternalError, "sort key reads column %d, which is not in its input", c.ID)
			}
		}
		s.keys = append(s.keys, key{column, NewCollator(env, k.Expr.Type), k.Descending, k.NullsFirst})
	}
	if len(keys) == 0 {
		return nil, sqlerr.New(sqlerr.InternalError, "sort has no keys")
	}
	return s, nil
}

func (s *Sorter) position(id expr.ColumnID) int {
	return slices.IndexFunc(s.columns, func(c expr.Column) bool { return c.ID == id })
}

// Add copies the rows of b that may be emitted. Different workers may call it
// at the same time.
func (s *Sorter) Add(ctx context.Context, worker int, b *vector.Batch) error {
	if b.Rows == 0 || s.keep == 0 {
		return nil
	}
	w := &s.workers[worker]
	if err := s.computeKeys(ctx, w, b); err != nil {
		return err
	}
	kept := w.cutoff.copyPassing(&w.row, s.keys[0], w.scratch)
	if kept == nil {
		return nil
	}
	fits := s.hold(w, kept)
	if s.keep > 0 && (s.worthTrimming(w) || !fits && int64(w.rows)/2 >= s.keep) {
		rows, err := s.trim(ctx, w, s.take(w), !fits)
		if err != nil {
			return err
		}
		fits = s.hold(w, rows)
	}
	if !fits {
		return s.spill(ctx, w)
	}
	return nil
}

// computeKeys sets w.row to b and the keys that are not among its columns.
func (s *Sorter) computeKeys(ctx context.Context, w *worker, b *vector.Batch) error {
	if w.scratch == nil {
		for _, e := range s.computed {
			program, err := eval.Compile(s.env, e)
			if err != nil {
				return err
			}
			w.programs = append(w.programs, program)
		}
		w.scratch = make([]vector.Vector, len(s.types))
	}
	w.row.Rows, w.row.Columns = b.Rows, append(w.row.Columns[:0], b.Columns...)
	for _, program := range w.programs {
		args := vector.Batch{Rows: b.Rows}
		for _, c := range program.Columns() {
			args.Columns = append(args.Columns, b.Columns[s.position(c.ID)])
		}
		v, err := program.Eval(ctx, &args)
		if err != nil {
			return err
		}
		w.row.Columns = append(w.row.Columns, v)
	}
	return nil
}

// sortSize is the memory that it takes to hold some flat rows and sort them.
func (s *Sorter) sortSize(b *vector.Batch) int64 {
	const entries, wordsPerKey = 36, 16
	size := 2*b.Size() + int64(b.Rows*(entries+wordsPerKey*len(s.keys)))
	for _, k := range s.keys {
		if !k.collator.Native() {
			size += RankSize(b.Rows, b.Columns[k.column].Size())
		}
	}
	return size
}

// hold gives b to w, and reports whether w may go on holding what it has.
func (s *Sorter) hold(w *worker, b *vector.Batch) bool {
	w.batches, w.rows, w.size = append(w.batches, b), w.rows+b.Rows, w.size+b.Size()
	size, workers := s.sortSize(b), int64(len(s.workers))
	if s.env.Memory.Grow(size) != nil {
		return false
	}
	w.charged += size
	return w.size*workers < maxSortBytes && !spill.Crowded(s.env.Memory, w.charged*workers/2)
}

// take returns w's rows as one batch. They stay charged until release.
func (s *Sorter) take(w *worker) *vector.Batch {
	rows := s.concat(w.batches)
	w.batches, w.rows, w.size = nil, 0, 0
	return rows
}

func (s *Sorter) concat(batches []*vector.Batch) *vector.Batch {
	if len(batches) == 1 {
		return batches[0]
	}
	return vector.Concat(s.types, batches)
}

func (s *Sorter) release(w *worker) {
	s.env.Memory.Shrink(w.charged)
	w.charged = 0
}

// Finish emits the rows in order, after the last Add, and closes the sorter.
func (s *Sorter) Finish(ctx context.Context, emit func(*vector.Batch) error) error {
	defer s.Close()
	if slices.ContainsFunc(s.workers, func(w worker) bool { return len(w.runs) > 0 }) {
		return s.finishSpilled(ctx, emit)
	}
	var batches []*vector.Batch
	for i := range s.workers {
		batches = append(batches, s.workers[i].batches...)
		s.workers[i].batches = nil
	}
	rows := s.concat(batches)
	if s.keep > 0 && s.ranksAfterNative() {
		var err error
		if rows, err = s.prune(ctx, &s.workers[0], rows); err != nil {
			return err
		}
	}
	order, err := sortRows(ctx, rows, s.keys, len(s.workers))
	if err != nil {
		return err
	}
	input := &vector.Batch{Rows: rows.Rows, Columns: rows.Columns[:len(s.columns)]}
	return emitRows(ctx, input, s.first(order), vector.BatchSize, emit)
}

// first returns as much of an order as can reach the result.
func (s *Sorter) first(order []uint32) []uint32 {
	if s.keep >= 0 && s.keep < int64(len(order)) {
		return order[:s.keep]
	}
	return order
}

// emitRows lends emit the given rows, at most so many at a time.
func emitRows(ctx context.Context, rows *vector.Batch, order []uint32, most int, emit func(*vector.Batch) error) error {
	var out vector.Batch
	for chunk := range slices.Chunk(order, most) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := emit(gather(&out, rows, chunk)); err != nil {
			return err
		}
	}
	return nil
}

// gather sets dst to some rows of src, and returns it.
func gather(dst, src *vector.Batch, rows []uint32) *vector.Batch {
	for len(dst.Columns) < len(src.Columns) {
		dst.Columns = append(dst.Columns, new(vector.Vector))
	}
	dst.Rows = len(rows)
	for c, v := range src.Columns {
		dst.Columns[c].Gather(v, rows)
	}
	return dst
}

// Close frees the sorter's memory and files. It may be called more than once.
func (s *Sorter) Close() {
	for i := range s.workers {
		s.release(&s.workers[i])
		s.workers[i].file.Close()
	}
	clear(s.workers)
}
