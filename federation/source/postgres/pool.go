package postgres

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/semaphore"
)

// maxIdle is how long an unused connection is kept.
const maxIdle = 5 * time.Minute

var errClosed = errors.New("the source has been closed")

// pool holds the connections to one server.
type pool struct {
	config       *pgconn.Config
	stallTimeout time.Duration
	// slots has a unit for each connection in use. Its queue is first come,
	// first served, and TryAcquire never jumps it.
	slots *semaphore.Weighted
	// probing admits one stall probe at a time.
	probing *semaphore.Weighted
	// life ends when the pool closes, which then waits for its chores.
	life   context.Context
	end    context.CancelFunc
	chores sync.WaitGroup

	mu   sync.Mutex
	idle []*conn // the last used is last
}

func newPool(config *pgconn.Config, options Options) *pool {
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = options.ConnectTimeout
	}
	dialer := &net.Dialer{
		Timeout:         config.ConnectTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3},
	}
	config.DialFunc = dialer.DialContext
	// These decide how a script is parsed, so the script cannot set them. They
	// beat a role's defaults, and poolers carry them from server to server.
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.RuntimeParams["standard_conforming_strings"] = "on"
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "starcast"
	}
	p := &pool{
		config: config, stallTimeout: options.StallTimeout,
		slots: semaphore.NewWeighted(int64(options.MaxConnections)), probing: semaphore.NewWeighted(1),
	}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

func address(config *pgconn.Config) string {
	return net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))) + "/" + config.Database
}

// begin waits for a slot and runs start on a connection.
func (p *pool) begin(ctx context.Context, start func(*conn) error) (*conn, error) {
	if err := p.slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return p.beginInSlot(ctx, start)
}

// beginInSlot is begin for a caller that holds a slot, which it gives up on
// failure. If a pooled connection turns out to be dead, a new one is tried.
func (p *pool) beginInSlot(ctx context.Context, start func(*conn) error) (*conn, error) {
	if c := p.takeIdle(); c != nil {
		err := start(c)
		if err == nil {
			return c, nil
		}
		if !c.broken || ctx.Err() != nil {
			c.release()
			return nil, err
		}
		// What ended one connection has most likely ended the others.
		c.close()
		p.closeIdle()
		if errors.Is(err, errUnresponsive) {
			p.slots.Release(1)
			return nil, err
		}
	}
	c, err := p.connect(ctx)
	if err != nil {
		p.slots.Release(1)
		return nil, err
	}
	if err := start(c); err != nil {
		c.release()
		return nil, err
	}
	return c, nil
}

func (p *pool) takeIdle() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	c.expiry.Stop()
	return c
}

// release ends c's transaction and frees its slot, without making the caller
// wait for the round trip.
func (c *conn) release() {
	p := c.pool
	finish := func() {
		defer p.slots.Release(1)
		if !c.broken && c.inTransaction {
			ctx, cancel := context.WithTimeout(p.life, p.config.ConnectTimeout)
			defer cancel()
			c.broken = c.runOrHangUp(ctx, statements("ROLLBACK")) != nil
		}
		if c.broken || !p.keep(c) {
			c.close()
		}
	}
	if !p.spawn(finish) {
		finish()
	}
}

// spawn runs a chore in the background, unless the pool is closed.
func (p *pool) spawn(chore func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return false
	}
	p.chores.Go(chore)
	return true
}

func (p *pool) keep(c *conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return false
	}
	p.idle = append(p.idle, c)
	c.expiry = time.AfterFunc(maxIdle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if at := slices.Index(p.idle, c); at >= 0 {
			p.idle = slices.Delete(p.idle, at, at+1)
			c.close()
		}
	})
	return true
}

func (p *pool) closeIdle() {
	for c := p.takeIdle(); c != nil; c = p.takeIdle() {
		c.close()
	}
}

// close ends the idle connections now, and the others when they are released.
func (p *pool) close() {
	p.mu.Lock()
	p.end()
	p.mu.Unlock()
	p.chores.Wait()
	p.closeIdle()
}
