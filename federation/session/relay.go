package session

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/internal/sqlerr"
	"starcast/wire"
)

// cancelInterval spaces the cancel requests for one statement. A backend ignores
// one that comes before it has begun, so they go on until it answers.
const cancelInterval = 100 * time.Millisecond

// replyFunc takes a reply of the companion, which is valid until it returns.
type replyFunc func(pgproto3.BackendMessage)

func discard(pgproto3.BackendMessage) {}

// exchange sends messages to the companion and gives reply everything that comes
// back except errors, notices and status. The messages are a Query, or the
// extended protocol's; those get a Sync only if it would commit nothing of the
// client's, or after an error. If ctx ends, the statement is cancelled.
func (s *session) exchange(ctx context.Context, reply replyFunc, messages ...pgproto3.FrontendMessage) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	frontend := s.conn.Frontend()
	simple, synced := false, false
	for _, message := range messages {
		frontend.Send(message)
		switch message.(type) {
		case *pgproto3.Query:
			simple, synced = true, true
		case *pgproto3.Sync:
			synced = true
		case *pgproto3.Bind, *pgproto3.Execute:
			s.pending = true
		}
	}
	switch {
	case synced:
	case s.pending:
		frontend.Send(&pgproto3.Flush{})
	default:
		frontend.Send(&pgproto3.Sync{})
		synced = true
	}
	if err := frontend.Flush(); err != nil {
		return s.lastWords(err)
	}
	defer s.cancelWith(ctx)()

	var failure error
	var copying *copyIn
	defer func() { _ = copying.stop() }()
	for due := len(messages); synced || due > 0; {
		message, err := s.conn.ReceiveMessage(context.Background())
		if err != nil {
			return lost(err)
		}
		switch m := message.(type) {
		case *pgproto3.ReadyForQuery:
			s.pending = false
			s.trackEncoding()
			return failure
		case *pgproto3.ErrorResponse:
			failure = pgconn.ErrorResponseToPgError(m)
			if cause := copying.stop(); cause != nil {
				failure = cause
			}
			if !synced {
				frontend.Send(&pgproto3.Sync{})
				if synced = true; frontend.Flush() != nil {
					return lost(failure)
				}
			}
			continue
		case *pgproto3.NoticeResponse, *pgproto3.ParameterStatus, *pgproto3.NotificationResponse:
			continue
		case *pgproto3.CopyInResponse:
			reply(m)
			copying = s.startCopyIn(ctx, simple)
			continue
		case *pgproto3.ParseComplete, *pgproto3.BindComplete, *pgproto3.CloseComplete, *pgproto3.RowDescription,
			*pgproto3.NoData, *pgproto3.CommandComplete, *pgproto3.EmptyQueryResponse, *pgproto3.PortalSuspended:
			due--
		}
		reply(message)
	}
	return nil
}

// command runs the session's own SQL inside the client's transaction, and
// returns the first column of each row.
func (s *session) command(ctx context.Context, sql string) (values []string, err error) {
	if err := s.holdTransaction(ctx); err != nil {
		return nil, err
	}
	err = s.exchange(ctx, func(message pgproto3.BackendMessage) {
		if row, ok := message.(*pgproto3.DataRow); ok {
			values = append(values, string(row.Values[0]))
		}
	}, &pgproto3.Query{String: sql})
	return values, err
}

// exec is command for SQL that returns nothing.
func (s *session) exec(ctx context.Context, sql string) error {
	_, err := s.command(ctx, sql)
	return err
}

// seemBusy keeps the companion's idle timeouts from ending a session that waits
// for the peers. Any message stops them until the next ReadyForQuery.
func (s *session) seemBusy() {
	s.conn.Frontend().Send(&pgproto3.Flush{})
	_ = s.conn.Frontend().Flush() // watch sees a broken connection.
}

// cancelWith cancels the companion's statement when ctx ends. The function it
// returns waits for a request under way, which would else hit the next statement.
func (s *session) cancelWith(ctx context.Context) (answered func()) {
	if ctx.Done() == nil {
		return func() {}
	}
	finished, quiet := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(quiet)
		for {
			attempt, cancel := context.WithTimeout(context.Background(), time.Second)
			_ = s.conn.CancelRequest(attempt) // It is tried again.
			cancel()
			select {
			case <-finished:
				return
			case <-time.After(cancelInterval):
			}
		}
	})
	return func() {
		if !stop() {
			close(finished)
			<-quiet
		}
	}
}

// lastWords returns the reason that a companion which has hung up left behind.
func (s *session) lastWords(cause error) error {
	ctx, cancel := context.WithTimeout(context.Background(), cancelInterval)
	defer cancel()
	for {
		if _, err := s.conn.ReceiveMessage(ctx); err != nil {
			return lost(errors.Join(err, cause))
		}
	}
}

// lost returns the error that ends a session whose companion connection has failed.
func lost(cause error) *sqlerr.Error {
	if _, told := errors.AsType[*pgconn.PgError](cause); told {
		return wire.Fatal(sqlerr.From(cause))
	}
	return wire.Fatal(sqlerr.New(sqlerr.AdminShutdown, "terminating connection because its backend process has ended"))
}
