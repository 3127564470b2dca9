package planner

import (
	"slices"

	"starcast/federation/logical"
	"starcast/federation/plan"
	"starcast/internal/codec"
	"starcast/internal/vector"
	"starcast/joinexec"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// lower returns the flow of an independent node's rows.
func (p *planner) lower(n logical.Node) *flow {
	if hint, ok := n.(*logical.Hint); ok {
		f := p.lower(hint.Input)
		p.noteHint(f, hint)
		return f
	}
	if p.reasonFor(n) != "" {
		return p.start(&plan.Stage{Companion: p.companion(n)}, localName(n), n.Columns(), p.stats.Rows(n), true)
	}
	switch n := n.(type) {
	case *logical.Scan:
		return p.scan(n)
	case *logical.Values:
		return p.values(n)
	case *logical.CommonScan:
		shared := p.sharedTable(n.Table)
		return p.start(&plan.Stage{Shared: shared}, shared.Name, n.Output, shared.Stages[0].Rows, true)
	case *logical.Filter:
		f := p.lower(n.Input)
		p.filter(f, n.Conditions)
		return f
	case *logical.Project:
		f := p.lower(n.Input)
		f.project(n.Assigns...)
		return f
	case *logical.Join:
		if n.Kind == logical.Inner {
			return p.joinAll(n)
		}
		return p.join(n, p.lower(n.Left), p.lower(n.Right))
	case *logical.Aggregate:
		if apart := p.apart(n); apart != nil {
			return p.lower(apart)
		}
		return p.aggregate(n, p.lower(n.Input))
	case *logical.SetOp:
		return p.union(n)
	}
	return p.order(n)
}

func (p *planner) values(n *logical.Values) *flow {
	batch := &vector.Batch{Rows: len(n.Rows)}
	for i, c := range n.Output {
		v := vector.New(c.Type)
		for _, row := range n.Rows {
			if row[i].Null {
				v.AppendNull()
			} else {
				p.fail(codec.Append(v, c.Type, row[i].Value))
			}
		}
		batch.Columns = append(batch.Columns, v)
	}
	return p.start(&plan.Stage{Values: batch}, "values", n.Output, float64(len(n.Rows)), true)
}

// filter sends to the upstream the conditions that it can test. One that may
// fail never overtakes one that stays here, which may be its guard.
func (p *planner) filter(f *flow, conditions []*expr.Expr) {
	f.rows = max(f.rows*p.stats.Selectivity(conditions...), 1)
	d := p.untouched(f)
	var remote, local []*expr.Expr
	for _, c := range conditions {
		if d != nil && p.ships(d, c) && (len(local) == 0 || !eval.CanFail(c)) {
			remote = append(remote, c)
		} else {
			local = append(local, c)
		}
	}
	if len(remote) > 0 {
		d.remote = &logical.Filter{Input: d.remote, Conditions: remote}
		d.filters = append(d.filters, remote...)
		f.stages[0].Scan.Rows = f.rows
	}
	for _, c := range local {
		f.add(joinexec.Step{Filter: c})
	}
}

func (p *planner) union(n *logical.SetOp) *flow {
	var flows []*flow
	for _, b := range n.Branches {
		f := p.lower(b.Input)
		assigns := make([]expr.Assignment, len(n.Output))
		for i, c := range n.Output {
			assigns[i] = expr.Assignment{ID: c.ID, Expr: expr.Ref(b.Columns[i])}
		}
		f.project(assigns...)
		flows = append(flows, f)
	}
	return p.concatenate(n.Output, flows...)
}

// concatenate returns the rows of all the flows, each of which has the columns.
func (p *planner) concatenate(columns []expr.Column, flows ...*flow) *flow {
	all := &flow{name: "union", columns: columns, origins: map[expr.ColumnID][]origin{}}
	p.renumber(all)
	for _, f := range flows {
		for _, stage := range f.close() {
			// From here on the stages share one list of columns.
			f.open(stage)
			all.stages = append(all.stages, stage)
		}
		all.rows += f.rows
		for _, c := range columns {
			all.origins[c.ID] = slices.Concat(all.origins[c.ID], f.origins[c.ID])
		}
	}
	return all
}
