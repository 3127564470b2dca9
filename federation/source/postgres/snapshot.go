package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"starcast/federation/source"
	"starcast/federation/source/remote"
	"starcast/internal/sqlerr"
)

// snapshot is one transaction, on the leader connection, which holds the locks.
// Scans may bring in more connections, which import its snapshot.
type snapshot struct {
	shard    *shard
	session  source.Session
	proof    string
	position *source.Position
	pool     *pool
	// version, started and utf8 describe the leader's server.
	version int
	started string
	utf8    bool
	// leader holds the connection while no scan does.
	leader chan *conn
	// exported closes once exportID is set.
	exported chan struct{}
	exportID string
	life     context.Context
	end      context.CancelCauseFunc
	close    sync.Once

	mu     sync.Mutex
	tables map[tableName]*facts
}

// errReplaced says that a table was truncated or rewritten between the snapshot
// and our lock, so that the snapshot would find it empty.
var errReplaced = errors.New("could not serialize access due to a concurrent reload of a table")

// Open takes one round trip, unless a table's catalog rows have been written
// since the last time, or a quiet server has become busy.
func (s *shard) Open(ctx context.Context, tables []*source.Table, session source.Session) (source.Snapshot, error) {
	for {
		snap := &snapshot{shard: s, session: session, leader: make(chan *conn, 1), exported: make(chan struct{}), tables: map[tableName]*facts{}}
		c, err := s.begin(ctx, func(c *conn) error { return snap.open(ctx, c, tables) })
		if errors.Is(err, errReplaced) || sqlerr.Is(err, lockNotAvailable) || sqlerr.Is(err, deadlockDetected) {
			continue
		}
		if err != nil {
			return nil, err
		}
		snap.pool, snap.version, snap.started = c.pool, c.version, c.started
		snap.utf8 = c.pg.ParameterStatus("server_encoding") == "UTF8"
		snap.life, snap.end = context.WithCancelCause(context.Background())
		snap.leader <- c
		return snap, nil
	}
}

// lockable reports whether LOCK accepts the table from our role.
func lockable(t *source.Table) bool {
	return !t.Restricted && t.Kind != source.MaterializedView && t.Kind != source.Foreign
}

func (s *snapshot) open(ctx context.Context, c *conn, tables []*source.Table) error {
	var distinct, early, late []*source.Table
	for _, t := range tables {
		if slices.ContainsFunc(distinct, func(u *source.Table) bool { return nameOf(u) == nameOf(t) }) {
			continue
		}
		if distinct = append(distinct, t); lockable(t) {
			early = append(early, t)
		} else {
			late = append(late, t)
		}
	}

	var sc script
	version := sc.beforeVersion(c)
	sc.beginTransaction(s.session)
	if len(early) > 0 {
		// Letting go well within deadlock_timeout, and starting again, keeps us
		// from killing a reload that takes the same locks in another order.
		sc.exec("SET LOCAL lock_timeout = 250", "LOCK "+remote.List(early, qualifiedName)+" IN ACCESS SHARE MODE")
	}
	sc.exec("SET LOCAL lock_timeout = 0")
	version.read(&sc, c)
	s.shard.db.trackPosition(c, &sc)
	lateErr := s.lockLate(&sc, late)
	check, needsStamps := s.shard.db.newCheck(distinct)
	if needsStamps {
		check.readStamps(&sc, c, false)
	}
	sc.exec(setSavepoint)
	if err := c.run(ctx, &sc); err != nil {
		return err
	}
	if *lateErr != nil {
		return *lateErr
	}
	s.proof, s.position = version.proof, version.position
	if err := s.admit(ctx, c, check); err != nil {
		return err
	}
	for _, t := range tables {
		f := s.facts(t)
		if f.signature != t.Signature || t.ExpectEmpty && f.totalPages() > 0 {
			return remote.Changed(s.shard.name, t.Schema, t.Name)
		}
	}
	return nil
}

// lockLate adds statements that lock tables after the snapshot was taken, by
// planning a query on each, and that look for harm done in between. The catalog
// as the snapshot shows it is then compared with the one that queries will use.
// The result is set when the script runs.
func (s *snapshot) lockLate(sc *script, tables []*source.Table) *error {
	result := new(error)
	for _, t := range tables {
		sc.add("SELECT "+remote.List(t.Columns, value)+" FROM "+qualifiedName(t)+" LIMIT 0", step{types: func(oids []uint32) {
			if !slices.EqualFunc(t.Columns, oids, func(c source.Column, oid uint32) bool { return c.Type.OID == oid }) {
				*result = remote.Changed(s.shard.name, t.Schema, t.Name)
			}
		}})
	}
	if len(tables) > 0 {
		sc.query(`SELECT EXISTS (SELECT FROM pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation
			WHERE l.pid = pg_backend_pid() AND l.locktype = 'relation' AND pg_get_indexdef(l.relation) IS NULL
				AND c.relfilenode IS DISTINCT FROM 0 AND c.relfilenode IS DISTINCT FROM coalesce(pg_relation_filenode(l.relation), 0))`, 1, func(row []string) {
			if row[0] == "t" && *result == nil {
				*result = errReplaced
			}
		})
	}
	return result
}

// admit completes a check and records its facts.
func (s *snapshot) admit(ctx context.Context, c *conn, k *check) error {
	found, err := k.finish(ctx, c, s.proof)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, t := range k.tables {
		s.tables[nameOf(t)] = found[i]
	}
	return nil
}

// facts returns nil for a table that the snapshot has not locked.
func (s *snapshot) facts(t *source.Table) *facts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tables[nameOf(t)]
}

// include locks and checks a table that Open was not given.
func (s *snapshot) include(ctx context.Context, t *source.Table) error {
	var c *conn
	select {
	case c = <-s.leader:
		defer func() { s.leader <- c }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	var sc script
	lateErr := s.lockLate(&sc, []*source.Table{t})
	if err := c.attempt(ctx, &sc); err != nil {
		return err
	}
	if *lateErr != nil {
		if err := c.finish(statements("ROLLBACK TO attempt")); err != nil {
			return err
		}
		if errors.Is(*lateErr, errReplaced) {
			return sqlerr.New(serializationFailure, "%v on shard %q", errReplaced, s.shard.name).WithHint("Run the transaction again.")
		}
		return *lateErr
	}
	// The lock must outlast later returns to the savepoint.
	if err := c.finish(statements(releaseSavepoint, setSavepoint)); err != nil {
		return err
	}
	check, _ := s.shard.db.newCheck([]*source.Table{t})
	return s.admit(ctx, c, check)
}

// export lets other connections import the snapshot. It costs the server a file
// and us a round trip, so it waits until a scan could gain by it.
func (s *snapshot) export(ctx context.Context) error {
	select {
	case <-s.exported:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case c := <-s.leader:
		defer func() { s.leader <- c }()
		if s.exportID != "" {
			return nil
		}
		var id string
		sc := statements(releaseSavepoint) // a subtransaction cannot export
		sc.query("SELECT pg_export_snapshot()", 1, func(row []string) { id = row[0] })
		sc.exec(setSavepoint)
		if err := c.finish(sc); err != nil {
			c.broken = true
			return err
		}
		s.exportID = id
		close(s.exported)
		return nil
	}
}

func (s *snapshot) Version(t *source.Table) string {
	f := s.facts(t)
	if s.proof == "" || f == nil || !f.provable || f.signature != t.Signature {
		return ""
	}
	if slices.ContainsFunc(t.Columns, func(c source.Column) bool { return c.AsText }) {
		return fmt.Sprint(s.proof, s.session.Settings) // they decide how the text is spelled
	}
	return s.proof
}

// Close stops any scans that are still running.
func (s *snapshot) Close() {
	s.close.Do(func() {
		s.end(remote.SnapshotClosed(s.shard.name))
		(<-s.leader).release()
	})
}
