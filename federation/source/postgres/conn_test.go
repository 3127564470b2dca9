package postgres

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/pgtest"
)

// slowLogin is late to return from writing anything but a query, as on a busy machine.
type slowLogin struct{ net.Conn }

func (c slowLogin) Write(message []byte) (int, error) {
	if message[0] != 'Q' {
		defer time.Sleep(100 * time.Millisecond)
	}
	return c.Conn.Write(message)
}

func TestSlowLoginLosesNoAnswer(t *testing.T) {
	config, err := pgconn.ParseConfig(pgtest.Shared(t).URL("postgres"))
	if err != nil {
		t.Fatal(err)
	}
	p := newPool(config, Options{MaxConnections: 1, ConnectTimeout: time.Minute, StallTimeout: time.Minute})
	defer p.Close()
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		return slowLogin{socket}, err
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	c, err := p.connect(ctx)
	if err != nil {
		t.Fatal(err)
	}
	c.close()
}
