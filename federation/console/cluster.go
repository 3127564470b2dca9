package console

import (
	"context"

	"starcast/broadcaster"
	"starcast/cluster"
	"starcast/federation/cache"
	"starcast/federation/coordinator"
	"starcast/internal/config"
)

// Cluster is all the peers, as far as a user may see them.
type Cluster interface {
	// User returns the configured user of that name, as of now.
	User(name string) (user config.User, exists bool)
	Overview(ctx context.Context, user string) (*Overview, error)
	// Query returns nil for a statement that is forgotten, or not the user's to see.
	Query(ctx context.Context, user, id string) (*OnPeer[TracedQuery], error)
	// Cancel stops a statement that Query has returned.
	Cancel(ctx context.Context, peer, id string) error
}

// OnPeer is a row of a list and the peer that it comes from.
type OnPeer[R any] struct {
	Peer string
	Row  R
}

// Overview is the cluster at one moment.
type Overview struct {
	Peers []cluster.Member
	// Loads lacks the peers that did not answer.
	Loads      []OnPeer[Load]
	Shards     []Shard
	Queries    []OnPeer[coordinator.Query]
	Broadcasts []OnPeer[broadcaster.Info]
	Cached     []OnPeer[cache.Status]
}

// Load is how busy a peer is.
type Load struct {
	Sessions int
	// Used is the bytes of the memory Limit that are taken, of which Cached are
	// copies of tables and Broadcast are broadcasts.
	Limit, Used, Cached, Broadcast int64
	// Fingerprint stands for the peer's sources and views.
	Fingerprint string
}

// Shard is an upstream, and the peer that scans and caches it.
type Shard struct {
	Source, Name, Owner string
	// Number is its place in the source's configuration, from 1.
	Number int64
	// Address and Problem are for admins only.
	Address, Problem string
}

// TracedQuery is a statement and how it ran.
type TracedQuery struct {
	coordinator.Query
	Trace coordinator.Trace
}
