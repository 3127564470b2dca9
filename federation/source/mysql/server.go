package mysql

import (
	"context"
	"database/sql/driver"
	"errors"
	"net"
	"strings"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"
	"golang.org/x/sync/semaphore"

	"starcast/federation/source/remote"
)

// sessionSQL undoes whatever an administrator may have set that would change the
// meaning of our SQL, cut a result short, or drop a connection that waits for a
// slow client. Limits on a statement's time stand.
var sessionSQL = []string{
	`SET NAMES utf8mb4, sql_mode = '', time_zone = '+00:00', autocommit = 1, completion_type = 0,
		sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_auto_is_null = 0, sql_quote_show_create = 1,
		net_write_timeout = 2000000, wait_timeout = 2000000, lock_wait_timeout = 2000000
		/*!80003 , information_schema_stats_expiry = 0 */
		/*M!100318 , system_versioning_asof = DEFAULT, in_predicate_conversion_threshold = 0,
			idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0 */`,
	"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
}

// server is the way to one database.
type server struct {
	*remote.Pool[*conn]
	config       *mysqldriver.Config
	stallTimeout time.Duration
	// spare admits one connection beyond the pool.
	spare *semaphore.Weighted
}

func newServer(url string, options Options) (*server, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	s := &server{config: config, stallTimeout: options.StallTimeout, spare: semaphore.NewWeighted(1)}
	s.Pool = remote.NewPool(options.MaxConnections, remote.Protocol[*conn]{
		Connect: s.connect, Reset: (*conn).rollBack, Broken: (*conn).broken, Close: (*conn).close,
	})
	return s, nil
}

func (s *server) address() string { return s.config.Addr + "/" + s.config.DBName }

func (s *server) connect(ctx context.Context) (*conn, error) {
	c, err := s.dial(ctx, sessionSQL)
	if err != nil {
		return nil, &linkError{cause: err, connecting: true}
	}
	c.socket.probe = s.probe
	return c, nil
}

// dial logs in and runs the setup statements, all within the connect timeout.
func (s *server) dial(ctx context.Context, setup []string) (*conn, error) {
	if s.Life.Err() != nil {
		return nil, remote.ErrClosed
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	c, config := &conn{server: s}, s.config.Clone()
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		link, err := remote.Dialer(config.Timeout).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		c.socket = newSocket(link, s.stallTimeout)
		return c.socket, nil
	}
	connector, err := mysqldriver.NewConnector(config)
	if err != nil {
		return nil, err
	}
	opened, err := connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	c.driver = opened.(driverConn)
	err = c.quickly(ctx, func() error {
		for _, sql := range setup {
			if err := c.send(sql, nil); err != nil {
				return err
			}
		}
		return c.send("SELECT CONNECTION_ID(), CONCAT_WS(' ', @@hostname, @@port, @@server_id), @@max_allowed_packet, @@version", func(row []driver.Value) error {
			c.id, c.instance, c.maxPacket = number(row[0]), text(row[1]), int(number(row[2]))
			c.mariaDB = strings.Contains(text(row[3]), "MariaDB")
			return nil
		})
	})
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// aside runs work on a connection beyond the pool.
func (s *server) aside(ctx context.Context, work func(*conn) error) error {
	if err := s.spare.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.spare.Release(1)
	c, err := s.dial(ctx, nil)
	if err != nil {
		return err
	}
	defer c.close()
	return c.quickly(ctx, func() error { return work(c) })
}

// probe returns nil if the server's silence may be honest work or a wait for a
// lock. A refusal is a sign of life too: the server may be full.
func (s *server) probe(ctx context.Context) error {
	err := s.aside(ctx, func(*conn) error { return nil })
	if _, answered := errors.AsType[*mysqldriver.MySQLError](err); err == nil || answered {
		return nil
	}
	return remote.ErrUnresponsive
}
