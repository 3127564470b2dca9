// Package postgres reads shards that are PostgreSQL 13 or later. It keeps no
// state in a server's session and writes nothing, so it works through a
// transaction pooler and on a hot standby. It does not parse the SQL it is given.
package postgres

import (
	"cmp"
	"context"
	"sync"
	"time"

	"starcast/federation/source"
	"starcast/federation/source/remote"
	"starcast/internal/sqlerr"
)

// Options tune a shard. The zero value is usable.
type Options struct {
	// Schema is the upstream schema that Describe lists; empty means public.
	Schema string
	// Replicas are the URLs of standbys that may stand in for the primary.
	Replicas []string
	// MaxConnections bounds the pool; zero means 16. Shards that share a pool
	// get the first one's bound and timeouts.
	MaxConnections int
	// ConnectTimeout applies unless the URL has connect_timeout. Zero means 5s.
	ConnectTimeout time.Duration
	// StallTimeout is how long a server may be silent before one connection
	// beyond the pool asks it why. Zero means 5s.
	StallTimeout time.Duration
	// PartPages is the fewest pages that are worth a connection of their own.
	// Zero means 1024, which take a few times longer to scan than to set up.
	PartPages int
	// Publication, if set, makes the shard a source.Publisher.
	Publication string
	// Pools lets shards with the same URL and replicas share their connections.
	Pools *Pools
}

type shard struct {
	name, schema string
	db           *database
	partPages    int64
	// Close may be called twice, but must give up its share of db only once.
	release func()
}

// New returns the shard at url, which is also a source.Database and a
// source.Sampler. A malformed URL is reported when the shard is used.
func New(name, url string, options Options) source.Shard {
	options.MaxConnections = cmp.Or(options.MaxConnections, remote.MaxConnections)
	options.ConnectTimeout = cmp.Or(options.ConnectTimeout, remote.ConnectTimeout)
	options.StallTimeout = cmp.Or(options.StallTimeout, remote.StallTimeout)
	db, release := cmp.Or(options.Pools, new(Pools)).share(url, options)
	s := &shard{
		name: name, schema: cmp.Or(options.Schema, "public"), db: db,
		partPages: int64(cmp.Or(options.PartPages, 1024)), release: sync.OnceFunc(release),
	}
	if options.Publication != "" {
		db.followed.Store(true)
		return &publisher{s, options.Publication}
	}
	return s
}

func (s *shard) Identity() string { return cmp.Or(s.db.identity, s.name) }

func (s *shard) Close() { s.release() }

// begin waits its turn for a connection and runs start on it, which must be
// safe to repeat. The caller releases the connection.
func (s *shard) begin(ctx context.Context, start func(*conn) error) (*conn, error) {
	if s.db.invalid != nil {
		return nil, sqlerr.New(sqlerr.ConfigFileError, "shard %q has an invalid URL: %w", s.name, s.db.invalid).
			WithHint("Write it as postgres://user:password@host:port/database, with special characters percent-encoded.")
	}
	c, err := s.db.begin(ctx, start)
	return c, s.explain(ctx, err)
}
