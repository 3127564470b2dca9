package companion

import (
	"context"
	"maps"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"

	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// patience bounds the wait for the server to obey a cancel or to tidy up.
const patience = 5 * time.Second

// Conn is a connection to the companion, for one goroutine at a time. When the
// context of a call ends, the statement is cancelled and the connection lives on.
type Conn struct {
	*pgconn.PgConn
	// OnNotice, if set, hears what arrives during PgConn's methods. It does not
	// hear what the caller reads from Frontend itself.
	OnNotice func(*pgconn.Notice)

	in   *instance
	role string
	// lent are the slots that hold rows, and spare the others, oldest first.
	lent, spare []*slot
	// answer is the path of the file that Answer last wrote.
	answer string
	// settings are those last applied to a worker.
	settings sqltype.Settings
}

// Connect opens a connection as a configured user, whom the caller has
// authenticated. The parameters are those of the client's startup message; its
// user, database and protocol extensions are ignored.
func (c *Companion) Connect(ctx context.Context, user string, parameters map[string]string) (*Conn, error) {
	in, err := c.live(ctx)
	if err != nil {
		return nil, err
	}
	if _, ok := in.mirror.published.Load().users[user]; !ok {
		return nil, sqlerr.New(sqlerr.InvalidAuthorization, "role %q does not exist", user)
	}
	parameters = maps.Clone(parameters)
	maps.DeleteFunc(parameters, func(name, value string) bool {
		// A NUL would end the string early and let the rest name another user.
		return name == "user" || name == "database" || name == "replication" || name == "" ||
			strings.HasPrefix(name, "_pq_.") || strings.ContainsRune(name+value, 0)
	})
	return in.dial(ctx, user, Database, parameters)
}

func (in *instance) dial(ctx context.Context, role, database string, parameters map[string]string) (*Conn, error) {
	// The URL spells out whatever PG* variables, meant for upstreams, could change.
	config, err := pgconn.ParseConfig(in.server.URL(database) +
		"&target_session_attrs=any&channel_binding=disable&sslnegotiation=postgres&min_protocol_version=3.0&max_protocol_version=3.0&require_auth=none")
	if err != nil {
		return nil, err
	}
	conn := &Conn{in: in, role: role}
	config.User, config.RuntimeParams = role, parameters
	config.DialFunc = new(net.Dialer).DialContext
	config.BuildContextWatcherHandler = func(pg *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: pg, DeadlineDelay: patience}
	}
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) {
		if conn.OnNotice != nil {
			conn.OnNotice(n)
		}
	}
	if conn.PgConn, err = pgconn.ConnectConfig(ctx, config); err != nil {
		return nil, err
	}
	return conn, nil
}

// Generation identifies the server that c reaches. OIDs of objects that are not
// built in mean nothing in another generation.
func (c *Conn) Generation() uint64 { return c.in.generation }

// PublicPID is what pg_backend_pid() returns on c.
func (c *Conn) PublicPID() uint32 { return c.PID() + c.in.pidOffset }

// Close ends the connection and drops what was handed over to it.
func (c *Conn) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_ = c.PgConn.Close(ctx) // the socket is closed whatever happens
	c.recycle()
	c.dropAnswer()
	c.dropSpare(ctx, 0)
}

// Query runs a SELECT whose columns are the built-in carriers of types, in the
// unnamed statement and portal. If emit fails, the rest of the rows are read
// and dropped, so that the client's transaction survives.
func (c *Conn) Query(ctx context.Context, sql string, types []sqltype.Type, emit func(*vector.Batch) error) error {
	return c.query(ctx, sql, arguments{}, types, emit)
}

// arguments are a statement's parameters, in binary format.
type arguments struct {
	values [][]byte
	oids   []uint32
}

var allBinary = []int16{codec.BinaryFormat}

func (c *Conn) query(ctx context.Context, sql string, args arguments, types []sqltype.Type, emit func(*vector.Batch) error) error {
	if err := c.checkEncoding(); err != nil {
		return err
	}
	var formats []int16
	if len(args.values) > 0 {
		formats = allBinary
	}
	result := c.ExecParams(ctx, sql, args.values, args.oids, formats, allBinary)
	decoder := codec.NewRowDecoder(types, emit)
	var err error
	for err == nil && result.NextRow() {
		if decoder.Rows() == 0 {
			err = checkColumns(result.FieldDescriptions(), types)
		}
		if err == nil {
			err = decoder.Row(result.Values())
		}
	}
	if _, closeErr := result.Close(); err == nil && closeErr != nil {
		err = closeErr
	}
	if err != nil {
		return err
	}
	return decoder.Flush()
}

// checkColumns keeps the bytes of one type from being read as another's.
func checkColumns(fields []pgconn.FieldDescription, types []sqltype.Type) error {
	if len(fields) != len(types) {
		return sqlerr.New(sqlerr.InternalError, "the companion returned %d columns, not %d", len(fields), len(types))
	}
	for i, t := range types {
		if got := sqltype.Of(fields[i].DataTypeOID); got.OID != t.OID && t.User == nil && (!got.IsText() || !t.IsText()) {
			return sqlerr.New(sqlerr.InternalError, "the companion returned type %d for column %d, not %d", got.OID, i+1, t.OID)
		}
	}
	return nil
}

// checkEncoding refuses a connection on which PostgreSQL would convert text in
// binary format, as it does even for files.
func (c *Conn) checkEncoding() error {
	if encoding := c.ParameterStatus("client_encoding"); encoding != "UTF8" && encoding != "SQL_ASCII" {
		return sqlerr.New(sqlerr.FeatureNotSupported, "this query is not supported with client encoding %q", encoding).
			WithHint("Set client_encoding to UTF8.")
	}
	return nil
}

func (c *Conn) exec(ctx context.Context, script string) error { return c.Exec(ctx, script).Close() }

// oids runs a query whose values are all OIDs, and returns them row by row.
func (c *Conn) oids(ctx context.Context, sql string) ([]uint32, error) {
	result := c.ExecParams(ctx, sql, nil, nil, nil, nil).Read()
	var oids []uint32
	for _, row := range result.Rows {
		for _, value := range row {
			oid, err := strconv.ParseUint(string(value), 10, 32)
			if err != nil {
				return nil, err
			}
			oids = append(oids, uint32(oid))
		}
	}
	return oids, result.Err
}
