package mysql

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"starcast/federation/source"
	"starcast/federation/source/remote"
)

// snapshot is one transaction. No second connection can share it, so scans take turns.
type snapshot struct {
	shard   *shard
	session source.Session
	// turn holds the connection while no scan does.
	turn chan *conn
	// layouts has the tables that are locked. It belongs to whoever has the turn.
	layouts map[tableName]*layout
	life    context.Context
	end     context.CancelCauseFunc
	close   sync.Once
}

// Open locks the tables' definitions, then fixes the snapshot, then checks them.
// In the other order, a table that is truncated or swapped in between would read
// as empty.
func (s *shard) Open(ctx context.Context, tables []*source.Table, session source.Session) (source.Snapshot, error) {
	snap := &snapshot{shard: s, session: session, turn: make(chan *conn, 1)}
	c, err := s.begin(ctx, func(c *conn) error {
		for {
			// A reload that takes the same locks in another order ends our transaction.
			if err := snap.open(ctx, c, tables); errorNumber(err) != deadlock {
				return err
			}
		}
	})
	if err != nil {
		return nil, err
	}
	snap.life, snap.end = context.WithCancelCause(context.Background())
	snap.turn <- c
	return snap, nil
}

func (s *snapshot) open(ctx context.Context, c *conn, tables []*source.Table) error {
	s.layouts, c.inTransaction = map[tableName]*layout{}, true
	// WITH CONSISTENT SNAPSHOT would not wait for the locks. Without it, InnoDB
	// takes the snapshot when a row is first read.
	if err := c.query(ctx, "START TRANSACTION READ ONLY", nil); err != nil {
		return err
	}
	if err := s.lock(ctx, c, tables); err != nil {
		return err
	}
	fixed := false
	for _, t := range tables {
		l, err := s.checked(ctx, c, t)
		if err != nil {
			return err
		}
		fixes := l.engine == "InnoDB" && !fixed
		if !fixes && !t.ExpectEmpty {
			continue
		}
		filled, err := hasRows(ctx, c, t)
		if err != nil {
			return err
		}
		if fixed = fixed || fixes; filled && t.ExpectEmpty {
			return remote.Changed(s.shard.name, t.Schema, t.Name)
		}
	}
	return nil
}

// lock takes the tables' metadata locks, which last as long as the transaction.
func (s *snapshot) lock(ctx context.Context, c *conn, tables []*source.Table) error {
	if len(tables) == 0 {
		return nil
	}
	var selects []string
	for _, t := range tables {
		selects = append(selects, "SELECT 1 FROM "+nameOf(t).sql()+" WHERE FALSE")
	}
	slices.Sort(selects)
	return c.query(ctx, strings.Join(slices.Compact(selects), " UNION ALL "), nil)
}

// checked returns the layout of a locked table, unless it is not as described.
func (s *snapshot) checked(ctx context.Context, c *conn, t *source.Table) (l *layout, err error) {
	if l = s.layouts[nameOf(t)]; l == nil {
		if l, err = s.shard.currentLayout(ctx, c, t); err != nil {
			return nil, err
		}
		s.layouts[nameOf(t)] = l
	}
	if l == nil || l.table.Signature != t.Signature {
		return nil, remote.Changed(s.shard.name, t.Schema, t.Name)
	}
	return l, nil
}

// nextID is the one part of a table's definition that an INSERT changes.
var nextID = regexp.MustCompile(`(?m)^(\) ENGINE=\w+) AUTO_INCREMENT=\d+`)

// currentLayout reads a locked table's layout, or returns nil if the user can
// no longer see it. The catalog is slow, so it is asked only if the table's
// definition has changed or cannot vouch for it, as that of a view cannot.
func (s *shard) currentLayout(ctx context.Context, c *conn, t *source.Table) (*layout, error) {
	sql, err := definition(ctx, c, t)
	if err != nil {
		return nil, err
	}
	name, stamp := nameOf(t), nextID.ReplaceAllString(sql, "$1")
	if last, ok := s.layouts.Load(name); ok {
		if l := last.(*layout); l.stamp == stamp && l.table.Signature == t.Signature {
			return l, nil
		}
	}
	layouts, err := readLayouts(ctx, c, name)
	l := layouts[t.Name]
	if err == nil && l != nil && stamp != "" && l.table.Kind != source.View {
		l.stamp = stamp
		s.layouts.Store(name, l)
	}
	return l, err
}

// Version gives no proof. The binary log may be off, also for one session, and
// InnoDB's log position moves before a commit becomes visible, not with it.
func (s *snapshot) Version(*source.Table) string { return "" }

// Close stops any scans that are still running.
func (s *snapshot) Close() {
	s.close.Do(func() {
		s.end(remote.SnapshotClosed(s.shard.name))
		s.shard.server.Release(<-s.turn)
	})
}
