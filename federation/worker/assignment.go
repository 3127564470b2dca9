package worker

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"starcast/broadcaster"
	"starcast/federation/plan"
	"starcast/internal/vector"
	"starcast/internal/vector/arrowipc"
	"starcast/joinexec"
)

const runMethod = "run"

// Assignment is one peer's tasks for one stage.
type Assignment struct {
	Statement string
	Fragment  *plan.Fragment
	// Builds says where the rows of each of the fragment's builds are.
	Builds []BuildSource

	// The tasks are Shards, or Partitions of exchange Source, or else one over Input.
	Shards     []int           `json:",omitempty"`
	Partitions []Partition     `json:",omitempty"`
	Source     int             `json:",omitempty"`
	Input      *joinexec.Input `json:"-"`
	// First is the pipeline that Input feeds.
	First int `json:"-"`

	// Beside is the number of shards that the peer scans for the same stage under
	// other assignments, which need their share of its cores.
	Beside int `json:",omitempty"`

	// Sink, if set, keeps the rows on the peer instead of returning them.
	Sink *plan.Exchange `json:",omitempty"`
	// Foretell only asks which shards would be read from memory.
	Foretell bool `json:",omitempty"`
}

// BuildSource is a broadcast or an exchange.
type BuildSource struct {
	Broadcast *broadcaster.Announcement `json:",omitempty"`
	// Timeout, if above 0, is how long the broadcast may take to arrive.
	Timeout  time.Duration `json:",omitempty"`
	Exchange int           `json:",omitempty"`
	Holdings Holdings      `json:",omitempty"`
}

// Holdings has, for each peer that wrote to an exchange, its rows in each partition.
type Holdings map[string][]int64

// Partition returns the whole of one partition.
func (h Holdings) Partition(number int) Partition {
	p := Partition{Number: number, Rows: map[string]int64{}}
	for peer, rows := range h {
		if rows[number] > 0 {
			p.Rows[peer] = rows[number]
		}
	}
	return p
}

// Partition is a task that reads what some peers hold of one partition.
type Partition struct {
	Number int
	Rows   map[string]int64 // by peer
	// Build, if set, is what to read of a join's build side, in place of all of it.
	Build map[string]int64 `json:",omitempty"`
}

// Emit takes a batch on loan.
type Emit = func(*vector.Batch) error

// InTurn lets many goroutines call emit, one at a time.
func InTurn(emit Emit) Emit {
	var mu sync.Mutex
	return func(b *vector.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		return emit(b)
	}
}

// The first byte of a message says what the rest is.
const (
	rowsMessage   = 'D'
	reportMessage = 'R'
)

// Run has a peer carry out an assignment, under a lease that the caller holds.
// It calls emit from many goroutines, unless the rows are in order.
func (w *Worker) Run(ctx context.Context, peer string, a *Assignment, emit Emit) (*plan.Report, error) {
	if peer == w.Node.Name() {
		return w.run(ctx, a, emit)
	}
	request, err := json.Marshal(a)
	if err != nil {
		return nil, err
	}
	report := &plan.Report{}
	var received int64
	err = w.Node.Call(ctx, peer, runMethod, request, func(message []byte) error {
		if message[0] == reportMessage {
			return json.Unmarshal(message[1:], report)
		}
		received += int64(len(message))
		return receiveRows(message, emit)
	})
	report.Sent = received
	return report, err
}

func (w *Worker) serveRun(ctx context.Context, request []byte, send func([]byte) error) error {
	var a Assignment
	if err := json.Unmarshal(request, &a); err != nil {
		return err
	}
	out := rowSender{send: send}
	report, err := w.run(ctx, &a, InTurn(out.add))
	if err == nil {
		err = out.flush()
	}
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(report)
	if err != nil {
		return err
	}
	return send(append([]byte{reportMessage}, encoded...))
}

// maxMessage is the size in bytes at which rows are sent.
const maxMessage = 256 << 10

// rowSender gathers batches into messages. The first go out at once, for a
// LIMIT's sake, and later ones grow.
type rowSender struct {
	send            func([]byte) error
	pending         []*vector.Batch
	size, threshold int64
}

func (s *rowSender) add(b *vector.Batch) error {
	if s.size += b.FlatSize() + 1; s.size < s.threshold {
		s.pending = append(s.pending, b.Clone())
		return nil
	}
	s.pending, s.threshold = append(s.pending, b), min(2*s.size, maxMessage)
	return s.flush()
}

func (s *rowSender) flush() error {
	if len(s.pending) == 0 {
		return nil
	}
	encoded, err := arrowipc.Encode(s.pending)
	if err != nil {
		return err
	}
	s.pending, s.size = nil, 0
	return s.send(append([]byte{rowsMessage}, encoded...))
}

func receiveRows(message []byte, emit Emit) error {
	batches, err := arrowipc.Decode(message[1:])
	for _, b := range batches {
		if err == nil {
			err = emit(b)
		}
	}
	return err
}
