package session

import (
	"context"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// watchInterval bounds how long work goes on for a backend that has ended.
const watchInterval = 200 * time.Millisecond

// watch ends the client's connection when the companion hangs up. The socket
// is not read while the client is idle or the peers are working, so it is polled.
func (s *session) watch() (stop func(), err error) {
	socket, err := s.conn.Conn().(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(s.ctx)
	go func() {
		ticker := time.NewTicker(watchInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				if hungUp(socket) {
					s.client.Terminate(lost(nil))
					return
				}
			}
		}
	}()
	return stop, nil
}

func hungUp(socket syscall.RawConn) bool {
	events := []unix.PollFd{{Events: unix.POLLIN}}
	// Neither error means that the other end has gone: a socket closed at this end
	// is reported by whoever closed it, and an interrupted poll is repeated.
	_ = socket.Control(func(fd uintptr) {
		events[0].Fd = int32(fd)
		_, _ = unix.Poll(events, 0)
	})
	return events[0].Revents&unix.POLLHUP != 0
}
