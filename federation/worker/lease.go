package worker

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"starcast/federation/cache"
	"starcast/federation/catalog"
	"starcast/federation/plan"
	"starcast/federation/source"
	"starcast/internal/sqlerr"
	"starcast/joinexec/eval"
)

const holdMethod = "hold"

// Lease asks a peer to keep a statement's state, a snapshot of one database, or
// both. They go when the last lease on them does, as it will if the coordinator
// dies.
type Lease struct {
	// Statement is empty in a lease that only keeps a transaction's snapshot.
	Statement string
	// Scope names the statement or transaction whose reads share the snapshot.
	Scope string
	// Existing says that an earlier statement of the transaction took the
	// snapshot, so that a new one would not do.
	Existing bool
	Session  source.Session
	// Collation is the coordinator's default, which must be this peer's too.
	Collation source.Collation
	// Staleness is the session's starcast.max_staleness.
	Staleness time.Duration
	// Eager opens the snapshot even if recent copies are likely to make it needless.
	Eager bool
	// Patience, if above 0, bounds the wait for a snapshot that is needed after all.
	Patience time.Duration
	// Reads are all the statement's tables in one database.
	Reads []Read
}

// Read is one shard of a table.
type Read struct {
	plan.TableRef
	Shard int
}

// statement is what the tasks of one statement share on this peer.
type statement struct {
	env       *eval.Env
	scope     string
	staleness time.Duration
	leases    int              // guarded by Worker.mu
	tables    []*catalog.Table // guarded by Worker.mu

	mu        sync.Mutex
	exchanges map[int]*exchangeBuffer
	// copies has what pin chose, by table and shard.
	copies map[[2]string]*cache.Copy
}

type snapshotKey struct{ scope, database string }

// snapshot is a database at one point in time. It opens when first needed.
type snapshot struct {
	shard   source.Shard
	tables  []*source.Table
	session source.Session
	leases  int // guarded by Worker.mu
	// patience is as in Lease, for a snapshot that was not opened with it.
	patience time.Duration

	mu     sync.Mutex
	opened source.Snapshot
	at     time.Time
}

func (s *snapshot) open(ctx context.Context) (source.Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opened == nil {
		if s.patience > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, s.patience,
				NoSnapshot("got no snapshot for table %q within %s, while the statement holds others", s.tables[0].Name, s.patience))
			defer cancel()
		}
		at := time.Now()
		opened, err := s.shard.Open(ctx, s.tables, s.session)
		if err != nil && ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			return nil, err
		}
		s.opened, s.at = opened, at
	}
	return s.opened, nil
}

// NoSnapshot is the error for a wait that was given up so that it cannot deadlock.
func NoSnapshot(format string, args ...any) *sqlerr.Error {
	return sqlerr.New(sqlerr.TooManyConnections, format, args...).WithDetail("All its connections are in use, or a table is locked.")
}

// Hold takes a lease on a peer, and returns once the snapshot is open. Ctx
// bounds that wait only; the lease lasts until release is called.
func (w *Worker) Hold(ctx context.Context, peer string, lease *Lease) (release func(), err error) {
	if peer == w.Node.Name() {
		return w.hold(ctx, lease)
	}
	request, err := json.Marshal(lease)
	if err != nil {
		return nil, err
	}
	_, release, err = w.standingCall(ctx, peer, holdMethod, request)
	return release, err
}

// standingCall waits for a method's one answer, and leaves the call open until
// hangUp. The peer keeps what it has granted for just that long.
func (w *Worker) standingCall(ctx context.Context, peer, method string, request []byte) (answer []byte, hangUp func(), err error) {
	call, cancel := context.WithCancel(context.WithoutCancel(ctx))
	granted, ended := make(chan []byte, 1), make(chan error, 1)
	go func() {
		ended <- w.Node.Call(call, peer, method, request, func(message []byte) error {
			granted <- message
			return nil
		})
	}()
	select {
	case answer = <-granted:
		return answer, cancel, nil
	case err = <-ended:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	cancel()
	return nil, nil, err
}

func (w *Worker) serveHold(ctx context.Context, request []byte, send func([]byte) error) error {
	var lease Lease
	if err := json.Unmarshal(request, &lease); err != nil {
		return err
	}
	release, err := w.hold(ctx, &lease)
	if err != nil {
		return err
	}
	defer release()
	if err := send([]byte{0}); err != nil {
		return err
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func (w *Worker) hold(ctx context.Context, lease *Lease) (release func(), err error) {
	if own := w.Catalogs.Current().Collation; own != lease.Collation {
		return nil, sqlerr.New(sqlerr.ObjectNotInPrerequisiteState, "peer %q sorts text as %s, and the coordinator as %s",
			w.Node.Name(), own.Locale, lease.Collation.Locale).
			WithHint(`Restart the peer that started while its sources were down, or set "collation" in the configuration.`)
	}
	wanted := &snapshot{session: lease.Session}
	key := snapshotKey{scope: lease.Scope}
	recent := lease.Scope == lease.Statement && !lease.Eager
	var tables []*catalog.Table
	for _, read := range lease.Reads {
		table, err := w.Resolve(ctx, read.TableRef)
		if err != nil {
			return nil, err
		}
		tables = append(tables, table)
		shard := table.Source.Shards[read.Shard]
		wanted.shard, wanted.tables, key.database = shard.Shard, append(wanted.tables, table.PerShard[read.Shard]), shard.Database()
		recent = recent && w.Cache.IsRecent(cache.Part{Table: table, Shard: read.Shard}, max(lease.Staleness, table.MaxStaleness))
	}
	leaveStatement := w.enterStatement(lease)
	if len(lease.Reads) == 0 {
		return leaveStatement, nil
	}
	w.pin(lease.Statement, tables)
	if recent {
		wanted.patience = lease.Patience
	}
	if lease.Existing {
		wanted = nil
	}
	held, leaveSnapshot := w.enterSnapshot(key, wanted)
	if held == nil {
		leaveStatement()
		return nil, w.leaseLost()
	}
	release = func() {
		leaveStatement()
		leaveSnapshot()
	}
	if !recent {
		if _, err := held.open(ctx); err != nil {
			release()
			return nil, err
		}
	}
	return release, nil
}

func (w *Worker) enterStatement(lease *Lease) (leave func()) {
	if lease.Statement == "" {
		return func() {}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.statements[lease.Statement]
	if s == nil {
		s = &statement{scope: lease.Scope, staleness: lease.Staleness, exchanges: map[int]*exchangeBuffer{}, copies: map[[2]string]*cache.Copy{}}
		s.env = &eval.Env{
			Settings: lease.Session.Settings, Companion: w.Companion, ByteOrder: w.ByteOrder,
			Memory: w.Budget.Open(), Workers: w.Workers, SpillDir: w.SpillDir,
		}
		w.statements[lease.Statement] = s
	}
	s.leases++
	return func() { w.leaveStatement(lease.Statement, s) }
}

func (w *Worker) leaveStatement(id string, s *statement) {
	w.mu.Lock()
	s.leases--
	last := s.leases == 0
	if last {
		delete(w.statements, id)
	}
	w.mu.Unlock()
	if last {
		for _, buffer := range s.exchanges {
			buffer.close()
		}
		for _, held := range s.copies {
			if held != nil {
				held.Release()
			}
		}
		s.env.Memory.Close()
	}
}

// enterSnapshot returns the snapshot under key, which is wanted if there is none.
func (w *Worker) enterSnapshot(key snapshotKey, wanted *snapshot) (s *snapshot, leave func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s = w.snapshots[key]; s == nil && wanted == nil {
		return nil, nil
	} else if s == nil {
		s, w.snapshots[key] = wanted, wanted
	}
	s.leases++
	return s, func() {
		w.mu.Lock()
		s.leases--
		last := s.leases == 0
		if last {
			delete(w.snapshots, key)
		}
		w.mu.Unlock()
		if last && s.opened != nil {
			s.opened.Close()
		}
	}
}

// join keeps a statement's state for as long as a task uses it.
func (w *Worker) join(id string) (s *statement, leave func(), err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s = w.statements[id]; s == nil {
		return nil, nil, w.leaseLost()
	}
	s.leases++
	return s, func() { w.leaveStatement(id, s) }, nil
}

func (w *Worker) leaseLost() error {
	return sqlerr.New(sqlerr.ConnectionFailure, "peer %q no longer holds the statement's snapshot", w.Node.Name())
}

// Env returns the environment of a statement that this peer holds a lease on.
func (w *Worker) Env(id string) *eval.Env {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.statements[id].env
}
