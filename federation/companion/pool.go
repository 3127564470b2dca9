package companion

import (
	"context"

	"github.com/jackc/puddle/v2"
)

// pool holds our own connections for one role. It opens them on demand.
type pool struct{ conns *puddle.Pool[*Conn] }

func newPool(in *instance, role string, size int) *pool {
	conns, _ := puddle.NewPool(&puddle.Config[*Conn]{ // it fails only for a size below 1
		Constructor: func(ctx context.Context) (*Conn, error) { return in.dial(ctx, role, Database, ownParameters()) },
		Destructor:  (*Conn).Close,
		MaxSize:     int32(max(size, 1)),
	})
	return &pool{conns}
}

// with lends use a connection, and keeps it only if it comes back idle.
func (p *pool) with(ctx context.Context, use func(*Conn) error) error {
	resource, err := p.conns.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := resource.Value()
	defer func() {
		if conn.IsClosed() || conn.IsBusy() || conn.TxStatus() != 'I' {
			resource.Destroy()
		} else {
			resource.Release()
		}
	}()
	return use(conn)
}

func (p *pool) exec(ctx context.Context, script string) error {
	return p.with(ctx, func(conn *Conn) error { return conn.exec(ctx, script) })
}

func (p *pool) close() { p.conns.Close() }
