package session

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/federation/bind"
	"starcast/federation/companion"
	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
)

// analyze has the companion read a job's query. If it is federated, analyze
// checks the user's privileges, and binds it once its parameters are known.
func (s *session) analyze(ctx context.Context, j *job) error {
	return s.inUTF8(ctx, func() error {
		unsynced := false
		err := s.bindQuery(ctx, bind.Conn{PgConn: s.conn.PgConn, NeedsSync: func() { unsynced = true }}, j)
		if err == nil && (!unsynced || s.status() != idle) {
			return nil
		}
		// The binder leaves the Sync to us. Outside a block it frees the shadows' locks.
		return cmp.Or(err, s.exchange(context.Background(), discard, &pgproto3.Sync{}))
	})
}

func (s *session) bindQuery(ctx context.Context, conn bind.Conn, j *job) (err error) {
	defer s.cancelWith(ctx)()
	if j.analysis, err = s.analyzeQuery(ctx, conn, j); err != nil {
		return err
	}
	shadows := s.manager.options.Companion.Shadows()
	if shadows.Generation != s.conn.Generation() {
		return lost(nil)
	}
	if j.analysis.CastsToDomain {
		return sqlerr.New(sqlerr.FeatureNotSupported, "cannot cast to a domain of a source").
			WithDetail("Only the source can test the domain's constraints.").WithHint("Cast to the domain's base type.")
	}
	for _, relation := range j.analysis.Relations {
		j.federated = j.federated || shadows.Table(relation.OID) != nil
	}
	if !j.federated {
		return nil
	}
	if j.statement.Locks {
		return sqlerr.New(sqlerr.ReadOnlyTransaction, "cannot lock rows in a query that reads a federated table")
	}
	if err := s.checkPrivileges(j.analysis, shadows); err != nil || j.bind == nil {
		return err
	}
	values, err := s.parameterValues(j)
	if err != nil {
		return err
	}
	j.catalog = shadows.Catalog
	j.query, err = s.manager.options.Binder.Bind(ctx, conn, j.analysis, values, shadows)
	return err
}

// checkPrivileges covers the relations that are read as the user, directly or
// through a temp view. What a configured view reads goes with the view.
func (s *session) checkPrivileges(analysis *bind.Statement, shadows *companion.Shadows) error {
	for _, r := range analysis.Relations {
		if r.CheckAs != 0 && r.CheckAs != s.role || shadows.Allowed(analysis.Session.User, r.OID) {
			continue
		}
		if view := shadows.View(r.OID); view != nil {
			return sqlerr.New(sqlerr.InsufficientPrivilege, "permission denied for view %s", view.Name)
		}
		if table := shadows.Table(r.OID); table != nil {
			return sqlerr.New(sqlerr.InsufficientPrivilege, "permission denied for table %s", table.Name)
		}
		return sqlerr.New(sqlerr.InsufficientPrivilege, "permission denied for relation with OID %d", r.OID)
	}
	return nil
}

// parameterValues returns a job's parameters, with their text in UTF-8.
func (s *session) parameterValues(j *job) ([]bind.Param, error) {
	values := make([]bind.Param, len(j.bind.Parameters))
	for i, value := range j.bind.Parameters {
		format := formatOf(j.bind.ParameterFormatCodes, i)
		if s.charset.table != nil && value != nil {
			oid := j.parameters[i]
			if format == codec.TextFormat {
				oid = sqltype.TextOID
			}
			var err error
			if value, err = recode(oid, value, s.charset.decode); err != nil {
				return nil, err
			}
		}
		values[i] = bind.Param{Value: value, Format: format}
	}
	return values, nil
}
