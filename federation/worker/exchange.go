package worker

import (
	"sync"

	"starcast/federation/plan"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/spill"
)

// exchangeShare is the part of the budget that one exchange may keep in memory.
const exchangeShare = 8

// exchangeBuffer is the rows that one peer's tasks put into an exchange. All
// writing ends before any reading, and a partition may be read several times.
type exchangeBuffer struct {
	env   *eval.Env
	keys  []int
	types []sqltype.Type

	mu         sync.Mutex
	partitions []bufferedPartition
	held       int64
	file       *spill.File
}

type bufferedPartition struct {
	segments []spill.Segment
	batches  []*vector.Batch
}

func (s *statement) exchange(e *plan.Exchange, types []sqltype.Type) *exchangeBuffer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.exchanges[e.ID] == nil {
		s.exchanges[e.ID] = &exchangeBuffer{env: s.env, keys: e.Keys, types: types, partitions: make([]bufferedPartition, e.Partitions)}
	}
	return s.exchanges[e.ID]
}

func (b *exchangeBuffer) close() { b.file.Close() }

// exchangeWriter is one assignment's way into a buffer.
type exchangeWriter struct {
	*exchangeBuffer
	splitter *spill.Splitter
	part     *vector.Batch
	rows     []int64
	spilled  int64
}

func (b *exchangeBuffer) newWriter() *exchangeWriter {
	var keys []sqltype.Type
	for _, position := range b.keys {
		keys = append(keys, b.types[position])
	}
	return &exchangeWriter{
		exchangeBuffer: b, splitter: spill.NewSplitter(keys, len(b.partitions), 0),
		part: vector.NewBatch(b.types), rows: make([]int64, len(b.partitions)),
	}
}

func (w *exchangeWriter) add(batch *vector.Batch) error {
	keys := make([]*vector.Vector, len(w.keys))
	for i, position := range w.keys {
		keys[i] = batch.Columns[position]
	}
	split := w.splitter.Split(keys)
	w.mu.Lock()
	defer w.mu.Unlock()
	var grown int64
	for number, rows := range split {
		if w.part.Rows = len(rows); len(rows) == 0 {
			continue
		}
		for i, column := range batch.Columns {
			w.part.Columns[i].Gather(column, rows)
		}
		w.rows[number] += int64(len(rows))
		grown += w.partitions[number].append(w.part, w.types)
	}
	// Buffers that grow by appending have room to spare.
	grown += grown / 4
	account := w.env.Memory
	if w.held+grown > account.Budget().Limit()/exchangeShare || spill.Crowded(account, w.held) || account.Grow(grown) != nil {
		return w.spill()
	}
	w.held += grown
	return nil
}

// append copies rows into the partition, and returns the bytes that they take.
func (p *bufferedPartition) append(rows *vector.Batch, types []sqltype.Type) int64 {
	if len(p.batches) == 0 || p.batches[len(p.batches)-1].Rows >= vector.BatchSize {
		p.batches = append(p.batches, vector.NewBatch(types))
	}
	last := p.batches[len(p.batches)-1]
	before := last.Size()
	last.Append(rows)
	return last.Size() - before
}

// spill moves every partition's rows to disk.
func (w *exchangeWriter) spill() (err error) {
	if w.file == nil {
		if w.file, err = spill.Create(w.env.SpillDir); err != nil {
			return err
		}
	}
	for i := range w.partitions {
		p := &w.partitions[i]
		if len(p.batches) == 0 {
			continue
		}
		segment, err := w.file.Write(p.batches...)
		if err != nil {
			return err
		}
		p.segments, p.batches = append(p.segments, segment), nil
	}
	w.env.Memory.Shrink(w.held)
	w.spilled, w.held = w.spilled+w.held, 0
	return nil
}

// read emits a partition's rows, in batches that stay valid and unchanged for as
// long as the statement lasts.
func (b *exchangeBuffer) read(number int, emit Emit) error {
	p := b.partitions[number]
	each := func(batches []*vector.Batch, err error) error {
		for _, batch := range batches {
			if err == nil {
				err = emit(batch)
			}
		}
		return err
	}
	for _, segment := range p.segments {
		if err := each(b.file.Read(segment)); err != nil {
			return err
		}
	}
	return each(p.batches, nil)
}
