package cluster

import (
	"encoding/json"
	"errors"
	"fmt"

	"starcast/internal/sqlerr"
)

var errNotMember = errors.New("it is not a running member of the cluster")

// UnreachableError is in the chain of an error that came from losing a peer,
// and not from the work it was given. That work can be tried elsewhere.
// Clients see SQLSTATE 08006.
type UnreachableError struct {
	Peer   string
	Reason string
	// Declined says that the peer is well, and only unfit for this work.
	Declined bool
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("peer %q is unreachable: %s", e.Peer, e.Reason)
}

func unreachable(peer string, reason error) error {
	return sqlerr.New(sqlerr.ConnectionFailure, "%w", &UnreachableError{Peer: peer, Reason: reason.Error()})
}

// failure is a handler's error on its way to the caller.
type failure struct {
	Error       sqlerr.Error
	Unreachable *UnreachableError `json:",omitempty"`
}

func encodeFailure(err error) []byte {
	f := failure{Error: *sqlerr.From(err)}
	f.Unreachable, _ = errors.AsType[*UnreachableError](err)
	text, _ := json.Marshal(f) // strings and numbers always marshal
	return text
}

func decodeFailure(text []byte) error {
	var f failure
	if err := json.Unmarshal(text, &f); err != nil {
		return sqlerr.New(sqlerr.ProtocolViolation, "a peer sent a malformed error: %w", err)
	}
	if f.Unreachable != nil {
		return sqlerr.New(sqlerr.ConnectionFailure, "%w", f.Unreachable)
	}
	return &f.Error
}
