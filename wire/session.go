package wire

import (
	"context"

	"github.com/jackc/pgx/v5/pgproto3"
)

// Handler opens sessions for clients that have logged in.
type Handler interface {
	// Open sends the client its ParameterStatus messages and returns its session.
	// ctx lives as long as the connection. An error ends the connection.
	Open(ctx context.Context, client *Client) (Session, error)
}

// Session answers one client's messages. Calls other than Cancel come from one
// goroutine, with a context that ends when the connection does.
type Session interface {
	// PID is the process ID that the client is given, unique on this server.
	PID() uint32
	// Handle answers a Query, FunctionCall, Parse, Bind, Describe, Execute or
	// Close, and may keep the message. It sends every reply but ErrorResponse and
	// ReadyForQuery. After an error, messages are discarded up to the next Sync;
	// an error of severity FATAL ends the connection.
	Handle(ctx context.Context, message pgproto3.FrontendMessage) error
	// Sync ends the implicit transaction, after a Query or at a Sync message. It
	// returns the transaction status, also with an error.
	Sync(ctx context.Context) (status byte, err error)
	// Cancel stops the running statement, if there is one.
	Cancel()
	// Close frees what the session holds.
	Close()
}
