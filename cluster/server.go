package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"runtime/debug"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"starcast/internal/sqlerr"
)

const (
	// streamWindow is how far a handler may run ahead of its caller: enough to
	// keep a fast network busy, and so the most that a call buffers.
	streamWindow     = 8 << 20
	connectionWindow = 64 << 20
	bufferSize       = 256 << 10
	// pingMethod is answered by the node itself, with no message.
	pingMethod = ""
)

// Handler answers one call with any number of messages. Its context ends when
// the caller gives up or is lost.
//
// Messages are not copied: once passed to send, a message must never change.
// send is safe for concurrent use until the handler returns, and blocks while
// the caller is behind.
type Handler func(ctx context.Context, request []byte, send func(message []byte) error) error

// Handle names the handler of a method.
func (n *Node) Handle(method string, handler Handler) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.handlers[method] = handler
}

// run runs a method's handler, for this peer or another.
func (n *Node) run(ctx context.Context, method string, request []byte, send func([]byte) error) (err error) {
	n.mu.RLock()
	handler := n.handlers[method]
	n.mu.RUnlock()
	if handler == nil {
		return unreachable(n.name, fmt.Errorf("it is not ready for %q", method))
	}
	var sending sync.Mutex
	var sendErr error // the first, after which nothing more is sent
	defer func() {
		if p := recover(); p != nil {
			n.log.Error("a handler panicked", "method", method, "panic", p, "stack", string(debug.Stack()))
			err = sqlerr.New(sqlerr.InternalError, "internal error on peer %q: %v", n.name, p)
		}
		sending.Lock()
		defer sending.Unlock()
		if sendErr != nil {
			err = sendErr
		}
		sendErr = errors.New("the call is over")
	}()
	return handler(ctx, request, func(message []byte) error {
		sending.Lock()
		defer sending.Unlock()
		if sendErr == nil {
			sendErr = send(message)
		}
		return sendErr
	})
}

func (n *Node) serveFlight(ctx context.Context, address string) (netip.AddrPort, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", complete(address, 0))
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("could not listen for Flight: %w", err)
	}
	n.server = grpc.NewServer(
		grpc.Creds(credentials.NewTLS(n.keys.tls)),
		grpc.ForceServerCodecV2(bodyCodec{}),
		grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow),
		grpc.ReadBufferSize(bufferSize), grpc.WriteBufferSize(bufferSize),
		grpc.ConnectionTimeout(pingTimeout),
		// This ends the handlers of a caller that is frozen or cut off.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 2 * pingInterval, Timeout: pingTimeout}),
		grpc.WaitForHandlers(true),
	)
	flight.RegisterFlightServiceServer(n.server, service{n: n})
	n.tasks.Go(func() {
		if err := n.server.Serve(listener); err != nil && n.ctx.Err() == nil {
			n.log.Error("the Flight listener failed", "error", err)
		}
	})
	return listener.Addr().(*net.TCPAddr).AddrPort(), nil
}

// service makes each call a DoExchange. The caller sends one FlightData, whose
// descriptor's path is the peer, the dialect, the method and the caller, and whose
// body is the request. Each reply has a message as its body, or a failure as its
// application metadata.
type service struct {
	flight.UnimplementedFlightServiceServer
	n *Node
}

func (s service) DoExchange(stream flight.FlightService_DoExchangeServer) error {
	n, ctx := s.n, stream.Context()
	call, err := stream.Recv()
	if err != nil {
		return err
	}
	n.received.Add(int64(len(call.DataBody)))
	switch path := call.GetFlightDescriptor().GetPath(); {
	case len(path) != 4 || path[0] != n.name || !n.serves(path[3], path[1]):
		return errors.New("another peer, release or configuration now has its address")
	case path[2] != pingMethod:
		err = n.run(ctx, path[2], call.DataBody, func(message []byte) error {
			n.sent.Add(int64(len(message)))
			return stream.Send(&flight.FlightData{DataBody: message})
		})
	}
	if err == nil {
		return nil
	}
	if n.ctx.Err() != nil {
		// The handler failed for that reason, whatever it says.
		return errors.New("it is shutting down")
	}
	return stream.Send(&flight.FlightData{AppMetadata: encodeFailure(err)})
}
