package session

import (
	"context"

	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/federation/session/syntax"
	"starcast/internal/sqlerr"
)

// The transaction statuses of ReadyForQuery.
const (
	idle    = 'I'
	inBlock = 'T'
	failed  = 'E'
)

// SQLSTATEs that only sessions meet.
const (
	activeTransaction   = "25001"
	noActiveTransaction = "25P01"
	undefinedSchema     = "3F000"
	duplicateCursor     = "42P03"
	undefinedFile       = "58P01"
)

func (s *session) status() byte { return s.conn.TxStatus() }

// beginImplicit opens a block for the client's implicit transaction, unless one
// is open. Whatever the companion has pending becomes part of it.
func (s *session) beginImplicit(ctx context.Context) error {
	if s.status() != idle {
		return nil
	}
	err := s.exchange(ctx, discard, &pgproto3.Query{String: "BEGIN"})
	s.implicit = s.status() != idle
	return err
}

// holdTransaction makes it safe to send the companion a Sync or a Query of the
// session's own, by keeping pending work from being committed.
func (s *session) holdTransaction(ctx context.Context) error {
	if !s.pending {
		return nil
	}
	return s.beginImplicit(ctx)
}

// enterControl readies the session for a statement that begins or ends a
// transaction or savepoint, so that an implicit one behaves as PostgreSQL's do.
func (s *session) enterControl(statement *syntax.Statement) error {
	if !s.implicit {
		return nil
	}
	switch statement.Kind {
	case syntax.Begin:
		s.mute = activeTransaction
	case syntax.End:
		s.client.Notice(&sqlerr.Error{Severity: "WARNING", Code: noActiveTransaction, Message: "there is no transaction in progress"})
	default:
		return sqlerr.New(noActiveTransaction, "%s can only be used in transaction blocks", statement.Name)
	}
	return nil
}

// usable fails in a transaction that awaits its ROLLBACK.
func (s *session) usable() error {
	if s.status() == failed {
		return sqlerr.New(sqlerr.InFailedTransaction,
			"current transaction is aborted, commands ignored until end of transaction block")
	}
	return nil
}

// abort fails the companion's transaction for an error that it may not have
// seen, and returns what the client is to be told.
func (s *session) abort(cause error) error {
	s.requests, s.mute = nil, ""
	switch {
	case s.conn.IsClosed():
		return lost(cause)
	case s.ctx.Err() == nil && (s.pending || s.status() == inBlock):
		// Any error will do, and one of syntax needs no privilege or snapshot.
		err := s.exchange(context.Background(), discard, &pgproto3.Query{String: "fail the transaction"})
		if s.conn.IsClosed() {
			return lost(err)
		}
	}
	return s.charset.message(sqlerr.From(cause))
}

func (s *session) Sync(ctx context.Context) (status byte, err error) {
	switch {
	case s.implicit:
		// In a failed transaction COMMIT rolls back.
		s.implicit = false
		err = s.exchange(ctx, discard, &pgproto3.Query{String: "COMMIT"})
	case s.pending:
		err = s.exchange(ctx, discard, &pgproto3.Sync{})
	}
	if s.status() == idle {
		s.endTransaction()
	} else if !s.lingering {
		s.conn.Release()
	}
	s.reportParameters()
	s.showIdle()
	return s.status(), err
}

func (s *session) showIdle() { s.entry.Idle(s.status(), s.reported["application_name"]) }

// endTransaction frees what lasts as long as a transaction.
func (s *session) endTransaction() {
	s.closePortals()
	if s.snapshots != nil {
		s.snapshots.Close()
		s.snapshots = nil
	}
	s.lingering = false
	s.conn.Release()
}
