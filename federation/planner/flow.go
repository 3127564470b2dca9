package planner

import (
	"slices"

	"starcast/federation/logical"
	"starcast/federation/plan"
	"starcast/joinexec"
	"starcast/joinexec/expr"
)

// flow is the rows of a logical node, as the stages that emit them so far.
// Operators are added to it in place.
type flow struct {
	// stages has several entries after a UNION ALL. All get the same operators.
	stages  []*plan.Stage
	columns []expr.Column
	rows    float64
	// whole says that a single task sees all the rows.
	whole bool
	// partition lists columns whose equal values are all in one task, and
	// colocation names the tables that are spread over the shards alike.
	partition  []expr.Column
	colocation string
	// origins has the scanned columns that a column repeats, where dropping a
	// scanned row only drops the rows that have its value.
	origins map[expr.ColumnID][]origin

	name string
	hint *logical.Hint
	// relation identifies the rows across the plans of one statement.
	relation int
}

// origin is a column of a scanned table.
type origin struct {
	stage  *plan.Stage
	scan   *logical.Scan
	column expr.Column
}

// draft is what a stage keeps until the columns that it must emit are known.
type draft struct {
	// remote is what a scan's upstream computes, from these tables.
	remote logical.Node
	tables []*logical.Scan
	// filters are remote's conditions while it has nothing else, and direct says so.
	filters []*expr.Expr
	direct  bool
	// partial says that the stage merges whatever remote aggregates.
	partial bool
	// limited says that remote has a LIMIT.
	limited bool
	keys    []keyFilter
	// builds has the collected side of each of the stage's Builds, or nil.
	builds []*broadcast
	// exchanges describes each exchange that the stage reads.
	exchanges map[*plan.Exchange]exchange
}

// start returns a flow that begins with stage's source.
func (p *planner) start(stage *plan.Stage, name string, columns []expr.Column, rows float64, whole bool) *flow {
	f := &flow{columns: columns, name: name, rows: rows}
	p.renumber(f)
	p.restart(f, stage, whole)
	return f
}

// renumber marks f as other rows than it was.
func (p *planner) renumber(f *flow) {
	p.relations++
	f.relation = p.relations
}

// restart continues f in a new stage, which reads the ones that it had.
func (p *planner) restart(f *flow, stage *plan.Stage, whole bool) {
	p.stages++
	stage.ID, stage.Whole, stage.Rows = p.stages, whole, f.rows
	stage.Pipelines = []*joinexec.Pipeline{{Input: f.columns}}
	p.drafts[stage] = &draft{}
	f.stages, f.whole, f.partition, f.colocation = []*plan.Stage{stage}, whole, nil, ""
}

// gather continues f on the coordinator.
func (p *planner) gather(f *flow) { p.restart(f, &plan.Stage{Gather: f.close()}, true) }

// collect makes sure that one task sees all of f's rows.
func (p *planner) collect(f *flow) {
	if !f.whole {
		p.gather(f)
	}
}

// close returns the stages of f, to which nothing more is added.
func (f *flow) close() []*plan.Stage {
	if len(f.stages) == 1 {
		f.stages[0].Rows = f.rows
	}
	return f.stages
}

// open returns the pipeline of stage that takes the next operator.
func (f *flow) open(stage *plan.Stage) *joinexec.Pipeline {
	last := stage.Pipelines[len(stage.Pipelines)-1]
	if last.Group != nil || last.Sort != nil || last.Limit != nil || last.Offset != 0 || plan.Tracked(last) != nil {
		return f.chain(stage)
	}
	return last
}

func (f *flow) chain(stage *plan.Stage) *joinexec.Pipeline {
	next := &joinexec.Pipeline{Input: f.columns}
	stage.Pipelines = append(stage.Pipelines, next)
	return next
}

func (f *flow) add(step joinexec.Step) {
	for _, stage := range f.stages {
		pipeline := f.open(stage)
		pipeline.Steps = append(pipeline.Steps, step)
	}
}

// project adds columns on the peers. An assignment that passes a column on
// needs no step.
func (f *flow) project(assigns ...expr.Assignment) {
	assigns = slices.DeleteFunc(slices.Clone(assigns), func(a expr.Assignment) bool { return a.Expr.Column == a.ID })
	if len(assigns) > 0 {
		f.add(joinexec.Step{Project: assigns})
		f.define(assigns)
	}
}

// define notes new columns, and what is known of the ones that they copy.
func (f *flow) define(assigns []expr.Assignment) {
	f.columns = slices.Clip(f.columns)
	for _, a := range assigns {
		f.columns = append(f.columns, a.Column())
		if from := logical.Bare(a.Expr); from != nil && f.origins[from.Column] != nil {
			f.origins[a.ID] = f.origins[from.Column]
		}
	}
}

// regroup makes keys and outputs the only columns of f.
func (f *flow) regroup(keys []expr.Assignment, outputs []expr.Column) {
	f.partition = f.partitionAmong(keys)
	f.columns = nil
	f.define(keys)
	f.columns = append(f.columns, outputs...)
}

// partitionAmong returns the keys that copy f.partition, or nil if some are missing.
func (f *flow) partitionAmong(keys []expr.Assignment) (partition []expr.Column) {
	for _, c := range f.partition {
		i := slices.IndexFunc(keys, func(key expr.Assignment) bool {
			from := logical.Bare(key.Expr)
			return from != nil && from.Column == c.ID
		})
		if i < 0 {
			return nil
		}
		partition = append(partition, keys[i].Column())
	}
	return partition
}

// bytes estimates the size of f's rows in memory, or gives what was measured.
func (p *planner) bytes(f *flow) float64 {
	return max(f.rows*max(p.stats.Width(f.columns), 1), float64(p.Measured[f.relation]))
}
