package session

import (
	"context"
	"fmt"
	"sync/atomic"

	"starcast/federation/bind"
	"starcast/federation/companion"
	"starcast/federation/coordinator"
	"starcast/federation/session/activity"
	"starcast/wire"
)

// Coordinator runs what reads federated tables.
type Coordinator interface {
	Run(ctx context.Context, request *coordinator.Request) (*coordinator.Result, error)
	Explain(ctx context.Context, request *coordinator.Request, options coordinator.ExplainOptions) ([]string, error)
	// Call carries out cache, uncache or refresh for a table, given as
	// source.table and unquoted. The caller is an admin.
	Call(ctx context.Context, procedure, table string) error
}

// Options configure a Manager.
type Options struct {
	// Companion must have a default for each of config.SettingNames.
	Companion   *companion.Companion
	Binder      *bind.Binder
	Coordinator Coordinator
	// Refresh brings the companion up to date with the sources, and reports whether
	// anything changed. Sessions call it freely, so it limits its own rate.
	Refresh func(ctx context.Context) (changed bool)
	// Activity lists the sessions, and lets one signal another.
	Activity *activity.Registry
}

// Manager opens sessions, as a wire.Handler.
type Manager struct {
	options Options
	// recalled counts the bytes that the sessions' recalls hold.
	recalled atomic.Int64
}

// NewManager returns a manager with no sessions.
func NewManager(options Options) *Manager { return &Manager{options: options} }

// Open connects a client to the companion.
func (m *Manager) Open(ctx context.Context, client *wire.Client) (wire.Session, error) {
	if err := checkStartup(client.Parameters); err != nil {
		return nil, err
	}
	conn, err := m.options.Companion.Connect(ctx, client.User, client.Parameters)
	if err != nil {
		return nil, err
	}
	s := &session{
		manager: m, client: client, conn: conn, ctx: ctx, handling: ctx, recall: recall{total: &m.recalled},
		statements: map[string]*prepared{}, portals: map[string]*portal{}, reported: map[string]string{},
	}
	conn.OnNotice = s.hear
	if err := s.greet(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	s.entry = m.options.Activity.Add(s.PID(), client, s.Cancel)
	s.showIdle()
	return s, nil
}

// greet checks what the client's startup parameters have set, and reports it.
func (s *session) greet(ctx context.Context) error {
	if err := s.checkSettings(ctx); err != nil {
		return err
	}
	role, err := s.command(ctx, "SELECT oid FROM pg_catalog.pg_roles WHERE rolname = current_user")
	if err != nil {
		return err
	}
	if _, err := fmt.Sscan(role[0], &s.role); err != nil {
		return err
	}
	s.reportParameters()
	s.stopWatching, err = s.watch()
	return err
}
