package explain

import (
	"slices"
	"strings"

	"starcast/federation/plan"
	"starcast/joinexec"
	"starcast/joinexec/expr"
)

// stageDescriber stacks a stage's operators on its source.
type stageDescriber struct {
	*describer
	stage *plan.Stage
	top   *Node
}

func (d *describer) stage(stage *plan.Stage) *Node {
	s := &stageDescriber{describer: d, stage: stage, top: d.source(stage)}
	s.top.Width = 8 * len(stage.Pipelines[0].Input)
	s.count(0, func(rows plan.PipelineRows) int64 { return rows.Input })
	source := s.top
	for i, pipeline := range stage.Pipelines {
		for j, step := range pipeline.Steps {
			if s.step(step) {
				s.count(i, func(rows plan.PipelineRows) int64 { return at(rows.Steps, j) })
			}
		}
		s.sink(i, pipeline)
	}
	if s.top != source {
		s.top.Rows, s.top.Width = stage.Rows, 8*len(stage.Output())
	}
	if d.verbose {
		s.top.add("Output", "%s", d.columns(stage.Output()))
	}
	if d.profile.Analyzed {
		describePeers(s.top, d.profile.Stages[stage])
	}
	return s.top
}

func at(counts []int64, i int) int64 {
	if i < len(counts) {
		return counts[i]
	}
	return 0
}

func (s *stageDescriber) push(kind string) *Node {
	s.top = over(kind, s.top)
	return s.top
}

// count gives the top node the rows that the peers counted in a pipeline.
func (s *stageDescriber) count(pipeline int, pick func(plan.PipelineRows) int64) {
	s.top.Actual = nil
	if !s.profile.Analyzed {
		return
	}
	for _, report := range s.profile.Stages[s.stage] {
		if s.top.Actual == nil {
			s.top.Actual = &Actual{Began: report.Began}
		}
		a := s.top.Actual
		a.Rows += pick(report.Pipelines[pipeline])
		a.Began, a.Ended = min(a.Began, report.Began), max(a.Ended, report.Began+report.Elapsed)
	}
}

// step describes a step, and reports whether it has a node of its own.
func (s *stageDescriber) step(step joinexec.Step) bool {
	switch {
	case step.Filter != nil:
		s.push("Filter").add("Filter", "%s", s.expr(step.Filter))
		s.foreign(s.top, step.Filter)
	case step.Probe != nil:
		s.join(step.Probe)
	case step.Leaders != nil:
		s.push("Group Leaders").add("Rows Per Group", "%d", step.Leaders.Count)
	case step.Expand != nil:
		s.push("Expand").add("Copies", "%d", len(step.Expand))
		s.top.Rows *= float64(len(step.Expand))
		var computed []expr.Assignment
		for _, assigns := range step.Expand {
			computed = append(computed, slices.DeleteFunc(slices.Clone(assigns), func(a expr.Assignment) bool { return a.Expr.Op == expr.OpConst })...)
		}
		s.foreign(s.top, values(computed)...)
		s.define(computed)
	default:
		n := over("Result", s.top)
		costly := s.foreign(n, values(step.Project)...)
		if s.define(step.Project); costly {
			s.top = n
		}
		return costly
	}
	return true
}

func values(assigns []expr.Assignment) (exprs []*expr.Expr) {
	for _, a := range assigns {
		exprs = append(exprs, a.Expr)
	}
	return exprs
}

func (s *stageDescriber) join(probe *joinexec.Probe) {
	build := s.stage.Builds[probe.Table]
	strategy, method := "Broadcast", "Hash"
	var input *Node
	if build.Exchange != nil {
		strategy, input = "Shuffle", s.exchange(build.Exchange)
	} else {
		input = s.broadcast(build.Broadcast)
	}
	kind := joinName(probe, build.Remainder)
	if len(probe.Keys) == 0 {
		method = "Nested Loop"
		kind = strings.TrimPrefix(kind, "Join")
	}
	n := s.push(strings.TrimSpace(strategy + " " + method + " " + kind))
	n.Inputs, n.Cost = append(n.Inputs, input), n.Cost+input.Cost
	if build.Rows > 0 {
		n.Rows = build.Rows
	}
	var keys []string
	evaluated := []*expr.Expr{probe.Residual}
	for _, key := range probe.Keys {
		operator := " = "
		if key.NullSafe {
			operator = " IS NOT DISTINCT FROM "
		}
		keys = append(keys, "("+s.expr(key.Probe)+operator+s.expr(key.Build)+")")
		evaluated = append(evaluated, key.Probe, key.Build)
	}
	if len(keys) > 0 {
		n.add("Hash Cond", "%s", strings.Join(keys, " AND "))
	}
	if probe.Residual != nil {
		n.add("Join Filter", "%s", s.expr(probe.Residual))
	}
	s.foreign(n, evaluated...)
	if probe.NullAware {
		n.add("Null Aware", "true")
	}
	if build.Reason != "" {
		n.add("Strategy", "%s", build.Reason)
	}
}

// joinName names a join as PostgreSQL does, with the build side on the right.
func joinName(probe *joinexec.Probe, remainder plan.Remainder) string {
	switch {
	case probe.Kind == joinexec.Drain && remainder == plan.Matched:
		return "Right Semi Join"
	case probe.Kind == joinexec.Drain:
		return "Right Anti Join"
	case probe.Track && probe.Kind == joinexec.Inner:
		return "Right Join"
	case probe.Track:
		return "Full Join"
	}
	return [...]string{
		joinexec.Inner: "Join", joinexec.Left: "Left Join", joinexec.Single: "Single Join",
		joinexec.Semi: "Semi Join", joinexec.Anti: "Anti Join", joinexec.Mark: "Mark Join",
	}[probe.Kind]
}

func (s *stageDescriber) sink(i int, pipeline *joinexec.Pipeline) {
	before := s.top
	if pipeline.Group != nil {
		s.group(pipeline.Group)
	}
	if pipeline.Sort != nil {
		var keys []string
		var evaluated []*expr.Expr
		for _, key := range pipeline.Sort {
			keys, evaluated = append(keys, s.sortKey(key)), append(evaluated, key.Expr)
		}
		s.push("Sort").add("Sort Key", "%s", strings.Join(keys, ", "))
		s.foreign(s.top, evaluated...)
	}
	if pipeline.Limit != nil || pipeline.Offset > 0 {
		n := s.push("Limit")
		if pipeline.Limit != nil {
			n.add("Count", "%d", *pipeline.Limit)
			n.Rows = min(n.Rows, float64(*pipeline.Limit))
		}
		if pipeline.Offset > 0 {
			n.add("Offset", "%d", pipeline.Offset)
		}
	}
	if s.top != before {
		s.count(i, func(rows plan.PipelineRows) int64 { return rows.Output })
	}
}

func (s *stageDescriber) sortKey(key expr.SortKey) string {
	text := s.expr(key.Expr)
	if key.Descending {
		text += " DESC"
	}
	switch {
	case key.NullsFirst == key.Descending:
		return text
	case key.NullsFirst:
		return text + " NULLS FIRST"
	}
	return text + " NULLS LAST"
}

func (s *stageDescriber) group(group *joinexec.Group) {
	kind := "HashAggregate"
	if len(group.Keys) == 0 {
		kind = "Aggregate"
	}
	if group.Partial {
		kind = "Partial " + kind
	}
	n := s.push(kind)
	if n.Rows = min(n.Rows, s.stage.Rows); len(group.Keys) == 0 {
		n.Rows = 1
	}
	evaluated := values(group.Keys)
	if keys := s.define(group.Keys); len(keys) > 0 {
		n.add("Group Key", "%s", strings.Join(keys, ", "))
	}
	var calls []string
	for _, a := range group.Aggregates {
		argument := "*"
		if len(a.Args) > 0 {
			argument = s.expr(a.Args[len(a.Args)-1])
		}
		evaluated = append(append(evaluated, a.Args...), a.Filter)
		call := a.Func.String() + "(" + argument + ")"
		if a.Filter != nil {
			call += " FILTER (WHERE " + s.expr(a.Filter) + ")"
		}
		calls = append(calls, call)
		if s.names[a.Output.ID] = call; len(a.Args) > 0 && s.plan.Query.ColumnNames[a.Args[0].Column] == s.plan.Query.ColumnNames[a.Output.ID] {
			// A merge of partial results goes by the name of what it merges.
			s.names[a.Output.ID] = argument
		}
	}
	if len(calls) > 0 {
		n.add("Aggregates", "%s", strings.Join(calls, ", "))
	}
	s.foreign(n, evaluated...)
}
