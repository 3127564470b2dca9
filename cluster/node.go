// Package cluster connects the peers: memberlist says who is there, hashing
// says who owns what, and Arrow Flight carries calls between them. Both
// channels are encrypted and authenticated from one shared secret. Messages
// are opaque bytes: the package knows no SQL.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
	"google.golang.org/grpc"
)

// protocolVersion changes with any change to what peers say to one another,
// here or in the packages above.
const protocolVersion = 1

// Options configure a Node. With only a Name it is a single peer that opens no
// socket.
type Options struct {
	Name string // unique in the cluster
	// Gossip and Flight are the host:port addresses to listen on. A host left
	// out is loopback, and port 0 is any free port.
	Gossip, Flight string
	// AdvertiseGossip and AdvertiseFlight are where the others reach those
	// listeners, as host or host:port. A node never guesses its address, so
	// one that listens on every interface needs AdvertiseGossip.
	AdvertiseGossip, AdvertiseFlight string
	// Join has gossip addresses of other peers. They need not be up yet.
	Join   []string
	Secret string
	// Fingerprint stands for the configuration. Peers with another are refused,
	// unless they are members already: see SetFingerprint.
	Fingerprint string
	// Metadata is shown to the other peers. It may take some 250 bytes.
	Metadata map[string]string
	// Starting makes the node own nothing until SetState(Alive), which gives
	// its user time to register handlers.
	Starting bool
	Logger   *slog.Logger // nil logs nothing
}

// Node is this peer's place in the cluster. It is safe for concurrent use.
type Node struct {
	name string
	log  *slog.Logger

	// These are nil on a single peer.
	gossip *memberlist.Memberlist
	server *grpc.Server
	keys   *keys

	ctx            context.Context // ends at Close
	cancel         context.CancelFunc
	tasks          sync.WaitGroup
	closing        sync.Once
	sent, received atomic.Int64

	// announcing orders the calls that tell the others of this node's state.
	announcing sync.Mutex

	// mu is taken inside memberlist's own lock, so it is never held over a
	// call into memberlist.
	mu          sync.RWMutex
	self        card
	members     map[string]Member
	changed     chan struct{}
	lost        map[string]time.Time // when each gossip address failed
	complaints  map[string]string    // the last warning about each subject
	links       map[string]*link
	silent      map[string]bool
	handlers    map[string]Handler
	subscribers map[string]func([]byte)
}

// Join starts a node and tries each address in Options.Join once before it
// returns. Those that do not answer are tried again for as long as it runs.
func Join(ctx context.Context, options Options) (*Node, error) {
	if options.Name == "" {
		return nil, errors.New("a peer needs a name")
	}
	n := &Node{
		name: options.Name,
		log:  cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		self: card{
			Protocol: protocolVersion, Fingerprint: options.Fingerprint,
			State: Alive, Started: time.Now().UnixMicro(), Metadata: options.Metadata,
		},
		members: map[string]Member{}, changed: make(chan struct{}),
		lost: map[string]time.Time{}, complaints: map[string]string{}, links: map[string]*link{},
		handlers: map[string]Handler{}, subscribers: map[string]func([]byte){}, silent: map[string]bool{},
	}
	if options.Starting {
		n.self.State = Starting
	}
	n.ctx, n.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if options.Secret == "" && options.Gossip == "" && options.Flight == "" && len(options.Join) == 0 {
		n.members[n.name] = n.self.member(n.name, "")
		return n, nil
	}
	if err := n.listen(ctx, options); err != nil {
		n.Close()
		return nil, err
	}
	n.join(ctx, options.Join)
	n.tasks.Go(func() { n.rejoin(options.Join) })
	return n, nil
}

func (n *Node) listen(ctx context.Context, options Options) (err error) {
	if n.keys, err = deriveKeys(options.Secret); err != nil {
		return err
	}
	bind, advertised, err := gossipAddresses(ctx, options)
	if err != nil {
		return err
	}
	listening, err := n.serveFlight(ctx, options.Flight)
	if err != nil {
		return err
	}
	n.self.Flight = flightAddress(options.AdvertiseFlight, listening, advertised.Addr())
	if size := len(n.self.encode()); size > maxCardSize {
		return fmt.Errorf("the peer's metadata takes %d bytes, and the most is %d", size, maxCardSize)
	}
	return n.startGossip(bind, advertised)
}

// Name returns this peer's name.
func (n *Node) Name() string { return n.name }

// Traffic returns the bytes of messages sent to and received from other peers,
// by Call and by Send.
func (n *Node) Traffic() (sent, received int64) { return n.sent.Load(), n.received.Load() }

// Leave tells the others that this peer is going, so that they need not find
// out by its silence, and closes the node. To let work finish first, set the
// state to Draining and wait for it.
func (n *Node) Leave() {
	n.announcing.Lock()
	if n.gossip != nil && n.ctx.Err() == nil {
		if err := n.gossip.Leave(announceTimeout); err != nil {
			n.log.Warn("could not tell the other peers that this one is leaving", "error", err)
		}
	}
	n.announcing.Unlock()
	n.Close()
}

// Close stops the node without a word to the others, as a crash would. It
// fails the calls in progress, and waits for their handlers to return.
func (n *Node) Close() {
	n.closing.Do(func() {
		n.announcing.Lock()
		n.mu.Lock()
		n.cancel()
		n.mu.Unlock()
		n.announcing.Unlock()
		if n.gossip != nil {
			_ = n.gossip.Shutdown() // it logs its own failures
		}
		if n.server != nil {
			n.server.Stop()
		}
		n.tasks.Wait()
	})
}

// complain logs a warning, unless the last one about the subject was the same.
// Retries on a timer would otherwise fill the log.
func (n *Node) complain(subject, message string, args ...any) {
	n.mu.Lock()
	repeated := n.complaints[subject] == message
	n.complaints[subject] = message
	n.mu.Unlock()
	if !repeated {
		n.log.Warn(message, args...)
	}
}
