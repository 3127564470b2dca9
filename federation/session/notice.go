package session

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/federation/companion"
	"starcast/federation/session/activity"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// hear takes each notice of the companion.
func (s *session) hear(notice *pgconn.Notice) {
	switch request, private := companion.ParseRequest(notice); {
	case private && request.Waits():
		s.answer(request)
	case private:
		s.requests = append(s.requests, request)
	case notice.Code != s.mute:
		s.notify(sqlerr.From((*pgconn.PgError)(notice)))
	}
}

// answer lists or signals sessions, for a statement that is waiting.
func (s *session) answer(request companion.Request) {
	registry := s.manager.options.Activity
	asker := activity.User{Name: s.client.User, Admin: s.manager.options.Companion.Shadows().Admin(s.client.User)}
	ctx := s.handling
	var err error
	if request.Procedure == companion.ListSessions {
		err = s.conn.Answer(request, registry.List(ctx, asker), nil)
	} else {
		warning, failure := registry.Signal(ctx, asker, activity.Signal{
			PID: request.PID, Terminate: request.Procedure == companion.TerminateBackend, WaitMS: request.WaitMS,
		})
		if warning != nil {
			s.notify(warning)
		}
		if ctx.Err() != nil {
			return // The statement is being cancelled, perhaps by this very signal.
		}
		err = s.conn.Answer(request, warning == nil, failure)
	}
	if err != nil {
		s.stop(sqlerr.New(sqlerr.IOError, "could not store the result of %s: %w", request.Procedure, err))
	}
}

// notify sends a notice at once, since the statement may have long to run.
func (s *session) notify(notice *sqlerr.Error) {
	s.client.Notice(s.charset.message(notice))
	_ = s.client.Flush() // A failure ends the session's context.
}

// serveRequests carries out the procedures that the last statement called.
func (s *session) serveRequests(ctx context.Context) error {
	requests := s.requests
	s.requests = nil
	for _, request := range requests {
		table, err := s.charset.decode(request.Schema + "." + request.Table)
		if err != nil {
			return err
		}
		timeout, err := s.command(ctx, "SHOW statement_timeout")
		if err != nil {
			return err
		}
		err = timed(ctx, timeout[0], func(ctx context.Context) error {
			return s.manager.options.Coordinator.Call(ctx, request.Procedure, table)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// companionClient is the session as a coordinator.Client.
type companionClient struct {
	*companion.Conn
	session *session
}

func (c companionClient) Notice(notice *sqlerr.Error) { c.session.notify(notice) }

func (c companionClient) Query(ctx context.Context, sql string, types []sqltype.Type, emit func(*vector.Batch) error) error {
	defer c.session.seemBusy()
	return c.Conn.Query(ctx, sql, types, emit)
}
