package testbed

import (
	"net"
	"sync"
)

// Fault is what a Relay does to the bytes that pass through it.
type Fault int

// The faults of a connection.
const (
	NoFault  Fault = iota
	Stall          // nothing passes, and nothing is closed
	Truncate       // half of the server's next bytes pass, and then it hangs up
	Babble         // the server's next bytes are replaced by ones of no protocol
)

// Relay passes TCP connections from one port to another, and breaks
// them on demand.
type Relay struct {
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	target  string
	fault   Fault
	links   map[*link]bool
}

// link is one connection through a Relay.
type link struct {
	client, server net.Conn
	closed         bool // guarded by Relay.mu
}

// StartRelay returns a relay from one host:port to another, which the caller must Close.
func StartRelay(address, target string) (*Relay, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	r := &Relay{listener: listener, target: target, links: map[*link]bool{}}
	r.changed = sync.NewCond(&r.mu)
	r.running.Go(r.accept)
	return r, nil
}

// Address returns the host:port to connect to.
func (r *Relay) Address() string { return r.listener.Addr().String() }

// SetTarget changes where new connections go.
func (r *Relay) SetTarget(target string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.target = target
}

// Set applies a fault to all connections, old and new, until it is called again.
func (r *Relay) Set(fault Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = fault
	r.changed.Broadcast()
}

// Cut closes the connections that are open now.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for l := range r.links {
		r.drop(l)
	}
}

// Close ends the relay and its connections.
func (r *Relay) Close() {
	_ = r.listener.Close()
	r.SetTarget("")
	r.Cut()
	r.running.Wait()
}

// drop needs r.mu.
func (r *Relay) drop(l *link) {
	l.closed = true
	_, _ = l.client.Close(), l.server.Close()
	delete(r.links, l)
	r.changed.Broadcast()
}

func (r *Relay) accept() {
	for {
		client, err := r.listener.Accept()
		if err != nil {
			return
		}
		r.mu.Lock()
		if server, err := net.Dial("tcp", r.target); err != nil {
			_ = client.Close()
		} else {
			l := &link{client: client, server: server}
			r.links[l] = true
			r.running.Go(func() { r.pass(l, client, server) })
			r.running.Go(func() { r.pass(l, server, client) })
		}
		r.mu.Unlock()
	}
}

func (r *Relay) pass(l *link, from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for open := true; open; {
		n, err := from.Read(buffer)
		open = err == nil
		switch fault := r.await(l); {
		case from == l.client:
		case fault == Truncate:
			n, open = n/2, false
		case fault == Babble:
			n, open = copy(buffer, "HTTP/1.1 502 Bad Gateway\r\n\r\n"), false
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			break
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop(l)
}

// await waits out a stall, and returns the fault that follows it.
func (r *Relay) await(l *link) Fault {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.fault == Stall && !l.closed {
		r.changed.Wait()
	}
	return r.fault
}
