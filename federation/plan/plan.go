// Package plan is the physical plan: which rows are read where, and how they
// move between the peers. The planner makes it, the coordinator and the workers
// run it, and none of them changes it once it is made.
package plan

import (
	"starcast/federation/catalog"
	"starcast/federation/logical"
	"starcast/federation/source"
	"starcast/internal/vector"
	"starcast/joinexec"
	"starcast/joinexec/expr"
)

// Plan is a whole statement.
type Plan struct {
	Query *logical.Query
	// Root yields the result, unless the companion is to Finish it.
	Root   *Stage
	Finish *Companion
	// InitPlans are the subqueries whose values were needed for planning.
	InitPlans []*Stage
	// Notices tell the client which hints could not be followed.
	Notices []string
}

// Stage is a source of rows and the pipelines that they go through, one after
// the other, without leaving a peer. It runs as one task for each shard of a
// Scan, one for each partition of an Exchange, and otherwise as one task on the
// coordinator.
type Stage struct {
	Fragment

	// One of these is the source, unless Fragment.Scan is.
	Gather    []*Stage // the rows of all these stages' tasks
	Exchange  *Exchange
	Companion *Companion
	Shared    *Shared
	Values    *vector.Batch

	// Rows estimates how many rows all tasks emit.
	Rows float64
}

// Fragment is the part of a stage that a peer needs to run one of its tasks.
type Fragment struct {
	// ID is unique within the statement.
	ID        int
	Scan      *Scan `json:",omitempty"`
	Pipelines []*joinexec.Pipeline
	// Builds are the tables that the pipelines probe, by Probe.Table.
	Builds []*Build `json:",omitempty"`
	// Whole says that one task sees all the rows.
	Whole bool
}

// Output returns the columns that the fragment emits.
func (f *Fragment) Output() []expr.Column { return f.Pipelines[len(f.Pipelines)-1].Output }

// Scan reads the shards of a source.
type Scan struct {
	// Table drives the scan, and Ref finds it on other peers.
	Table *catalog.Table `json:"-"`
	Ref   TableRef
	Alias string `json:"-"`
	// Sharded asks for every shard. Otherwise any one has all the rows.
	Sharded bool
	// Query, for a source that speaks SQL, gives the first pipeline's input.
	Query *source.Query `json:",omitempty"`
	// Direct, if set, gives the same rows from the table's bare columns.
	Direct *Direct     `json:",omitempty"`
	Keys   []KeyFilter `json:",omitempty"`
	// Dimension marks a small table that is worth keeping in memory.
	Dimension bool
	// Cached asks the shards' owners to keep the table in memory.
	Cached bool
	// Lookup says that an index will find the few rows that are wanted.
	Lookup bool
	// Rows estimates what the scan returns before key filters.
	Rows float64
	// Joined are the tables that Query reads besides Table.
	Joined []TableRef `json:",omitempty"`
}

// TableRef names a version of a table's definition, the same on every peer.
type TableRef struct{ Source, Layout, Name, Signature string }

// RefTo returns the reference to a table.
func RefTo(t *catalog.Table) TableRef {
	return TableRef{t.Source.Name, t.Source.Layout, t.Name, t.Signature}
}

// Direct is a scan for a reader that runs no SQL: the column cache, or a file.
type Direct struct {
	// Columns[i] is column Attrs[i] of the table.
	Attrs   []int
	Columns []expr.Column
	Filters []*expr.Expr `json:",omitempty"`
}

// KeyFilter lets a shard drop the rows whose column Attr is not among the
// values of a build side's key.
type KeyFilter struct {
	Build, Key, Attr int
	// Domain estimates how many values the column has; 0 is unknown.
	Domain float64
}

// Build is the side of a join that is held in memory. Its rows come from
// Broadcast, or from the task's own partition of Exchange.
type Build struct {
	Probe     *joinexec.Probe
	Broadcast *Broadcast `json:"-"`
	Exchange  *Exchange  `json:"-"`
	// Remainder applies if Probe.Track is set. Such a probe ends its pipeline.
	Remainder Remainder
	// Rows estimates the rows of the join, and Reason says why it has its strategy.
	Rows   float64 `json:"-"`
	Reason string  `json:"-"`
}

// Divisible reports whether the join may take the build rows of one key a part at
// a time: what becomes of a probing row does not depend on its other matches.
func (b *Build) Divisible() bool {
	return b.Probe.Kind == joinexec.Inner || b.Probe.Kind == joinexec.Drain
}

// Remainder says which build rows join the next pipeline's input, with NULLs for
// the probe side, once every task has probed.
type Remainder uint8

// The choices of remainder.
const (
	Unmatched Remainder = iota
	Matched
)

// Broadcast is a table that the coordinator collects, and spreads to the peers
// that probe it.
type Broadcast struct {
	Name   string
	Stages []*Stage
	// Limit is the size in bytes past which the statement is planned again with
	// that knowledge about Relation; 0 leaves it to the memory budget.
	Limit    int64
	Relation int
	// Hint is the hint that asked for it, if any.
	Hint        string
	Rows, Bytes float64
}

// Exchange is a table that its tasks split by the hash of Keys, and keep until
// the task for each partition fetches it.
type Exchange struct {
	ID     int
	Stages []*Stage `json:"-"`
	// Keys are positions among the stages' output columns.
	Keys       []int
	Partitions int
}

// Shared is a common table, which is computed once for all its readers.
type Shared struct {
	Name   string
	Stages []*Stage
	// Ordered says that its readers are to see the rows in their order.
	Ordered bool
}

// Companion is SQL that runs in the client's own session.
type Companion struct {
	Root   logical.Node
	Output []expr.Column
	// Inputs are the rows that each logical.Local with no relation stands for.
	Inputs []*HandOver
	// Reason says what the peers cannot do.
	Reason string
}

// HandOver is rows that the peers compute for the companion.
type HandOver struct {
	Stages []*Stage
}
