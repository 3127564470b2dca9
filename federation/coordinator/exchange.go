package coordinator

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"starcast/federation/plan"
	"starcast/federation/worker"
)

// A partition is skewed if it has skewFactor times the mean rows, and at least
// skewRows.
const (
	skewFactor = 3
	skewRows   = 10000
)

// fill runs the stages that write an exchange.
func (x *execution) fill(ctx context.Context, e *plan.Exchange) (worker.Holdings, error) {
	return x.exchanges.get(e, func() (worker.Holdings, error) {
		if err := x.prepareAll(ctx, e.Stages); err != nil {
			return nil, err
		}
		holdings := worker.Holdings{}
		var mu sync.Mutex
		return holdings, inParallel(ctx, e.Stages, func(ctx context.Context, stage *plan.Stage) error {
			reports, err := x.stream(ctx, stage, e, nil)
			mu.Lock()
			defer mu.Unlock()
			for _, report := range reports {
				if holdings[report.Peer] == nil {
					holdings[report.Peer] = make([]int64, e.Partitions)
				}
				for i, rows := range report.Partitions {
					holdings[report.Peer][i] += rows
				}
			}
			return err
		})
	})
}

// sizes has the rows of each partition of an exchange.
type sizes struct {
	rows  []int64
	total int64
}

func sizesOf(holdings worker.Holdings, partitions int) sizes {
	s := sizes{rows: make([]int64, partitions)}
	for _, held := range holdings {
		for i, rows := range held {
			s.rows[i], s.total = s.rows[i]+rows, s.total+rows
		}
	}
	return s
}

func (s sizes) skewed(partition int) bool {
	return s.rows[partition] >= max(skewRows, skewFactor*s.total/int64(len(s.rows)))
}

// deal gives out the partitions that stage reads, largest first, each to the peer
// with the fewest rows so far. So that a hot key does not pile up on one peer, a
// skewed side of a join stays with its holders, and each fetches all of the other.
// The probe side may be cut unless the join preserves the build side.
func deal(holdings worker.Holdings, builds []worker.BuildSource, stage *plan.Stage, peers []string) map[string][]worker.Partition {
	var built worker.Holdings
	var preserves, cutsProbe, cutsBuild bool
	if len(builds) > 0 && builds[0].Broadcast == nil {
		built, preserves, cutsBuild = builds[0].Holdings, stage.Builds[0].Probe.Track, stage.Builds[0].Divisible()
		cutsProbe = !preserves
	}
	count := stage.Exchange.Partitions
	probe, build, order := sizesOf(holdings, count), sizesOf(built, count), make([]int, count)
	for i := range order {
		order[i] = i
	}
	size := func(i int) int64 { return probe.rows[i] + build.rows[i] }
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(size(b), size(a)) })
	tasks, load := map[string][]worker.Partition{}, map[string]int64{}
	give := func(peer string, task worker.Partition, rows int64) {
		tasks[peer], load[peer] = append(tasks[peer], task), load[peer]+rows+1
	}
	for _, i := range order {
		whole := holdings.Partition(i)
		switch {
		case probe.rows[i] == 0 && !preserves:
		case cutsBuild && build.skewed(i) && build.rows[i] > probe.rows[i]:
			for peer, rows := range built.Partition(i).Rows {
				give(peer, worker.Partition{Number: i, Rows: whole.Rows, Build: map[string]int64{peer: rows}}, rows+probe.rows[i])
			}
		case cutsProbe && probe.skewed(i):
			for peer, rows := range whole.Rows {
				give(peer, worker.Partition{Number: i, Rows: map[string]int64{peer: rows}}, rows+build.rows[i])
			}
		default:
			give(slices.MinFunc(peers, func(a, b string) int { return cmp.Compare(load[a], load[b]) }), whole, size(i))
		}
	}
	return tasks
}
