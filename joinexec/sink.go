package joinexec

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"starcast/internal/vector"
	"starcast/joinexec/aggregate"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
	"starcast/joinexec/order"
)

// sink takes the rows that have been through all the steps.
type sink struct {
	grouper *aggregate.Grouper
	sorter  *order.Sorter
	// slots are the columns that it reads, and picks the positions of the
	// pipeline's output among those that it makes.
	slots, picks []int
	received     atomic.Int64
	// full is what stops the input once the limit is reached.
	full error

	emit    func(*vector.Batch) error
	emitted atomic.Int64
	// limited says that there is an offset or a limit, for which batches take turns.
	limited      bool
	mu           sync.Mutex
	skip, wanted int64 // wanted is -1 for no limit
}

func newSink(env *eval.Env, p *Pipeline, c *program, emit func(*vector.Batch) error) (s *sink, err error) {
	s = &sink{emit: emit, limited: p.Offset > 0 || p.Limit != nil, skip: p.Offset, wanted: -1, full: errors.New("enough rows")}
	keep := int64(-1)
	if p.Limit != nil {
		s.wanted, keep = *p.Limit, p.Offset+*p.Limit
	}
	reads, makes := p.Output, p.Output
	switch {
	case p.Group != nil:
		g := c.withoutDependents(*p.Group, env.Memory)
		if s.grouper, err = aggregate.New(env, g.Keys, g.Aggregates, g.Partial); err != nil {
			return nil, err
		}
		reads, makes = s.grouper.Columns(), nil
		for _, key := range g.Keys {
			makes = append(makes, key.Column())
		}
		for _, a := range g.Aggregates {
			makes = append(makes, a.Output)
		}
	case p.Sort != nil:
		var read []*expr.Expr
		for _, column := range p.Output {
			read = append(read, expr.Ref(column))
		}
		for _, key := range p.Sort {
			read = append(read, key.Expr)
		}
		reads = expr.And(read...).Columns()
		makes = reads
		if s.sorter, err = order.New(env, reads, p.Sort, keep); err != nil {
			return nil, err
		}
	}
	for _, column := range p.Output {
		s.picks = append(s.picks, slices.IndexFunc(makes, func(c expr.Column) bool { return c.ID == column.ID }))
	}
	s.slots = c.need(reads)
	c.flush()
	return s, nil
}

func (s *sink) add(f *frame) error {
	b := f.columns(s.slots)
	s.received.Add(int64(b.Rows))
	switch {
	case s.grouper != nil:
		return s.grouper.Add(f.ctx, f.number, b, s.output)
	case s.sorter != nil:
		return s.sorter.Add(f.ctx, f.number, b)
	}
	return s.output(b)
}

// output emits the rows of b that the offset and the limit leave.
func (s *sink) output(b *vector.Batch) error {
	if !s.limited {
		return s.lend(b)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	from, to := min(s.skip, int64(b.Rows)), int64(b.Rows)
	if s.skip -= from; s.wanted >= 0 {
		to = from + min(to-from, s.wanted-s.emitted.Load())
	}
	if to-from < int64(b.Rows) {
		b = b.Slice(int(from), int(to))
	}
	if err := s.lend(b); err != nil || s.emitted.Load() != s.wanted {
		return err
	}
	return s.full
}

func (s *sink) lend(b *vector.Batch) error {
	if b.Rows == 0 {
		return nil
	}
	s.emitted.Add(int64(b.Rows))
	out := &vector.Batch{Rows: b.Rows, Columns: make([]*vector.Vector, len(s.picks))}
	for i, position := range s.picks {
		out.Columns[i] = b.Columns[position]
	}
	return s.emit(out)
}

func (s *sink) finish(ctx context.Context) error {
	switch {
	case s.grouper != nil:
		return s.grouper.Finish(ctx, s.output)
	case s.sorter != nil:
		return s.sorter.Finish(ctx, s.output)
	}
	return nil
}

func (s *sink) close() {
	if s.grouper != nil {
		s.grouper.Close()
	}
	if s.sorter != nil {
		s.sorter.Close()
	}
}
