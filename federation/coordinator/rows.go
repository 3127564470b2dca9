package coordinator

import (
	"context"
	"io"

	"starcast/internal/sqltype"
	"starcast/internal/stack"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// rows lends the session each batch that the root stage emits. The stage waits
// meanwhile, which is all the backpressure that a slow client needs.
type rows struct {
	x *execution
	// batches is closed when the stage has ended, with err.
	batches  chan *vector.Batch
	returned chan struct{}
	err      error
	// first is a batch that has been received and not yet asked for.
	first *vector.Batch
	lent  bool
}

// startRows runs the root stage up to its first row, or to its end.
func (x *execution) startRows() (*rows, error) {
	if err := x.prepareAll(x.ctx, x.plan.Top()); err != nil {
		return nil, err
	}
	if err := x.awaitSnapshots(); err != nil {
		return nil, err
	}
	x.streaming = true
	r := &rows{x: x, batches: make(chan *vector.Batch), returned: make(chan struct{})}
	go func() {
		defer close(r.batches)
		stack.Reserve()
		start := newOpening(r.lend)
		r.err = start.end(x.streamAll(x.ctx, x.plan.Top(), start.add))
	}()
	if r.first = <-r.batches; r.first == nil && r.err != nil {
		return nil, r.err
	}
	return r, nil
}

func (r *rows) lend(b *vector.Batch) error {
	if b.Rows == 0 {
		return nil
	}
	select {
	case r.batches <- b:
		// Even if the statement is cancelled, the session may be reading b.
		<-r.returned
		return nil
	case <-r.x.ctx.Done():
		return context.Cause(r.x.ctx)
	}
}

func (r *rows) giveBack() {
	if r.lent || r.first != nil {
		r.lent, r.first = false, nil
		r.returned <- struct{}{}
	}
}

func (r *rows) Types() []sqltype.Type { return expr.Types(r.x.plan.Root.Output()) }

func (r *rows) Next(ctx context.Context) (*vector.Batch, error) {
	b := r.first
	if b == nil {
		r.giveBack()
		select {
		case b = <-r.batches:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	if r.first, r.lent = nil, b != nil; b != nil {
		r.x.query.rows.Add(int64(b.Rows))
		return b, nil
	}
	r.x.close()
	if r.err != nil && r.x.statement.Err() != nil {
		r.err = context.Cause(r.x.statement)
	}
	r.x.end(r.x.query, r.err)
	if r.err != nil {
		return nil, r.err
	}
	return nil, io.EOF
}

func (r *rows) Close() {
	cause := context.Cause(r.x.statement)
	r.x.cancel()
	r.giveBack()
	for range r.batches {
		r.returned <- struct{}{}
	}
	r.x.close()
	r.x.end(r.x.query, cause)
}
