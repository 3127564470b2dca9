// Package deparse writes logical plans and expressions as SQL, for the
// companion and for upstream servers. It merges a plan's nodes into as few
// SELECT blocks as keep its meaning, and decides nothing about where it runs.
package deparse

import (
	"strings"

	"starcast/federation/logical"
	"starcast/federation/source"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// gap stands for the driving table. SQL text never holds a zero byte.
const gap = "\x00"

// dialect is who will read the SQL.
type dialect uint8

const (
	// forCompanion has any search_path, and users' types in schema public.
	forCompanion dialect = iota
	// forUpstream has only pg_catalog on its path, and users' types elsewhere.
	forUpstream
	// forDisplay is read by people, or with only pg_catalog on the path.
	forDisplay
)

// writer holds the state of one statement's text.
type writer struct {
	query     *logical.Query
	dialect   dialect
	handOvers []string
	driver    *logical.Scan
	// unqualified says that there is one table, whose columns need no alias.
	unqualified bool
	// column, if set, spells all columns.
	column func(expr.ColumnID) string

	// scopes are the blocks whose columns are visible, innermost last.
	scopes []*block
	// needed counts the readers of each column among the nodes being written.
	needed  map[expr.ColumnID]int
	aliases map[string]int
	common  map[*logical.CommonTable]string
	lastID  expr.ColumnID
	err     error
}

func newWriter(q *logical.Query, d dialect) *writer {
	return &writer{
		query: q, dialect: d, needed: map[expr.ColumnID]int{}, aliases: map[string]int{},
		common: map[*logical.CommonTable]string{},
	}
}

// fail records the first fault. Writing goes on, and its text is thrown away.
func (w *writer) fail(format string, args ...any) {
	if w.err == nil {
		w.err = sqlerr.New(sqlerr.InternalError, "cannot write the plan as SQL: "+format, args...)
	}
}

// Companion returns a SELECT of root's output columns for the client's own
// connection. With names, the result has those names and exactly the columns'
// types; with nil, each column is cast to its built-in carrier. handOvers are
// the FROM items that Local nodes refer to. A Scan reads source.table.
func Companion(q *logical.Query, root logical.Node, output []expr.Column, names, handOvers []string) (string, error) {
	w := newWriter(q, forCompanion)
	w.handOvers = handOvers
	b := w.build(root, output)
	list := make([]string, len(output))
	for i, c := range output {
		f := w.lookup(b, c.ID)
		switch {
		case isRecord(c.Type):
			list[i] = f.sql
		case names == nil:
			list[i] = f.operand() + "::" + carrierName(c.Type, catalogPrefix)
		default:
			list[i] = f.operand() + "::" + TypeName(c.Type)
		}
		if names != nil {
			if c.Type.Collation != "" {
				list[i] += " COLLATE " + c.Type.Collation
			}
			list[i] += " AS " + Name(names[i])
		}
	}
	return b.sql(list), w.err
}

// Remote returns a SELECT of root's output columns for the one source that
// holds all its tables, with a gap for driver, which is one of its scans. If
// driver has a Sample, the gap can be filled with nothing but the table's name.
func Remote(q *logical.Query, root logical.Node, output []expr.Column, driver *logical.Scan) (*source.Query, error) {
	w := newWriter(q, forUpstream)
	w.driver = driver
	w.unqualified = singleTable(root)
	b := w.build(root, output)
	query := &source.Query{Types: make([]sqltype.Type, len(output)), Splittable: splittable(root, driver)}
	list := make([]string, len(output))
	for i, c := range output {
		f := w.lookup(b, c.ID)
		list[i], query.Types[i] = f.sql, c.Type
		// An array in binary format holds the OID of its element type.
		if c.Type.User != nil && isArray(c.Type) {
			list[i] = f.operand() + "::" + carrierName(c.Type, "")
		}
	}
	var found bool
	if query.Head, query.Tail, found = strings.Cut(b.sql(list), gap); !found {
		w.fail("the driving table is not in the query")
	}
	return query, w.err
}

// Expr writes e, with columns spelled by column, for EXPLAIN or for a companion
// connection whose search_path starts with pg_catalog. A column's spelling must
// bind as tightly as a name or a cast does.
func Expr(e *expr.Expr, column func(expr.ColumnID) string) string {
	w := writer{dialect: forDisplay, column: column}
	return w.expr(e).sql
}

// singleTable reports whether n reads one table and has no subquery.
func singleTable(n logical.Node) bool {
	for _, e := range n.Exprs() {
		if (*e).Contains(nests) {
			return false
		}
	}
	inputs := n.Inputs()
	return len(inputs) == 0 || len(inputs) == 1 && singleTable(*inputs[0])
}

// splittable reports whether each row of n comes from one row of driver alone.
func splittable(n logical.Node, driver *logical.Scan) bool {
	switch n := n.(type) {
	case *logical.Scan:
		return n == driver && n.Sample == ""
	case *logical.Filter, *logical.Project, *logical.Hint:
		return splittable(*n.Inputs()[0], driver)
	case *logical.Join:
		return n.Kind != logical.Full && splittable(n.Left, driver) || n.Kind == logical.Inner && splittable(n.Right, driver)
	}
	return false
}
