package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/federation/catalog"
	"starcast/federation/session/syntax"
	"starcast/internal/codec"
	"starcast/internal/sqlerr"
)

// route decides who runs a statement this time. It returns a job if the
// statement reads a federated table, and nil if it is the companion's.
func (s *session) route(ctx context.Context, statement *syntax.Statement, parameters []uint32, bind *pgproto3.Bind) (*job, error) {
	j := &job{statement: statement, parameters: parameters, bind: bind}
	if statement.Kind == syntax.Explain {
		j.explain, j.statement = statement.Options, statement.Inner
	}
	call := j.statement
	if call.Kind == syntax.Execute {
		p := s.statements[call.Name]
		if p == nil {
			return nil, nil
		}
		if p.Kind != syntax.Select && p.Kind != syntax.Store && len(p.Targets) == 0 {
			return nil, sqlerr.New(sqlerr.FeatureNotSupported, "prepared statement %q is not a query", call.Name).
				WithHint("Run it with the protocol's Bind and Execute.")
		}
		j.statement, j.parameters, j.bind = p.Statement, p.parameters, nil
	}
	if exist, err := s.checkTargets(ctx, j.statement.Targets); !exist || j.statement.Query == "" {
		return nil, err
	}
	err := s.withCurrentCatalog(ctx, func() error { return s.analyze(ctx, j) })
	if err != nil && (call.Kind == syntax.Execute || j.statement.WholeTable) {
		return nil, unlocated(err)
	}
	if err != nil || !j.federated {
		return nil, err
	}
	if call.Kind == syntax.Execute {
		if j.bind, err = s.evaluateArguments(ctx, call, j.parameters); err == nil {
			j.bind.ResultFormatCodes = bind.ResultFormatCodes
			err = s.analyze(ctx, j)
		}
	}
	return j, unlocated(err)
}

// checkTargets refuses a write to anything but a temporary table. It leaves a
// name that does not exist for the companion to report.
func (s *session) checkTargets(ctx context.Context, targets []string) (exist bool, err error) {
	for _, target := range targets {
		sql, err := s.charset.encode("SELECT CASE relpersistence WHEN 't' THEN '' ELSE relname END " +
			"FROM pg_catalog.pg_class WHERE oid = pg_catalog.to_regclass(" + codec.QuoteLiteral(target) + ")")
		if err != nil {
			return false, err
		}
		switch permanent, err := s.command(ctx, sql); {
		case err != nil || len(permanent) == 0:
			return false, unlocated(err)
		case permanent[0] != "":
			return false, sqlerr.New(sqlerr.ReadOnlyTransaction, `cannot change read-only relation "%s"`, permanent[0]).
				WithHint("Only temporary tables can be changed. Change a federated table at its source.")
		}
	}
	return true, nil
}

// evaluateArguments has the companion compute the arguments of an EXECUTE, by
// passing them to a statement that returns them, so that they are cast as usual.
func (s *session) evaluateArguments(ctx context.Context, call *syntax.Statement, types []uint32) (*pgproto3.Bind, error) {
	const echo = "starcast arguments"
	bind := &pgproto3.Bind{ParameterFormatCodes: []int16{codec.BinaryFormat}}
	if len(types) == 0 {
		return bind, nil
	}
	markers := make([]string, len(types))
	for i := range markers {
		markers[i] = fmt.Sprint("$", i+1)
	}
	sql, err := s.charset.encode("EXECUTE " + codec.QuoteName(echo) + call.Arguments)
	if err != nil {
		return nil, err
	}
	free := &pgproto3.Close{ObjectType: 'S', Name: echo}
	err = s.exchange(ctx, func(message pgproto3.BackendMessage) {
		if row, ok := message.(*pgproto3.DataRow); ok {
			for _, value := range row.Values {
				bind.Parameters = append(bind.Parameters, slices.Clone(value))
			}
		}
	},
		free, // An error may have left it behind.
		&pgproto3.Parse{Name: echo, Query: "SELECT " + strings.Join(markers, ", "), ParameterOIDs: types},
		&pgproto3.Parse{Query: sql},
		&pgproto3.Bind{ResultFormatCodes: bind.ParameterFormatCodes},
		&pgproto3.Execute{},
		free)
	if err != nil {
		e := sqlerr.From(err)
		e.Message = strings.Replace(e.Message, echo, call.Name, 1)
		return nil, e
	}
	return bind, nil
}

// withCurrentCatalog calls resolve, and once more if it missed a name and the
// catalog has changed since it was last read. In a transaction a savepoint
// keeps the first failure from counting.
func (s *session) withCurrentCatalog(ctx context.Context, resolve func() error) error {
	const savepoint = `SAVEPOINT "starcast retry"`
	shielded := s.pending || s.status() == inBlock
	if shielded {
		if err := s.exec(ctx, savepoint); err != nil {
			return err
		}
	}
	err := resolve()
	if (missing(err) || s.isProblem(err)) && s.manager.options.Refresh(ctx) {
		if shielded {
			if err := s.exec(ctx, "ROLLBACK TO "+savepoint); err != nil {
				return err
			}
		}
		err = resolve()
	}
	switch {
	case err != nil:
		// The transaction fails in the savepoint, which goes with the client's ROLLBACK.
		return s.blameSources(err)
	case shielded:
		return s.exec(ctx, "RELEASE "+savepoint)
	}
	return nil
}

func missing(err error) bool {
	return sqlerr.Is(err, sqlerr.UndefinedTable) || sqlerr.Is(err, sqlerr.UndefinedColumn) || sqlerr.Is(err, undefinedSchema)
}

// blameSources adds the sources that are down to an error about a missing table.
func (s *session) blameSources(err error) error {
	if !missing(err) || s.isProblem(err) {
		return err
	}
	if sqlerr.Is(err, sqlerr.UndefinedColumn) {
		return s.blameTables(sqlerr.From(err))
	}
	e := sqlerr.From(err)
	for _, source := range s.manager.options.Companion.Shadows().Catalog.Sources {
		if source.Err != nil {
			e.Detail = strings.TrimSpace(fmt.Sprintf("%s The tables of source %q may be missing: %v.", e.Detail, source.Name, source.Err))
		}
	}
	return e
}

// troubled returns the tables that have a Problem, such as a faulty file.
func (s *session) troubled() (tables []*catalog.Table) {
	for _, source := range s.manager.options.Companion.Shadows().Catalog.Sources {
		for _, table := range source.Tables {
			if table.Problem != nil {
				tables = append(tables, table)
			}
		}
	}
	return tables
}

// isProblem reports whether err is why a table cannot be queried, which may have been put right since.
func (s *session) isProblem(err error) bool {
	return err != nil && slices.ContainsFunc(s.manager.options.Companion.Shadows().Catalog.Sources, func(source *catalog.Source) bool {
		return slices.ContainsFunc(source.Tables, func(t *catalog.Table) bool { return t.Err != nil && errors.Is(err, t.Err) })
	})
}

// blameTables adds the tables whose columns are unknown to an error about a missing column.
func (s *session) blameTables(e *sqlerr.Error) error {
	for _, table := range s.troubled() {
		if problem := sqlerr.From(table.Problem); len(table.Columns) == 0 {
			e.Detail = strings.TrimSpace(fmt.Sprintf("%s Table %q has no columns: %s. %s", e.Detail, table.QualifiedName(), problem.Message, problem.Hint))
		}
	}
	return e
}
