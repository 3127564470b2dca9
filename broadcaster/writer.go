package broadcaster

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"starcast/internal/memory"
	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

// ErrTooLarge is in the chain of the error for a table that outgrows its limit.
var ErrTooLarge = errors.New("exceeds its limit")

// Publish makes a table of the batches, which it keeps and which must not change
// afterwards, and starts it on its way to the peers without waiting for them.
// If peers names none but this one, nothing is encoded.
func (b *Broadcaster) Publish(ctx context.Context, name string, batches []*vector.Batch, peers []string) (*Table, error) {
	w := b.NewWriter(ctx, name, peers, 0)
	defer w.Abort()
	for _, batch := range batches {
		if err := w.Keep(batch); err != nil {
			return nil, err
		}
	}
	return w.Finish()
}

// Writer publishes a table whose rows are still arriving. Each block is encoded
// and spreads as soon as it is full. Add and Keep are safe for concurrent use;
// the user must end with Finish or Abort.
type Writer struct {
	b       *Broadcaster
	ctx     context.Context
	cancel  context.CancelCauseFunc
	limit   int64
	sealing errgroup.Group
	account *memory.Account // for rows that are in no block yet

	mu           sync.Mutex
	announcement Announcement
	parts        []*part // the last is still open
	// counted has the bytes of each dictionary that are in the table's size.
	counted map[*vector.Vector]int64
}

// part is the rows of one block.
type part struct {
	batches []*vector.Batch
	size    int64
	block   *block // once it is sealed
}

// NewWriter starts a table for the given peers. If limit is above 0, the writer
// fails with ErrTooLarge when the rows take more bytes than that.
func (b *Broadcaster) NewWriter(ctx context.Context, name string, peers []string, limit int64) *Writer {
	w := &Writer{
		b: b, limit: limit, account: b.budget.Open(), parts: []*part{{}}, counted: map[*vector.Vector]int64{},
		announcement: Announcement{Name: name, Route: newRoute(b.node.Name(), peers)},
	}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.sealing.SetLimit(parallelBlocks)
	return w
}

func (w *Writer) local() bool { return len(w.announcement.Route) == 1 }

// Add adds a copy of a batch that is lent.
func (w *Writer) Add(batch *vector.Batch) error { return w.Keep(batch.Clone()) }

// Keep adds the batch itself, which must not change afterwards.
func (w *Writer) Keep(batch *vector.Batch) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	a, size := &w.announcement, w.sizeOf(batch)
	if w.limit > 0 && a.Bytes+size > w.limit {
		w.cancel(sqlerr.New(sqlerr.ProgramLimitExceeded, "broadcast %q %w of %d bytes", a.Name, ErrTooLarge, w.limit))
	}
	if w.ctx.Err() != nil || batch.Rows == 0 {
		return context.Cause(w.ctx)
	}
	if err := w.b.reserve(w.account, size); err != nil {
		w.cancel(err)
		return err
	}
	a.Rows, a.Bytes = a.Rows+int64(batch.Rows), a.Bytes+size

	blockSize := w.b.options.BlockSize
	if w.local() || size <= blockSize {
		w.place(batch, size)
		return nil
	}
	rows := int64(batch.Rows)
	for from, step := int64(0), max(rows*blockSize/size, 1); from < rows; from += step {
		to := min(from+step, rows)
		w.place(batch.Slice(int(from), int(to)), size*to/rows-size*from/rows)
	}
	return nil
}

// sizeOf returns what a batch adds to the table. A dictionary counts by the rows
// that refer to it until all of it has: a few rows of a large cached table do not
// bring all its values along.
func (w *Writer) sizeOf(batch *vector.Batch) int64 {
	size := batch.Size()
	for _, v := range batch.Columns {
		if v.Kind == vector.Dict {
			whole := v.Values.Size()
			more := min(whole*int64(batch.Rows)/int64(max(v.Values.Len(), 1)), whole-w.counted[v.Values])
			w.counted[v.Values] += more
			size += more
		}
	}
	return size
}

// place puts a batch in the open part, or if it does not fit, seals that part
// and opens another.
func (w *Writer) place(batch *vector.Batch, size int64) {
	open := w.parts[len(w.parts)-1]
	if !w.local() && open.size > 0 && open.size+size > w.b.options.BlockSize {
		full, route := open, w.announcement.Route
		w.sealing.Go(func() error {
			err := w.seal(full)
			if err != nil {
				w.cancel(err)
				return err
			}
			w.b.tell(Announcement{Route: route, Blocks: []BlockInfo{full.block.info}}, nil, nil)
			return nil
		})
		open = &part{}
		w.parts = append(w.parts, open)
	}
	open.batches, open.size = append(open.batches, batch), open.size+size
}

// seal turns a part into a block, or finds that the block is already here.
func (w *Writer) seal(p *part) (err error) {
	var info BlockInfo
	var data []byte
	if !w.local() {
		if info, data, err = encodeBlock(p.batches); err != nil {
			return err
		}
	}
	w.b.mu.Lock()
	p.block = w.b.ref(info)
	w.b.mu.Unlock()
	w.account.Shrink(p.size)
	batches := p.batches
	p.batches = nil
	if err := w.b.setBatches(w.ctx, p.block, p.size, func() ([]*vector.Batch, error) { return batches, nil }); err != nil {
		return err
	}
	return w.b.store(p.block, data)
}

// Finish completes the table and announces it.
func (w *Writer) Finish() (*Table, error) {
	defer w.Abort()
	if w.announcement.Rows == 0 {
		w.parts = nil
	} else if w.ctx.Err() == nil {
		if err := w.seal(w.parts[len(w.parts)-1]); err != nil {
			w.cancel(err)
		}
	}
	if err := w.sealing.Wait(); err != nil || w.ctx.Err() != nil {
		return nil, context.Cause(w.ctx)
	}

	b, a := w.b, w.announcement
	blocks := make([]*block, len(w.parts))
	for i, p := range w.parts {
		if blocks[i] = p.block; !w.local() {
			a.Blocks = append(a.Blocks, p.block.info)
		}
	}
	if a.Version = versionOf(a.Blocks); w.local() && a.Rows > 0 {
		a.Version = fmt.Sprintf("%s-%d", b.node.Name(), b.serial.Add(1))
	}

	b.mu.Lock()
	e := b.entries[identity{a.Name, a.Version}]
	if e == nil {
		e, w.parts = b.add(a, blocks), nil
	}
	var data []byte
	if len(a.Blocks) == 1 {
		if data = blocks[0].data; len(data) <= maxInline {
			a.Inline = data
		}
	}
	news := len(a.Blocks) > 0 && a.Inline == nil && e.announced != a.Route.key()
	a.Pushed = news && data != nil
	t := b.pin(a, e)
	e.loaded, e.announced = true, a.Route.key()
	b.mu.Unlock()

	if news {
		b.tell(a, blocks[0], data)
	}
	t.gather()
	return t, nil
}

// Abort gives the table up. After Finish it does nothing.
func (w *Writer) Abort() {
	w.cancel(nil)
	_ = w.sealing.Wait() // Add or Finish reports its error
	w.b.mu.Lock()
	defer w.b.mu.Unlock()
	for _, p := range w.parts {
		if p.block != nil {
			w.b.unref(p.block)
		}
	}
	w.parts = nil
	w.account.Close()
}
