package coordinator

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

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
}

type query struct {
	Query // Ended and Err are guarded by queries.mu
	rows  atomic.Int64
}

// queries are the running statements and the latest finished ones.
type queries struct {
	mu       sync.Mutex
	running  map[*query]struct{}
	finished []*query
}

func (c *Coordinator) begin(request *Request) *query {
	text := strings.ToValidUTF8(strings.Clone(request.Text[:min(len(request.Text), maxQueryText)]), "")
	q := &query{Query: Query{ID: newID(), User: request.User, Text: text, PID: request.PID, Began: time.Now()}}
	c.queries.mu.Lock()
	defer c.queries.mu.Unlock()
	if c.queries.running == nil {
		c.queries.running = map[*query]struct{}{}
	}
	c.queries.running[q] = struct{}{}
	return q
}

// end records how a statement ended, the first time that it is called.
func (c *Coordinator) end(q *query, err error) {
	c.queries.mu.Lock()
	defer c.queries.mu.Unlock()
	if !q.Ended.IsZero() {
		return
	}
	if q.Ended = time.Now(); err != nil {
		q.Err = sqlerr.From(err)
	}
	delete(c.queries.running, q)
	c.queries.finished = append(c.queries.finished[max(len(c.queries.finished)-recentQueries+1, 0):], q)
	if took := q.Ended.Sub(q.Began); c.SlowQuery > 0 && took >= c.SlowQuery {
		c.Log.Warn("slow query", "query", q.ID, "user", q.User, "duration", took, "rows", q.rows.Load(), "text", q.Text)
	}
}

// Queries returns the running and the recent statements, oldest first.
func (c *Coordinator) Queries() (list []Query) {
	c.queries.mu.Lock()
	defer c.queries.mu.Unlock()
	add := func(q *query) {
		list = append(list, q.Query)
		list[len(list)-1].Rows = q.rows.Load()
	}
	for _, q := range c.queries.finished {
		add(q)
	}
	for q := range c.queries.running {
		add(q)
	}
	slices.SortFunc(list, func(a, b Query) int { return cmp.Compare(a.Began.UnixNano(), b.Began.UnixNano()) })
	return list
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
