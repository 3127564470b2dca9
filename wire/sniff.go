package wire

import (
	"bufio"
	"net"
)

// tlsHandshake is the first byte of a ClientHello.
const tlsHandshake = 0x16

// BeginsTLS waits for a connection's first byte, and reports whether it opens a
// TLS handshake. If there is none, the next read says why.
func BeginsTLS(in *bufio.Reader) bool {
	first, err := in.Peek(1)
	return err == nil && first[0] == tlsHandshake
}

// BufferedConn reads through the buffer that has already seen a ClientHello.
type BufferedConn struct {
	net.Conn
	In *bufio.Reader
}

func (b BufferedConn) Read(p []byte) (int, error) { return b.In.Read(p) }
