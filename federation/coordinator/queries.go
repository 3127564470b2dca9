package coordinator

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"starcast/federation/plan"
	"starcast/internal/sqlerr"
)

const (
	// recentQueries is how many finished statements a peer remembers.
	recentQueries = 200
	// maxQueryText is how many bytes of each it remembers.
	maxQueryText = 8 << 10
)

// Query describes a federated statement that this peer runs or has run.
type Query struct {
	ID, User, Text string
	PID            uint32
	// Ended is zero while it runs.
	Began, Ended time.Time
	Rows         int64
	Err          *sqlerr.Error
	// HandedOver says that the companion finishes the result. The statement then
	// ends here with the peers' share of it, and Rows stays 0.
	HandedOver bool
	// Progress is the share of the plan's stages that have reported, from 0 to 1.
	Progress float64
	Reading
}

// Reading counts the scans of shards that a statement has finished.
type Reading struct {
	LiveScans, CachedScans int
	// PulledRows and PulledBytes came from upstreams.
	PulledRows, PulledBytes int64
}

type query struct {
	rows atomic.Int64

	// queries.mu guards the rest, apart from the fields that begin sets in Query.
	Query
	// cancel and attempt are dropped when the statement ends. Its record then
	// stands in for the attempt, until it is archived as a Trace in JSON.
	cancel  func()
	attempt *execution
	record  *record
	trace   json.RawMessage
}

// queries are the running statements and the latest finished ones.
type queries struct {
	mu       sync.Mutex
	running  map[*query]struct{}
	finished []*query
	// archiving says that a call of archive is on its way.
	archiving bool
}

func (c *Coordinator) begin(request *Request) *query {
	text := strings.ToValidUTF8(strings.Clone(request.Text[:min(len(request.Text), maxQueryText)]), "")
	q := &query{Query: Query{ID: newID(), User: request.User, Text: text, PID: request.PID, Began: time.Now()}, cancel: request.Cancel}
	c.queries.mu.Lock()
	defer c.queries.mu.Unlock()
	if c.queries.running == nil {
		c.queries.running = map[*query]struct{}{}
	}
	c.queries.running[q] = struct{}{}
	return q
}

// showPlan makes x, which has been planned, the attempt that its statement shows.
func (x *execution) showPlan() {
	x.queries.mu.Lock()
	defer x.queries.mu.Unlock()
	x.query.attempt, x.query.HandedOver = x, x.plan.Finish != nil
}

// end records how a statement ended, the first time that it is called.
func (c *Coordinator) end(q *query, err error) {
	c.queries.mu.Lock()
	if !q.Ended.IsZero() {
		c.queries.mu.Unlock()
		return
	}
	if q.Ended = time.Now(); err != nil {
		q.Err = sqlerr.From(err)
	} else {
		q.Progress = 1
	}
	if q.Rows = q.rows.Load(); q.attempt != nil {
		q.record = q.attempt.record(q.Query)
		q.Reading = readingOf(&q.record.profile)
	}
	q.cancel, q.attempt = nil, nil
	delete(c.queries.running, q)
	if len(c.queries.finished) == recentQueries {
		c.queries.finished[0] = nil
		c.queries.finished = c.queries.finished[1:]
	}
	c.queries.finished = append(c.queries.finished, q)
	if !c.queries.archiving {
		c.queries.archiving = true
		time.AfterFunc(archiveDelay, c.archive)
	}
	c.queries.mu.Unlock()
	if c.Ended != nil {
		c.Ended(q.Query)
	}
}

func readingOf(profile *plan.Profile) (r Reading) {
	for _, reports := range profile.Stages {
		for _, report := range reports {
			for _, scan := range report.Scans {
				switch {
				case !profile.Analyzed:
				case scan.Cached:
					r.CachedScans++
				default:
					r.LiveScans, r.PulledRows, r.PulledBytes = r.LiveScans+1, r.PulledRows+scan.Rows, r.PulledBytes+scan.Bytes
				}
			}
		}
	}
	return r
}

// now returns the statement as it stands. The caller holds queries.mu.
func (q *query) now() (Query, *record) {
	if q.attempt == nil {
		return q.Query, q.record
	}
	running := q.Query
	running.Rows = q.rows.Load()
	r := q.attempt.record(running)
	running.Reading, running.Progress = readingOf(&r.profile), r.progress()
	return running, r
}

// all returns the running and the recent statements. The caller holds mu.
func (qs *queries) all() []*query {
	all := slices.Clone(qs.finished)
	for q := range qs.running {
		all = append(all, q)
	}
	return all
}

// find returns a statement, or nil. The caller holds mu.
func (qs *queries) find(id string) *query {
	for _, q := range qs.all() {
		if q.ID == id {
			return q
		}
	}
	return nil
}

// hasSibling reports whether another statement of q's session is running, as one
// behind a cursor is.
func (qs *queries) hasSibling(q *query) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for other := range qs.running {
		if other != q && other.PID == q.PID {
			return true
		}
	}
	return false
}

// Queries returns the running and the recent statements, oldest first.
func (c *Coordinator) Queries() (list []Query) {
	c.queries.mu.Lock()
	defer c.queries.mu.Unlock()
	for _, q := range c.queries.all() {
		now, _ := q.now()
		list = append(list, now)
	}
	slices.SortFunc(list, func(a, b Query) int { return a.Began.Compare(b.Began) })
	return list
}

// Running returns the number of statements that have not ended.
func (c *Coordinator) Running() int {
	c.queries.mu.Lock()
	defer c.queries.mu.Unlock()
	return len(c.queries.running)
}

// Cancel stops a statement, if it is running on this peer.
func (c *Coordinator) Cancel(id string) {
	var cancel func()
	c.queries.mu.Lock()
	if q := c.queries.find(id); q != nil {
		cancel = q.cancel
	}
	c.queries.mu.Unlock()
	if cancel != nil {
		cancel()
	}
}

// State returns running, finished or failed.
func (q Query) State() string {
	switch {
	case q.Ended.IsZero():
		return "running"
	case q.Err != nil:
		return "failed"
	}
	return "finished"
}

// Elapsed returns how long the statement ran, or has run so far.
func (q Query) Elapsed() time.Duration {
	if q.Ended.IsZero() {
		return time.Since(q.Began)
	}
	return q.Ended.Sub(q.Began)
}
