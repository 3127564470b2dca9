package cluster

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	// announceTimeout bounds the wait for news of this peer to go out.
	announceTimeout = time.Second
	// rejoinInterval is how often absent peers are tried. memberlist does not
	// heal a partition by itself once each side has given the other up.
	rejoinInterval = time.Second
	// forgetAfter is how long a failed peer that is not in Options.Join is tried.
	forgetAfter = time.Hour
	// maxDatagram is the largest message that fits one packet once encrypted.
	maxDatagram = 1300
)

func (n *Node) startGossip(bind, advertised netip.AddrPort) (err error) {
	c := memberlist.DefaultLANConfig()
	c.Name = n.name
	c.BindAddr, c.BindPort = bind.Addr().String(), int(bind.Port())
	c.AdvertiseAddr, c.AdvertisePort = advertised.Addr().String(), int(advertised.Port())
	c.SecretKey = n.keys.gossip
	c.EnableCompression = false // the large messages are compressed already
	c.Logger = slog.NewLogLogger(n.log.Handler(), slog.LevelDebug)
	d := delegate{n}
	c.Delegate, c.Events, c.Alive, c.Conflict = d, d, d, d

	// A silent peer is suspected within about a second, and then has three to
	// deny it, which a peer that is only busy manages.
	c.ProbeInterval, c.ProbeTimeout = 500*time.Millisecond, 300*time.Millisecond
	c.SuspicionMult, c.SuspicionMaxTimeoutMult, c.AwarenessMaxMultiplier = 6, 2, 4
	c.GossipInterval, c.PushPullInterval = 100*time.Millisecond, 5*time.Second
	c.TCPTimeout = 3 * time.Second
	// A failed peer's name is free at once for a successor at another address.
	c.DeadNodeReclaimTime = time.Nanosecond

	if n.gossip, err = memberlist.Create(c); err != nil {
		return fmt.Errorf("could not listen for gossip on %s: %w", bind, err)
	}
	return nil
}

func (n *Node) rejoin(seeds []string) {
	for tick := time.Tick(rejoinInterval); ; {
		select {
		case <-n.ctx.Done():
			return
		case <-tick:
		}
		n.mu.Lock()
		maps.DeleteFunc(n.lost, func(_ string, at time.Time) bool { return time.Since(at) > forgetAfter })
		addresses := slices.AppendSeq(slices.Clone(seeds), maps.Keys(n.lost))
		n.mu.Unlock()
		slices.Sort(addresses)
		n.join(n.ctx, slices.Compact(addresses))
	}
}

// join exchanges state with each of the addresses at which no member is known.
func (n *Node) join(ctx context.Context, addresses []string) {
	var attempts sync.WaitGroup
	for _, address := range addresses {
		attempts.Go(func() {
			found, err := resolve(ctx, complete(address, 0))
			var absent []string
			for _, a := range found {
				if !slices.ContainsFunc(n.Members(), func(m Member) bool { return m.Gossip == a.String() }) {
					absent = append(absent, a.String())
				}
			}
			if len(absent) > 0 {
				_, err = n.gossip.Join(absent)
			}
			if err != nil && ctx.Err() == nil && len(absent) == len(found) {
				n.complain(address, "could not join a peer, and will keep trying: check that it runs and has the same secret",
					"address", address, "error", err)
			}
		})
	}
	attempts.Wait()
}

// Subscribe names the function that gets a topic's messages. It owns each
// message, and must not block: membership waits for it.
func (n *Node) Subscribe(topic string, receive func(message []byte)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.subscribers[topic] = receive
}

// Send passes a message of under 20 MiB to a peer's subscriber by memberlist.
// Nothing acknowledges it, so it may be lost. One too large for a packet takes
// a connection, and Send can then block for as long as the peer is frozen.
func (n *Node) Send(peer, topic string, message []byte) error {
	framed := slices.Concat([]byte(topic), []byte{0}, message)
	if peer == n.name {
		n.deliver(framed)
		return nil
	}
	m, ok := n.Member(peer)
	if !ok {
		return unreachable(peer, errNotMember)
	}
	address, err := netip.ParseAddrPort(m.Gossip)
	if err != nil {
		return unreachable(peer, err)
	}
	send := n.gossip.SendReliable
	if len(framed) <= maxDatagram {
		send = n.gossip.SendBestEffort
	}
	if err := send(&memberlist.Node{Name: peer, Addr: address.Addr().AsSlice(), Port: address.Port()}, framed); err != nil {
		return unreachable(peer, err)
	}
	n.sent.Add(int64(len(message)))
	return nil
}

// deliver hands a framed message to its subscriber, and returns its size.
func (n *Node) deliver(framed []byte) int {
	topic, message, _ := bytes.Cut(framed, []byte{0})
	n.mu.RLock()
	receive := n.subscribers[string(topic)]
	n.mu.RUnlock()
	if receive != nil {
		receive(bytes.Clone(message))
	}
	return len(message)
}

// delegate keeps memberlist's callbacks out of Node's methods.
type delegate struct{ n *Node }

func (d delegate) NodeMeta(int) []byte {
	d.n.mu.RLock()
	defer d.n.mu.RUnlock()
	return d.n.self.encode()
}

func (d delegate) NotifyMsg(framed []byte)                 { d.n.received.Add(int64(d.n.deliver(framed))) }
func (d delegate) NotifyAlive(peer *memberlist.Node) error { return d.n.admit(peer) }
func (d delegate) NotifyJoin(peer *memberlist.Node)        { d.n.record(peer) }
func (d delegate) NotifyUpdate(peer *memberlist.Node)      { d.n.record(peer) }
func (d delegate) NotifyLeave(peer *memberlist.Node)       { d.n.remove(peer) }
func (delegate) GetBroadcasts(_, _ int) [][]byte           { return nil }
func (delegate) LocalState(bool) []byte                    { return nil }
func (delegate) MergeRemoteState([]byte, bool)             {}

func (d delegate) NotifyConflict(known, other *memberlist.Node) {
	d.n.complain(known.Name, "two peers have one name: unless one has just moved, change cluster.name on either",
		"peer", known.Name, "address", known.Address(), "other", other.Address())
}
