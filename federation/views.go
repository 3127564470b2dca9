package federation

import (
	"context"
	"slices"
	"time"

	"starcast/broadcaster"
	"starcast/cluster"
	"starcast/federation/cache"
	"starcast/federation/catalog"
	"starcast/federation/console"
	"starcast/federation/coordinator"
	"starcast/federation/source/system"
)

// systemSource returns schema starcast. Each view shows the whole cluster, and of
// it only what the user may read.
func (p *Peer) systemSource() *catalog.Source {
	shard := system.New(p.peersView(), p.shardsView(), p.broadcastsView(), p.cachedTablesView(), p.queriesView())
	return &catalog.Source{Name: system.Name, Local: true, Shards: []*catalog.Shard{{Shard: shard, Name: system.Name}}}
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

func (p *Peer) listShards(_ context.Context, name string) (rows []console.Shard, _ error) {
	user, _ := p.User(name)
	for _, s := range p.catalogs.Current().Sources {
		if s.Local || user.Allow != nil && !slices.ContainsFunc(s.Tables, func(t *catalog.Table) bool { return user.Allows(s.Name, t.Name) }) {
			continue
		}
		for i, owner := range p.coordinator.Owners(s) {
			row := console.Shard{Source: s.Name, Number: int64(i + 1), Name: s.Shards[i].Name, Owner: owner}
			if user.Admin {
				row.Address, row.Problem = s.Shards[i].Address, describe(s.Err)
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (p *Peer) shardsView() system.Table {
	type row = console.Shard
	return system.NewTable("shards", "The upstreams, and the peer that owns each.", p.listShards,
		system.Text("source", "", func(r row) string { return r.Source }),
		system.Int("number", "the shard's place in the configuration, from 1", func(r row) int64 { return r.Number }),
		system.Text("name", "", func(r row) string { return r.Name }),
		system.Text("owner", "the peer that scans and caches it", func(r row) string { return r.Owner }),
		system.Text("address", "shown to admins", func(r row) string { return r.Address }),
		system.Text("error", "why its source could not be described; shown to admins", func(r row) string { return r.Problem }),
	)
}

func (p *Peer) broadcastsView() system.Table {
	type row = console.OnPeer[broadcaster.Info]
	return system.NewTable("broadcasts", "The broadcast tables in each peer's memory.", p.lists.broadcasts.all,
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
	type row = console.OnPeer[cache.Status]
	return system.NewTable("cached_tables", "The shards of tables that peers keep in memory.", p.lists.cached.all,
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
		system.Bool("following", "whether the copy follows the shard's write-ahead log", func(r row) bool { return r.Row.Following }),
		system.Seconds("lag_seconds", "how far that log is ahead of the copy", func(r row) (time.Duration, bool) { return r.Row.Lag, r.Row.Following }),
		system.Text("follow_error", "why it does not, though the source has a publication", func(r row) string { return r.Row.Unfollowed }),
	)
}

func (p *Peer) queriesView() system.Table {
	type row = console.OnPeer[coordinator.Query]
	return system.NewTable("queries", "Running and recent federated statements. Admins see everyone's.", p.lists.queries.all,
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
