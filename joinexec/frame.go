package joinexec

import (
	"starcast/internal/vector"
	"starcast/joinexec/colcache"
	"starcast/joinexec/kernel"
)

// slot says where a column's values are.
type slot struct {
	// layer leads from a frame's rows to the rows of the column's source. Layer 0
	// is the input; each projection and each join has one of its own.
	layer int
	// column is the position among the input's, or in the worker's sources.
	column int
}

// layer maps a frame's rows to a source's.
type layer struct {
	state layerState
	rows  []uint32
}

type layerState uint8

const (
	unset    layerState = iota
	identity            // the frame's rows are the source's, in order
	listed              // rows has them
)

// frame is the rows that are on their way through a pipeline. It holds positions
// rather than values, so dropping or repeating a row moves no column.
type frame struct {
	*worker
	n      int
	layers []layer
	// mask, while masked, has a bit for each of the n rows that is still wanted.
	mask   kernel.Mask
	masked bool

	// fetched has the columns that were read since the rows last changed.
	fetched []*vector.Vector
	buffers []vector.Vector
	batch   vector.Batch
}

func (w *worker) newFrame() *frame {
	n := len(w.program.slots)
	return &frame{worker: w, layers: make([]layer, w.program.layers), fetched: make([]*vector.Vector, n), buffers: make([]vector.Vector, n)}
}

// reset makes the frame n rows of the input.
func (f *frame) reset(n int) {
	for i := range f.layers {
		f.layers[i].state = unset
	}
	f.n, f.masked, f.layers[0].state = n, false, identity
	clear(f.fetched)
}

// pending returns the mask, for a test to clear bits of.
func (f *frame) pending() kernel.Mask {
	if !f.masked {
		f.mask, f.masked = f.mask.Ones(f.n), true
	}
	return f.mask
}

// keep marks all but some rows of a settled frame as no longer wanted.
func (f *frame) keep(rows []uint32) {
	if len(rows) < f.n {
		f.mask, f.masked = f.mask.Zeros(f.n), true
		for _, row := range rows {
			f.mask.Set(row)
		}
	}
}

// left returns the number of rows that are still wanted.
func (f *frame) left() int {
	if f.masked {
		return f.mask.Count()
	}
	return f.n
}

// settle drops the rows that are no longer wanted.
func (f *frame) settle() {
	left := f.left()
	if f.masked = false; left == f.n {
		return
	}
	for i := range f.layers {
		switch l := &f.layers[i]; l.state {
		case identity:
			l.state, l.rows = listed, f.mask.Positions(l.rows, 0)
		case listed:
			l.rows = f.mask.Compress(l.rows)
		}
	}
	f.n = left
	clear(f.fetched)
}

// pick makes f some of parent's rows, which may repeat. Parent is settled.
func (f *frame) pick(parent *frame, rows []uint32) {
	f.reset(len(rows))
	for i, from := range parent.layers {
		switch l := &f.layers[i]; from.state {
		case identity:
			l.state, l.rows = listed, append(l.rows[:0], rows...)
		case listed:
			l.state, l.rows = listed, gather(l.rows, from.rows, rows)
		}
	}
}

func gather(dst, src, rows []uint32) []uint32 {
	dst = vector.Resize(dst, len(rows))
	kernel.Lookup(dst, src, rows)
	return dst
}

// list sets a layer to a list of the frame's length, for the caller to fill.
func (f *frame) list(layer int) []uint32 {
	l := &f.layers[layer]
	l.state, l.rows = listed, vector.Resize(l.rows, f.n)
	return l.rows
}

// define makes a copy of v, which has a value for each row, a slot's source.
func (f *frame) define(number int, v *vector.Vector) {
	s := f.program.slots[number]
	f.sources[s.column].Set(v)
	f.layers[s.layer].state, f.fetched[number] = identity, nil
}

// stored returns an input column as the cached block holds it, or nil if the
// input is not cached.
func (f *frame) stored(number int) *colcache.Column {
	if f.block == nil || number < 0 || f.program.slots[number].layer != 0 {
		return nil
	}
	return &f.block.Columns[f.positions[f.program.slots[number].column]]
}

func (f *frame) span() colcache.Span {
	s := f.unit
	if f.layers[0].state == listed {
		s.Rows = f.layers[0].rows
	}
	return s
}

// scratch returns room for one number for each row.
func (f *frame) scratch() []uint32 {
	f.numbers = vector.Resize(f.numbers, f.n)
	return f.numbers
}

// column returns a slot's values for all n rows, masked or not. They are valid
// until the rows change.
func (f *frame) column(number int) *vector.Vector {
	if f.fetched[number] == nil {
		f.fetched[number] = f.fetch(number)
	}
	return f.fetched[number]
}

func (f *frame) fetch(number int) *vector.Vector {
	s, dst := f.program.slots[number], &f.buffers[number]
	if stored := f.stored(number); stored != nil {
		return stored.Read(dst, f.span(), f.scratch())
	}
	l := f.layers[s.layer]
	var source *vector.Vector
	switch {
	case s.layer == 0:
		source = f.rows.Columns[s.column]
	case f.program.built[s.column] != nil:
		f.program.built[s.column].read(dst, l.rows)
		return dst
	default:
		source = &f.sources[s.column]
	}
	if l.state == identity {
		return source
	}
	dst.Gather(source, l.rows)
	return dst
}

// columns settles the frame and returns some slots, until the next call.
func (f *frame) columns(slots []int) *vector.Batch {
	f.settle()
	f.batch.Rows, f.batch.Columns = f.n, f.batch.Columns[:0]
	for _, number := range slots {
		f.batch.Columns = append(f.batch.Columns, f.column(number))
	}
	return &f.batch
}
