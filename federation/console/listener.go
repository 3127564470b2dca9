package console

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"

	"starcast/wire"
)

// eitherListener takes plain and TLS connections on one port, so that a health
// check needs no certificate while passwords get one.
type eitherListener struct {
	net.Listener
	config *tls.Config
}

func (l eitherListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &eitherConn{Conn: socket, config: l.config, in: socket, out: socket}, nil
}

// eitherConn finds out which kind it is at its first Read, which is under the
// server's deadline and before any other use.
type eitherConn struct {
	net.Conn
	config           *tls.Config
	begun, encrypted bool
	in               io.Reader
	out              io.Writer
}

func (c *eitherConn) Read(p []byte) (int, error) {
	if !c.begun {
		c.begun = true
		buffered := bufio.NewReader(c.Conn)
		if c.in, c.encrypted = buffered, wire.BeginsTLS(buffered); c.encrypted {
			secured := tls.Server(wire.BufferedConn{Conn: c.Conn, In: buffered}, c.config)
			c.in, c.out = secured, secured
		}
	}
	return c.in.Read(p)
}

func (c *eitherConn) Write(p []byte) (int, error) { return c.out.Write(p) }

// confidential reports whether a password may cross the connection.
func (c *eitherConn) confidential() bool { return c.encrypted || !wire.NeedsTLS(c.RemoteAddr()) }

type connKey struct{}

func connOf(r *http.Request) *eitherConn { return r.Context().Value(connKey{}).(*eitherConn) }
