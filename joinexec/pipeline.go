package joinexec

import "starcast/joinexec/expr"

// Pipeline is a read-only plan for one pass over some rows: they go through
// Steps, then Group or Sort if one is set, then Offset and Limit. It travels
// between peers as JSON.
type Pipeline struct {
	// Input describes the columns of the input's batches.
	Input []expr.Column
	Steps []Step `json:",omitempty"`

	Group *Group         `json:",omitempty"`
	Sort  []expr.SortKey `json:",omitempty"`

	Offset int64 `json:",omitempty"`
	// Limit, if set, ends the run, and the input with it, after so many rows.
	Limit *int64 `json:",omitempty"`

	// Output lists the columns to emit. After Group they are among its keys and
	// aggregates.
	Output []expr.Column
}

// Step is one streaming operator. Exactly one field is set. Columns stay
// visible to all later steps, and are only fetched or computed where used.
type Step struct {
	// Filter keeps the rows for which it is true.
	Filter *expr.Expr `json:",omitempty"`
	// Project adds columns.
	Project []expr.Assignment `json:",omitempty"`
	Probe   *Probe            `json:",omitempty"`
	// Expand repeats each row once for each list. All lists add the same columns.
	Expand  [][]expr.Assignment `json:",omitempty"`
	Leaders *Leaders            `json:",omitempty"`
}

// Leaders drops rows that have Count others of their group strictly before them.
// It need not drop them all.
type Leaders struct {
	// Group has types for which eval.Hashable holds, and Order one for which CanLead does.
	Group []*expr.Expr `json:",omitempty"`
	Order expr.SortKey
	Count int
}

// JoinKind says what becomes of a probing row.
type JoinKind uint8

// The kinds of probe.
const (
	Inner  JoinKind = iota // one row for each match
	Left                   // the same, or one with NULLs if there is none
	Single                 // Left, but a second match is SQLSTATE 21000
	Semi                   // kept if it has a match
	Anti                   // kept if it has none
	Mark                   // kept, with column Probe.Mark saying if it has a match
	Drain                  // dropped: the probe runs only for Probe.Track
)

// Probe joins the rows with a table that was built beforehand. With no keys it
// is a nested loop.
type Probe struct {
	Kind JoinKind
	// Table is the position of the build side among the run's tables.
	Table int
	// Columns describes the columns of the build side's batches.
	Columns []expr.Column
	Keys    []Key `json:",omitempty"`
	// Residual is a further condition on a pair of rows.
	Residual *expr.Expr `json:",omitempty"`
	// NullAware gives Anti the meaning of NOT IN and Mark that of IN. There is
	// then one key and no residual.
	NullAware bool          `json:",omitempty"`
	Mark      expr.ColumnID `json:",omitempty"`
	// Track records which build rows matched, for a join that preserves the
	// build side. No step may be moved across such a probe.
	Track bool `json:",omitempty"`
}

// Key is an equality between the two sides of a join. Both have one type for
// which eval.Hashable holds, apart from the typmod and the width of integers.
type Key struct {
	Probe, Build *expr.Expr
	// NullSafe lets NULL match NULL.
	NullSafe bool `json:",omitempty"`
}

// Group aggregates rows. With no keys it emits one row, even for no input.
type Group struct {
	// Keys are compared as their types compare if eval.Hashable holds for them,
	// and otherwise by their bytes.
	Keys       []expr.Assignment `json:",omitempty"`
	Aggregates []expr.Aggregate  `json:",omitempty"`
	// Partial says that the groups are merged again later, so one may be
	// emitted several times when that is cheaper than keeping it.
	Partial bool `json:",omitempty"`
}
