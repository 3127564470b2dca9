package planner

import (
	"slices"

	"starcast/federation/plan"
	"starcast/joinexec"
	"starcast/joinexec/expr"
)

// finish settles which columns each part of a stage, and of the stages that it
// reads, must carry for it to emit output.
func (p *planner) finish(stage *plan.Stage, output []expr.Column) {
	var need expr.ColumnSet
	for i, pipeline := range slices.Backward(stage.Pipelines) {
		pipeline.Output = output
		reads := trim(pipeline)
		need = need.Union(reads)
		if i > 0 || stage.Values == nil && stage.Shared == nil && stage.Exchange == nil {
			pipeline.Input = reads.Pick(pipeline.Input)
		}
		output = pipeline.Input
	}
	d := p.drafts[stage]
	for i, build := range stage.Builds {
		probe := build.Probe
		for _, key := range probe.Keys {
			need = need.Union(expr.Reads(key.Build))
		}
		if from := d.builds[i]; from != nil {
			from.need, from.probes = from.need.Union(need), append(from.probes, probe)
		} else {
			probe.Columns = p.finishExchange(build.Exchange, d.exchanges[build.Exchange], need)
		}
	}
	switch {
	case stage.Scan != nil:
		p.finishScan(stage, output)
	case stage.Exchange != nil:
		stage.Pipelines[0].Input = p.finishExchange(stage.Exchange, d.exchanges[stage.Exchange], need)
	case stage.Companion != nil:
		p.finishCompanion(stage.Companion, output)
	default:
		p.finishAll(stage.Gather, output)
	}
}

func (p *planner) finishAll(stages []*plan.Stage, output []expr.Column) {
	for _, stage := range stages {
		p.finish(stage, output)
	}
}

func (p *planner) finishExchange(e *plan.Exchange, described exchange, need expr.ColumnSet) []expr.Column {
	columns := need.Union(expr.SetOf(described.keys...)).Pick(described.columns)
	for _, key := range described.keys {
		e.Keys = append(e.Keys, slices.IndexFunc(columns, func(c expr.Column) bool { return c.ID == key.ID }))
	}
	p.finishAll(e.Stages, columns)
	return columns
}

// finishBroadcasts finishes the broadcasts made since there were mark of them,
// each after all that probe it.
func (p *planner) finishBroadcasts(mark int) {
	for _, b := range slices.Backward(p.broadcasts[mark:]) {
		columns := b.need.Pick(b.columns)
		for _, probe := range b.probes {
			probe.Columns = columns
		}
		b.Bytes = b.Rows * p.stats.Width(columns)
		p.finishAll(b.Stages, columns)
	}
	p.broadcasts = p.broadcasts[:mark]
}

// trim drops the assignments that a pipeline's output does not depend on, and
// returns the columns that it reads.
func trim(pipeline *joinexec.Pipeline) expr.ColumnSet {
	need := expr.SetOf(pipeline.Output...)
	read := func(exprs ...*expr.Expr) { need = need.Union(expr.Reads(exprs...)) }
	used := func(assigns []expr.Assignment) (kept []expr.Assignment) {
		for _, a := range assigns {
			if need.Has(a.ID) {
				kept = append(kept, a)
			}
		}
		for _, a := range kept {
			read(a.Expr)
		}
		return kept
	}
	for _, key := range pipeline.Sort {
		read(key.Expr)
	}
	if group := pipeline.Group; group != nil {
		for _, key := range group.Keys {
			read(key.Expr)
		}
		for _, aggregate := range group.Aggregates {
			read(aggregate.Args...)
			read(aggregate.Filter)
		}
	}
	var steps []joinexec.Step
	for _, step := range slices.Backward(pipeline.Steps) {
		switch {
		case step.Project != nil:
			if step.Project = used(step.Project); step.Project == nil {
				continue
			}
		case step.Probe != nil:
			read(step.Probe.Residual)
			for _, key := range step.Probe.Keys {
				read(key.Probe)
			}
		case step.Leaders != nil:
			read(step.Leaders.Group...)
			read(step.Leaders.Order.Expr)
		case step.Expand != nil:
			for _, assigns := range step.Expand {
				for _, a := range assigns {
					read(a.Expr)
				}
			}
		default:
			read(step.Filter)
		}
		steps = append(steps, step)
	}
	slices.Reverse(steps)
	pipeline.Steps = steps
	return need
}
