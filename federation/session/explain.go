package session

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"starcast/federation/coordinator"
	"starcast/federation/session/syntax"
	"starcast/internal/codec"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// planTypes gives the type of EXPLAIN's one column in each format.
var planTypes = map[string]uint32{"text": sqltype.TextOID, "yaml": sqltype.TextOID, "json": sqltype.JSONOID, "xml": pgtype.XMLOID}

// idleExplainOptions are accepted, but have nothing to add to a federated plan.
var idleExplainOptions = []string{"buffers", "wal", "settings", "summary", "memory", "serialize"}

func explainOptions(given map[string]string) (coordinator.ExplainOptions, error) {
	options := coordinator.ExplainOptions{Costs: true, Timing: true, Format: "text"}
	flags := map[string]*bool{
		"analyze": &options.Analyze, "verbose": &options.Verbose, "costs": &options.Costs, "timing": &options.Timing,
	}
	for name, value := range given {
		switch on, err := config.ParseBool(value); {
		case flags[name] != nil && err != nil:
			return options, sqlerr.New(sqlerr.SyntaxError, "%s requires a Boolean value", name)
		case flags[name] != nil:
			*flags[name] = on
		case name == "format" && planTypes[value] == 0:
			return options, sqlerr.New(sqlerr.InvalidParameterValue, `unrecognized value for EXPLAIN option "format": %q`, value)
		case name == "format":
			options.Format = value
		case !slices.Contains(idleExplainOptions, name):
			return options, sqlerr.New(sqlerr.SyntaxError, "unrecognized EXPLAIN option %q", name)
		}
	}
	return options, nil
}

// explain returns the plan of a job's query as a stream of one column.
func (s *session) explain(ctx context.Context, j *job, request *coordinator.Request) (*stream, error) {
	options, err := explainOptions(j.explain)
	if err != nil {
		return nil, err
	}
	if options.Analyze && j.statement.Kind == syntax.Store && !j.statement.DeclaresCursor() {
		return nil, sqlerr.New(sqlerr.FeatureNotSupported, "cannot EXPLAIN ANALYZE a write that reads a federated table").
			WithHint("Explain its SELECT alone.")
	}
	lines, err := s.manager.options.Coordinator.Explain(ctx, request, options)
	if err != nil {
		return nil, err
	}
	if options.Format != "text" {
		lines = []string{strings.Join(lines, "\n")}
	}
	column := &vector.Vector{Kind: vector.Bytes}
	for _, line := range lines {
		if line, err = s.charset.encode(line); err == nil {
			err = codec.Append(column, sqltype.Text, []byte(line))
		}
		if err != nil {
			return nil, err
		}
	}
	r := &stream{rows: &planRows{&vector.Batch{Rows: len(lines), Columns: []*vector.Vector{column}}}}
	field := pgproto3.FieldDescription{Name: []byte("QUERY PLAN"), DataTypeOID: planTypes[options.Format], DataTypeSize: -1, TypeModifier: -1}
	// All three types have the same bytes in both formats.
	return r, r.asRows("EXPLAIN", []pgproto3.FieldDescription{field}, nil, request.Settings)
}

// planRows is a finished plan, as coordinator.Rows.
type planRows struct{ lines *vector.Batch }

func (*planRows) Types() []sqltype.Type { return []sqltype.Type{sqltype.Text} }

func (*planRows) Close() {}

func (p *planRows) Next(context.Context) (*vector.Batch, error) {
	lines := p.lines
	if lines == nil {
		return nil, io.EOF
	}
	p.lines = nil
	return lines, nil
}
