package logical

import (
	"starcast/federation/catalog"
	"starcast/joinexec/expr"
)

// Node is an operator of the algebra: a pointer to one of this file's types.
type Node interface {
	// Columns returns the columns of the node's rows.
	Columns() []expr.Column
	// Inputs returns the places that hold the node's inputs.
	Inputs() []*Node
	// Exprs returns the places that hold the node's expressions, none nil.
	Exprs() []**expr.Expr
}

// Scan reads a federated table.
type Scan struct {
	Table *catalog.Table
	Alias string
	// Output[i] is column Attrs[i] of the table.
	Output []expr.Column
	Attrs  []int
	// Sample is a TABLESAMPLE clause with constant arguments, as SQL.
	Sample string
}

// Local reads a relation of the companion: a temp table, a system catalog, a
// view over only those, or rows that were handed over.
type Local struct {
	// Relation is the FROM item as SQL, without an alias. If it is empty, the
	// rows are hand-over number Input.
	Relation string
	Input    int
	Alias    string
	// Output[i] is the column called Names[i].
	Output []expr.Column
	Names  []string
	// Sample is as in Scan.
	Sample string
}

// Values is a list of rows. A SELECT with no FROM reads one row of no columns.
type Values struct {
	Output []expr.Column
	Rows   [][]*expr.Expr
}

// Function is a function, ROWS FROM or table construct in FROM. Call is opaque,
// and its SQL is the whole item but for the alias.
type Function struct {
	Call   *expr.Expr
	Output []expr.Column
}

// Filter keeps the rows for which all conditions are true.
type Filter struct {
	Input      Node
	Conditions []*expr.Expr
}

// Project computes its columns from each row, or with set-returning calls any
// number of rows. Passing a column on under its own ID is allowed.
type Project struct {
	Input   Node
	Assigns []expr.Assignment
}

// JoinKind says which rows a join returns.
type JoinKind uint8

// The binder makes only the first three, with RIGHT JOIN as Left with the sides
// swapped. The planner makes the others from subqueries.
const (
	Inner  JoinKind = iota
	Left            //
	Full            //
	Semi            // the left rows that have a match
	Anti            // the left rows that have none
	Single          // Left, but a second match is an error; it has no SQL
	Mark            // the left rows, and whether each has a match; it has no SQL
)

// Join pairs the rows for which all conditions in On are true.
type Join struct {
	Kind        JoinKind
	Left, Right Node
	On          []*expr.Expr
	// Lateral lets Right read the columns of Left.
	Lateral bool
	// NullAware makes Anti mean NOT IN and Mark mean IN. On is then one
	// equality, with the left side's value first.
	NullAware bool
	// Marker is the boolean column that Mark adds.
	Marker expr.Column
}

// Aggregate groups rows.
type Aggregate struct {
	Input Node
	// Keys have IDs of their own, not those of input columns.
	Keys []expr.Assignment
	// Sets, if not nil, are the grouping sets written out as positions in Keys.
	Sets      [][]int
	Calls     []AggregateCall
	Groupings []Grouping
}

// AggregateCall is a call of pg_catalog's aggregate Name. It may be any_value
// whatever the server's version. count(*) has no Args.
type AggregateCall struct {
	Output   expr.Column
	Name     string
	Args     []*expr.Expr
	Distinct bool
	Filter   *expr.Expr
	OrderBy  []expr.SortKey
	// WithinGroup marks an ordered-set aggregate, whose Args are the direct ones.
	WithinGroup bool
}

// Grouping is a call of GROUPING on positions in Aggregate.Keys.
type Grouping struct {
	Output expr.Column
	Keys   []int
}

// Window adds the results of window functions to its input's columns.
type Window struct {
	Input Node
	Calls []WindowCall
}

// WindowCall is a call of pg_catalog's function Name over a window.
type WindowCall struct {
	Output      expr.Column
	Name        string
	Args        []*expr.Expr
	Filter      *expr.Expr
	PartitionBy []*expr.Expr
	OrderBy     []expr.SortKey
	// Frame, if set, is opaque, and its SQL is the frame clause.
	Frame *expr.Expr
}

// Sort orders rows. Project, Filter, Limit and DistinctOn keep the order.
type Sort struct {
	Input Node
	Keys  []expr.SortKey
}

// DistinctOn keeps the first row for each value of Keys. A plain DISTINCT is an
// Aggregate.
type DistinctOn struct {
	Input Node
	Keys  []*expr.Expr
}

// Limit skips Offset rows and returns Count. Each is a bigint or nil.
type Limit struct {
	Input         Node
	Count, Offset *expr.Expr
	WithTies      bool
}

// SetKind is a set operation.
type SetKind uint8

// The set operations.
const (
	Union SetKind = iota
	Intersect
	Except
)

// SetOp combines two or more inputs from left to right. Output[i] comes from
// column Branches[b].Columns[i] of each, which has the same type but for its typmod.
type SetOp struct {
	Kind     SetKind
	All      bool
	Branches []Branch
	Output   []expr.Column
}

// Branch is an input of a set operation.
type Branch struct {
	Input   Node
	Columns []expr.Column
}

// With defines a common table for its Input. The binder copies a CTE to where
// it is used instead, unless it is recursive or volatile, or is used several
// times and does more than filter, join and project.
type With struct {
	Table *CommonTable
	Input Node
}

// CommonTable is a query that is evaluated once.
type CommonTable struct {
	Name   string
	Root   Node
	Output []expr.Column
	// Recursive says that Root is a union whose last branch reads this table.
	Recursive bool
	// Shared marks a table that the planner has taken out of its With, to
	// compute once for the whole statement.
	Shared bool
}

// CommonScan reads a common table, under new IDs for all of its Output.
type CommonScan struct {
	Table  *CommonTable
	Output []expr.Column
}

// Strategy is what a hint asks for.
type Strategy uint8

// The strategies, weakest first.
const (
	NoHint Strategy = iota
	NestedLoop
	Shuffle
	Broadcast
)

// Hint marks the FROM item that a hint names. It does not change the rows.
type Hint struct {
	Input    Node
	Strategy Strategy
	// Text is the hint with this one argument, for notices: BROADCAST(d).
	Text string
}
