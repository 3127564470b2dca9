package worker

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"starcast/internal/vector"
	"starcast/joinexec"
)

const fetchMethod = "fetch"

// fetchRequest asks for what a peer holds of one partition of an exchange.
type fetchRequest struct {
	Statement           string
	Exchange, Partition int
}

// joinPartition runs the task for one partition. It builds the partition's own
// tables beside the broadcasts'.
func (r *run) joinPartition(ctx context.Context, partition Partition, shared builds, emit Emit) error {
	b := builds{tables: slices.Clone(shared.tables), rows: slices.Clone(shared.rows)}
	account := r.Budget.Open()
	defer account.Close()
	for i, source := range r.Builds {
		if source.Broadcast != nil {
			continue
		}
		var mu sync.Mutex
		err := r.fetch(ctx, source.Exchange, Partition{partition.Number, source.Holders}, func(batch *vector.Batch) error {
			mu.Lock()
			defer mu.Unlock()
			b.rows[i] = append(b.rows[i], batch)
			return account.Grow(batch.Size())
		})
		if err != nil {
			return err
		}
		if b.tables[i], err = joinexec.Build(ctx, r.statement.env, r.Fragment.Builds[i].Probe, b.rows[i]); err != nil {
			return err
		}
		defer b.tables[i].Close()
	}
	input := Merge(func(ctx context.Context, emit Emit) error { return r.fetch(ctx, r.Source, partition, emit) })
	return r.chain(ctx, r.Fragment.Pipelines, 0, b, input, emit)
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
	for _, peer := range partition.Holders {
		group.Go(func() error {
			if peer == r.Node.Name() {
				return r.readPartition(request, emit)
			}
			return r.Node.Call(ctx, peer, fetchMethod, encoded, func(message []byte) error {
				r.mu.Lock()
				r.report.Fetched += int64(len(message))
				r.mu.Unlock()
				return receiveRows(message, emit)
			})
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
