package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
	"go.uber.org/goleak"

	"starcast/internal/sqlerr"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const secret = "a secret of the tests"

func start(t *testing.T, options Options, seeds ...*Node) *Node {
	t.Helper()
	if options.Secret == "" {
		options.Secret = secret
	}
	for _, seed := range seeds {
		options.Join = append(options.Join, self(seed).Gossip)
	}
	n, err := Join(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Close)
	return n
}

func self(n *Node) Member {
	m, _ := n.Member(n.name)
	return m
}

func await(t *testing.T, n *Node, holds func([]Member) bool) {
	t.Helper()
	for timeout := time.After(time.Minute); ; {
		changed := n.Changed()
		if holds(n.Members()) {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			t.Fatalf("%s still sees %v", n.name, n.Members())
		}
	}
}

func awaitCount(t *testing.T, count int, nodes ...*Node) {
	t.Helper()
	for _, n := range nodes {
		await(t, n, func(members []Member) bool { return len(members) == count })
	}
}

func pair(t *testing.T) (a, b *Node) {
	a = start(t, Options{Name: "a"})
	b = start(t, Options{Name: "b"}, a)
	awaitCount(t, 2, a, b)
	return a, b
}

func discard([]byte) error { return nil }

// hang sends one message, and then waits to be cancelled.
func hang(ended chan<- struct{}) Handler {
	return func(ctx context.Context, _ []byte, send func([]byte) error) error {
		defer close(ended)
		_ = send(nil)
		<-ctx.Done()
		return ctx.Err()
	}
}

func wantUnreachable(t *testing.T, err error, peer string) {
	t.Helper()
	if u, ok := errors.AsType[*UnreachableError](err); !ok || u.Peer != peer || !sqlerr.Is(err, sqlerr.ConnectionFailure) {
		t.Fatalf("got %v, want peer %q to be unreachable", err, peer)
	}
}

func TestSinglePeerOpensNoSocket(t *testing.T) {
	n, err := Join(t.Context(), Options{Name: "a", Starting: true})
	if err != nil {
		t.Fatal(err)
	}
	defer n.Leave()
	n.SetState(Alive)
	if n.gossip != nil || n.server != nil || self(n).State != Alive || n.Owner("shard", "b") != "a" {
		t.Errorf("members: %v", n.Members())
	}
	wantUnreachable(t, n.Call(t.Context(), "b", "echo", nil, discard), "b")
}

func TestTwentyPeersConverge(t *testing.T) {
	t.Parallel()
	nodes := []*Node{start(t, Options{Name: "peer-0"})}
	for i := 1; i < 20; i++ {
		nodes = append(nodes, start(t, Options{Name: fmt.Sprint("peer-", i)}, nodes[i/2]))
	}
	awaitCount(t, 20, nodes...)
	for _, m := range nodes[19].Members() {
		if !strings.HasPrefix(m.Gossip, "127.0.0.1:") || !strings.HasPrefix(m.Flight, "127.0.0.1:") {
			t.Errorf("not on loopback: %v", m)
		}
	}

	// The first five, through which the others joined, fail or leave.
	for i, n := range nodes[:5] {
		go []func(){n.Close, n.Leave}[i%2]()
	}
	nodes = nodes[5:]
	shards := make([]Shard, 40)
	for i := range shards {
		shards[i].Key = fmt.Sprint("sales/", i)
	}
	var names []string
	for _, n := range nodes {
		names = append(names, n.name)
	}
	owners := assign(shards, slices.Sorted(slices.Values(names)))
	for _, n := range nodes {
		await(t, n, func([]Member) bool { return slices.Equal(n.Owners(shards), owners) })
	}
}

func TestCallsAreAlikeOnAnyPeer(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	want := &sqlerr.Error{Code: "22012", Message: "m", Detail: "d", Hint: "h", Position: 3, Table: "t", Line: 9}
	for _, n := range []*Node{a, b} {
		n.Handle("echo", func(_ context.Context, request []byte, send func([]byte) error) error {
			return errors.Join(send(request), send(nil), send(request[:1]))
		})
		n.Handle("fail", func(context.Context, []byte, func([]byte) error) error { return fmt.Errorf("wrapped: %w", want) })
		n.Handle("panic", func(context.Context, []byte, func([]byte) error) error { panic("oops") })
		n.Handle("relay", func(ctx context.Context, _ []byte, send func([]byte) error) error {
			return n.Call(ctx, "c", "echo", nil, send)
		})
		ended := make(chan struct{})
		n.Handle("hang", hang(ended))

		large := bytes.Repeat([]byte("0123456789"), 1<<20)
		var got [][]byte
		err := a.Call(t.Context(), n.name, "echo", large, func(m []byte) error { got = append(got, m); return nil })
		if err != nil || !slices.EqualFunc(got, [][]byte{large, nil, large[:1]}, bytes.Equal) {
			t.Errorf("%s: echo gave %d messages and %v", n.name, len(got), err)
		}
		if err := a.Call(t.Context(), n.name, "echo", []byte("x"), func([]byte) error { return io.ErrShortWrite }); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("%s: the receiver's error became %v", n.name, err)
		}
		if err := a.Call(t.Context(), n.name, "fail", nil, discard); !reflect.DeepEqual(sqlerr.From(err), want) {
			t.Errorf("%s: the handler's error became %#v", n.name, err)
		}
		if err := a.Call(t.Context(), n.name, "panic", nil, discard); !sqlerr.Is(err, sqlerr.InternalError) {
			t.Errorf("%s: a panic became %v", n.name, err)
		}
		wantUnreachable(t, a.Call(t.Context(), n.name, "relay", nil, discard), "c")
		wantUnreachable(t, a.Call(t.Context(), n.name, "unknown", nil, discard), n.name)

		ctx, cancel := context.WithCancel(t.Context())
		if err := a.Call(ctx, n.name, "hang", nil, func([]byte) error { cancel(); return nil }); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: a cancelled call gave %v", n.name, err)
		}
		<-ended
	}
	if sent, received := a.Traffic(); sent < 10<<20 || received < 10<<20 {
		t.Errorf("counted %d bytes sent and %d received", sent, received)
	}
}

func TestSendSmallAndLarge(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	got := make(chan []byte, 1)
	b.Subscribe("topic", func(message []byte) { got <- message })
	for _, size := range []int{0, maxDatagram - len("topic\x00"), 1 << 20} {
		want := bytes.Repeat([]byte{0}, size)
		if err := a.Send("b", "topic", want); err != nil || !bytes.Equal(<-got, want) {
			t.Errorf("%d bytes did not arrive: %v", size, err)
		}
	}
}

func TestKilledPeerIsNoticedAndMayReturn(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	b.Handle("hang", hang(make(chan struct{})))
	wantUnreachable(t, a.Call(t.Context(), "b", "hang", nil, func([]byte) error { b.Close(); return nil }), "b")

	// It returns at another address while its name still seems taken.
	b = start(t, Options{Name: "b", Metadata: map[string]string{"life": "2"}}, a)
	b.Handle("nothing", func(context.Context, []byte, func([]byte) error) error { return nil })
	await(t, a, func(members []Member) bool { return len(members) == 2 && members[1].Metadata["life"] == "2" })
	if err := a.Call(t.Context(), "b", "nothing", nil, discard); err != nil {
		t.Error(err)
	}
}

func TestLostPeerIsJoinedAgain(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	address := self(b).Gossip
	b.Close()
	awaitCount(t, 1, a)
	// Neither has the other as a seed, as on two sides of a partition.
	awaitCount(t, 2, a, start(t, Options{Name: "b", Gossip: address}))
}

func TestDrainAndLeave(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	if owner := a.Owner("shard", "b"); owner != "b" {
		t.Errorf("the preferred peer is alive, but %s is the owner", owner)
	}
	b.SetState(Draining)
	await(t, a, func(members []Member) bool { return members[1].State == Draining })
	if owner := a.Owner("shard", "b"); owner != "a" {
		t.Errorf("the preferred peer is draining, but %s is the owner", owner)
	}
	b.Leave()
	awaitCount(t, 1, a)
}

// cutter forwards one connection until it is cut, and then swallows the bytes.
type cutter struct {
	io.Writer
	cut *atomic.Bool
}

func (c cutter) Write(p []byte) (int, error) {
	if c.cut.Load() {
		return len(p), nil
	}
	return c.Writer.Write(p)
}

func TestCutConnectionFailsBothEnds(t *testing.T) {
	t.Parallel()
	listen := func() net.Listener {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		return l
	}
	proxy, reserved := listen(), listen()
	defer proxy.Close()
	reserved.Close()
	a := start(t, Options{Name: "a"})
	b := start(t, Options{Name: "b", Flight: reserved.Addr().String(), AdvertiseFlight: proxy.Addr().String()}, a)
	awaitCount(t, 2, a, b)

	var cut atomic.Bool
	go func() {
		in, err := proxy.Accept()
		if err != nil {
			return
		}
		defer in.Close()
		out, err := net.Dial("tcp", reserved.Addr().String())
		if err != nil {
			return
		}
		defer out.Close()
		go func() { _, _ = io.Copy(cutter{out, &cut}, in) }()
		_, _ = io.Copy(cutter{in, &cut}, out)
		<-t.Context().Done()
	}()
	ended := make(chan struct{})
	b.Handle("hang", hang(ended))
	wantUnreachable(t, a.Call(t.Context(), "b", "hang", nil, func([]byte) error { cut.Store(true); return nil }), "b")
	<-ended
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func TestStrangersAreRefused(t *testing.T) {
	t.Parallel()
	a := start(t, Options{Name: "a"})
	a.Handle("private", func(context.Context, []byte, func([]byte) error) error {
		t.Error("a stranger's call ran")
		return nil
	})
	for reason, options := range map[string]Options{
		"has the same secret":       {Name: "b", Secret: "some other secret"},
		"its configuration differs": {Name: "c", Fingerprint: "other"},
	} {
		var log logBuffer
		options.Logger = slog.New(slog.NewTextHandler(&log, nil))
		n := start(t, options, a)
		if len(n.Members()) != 1 || len(a.Members()) != 1 || !strings.Contains(log.String(), reason) {
			t.Errorf("%s sees %v, a sees %v, and the log has %q", n.name, n.Members(), a.Members(), log.String())
		}
		// Knowing the Flight address is no help.
		n.mu.Lock()
		n.members["a"] = self(a)
		n.mu.Unlock()
		wantUnreachable(t, n.Call(t.Context(), "a", "private", nil, discard), "a")
	}
}

func TestAnotherProtocolIsRefused(t *testing.T) {
	t.Parallel()
	var log logBuffer
	a, b := start(t, Options{Name: "a", Logger: slog.New(slog.NewTextHandler(&log, nil))}), start(t, Options{Name: "b"})
	later := card{Protocol: protocolVersion + 1, State: Alive}
	if err := a.admit(&memberlist.Node{Name: "b", Meta: later.encode()}); err == nil || !strings.Contains(log.String(), "run one release on all peers") {
		t.Errorf("got %v, and the log has %q", err, log.String())
	}
	if err := a.admit(b.gossip.LocalNode()); err != nil {
		t.Errorf("a peer of this release was refused: %v", err)
	}
}

func TestAddressIsNeverGuessed(t *testing.T) {
	_, _, err := gossipAddresses(t.Context(), Options{Gossip: "0.0.0.0:7946"})
	if err == nil || !strings.Contains(err.Error(), "advertise_gossip") {
		t.Errorf("got %v", err)
	}
	_, advertised, err := gossipAddresses(t.Context(), Options{Gossip: "0.0.0.0:7946", AdvertiseGossip: "127.0.0.2"})
	if err != nil || advertised.String() != "127.0.0.2:7946" {
		t.Errorf("got %v, %v", advertised, err)
	}
}

func TestShardsSpreadEvenlyAndFewMove(t *testing.T) {
	peers := []string{"a", "b", "c", "d", "e"}
	var moved, total int
	for count := 1; count <= 40; count++ {
		shards := make([]Shard, count)
		for i := range shards {
			shards[i].Key = fmt.Sprint("source", count, "/", i)
		}
		before, after := assign(shards, peers), assign(shards, peers[1:])
		load := map[string]int{}
		for i, owner := range before {
			if load[owner]++; owner != "a" && owner != after[i] {
				moved++
			}
		}
		total += count
		for _, peer := range peers {
			if extra := load[peer] - count/len(peers); extra < 0 || extra > 1 {
				t.Errorf("%d shards have loads %v", count, load)
			}
		}
	}
	if moved > total/8 {
		t.Errorf("%d of %d shards moved between peers that stayed", moved, total)
	}
}
