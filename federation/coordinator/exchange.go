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

// deal gives out the partitions that stage reads, largest first, each to the peer
// with the fewest rows so far. The probe side of a join may be cut anywhere, so
// a skewed partition of it stays with its holders, and a hot key does not pile
// up on one peer.
func deal(holdings worker.Holdings, stage *plan.Stage, peers []string) map[string][]worker.Partition {
	count := stage.Exchange.Partitions
	sizes, order := make([]int64, count), make([]int, count)
	var total int64
	for i := range count {
		order[i] = i
		for _, rows := range holdings {
			sizes[i], total = sizes[i]+rows[i], total+rows[i]
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) })
	joins := len(stage.Builds) > 0 && stage.Builds[0].Exchange != nil
	preserves := joins && stage.Builds[0].Probe.Track
	tasks, load := map[string][]worker.Partition{}, map[string]int64{}
	for _, i := range order {
		whole := holdings.Partition(i)
		switch {
		case sizes[i] == 0 && !preserves:
		case joins && !preserves && sizes[i] >= max(skewRows, skewFactor*total/int64(count)):
			for peer, rows := range whole.Rows {
				tasks[peer], load[peer] = append(tasks[peer], worker.Partition{Number: i, Rows: map[string]int64{peer: rows}}), load[peer]+rows
			}
		default:
			peer := slices.MinFunc(peers, func(a, b string) int { return cmp.Compare(load[a], load[b]) })
			tasks[peer], load[peer] = append(tasks[peer], whole), load[peer]+sizes[i]+1
		}
	}
	return tasks
}
