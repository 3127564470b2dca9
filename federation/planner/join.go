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

// hopeless is how many times the threshold a side must be estimated at for the
// planner to shuffle without first measuring it.
const hopeless = 8

// join is a join whose sides are chosen.
type join struct {
	probe, build *flow
	spec         joinexec.Probe
	remainder    plan.Remainder
	// columns and rows describe the result.
	columns []expr.Column
	rows    float64
	// reason says why the join has its strategy.
	reason string
}

// join lowers any join but an inner one.
func (p *planner) join(n *logical.Join, left, right *flow) *flow {
	if p.joinRemotely(n, left, right) {
		return left
	}
	j := p.newJoin(n, left, right)
	canSwap := !n.NullAware && n.Kind != logical.Single && n.Kind != logical.Mark
	wantsSwap := p.wantsBroadcast(left) || p.weight(right) > 2*p.weight(left)
	if canSwap && wantsSwap && !p.wantsBroadcast(right) {
		j.swap()
	}
	if p.wantsBroadcast(j.probe) {
		why := "the other side of its join is broadcast"
		if !canSwap {
			why = "this kind of subquery is always the side that is broadcast"
		}
		p.rejectHint(j.probe.hint, why)
		j.probe.hint = nil
	}
	p.connect(j)
	j.probe.hint = nil
	return j.probe
}

// newJoin returns the join n with right as the build side.
func (p *planner) newJoin(n *logical.Join, left, right *flow) *join {
	j := &join{probe: left, build: right, rows: p.stats.JoinRows(n.Kind, left.rows, right.rows, n.On)}
	j.spec = joinexec.Probe{NullAware: n.NullAware, Mark: n.Marker.ID, Track: n.Kind == logical.Full}
	j.spec.Kind = map[logical.JoinKind]joinexec.JoinKind{
		logical.Inner: joinexec.Inner, logical.Left: joinexec.Left, logical.Full: joinexec.Left, logical.Semi: joinexec.Semi,
		logical.Anti: joinexec.Anti, logical.Single: joinexec.Single, logical.Mark: joinexec.Mark,
	}[n.Kind]
	j.columns = (&logical.Join{
		Kind: n.Kind, Marker: n.Marker, Left: &logical.Values{Output: left.columns}, Right: &logical.Values{Output: right.columns},
	}).Columns()
	nested := !n.NullAware && max(p.strategy(left), p.strategy(right)) == logical.NestedLoop
	var residual []*expr.Expr
	for _, c := range n.On {
		if n.NullAware {
			j.spec.Keys = []joinexec.Key{{Probe: c.Args[0], Build: c.Args[1]}}
			continue
		}
		key, ok := keyOf(c, expr.SetOf(left.columns...), expr.SetOf(right.columns...))
		if ok = ok && !nested; ok {
			j.spec.Keys = append(j.spec.Keys, key.Key)
		}
		if !ok || key.coarse {
			residual = append(residual, c)
		}
	}
	if len(residual) > 0 {
		j.spec.Residual = expr.And(residual...)
	}
	return j
}

// swap builds the left side instead. Its rows are tracked, and come out after
// the probe if the join preserves them.
func (j *join) swap() {
	j.probe, j.build = j.build, j.probe
	for i, key := range j.spec.Keys {
		j.spec.Keys[i].Probe, j.spec.Keys[i].Build = key.Build, key.Probe
	}
	switch {
	case j.spec.Track:
	case j.spec.Kind == joinexec.Left:
		j.spec.Kind = joinexec.Inner
	case j.spec.Kind == joinexec.Semi:
		j.spec.Kind, j.remainder = joinexec.Drain, plan.Matched
	default:
		j.spec.Kind = joinexec.Drain
	}
	j.spec.Track = true
}

// joinKey is a key, which if coarse is equal for more pairs than its condition is true of.
type joinKey struct {
	joinexec.Key
	coarse bool
}

// keyOf returns c as a key, if it equates a value of each side.
func keyOf(c *expr.Expr, left, right expr.ColumnSet) (key joinKey, ok bool) {
	if key.NullSafe = c.Op == expr.OpNot && c.Args[0].Op == expr.OpDistinct; key.NullSafe {
		c = c.Args[0]
	} else if !c.IsEquality() {
		return key, false
	}
	for i, a := range c.Args {
		b := c.Args[1-i]
		if reads := expr.Reads(a); reads.Len() > 0 && reads.Within(left) && expr.Reads(b).Len() > 0 && expr.Reads(b).Within(right) {
			key.Probe, key.Build = unify(a, b.Type), unify(b, a.Type)
			key.coarse = key.Probe.Type.OID == sqltype.DateOID && a.Type.OID != b.Type.OID
			return key, !c.Collated && logical.SameFamily(key.Probe, key.Build) && eval.Hashable(key.Probe.Type) && eval.Hashable(key.Build.Type)
		}
	}
	return key, false
}

// unify casts e to the type in which it is hashed beside a value of type other.
// Dates and timestamps meet as dates, since not every date is a timestamp.
func unify(e *expr.Expr, other sqltype.Type) *expr.Expr {
	targets := map[uint32][]uint32{
		sqltype.Float4OID:    {sqltype.Float8OID},
		sqltype.NameOID:      {sqltype.TextOID},
		sqltype.DateOID:      {sqltype.TimestamptzOID},
		sqltype.TimestampOID: {sqltype.TimestamptzOID, sqltype.DateOID},
	}
	if slices.Contains(targets[e.Type.OID], other.OID) {
		return expr.Cast(e, sqltype.Of(other.OID))
	}
	return e
}

// connect adds j to its probe side, by broadcast or by shuffle. It returns the
// keys by which j thins that side out.
func (p *planner) connect(j *join) (reducers []reducer) {
	if p.shuffles(j) {
		p.shuffleJoin(j)
	} else {
		reducers = p.broadcastJoin(j)
	}
	f := j.probe
	f.columns, f.rows = j.columns, j.rows
	if j.spec.Track {
		f.origins, f.partition = map[expr.ColumnID][]origin{}, nil
	}
	if j.spec.Kind == joinexec.Drain {
		f.name = j.build.name
		p.renumber(f)
		p.collect(f)
	}
	return reducers
}

// canShuffle reports whether rows with different keys have nothing to do with
// each other.
func (j *join) canShuffle() bool { return len(j.spec.Keys) > 0 && !j.spec.NullAware }

// shuffles decides the strategy of j, and settles its sides' hints.
func (p *planner) shuffles(j *join) bool {
	hinted := p.wantsBroadcast(j.build)
	var asked *logical.Hint
	for _, f := range []*flow{j.probe, j.build} {
		switch {
		case p.strategy(f) != logical.Shuffle:
		case hinted:
			p.overrule(f.hint, j.build.hint)
		case !j.canShuffle():
			p.rejectHint(f.hint, "its join has no equality to partition by")
		default:
			p.followHint(f.hint)
			asked = f.hint
		}
	}
	shuffle := true
	switch {
	case hinted:
		p.followHint(j.build.hint)
		shuffle, j.reason = false, "hint "+j.build.hint.Text
	case !j.canShuffle():
		shuffle, j.reason = false, "no equality to partition by"
	case asked != nil:
		j.reason = "hint " + asked.Text
	case p.Threshold < 0:
		j.reason = "starcast.broadcast_threshold is -1"
	case p.Measured[j.build.relation] > min(p.Threshold, p.Limit):
		j.reason = "measured to be too large to broadcast"
	case p.bytes(j.build) > hopeless*float64(max(p.Threshold, 1<<20)):
		j.reason = "estimated far above starcast.broadcast_threshold"
	default:
		shuffle, j.reason = false, "the smaller side, within starcast.broadcast_threshold"
	}
	return shuffle
}

// attach adds a build side to a stage, and returns its probe.
func (p *planner) attach(stage *plan.Stage, spec joinexec.Probe, build plan.Build, from *broadcast) *joinexec.Probe {
	spec.Table, build.Probe = len(stage.Builds), &spec
	stage.Builds = append(stage.Builds, &build)
	p.drafts[stage].builds = append(p.drafts[stage].builds, from)
	return &spec
}
