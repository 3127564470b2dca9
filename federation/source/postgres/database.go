package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
)

// Pools is the set of databases that shards have in use. Its zero value is
// ready, and it is safe for concurrent use.
type Pools struct {
	mu        sync.Mutex
	databases map[string]*database
}

// share returns the database at url. It closes when all users have released it.
func (p *Pools) share(url string, options Options) (db *database, release func()) {
	urls := append([]string{url}, options.Replicas...)
	key := strings.Join(urls, "\x00")
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.databases == nil {
		p.databases = map[string]*database{}
	}
	if db = p.databases[key]; db == nil {
		db = newDatabase(urls, options)
		p.databases[key] = db
	}
	db.users++
	return db, func() {
		p.mu.Lock()
		db.users--
		last := db.users == 0
		if last {
			delete(p.databases, key)
		}
		p.mu.Unlock()
		if last {
			for _, server := range db.servers {
				server.Close()
			}
		}
	}
}

// database is a primary and its replicas.
type database struct {
	servers  []*pool // the primary first
	identity string
	invalid  error // why the URLs cannot be used
	users    int   // guarded by Pools.mu
	checks   checks
	// followed says that a shard has a publication, so that stamps must cover those.
	followed atomic.Bool

	mu sync.Mutex
	// system and position are the primary's identifier and the end of its
	// write-ahead log when it was last heard from.
	system   string
	position uint64
}

func newDatabase(urls []string, options Options) *database {
	db := &database{}
	for _, url := range urls {
		config, err := pgconn.ParseConfig(url)
		if err != nil {
			// The parser's message quotes the URL, and cannot be sure to mask the
			// password in one that it does not understand.
			db.invalid = errors.New("it cannot be parsed, or names a file that cannot be read")
			return db
		}
		if db.identity == "" {
			db.identity = fmt.Sprintf("%s@%s %v", config.User, address(config), config.RuntimeParams)
		}
		db.servers = append(db.servers, newPool(config, options))
	}
	return db
}

// begin starts work on the primary or, if that cannot be reached, on the first
// replica that has caught up. The primary is always tried first: it may be back.
func (db *database) begin(ctx context.Context, start func(*conn) error) (*conn, error) {
	c, down := db.servers[0].Begin(ctx, start)
	if len(db.servers) == 1 || !unavailable(down) || ctx.Err() != nil {
		return c, down
	}
	failure := &failoverError{primary: down}
	for _, replica := range db.servers[1:] {
		c, err := replica.Begin(ctx, func(c *conn) error {
			if err := db.checkReplica(ctx, c); err != nil {
				return err
			}
			return start(c)
		})
		_, unfit := errors.AsType[unfitReplica](err)
		_, refused := errors.AsType[*linkError](err)
		if !unfit && !refused {
			return c, err
		}
		failure.replicas = append(failure.replicas, fmt.Sprintf("Replica %s cannot stand in: %v.", address(replica.config), err))
	}
	return nil, failure
}

// failoverError says that neither the primary nor a replica can be used.
type failoverError struct {
	primary  error
	replicas []string
}

func (e *failoverError) Error() string { return e.primary.Error() }
func (e *failoverError) Unwrap() error { return e.primary }

// unfitReplica says why a replica might give an old answer.
type unfitReplica string

func (e unfitReplica) Error() string { return string(e) }

const positionSQL = `SELECT (SELECT system_identifier FROM pg_catalog.pg_control_system()),
	CASE WHEN pg_catalog.pg_is_in_recovery() THEN pg_catalog.pg_last_wal_replay_lsn() ELSE pg_catalog.pg_current_wal_flush_lsn() END - '0/0'`

// trackPosition adds to a script on the primary what checkReplica needs to know.
func (db *database) trackPosition(c *conn, s *script) {
	if len(db.servers) == 1 || c.pool != db.servers[0] {
		return
	}
	s.query(positionSQL, 2, func(row []string) {
		position, _ := strconv.ParseUint(row[1], 10, 64)
		db.mu.Lock()
		defer db.mu.Unlock()
		if db.system != row[0] || position > db.position {
			db.system, db.position = row[0], position
		}
	})
}

// checkReplica fails unless the replica has all that the primary is known to
// have written, and has no way left to get more. What the primary committed
// after it last reached both us and the replica, nobody can know.
func (db *database) checkReplica(ctx context.Context, c *conn) error {
	var state []string
	var s script
	s.query(positionSQL+`, pg_catalog.pg_last_wal_receive_lsn() > pg_catalog.pg_last_wal_replay_lsn(),
		EXISTS (SELECT FROM pg_catalog.pg_stat_wal_receiver), pg_catalog.pg_last_wal_replay_lsn() - '0/0'`,
		5, func(row []string) { state = row })
	if err := c.run(ctx, &s); err != nil {
		return err
	}
	db.mu.Lock()
	system, known := db.system, db.position
	db.mu.Unlock()
	// A promoted replica's own writes say nothing of how far it had replayed.
	position, err := strconv.ParseUint(state[4], 10, 64)
	if err != nil {
		position, _ = strconv.ParseUint(state[1], 10, 64)
	}
	switch {
	case system == "":
		return unfitReplica("this peer has never reached the primary, so it cannot tell how far behind the replica is")
	case state[0] != system:
		return unfitReplica("it is not a copy of the primary")
	case position < known:
		return unfitReplica(fmt.Sprintf("it is at least %d bytes of write-ahead log behind", known-position))
	case state[2] == "t":
		return unfitReplica("it has not replayed all that it received")
	case state[3] == "t":
		return unfitReplica("it is still following a server that may have newer commits")
	}
	return nil
}
