package mysql

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"

	mysqldriver "github.com/go-sql-driver/mysql"

	"starcast/federation/source/remote"
	"starcast/internal/sqlerr"
)

// The server's error numbers.
const (
	tooManyConnections     = 1040
	databaseDenied         = 1044
	loginDenied            = 1045
	unknownDatabase        = 1049
	serverShutdown         = 1053
	unknownColumn          = 1054
	hostDenied             = 1130
	tableDenied            = 1142
	columnDenied           = 1143
	unknownTable           = 1146
	tooManyUserConnections = 1203
	lockWaitTimeout        = 1205
	deadlock               = 1213
	userLimitReached       = 1226
	queryInterrupted       = 1317
	invalidView            = 1356
	tableRebuilt           = 1412
	loginDeniedNoPassword  = 1698
	connectionKilled       = 1927
	statementTimeout       = 1969
	queryTimeout           = 3024
	insecureTransport      = 3159
	clientTimedOut         = 4031
)

// SQLSTATEs that only this package gives.
const (
	characterNotInRepertoire = "22021"
	serializationFailure     = "40001"
	lockNotAvailable         = "55P03"
	upstreamError            = "HV000"
)

// linkError is a connection that could not be made, or was lost.
type linkError struct {
	cause      error
	connecting bool
}

func (e *linkError) Unwrap() error { return e.cause }

func (e *linkError) Error() string {
	if refusal, ok := errors.AsType[*mysqldriver.MySQLError](e.cause); ok {
		return refusal.Message
	}
	if network, ok := errors.AsType[*net.OpError](e.cause); ok {
		return network.Err.Error()
	}
	switch {
	case errors.Is(e.cause, context.DeadlineExceeded):
		return "timeout expired"
	case errors.Is(e.cause, io.EOF) || errors.Is(e.cause, mysqldriver.ErrInvalidConn):
		return "the server closed the connection"
	}
	return e.cause.Error()
}

// errorNumber returns the number of an error that the server sent, or 0.
func errorNumber(err error) uint16 {
	if refusal, ok := errors.AsType[*mysqldriver.MySQLError](err); ok {
		return refusal.Number
	}
	return 0
}

// refused reports whether the server failed one statement and can take another.
func refused(err error) bool {
	_, lost := errors.AsType[*linkError](err)
	return errorNumber(err) != 0 && !lost
}

func endsSession(e *mysqldriver.MySQLError) bool {
	return e.Number == serverShutdown || e.Number == connectionKilled || e.Number == clientTimedOut || string(e.SQLState[:2]) == "08"
}

// explain makes an error fit for a client. One that means "the shard could not
// be read, try again or elsewhere" has a SQLSTATE of class 08.
func (s *shard) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if link, ok := errors.AsType[*linkError](err); ok {
		return s.explainLink(link)
	}
	refusal, ok := errors.AsType[*mysqldriver.MySQLError](err)
	if !ok {
		return err
	}
	as := func(code string) *sqlerr.Error { return sqlerr.New(code, "%s on shard %q", refusal.Message, s.name) }
	switch refusal.Number {
	case databaseDenied, tableDenied, columnDenied:
		return as(sqlerr.InsufficientPrivilege).WithHint("Grant user %q SELECT on the upstream table.", s.server.config.User)
	case unknownDatabase, unknownTable, unknownColumn, invalidView:
		return as(sqlerr.SchemaChanged)
	case tableRebuilt, deadlock:
		return as(serializationFailure).WithHint("Run the transaction again.")
	case lockWaitTimeout:
		return as(lockNotAvailable)
	case queryInterrupted:
		return as(sqlerr.QueryCanceled)
	case statementTimeout, queryTimeout:
		return as(sqlerr.QueryCanceled).WithHint("Raise the upstream's max_statement_time (MariaDB) or max_execution_time (MySQL).")
	}
	return as(upstreamError).WithDetail("The upstream's error number is %d.", refusal.Number)
}

func (s *shard) explainLink(link *linkError) error {
	if !link.connecting {
		return remote.Lost(s.name, s.server.address(), link.Error())
	}
	e := remote.Unreachable(s.name, s.server.address(), link.Error())
	if _, ok := errors.AsType[*tls.CertificateVerificationError](link); ok {
		return e.WithHint("Set ssl-ca in the source's URL to the authority that signed the server's certificate, and use a host name that it lists.")
	}
	if errors.Is(link, mysqldriver.ErrNoTLS) {
		return e.WithHint("Turn on TLS in the server, or lower ssl-mode in the source's URL.")
	}
	switch errorNumber(link) {
	case loginDenied, loginDeniedNoPassword:
		return e.WithHint("Correct the user name or the password in the source's URL, and meet any TLS requirement of the account.")
	case hostDenied:
		return e.WithHint("Create the upstream user for this host.")
	case unknownDatabase, databaseDenied:
		return e.WithHint("Correct the database name in the source's URL, or grant user %q SELECT on it.", s.server.config.User)
	case tooManyConnections, tooManyUserConnections, userLimitReached:
		return e.WithHint("Lower the source's pool_size, or raise the upstream's connection limit.")
	case insecureTransport:
		return e.WithHint("Set ssl-mode=REQUIRED in the source's URL.")
	}
	return e
}
