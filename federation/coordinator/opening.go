package coordinator

import (
	"sync"
	"time"

	"starcast/federation/worker"
	"starcast/internal/vector"
)

// A statement can start again only until its client sees a row. So the first rows
// are held back until there are openingBytes of them, and a small result is never
// cut short. A slow one goes out after openingTime, by when a peer that was silent
// from the start has been given up.
const (
	openingBytes = 64 << 10
	openingTime  = 10 * time.Second
)

// opening holds back the first rows of a result.
type opening struct {
	emit  worker.Emit
	timer *time.Timer

	// mu also keeps the calls of emit apart.
	mu   sync.Mutex
	held []*vector.Batch
	size int64
	over bool
	// lost is why some held rows were not emitted.
	lost error
}

func newOpening(emit worker.Emit) *opening {
	o := &opening{emit: emit}
	o.timer = time.AfterFunc(openingTime, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		_ = o.flush() // add or end reports it
	})
	return o
}

func (o *opening) add(b *vector.Batch) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.size += b.Size() + int64(b.Rows); !o.over && o.size < openingBytes {
		if b.Rows > 0 {
			o.held = append(o.held, b.Clone())
		}
		return nil
	}
	if err := o.flush(); err != nil {
		return err
	}
	return o.emit(b)
}

// end emits what is held, unless the rows ended in a failure. Emit is not called again.
func (o *opening) end(failure error) error {
	o.timer.Stop()
	o.mu.Lock()
	defer o.mu.Unlock()
	if failure != nil {
		o.held = nil
		return failure
	}
	return o.flush()
}

func (o *opening) flush() error {
	held := o.held
	o.held, o.over = nil, true
	for _, b := range held {
		if o.lost == nil {
			o.lost = o.emit(b)
		}
	}
	return o.lost
}
