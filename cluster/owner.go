package cluster

import (
	"cmp"
	"slices"

	"github.com/zeebo/xxh3"
)

// Shard is something that one peer must own.
type Shard struct {
	Key       string // names it in the same way on every peer
	Preferred string // the peer that owns it while that is alive, if any
}

// Owner returns the peer that owns a shard: the preferred one if it is alive,
// and otherwise the choice of rendezvous hashing.
func (n *Node) Owner(shard, preferred string) string {
	return n.Owners([]Shard{{shard, preferred}})[0]
}

// Owners returns an owner for each of a source's shards, leaving out the peers
// to avoid. Unlike Owner on each, it spreads them evenly. If no other peer is
// left, this one owns them all, whatever its state.
func (n *Node) Owners(shards []Shard, avoid ...string) []string {
	var peers []string
	for _, m := range n.Members() {
		if m.State == Alive && !slices.Contains(avoid, m.Name) {
			peers = append(peers, m.Name)
		}
	}
	if len(peers) == 0 {
		peers = []string{n.name}
	}
	return assign(shards, peers)
}

// assign is rendezvous hashing with bounded loads. Plain rendezvous hashing
// would leave one of three peers idle for most sets of three shards. Here pairs
// of shard and peer are taken from the highest score down, passing over peers
// that have their share, so a change of peers still moves few shards.
func assign(shards []Shard, peers []string) []string {
	type bid struct {
		shard int
		peer  string
		score uint64
	}
	var bids []bid
	owners, load := make([]string, len(shards)), map[string]int{}
	for i, s := range shards {
		if slices.Contains(peers, s.Preferred) {
			owners[i] = s.Preferred
			load[s.Preferred]++
			continue
		}
		for _, peer := range peers {
			bids = append(bids, bid{i, peer, xxh3.HashString(s.Key + "\x00" + peer)})
		}
	}
	slices.SortStableFunc(bids, func(a, b bid) int { return cmp.Compare(b.score, a.score) })
	share := len(shards) / len(peers)
	for _, limit := range []int{share, share + 1} {
		for _, b := range bids {
			if owners[b.shard] == "" && load[b.peer] < limit {
				owners[b.shard] = b.peer
				load[b.peer]++
			}
		}
	}
	return owners
}
