// Package mysql reads shards that are MySQL or MariaDB. It is given no SQL: it
// writes a plain SELECT for each scan, with conditions that pass at least the
// rows that PostgreSQL's comparisons would. It writes nothing to the server.
package mysql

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
	// MaxConnections bounds the pool; zero means 16. One more is opened for a
	// moment to stop a query, or to see whether a silent server is alive.
	MaxConnections int
	// StallTimeout is how long a server may be silent before we look whether it
	// still takes connections. Zero means 5s.
	StallTimeout time.Duration
}

type shard struct {
	name string
	// Either server is set, or invalid says why the URL cannot be used.
	server  *server
	invalid error
	// layouts maps a tableName to the *layout that was last read.
	layouts sync.Map
}

// New returns the shard at url, which is also a source.Database and a
// source.Sampler. A malformed URL is reported when the shard is used.
func New(name, url string, options Options) source.Shard {
	options.MaxConnections = cmp.Or(options.MaxConnections, remote.MaxConnections)
	options.StallTimeout = cmp.Or(options.StallTimeout, remote.StallTimeout)
	s := &shard{name: name}
	s.server, s.invalid = newServer(url, options)
	return s
}

func (s *shard) Identity() string {
	if s.invalid != nil {
		return s.name
	}
	return "mysql://" + s.server.config.User + "@" + s.server.address()
}

func (s *shard) Close() {
	if s.invalid == nil {
		s.server.Close()
	}
}

// begin waits its turn for a connection and runs start on it, which must be
// safe to repeat. The caller releases the connection.
func (s *shard) begin(ctx context.Context, start func(*conn) error) (*conn, error) {
	if s.invalid != nil {
		return nil, sqlerr.New(sqlerr.ConfigFileError, "shard %q has an invalid URL: %w", s.name, s.invalid).
			WithHint("Write it as mysql://user:password@host:port/database, with special characters percent-encoded.")
	}
	c, err := s.server.Begin(ctx, start)
	return c, s.explain(ctx, err)
}

// with is begin for work that needs the connection no longer.
func (s *shard) with(ctx context.Context, work func(*conn) error) error {
	c, err := s.begin(ctx, work)
	if err == nil {
		s.server.Release(c)
	}
	return err
}
