package session

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/federation/session/syntax"
	"starcast/internal/codec"
	"starcast/internal/sqlerr"
)

// portal is a statement that is ready to run, or is part of the way through.
type portal struct {
	*prepared
	name string
	// job is nil if the companion has the portal, under the same name.
	job *job
	// simple marks a statement of the simple protocol, which describes its own
	// rows and has not been sent to the companion.
	simple bool
}

func (p *portal) controlsTransaction() bool {
	return p.Kind == syntax.Begin || p.Kind == syntax.End || p.Kind == syntax.Savepoint
}

// stop ends the portal's work on the peers.
func (p *portal) stop() {
	if p.job != nil {
		p.job.stop()
	}
}

func (s *session) closePortal(name string) {
	if p := s.portals[name]; p != nil {
		p.stop()
		delete(s.portals, name)
	}
}

func (s *session) closePortals() {
	for name := range s.portals {
		s.closePortal(name)
	}
}

func (s *session) parse(ctx context.Context, m *pgproto3.Parse) error {
	delete(s.statements, "")
	statements, err := s.split(m.Query)
	if err != nil {
		return err
	}
	p := &prepared{Statement: &syntax.Statement{}}
	switch len(statements) {
	case 0:
	case 1:
		p.Statement = statements[0]
	default:
		return sqlerr.New(sqlerr.SyntaxError, "cannot insert multiple commands into a prepared statement")
	}
	if err := s.admit(ctx, p.Statement); err != nil {
		return err
	}
	prepare := func() error {
		return s.exchange(ctx, p.record, m, &pgproto3.Describe{ObjectType: 'S', Name: m.Name})
	}
	if p.Query != "" || p.Inner != nil {
		err = s.withCurrentCatalog(ctx, prepare)
	} else {
		err = prepare()
	}
	if err != nil {
		return err
	}
	s.statements[m.Name] = p
	s.client.Send(&pgproto3.ParseComplete{})
	return nil
}

func (s *session) statement(name string) (*prepared, error) {
	switch p := s.statements[name]; {
	case p != nil:
		return p, nil
	case name == "":
		return nil, sqlerr.New(sqlerr.InvalidStatementName, "unnamed prepared statement does not exist")
	}
	return nil, sqlerr.New(sqlerr.InvalidStatementName, "prepared statement %q does not exist", name)
}

func (s *session) bind(ctx context.Context, m *pgproto3.Bind) error {
	statement, err := s.statement(m.PreparedStatement)
	if err != nil {
		return err
	}
	s.entry.Working(statement.Text)
	name := m.DestinationPortal
	if old := s.portals[name]; name != "" && old != nil && old.job != nil {
		return sqlerr.New(duplicateCursor, "cursor %q already exists", name)
	}
	s.closePortal(name)
	if err := statement.check(m); err != nil {
		return err
	}
	if err := s.admit(ctx, statement.Statement); err != nil {
		return err
	}
	p := &portal{prepared: statement, name: name}
	if p.job, err = s.route(ctx, statement.Statement, statement.parameters, m); err != nil {
		return locate(err, statement.Offset)
	}
	if p.job != nil {
		err = p.job.promise(statement.fields)
	} else {
		err = s.bindCompanion(ctx, statement, m)
	}
	if err != nil {
		return err
	}
	s.portals[name] = p
	s.client.Send(&pgproto3.BindComplete{})
	return nil
}

func (s *session) bindCompanion(ctx context.Context, statement *prepared, m *pgproto3.Bind) error {
	if m.PreparedStatement != "" {
		return explainGuard(s.exchange(ctx, discard, m))
	}
	text, err := s.charset.encode(statement.Text)
	if err != nil {
		return err
	}
	return explainGuard(s.exchange(ctx, discard, &pgproto3.Parse{Query: text, ParameterOIDs: statement.parameters}, m))
}

// check makes the tests of a Bind message that the companion would.
func (p *prepared) check(m *pgproto3.Bind) error {
	switch formats, results := len(m.ParameterFormatCodes), len(m.ResultFormatCodes); {
	case formats > 1 && formats != len(m.Parameters):
		return sqlerr.New(sqlerr.ProtocolViolation, "bind message has %d parameter formats but %d parameters", formats, len(m.Parameters))
	case len(m.Parameters) != len(p.parameters):
		return sqlerr.New(sqlerr.ProtocolViolation, "bind message supplies %d parameters, but prepared statement %q requires %d",
			len(m.Parameters), m.PreparedStatement, len(p.parameters))
	case results > 1 && p.fields != nil && results != len(p.fields):
		return sqlerr.New(sqlerr.ProtocolViolation, "bind message has %d result formats but query has %d columns", results, len(p.fields))
	}
	for _, code := range slices.Concat(m.ParameterFormatCodes, m.ResultFormatCodes) {
		if code != codec.TextFormat && code != codec.BinaryFormat {
			return sqlerr.New(sqlerr.InvalidParameterValue, "unsupported format code: %d", code)
		}
	}
	return nil
}

// formatOf reads a Bind message's list of formats, which has none, one or all.
func formatOf(formats []int16, i int) int16 {
	if len(formats) == 0 {
		return codec.TextFormat
	}
	return formats[min(i, len(formats)-1)]
}

func (s *session) describe(ctx context.Context, m *pgproto3.Describe) error {
	if m.ObjectType == 'S' {
		statement, err := s.statement(m.Name)
		if err != nil {
			return err
		}
		s.client.Send(&pgproto3.ParameterDescription{ParameterOIDs: statement.parameters})
		s.client.Send(rowDescription(statement.fields, nil))
		return nil
	}
	if p := s.portals[m.Name]; m.ObjectType == 'P' && p != nil && p.job != nil {
		s.client.Send(rowDescription(p.fields, p.job.bind.ResultFormatCodes))
		return nil
	}
	return s.exchange(ctx, s.client.Send, m)
}

func rowDescription(fields []pgproto3.FieldDescription, formats []int16) pgproto3.BackendMessage {
	if fields == nil {
		return &pgproto3.NoData{}
	}
	fields = slices.Clone(fields)
	for i := range fields {
		fields[i].Format = formatOf(formats, i)
	}
	return &pgproto3.RowDescription{Fields: fields}
}

func (s *session) execute(ctx context.Context, m *pgproto3.Execute) error {
	p := s.portals[m.Portal]
	if p == nil {
		// A cursor made by DECLARE, if anything.
		return s.exchange(ctx, s.client.Send, m)
	}
	s.entry.Working(p.Text)
	// As in PostgreSQL, a negative count is no limit.
	if err := s.run(ctx, p, uint32(max(int32(m.MaxRows), 0))); err != nil {
		s.closePortal(m.Portal)
		return locate(err, p.Offset)
	}
	return nil
}

// release answers Close.
func (s *session) release(ctx context.Context, m *pgproto3.Close) error {
	switch m.ObjectType {
	case 'S':
		delete(s.statements, m.Name)
	case 'P':
		s.closePortal(m.Name)
	}
	return s.exchange(ctx, s.client.Send, m)
}
