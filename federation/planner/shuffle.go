package planner

import (
	"starcast/federation/plan"
	"starcast/joinexec"
	"starcast/joinexec/expr"
)

// The number of partitions lies between these. Each is meant to be small beside
// the broadcast limit, so that a wrong estimate still fits in memory.
const (
	minPartitions      = 32
	maxPartitions      = 1024
	partitionsPerLimit = 16
)

// exchange is a plan.Exchange whose columns are not settled yet.
type exchange struct {
	columns, keys []expr.Column
}

func (p *planner) partitionsFor(f *flow) int {
	wanted := p.bytes(f) * partitionsPerLimit / float64(max(p.Limit, 16<<20))
	return int(min(max(wanted, minPartitions), maxPartitions))
}

// split ends the stages of f in an exchange on keys.
func (p *planner) split(f *flow, keys []*expr.Expr, partitions int) (*plan.Exchange, exchange) {
	var columns []expr.Column
	for _, key := range keys {
		a := expr.Assignment{ID: key.Column, Expr: key}
		if key.Op != expr.OpColumn {
			a = p.assign("key", key)
			f.project(a)
		}
		columns = append(columns, a.Column())
	}
	p.stages++
	return &plan.Exchange{ID: p.stages, Stages: f.close(), Partitions: partitions}, exchange{columns: f.columns, keys: columns}
}

// shuffle continues f in one task for each partition of keys.
func (p *planner) shuffle(f *flow, keys []*expr.Expr, partitions int) *plan.Stage {
	source, described := p.split(f, keys, partitions)
	stage := &plan.Stage{Exchange: source}
	p.restart(f, stage, false)
	p.drafts[stage].exchanges = map[*plan.Exchange]exchange{source: described}
	f.partition = described.keys
	return stage
}

func (p *planner) shuffleJoin(j *join) {
	var probeKeys, buildKeys []*expr.Expr
	for _, key := range j.spec.Keys {
		probeKeys, buildKeys = append(probeKeys, key.Probe), append(buildKeys, key.Build)
	}
	partitions := p.partitionsFor(j.build)
	source, described := p.split(j.build, buildKeys, partitions)
	stage := p.shuffle(j.probe, probeKeys, partitions)
	p.drafts[stage].exchanges[source] = described
	for i := range j.spec.Keys {
		j.spec.Keys[i].Probe, j.spec.Keys[i].Build = expr.Ref(j.probe.partition[i]), expr.Ref(described.keys[i])
	}
	// The coordinator may spread a partition with a hot key over several tasks.
	j.probe.partition = nil
	probe := p.attach(stage, j.spec, plan.Build{Exchange: source, Remainder: j.remainder, Rows: j.rows, Reason: j.reason}, nil)
	stage.Pipelines[0].Steps = []joinexec.Step{{Probe: probe}}
}
