package planner

import (
	"slices"

	"starcast/federation/logical"
	"starcast/federation/plan"
	"starcast/internal/sqltype"
	"starcast/joinexec"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

const (
	// remoteGroups is the most groups that a shard should make. With 2,000 it
	// takes three quarters of the time of copying the rows out; with 200,000 it
	// takes two and a half times as long.
	remoteGroups = 20000
	// manyGroups is where merging on one peer costs more than a shuffle.
	manyGroups = 500000
)

// group replaces the rows of f by the groups of g.
func (p *planner) group(f *flow, g grouping) {
	groups := p.stats.Groups(g.keys, f.rows)
	g = p.withoutDependents(f, p.groupRemotely(f, g))
	if !f.whole && f.partitionAmong(g.keys) == nil {
		partial := p.splitPhases(&g)
		p.groupHere(f, partial, groups, true)
		if groups >= manyGroups && p.Peers > 1 {
			var keys []*expr.Expr
			for _, key := range g.keys {
				keys = append(keys, key.Expr)
			}
			p.shuffle(f, keys, 4*p.Peers)
		} else {
			p.gather(f)
		}
	}
	p.groupHere(f, g, groups, false)
}

// splitPhases turns g into the second phase of itself, and returns the first.
func (p *planner) splitPhases(g *grouping) grouping {
	first := grouping{moments: map[expr.ColumnID][2]int{}}
	keys := slices.Clone(g.keys)
	for i, key := range g.keys {
		first.keys = append(first.keys, p.assign(p.q.ColumnNames[key.ID], key.Expr))
		keys[i].Expr = expr.Ref(first.keys[i].Column())
	}
	p.moveAggregates(g, &first)
	g.keys = keys
	return first
}

// moveAggregates moves g's aggregates to first, and has g merge their results into the
// columns that it had.
func (p *planner) moveAggregates(g, first *grouping) {
	for _, a := range g.aggregates {
		moments := g.moments[a.Output.ID]
		a.Output = p.q.NewColumn(p.q.ColumnNames[a.Output.ID], a.Output.Type)
		first.aggregates, first.moments[a.Output.ID] = append(first.aggregates, a), moments
	}
	merged := p.merge(*first, nil).aggregates
	for i := range merged {
		merged[i].Output = g.aggregates[i].Output
	}
	g.aggregates = merged
}

func (p *planner) groupHere(f *flow, g grouping, groups float64, partial bool) {
	for _, stage := range f.stages {
		f.open(stage).Group = &joinexec.Group{Keys: g.keys, Aggregates: g.aggregates, Partial: partial}
	}
	f.regroup(g.keys, g.outputs())
	f.rows = groups
}

// groupRemotely lets the shards aggregate if that leaves few rows, and returns
// what remains to do. Below joins they group by every column that the joins and
// the keys read; a row that a join repeats then counts as often as it should.
func (p *planner) groupRemotely(f *flow, g grouping) grouping {
	stage := f.stages[0]
	if !p.Pushdown || len(f.stages) > 1 || stage.Scan == nil || len(stage.Pipelines) > 1 {
		return g
	}
	d, pipeline := p.drafts[stage], stage.Pipelines[0]
	steps := *pipeline
	steps.Steps = nil
	if !p.computes(d) || !isBare(&steps) || plan.Tracked(pipeline) != nil {
		return g
	}
	own := expr.SetOf(pipeline.Input...)
	joined := pipeline.Steps != nil
	ships := func(e *expr.Expr) bool {
		return e == nil || expr.Reads(e).Within(own) && p.ships(d, e) && (!joined || !eval.CanFail(e))
	}
	if slices.ContainsFunc(g.aggregates, func(a expr.Aggregate) bool {
		return remoteName(a) == "" || !ships(a.Filter) || len(a.Args) > 0 &&
			(!ships(a.Args[0]) || (a.Func == expr.Min || a.Func == expr.Max) && !p.shipsOrder(d, a.Args[0]))
	}) {
		return g
	}

	next := grouping{keys: slices.Clone(g.keys), aggregates: g.aggregates}
	first := grouping{moments: map[expr.ColumnID][2]int{}}
	var reads []*expr.Expr
	for i, key := range g.keys {
		if key.Expr.Op != expr.OpColumn && ships(key.Expr) && key.Expr.Type.User == nil {
			first.keys = append(first.keys, p.assign(p.q.ColumnNames[key.ID], key.Expr))
			next.keys[i].Expr = expr.Ref(first.keys[len(first.keys)-1].Column())
		} else {
			reads = append(reads, key.Expr)
		}
	}
	probe := joinexec.Pipeline{Steps: pipeline.Steps, Output: expr.And(reads...).Columns()}
	for _, step := range pipeline.Steps {
		for _, a := range step.Project {
			probe.Output = append(probe.Output, a.Column())
		}
	}
	var restore []expr.Assignment
	for _, c := range trim(&probe).Pick(pipeline.Input) {
		if !isSpelledOneWay(c.Type) || joined && !p.stats.Known(expr.Ref(c)) {
			return g
		}
		first.keys = append(first.keys, p.copyOf(c))
		restore = append(restore, expr.Assignment{ID: c.ID, Expr: expr.Ref(first.keys[len(first.keys)-1].Column())})
	}
	groups := p.stats.Groups(first.keys, stage.Scan.Rows)
	if groups > remoteGroups || len(first.keys) > 0 && 4*groups > stage.Scan.Rows || len(first.keys) == 0 && len(g.aggregates) == 0 ||
		len(first.keys) == 0 && len(g.keys) > 0 {
		return g
	}

	p.moveAggregates(&next, &first)
	remote := &logical.Aggregate{Input: d.remote, Keys: first.keys}
	for _, a := range first.aggregates {
		remote.Calls = append(remote.Calls, logical.AggregateCall{Output: a.Output, Name: remoteName(a), Args: a.Args, Filter: a.Filter})
	}
	d.partial = d.direct
	p.delegate(f, remote)
	stage.Scan.Rows = groups
	if len(restore) > 0 {
		pipeline.Steps = slices.Insert(pipeline.Steps, 0, joinexec.Step{Project: restore})
	}
	return next
}

// isSpelledOneWay reports whether equal values of a type are identical, so that
// grouping by it loses nothing that a later expression could see.
func isSpelledOneWay(t sqltype.Type) bool {
	switch t.OID {
	case sqltype.NumericOID, sqltype.BPCharOID:
		return t.Mod != -1 && !t.Loose
	case sqltype.IntervalOID, sqltype.Float4OID, sqltype.Float8OID:
		return false
	}
	return eval.Hashable(t)
}

// remoteName returns PostgreSQL's name for an aggregate, or "" if it has none.
func remoteName(a expr.Aggregate) string {
	switch {
	case a.Func == expr.Count, a.Func == expr.Sum && sumType(a.Args[0].Type).Equal(a.Output.Type):
		return a.Func.String()
	case a.Func == expr.Min && a.Output.Type.OID == sqltype.BoolOID:
		return "bool_and"
	case a.Func == expr.Max && a.Output.Type.OID == sqltype.BoolOID:
		return "bool_or"
	case a.Func == expr.Min, a.Func == expr.Max:
		return a.Func.String()
	}
	return ""
}

// aggregateRemotely sends n whole to the one server that has all of f's rows.
func (p *planner) aggregateRemotely(n *logical.Aggregate, f *flow) bool {
	d := p.delegable(f)
	if d == nil || !f.whole || slices.ContainsFunc(n.Exprs(), func(e **expr.Expr) bool { return !p.ships(d, *e) }) ||
		slices.ContainsFunc(n.Calls, func(call logical.AggregateCall) bool {
			return call.Name == "any_value" || (call.Name == "min" || call.Name == "max") && !p.shipsOrder(d, call.Args[0])
		}) {
		return false
	}
	remote := *n
	remote.Input = d.remote
	if n.Sets != nil {
		f.origins = map[expr.ColumnID][]origin{}
	}
	f.regroup(n.Keys, nil)
	f.columns, f.rows = n.Columns(), p.stats.Groups(n.Keys, f.rows)
	p.delegate(f, &remote)
	return true
}
