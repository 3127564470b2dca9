package planner

import (
	"slices"

	"starcast/federation/logical"
	"starcast/federation/plan"
	"starcast/joinexec"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// selective is the share of rows that a reducer must be expected to keep, at
// most, to earn a probe of its own.
const selective = 0.5

// broadcast is a plan.Broadcast whose columns are not settled yet.
type broadcast struct {
	*plan.Broadcast
	columns []expr.Column
	need    expr.ColumnSet
	probes  []*joinexec.Probe
}

// reducer says that only rows whose key has a partner in a broadcast matter.
type reducer struct {
	from *broadcast
	key  joinexec.Key
	// domain estimates how many values the key has.
	domain float64
}

// keyFilter is a plan.KeyFilter on one of the tables that an upstream joins.
type keyFilter struct {
	plan.KeyFilter
	scan *logical.Scan
}

func (p *planner) broadcastJoin(j *join) (reducers []reducer) {
	p.dropDuplicates(j)
	from := p.broadcastOf(j)
	f := j.probe
	if j.spec.Track && len(f.stages) > 1 {
		p.gather(f)
	}
	probes := map[*plan.Stage]*joinexec.Probe{}
	for _, stage := range f.stages {
		probes[stage] = p.attach(stage, j.spec, plan.Build{Broadcast: from.Broadcast, Remainder: j.remainder, Rows: j.rows, Reason: j.reason}, from)
		pipeline := f.open(stage)
		pipeline.Steps = append(pipeline.Steps, joinexec.Step{Probe: probes[stage]})
		if j.spec.Track {
			// The remainder needs a pipeline to enter by.
			stage.Pipelines = append(stage.Pipelines, &joinexec.Pipeline{Input: j.columns})
		}
	}
	if !slices.Contains([]joinexec.JoinKind{joinexec.Inner, joinexec.Semi, joinexec.Drain}, j.spec.Kind) {
		return nil
	}
	for i, key := range j.spec.Keys {
		r := reducer{from: from, key: key, domain: p.stats.Domain(key.Probe, key.Build)}
		if key.NullSafe {
			continue
		}
		reducers = append(reducers, r)
		for _, o := range f.originsOf(key.Probe) {
			if probe := probes[o.stage]; probe != nil && probesFirst(o.stage, probe) {
				p.filterByKeys(o, probe.Table, i, r.domain)
			} else {
				p.reduce(o, r)
			}
		}
	}
	return reducers
}

func (p *planner) broadcastOf(j *join) *broadcast {
	f := j.build
	b := &broadcast{
		Broadcast: &plan.Broadcast{Name: f.name, Stages: f.close(), Relation: f.relation, Rows: f.rows},
		columns:   f.columns,
	}
	if p.wantsBroadcast(f) {
		b.Hint = f.hint.Text
	}
	switch {
	case !j.canShuffle():
	case b.Hint != "":
		b.Limit = max(p.Limit, 1)
	default:
		b.Limit = max(min(p.Threshold, p.Limit), 1)
	}
	for _, stage := range f.stages {
		if stage.Scan != nil {
			stage.Scan.Dimension = true
		}
	}
	p.broadcasts = append(p.broadcasts, b)
	return b
}

// dropDuplicates groups a build side that is only asked whether it has a key.
func (p *planner) dropDuplicates(j *join) {
	if !slices.Contains([]joinexec.JoinKind{joinexec.Semi, joinexec.Anti, joinexec.Mark}, j.spec.Kind) ||
		j.spec.Residual != nil || len(j.spec.Keys) == 0 {
		return
	}
	f := j.build
	var keys []expr.Assignment
	for _, key := range j.spec.Keys {
		if !p.stats.Known(key.Build) {
			return
		}
		keys = append(keys, p.assign("key", key.Build))
	}
	if f.rows < 10000 || 3*p.stats.Groups(keys, f.rows) > f.rows {
		return
	}
	p.group(f, grouping{keys: keys})
	for i, key := range keys {
		j.spec.Keys[i].Build = expr.Ref(key.Column())
	}
}

func (f *flow) originsOf(e *expr.Expr) []origin {
	if column := logical.Bare(e); column != nil {
		return f.origins[column.Column]
	}
	return nil
}

// filterByKeys lets the shard behind o filter by a key of its stage's build side.
func (p *planner) filterByKeys(o origin, build, key int, domain float64) {
	if !p.Pushdown || o.scan.Sample != "" {
		return
	}
	attr := o.scan.Attrs[slices.IndexFunc(o.scan.Output, func(c expr.Column) bool { return c.ID == o.column.ID })]
	d := p.drafts[o.stage]
	d.keys = append(d.keys, keyFilter{KeyFilter: plan.KeyFilter{Build: build, Key: key, Attr: attr, Domain: domain}, scan: o.scan})
}

// reduce drops, right after the scan, rows that a later join would drop after
// they had been aggregated, shuffled or broadcast.
func (p *planner) reduce(o origin, r reducer) {
	if r.from.Rows > selective*r.domain || eval.CanFail(r.key.Build) {
		return
	}
	spec := joinexec.Probe{Kind: joinexec.Semi, Keys: []joinexec.Key{{Probe: expr.Ref(o.column), Build: r.key.Build}}}
	if !logical.SameFamily(spec.Keys[0].Probe, r.key.Build) {
		spec.Keys[0].Probe = expr.Cast(spec.Keys[0].Probe, r.key.Probe.Type)
	}
	probe := p.attach(o.stage, spec, plan.Build{Broadcast: r.from.Broadcast, Reason: "drops early the rows that a later join would"}, r.from)
	p.filterByKeys(o, probe.Table, 0, r.domain)
	if first := o.stage.Pipelines[0]; expr.SetOf(first.Input...).Has(o.column.ID) {
		first.Steps = slices.Insert(first.Steps, 0, joinexec.Step{Probe: probe})
	}
}

// reduceSibling applies r to the build side of j, if both are joined with the
// same column and j's side is much the larger.
func (p *planner) reduceSibling(r reducer, j *join) {
	for _, key := range j.spec.Keys {
		if key.Probe.Equal(r.key.Probe) && !key.NullSafe && j.build.rows > 10000 {
			for _, o := range j.build.originsOf(key.Build) {
				p.reduce(o, r)
			}
		}
	}
}

// probesFirst reports whether probe is in the first pipeline of stage.
func probesFirst(stage *plan.Stage, probe *joinexec.Probe) bool {
	return slices.ContainsFunc(stage.Pipelines[0].Steps, func(step joinexec.Step) bool { return step.Probe == probe })
}
