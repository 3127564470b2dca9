// Package compare decides whether two servers gave the same answer: the same
// column names, types, typmods and bytes, or the same SQLSTATE. It trims and
// rounds nothing.
package compare

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	pg_query "github.com/pganalyze/pg_query_go/v6"

	"starcast/internal/dataset"
)

// approximateMark is the comment line with which a case sets Rules.Approximate.
const approximateMark = "-- floats: approximate"

// Case is a query, with the settings that it runs under.
type Case struct {
	Name  string
	Setup []string // SET statements
	SQL   string
	Rules Rules
}

// Rules say what PostgreSQL leaves open in an answer.
type Rules struct {
	// Ordered compares rows by position, and not as multisets.
	Ordered bool
	// Approximate lets the last bits of float columns differ, as those of a sum
	// do with the order of its terms.
	Approximate bool
	// Folded lets a column lack a typmod, which PostgreSQL's planner finds when it
	// drops the arms of a CASE or a COALESCE.
	Folded bool
}

// NewCase reads any number of SET statements and then a query. Its rows are
// compared in order if it has a top-level ORDER BY, which must leave no ties
// between rows that differ.
func NewCase(query dataset.Query) (Case, error) {
	tree, err := pg_query.Parse(query.SQL)
	if err == nil && len(tree.Stmts) == 0 {
		err = errors.New("there is no statement")
	}
	if err != nil {
		return Case{}, fmt.Errorf("case %s: %w", query.Name, err)
	}
	c := Case{Name: query.Name}
	start, last := 0, len(tree.Stmts)-1
	for _, statement := range tree.Stmts[:last] {
		if statement.Stmt.GetVariableSetStmt() == nil {
			return Case{}, fmt.Errorf("case %s: only SET may come before the query", query.Name)
		}
		end := int(statement.StmtLocation + statement.StmtLen)
		c.Setup, start = append(c.Setup, strings.TrimSpace(query.SQL[start:end])), end+len(";")
	}
	c.SQL = strings.TrimSpace(query.SQL[start:])
	c.Rules.Ordered = len(tree.Stmts[last].Stmt.GetSelectStmt().GetSortClause()) > 0
	c.Rules.Approximate = slices.Contains(strings.Split(query.SQL, "\n"), approximateMark)
	return c, nil
}

// With returns the case with more SET statements ahead of its own.
func (c Case) With(setup ...string) Case {
	c.Setup = slices.Concat(setup, c.Setup)
	return c
}
