// Package companion runs the private PostgreSQL that stands beside each peer.
// It holds a shadow of every federated table, with no rows and no storage, so
// that PostgreSQL itself resolves names, answers catalog queries and finishes
// what the peers leave. The package knows nothing of plans or of the cluster.
//
// The server is disposable. When it dies, or can no longer match the catalog,
// a new one is built from nothing and clients' connections to the old one end.
package companion

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/federation/catalog"
	"starcast/federation/source"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
)

// Database is the name of the one database that clients see.
const Database = "starcast"

// replacementWait is how long a caller waits for a dead server's successor.
const replacementWait = 10 * time.Second

// SettingLimits has the largest value, as SHOW spells it, of each setting that
// buys memory. The companion holds set_config to them; SET is the session's to check.
var SettingLimits = map[string]string{
	"work_mem": "256MB", "maintenance_work_mem": "256MB", "temp_buffers": "256MB", "hash_mem_multiplier": "8",
}

// ErrIncomplete is wrapped by an error that names what could not be made, such
// as a view with a mistake in it. Everything else is in place and can be served.
var ErrIncomplete = errors.New("not everything could be defined")

// Options configure a companion.
type Options struct {
	Users []config.User
	// Views are created in schema public. They may use each other, in any order.
	Views []config.View
	// Settings are the values that sessions start with and RESET returns to, by
	// full name, such as starcast.broadcast_timeout.
	Settings map[string]string

	// Collation is the default that the first catalog is expected to have; zero
	// is ICU en-US. A wrong guess costs the first Sync a new server.
	Collation source.Collation
	// MaxClients is the number of Conns that can be open at once; zero is 100.
	MaxClients int
	// Workers bounds concurrent calls of Evaluate and Rank; zero is one for each
	// core, and at least two.
	Workers int
	// TempFileLimit bounds the bytes that one client's sorts and hashes may
	// spill, and again those handed over to it; zero is 10 GiB.
	TempFileLimit int64
	// Clustered says that other companions' sessions are seen beside this one's.
	// Process IDs are then shown with a random offset, which keeps them apart.
	Clustered bool
	// Logger hears of restarts; nil is slog's default.
	Logger *slog.Logger
}

// Companion supervises the server. It is safe for concurrent use.
type Companion struct {
	current atomic.Pointer[instance]
	logger  *slog.Logger
	// life ends with Close. Changes to the server run under it, not under their
	// callers' contexts, so that none is left half made.
	life       context.Context
	end        context.CancelFunc
	supervisor sync.WaitGroup

	mu     sync.Mutex // held while the server is changed or replaced
	wanted *blueprint
}

// blueprint is all that a server is built from. It never changes.
type blueprint struct {
	Options
	catalog *catalog.Catalog
}

// Start returns a companion that has its users and settings, and no tables yet.
// Views wait for the first Sync. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Companion, error) {
	options.MaxClients = cmp.Or(options.MaxClients, 100)
	options.Workers = cmp.Or(options.Workers, max(2, runtime.GOMAXPROCS(0)))
	options.TempFileLimit = cmp.Or(options.TempFileLimit, 10<<30)
	c := &Companion{
		logger: cmp.Or(options.Logger, slog.Default()),
		wanted: &blueprint{Options: options, catalog: &catalog.Catalog{Collation: options.Collation}},
	}
	first := *c.wanted
	first.Views = nil
	in, err := newInstance(ctx, &first)
	if err != nil {
		return nil, err
	}
	if err := in.mirror.sync(ctx, &first); err != nil {
		return nil, errors.Join(err, in.close())
	}
	c.current.Store(in)
	c.life, c.end = context.WithCancel(context.WithoutCancel(ctx))
	c.supervisor.Go(c.supervise)
	return c, nil
}

// Sync makes the shadows match a catalog. Tables that are defined as before
// keep their OIDs, and no client's transaction can hold it up for long. A view
// that names an unknown table while a source is down is left for a later Sync.
// See ErrIncomplete.
func (c *Companion) Sync(ctx context.Context, cat *catalog.Catalog) error {
	return c.change(ctx, func(b *blueprint) { b.catalog = cat })
}

// Reconfigure replaces the users, views and settings of Options. Sessions of
// users who are gone end; the others keep their settings. See ErrIncomplete.
func (c *Companion) Reconfigure(ctx context.Context, users []config.User, views []config.View, settings map[string]string) error {
	return c.change(ctx, func(b *blueprint) { b.Users, b.Views, b.Settings = users, views, settings })
}

func (c *Companion) change(ctx context.Context, edit func(*blueprint)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := cmp.Or(ctx.Err(), c.life.Err()); err != nil {
		return err
	}
	b := *c.wanted
	edit(&b)
	err := c.converge(&b)
	if usable(err) {
		c.wanted = &b
	}
	return err
}

func usable(err error) bool { return err == nil || errors.Is(err, ErrIncomplete) }

// converge brings the server in line with b, or failing that replaces it.
func (c *Companion) converge(b *blueprint) error {
	old := c.current.Load()
	if old.alive() && old.suits(c.life, b) {
		err := old.mirror.sync(c.life, b)
		if usable(err) || c.life.Err() != nil {
			return err
		}
		c.logger.Error("companion is in an unknown state and will be replaced", "error", err)
		old.server.Crash()
	}
	in, err := newInstance(c.life, b)
	if err != nil {
		return err
	}
	if err = in.mirror.sync(c.life, b); !usable(err) {
		return errors.Join(err, in.close())
	}
	c.current.Store(in)
	close(old.replaced)
	if err := old.close(); err != nil {
		c.logger.Warn("could not remove the old companion", "error", err)
	}
	return err
}

func (c *Companion) supervise() {
	var pause time.Duration
	for {
		in := c.current.Load()
		select {
		case <-in.exited:
		case <-c.life.Done():
			return
		}
		select {
		case <-time.After(pause):
		case <-c.life.Done():
			return
		}
		if err := c.revive(in); usable(err) {
			pause = 0
		} else if c.life.Err() == nil {
			pause = min(2*pause+250*time.Millisecond, 10*time.Second)
			c.logger.Error("could not restart the companion", "error", err, "retry_in", pause)
		}
	}
}

func (c *Companion) revive(dead *instance) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current.Load() != dead {
		return nil
	}
	c.logger.Warn("companion died; starting another", "log", dead.server.Log())
	return c.converge(c.wanted)
}

// live returns the server, waiting a while if it is being replaced.
func (c *Companion) live(ctx context.Context) (*instance, error) {
	in := c.current.Load()
	if in.alive() {
		return in, nil
	}
	select {
	case <-in.replaced:
		return c.current.Load(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.life.Done():
		return nil, sqlerr.New(sqlerr.CannotConnectNow, "the database system is shutting down")
	case <-time.After(replacementWait):
		return nil, sqlerr.New(sqlerr.CannotConnectNow, "the companion PostgreSQL is restarting").
			WithHint("The server's log says why.")
	}
}

// Ready reports whether the server is running.
func (c *Companion) Ready() bool { return c.current.Load().alive() }

// ByteOrder reports whether the default collation sorts text by its bytes.
func (c *Companion) ByteOrder() bool { return sortsByBytes(c.current.Load().collation) }

// Major returns the server's major version.
func (c *Companion) Major() int { return c.current.Load().server.Programs.Major }

// Shadows returns the state of the last Sync. Call it after the statement whose
// OIDs are to be looked up has been parsed. The pointer changes after each change
// to the server's definitions has become visible.
func (c *Companion) Shadows() *Shadows { return c.current.Load().mirror.published.Load() }

// Admin lends use a superuser's connection, whose search_path is pg_catalog
// alone. It must never run a client's SQL, and its settings must be left as
// they were found.
func (c *Companion) Admin(ctx context.Context, use func(*pgconn.PgConn) error) error {
	in, err := c.live(ctx)
	if err != nil {
		return err
	}
	return in.admins.with(ctx, func(conn *Conn) error { return use(conn.PgConn) })
}

// Close stops the server and removes its files.
func (c *Companion) Close() error {
	c.end()
	c.supervisor.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current.Load().close()
}
