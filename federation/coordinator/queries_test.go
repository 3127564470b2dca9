package coordinator

import (
	"log/slog"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"starcast/cluster"
	"starcast/federation/logical"
	"starcast/federation/plan"
	"starcast/federation/worker"
	"starcast/internal/vector"
	"starcast/joinexec"
)

func loneCoordinator(t testing.TB) *Coordinator {
	node, err := cluster.Join(t.Context(), cluster.Options{Name: "a"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(node.Close)
	return New(Options{Worker: worker.New(worker.Options{Node: node}), Log: slog.New(slog.DiscardHandler)})
}

// ranValues returns an attempt whose one stage has emitted the values.
func ranValues(c *Coordinator, values *vector.Batch) *execution {
	stage := &plan.Stage{Values: values, Fragment: plan.Fragment{Pipelines: []*joinexec.Pipeline{{}}}}
	report := &plan.Report{Peer: "a", Pipelines: []plan.PipelineRows{{Input: int64(values.Rows), Output: int64(values.Rows)}}}
	return &execution{
		Coordinator: c, plan: &plan.Plan{Query: &logical.Query{}, Root: stage},
		profile: &plan.Profile{Analyzed: true, Stages: map[*plan.Stage][]*plan.Report{stage: {report}}},
	}
}

func keepRecord(x *execution) (id string) {
	x.query = x.begin(&Request{Text: "VALUES (1)"})
	x.showPlan()
	x.end(x.query, nil)
	return x.query.ID
}

func TestTraceOutlivesThePlan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, values := loneCoordinator(t), &vector.Batch{Rows: 7}
		held := weak.Make(values)
		id := keepRecord(ranValues(c, values))
		time.Sleep(archiveDelay)
		synctest.Wait()
		if runtime.GC(); held.Value() != nil {
			t.Error("a finished statement still holds its plan's values")
		}
		q, trace, _ := c.Trace(id)
		if q.State() != "finished" || trace.Plan == nil || trace.Plan.Actual.Rows != 7 || len(trace.Spans) != 1 {
			t.Errorf("got %+v with %+v", q, trace)
		}

		for range recentQueries {
			keepRecord(ranValues(c, &vector.Batch{}))
		}
		if _, _, found := c.Trace(id); found || len(c.Queries()) != recentQueries {
			t.Errorf("%d statements are remembered; the oldest: %t", len(c.Queries()), found)
		}
	})
}

// BenchmarkRecord measures what remembering a statement adds to its path.
func BenchmarkRecord(b *testing.B) {
	x := ranValues(loneCoordinator(b), &vector.Batch{})
	for b.Loop() {
		keepRecord(x)
	}
}
