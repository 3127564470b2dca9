package federation

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"golang.org/x/sync/errgroup"

	"starcast/federation/console"
	"starcast/federation/coordinator"
	"starcast/internal/config"
)

const cancelQueryMethod = "cancel_query"

// listenOn opens one of the peer's ports. Key is the name of its key and its flag.
func listenOn(address, purpose, key string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("cannot listen for %s: address %s is already in use, perhaps by another peer on this machine: "+
			"choose another with --%[3]s or the key %[3]q (port 0 takes any that is free)", purpose, address, key)
	case err != nil:
		return nil, fmt.Errorf("cannot listen for %s (--%[2]s or the key %[2]q chooses another address): %w", purpose, key, err)
	}
	return listener, nil
}

// serveHTTP comes early, so that health checks are answered during the start.
func (p *Peer) serveHTTP(_ context.Context, cfg *config.Config) error {
	listener, err := listenOn(cfg.HTTP, "HTTP", "http")
	if err != nil {
		return err
	}
	p.httpAddress = listener.Addr().String()
	p.console = console.Serve(listener, console.Options{Peer: cfg.Cluster.Name, Ready: p.ready, Metrics: p.metrics.handler(), Logger: p.log})
	p.onClose(p.console.Close)
	return nil
}

// HTTPAddress returns where the peer serves the console, metrics and health checks.
func (p *Peer) HTTPAddress() string { return p.httpAddress }

// ready says why the peer should be sent no clients. A source that is down is no
// reason: it is down for every peer, and the other sources can still be read.
func (p *Peer) ready() error {
	switch {
	case p.draining.Load():
		return errors.New("the peer is draining")
	case !p.started.Load():
		return console.ErrStarting
	case !p.catalogs.companion.Ready():
		return errors.New("the companion PostgreSQL is restarting")
	}
	return nil
}

// openConsole needs all the rest of the peer.
func (p *Peer) openConsole() {
	p.node.Handle(cancelQueryMethod, func(_ context.Context, id []byte, _ func([]byte) error) error {
		p.coordinator.Cancel(string(id))
		return nil
	})
	p.console.Open(p.server, consoleView{p})
}

// consoleView is the cluster as the console shows it.
type consoleView struct{ *Peer }

func (v consoleView) Overview(ctx context.Context, user string) (*console.Overview, error) {
	o := &console.Overview{Peers: v.node.Members()}
	var group errgroup.Group
	group.Go(into(ctx, &o.Loads, v.lists.loads.all, user))
	group.Go(into(ctx, &o.Shards, v.listShards, user))
	group.Go(into(ctx, &o.Queries, v.lists.queries.all, user))
	group.Go(into(ctx, &o.Broadcasts, v.lists.broadcasts.all, user))
	group.Go(into(ctx, &o.Cached, v.lists.cached.all, user))
	return o, group.Wait()
}

func into[R any](ctx context.Context, rows *[]R, list func(context.Context, string) ([]R, error), user string) func() error {
	return func() (err error) {
		*rows, err = list(ctx, user)
		return err
	}
}

func (v consoleView) Query(ctx context.Context, user, id string) (*console.OnPeer[console.TracedQuery], error) {
	found, err := v.lists.traces.matching(ctx, user, id)
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

func (v consoleView) Cancel(ctx context.Context, peer, id string) error {
	return v.node.Call(ctx, peer, cancelQueryMethod, []byte(id), func([]byte) error { return nil })
}

func (p *Peer) ownTrace(id string) []console.TracedQuery {
	if q, trace, found := p.coordinator.Trace(id); found {
		return []console.TracedQuery{{Query: q, Trace: trace}}
	}
	return nil
}

func (p *Peer) ownLoad() console.Load {
	load := console.Load{Sessions: p.server.Sessions(), Limit: p.budget.Limit(), Used: p.budget.Used(), Fingerprint: p.config.Load().Fingerprint()}
	for _, part := range p.cache.List() {
		load.Cached += part.Bytes
	}
	for _, table := range p.broadcaster.List() {
		load.Broadcast += table.Bytes
	}
	return load
}

func maySee(user config.User, q coordinator.Query) bool { return user.Admin || q.User == user.Name }
