package coordinator

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"starcast/federation/explain"
	"starcast/federation/plan"
)

const (
	// archiveDelay is how long a finished statement's plan is kept as it is.
	// Describing it later keeps that work off the statement's path, and spares it
	// altogether for those that a busy peer has forgotten by then.
	archiveDelay = time.Second
	// maxTrace is the most bytes that are kept of a statement's Trace.
	maxTrace = 256 << 10
)

// Trace is how a statement ran, or has run so far.
type Trace struct {
	// Plan is nil if there is none, or it was too large to keep.
	Plan *explain.Node
	// Spans are in the order in which they began.
	Spans []Span
}

// Span is one peer's finished work on a stage or a broadcast.
type Span struct {
	Peer string
	// Kind is scan, cached, broadcast, shuffle or merge. Name is the table, if any.
	Kind, Name string
	// Began counts from the start of the statement.
	Began, Elapsed time.Duration
	Rows           int64
}

// record is what a Trace is made from. It never changes.
type record struct {
	plan    *plan.Plan
	profile plan.Profile
}

// record returns the attempt as it stands. It copies no report.
func (x *execution) record(q Query) *record {
	x.mu.Lock()
	defer x.mu.Unlock()
	return &record{plan: x.plan, profile: plan.Profile{
		Stages: maps.Clone(x.profile.Stages), Broadcasts: maps.Clone(x.profile.Broadcasts),
		Analyzed: x.profile.Analyzed, Execution: q.Elapsed(), Rows: q.Rows,
	}}
}

func (r *record) walk(visit func(*plan.Stage)) {
	plan.Walk(slices.Concat(r.plan.InitPlans, r.plan.Top()), visit)
}

func (r *record) progress() float64 {
	stages := 0
	r.walk(func(*plan.Stage) { stages++ })
	// The last step is the client's.
	return min(float64(len(r.profile.Stages))/float64(stages+1), 1)
}

func (r *record) spans(coordinator string) (spans []Span) {
	if !r.profile.Analyzed {
		return nil
	}
	r.walk(func(stage *plan.Stage) {
		for _, report := range r.profile.Stages[stage] {
			span := Span{
				Peer: report.Peer, Kind: "merge", Began: report.Began, Elapsed: report.Elapsed,
				Rows: report.Pipelines[len(report.Pipelines)-1].Output,
			}
			switch {
			case stage.Scan != nil:
				span.Kind, span.Name = "cached", stage.Scan.Table.QualifiedName()
				if slices.ContainsFunc(report.Scans, func(s plan.ScanReport) bool { return !s.Cached }) {
					span.Kind = "scan"
				}
			case stage.Exchange != nil:
				span.Kind = "shuffle"
			}
			spans = append(spans, span)
		}
	})
	for b, report := range r.profile.Broadcasts {
		spans = append(spans, Span{Peer: coordinator, Kind: "broadcast", Name: b.Name, Began: report.Began, Elapsed: report.Elapsed, Rows: report.Rows})
	}
	slices.SortStableFunc(spans, func(a, b Span) int { return cmp.Compare(a.Began, b.Began) })
	return spans
}

// encode returns a record's Trace as JSON, which shares no memory with the plan,
// or nil if it cannot be kept.
func (c *Coordinator) encode(id string, r *record) json.RawMessage {
	defer func() {
		// No session is here to contain a fault.
		if fault := recover(); fault != nil {
			c.Log.Error("could not describe a plan", "query", id, "panic", fault)
		}
	}()
	root := explain.Describe(r.plan, &r.profile, false)
	if r.plan.Finish != nil {
		root.Actual = nil // its rows were not counted
	}
	trace, err := json.Marshal(Trace{Plan: root, Spans: r.spans(c.self())})
	if err != nil || len(trace) > maxTrace {
		return nil
	}
	return trace
}

// archive lets go of the plans of finished statements, which may hold large
// constants and old catalogs.
func (c *Coordinator) archive() {
	due := map[*query]*record{}
	c.queries.mu.Lock()
	for _, q := range c.queries.finished {
		if q.record != nil {
			due[q] = q.record
		}
	}
	c.queries.archiving = false
	c.queries.mu.Unlock()
	for q, r := range due {
		trace := c.encode(q.ID, r)
		c.queries.mu.Lock()
		q.record, q.trace = nil, trace
		c.queries.mu.Unlock()
	}
}

// Trace returns one of the statements that Queries lists, and how it ran.
func (c *Coordinator) Trace(id string) (now Query, trace Trace, found bool) {
	c.queries.mu.Lock()
	q := c.queries.find(id)
	if q == nil {
		c.queries.mu.Unlock()
		return now, trace, false
	}
	now, r := q.now()
	encoded := q.trace
	c.queries.mu.Unlock()
	if r != nil {
		encoded = c.encode(id, r)
	}
	_ = json.Unmarshal(encoded, &trace) // it fails only on nil, which is the zero Trace
	return now, trace, true
}
