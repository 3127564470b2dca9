package companion

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"starcast/federation/source"
	"starcast/internal/codec"
	"starcast/internal/config"
	"starcast/internal/pgserver"
)

// hiddenSchema holds our internals. Browsing tools skip names that start with pg_.
const hiddenSchema = "pg_starcast"

const adminConnections = 4

// maxPID is the highest process ID that any system gives.
const maxPID = 1 << 22

var (
	//go:embed bootstrap.sql
	bootstrapSQL string
	//go:embed sessions.sql
	sessionsSQL string
)

// generations numbers the servers that this process has started.
var generations atomic.Uint64

// instance is one server, from initdb to its death. It is never recovered,
// since replaying its log would give the shadows their storage back.
type instance struct {
	server     *pgserver.Server
	generation uint64
	exited     <-chan struct{}
	replaced   chan struct{}
	collation  source.Collation
	// locales are the libc locales that the server has, or cannot be given.
	locales []string
	// owner is the superuser, and worker the role of Evaluate and Rank.
	owner, worker string
	// pidOffset is added to the process IDs that clients see.
	pidOffset     uint32
	tempFileLimit int64
	// arrayOf maps a built-in type to its array type.
	arrayOf map[uint32]uint32

	mirror          *mirror
	admins, workers *pool
	trash           trash
	rankings        rankings
	// serial numbers the objects in the hidden schema.
	serial atomic.Uint64
}

func newInstance(ctx context.Context, b *blueprint) (*instance, error) {
	programs, err := pgserver.Find()
	if err != nil {
		return nil, err
	}
	in := &instance{
		generation: generations.Add(1),
		replaced:   make(chan struct{}),
		collation:  available(b.catalog.Collation, programs.Major),
		locales:    libcLocales(b.catalog, programs.Major),
		owner:      unusedName("starcast_owner", b.Users),
		worker:     unusedName("starcast_worker", b.Users),

		tempFileLimit: b.TempFileLimit,
	}
	if b.Clustered {
		in.pidOffset = rand.Uint32N(math.MaxInt32 - maxPID)
	}
	in.server, err = pgserver.Start(ctx, pgserver.Options{
		Provider: in.collation.Provider, Locale: in.collation.Locale, CType: in.collation.CType, Rules: in.collation.Rules,
		ExtraLocales: in.locales, Superuser: in.owner, Settings: serverSettings(b.Options),
	})
	if err != nil {
		return nil, fmt.Errorf(`could not start the companion PostgreSQL with %s collation %q (the key "collation" chooses another): %w`,
			in.collation.Provider, in.collation.Locale, err)
	}
	in.exited = in.server.Exited()
	in.admins = newPool(in, in.owner, adminConnections)
	in.workers = newPool(in, in.worker, b.Workers)
	in.mirror = newMirror(in)
	if err := in.bootstrap(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("could not prepare the companion PostgreSQL: %w", err), in.close())
	}
	return in, nil
}

func serverSettings(o Options) map[string]string {
	// A backend outlives its client by a moment, hence the spare connections.
	const spareConnections, locks = 20, 20_000
	connections := o.MaxClients + o.Workers + adminConnections + spareConnections
	return map[string]string{
		"max_connections":                  strconv.Itoa(connections),
		"max_locks_per_transaction":        strconv.Itoa(max(64, locks/connections)),
		"shared_buffers":                   "32MB",
		"work_mem":                         "32MB",
		"temp_file_limit":                  fmt.Sprintf("%dkB", max(1, o.TempFileLimit>>10)),
		"max_wal_size":                     "128MB",
		"min_wal_size":                     "32MB",
		"wal_init_zero":                    "off",
		"synchronous_commit":               "off",
		"max_wal_senders":                  "0",
		"max_logical_replication_workers":  "0",
		"max_parallel_workers":             "0",
		"max_parallel_workers_per_gather":  "0",
		"autovacuum_max_workers":           "1",
		"autovacuum_naptime":               "20s",
		"dynamic_shared_memory_type":       "mmap", // in the folder, so it cannot be left behind
		"jit":                              "off",
		"restart_after_crash":              "off",
		"client_connection_check_interval": "250ms",
		// In the server's log only FATAL and PANIC rank above LOG, the level of query trees.
		"log_min_messages":        "fatal",
		"log_min_error_statement": "panic",
	}
}

func (in *instance) bootstrap(ctx context.Context) error {
	conn, err := in.dial(ctx, in.owner, "template1", nil)
	if err != nil {
		return err
	}
	err = conn.exec(ctx, "ALTER DATABASE postgres RENAME TO "+Database)
	conn.Close()
	if err != nil {
		return err
	}
	limits, err := json.Marshal(SettingLimits)
	if err != nil {
		return err
	}
	script := strings.NewReplacer(
		":'limits'", codec.QuoteLiteral(string(limits)), ":'folder'", codec.QuoteLiteral(in.server.Dir()),
		":'offset'", codec.QuoteLiteral(fmt.Sprint(in.pidOffset)),
	).Replace(bootstrapSQL + sessionsSQL)
	return in.admins.with(ctx, func(conn *Conn) error {
		if err := conn.exec(ctx, "CREATE ROLE "+codec.QuoteName(in.worker)+" LOGIN;"+script); err != nil {
			return err
		}
		pairs, err := conn.oids(ctx, "SELECT oid, typarray FROM pg_type WHERE typarray <> 0 AND typtype <> 'p'")
		in.arrayOf = map[uint32]uint32{}
		for pair := range slices.Chunk(pairs, 2) {
			in.arrayOf[pair[0]] = pair[1]
		}
		return err
	})
}

// ownParameters shield our connections from the defaults that are set for clients.
func ownParameters() map[string]string {
	return map[string]string{
		"search_path": "pg_catalog", "application_name": "starcast", "client_encoding": "UTF8",
		"standard_conforming_strings": "on", "default_transaction_read_only": "off",
		"default_transaction_isolation": "read committed", "statement_timeout": "0", "lock_timeout": "1s",
		"idle_session_timeout": "0", "idle_in_transaction_session_timeout": "0",
	}
}

func unusedName(name string, users []config.User) string {
	for hasUser(users, name) {
		name += "_"
	}
	return name
}

func hasUser(users []config.User, name string) bool {
	return slices.ContainsFunc(users, func(u config.User) bool { return u.Name == name })
}

// suits reports whether b asks for nothing that is fixed when a server is made.
func (in *instance) suits(ctx context.Context, b *blueprint) bool {
	major := in.server.Programs.Major
	if available(b.catalog.Collation, major) != in.collation || hasUser(b.Users, in.owner) || hasUser(b.Users, in.worker) {
		return false
	}
	for _, name := range libcLocales(b.catalog, major) {
		if !slices.Contains(in.locales, name) {
			if !in.server.HasLocale(ctx, name) {
				return false
			}
			in.locales = append(in.locales, name)
		}
	}
	return true
}

func (in *instance) alive() bool {
	select {
	case <-in.exited:
		return false
	default:
		return true
	}
}

// hiddenName returns a name that nothing in the hidden schema has had.
func (in *instance) hiddenName(prefix string) string {
	return prefix + "_" + strconv.FormatUint(in.serial.Add(1), 10)
}

func (in *instance) close() error {
	err := in.server.Stop()
	in.workers.close()
	in.admins.close()
	return err
}
