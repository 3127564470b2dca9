package testbed

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// AnyPort asks for a free port on loopback.
const AnyPort = "127.0.0.1:0"

// FreeAddress returns a port on loopback that was free a moment ago.
func FreeAddress() (string, error) {
	listener, err := net.Listen("tcp", AnyPort)
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// Addresses are the host:port pairs on which a peer listens.
type Addresses struct{ Listen, HTTP, Gossip, Flight string }

var (
	readyLine = regexp.MustCompile(`msg=ready .*\n`)
	attribute = regexp.MustCompile(`(\w+)=([^\s"]+)`)
)

// AwaitReady waits until a process of starcast serve accepts clients.
func (p *Process) AwaitReady(ctx context.Context) (Addresses, error) {
	line, err := p.AwaitLog(ctx, readyLine)
	if err != nil {
		return Addresses{}, err
	}
	values := map[string]string{}
	for _, match := range attribute.FindAllStringSubmatch(line[0], -1) {
		values[match[1]] = match[2]
	}
	return Addresses{values["listen"], values["http"], values["gossip"], values["flight"]}, nil
}

// URLAs returns the URL with which a user logs in. It turns TLS off.
func (a Addresses) URLAs(user, password string) string {
	u := url.URL{Scheme: "postgres", User: url.UserPassword(user, password), Host: a.Listen, Path: "/starcast", RawQuery: "sslmode=disable"}
	return u.String()
}

// Peer is one member of a Cluster. Its Process is the latest that it ran as.
type Peer struct {
	Name string
	Addresses
	*Process

	Cluster *Cluster
	Relay   *Relay // nil unless Config.Relayed
}

// URL logs in as the administrator.
func (p *Peer) URL() string { return p.URLAs(User, p.Cluster.Password) }

// Query runs a script on a connection of its own, as the function Query does.
func (p *Peer) Query(ctx context.Context, sql string) ([][]string, error) {
	return QueryAt(ctx, p.URL(), sql)
}

// Restart stops the peer if it is running and starts it on the same addresses.
// It returns once all the running peers see each other.
func (p *Peer) Restart(ctx context.Context) error {
	if err := p.Stop(); err != nil {
		return err
	}
	if err := p.start(ctx, p.Cluster.running()); err != nil {
		return err
	}
	return p.Cluster.AwaitMembers(ctx)
}

func (p *Peer) start(ctx context.Context, join []*Peer) error {
	c := p.Cluster
	args := []string{"serve", "--config", c.ConfigFile, "--listen", cmp.Or(p.Listen, AnyPort), "--http", cmp.Or(p.HTTP, AnyPort)}
	if len(c.Peers) > 1 {
		args = append(args, "--cluster-name", p.Name,
			"--cluster-gossip", cmp.Or(p.Gossip, AnyPort), "--cluster-flight", cmp.Or(p.Flight, AnyPort))
	}
	if p.Relay != nil {
		// The ready line gives the advertised address, so the real one is chosen here.
		address, err := FreeAddress()
		if err != nil {
			return err
		}
		p.Relay.SetTarget(address)
		args = append(args, "--cluster-flight", address, "--cluster-advertise-flight", p.Relay.Address())
	}
	if len(join) > 0 {
		var addresses []string
		for _, other := range join {
			addresses = append(addresses, other.Gossip)
		}
		args = append(args, "--cluster-join", strings.Join(addresses, ","))
	}
	process, err := StartProcess(c.binary, args, slices.Concat([]string{"PEER=" + p.Name, "TMPDIR=" + c.TempDir}, c.env))
	if err != nil {
		return err
	}
	p.Process = process
	p.Addresses, err = process.AwaitReady(ctx)
	if err != nil {
		process.Kill()
	}
	return err
}
