package session

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/federation/companion"
	"starcast/federation/coordinator"
	"starcast/federation/session/activity"
	"starcast/internal/sqlerr"
	"starcast/wire"
)

// session implements wire.Session.
type session struct {
	manager *Manager
	client  *wire.Client
	conn    *companion.Conn
	entry   *activity.Entry
	// role is the OID of the user, who can take no other role.
	role uint32
	// ctx lasts as long as the client's connection. During Handle, handling is the
	// message's own context, and otherwise the same as ctx.
	ctx, handling context.Context
	stopWatching  func()

	statements map[string]*prepared
	portals    map[string]*portal
	// reported holds the last ParameterStatus sent for each name.
	reported map[string]string

	// pending says that the companion has bound or run a statement since its last
	// ReadyForQuery, so that a Sync would commit the implicit transaction.
	pending bool
	// implicit says that the companion's transaction block is one that the session
	// opened to stand for the client's implicit transaction.
	implicit bool
	// lingering says that a cursor or suspended portal of this transaction may
	// still read rows that were handed over.
	lingering bool
	// snapshots are those of a REPEATABLE READ transaction.
	snapshots *coordinator.Transaction
	// charset is the client's encoding, even while the companion's is switched.
	charset  charset
	switched bool
	recall   recall
	// mute is the SQLSTATE of a notice that the client is not to see.
	mute string
	// requests wait for the statement that made them to finish.
	requests []companion.Request

	mu sync.Mutex
	// interrupt stops the message being handled, if there is one.
	interrupt context.CancelCauseFunc
}

func (s *session) PID() uint32 { return s.conn.PublicPID() }

func (s *session) Cancel() { s.stop(canceled("user request")) }

// stop fails the message being handled, if there is one.
func (s *session) stop(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.interrupt != nil {
		s.interrupt(cause)
	}
}

func canceled(reason string) error {
	return sqlerr.New(sqlerr.QueryCanceled, "canceling statement due to %s", reason)
}

func (s *session) Handle(ctx context.Context, message pgproto3.FrontendMessage) error {
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	s.mu.Lock()
	s.interrupt = interrupt
	s.mu.Unlock()
	s.handling = ctx
	defer func() { s.handling = s.ctx }()

	var err error
	switch m := message.(type) {
	case *pgproto3.Query:
		err = s.query(ctx, m.String)
	case *pgproto3.Parse:
		err = s.parse(ctx, m)
	case *pgproto3.Bind:
		err = s.bind(ctx, m)
	case *pgproto3.Describe:
		err = s.describe(ctx, m)
	case *pgproto3.Execute:
		err = s.execute(ctx, m)
	case *pgproto3.Close:
		err = s.release(ctx, m)
	default:
		err = sqlerr.New(sqlerr.FeatureNotSupported, "fast-path function calls are not supported")
	}
	if err != nil {
		return s.abort(interruption(ctx, err))
	}
	return nil
}

// interruption gives an error that came of ctx's end the reason for that end.
func interruption(ctx context.Context, err error) error {
	if ctx.Err() != nil && err != nil && sqlerr.From(err).Severity != "FATAL" {
		return context.Cause(ctx)
	}
	return err
}

func (s *session) Close() {
	s.stopWatching()
	s.endTransaction()
	s.recall.forget()
	s.conn.Close()
	s.entry.Remove()
}
