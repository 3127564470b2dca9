package session

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/federation/session/syntax"
	"starcast/internal/sqlerr"
)

// prepared is a statement made by Parse or PREPARE. The companion has the named
// ones too, under the same names. The unnamed one is sent again for each use,
// because the session's own queries replace it there.
type prepared struct {
	*syntax.Statement
	parameters []uint32
	// fields is nil for a statement that returns no rows.
	fields []pgproto3.FieldDescription
}

// split decodes and splits a client's text.
func (s *session) split(text string) ([]*syntax.Statement, error) {
	text, err := s.charset.decode(text)
	if err != nil {
		return nil, err
	}
	s.entry.Working(text)
	return syntax.Split(text)
}

// query answers the simple protocol.
func (s *session) query(ctx context.Context, text string) error {
	delete(s.statements, "")
	s.closePortal("")
	statements, err := s.split(text)
	if err != nil {
		return err
	}
	if len(statements) == 0 {
		s.client.Send(&pgproto3.EmptyQueryResponse{})
	}
	for _, statement := range statements {
		if len(statements) > 1 && statement.Kind != syntax.Begin {
			if err := s.beginImplicit(ctx); err != nil {
				return err
			}
		}
		if err := s.runSimple(ctx, statement); err != nil {
			return locate(err, statement.Offset)
		}
	}
	return nil
}

func (s *session) runSimple(ctx context.Context, statement *syntax.Statement) error {
	if err := s.admit(ctx, statement); err != nil {
		return err
	}
	job, err := s.route(ctx, statement, nil, &pgproto3.Bind{})
	if err != nil {
		return err
	}
	p := &portal{prepared: &prepared{Statement: statement}, job: job, simple: true}
	defer p.stop()
	return s.run(ctx, p, 0)
}

// admit refuses a statement that clients may not run, and brings the catalog up
// to date for one that looks at it.
func (s *session) admit(ctx context.Context, statement *syntax.Statement) error {
	if statement.Refusal != nil {
		return statement.Refusal
	}
	if statement.Catalogs {
		s.manager.options.Refresh(ctx)
	}
	return checkSettingNames(statement.Settings)
}

// run executes a portal, up to limit rows unless that is 0, and keeps the
// session in step with what its statement has done.
func (s *session) run(ctx context.Context, p *portal, limit uint32) error {
	defer s.recall.forgetAfter(p.Statement)
	if p.controlsTransaction() {
		if err := s.enterControl(p.Statement); err != nil {
			return err
		}
	}
	// A value is checked once it is set, so the transaction must stay open.
	guarded := s.guarded(p.Statement)
	if guarded && p.simple {
		if err := s.beginImplicit(ctx); err != nil {
			return err
		}
	}
	var tag []byte
	reply := func(message pgproto3.BackendMessage) {
		if complete, ok := message.(*pgproto3.CommandComplete); ok {
			tag = append([]byte{}, complete.CommandTag...)
		} else {
			s.client.Send(message)
		}
	}
	err := s.dispatch(ctx, p, limit, reply)
	if err == nil {
		err = s.follow(ctx, p.Statement, guarded)
	}
	if err == nil && tag != nil {
		s.client.Send(&pgproto3.CommandComplete{CommandTag: tag})
	}
	return err
}

// dispatch runs a portal where it lives.
func (s *session) dispatch(ctx context.Context, p *portal, limit uint32, reply replyFunc) error {
	// FETCH and CLOSE can name a portal that the companion has never heard of.
	named := s.portals[p.Name]
	namesJob := (p.Kind == syntax.Fetch || p.Kind == syntax.Close) && p.Name != "" && named != nil && named.job != nil
	if p.job == nil && !namesJob {
		return s.relay(ctx, p, limit, reply)
	}
	switch err := s.usable(); {
	case err != nil:
		return err
	case p.job != nil:
		return timed(ctx, p.job.analysis.Session.StatementTimeout, func(ctx context.Context) error { return s.runJob(ctx, p, limit, reply) })
	case p.Kind == syntax.Close:
		reply(&pgproto3.CommandComplete{CommandTag: []byte("CLOSE CURSOR")})
		return nil
	}
	return sqlerr.New(sqlerr.FeatureNotSupported, "cannot FETCH from or MOVE in a federated portal made by Bind").
		WithHint("Use Execute, or DECLARE a cursor.")
}

// relay has the companion run a portal.
func (s *session) relay(ctx context.Context, p *portal, limit uint32, reply replyFunc) error {
	messages := []pgproto3.FrontendMessage{&pgproto3.Execute{Portal: p.name, MaxRows: limit}}
	switch {
	case p.simple:
		text, err := s.charset.encode(p.Text)
		if err != nil {
			return err
		}
		messages[0] = &pgproto3.Query{String: text}
	case p.controlsTransaction():
		messages = append(messages, &pgproto3.Sync{}) // to learn the new status
	}
	if p.simple && p.Kind == syntax.Prepare {
		return s.withCurrentCatalog(ctx, func() error { return s.exchange(ctx, reply, messages...) })
	}
	return explainGuard(s.exchange(ctx, reply, messages...))
}

// follow does on the session's side what a statement has done on the companion.
func (s *session) follow(ctx context.Context, statement *syntax.Statement, guarded bool) error {
	switch statement.Kind {
	case syntax.Begin:
		s.implicit, s.mute = false, ""
	case syntax.End:
		s.implicit = false
		s.endTransaction()
	case syntax.Prepare:
		p := &prepared{Statement: statement.Inner}
		if err := s.exchange(ctx, p.record, &pgproto3.Describe{ObjectType: 'S', Name: statement.Name}); err != nil {
			return err
		}
		s.statements[statement.Name] = p
	case syntax.Deallocate:
		s.deallocate(statement.Name)
	case syntax.Close:
		if statement.Name == "" {
			s.closePortals()
		}
		s.closePortal(statement.Name)
	case syntax.DiscardAll:
		s.deallocate("")
		s.closePortals()
	}
	if guarded {
		if err := s.checkSettings(ctx); err != nil {
			return err
		}
	}
	return s.serveRequests(ctx)
}

// deallocate forgets a named statement, or all of them.
func (s *session) deallocate(name string) {
	maps.DeleteFunc(s.statements, func(key string, _ *prepared) bool { return key != "" && (name == "" || key == name) })
}

// record keeps the companion's description of a statement.
func (p *prepared) record(message pgproto3.BackendMessage) {
	switch m := message.(type) {
	case *pgproto3.ParameterDescription:
		p.parameters = slices.Clone(m.ParameterOIDs)
	case *pgproto3.RowDescription:
		p.fields = append([]pgproto3.FieldDescription{}, m.Fields...)
		for i := range p.fields {
			p.fields[i].Name = slices.Clone(p.fields[i].Name)
		}
	}
}

// locate moves an error's position from a statement to the text that holds it.
func locate(err error, offset int32) error {
	e := *sqlerr.From(err)
	if e.Position == 0 || offset == 0 {
		return err
	}
	e.Position += offset
	return &e
}

// unlocated drops a position in text that the client did not send.
func unlocated(err error) error {
	if err == nil {
		return nil
	}
	return locate(err, -sqlerr.From(err).Position)
}

// explainGuard rewords the error of a statement that reached a shadow table on
// the companion. Shadows have no file, so that none can pass for empty.
func explainGuard(err error) error {
	if !sqlerr.Is(err, undefinedFile) {
		return err
	}
	return sqlerr.New(sqlerr.FeatureNotSupported, "this kind of statement cannot read a federated table").
		WithHint("Copy the rows that it needs with CREATE TEMP TABLE ... AS SELECT, and read those.")
}
