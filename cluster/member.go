package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/memberlist"
)

// State says whether a peer takes new work. It answers calls in every state.
type State string

// The states of a peer.
const (
	Starting State = "starting"
	Alive    State = "alive"
	Draining State = "draining"
)

// Member is a peer that is believed to be running.
type Member struct {
	Name           string
	State          State
	Gossip, Flight string            // empty for a single peer
	Started        time.Time         // by its own clock; a restart changes it
	Metadata       map[string]string // shared, and not to be changed
}

// card is what a peer says of itself, as memberlist's metadata.
type card struct {
	Protocol    int               `json:"v"`
	Fingerprint string            `json:"c"`
	State       State             `json:"s"`
	Started     int64             `json:"t"`
	Flight      string            `json:"f"`
	Metadata    map[string]string `json:"m,omitempty"`
}

// maxCardSize leaves room for the state to change to one with a longer name.
const maxCardSize = memberlist.MetaMaxSize - len(Draining)

func (c card) encode() []byte {
	text, _ := json.Marshal(c) // strings and numbers always marshal
	return text
}

func (c card) member(name, gossip string) Member {
	return Member{Name: name, State: c.State, Gossip: gossip, Flight: c.Flight, Started: time.UnixMicro(c.Started), Metadata: c.Metadata}
}

// Members returns the running peers, this one included, in order of name.
func (n *Node) Members() []Member {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return slices.SortedFunc(maps.Values(n.members), func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
}

// Member returns the running peer that has the name.
func (n *Node) Member(name string) (Member, bool) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	m, ok := n.members[name]
	return m, ok
}

// Changed returns a channel that closes when a peer next comes, goes or changes
// state. To miss no change, take the channel before calling Members.
func (n *Node) Changed() <-chan struct{} {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.changed
}

// SetState changes this peer's state, and waits briefly for the news to go out.
func (n *Node) SetState(state State) { n.announce(func(c *card) { c.State = state }) }

// SetFingerprint changes which peers are let in from now on. Members stay, so
// that peers can change their configurations one after another.
func (n *Node) SetFingerprint(fingerprint string) {
	n.announce(func(c *card) { c.Fingerprint = fingerprint })
}

// dialect is the protocol version and the fingerprint.
func (n *Node) dialect() string {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return fmt.Sprintf("%d/%s", protocolVersion, n.self.Fingerprint)
}

// serves reports whether a caller is a member, or would be let in as one.
func (n *Node) serves(caller, dialect string) bool {
	_, known := n.Member(caller)
	return known || dialect == n.dialect()
}

func (n *Node) announce(change func(*card)) {
	n.announcing.Lock()
	defer n.announcing.Unlock()
	n.mu.Lock()
	change(&n.self)
	n.members[n.name] = n.self.member(n.name, n.members[n.name].Gossip)
	n.signalChange()
	n.mu.Unlock()
	if n.gossip != nil && n.ctx.Err() == nil {
		// After a timeout the news still spreads, with the next exchange of state.
		_ = n.gossip.UpdateNode(announceTimeout)
	}
}

// signalChange needs n.mu.
func (n *Node) signalChange() {
	close(n.changed)
	n.changed = make(chan struct{})
}

// admit decides whether a peer may be a member.
func (n *Node) admit(peer *memberlist.Node) error {
	var c card
	err := json.Unmarshal(peer.Meta, &c)
	n.mu.RLock()
	fingerprint, known := n.self.Fingerprint, n.members[peer.Name].Started.UnixMicro() == c.Started
	n.mu.RUnlock()
	switch {
	case err != nil || c.Protocol != protocolVersion:
		err = fmt.Errorf("it speaks protocol %d and this peer %d: run one release on all peers", c.Protocol, protocolVersion)
	case c.Fingerprint != fingerprint && !known:
		err = errors.New("its configuration differs: give all peers the same sources, views and collation")
	default:
		return nil
	}
	n.complain(peer.Name, "refused a peer because "+err.Error(), "peer", peer.Name, "address", peer.Address())
	// A member that restarts as something else still answers probes, so
	// memberlist would never report it gone.
	if m, ok := n.Member(peer.Name); ok && m.Name != n.name && m.Gossip == peer.Address() && m.Started.UnixMicro() < c.Started {
		n.remove(peer)
	}
	return err
}

// record notes a peer that has come or changed.
func (n *Node) record(peer *memberlist.Node) {
	var c card
	_ = json.Unmarshal(peer.Meta, &c) // admit has read it
	m := c.member(peer.Name, peer.Address())

	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.members[m.Name].Started.Equal(m.Started) {
		n.dropLink(m.Name, errors.New("it restarted"))
	}
	n.members[m.Name] = m
	delete(n.lost, m.Gossip)
	delete(n.complaints, m.Gossip)
	delete(n.complaints, m.Name)
	n.signalChange()
	if m.Name != n.name {
		n.log.Info("peer is "+string(m.State), "peer", m.Name, "address", m.Gossip)
	}
}

// remove notes a peer that has left or failed, and fails the calls to it.
func (n *Node) remove(peer *memberlist.Node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	m, ok := n.members[peer.Name]
	if !ok || m.Name == n.name {
		return
	}
	delete(n.members, m.Name)
	if m.State != Draining {
		n.lost[m.Gossip] = time.Now()
	}
	n.dropLink(m.Name, errNotMember)
	n.signalChange()
	n.log.Info("peer is gone", "peer", m.Name, "address", m.Gossip)
}
