package console

import (
	"cmp"
	"slices"

	"starcast/broadcaster"
	"starcast/cluster"
	"starcast/federation/cache"
	"starcast/federation/coordinator"
)

// shown is how many finished statements and broadcasts are listed, unless all are asked for.
const shown = 12

// overviewPage is an Overview in the order in which it is read.
type overviewPage struct {
	*Overview
	Cards           []peerCard
	Running, Recent []OnPeer[coordinator.Query]
	// Older counts the finished statements that are left out, and Smaller the broadcasts.
	Older, Smaller int
	// Split says that the peers' sources or views differ.
	Split bool
}

type peerCard struct {
	cluster.Member
	Self bool
	// Load is nil if the peer did not answer.
	Load   *Load
	Memory []bar
	Shards []Shard
}

// bar is a stretch of a drawing's width, in percent.
type bar struct {
	Kind        string
	Left, Width float64
}

func arrange(o *Overview, self string, all bool) overviewPage {
	p := overviewPage{Overview: o}
	for _, member := range o.Peers {
		card := peerCard{Member: member, Self: member.Name == self}
		card.Shards = slices.DeleteFunc(slices.Clone(o.Shards), func(s Shard) bool { return s.Owner != member.Name })
		if i := slices.IndexFunc(o.Loads, func(l OnPeer[Load]) bool { return l.Peer == member.Name }); i >= 0 {
			card.Load = &o.Loads[i].Row
			card.Memory = card.Load.bars()
			p.Split = p.Split || card.Load.Fingerprint != o.Loads[0].Row.Fingerprint
		}
		p.Cards = append(p.Cards, card)
	}

	slices.SortFunc(o.Queries, func(a, b OnPeer[coordinator.Query]) int { return b.Row.Began.Compare(a.Row.Began) })
	for _, q := range o.Queries {
		switch {
		case q.Row.Ended.IsZero():
			p.Running = append(p.Running, q)
		case all || len(p.Recent) < shown:
			p.Recent = append(p.Recent, q)
		default:
			p.Older++
		}
	}
	slices.SortFunc(o.Cached, func(a, b OnPeer[cache.Status]) int {
		return cmp.Or(cmp.Compare(a.Row.Table, b.Row.Table), cmp.Compare(a.Row.Shard, b.Row.Shard), cmp.Compare(a.Peer, b.Peer))
	})
	slices.SortStableFunc(o.Broadcasts, func(a, b OnPeer[broadcaster.Info]) int {
		return cmp.Or(cmp.Compare(b.Row.Bytes, a.Row.Bytes), cmp.Compare(a.Row.Version, b.Row.Version))
	})
	if !all && len(o.Broadcasts) > shown {
		p.Smaller, o.Broadcasts = len(o.Broadcasts)-shown, o.Broadcasts[:shown]
	}
	return p
}

// Other returns the rest of the bytes in use, which running statements hold for the most part.
func (l Load) Other() int64 { return max(l.Used-l.Cached-l.Broadcast, 0) }

func (l Load) bars() []bar {
	bars := []bar{{Kind: "cached"}, {Kind: "broadcast"}, {Kind: "scan"}}
	left := 0.0
	for i, bytes := range []int64{l.Cached, l.Broadcast, l.Other()} {
		bars[i].Left, bars[i].Width = left, 100*float64(bytes)/float64(l.Limit)
		left += bars[i].Width
	}
	return bars
}
