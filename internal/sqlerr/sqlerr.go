// Package sqlerr is the one error type that clients see. It carries the fields
// of PostgreSQL's ErrorResponse, and serves for notices too.
package sqlerr

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

// Error is an error or a notice in PostgreSQL's style: Message is one
// lower-case factual line, and Detail and Hint are sentences.
type Error struct {
	Severity string // ERROR when empty
	Code     string
	Message  string
	Detail   string
	Hint     string
	Position int32 // characters into the client's text, from 1; 0 if unknown

	Where, Schema, Table, Column, DataType, Constraint string

	InternalQuery    string
	InternalPosition int32
	File, Routine    string
	Line             int32

	cause error
}

// New formats an error with the given SQLSTATE. A %w verb records the cause.
func New(code, format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	return &Error{Code: code, Message: err.Error(), cause: errors.Unwrap(err)}
}

// Notice formats a message that does not fail the statement.
func Notice(format string, args ...any) *Error {
	return &Error{Severity: "NOTICE", Code: SuccessfulCompletion, Message: fmt.Sprintf(format, args...)}
}

// WithDetail sets Detail and returns e.
func (e *Error) WithDetail(format string, args ...any) *Error {
	e.Detail = fmt.Sprintf(format, args...)
	return e
}

// WithHint sets Hint and returns e.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.cause }

// From finds the client-facing error in err's chain. A server's error keeps
// its fields, a cancelled context reads as a cancelled statement, and anything
// else is an internal error.
func From(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if p, ok := errors.AsType[*pgconn.PgError](err); ok {
		return &Error{
			Severity: p.Severity, Code: p.Code, Message: p.Message, Detail: p.Detail, Hint: p.Hint,
			Position: p.Position, Where: p.Where, Schema: p.SchemaName, Table: p.TableName,
			Column: p.ColumnName, DataType: p.DataTypeName, Constraint: p.ConstraintName,
			InternalQuery: p.InternalQuery, InternalPosition: p.InternalPosition,
			File: p.File, Routine: p.Routine, Line: p.Line, cause: err,
		}
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return &Error{Code: QueryCanceled, Message: "canceling statement due to user request", cause: err}
	}
	return &Error{Code: InternalError, Message: err.Error(), cause: err}
}

// Is reports whether err reaches the client with the given SQLSTATE.
func Is(err error, code string) bool { return err != nil && From(err).Code == code }
