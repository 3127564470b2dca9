package worker

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"starcast/internal/sqlerr"
	"starcast/internal/vector"
	"starcast/joinexec"
)

const fetchMethod = "fetch"

// fetchRequest asks for what a peer holds of one partition of an exchange.
type fetchRequest struct {
	Statement           string
	Exchange, Partition int
}

// Merge returns an input for rows that produce emits from any number of
// goroutines. Each batch is processed where it arrives, as one of the workers.
func Merge(produce func(ctx context.Context, emit Emit) error) joinexec.Input {
	return joinexec.Stream(func(ctx context.Context, workers int, emit func(int, *vector.Batch) error) error {
		// Taking the lowest free number keeps a lone producer on one worker.
		var mu sync.Mutex
		busy := make([]bool, workers)
		slots := make(chan struct{}, workers)
		return produce(ctx, func(batch *vector.Batch) error {
			slots <- struct{}{}
			mu.Lock()
			worker := slices.Index(busy, false)
			busy[worker] = true
			mu.Unlock()
			defer func() {
				mu.Lock()
				busy[worker] = false
				mu.Unlock()
				<-slots
			}()
			return emit(worker, batch)
		})
	})
}

// fetch reads a partition from all its holders at once. Emit may keep the batches.
func (r *run) fetch(ctx context.Context, exchange int, partition Partition, emit Emit) error {
	request := fetchRequest{Statement: r.Statement, Exchange: exchange, Partition: partition.Number}
	encoded, err := json.Marshal(request)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for peer, missing := range partition.Rows {
		group.Go(func() (err error) {
			counted := func(batch *vector.Batch) error {
				missing -= int64(batch.Rows)
				return emit(batch)
			}
			if peer == r.Node.Name() {
				err = r.readPartition(request, counted)
			} else {
				err = r.Node.Call(ctx, peer, fetchMethod, encoded, func(message []byte) error {
					r.mu.Lock()
					r.report.Fetched += int64(len(message))
					r.mu.Unlock()
					return receiveRows(message, counted)
				})
			}
			if err == nil && missing != 0 {
				// It was out of touch between two stages that wrote to the exchange.
				return sqlerr.New(sqlerr.ConnectionFailure, "peer %q no longer holds all its rows of a shuffle", peer)
			}
			return err
		})
	}
	return group.Wait()
}

func (w *Worker) serveFetch(_ context.Context, encoded []byte, send func([]byte) error) error {
	var request fetchRequest
	if err := json.Unmarshal(encoded, &request); err != nil {
		return err
	}
	out := rowSender{send: send, threshold: maxMessage}
	if err := w.readPartition(request, out.add); err != nil {
		return err
	}
	return out.flush()
}

func (w *Worker) readPartition(request fetchRequest, emit Emit) error {
	s, leave, err := w.join(request.Statement)
	if err != nil {
		return err
	}
	defer leave()
	s.mu.Lock()
	buffer := s.exchanges[request.Exchange]
	s.mu.Unlock()
	if buffer == nil {
		return w.leaseLost()
	}
	return buffer.read(request.Partition, emit)
}
