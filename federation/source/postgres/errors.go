package postgres

import (
	"context"
	"errors"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/federation/source/remote"
	"starcast/internal/sqlerr"
)

// SQLSTATEs that only this package looks for.
const (
	invalidSchemaName    = "3F000"
	serializationFailure = "40001"
	deadlockDetected     = "40P01"
	lockNotAvailable     = "55P03"
)

// linkError is a connection that could not be made, or was lost.
type linkError struct {
	config     *pgconn.Config
	cause      error
	connecting bool
}

func (e *linkError) Unwrap() error { return e.cause }

// Error gives the cause without the account of attempts that pgconn adds.
func (e *linkError) Error() string {
	if server, ok := errors.AsType[*pgconn.PgError](e.cause); ok {
		return server.Message
	}
	if network, ok := errors.AsType[*net.OpError](e.cause); ok {
		return network.Err.Error()
	}
	if errors.Is(e.cause, context.DeadlineExceeded) {
		return "timeout expired"
	}
	cause := e.cause
	if attempt, ok := errors.AsType[*pgconn.ConnectError](cause); ok {
		cause = attempt.Unwrap()
	}
	return strings.Join(strings.Fields(cause.Error()), " ")
}

// serverCode returns the SQLSTATE of an error that the server sent, or "".
func serverCode(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return server.Code
	}
	return ""
}

// unavailable reports whether err means that the server is out of reach, as
// opposed to refusing us.
func unavailable(err error) bool {
	link, ok := errors.AsType[*linkError](err)
	code := serverCode(err)
	return ok && (!link.connecting || code == "" || strings.HasPrefix(code, "57P") || strings.HasPrefix(code, "08"))
}

// explain makes an error fit for a client. One that means "the shard could not
// be read, try again or elsewhere" has a SQLSTATE of class 08. None has a cause
// that could be printed with more than we chose to show.
func (s *shard) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if link, ok := errors.AsType[*linkError](err); ok {
		e := s.explainLink(link)
		if failover, ok := errors.AsType[*failoverError](err); ok {
			e.Detail = strings.Join(failover.replicas, " ")
		}
		return e
	}
	if own, ok := errors.AsType[*sqlerr.Error](err); ok {
		return own
	}
	server, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	switch class := server.Code[:min(2, len(server.Code))]; {
	case class == "21" || class == "22":
		// The data is at fault, and one PostgreSQL would have said the same.
		return &sqlerr.Error{Code: server.Code, Message: server.Message, Detail: server.Detail, Hint: server.Hint}
	case server.Code == sqlerr.InsufficientPrivilege:
		return sqlerr.New(server.Code, "%s on shard %q", server.Message, s.name).
			WithHint("Grant role %q USAGE on the upstream schema and SELECT on the table.", s.db.servers[0].config.User)
	case server.Code == sqlerr.UndefinedTable || server.Code == sqlerr.UndefinedColumn ||
		server.Code == invalidSchemaName || server.Code == sqlerr.WrongObjectType:
		return sqlerr.New(sqlerr.SchemaChanged, "%s on shard %q", server.Message, s.name)
	}
	e := sqlerr.New(server.Code, "%s on shard %q", server.Message, s.name)
	e.Detail, e.Hint = server.Detail, server.Hint
	return e
}

func (s *shard) explainLink(link *linkError) *sqlerr.Error {
	if !link.connecting {
		return remote.Lost(s.name, address(link.config), link.Error())
	}
	e := remote.Unreachable(s.name, address(link.config), link.Error())
	switch serverCode(link) {
	case sqlerr.InvalidPassword:
		return e.WithHint("Correct the user name or the password in the source's URL.")
	case sqlerr.InvalidAuthorization:
		return e.WithHint("Check the user name in the source's URL, and that the upstream's pg_hba.conf admits it from this host.")
	case sqlerr.InvalidCatalogName:
		return e.WithHint("Correct the database name in the source's URL.")
	case sqlerr.InsufficientPrivilege:
		return e.WithHint("Grant role %q CONNECT on the database.", link.config.User)
	case sqlerr.TooManyConnections:
		return e.WithHint("Lower the source's pool_size, or raise the upstream's connection limit.")
	}
	return e
}
