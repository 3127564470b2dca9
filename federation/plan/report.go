package plan

import "time"

// Report is what one peer did for one stage.
type Report struct {
	Peer  string
	Tasks int
	// Began counts from the start of the statement, on the coordinator's clock.
	Began, Elapsed time.Duration
	// Pipelines has the rows of each pipeline, summed over the tasks.
	Pipelines []PipelineRows
	Scans     []ScanReport `json:",omitempty"`
	// Sent is the bytes of rows that went to the coordinator, and Fetched those of
	// partitions that came from other peers.
	Sent, Fetched int64
	// Waits has, for each build, how long its broadcast took to be here.
	Waits []time.Duration `json:",omitempty"`
	// Memory is the most that the statement had held on the peer by then.
	Memory int64

	// Matched has a bit for each row of a tracked broadcast that found a partner.
	Matched map[int][]uint64 `json:",omitempty"`
	// Partitions has the rows that went into each partition of an exchange.
	Partitions []int64 `json:",omitempty"`
	// Spilled is the bytes of them that are on disk.
	Spilled int64
}

// PipelineRows counts the rows that entered a pipeline, left each step, and came out.
type PipelineRows struct {
	Input  int64
	Steps  []int64
	Output int64
}

// ScanReport is how one shard was read.
type ScanReport struct {
	Shard string
	// Cached says that the rows came from memory. Otherwise Miss says why not,
	// if they might have.
	Cached      bool
	Miss        string `json:",omitempty"`
	Rows, Bytes int64
	Parts       int
	Keys        []string `json:",omitempty"`
}

// BroadcastReport is how one broadcast went.
type BroadcastReport struct {
	Rows, Bytes    int64
	Peers          int
	Began, Elapsed time.Duration
	// Wait is the longest that a peer waited for it after Elapsed.
	Wait time.Duration
}

// Profile is what happened while a plan ran.
type Profile struct {
	Stages     map[*Stage][]*Report
	Broadcasts map[*Broadcast]BroadcastReport
	// Analyzed says that the plan ran. Otherwise the reports only foretell which
	// scans would read from memory.
	Analyzed            bool
	Planning, Execution time.Duration
	// Rows is the number of rows in the result.
	Rows int64
}

// Add adds other's counts to r.
func (r *PipelineRows) Add(other PipelineRows) {
	r.Input, r.Output = r.Input+other.Input, r.Output+other.Output
	for i, rows := range other.Steps {
		if i == len(r.Steps) {
			r.Steps = append(r.Steps, 0)
		}
		r.Steps[i] += rows
	}
}

// Match adds to the rows of a build side that are known to have a partner.
func (r *Report) Match(build int, matched []uint64) {
	if r.Matched == nil {
		r.Matched = map[int][]uint64{}
	}
	for i, word := range matched {
		if i == len(r.Matched[build]) {
			r.Matched[build] = append(r.Matched[build], 0)
		}
		r.Matched[build][i] |= word
	}
}
