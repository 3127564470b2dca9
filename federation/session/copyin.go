package session

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"
)

// copyIn passes a client's COPY data to the companion, while exchange listens
// for the outcome.
type copyIn struct {
	cancel context.CancelFunc
	done   sync.WaitGroup
	// failure is the client's reason for giving up.
	failure error
}

func (s *session) startCopyIn(ctx context.Context, simple bool) *copyIn {
	c := &copyIn{}
	ctx, c.cancel = context.WithCancel(ctx)
	out := pgproto3.NewFrontend(nil, s.conn.Conn())
	c.done.Go(func() {
		data, err := s.client.CopyIn(ctx)
		for ; err == nil; data, err = s.client.CopyIn(ctx) {
			if out.Send(&pgproto3.CopyData{Data: data}); out.Flush() != nil {
				return
			}
		}
		if errors.Is(err, io.EOF) {
			out.Send(&pgproto3.CopyDone{})
		} else {
			out.Send(&pgproto3.CopyFail{})
			if ctx.Err() == nil {
				c.failure = err
			}
		}
		if !simple {
			out.Send(&pgproto3.Flush{}) // The one sent with Execute was ignored.
		}
		_ = out.Flush() // exchange sees a broken connection for itself.
	})
	return c
}

// stop ends the copying, if there is any, and returns the client's failure.
func (c *copyIn) stop() error {
	if c == nil {
		return nil
	}
	c.cancel()
	c.done.Wait()
	return c.failure
}
