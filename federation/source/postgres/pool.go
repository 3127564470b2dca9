package postgres

import (
	"context"
	"net"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/semaphore"

	"starcast/federation/source/remote"
)

// pool holds the connections to one server.
type pool struct {
	*remote.Pool[*conn]
	config       *pgconn.Config
	stallTimeout time.Duration
	// probing admits one stall probe at a time.
	probing *semaphore.Weighted
}

func newPool(config *pgconn.Config, options Options) *pool {
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = options.ConnectTimeout
	}
	config.DialFunc = remote.Dialer(config.ConnectTimeout).DialContext
	// These decide how a script is parsed, so the script cannot set them. They
	// beat a role's defaults, and poolers carry them from server to server.
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.RuntimeParams["standard_conforming_strings"] = "on"
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "starcast"
	}
	p := &pool{config: config, stallTimeout: options.StallTimeout, probing: semaphore.NewWeighted(1)}
	p.Pool = remote.NewPool(options.MaxConnections, remote.Protocol[*conn]{
		Connect: p.connect, Reset: (*conn).rollBack, Broken: func(c *conn) bool { return c.broken }, Close: (*conn).close,
	})
	return p
}

func address(config *pgconn.Config) string {
	return net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))) + "/" + config.Database
}

func (c *conn) release() { c.pool.Release(c) }

func (c *conn) rollBack() {
	if c.inTransaction {
		ctx, cancel := context.WithTimeout(c.pool.Life, c.pool.config.ConnectTimeout)
		defer cancel()
		c.broken = c.runOrHangUp(ctx, statements("ROLLBACK")) != nil
	}
}
