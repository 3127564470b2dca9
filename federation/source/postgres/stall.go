package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/federation/source/remote"
)

var errStalled = errors.New("the server is not working on the statement, and its answer has not arrived")

// probe asks the server, over a new connection, why c has been silent. It
// returns nil if the silence may be honest work or a wait for a lock.
func (c *conn) probe(ctx context.Context) error {
	p := c.pool
	if p.probing.Acquire(ctx, 1) != nil {
		return nil
	}
	defer p.probing.Release(1)

	other, err := pgconn.ConnectConfig(ctx, p.config)
	if err != nil {
		if _, answered := errors.AsType[*pgconn.PgError](err); answered || ctx.Err() != nil {
			return nil // it may be full, or shutting down gently
		}
		return remote.ErrUnresponsive
	}
	ctx, cancel := context.WithTimeout(ctx, p.config.ConnectTimeout)
	defer cancel()
	defer other.Close(ctx)
	if c.backend == "" {
		return nil
	}
	// Behind a load balancer this may be another server, which cannot tell; and a
	// pooler may keep us waiting because all its connections are honestly busy.
	result := other.ExecParams(ctx, `SELECT `+startTimeSQL+` = $2 AND NOT EXISTS (
			SELECT FROM pg_catalog.pg_stat_activity WHERE pid = $1 AND wait_event_type IS DISTINCT FROM 'Client')`,
		[][]byte{[]byte(c.backend), []byte(c.started)}, nil, nil, nil).Read()
	if result.Err == nil && len(result.Rows) == 1 && len(result.Rows[0]) == 1 && string(result.Rows[0][0]) == "t" {
		return errStalled
	}
	return nil
}
