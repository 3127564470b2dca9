// Package federation assembles one peer from the packages below it, and runs it.
//
// A statement passes through them in this order: session, bind, planner,
// coordinator, worker and source, with companion beside them all.
package federation

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"starcast/broadcaster"
	"starcast/cluster"
	"starcast/federation/bind"
	"starcast/federation/cache"
	"starcast/federation/catalog"
	"starcast/federation/companion"
	"starcast/federation/console"
	"starcast/federation/coordinator"
	"starcast/federation/session"
	"starcast/federation/session/activity"
	"starcast/federation/source"
	"starcast/federation/worker"
	"starcast/internal/config"
	"starcast/internal/memory"
	"starcast/wire"
)

const (
	// startWait is how long a peer waits at its start for a source that is slow.
	// The source is served as soon as it does answer.
	startWait = 4 * time.Second
	// cancelMethod passes on a CancelRequest that reached the wrong peer.
	cancelMethod = "cancel"
)

// Peer is a running member of a cluster.
type Peer struct {
	config      atomic.Pointer[config.Config]
	log         *slog.Logger
	budget      *memory.Budget
	node        *cluster.Node
	broadcaster *broadcaster.Broadcaster
	cache       *cache.Cache
	sources     []*catalog.Source
	catalogs    *catalogs
	coordinator *coordinator.Coordinator
	server      *wire.Server
	listener    net.Listener
	console     *console.Server
	httpAddress string
	metrics     *metrics
	lists       lists

	started, draining atomic.Bool
	// background ends the peer's chores, which running counts.
	background context.Context
	running    sync.WaitGroup
	// closers undo the start, last first.
	closers []func()
}

// Start returns a peer that accepts clients. Ctx bounds only the start.
func Start(ctx context.Context, cfg *config.Config, log *slog.Logger) (*Peer, error) {
	p := &Peer{log: log, budget: memory.NewBudget(cfg.MemoryLimit)}
	p.config.Store(cfg)
	p.metrics, p.lists = newMetrics(p.ready), newLists(p)
	for _, step := range []func(context.Context, *config.Config) error{p.listen, p.serveHTTP, p.join, p.readCatalog, p.serve} {
		if err := step(ctx, cfg); err != nil {
			p.close()
			return nil, err
		}
	}
	return p, nil
}

func (p *Peer) onClose(closer func()) { p.closers = append(p.closers, closer) }

func (p *Peer) close() {
	for _, closer := range slices.Backward(p.closers) {
		closer()
	}
}

// listen comes first, so that a port in use is reported at once.
func (p *Peer) listen(_ context.Context, cfg *config.Config) (err error) {
	if p.listener, err = listenOn(cfg.Listen, "clients", "listen"); err != nil {
		return err
	}
	p.onClose(func() { _ = p.listener.Close() })
	return nil
}

func (p *Peer) join(ctx context.Context, cfg *config.Config) (err error) {
	options := cluster.Options{Name: cfg.Cluster.Name, Starting: true, Logger: p.log}
	if c := cfg.Cluster; c.Enabled {
		options.Gossip, options.Flight, options.Join, options.Secret = c.Gossip, c.Flight, c.Join, c.Secret
		options.AdvertiseGossip, options.AdvertiseFlight, options.Fingerprint = c.AdvertiseGossip, c.AdvertiseFlight, cfg.Fingerprint()
	}
	if p.node, err = cluster.Join(ctx, options); err != nil {
		return err
	}
	p.onClose(p.node.Close)
	p.broadcaster = broadcaster.New(p.node, p.budget, broadcaster.Options{BlockSize: cfg.Cluster.BlockSize, Logger: p.log})
	p.onClose(p.broadcaster.Close)
	p.cache = cache.New(p.budget, runtime.GOMAXPROCS(0), p.log)
	p.budget.Reclaim = func(bytes int64) { p.cache.Evict(bytes - p.broadcaster.Evict(bytes)) }
	return nil
}

// readCatalog describes the sources, and starts the companion with their tables.
func (p *Peer) readCatalog(ctx context.Context, cfg *config.Config) (err error) {
	if p.sources, err = openSources(cfg, nil, nil); err != nil {
		return err
	}
	p.sources = append(p.sources, p.systemSource())
	p.onClose(func() { closeSources(p.sources) })
	p.onClose(p.cache.Close)
	keeper := catalog.NewKeeper(p.sources, catalog.Options{Collation: collationNamed(cfg.Collation)})
	p.onClose(keeper.Close)
	patient, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	first, _ := keeper.Refresh(patient)
	postgres, err := companion.Start(ctx, companionOptions(cfg, first.Collation, p.log))
	if err != nil {
		return err
	}
	p.onClose(func() { _ = postgres.Close() })
	p.catalogs = &catalogs{keeper: keeper, companion: postgres, log: p.log, problems: map[string]string{}}
	_, err = p.catalogs.sync(ctx)
	return err
}

// collationNamed reads the key collation: C, POSIX and names with an encoding,
// such as en_US.UTF-8, are libc's, and others are ICU's.
func collationNamed(name string) source.Collation {
	switch {
	case name == "":
		return source.Collation{}
	case name == "C" || name == "POSIX" || strings.Contains(name, "."):
		return source.Collation{Provider: "libc", Locale: name}
	}
	return source.Collation{Provider: "icu", Locale: strings.TrimSuffix(name, "-x-icu")}
}

func settingsOf(cfg *config.Config) map[string]string {
	settings := map[string]string{}
	for _, name := range config.SettingNames {
		settings[name], _ = cfg.Settings.Show(name)
	}
	return settings
}

func passwordsOf(cfg *config.Config) map[string]string {
	passwords := map[string]string{}
	for _, user := range cfg.Users {
		passwords[user.Name] = user.Password
	}
	return passwords
}

// Certificate returns the configured certificate, or nil if there is none.
func Certificate(cfg *config.Config) (*tls.Certificate, error) {
	if cfg.TLS.Cert == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(cfg.TLS.Cert, cfg.TLS.Key)
	if err != nil {
		return nil, fmt.Errorf(`cannot read the files under "tls": %w`, err)
	}
	return &certificate, nil
}

func (p *Peer) serve(_ context.Context, cfg *config.Config) error {
	postgres := p.catalogs.companion
	p.coordinator = coordinator.New(coordinator.Options{
		Log: p.log, Ended: p.ended,
		Worker: worker.New(worker.Options{
			Node: p.node, Broadcaster: p.broadcaster, Catalogs: p.catalogs, Cache: p.cache, Budget: p.budget,
			Companion: postgres, ByteOrder: postgres.ByteOrder(), Workers: runtime.GOMAXPROCS(0), SpillDir: cfg.TempDir,
		}),
	})
	certificate, err := Certificate(cfg)
	if err != nil {
		return err
	}
	p.server, err = wire.NewServer(wire.Options{
		Handler: session.NewManager(session.Options{
			Companion: postgres, Binder: bind.New(postgres.Admin), Coordinator: p.coordinator, Refresh: p.catalogs.catchUp,
			Activity: activity.New(p.node),
		}),
		Database: companion.Database, Users: passwordsOf(cfg), Certificate: certificate,
		MaxConnections: cfg.MaxConnections, ForwardCancel: p.forwardCancel, Logger: p.log,
	})
	if err != nil {
		return err
	}
	p.node.Handle(cancelMethod, func(_ context.Context, key []byte, _ func([]byte) error) error {
		p.server.Cancel(binary.BigEndian.Uint32(key), key[4:])
		return nil
	})
	p.lists.serve()
	p.openConsole()
	p.metrics.watch(p)
	p.node.SetState(cluster.Alive)

	background, stop := context.WithCancel(context.Background())
	p.background = background
	p.running.Go(func() { p.catalogs.watch(background, cfg.CatalogRefresh) })
	p.running.Go(func() { p.coordinator.Tend(background) })
	p.running.Go(func() { _ = p.server.Serve(p.listener) })
	p.onClose(p.running.Wait)
	p.onClose(stop)
	p.started.Store(true)
	return nil
}

func (p *Peer) forwardCancel(ctx context.Context, pid uint32, secret []byte) {
	key := append(binary.BigEndian.AppendUint32(nil, pid), secret...)
	var calls sync.WaitGroup
	for _, member := range p.node.Members() {
		// A CancelRequest has no answer, so there is no one to tell of a failure.
		calls.Go(func() { _ = p.node.Call(ctx, member.Name, cancelMethod, key, func([]byte) error { return nil }) })
	}
	calls.Wait()
}

// Address returns where the peer accepts clients.
func (p *Peer) Address() string { return p.listener.Addr().String() }

// Member returns the peer as the cluster sees it.
func (p *Peer) Member() cluster.Member {
	member, _ := p.node.Member(p.node.Name())
	return member
}

// Shutdown lets the peer's own sessions, and its tasks for other peers, finish
// until ctx ends. It then stops the peer.
func (p *Peer) Shutdown(ctx context.Context) {
	p.draining.Store(true)
	p.node.SetState(cluster.Draining)
	p.server.Shutdown(ctx)
	p.coordinator.Worker.Drain(ctx)
	p.node.Leave()
	p.close()
}
