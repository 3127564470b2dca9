package session

import (
	"context"
	"slices"
	"sync/atomic"

	"starcast/federation/bind"
	"starcast/federation/companion"
	"starcast/federation/session/syntax"
	"starcast/internal/codec"
)

// These bound the bytes of the analyses that one session keeps, and that all do.
// A star query's takes about 100 kB.
const maxRecalled, maxRecalledInAll = 4 << 20, 32 << 20

// recall spares the companion work on queries that run outside a transaction. It
// holds what the companion said of the session in that state, until a statement
// runs that may change a setting or a temporary object. It holds no privilege.
type recall struct {
	// state is nil if nothing is known.
	state   *bind.Session
	shadows *companion.Shadows
	// analyses has the latest statement of each shape. They take size bytes, which
	// count in total, with those of other sessions.
	analyses map[string]recalled
	size     int64
	total    *atomic.Int64
}

type recalled struct {
	*bind.Statement
	literals   []syntax.Literal
	parameters []uint32
}

func (r *recall) forget() {
	r.total.Add(-r.size)
	*r = recall{total: r.total}
}

// forgetAfter is told of each statement that has run, or has failed.
func (r *recall) forgetAfter(statement *syntax.Statement) {
	harmless := []syntax.Kind{syntax.Select, syntax.CopyOut, syntax.Fetch, syntax.Close, syntax.Begin, syntax.End}
	if statement.Configures || !slices.Contains(harmless, statement.Kind) {
		r.forget()
	}
}

// find returns the analysis of a job's query, or nil.
func (r *recall) find(shape string, j *job) *bind.Statement {
	known, ok := r.analyses[shape]
	if !ok || !slices.Equal(known.parameters, j.parameters) {
		return nil
	}
	var changes []bind.Change
	for i, old := range known.literals {
		if value := j.statement.Literals[i].Value; value != old.Value {
			changes = append(changes, bind.Change{Location: old.Start, Quoted: old.Quoted, From: old.Value, To: value})
		}
	}
	return known.With(changes)
}

// keep makes room by dropping others of the session's analyses, at random.
func (r *recall) keep(shape string, analysis recalled) {
	r.drop(shape)
	size := analysis.Size()
	fits := func() bool { return r.size+size <= maxRecalled && r.total.Load()+size <= maxRecalledInAll }
	for other := range r.analyses {
		if fits() || size > maxRecalled {
			break
		}
		r.drop(other)
	}
	if !fits() {
		return
	}
	if r.analyses == nil {
		r.analyses = map[string]recalled{}
	}
	r.analyses[shape], r.size = analysis, r.size+size
	r.total.Add(size)
}

func (r *recall) drop(shape string) {
	if analysis, ok := r.analyses[shape]; ok {
		delete(r.analyses, shape)
		r.size -= analysis.Size()
		r.total.Add(-analysis.Size())
	}
}

// readsClock reports whether a literal or a parameter may be 'now' or its kin. The
// companion reads those, so now() has to be of the same transaction there.
func (j *job) readsClock() bool {
	if j.bind != nil {
		for i, value := range j.bind.Parameters {
			if formatOf(j.bind.ParameterFormatCodes, i) == codec.TextFormat && syntax.MayReadClock(string(value)) {
				return true
			}
		}
	}
	return j.statement.ReadsClock
}

// analyzeQuery returns the companion's reading of a job's query, and asks for no
// more of it than the session has forgotten.
func (s *session) analyzeQuery(ctx context.Context, conn bind.Conn, j *job) (analysis *bind.Statement, err error) {
	r, binder, sql := &s.recall, s.manager.options.Binder, j.statement.Query
	if s.status() != idle || j.readsClock() {
		return binder.Analyze(ctx, conn, sql, j.parameters)
	}
	// This comes first, so that no analysis is older than the shadows it is kept under.
	if shadows := s.manager.options.Companion.Shadows(); shadows != r.shadows {
		r.forget()
		r.shadows = shadows
	}
	shape := j.statement.Shape()
	if known := r.find(shape, j); known != nil {
		return known, nil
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
	r.keep(shape, recalled{analysis, j.statement.Literals, j.parameters})
	return analysis, nil
}
