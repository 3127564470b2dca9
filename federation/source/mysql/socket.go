package mysql

import (
	"bufio"
	"context"
	"errors"
	"net"
	"os"
	"time"
)

// readSize replaces the driver's reads of 4 kB, which cost a system call for
// every hundred rows or so.
const readSize = 64 << 10

// socket is the network connection below the driver. Close may be called at any
// time; the rest belongs to the goroutine that uses the connection.
type socket struct {
	net.Conn
	buffered *bufio.Reader
	life     context.Context
	end      context.CancelFunc
	// probe, once set, is called after each silence of stallTimeout, and fails
	// the read if it returns an error.
	probe        func(context.Context) error
	stallTimeout time.Duration
	received     int64
	// failure is why a read failed, which the driver does not pass on.
	failure error
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func newSocket(link net.Conn, stallTimeout time.Duration) *socket {
	s := &socket{Conn: link, stallTimeout: stallTimeout}
	s.life, s.end = context.WithCancel(context.Background())
	s.buffered = bufio.NewReaderSize(readerFunc(s.receive), readSize)
	return s
}

func (s *socket) Read(p []byte) (int, error) { return s.buffered.Read(p) }

func (s *socket) receive(p []byte) (n int, err error) {
	for {
		if s.probe != nil {
			_ = s.SetReadDeadline(time.Now().Add(s.stallTimeout)) // the read reports a closed socket
		}
		if n, err = s.Conn.Read(p); errors.Is(err, os.ErrDeadlineExceeded) {
			if err = s.probe(s.life); err == nil {
				continue
			}
		}
		s.received, s.failure = s.received+int64(n), err
		return n, err
	}
}

func (s *socket) Close() error {
	s.end()
	return s.Conn.Close()
}
