package spill

import (
	"sync/atomic"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
)

// Fanout is the number of partitions in a Partitions.
const Fanout = 64

// Partitions collects rows by the hash of their keys: in memory while there is
// room, and then on disk. All Adds come before the first Drain.
type Partitions struct {
	env     *eval.Env
	types   []sqltype.Type
	keys    int
	level   int
	writers []*writer
	held    atomic.Int64
}

// writer is one worker's share of every partition.
type writer struct {
	splitter *Splitter
	parts    [Fanout]part
	file     *File
	scratch  vector.Vector
}

type part struct {
	open     *vector.Batch // still being filled
	sealed   []*vector.Batch
	segments []Segment
	charged  int64
}

// NewPartitions returns empty partitions for rows of the given types, of which
// the first few are the keys. The level is as for NewSplitter.
func NewPartitions(env *eval.Env, types []sqltype.Type, keys, level int) *Partitions {
	return &Partitions{env: env, types: types, keys: keys, level: level, writers: make([]*writer, max(env.Workers, 1))}
}

// Add copies the rows of b. Different workers may call it at the same time.
func (p *Partitions) Add(worker int, b *vector.Batch) error {
	w := p.writers[worker]
	if w == nil {
		w = &writer{splitter: NewSplitter(p.types[:p.keys], Fanout, p.level)}
		p.writers[worker] = w
	}
	size := b.FlatSize()
	// Each row is charged the batch's mean size.
	rowSize := size/int64(max(b.Rows, 1)) + 1
	size = rowSize * int64(b.Rows)
	fits := p.env.Memory.Grow(size) == nil
	if !fits {
		rowSize, size = 0, 0
	}
	for i, rows := range w.splitter.Split(b.Columns[:p.keys]) {
		if len(rows) > 0 {
			w.parts[i].charged += rowSize * int64(len(rows))
			w.append(&w.parts[i], p.types, b, rows)
		}
	}
	// Partitions give way early, since rows here cost the least to spill.
	if held := p.held.Add(size); !fits || Crowded(p.env.Memory, 2*held) {
		return p.spill(w)
	}
	return nil
}

func (w *writer) append(part *part, types []sqltype.Type, b *vector.Batch, rows []uint32) {
	if part.open == nil {
		part.open = vector.NewBatch(types)
	}
	open := part.open
	for c, v := range b.Columns {
		open.Columns[c].ExtendRows(v, rows, &w.scratch)
	}
	if open.Rows += len(rows); open.Rows >= vector.BatchSize/2 {
		part.sealed = append(part.sealed, open.Clone())
		open.Rows = 0
		for _, v := range open.Columns {
			v.Reset(v.Kind)
		}
	}
}

// inMemory returns the batches that are not on disk.
func (p *part) inMemory() []*vector.Batch {
	if p.open != nil && p.open.Rows > 0 {
		return append(p.sealed, p.open)
	}
	return p.sealed
}

// take returns the batches that part has in memory, and forgets them.
func (p *Partitions) take(part *part) []*vector.Batch {
	batches := part.inMemory()
	p.held.Add(-part.charged)
	p.env.Memory.Shrink(part.charged)
	part.open, part.sealed, part.charged = nil, nil, 0
	return batches
}

func (p *Partitions) spill(w *writer) (err error) {
	if w.file == nil {
		if w.file, err = Create(p.env.SpillDir); err != nil {
			return err
		}
	}
	for i := range w.parts {
		if batches := p.take(&w.parts[i]); len(batches) > 0 {
			segment, err := w.file.Write(batches...)
			if err != nil {
				return err
			}
			w.parts[i].segments = append(w.parts[i].segments, segment)
		}
	}
	return nil
}

// Spilled reports, after the last Add, whether any rows are on disk.
func (p *Partitions) Spilled() bool {
	for _, w := range p.writers {
		if w != nil && w.file != nil {
			return true
		}
	}
	return false
}

// Drain hands over the rows of one partition, once, as batches that emit
// may keep. Different partitions may be drained at the same time.
func (p *Partitions) Drain(partition int, emit func(*vector.Batch) error) error {
	return p.read(partition, p.take, emit)
}

// Read is Drain for rows that will be wanted again, and so must not be changed.
func (p *Partitions) Read(partition int, emit func(*vector.Batch) error) error {
	return p.read(partition, (*part).inMemory, emit)
}

func (p *Partitions) read(partition int, inMemory func(*part) []*vector.Batch, emit func(*vector.Batch) error) error {
	each := func(batches []*vector.Batch) error {
		for _, b := range batches {
			if err := emit(b); err != nil {
				return err
			}
		}
		return nil
	}
	for _, w := range p.writers {
		if w == nil {
			continue
		}
		part := &w.parts[partition]
		if err := each(inMemory(part)); err != nil {
			return err
		}
		for _, segment := range part.segments {
			batches, err := w.file.Read(segment)
			if err != nil {
				return err
			}
			if err := each(batches); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close frees the memory and the files of what was not drained.
func (p *Partitions) Close() {
	for _, w := range p.writers {
		if w != nil {
			w.file.Close()
		}
	}
	clear(p.writers)
	p.env.Memory.Shrink(p.held.Swap(0))
}
