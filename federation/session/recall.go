package session

import (
	"context"
	"slices"

	"starcast/federation/bind"
	"starcast/federation/companion"
	"starcast/federation/session/syntax"
)

// maxRecalled bounds the bytes of a session's analyses, which are a dozen or so.
const maxRecalled = 512 << 10

// recall spares the companion work on queries that run outside a transaction. It
// holds what the companion said of the session in that state, until a statement
// runs that may change a setting or a temporary object.
type recall struct {
	// state is nil if nothing is known.
	state   *bind.Session
	shadows *companion.Shadows
	// analyses has the latest statements by their text, which take size bytes.
	analyses map[string]recalled
	size     int
}

type recalled struct {
	*bind.Statement
	parameters []uint32
}

// forgetAfter is told of each statement that has run, or has failed.
func (r *recall) forgetAfter(statement *syntax.Statement) {
	harmless := []syntax.Kind{syntax.Select, syntax.CopyOut, syntax.Fetch, syntax.Close, syntax.Begin, syntax.End}
	if statement.Configures || !slices.Contains(harmless, statement.Kind) {
		*r = recall{}
	}
}

// analyzeQuery returns the companion's reading of a job's query, and asks for no
// more of it than the session has forgotten.
func (s *session) analyzeQuery(ctx context.Context, conn bind.Conn, j *job) (analysis *bind.Statement, err error) {
	r, binder, sql := &s.recall, s.manager.options.Binder, j.statement.Query
	if s.status() != idle || j.statement.ReadsClock {
		return binder.Analyze(ctx, conn, sql, j.parameters)
	}
	// This comes first, so that no analysis is older than the shadows it is kept under.
	if shadows := s.manager.options.Companion.Shadows(); shadows != r.shadows {
		*r = recall{shadows: shadows}
	}
	if known, ok := r.analyses[sql]; ok && slices.Equal(known.parameters, j.parameters) {
		return known.Again(), nil
	}
	if r.state == nil {
		analysis, err = binder.Analyze(ctx, conn, sql, j.parameters)
	} else {
		analysis, err = binder.AnalyzeIdle(ctx, conn, *r.state, sql, j.parameters)
	}
	if err != nil {
		return nil, err
	}
	r.state = new(analysis.Session)
	if size := analysis.Size(); size <= maxRecalled {
		if r.size += size; r.analyses == nil || r.size > maxRecalled {
			r.analyses, r.size = map[string]recalled{}, size
		}
		r.analyses[sql] = recalled{analysis, j.parameters}
	}
	return analysis, nil
}
