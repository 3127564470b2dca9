package cache

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"starcast/federation/catalog"
	"starcast/federation/source"
	"starcast/internal/codec"
	"starcast/internal/memory"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/colcache"
)

const relationID = 7

var relation = &source.Relation{ID: relationID, Columns: []string{"n"}}

// fakeShard has one table, to which transaction number n adds the row n. The test
// decides when each is logged, and when it becomes visible.
type fakeShard struct {
	source.Shard

	mu sync.Mutex
	// next is the first transaction that has not begun, and running those not visible.
	next    uint64
	running []uint64
	// logged counts the commits, and is the end of the log.
	logged uint64
	log    *fakeLog
	// down fails everything, and refusal only following.
	down, refusal error
	scanTime      time.Duration
	scans, held   int
}

func (s *fakeShard) with(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *fakeShard) scanCount() (scans int) {
	s.with(func() { scans = s.scans })
	return scans
}

func (s *fakeShard) begin() (xid uint64) {
	s.with(func() { xid, s.running, s.next = s.next, append(s.running, s.next), s.next+1 })
	return xid
}

func (s *fakeShard) writeLog(xid uint64) {
	s.with(func() {
		if s.logged++; s.log != nil {
			s.log.entries <- source.Entry{Kind: source.Begin, XID: uint32(xid), Reached: s.logged - 1}
			s.log.entries <- source.Entry{Kind: source.Change, Relation: relation, New: []source.Value{{Binary: binary.BigEndian.AppendUint64(nil, xid)}}}
			s.log.entries <- source.Entry{Kind: source.Commit, Reached: s.logged}
		}
	})
}

func (s *fakeShard) show(xid uint64) {
	s.with(func() { s.running = slices.DeleteFunc(s.running, func(x uint64) bool { return x == xid }) })
}

func (s *fakeShard) commit() {
	xid := s.begin()
	s.writeLog(xid)
	s.show(xid)
}

func (s *fakeShard) Position(context.Context) (p *source.Position, err error) {
	s.with(func() {
		p, err = &source.Position{Next: s.next, Running: slices.Clone(s.running), Inserted: s.logged}, s.down
	})
	return p, err
}

func (s *fakeShard) Open(ctx context.Context, _ []*source.Table, _ source.Session) (source.Snapshot, error) {
	position, err := s.Position(ctx)
	if err != nil {
		return nil, err
	}
	s.with(func() { s.held++ })
	return &fakeSnapshot{s, position}, nil
}

type fakeSnapshot struct {
	shard    *fakeShard
	position *source.Position
}

func (s *fakeSnapshot) Position() *source.Position { return s.position }
func (s *fakeSnapshot) Stamp(*source.Table) string { return "stamp" }
func (s *fakeSnapshot) Close()                     { s.shard.with(func() { s.shard.held-- }) }

func (s *fakeSnapshot) Version(*source.Table) string {
	return fmt.Sprint(s.position.Next, s.position.Running)
}

// firstXID makes the low half of the transactions' numbers wrap around.
const firstXID = 1<<32 - 3

func (s *fakeSnapshot) rows() (rows []int64) {
	for xid := uint64(firstXID); xid < s.position.Next; xid++ {
		if s.position.Sees(xid) {
			rows = append(rows, int64(xid))
		}
	}
	return rows
}

func (s *fakeSnapshot) Scan(ctx context.Context, _ *source.Scan, _ int, emit func(int, *vector.Batch) error) (source.ScanStats, error) {
	var takes time.Duration
	s.shard.with(func() { s.shard.scans, takes = s.shard.scans+1, s.shard.scanTime })
	select {
	case <-time.After(takes):
	case <-ctx.Done():
		return source.ScanStats{}, ctx.Err()
	}
	decoder := codec.NewRowDecoder([]sqltype.Type{sqltype.Int8}, func(b *vector.Batch) error { return emit(0, b) })
	for _, n := range s.rows() {
		if err := decoder.Row([][]byte{binary.BigEndian.AppendUint64(nil, uint64(n))}); err != nil {
			return source.ScanStats{}, err
		}
	}
	return source.ScanStats{}, decoder.Flush()
}

type fakePublisher struct{ *fakeShard }

func (fakePublisher) Verify(context.Context) error { return nil }

func (p fakePublisher) Published(context.Context, *source.Table) (_ *source.Published, err error) {
	p.with(func() { err = errors.Join(p.down, p.refusal) })
	return &source.Published{Stamp: "stamp", Relations: []uint32{relationID}, Key: []int{0}}, err
}

func (p fakePublisher) Follow(ctx context.Context) (source.Log, error) {
	start, err := p.Position(ctx)
	l := &fakeLog{start: start, entries: make(chan source.Entry, 1<<12), gate: make(chan struct{}, 1)}
	l.life, l.cut = context.WithCancel(context.Background())
	p.with(func() { p.log = l })
	return l, err
}

type fakeLog struct {
	start   *source.Position
	entries chan source.Entry
	// Whoever fills gate stalls the log.
	gate chan struct{}
	life context.Context
	cut  context.CancelFunc
}

func (l *fakeLog) Start() *source.Position { return l.start }
func (l *fakeLog) Epoch() string           { return "" }
func (l *fakeLog) Confirm() error          { return nil }
func (l *fakeLog) Close()                  { l.cut() }
func (l *fakeLog) stall()                  { l.gate <- struct{}{} }
func (l *fakeLog) resume()                 { <-l.gate }

func (l *fakeLog) Receive() (source.Entry, error) {
	select {
	case entry := <-l.entries:
		select {
		case l.gate <- struct{}{}:
			<-l.gate
			return entry, nil
		case <-l.life.Done():
		}
	case <-l.life.Done():
	}
	return source.Entry{}, errors.New("the log was cut")
}

// rig is a cache and a part of a fakeShard, on a clock that only moves when all wait.
type rig struct {
	*testing.T
	*Cache
	shard *fakeShard
	part  Part
}

// withRig also requires that closing the cache gives back its memory, its snapshots
// and its log.
func withRig(t *testing.T, publishes bool, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		shard, budget := &fakeShard{next: firstXID}, memory.NewBudget(1<<20)
		shard.commit()
		described := source.Table{Name: "t", Columns: []source.Column{{Name: "n", Type: sqltype.Int8}}}
		served := &catalog.Shard{Shard: shard, Name: "s"}
		if publishes {
			served.Shard = fakePublisher{shard}
		}
		table := &catalog.Table{Table: described, PerShard: []*source.Table{&described}, Source: &catalog.Source{Name: "s", Shards: []*catalog.Shard{served}}}
		r := rig{t, New(budget, 1, slog.New(slog.DiscardHandler)), shard, Part{Table: table}}
		defer func() {
			if r.Close(); budget.Used() != 0 || shard.held != 0 || shard.log != nil && shard.log.life.Err() == nil {
				t.Errorf("%d bytes, %d snapshots or the log are left", budget.Used(), shard.held)
			}
		}()
		test(r)
	})
}

func (r rig) load() {
	r.Helper()
	if err := r.Load(r.Context(), r.part); err != nil {
		r.Fatal(err)
	}
}

func (r rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// moment is a statement's snapshot.
type moment struct {
	*fakeSnapshot
	at time.Time
}

func (r rig) now() moment {
	position, _ := r.shard.Position(r.Context())
	return moment{&fakeSnapshot{r.shard, position}, time.Now()}
}

// get returns a copy's rows, or why there is none.
func (r rig) get(m moment, staleness time.Duration) (rows []int64, miss string) {
	r.Helper()
	found, miss, err := r.Get(r.Context(), Request{Part: r.part, Attrs: []int{0}, Staleness: staleness,
		Check: func() (source.Snapshot, time.Time, error) { return m.fakeSnapshot, m.at, nil }})
	if err != nil {
		r.Fatal(err)
	}
	if found == nil {
		return nil, miss
	}
	defer found.Release()
	for _, block := range found.Rows.Blocks {
		for i, n := range block.Columns[0].Read(&vector.Vector{}, colcache.Span{N: block.Rows}, make([]uint32, block.Rows)).Flat(&vector.Vector{}).Ints {
			if block.Live == nil || block.Live.Has(uint32(i)) {
				rows = append(rows, n)
			}
		}
	}
	slices.Sort(rows)
	return rows, ""
}

// expect requires a miss for the given reason or, if that is empty, just the rows of m.
func (r rig) expect(m moment, reason string) {
	r.Helper()
	if rows, miss := r.get(m, 0); miss != reason || miss == "" && !slices.Equal(rows, m.rows()) {
		r.Fatalf("got rows %v and miss %q, want %v or %q", rows, miss, m.rows(), reason)
	}
}
