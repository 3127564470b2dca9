// Package files is the source whose tables are Parquet or CSV files.
//
// Its shards are not places but shares of the same files, so peers own, take over
// and cache them as they do a database's shards. A table's Signature digests its
// files, which is how all shares of a statement come to read the same ones.
package files

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"starcast/federation/source"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
)

// patience is how long Describe waits for a table, so that a slow one does not
// hold up the rest. The work goes on.
const patience = 10 * time.Second

// library is the tables of a source, which its shards have in common.
type library struct {
	name     string
	datasets []*dataset
	shares   int
	close    func()
}

// shard is one share of a library.
type shard struct {
	*library
	share int
}

// New returns the shards of a source, so many that each peer can have some. All
// peers must ask for the same number. Closing one closes all.
func New(name string, tables []config.File, shares int) []source.Shard {
	life, end := context.WithCancel(context.Background())
	l := &library{name: name, shares: shares}
	for _, options := range tables {
		l.datasets = append(l.datasets, newDataset(life, options))
	}
	l.close = sync.OnceFunc(func() {
		end()
		for _, d := range l.datasets {
			d.close()
		}
	})
	shards := make([]source.Shard, shares)
	for i := range shards {
		shards[i] = shard{l, i}
	}
	return shards
}

func (s shard) Close() { s.close() }

// Describe does not fail for a table that cannot be read, but gives it a Problem.
func (s shard) Describe(ctx context.Context) (*source.Schema, error) {
	wait, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	schema := &source.Schema{Tables: make([]*source.Table, len(s.datasets))}
	var tables sync.WaitGroup
	for i, d := range s.datasets {
		tables.Go(func() {
			c, err := d.look(wait)
			if err != nil && wait.Err() != nil {
				err = sqlerr.New(sqlerr.ObjectNotInPrerequisiteState, "the files of table \"%s.%s\" are still being examined", s.name, d.options.Name).
					WithHint("Try again shortly.")
			}
			t := &source.Table{Problem: err}
			if err == nil {
				t = c.describe(s.share, s.shares)
			} else if last := d.lastGood(); last != nil {
				t.Columns = last.columns // so that a query gets as far as the Problem
			}
			t.Schema, t.Name, schema.Tables[i] = s.name, d.options.Name, t
		})
	}
	tables.Wait()
	return schema, ctx.Err()
}

func (s shard) Open(ctx context.Context, tables []*source.Table, _ source.Session) (source.Snapshot, error) {
	opened := &snapshot{shard: s, seen: map[string]*contents{}}
	group, ctx := errgroup.WithContext(ctx)
	for _, table := range tables {
		group.Go(func() error {
			_, err := opened.contents(ctx, table)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return opened, nil
}

// snapshot remembers which files each table had. It cannot keep them from
// changing, but fails if it comes to read one that has.
type snapshot struct {
	shard shard

	mu   sync.Mutex
	seen map[string]*contents
}

func (s *snapshot) known(table *source.Table) *contents {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen[table.Name]
}

func (s *snapshot) contents(ctx context.Context, table *source.Table) (c *contents, err error) {
	if c = s.known(table); c == nil {
		i := slices.IndexFunc(s.shard.datasets, func(d *dataset) bool { return d.options.Name == table.Name })
		if c, err = s.shard.datasets[i].look(ctx); err != nil {
			return nil, err
		}
	}
	if c.signature != table.Signature {
		return nil, sqlerr.New(sqlerr.SchemaChanged, "the files of table \"%s.%s\" changed during the statement", s.shard.name, table.Name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen[table.Name] = c
	return c, nil
}

func (s *snapshot) Version(table *source.Table) string {
	if c := s.known(table); c != nil {
		return c.version
	}
	return ""
}

func (*snapshot) Close() {}
