package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
)

// While calls wait on a peer it is pinged, because gossip can go on when only
// the Flight connection is cut, and gRPC's clients ping at most every 10 s.
const (
	pingInterval = time.Second
	pingTimeout  = 6 * time.Second
)

// Call runs a method on a peer, and passes each message of the answer to
// receive, one at a time. An error from receive ends the call and is returned
// as it is; a handler's error arrives as a *sqlerr.Error. If the peer dies,
// freezes or is cut off, Call fails within ten seconds with an UnreachableError.
//
// The request and the messages are not copied. Either side may keep them, and
// neither may change them. A call to this peer is a plain function call.
func (n *Node) Call(ctx context.Context, peer, method string, request []byte, receive func(message []byte) error) error {
	if peer == n.name {
		return n.run(ctx, method, request, receive)
	}
	l, err := n.link(peer)
	if err != nil {
		return unreachable(peer, err)
	}
	l.calls.Add(1)
	defer l.calls.Add(-1)
	return l.exchange(ctx, method, request, receive)
}

// link is the connection to one peer. It is never repaired: a failure ends it
// with all its calls, and the next call makes another without any back-off.
type link struct {
	n     *Node
	peer  string
	conn  *grpc.ClientConn
	ctx   context.Context // its cause says why the link ended
	end   context.CancelCauseFunc
	calls atomic.Int32
}

func (n *Node) link(peer string) (*link, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return nil, errors.New("this peer is shutting down")
	}
	if l := n.links[peer]; l != nil && l.ctx.Err() == nil {
		return l, nil
	}
	m, ok := n.members[peer]
	if !ok {
		return nil, errNotMember
	}
	conn, err := grpc.NewClient("passthrough:///"+m.Flight,
		grpc.WithTransportCredentials(credentials.NewTLS(n.keys.tls)),
		grpc.WithNoProxy(), grpc.WithDisableRetry(),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(bodyCodec{}), grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithStaticStreamWindowSize(streamWindow), grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithReadBufferSize(bufferSize), grpc.WithWriteBufferSize(bufferSize),
	)
	if err != nil {
		return nil, err
	}
	l := &link{n: n, peer: peer, conn: conn}
	l.ctx, l.end = context.WithCancelCause(n.ctx)
	n.links[peer] = l
	n.tasks.Go(l.watch)
	return l, nil
}

// dropLink needs n.mu.
func (n *Node) dropLink(peer string, reason error) {
	if l := n.links[peer]; l != nil {
		l.end(reason)
		delete(n.links, peer)
	}
}

// watch pings the peer, and closes the connection when the link ends.
func (l *link) watch() {
	defer l.conn.Close()
	for tick := time.Tick(pingInterval); ; {
		select {
		case <-l.ctx.Done():
			return
		case <-tick:
		}
		if l.calls.Load() > 0 && errors.Is(l.ping(), context.DeadlineExceeded) {
			l.n.tasks.Go(func() { l.n.awaitAnswer(l.peer) })
			return
		}
	}
}

// ping ends the link unless the peer answers in time.
func (l *link) ping() error {
	ctx, cancel := context.WithTimeout(l.ctx, pingTimeout)
	defer cancel()
	err := l.exchange(ctx, pingMethod, nil, func([]byte) error { return nil })
	if err != nil {
		l.end(fmt.Errorf("it did not answer for %s", pingTimeout))
	}
	return err
}

// Silent returns the members that have stopped answering calls, though gossip
// may still reach them. A call to one would most likely wait in vain.
func (n *Node) Silent() []string {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return slices.Collect(maps.Keys(n.silent))
}

// awaitAnswer counts a peer as silent for as long as pings time out.
func (n *Node) awaitAnswer(peer string) {
	n.mu.Lock()
	known := n.silent[peer]
	n.silent[peer] = true
	n.mu.Unlock()
	if known {
		return
	}
	n.log.Warn("a peer does not answer on its Flight port, and gets no work until it does", "peer", peer)
	for {
		if l, err := n.link(peer); err != nil || !errors.Is(l.ping(), context.DeadlineExceeded) {
			break
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.silent, peer)
}

func (l *link) exchange(ctx context.Context, method string, request []byte, receive func([]byte) error) error {
	// The stream has no deadline of its own, which the other peer could reach
	// a moment before ctx does, and so make a timeout look like a lost peer.
	streamCtx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	stream, err := flight.NewFlightServiceClient(l.conn).DoExchange(streamCtx)
	if err != nil {
		return l.broken(ctx, err)
	}
	descriptor := &flight.FlightDescriptor{Type: flight.FlightDescriptor_PATH, Path: []string{l.peer, l.n.dialect(), method, l.n.name}}
	// Whatever makes Send fail, Recv reports it.
	_ = stream.Send(&flight.FlightData{FlightDescriptor: descriptor, DataBody: request})
	l.n.sent.Add(int64(len(request)))
	for {
		reply, err := stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return l.broken(ctx, err)
		case len(reply.AppMetadata) > 0:
			return decodeFailure(reply.AppMetadata)
		}
		l.n.received.Add(int64(len(reply.DataBody)))
		if err := receive(reply.DataBody); err != nil {
			return err
		}
	}
}

// broken explains a failure of gRPC: the caller gave up, or the link is lost.
func (l *link) broken(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	l.end(errors.New(status.Convert(err).Message()))
	return unreachable(l.peer, context.Cause(l.ctx))
}
