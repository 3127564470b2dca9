package session

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/federation/bind"
	"starcast/federation/catalog"
	"starcast/federation/coordinator"
	"starcast/federation/logical"
	"starcast/federation/session/syntax"
	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
)

// job is one execution of a statement that reads a federated table.
type job struct {
	// statement holds the query, inside any EXPLAIN or EXECUTE.
	statement *syntax.Statement
	// explain has the options of EXPLAIN, and is nil without one.
	explain    map[string]string
	parameters []uint32
	// bind is nil until the arguments of an EXECUTE have been computed.
	bind *pgproto3.Bind

	analysis  *bind.Statement
	federated bool
	query     *logical.Query
	catalog   *catalog.Catalog
	// promised are the columns that the client has been told of, if any.
	promised []pgproto3.FieldDescription

	// life is the context of the work on the peers, and nil until that starts. A
	// suspended portal's work outlives each Execute, unless one is interrupted.
	life   context.Context
	cancel context.CancelCauseFunc
	stream *stream
}

func (j *job) stop() {
	if j.cancel != nil {
		j.cancel(context.Canceled)
	}
	if j.stream != nil {
		j.stream.close()
	}
}

// mayTimeOut reports whether the companion ends a session that seems idle.
func (j *job) mayTimeOut() bool {
	return j.analysis.Session.IdleTimeout != "0" || j.analysis.Session.IdleInTransactionTimeout != "0"
}

// promise holds the job to the description that its client has.
func (j *job) promise(fields []pgproto3.FieldDescription) error {
	if j.explain != nil || j.statement.Kind != syntax.Select || fields == nil {
		return nil
	}
	j.promised = fields
	same := func(a, b pgproto3.FieldDescription) bool {
		return a.DataTypeOID == b.DataTypeOID && a.TypeModifier == b.TypeModifier
	}
	if slices.EqualFunc(fields, j.analysis.Fields, same) {
		return nil
	}
	// Drivers prepare again when they see this routine's name.
	return &sqlerr.Error{
		Code: sqlerr.FeatureNotSupported, Message: "cached plan must not change result type", Routine: "RevalidateCachedQuery",
	}
}

// runJob starts a portal's job if need be, and sends up to limit of its rows.
func (s *session) runJob(ctx context.Context, p *portal, limit uint32, reply replyFunc) error {
	j := p.job
	first := j.life == nil
	if first {
		j.life, j.cancel = context.WithCancelCause(s.ctx)
	}
	defer context.AfterFunc(ctx, func() { j.cancel(context.Cause(ctx)) })()

	if first {
		sql, err := s.start(j.life, j)
		if err != nil {
			return interruption(j.life, err)
		}
		if j.stream == nil {
			p.job = nil
			defer j.stop()
			return unlocated(s.finishOnCompanion(ctx, p, j, sql, limit, reply))
		}
		if p.simple && j.stream.fields != nil {
			reply(rowDescription(j.stream.fields, nil))
		}
	}
	if !first || j.mayTimeOut() {
		s.seemBusy()
		s.pending = true // Only a Sync makes the companion idle again.
	}
	return interruption(j.life, j.stream.send(ctx, s.client, limit, reply))
}

// start hands a job to the coordinator. It either sets the job's stream or
// returns a SELECT for the companion to run in the query's place.
func (s *session) start(ctx context.Context, j *job) (sql string, err error) {
	current := j.analysis.Session
	tuning, err := tuningOf(current)
	if err != nil {
		return "", err
	}
	request := &coordinator.Request{
		Client: companionClient{s.conn, s}, Text: j.statement.Text, User: s.client.User, PID: s.PID(),
		Cancel:   func() { j.cancel(canceled("user request")) },
		Settings: current.Settings, Tuning: tuning, AsSQL: !s.canStream(j, current.Settings),
	}
	request.Bind = s.binder(j, request)
	switch current.Isolation {
	case "serializable":
		return "", sqlerr.New(sqlerr.FeatureNotSupported, "a SERIALIZABLE transaction cannot read federated tables").
			WithHint("Use REPEATABLE READ, which keeps one snapshot for each upstream database.")
	case "repeatable read":
		if s.snapshots == nil {
			s.snapshots = new(coordinator.Transaction)
		}
		request.Transaction = s.snapshots
	}
	var result *coordinator.Result
	err = s.inUTF8(ctx, func() error {
		if j.mayTimeOut() {
			s.seemBusy()
		}
		if j.explain != nil {
			j.stream, err = s.explain(ctx, j, request)
			return err
		}
		switch result, err = s.manager.options.Coordinator.Run(ctx, request); {
		case err != nil:
		case result.Rows != nil:
			j.stream = &stream{rows: result.Rows}
		case s.charset.table != nil:
			result.SQL, err = s.recodeResult(ctx, result.SQL, j.query)
		}
		return err
	})
	switch {
	case err != nil || j.explain != nil:
		return "", err
	case j.stream == nil:
		return result.SQL, nil
	case j.statement.Kind == syntax.CopyOut:
		return "", j.stream.asCopy(j.statement.Options, j.analysis.Fields, current.Settings)
	}
	return "", j.stream.asRows("SELECT", j.analysis.Fields, j.bind.ResultFormatCodes, current.Settings)
}

// binder returns a request's Bind. The first call gives the query that was bound
// when the job was made; a later one follows a refresh, and starts again.
func (s *session) binder(j *job, request *coordinator.Request) func(context.Context) (*logical.Query, *catalog.Catalog, error) {
	fresh := true
	return func(ctx context.Context) (*logical.Query, *catalog.Catalog, error) {
		if !fresh {
			if err := s.analyze(ctx, j); err != nil {
				return nil, nil, err
			}
			if err := j.promise(j.promised); err != nil {
				return nil, nil, err
			}
			request.AsSQL = !s.canStream(j, request.Settings)
		}
		fresh = false
		return j.query, j.catalog, nil
	}
}

// canStream reports whether the session can itself write the query's rows as
// the client wants them.
func (s *session) canStream(j *job, output sqltype.Settings) bool {
	formats := j.bind.ResultFormatCodes
	switch {
	case j.statement.Kind == syntax.Store, s.charset.table != nil:
		return false
	case j.statement.Kind == syntax.CopyOut:
		options, plain := copyOptions(j.statement.Options, nil)
		if !plain {
			return false
		}
		formats = []int16{copyFormat(options)}
	}
	for i, column := range j.query.Output {
		if !codec.CanEncode(column.Type, formatOf(formats, i), output) {
			return false
		}
	}
	return true
}

// finishOnCompanion runs the job's statement with sql in the place of its query.
func (s *session) finishOnCompanion(ctx context.Context, p *portal, j *job, sql string, limit uint32, reply replyFunc) error {
	text, err := s.charset.encode(j.statement.Before + sql + j.statement.After)
	if err != nil {
		return err
	}
	s.lingering = s.lingering || j.statement.DeclaresCursor()
	bind := *j.bind
	bind.DestinationPortal, bind.PreparedStatement = p.name, ""
	messages := []pgproto3.FrontendMessage{&pgproto3.Parse{Query: text, ParameterOIDs: j.parameters}, &bind}
	if p.simple {
		messages = append(messages, &pgproto3.Describe{ObjectType: 'P'})
	}
	return s.exchange(ctx, func(message pgproto3.BackendMessage) {
		switch m := message.(type) {
		case *pgproto3.ParseComplete, *pgproto3.BindComplete, *pgproto3.NoData:
		case *pgproto3.PortalSuspended:
			s.lingering = true
			reply(m)
		case *pgproto3.RowDescription:
			if origins := j.analysis.Fields; j.statement.Kind == syntax.Select && len(origins) == len(m.Fields) {
				for i, origin := range origins {
					m.Fields[i].TableOID, m.Fields[i].TableAttributeNumber = origin.TableOID, origin.TableAttributeNumber
				}
			}
			reply(m)
		default:
			reply(m)
		}
	}, append(messages, &pgproto3.Execute{Portal: p.name, MaxRows: limit})...)
}
