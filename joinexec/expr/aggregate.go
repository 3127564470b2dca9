package expr

// AggregateFunc is an aggregate that the peers compute. The planner builds the
// others, and the second phase of all, from these.
type AggregateFunc uint8

// All but Count and AnyValue skip NULLs and give NULL for no rows.
const (
	// Count counts rows, or with an argument the rows where it is not NULL.
	Count AggregateFunc = iota
	// Sum adds integers, numerics, floats or intervals. The output's type is bigint (where
	// overflow is an error), numeric, real or double precision.
	Sum
	// Min and Max take any type that has an order, boolean included.
	Min
	Max
	// AnyValue returns the argument of some row of the group, NULL or not.
	AnyValue
	// Deviation sums the squared distances of doubles from their mean.
	Deviation
	// MergeDeviation combines rows of (Count, Sum, Deviation) into a Deviation.
	MergeDeviation
)

// Aggregate is one aggregate of a grouping.
type Aggregate struct {
	Output Column
	Func   AggregateFunc
	Args   []*Expr `json:",omitempty"`
	// Filter, if set, picks the rows that count. Args are evaluated for no others.
	Filter *Expr `json:",omitempty"`
}

// Intrinsics finish the numeric variance family with PostgreSQL's digits. Each
// takes a bigint count, a numeric sum and a numeric sum of squares.
const (
	VarPop     = "var_pop"
	VarSamp    = "var_samp"
	StddevPop  = "stddev_pop"
	StddevSamp = "stddev_samp"
)

func (f AggregateFunc) String() string {
	return [...]string{"count", "sum", "min", "max", "any_value", "deviation", "merge_deviation"}[f]
}
