// Package activity lists and signals the sessions of all peers, for
// pg_stat_activity, pg_cancel_backend and pg_terminate_backend. A tool behind a
// load balancer asks whichever peer it reaches. The package knows no SQL.
package activity

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"starcast/cluster"
	"starcast/internal/sqlerr"
	"starcast/wire"
)

const (
	listMethod   = "sessions"
	signalMethod = "signal"
	// peerWait is how long a peer may take to list its sessions before it is left out.
	peerWait = 3 * time.Second
	// maxWaitMS keeps a wait within what a time.Duration holds.
	maxWaitMS = 1 << 40
)

// User is who asks.
type User struct {
	Name  string
	Admin bool
}

func (u User) controls(row Row) bool { return u.Admin || u.Name == row.User }

// Registry holds this peer's sessions. It is safe for concurrent use.
type Registry struct {
	node *cluster.Node

	mu      sync.Mutex
	entries map[*Entry]struct{}
}

// New returns an empty registry, which answers the other peers through node.
func New(node *cluster.Node) *Registry {
	r := &Registry{node: node, entries: map[*Entry]struct{}{}}
	node.Handle(listMethod, r.serveList)
	node.Handle(signalMethod, r.serveSignal)
	return r
}

func (r *Registry) own() []*Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.entries))
}

func (r *Registry) serveList(_ context.Context, _ []byte, send func([]byte) error) error {
	var rows []Row
	for _, e := range r.own() {
		rows = append(rows, e.describe())
	}
	message, err := json.Marshal(rows)
	if err != nil {
		return err
	}
	return send(message)
}

// located is a session and the peer that has it.
type located struct {
	Row
	peer string
}

// gather returns the sessions of the peers that answer, oldest first.
func (r *Registry) gather(ctx context.Context) (all []located) {
	ctx, cancel := context.WithTimeout(ctx, peerWait)
	defer cancel()
	members := r.node.Members()
	rows := make([][]Row, len(members))
	var calls sync.WaitGroup
	for i, member := range members {
		calls.Go(func() {
			// Sessions must stay in reach when a peer is in trouble, most of all then.
			_ = r.node.Call(ctx, member.Name, listMethod, nil, func(message []byte) error { return json.Unmarshal(message, &rows[i]) })
		})
	}
	calls.Wait()
	for i, member := range members {
		for _, row := range rows[i] {
			all = append(all, located{row, member.Name})
		}
	}
	slices.SortFunc(all, func(a, b located) int { return a.Connected.Compare(b.Connected) })
	return all
}

// List returns the cluster's sessions as a user may see them. It is never nil.
func (r *Registry) List(ctx context.Context, viewer User) []Row {
	rows := []Row{}
	for _, session := range r.gather(ctx) {
		if !viewer.controls(session.Row) {
			session.Query, session.Private = "<insufficient privilege>", Private{}
		}
		rows = append(rows, session.Row)
	}
	return rows
}

// Signal cancels a session's statement, or terminates the session.
type Signal struct {
	PID       int32
	Terminate bool
	// WaitMS is how many milliseconds to wait for the session to end.
	WaitMS int64
}

// addressedSignal cannot reach a later session that was given the same PID.
type addressedSignal struct {
	Signal
	Connected time.Time
}

// Signal delivers a signal. As in PostgreSQL, one that finds no session or waits
// in vain gives a warning, and not an error.
func (r *Registry) Signal(ctx context.Context, sender User, signal Signal) (warning *sqlerr.Error, err error) {
	if signal.WaitMS < 0 {
		return nil, sqlerr.New(sqlerr.NumericValueOutOfRange, `"timeout" must not be negative`)
	}
	targets := slices.DeleteFunc(r.gather(ctx), func(session located) bool { return session.PID != signal.PID })
	switch {
	case len(targets) == 0:
		return warn("PID %d is not a PostgreSQL backend process", signal.PID), nil
	case len(targets) > 1:
		return nil, sqlerr.New(sqlerr.CardinalityViolation, "PID %d is ambiguous", signal.PID).
			WithDetail("Peers %q and %q each have such a session.", targets[0].peer, targets[1].peer)
	case !sender.controls(targets[0].Row):
		return nil, sqlerr.New(sqlerr.InsufficientPrivilege, "permission denied to signal process %d", signal.PID).
			WithDetail("Only admins may signal the sessions of other users.")
	}
	request, err := json.Marshal(addressedSignal{signal, targets[0].Connected})
	if err != nil {
		return nil, err
	}
	err = r.node.Call(ctx, targets[0].peer, signalMethod, request, func([]byte) error {
		warning = warn("backend with PID %d did not terminate within %d milliseconds", signal.PID, signal.WaitMS)
		return nil
	})
	return warning, err
}

// serveSignal sends a message only if it has waited in vain.
func (r *Registry) serveSignal(ctx context.Context, request []byte, send func([]byte) error) error {
	var signal addressedSignal
	if err := json.Unmarshal(request, &signal); err != nil {
		return err
	}
	entries := r.own()
	i := slices.IndexFunc(entries, func(e *Entry) bool {
		row := e.describe()
		return row.PID == signal.PID && row.Connected.Equal(signal.Connected)
	})
	if i < 0 {
		return nil
	}
	target := entries[i]
	if !signal.Terminate {
		target.cancel()
		return nil
	}
	target.client.Terminate(wire.Terminated())
	if signal.WaitMS == 0 {
		return nil
	}
	select {
	case <-target.removed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Duration(min(signal.WaitMS, maxWaitMS)) * time.Millisecond):
		return send([]byte("late"))
	}
}

func warn(format string, args ...any) *sqlerr.Error {
	const warningCode = "01000"
	warning := sqlerr.New(warningCode, format, args...)
	warning.Severity = "WARNING"
	return warning
}
