// Package logical is a SELECT as relational algebra, with every name resolved
// and every type known. It says what to compute, not where or how.
//
// A node's expressions read the columns of its inputs, and inside a subquery or
// the right side of a lateral join, those of the rows outside it too.
package logical

import (
	"starcast/federation/catalog"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// Query is one bound statement, with its parameters' values as constants. It
// belongs to one execution, and the planner changes it in place.
type Query struct {
	Root Node
	// Output is the result's columns, all of Root's. One may appear twice.
	Output []expr.Column
	Names  []string
	// Subqueries are the ones that expressions refer to by position.
	Subqueries []*Subquery
	// Tables are the federated tables that the statement names, each once.
	Tables []*catalog.Table
	// Notices say which hints were not understood or named nothing.
	Notices []string

	// ColumnNames has a name for each column ID, for EXPLAIN. It may be empty.
	ColumnNames []string
}

// NewColumn returns a column with an unused ID.
func (q *Query) NewColumn(name string, t sqltype.Type) expr.Column {
	if len(q.ColumnNames) == 0 {
		q.ColumnNames = []string{""}
	}
	q.ColumnNames = append(q.ColumnNames, name)
	return expr.Column{ID: expr.ColumnID(len(q.ColumnNames) - 1), Type: t}
}

// SubqueryKind says how a subquery's rows become a value.
type SubqueryKind uint8

// The kinds of subquery.
const (
	Scalar     SubqueryKind = iota // the one row's one value, or NULL
	Exists                         //
	Any                            // Test is true for some row
	All                            // Test is true for every row
	Array                          // ARRAY(...)
	RowCompare                     // Test on the one row
)

// Subquery is a query inside an expression.
type Subquery struct {
	Kind   SubqueryKind
	Root   Node
	Output []expr.Column
	// Test compares Left with Output. The columns of Left stand for the Args of
	// the expression that refers to the subquery.
	Test *expr.Expr
	Left []expr.Column
}
