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

	mu           sync.Mutex
	emit         func(*vector.Batch) error
	out          vector.Batch
	skip, wanted int64 // wanted is -1 for no limit
	emitted      int64
}

func newSink(env *eval.Env, p *Pipeline, c *program, emit func(*vector.Batch) error) (s *sink, err error) {
	s = &sink{emit: emit, skip: p.Offset, wanted: -1, full: errors.New("enough rows")}
	keep := int64(-1)
	if p.Limit != nil {
		s.wanted, keep = *p.Limit, p.Offset+*p.Limit
	}
	reads, makes := p.Output, p.Output
	switch {
	case p.Group != nil:
		if s.grouper, err = aggregate.New(env, p.Group.Keys, p.Group.Aggregates, p.Group.Partial); err != nil {
			return nil, err
		}
		reads, makes = s.grouper.Columns(), nil
		for _, key := range p.Group.Keys {
			makes = append(makes, key.Column())
		}
		for _, a := range p.Group.Aggregates {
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
	s.mu.Lock()
	defer s.mu.Unlock()
	from, to := min(s.skip, int64(b.Rows)), int64(b.Rows)
	if s.skip -= from; s.wanted >= 0 {
		to = from + min(to-from, s.wanted-s.emitted)
	}
	if from < to {
		if s.emitted += to - from; to-from < int64(b.Rows) {
			b = b.Slice(int(from), int(to))
		}
		s.out.Rows, s.out.Columns = b.Rows, s.out.Columns[:0]
		for _, position := range s.picks {
			s.out.Columns = append(s.out.Columns, b.Columns[position])
		}
		if err := s.emit(&s.out); err != nil {
			return err
		}
	}
	if s.emitted == s.wanted {
		return s.full
	}
	return nil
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
