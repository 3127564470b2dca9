package remote

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"starcast/internal/stack"
)

// maxIdle is how long an unused connection is kept.
const maxIdle = 5 * time.Minute

// Protocol is what a Pool does with connections of type C.
type Protocol[C any] struct {
	Connect func(context.Context) (C, error)
	// Reset ends a connection's transaction, if it has one, or else breaks it.
	Reset  func(C)
	Broken func(C) bool
	Close  func(C)
}

// Pool holds the connections to one server.
type Pool[C any] struct {
	// Slots has a unit for each connection in use. Its queue is first come,
	// first served, and TryAcquire never jumps it.
	Slots *semaphore.Weighted
	// Life ends when the pool closes, which then waits for its chores.
	Life     context.Context
	end      context.CancelFunc
	chores   sync.WaitGroup
	protocol Protocol[C]

	mu   sync.Mutex
	idle []*idle[C] // the last used is last
}

type idle[C any] struct {
	conn   C
	expiry *time.Timer
}

// NewPool returns a pool of up to size connections, which it makes on demand.
func NewPool[C any](size int, protocol Protocol[C]) *Pool[C] {
	p := &Pool[C]{Slots: semaphore.NewWeighted(int64(size)), protocol: protocol}
	p.Life, p.end = context.WithCancel(context.Background())
	return p
}

// Begin waits for a slot and runs start on a connection, which the caller must
// Release. If a pooled connection turns out to be dead, start runs again on a
// new one.
func (p *Pool[C]) Begin(ctx context.Context, start func(C) error) (none C, err error) {
	if err := p.Slots.Acquire(ctx, 1); err != nil {
		return none, err
	}
	return p.BeginInSlot(ctx, start)
}

// BeginInSlot is Begin for a caller that holds a slot, which it gives up on failure.
func (p *Pool[C]) BeginInSlot(ctx context.Context, start func(C) error) (none C, err error) {
	if c, ok := p.takeIdle(); ok {
		err := start(c)
		if err == nil {
			return c, nil
		}
		if !p.protocol.Broken(c) || ctx.Err() != nil {
			p.Release(c)
			return none, err
		}
		// What ended one connection has most likely ended the others.
		p.protocol.Close(c)
		p.closeIdle()
		if errors.Is(err, ErrUnresponsive) {
			p.Slots.Release(1)
			return none, err
		}
	}
	c, err := p.protocol.Connect(ctx)
	if err != nil {
		p.Slots.Release(1)
		// A dialer can meet ctx's deadline before ctx does, and the caller would blame the server.
		if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
			<-ctx.Done()
		}
		return none, err
	}
	if err := start(c); err != nil {
		p.Release(c)
		return none, err
	}
	return c, nil
}

func (p *Pool[C]) takeIdle() (c C, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return c, false
	}
	last := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	last.expiry.Stop()
	return last.conn, true
}

// Release ends c's transaction and frees its slot, without making the caller
// wait for the round trip.
func (p *Pool[C]) Release(c C) {
	finish := func() {
		defer p.Slots.Release(1)
		if !p.protocol.Broken(c) {
			p.protocol.Reset(c)
		}
		if p.protocol.Broken(c) || !p.keep(c) {
			p.protocol.Close(c)
		}
	}
	if !p.Spawn(finish) {
		finish()
	}
}

// Spawn runs a chore in the background, unless the pool is closed.
func (p *Pool[C]) Spawn(chore func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Life.Err() != nil {
		return false
	}
	p.chores.Go(func() {
		stack.Reserve()
		chore()
	})
	return true
}

func (p *Pool[C]) keep(c C) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Life.Err() != nil {
		return false
	}
	entry := &idle[C]{conn: c}
	p.idle = append(p.idle, entry)
	entry.expiry = time.AfterFunc(maxIdle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if at := slices.Index(p.idle, entry); at >= 0 {
			p.idle = slices.Delete(p.idle, at, at+1)
			p.protocol.Close(c)
		}
	})
	return true
}

func (p *Pool[C]) closeIdle() {
	for c, ok := p.takeIdle(); ok; c, ok = p.takeIdle() {
		p.protocol.Close(c)
	}
}

// Close ends the idle connections now, and the others when they are released.
func (p *Pool[C]) Close() {
	p.mu.Lock()
	p.end()
	p.mu.Unlock()
	p.chores.Wait()
	p.closeIdle()
}
