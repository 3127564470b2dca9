package federation

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"starcast/broadcaster"
	"starcast/cluster"
	"starcast/federation/cache"
	"starcast/federation/catalog"
	"starcast/federation/coordinator"
	"starcast/federation/source/system"
	"starcast/internal/config"
)

// systemSource returns schema starcast. Each view shows the whole cluster, and of
// it only what the user may read.
func (p *Peer) systemSource() *catalog.Source {
	shard := system.New(p.peersView(), p.shardsView(), p.broadcastsView(), p.cachedTablesView(), p.queriesView())
	return &catalog.Source{Name: system.Name, Local: true, Shards: []*catalog.Shard{{Shard: shard, Name: system.Name}}}
}

// onPeer is a row of a view and the peer that it comes from.
type onPeer[R any] struct {
	Peer string
	Row  R
}

// everywhere makes this peer answer method with its own rows, and returns a
// function that asks all peers and keeps the rows that a user may see.
func everywhere[R any](p *Peer, method string, own func() []R, visible func(config.User, R) bool) func(context.Context, string) ([]onPeer[R], error) {
	p.node.Handle(method, func(_ context.Context, _ []byte, send func([]byte) error) error {
		encoded, err := json.Marshal(own())
		if err != nil {
			return err
		}
		return send(encoded)
	})
	return func(ctx context.Context, name string) (all []onPeer[R], err error) {
		user := p.user(name)
		for _, member := range p.node.Members() {
			if member.State == cluster.Starting {
				continue
			}
			var rows []R
			err := p.node.Call(ctx, member.Name, method, nil, func(message []byte) error { return json.Unmarshal(message, &rows) })
			if _, lost := errors.AsType[*cluster.UnreachableError](err); err != nil && !lost {
				return nil, err
			}
			for _, row := range rows {
				if visible(user, row) {
					all = append(all, onPeer[R]{member.Name, row})
				}
			}
		}
		return all, nil
	}
}

// user returns a configured user, or one who may read nothing.
func (p *Peer) user(name string) config.User {
	for _, user := range p.config.Load().Users {
		if user.Name == name {
			return user
		}
	}
	return config.User{Name: name, Allow: []string{}}
}

func mayRead(user config.User, qualified string) bool {
	schema, table, _ := strings.Cut(qualified, ".")
	return user.Allows(schema, table)
}

func (p *Peer) peersView() system.Table {
	type row = cluster.Member
	return system.NewTable("peers", "The peers that are running.",
		func(context.Context, string) ([]row, error) { return p.node.Members(), nil },
		system.Text("name", "", func(r row) string { return r.Name }),
		system.Text("state", "starting, alive or draining", func(r row) string { return string(r.State) }),
		system.Bool("is_self", "whether this is the peer that the session is connected to", func(r row) bool { return r.Name == p.node.Name() }),
		system.Text("gossip", "", func(r row) string { return r.Gossip }),
		system.Text("flight", "", func(r row) string { return r.Flight }),
		system.Time("started", "", func(r row) time.Time { return r.Started }),
	)
}

// shardRow is a row of starcast.shards.
type shardRow struct {
	source, shard, owner, address, problem string
	number                                 int64
}

func (p *Peer) listShards(_ context.Context, name string) (rows []shardRow, _ error) {
	user := p.user(name)
	for _, s := range p.catalogs.Current().Sources {
		if s.Local || user.Allow != nil && !slices.ContainsFunc(s.Tables, func(t *catalog.Table) bool { return user.Allows(s.Name, t.Name) }) {
			continue
		}
		for i, owner := range p.coordinator.Owners(s) {
			row := shardRow{source: s.Name, number: int64(i + 1), shard: s.Shards[i].Name, owner: owner}
			if user.Admin {
				row.address, row.problem = s.Shards[i].Address, describe(s.Err)
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (p *Peer) shardsView() system.Table {
	type row = shardRow
	return system.NewTable("shards", "The upstreams, and the peer that owns each.", p.listShards,
		system.Text("source", "", func(r row) string { return r.source }),
		system.Int("number", "the shard's place in the configuration, from 1", func(r row) int64 { return r.number }),
		system.Text("name", "", func(r row) string { return r.shard }),
		system.Text("owner", "the peer that scans and caches it", func(r row) string { return r.owner }),
		system.Text("address", "shown to admins", func(r row) string { return r.address }),
		system.Text("error", "why its source could not be described; shown to admins", func(r row) string { return r.problem }),
	)
}

func (p *Peer) broadcastsView() system.Table {
	type row = onPeer[broadcaster.Info]
	list := everywhere(p, "broadcasts", p.broadcaster.List, func(user config.User, b broadcaster.Info) bool { return mayRead(user, b.Name) })
	return system.NewTable("broadcasts", "The broadcast tables in each peer's memory.", list,
		system.Text("peer", "", func(r row) string { return r.Peer }),
		system.Text("name", "the table that the rows come from", func(r row) string { return r.Row.Name }),
		system.Text("version", "", func(r row) string { return r.Row.Version }),
		system.Int("rows", "", func(r row) int64 { return r.Row.Rows }),
		system.Int("bytes", "decoded", func(r row) int64 { return r.Row.Bytes }),
		system.Int("blocks", "", func(r row) int64 { return int64(r.Row.Blocks) }),
		system.Int("pins", "uses in progress", func(r row) int64 { return int64(r.Row.Pins) }),
		system.Int("hits", "times that it was wanted and already there", func(r row) int64 { return r.Row.Hits }),
		system.Int("bytes_sent", "from this peer to others", func(r row) int64 { return r.Row.BytesSent }),
	)
}

func (p *Peer) cachedTablesView() system.Table {
	type row = onPeer[cache.Status]
	list := everywhere(p, "cached_tables", p.cache.List, func(user config.User, s cache.Status) bool { return mayRead(user, s.Table) })
	return system.NewTable("cached_tables", "The shards of tables that peers keep in memory.", list,
		system.Text("name", "", func(r row) string { return r.Row.Table }),
		system.Text("shard", "", func(r row) string { return r.Row.Shard }),
		system.Text("peer", "", func(r row) string { return r.Peer }),
		system.Text("state", "waiting, loading, loaded, stale or failed", func(r row) string { return r.Row.State }),
		system.Bool("requested", "false for a table that is kept unasked", func(r row) bool { return r.Row.Asked }),
		system.Float("progress", "of the load, from 0 to 1", func(r row) float64 { return r.Row.Progress }),
		system.Int("rows", "", func(r row) int64 { return r.Row.Rows }),
		system.Int("bytes", "", func(r row) int64 { return r.Row.Bytes }),
		system.Time("current_at", "when the copy was last known to be current", func(r row) time.Time { return r.Row.Current }),
		system.Int("hits", "", func(r row) int64 { return r.Row.Hits }),
		system.Int("misses", "", func(r row) int64 { return r.Row.Misses }),
		system.Text("error", "why the last load failed", func(r row) string { return r.Row.Error }),
	)
}

func (p *Peer) queriesView() system.Table {
	type row = onPeer[coordinator.Query]
	own := func() []coordinator.Query { return p.coordinator.Queries() }
	list := everywhere(p, "queries", own, func(user config.User, q coordinator.Query) bool { return user.Admin || q.User == user.Name })
	return system.NewTable("queries", "Running and recent federated statements. Admins see everyone's.", list,
		system.Text("id", "", func(r row) string { return r.Row.ID }),
		system.Text("peer", "the coordinator", func(r row) string { return r.Peer }),
		system.Int("pid", "the session's pg_backend_pid()", func(r row) int64 { return int64(r.Row.PID) }),
		system.Text("usename", "", func(r row) string { return r.Row.User }),
		system.Text("state", "running, finished or failed", func(r row) string { return r.Row.State() }),
		system.Time("started", "", func(r row) time.Time { return r.Row.Began }),
		system.Time("ended", "", func(r row) time.Time { return r.Row.Ended }),
		system.Int("rows", "sent to the client by the peers", func(r row) int64 { return r.Row.Rows }),
		system.Text("query", "", func(r row) string { return r.Row.Text }),
		system.Text("error", "", func(r row) string {
			if r.Row.Err == nil {
				return ""
			}
			return r.Row.Err.Message
		}),
	)
}
