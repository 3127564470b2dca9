package session

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/federation/companion"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// hear takes each notice of the companion.
func (s *session) hear(notice *pgconn.Notice) {
	switch request, private := companion.ParseRequest(notice); {
	case private && request.PID != 0:
		s.manager.signal(request)
	case private:
		s.requests = append(s.requests, request)
	case notice.Code != s.mute:
		s.notify(sqlerr.From((*pgconn.PgError)(notice)))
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
