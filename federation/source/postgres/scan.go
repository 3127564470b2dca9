package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync/atomic"
	"time"

	"starcast/federation/source"
	"starcast/federation/source/remote"
	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

const (
	// hashedListVersion is the first server that hashes a constant = ANY list,
	// and tidRangeVersion the first that reads a ctid range without the rest.
	hashedListVersion = 140000
	tidRangeVersion   = 140000
	// briefPages is the size of a table whose scan is over before another scan
	// could have moved to a connection of its own.
	briefPages = 128
	// leaderPatience is how long a scan waits for the leader before it looks for
	// another connection: about what importing the snapshot costs.
	leaderPatience = time.Millisecond
	// minRowsPerPage keeps an outdated row estimate from hiding a large table.
	minRowsPerPage = 10
)

func (s *snapshot) Scan(ctx context.Context, scan *source.Scan, workers int, emit func(int, *vector.Batch) error) (source.ScanStats, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer context.AfterFunc(s.life, func() { fail(context.Cause(s.life)) })()

	t := scan.Table
	for _, read := range append([]*source.Table{t}, scan.Others...) {
		if s.facts(read) == nil {
			if err := s.include(ctx, read); err != nil {
				return source.ScanStats{}, s.shard.explain(ctx, err)
			}
		}
		if s.facts(read).signature != read.Signature {
			return source.ScanStats{}, remote.Changed(s.shard.name, read.Schema, read.Name)
		}
	}
	f := s.facts(t)
	query := scan.Query
	if query == nil {
		query = plainQuery(t, scan.Columns)
	}
	keys := planKeys(t, scan.Keys, target{
		rows: max(t.Rows, float64(f.totalPages()*minRowsPerPage)), hashesLists: s.version >= hashedListVersion, utf8: s.utf8,
	})

	lookup := scan.Lookup || keys.lookup
	wanted := 1
	// A privilege on some columns does not extend to ctid.
	if query.Splittable && f.splittable && !t.Restricted && !lookup && s.version >= tidRangeVersion {
		wanted = int(min(int64(workers), f.totalPages()/s.shard.partPages))
	}
	if wanted > 1 || !lookup && (!f.splittable || f.totalPages() > briefPages) {
		if err := s.export(ctx); err != nil {
			return source.ScanStats{}, s.shard.explain(ctx, err)
		}
	}
	parts := 1
	for parts < wanted && s.pool.Slots.TryAcquire(1) {
		parts++
	}

	if !lookup && f.splittable && f.totalPages() > briefPages {
		var pairs *pairing
		if query, pairs = pairUp(query); pairs != nil {
			emit = pairs.parted(parts, emit)
		}
	}
	r := &scanRun{snapshot: s, ctx: ctx, fail: fail, types: query.Types, emit: emit, settings: cmp.Or(scan.Settings, s.session.Settings)}
	for _, ctids := range ctidRanges(f.pages, parts) {
		r.parts = append(r.parts, "COPY ("+query.Head+fromItem(t, slices.Concat(ctids, keys.conditions))+query.Tail+") TO STDOUT (FORMAT binary)")
	}
	r.run()
	stats := source.ScanStats{Rows: r.rows.Load(), Bytes: r.bytes.Load(), Parts: parts, Keys: keys.notes}
	return stats, context.Cause(ctx)
}

func plainQuery(t *source.Table, columns []int) *source.Query {
	q := &source.Query{Splittable: true, Tail: " t"}
	q.Head = "SELECT " + remote.List(columns, func(at int) string { return value(t.Columns[at]) }) + " FROM "
	for i, at := range columns {
		if q.Types = append(q.Types, t.Columns[at].Type); t.Columns[at].NotNull {
			q.NotNull = append(q.NotNull, i)
		}
	}
	return q
}

// fromItem returns the rows of t that meet the conditions. PostgreSQL flattens
// the subquery, so columns that the query does not use cost nothing.
func fromItem(t *source.Table, conditions []string) string {
	if len(conditions) == 0 {
		return qualifiedName(t)
	}
	return "(SELECT " + remote.List(t.Columns, name) + " FROM " + qualifiedName(t) + " WHERE " + strings.Join(conditions, " AND ") + ")"
}

// ctidRanges returns the conditions of n parts that have about the same number
// of pages, summed over the heaps. The first and last are open-ended, so every
// row is in exactly one, whatever the sizes really are.
func ctidRanges(heaps []int64, n int) [][]string {
	below := func(page int64) (pages int64) {
		for _, size := range heaps {
			pages += min(size, page)
		}
		return pages
	}
	ranges := make([][]string, n)
	for i := 1; i < n; i++ {
		largest := slices.Max(heaps)
		share := below(largest) * int64(i) / int64(n)
		bound := sort.Search(int(largest), func(page int) bool { return below(int64(page)) >= share })
		ranges[i-1] = append(ranges[i-1], fmt.Sprintf("ctid < '(%d,0)'", bound))
		ranges[i] = append(ranges[i], fmt.Sprintf("ctid >= '(%d,0)'", bound))
	}
	return ranges
}

// scanRun hands a scan's parts to whichever connections are ready. The leader
// can do them all, so nothing depends on a follower: one may be slow to connect,
// wait in a pooler's queue, or be refused a lock.
type scanRun struct {
	*snapshot
	ctx      context.Context
	fail     context.CancelCauseFunc
	types    []sqltype.Type
	emit     func(int, *vector.Batch) error
	settings sqltype.Settings
	// parts has each part's SQL. A part's position is its worker number.
	parts []string

	todo chan int
	// settled gets true for each part that a follower has finished with, and
	// false for each that it put back.
	settled     chan bool
	rows, bytes atomic.Int64
}

// run returns when no part is being read any more. The caller has taken a slot
// of the pool for each part but one.
func (r *scanRun) run() {
	left := len(r.parts)
	r.todo, r.settled = make(chan int, left), make(chan bool, 2*left)
	for part := range left {
		r.todo <- part
	}
	for range left - 1 {
		r.addFollower()
	}
	patience := time.NewTimer(leaderPatience)
	defer patience.Stop()
	exported, pause := r.exported, leaderPatience
	var impatient <-chan time.Time
	for left > 0 {
		// Unless a part is waiting, only the followers' news matters.
		leader, cancelled, retry := r.leader, r.ctx.Done(), impatient
		if len(r.todo) == 0 {
			leader, cancelled, retry = nil, nil, nil
		}
		select {
		case c := <-leader:
			if part, ok := r.claim(); ok {
				r.report(r.copyOnLeader(c, part))
				left--
			}
			r.leader <- c
			patience.Reset(pause)
		case <-cancelled:
			if _, ok := r.claim(); ok {
				left--
			}
		case finished := <-r.settled:
			if finished {
				left--
			}
		case <-exported:
			exported, impatient = nil, patience.C
		case <-retry:
			if pause = min(2*pause, 100*time.Millisecond); r.pool.Slots.TryAcquire(1) {
				impatient = nil
				r.addFollower()
			} else {
				patience.Reset(pause)
			}
		}
	}
}

func (r *scanRun) claim() (part int, ok bool) {
	select {
	case part = <-r.todo:
		return part, true
	default:
		return 0, false
	}
}

func (r *scanRun) report(err error) {
	if err != nil {
		r.fail(r.shard.explain(r.ctx, err))
	}
}

// prologue applies the client's settings, and keeps the server from adding its
// own workers to ours.
func (r *scanRun) prologue() *script {
	workers := "DEFAULT"
	if len(r.parts) > 1 {
		workers = "0"
	}
	s := statements("SET LOCAL max_parallel_workers_per_gather = " + workers)
	s.useSettings(r.settings)
	return s
}

func (r *scanRun) copyOnLeader(c *conn, part int) error {
	_, err := r.copyPart(part, c.attempt)
	return err
}

// copyPart reads one part, and says whether any of it had arrived if it fails.
func (r *scanRun) copyPart(part int, run func(context.Context, *script) error) (begun bool, err error) {
	sink := &countingDecoder{CopyDecoder: codec.NewCopyDecoder(r.types, func(b *vector.Batch) error {
		if r.ctx.Err() != nil {
			return context.Cause(r.ctx)
		}
		err := r.emit(part, b)
		if err != nil {
			r.fail(err) // the caller's own error goes back as it is
		}
		return err
	})}
	s := r.prologue()
	s.exec(r.parts[part])
	s.copyTo = sink
	if err = run(r.ctx, s); err == nil {
		err = sink.Close()
	}
	if own, ok := errors.AsType[*sqlerr.Error](err); ok && own.Code == sqlerr.InvalidBinaryRepresentation && r.ctx.Err() == nil {
		// The types were checked, so the bytes were garbled on their way.
		err = &linkError{config: r.pool.config, cause: own}
	}
	r.rows.Add(sink.Rows())
	r.bytes.Add(sink.bytes)
	return sink.bytes > 0, err
}

type countingDecoder struct {
	*codec.CopyDecoder
	bytes int64
}

func (d *countingDecoder) Write(p []byte) (int, error) {
	d.bytes += int64(len(p))
	return d.CopyDecoder.Write(p)
}

// addFollower uses a slot that the caller has taken. The scan does not wait for
// a follower that comes too late; its connection then serves the next query.
func (r *scanRun) addFollower() {
	if !r.pool.Spawn(r.follow) {
		r.pool.Slots.Release(1)
	}
}

func (r *scanRun) follow() {
	ctx, cancel := context.WithTimeout(r.pool.Life, r.pool.config.ConnectTimeout)
	defer cancel()
	c, err := r.pool.BeginInSlot(ctx, func(c *conn) error {
		var s script
		s.beginTransaction(r.session)
		// A writer that queues for an exclusive lock waits for the leader, and we
		// would wait behind it: a deadlock that the server cannot see.
		s.exec("SET TRANSACTION SNAPSHOT "+codec.QuoteLiteral(r.exportID), "SET LOCAL lock_timeout = 10")
		s.query("SELECT pg_backend_pid(), "+startTimeSQL, 2, func(row []string) { c.backend, c.started = row[0], row[1] })
		return c.runOrHangUp(ctx, &s)
	})
	if err != nil {
		return
	}
	defer c.release()
	// Behind a load balancer, another server may have a snapshot of the same name.
	for c.started == r.started {
		part, ok := r.claim()
		if !ok {
			return
		}
		begun, err := r.copyPart(part, c.run)
		if _, lost := errors.AsType[*linkError](err); !begun && (lost || serverCode(err) == lockNotAvailable) {
			r.todo <- part
			r.settled <- false
			return
		}
		r.report(err)
		r.settled <- true
	}
}
