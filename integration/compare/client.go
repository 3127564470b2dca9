package compare

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/testbed"
)

// Format is how a query is sent and its values come back.
type Format string

// The formats.
const (
	Text   Format = "text"   // by the simple protocol
	Binary Format = "binary" // by the extended protocol
)

// Formats lists the formats.
var Formats = []Format{Text, Binary}

// Answer is what a server said to a query: rows, or an error.
type Answer struct {
	Format  Format
	Columns []Column
	Rows    []Row
	Err     *pgconn.PgError
}

// Column describes a result column. The type goes by its name, because the OID
// of a user's type differs from server to server.
type Column struct {
	Name, Type string
	Typmod     int32
}

// Row holds values as they were sent. NULL is nil.
type Row [][]byte

// Client asks one server. It connects when it needs to, and so outlives a lost
// connection. It is not safe for concurrent use.
type Client struct {
	url       string
	conn      *pgconn.PgConn
	typeNames map[uint32]string
}

// NewClient returns a client that logs in with a URL. Call Close when done.
func NewClient(url string) *Client { return &Client{url: url} }

// Close closes the connection, if there is one.
func (c *Client) Close() {
	if c.conn != nil {
		_ = c.conn.Close(context.Background()) // nothing is pending on it
	}
}

// under calls work with the case's settings in force, and then resets them.
func (c *Client) under(ctx context.Context, setup []string, work func() error) (err error) {
	if c.conn == nil || c.conn.IsClosed() {
		if c.conn, err = pgconn.Connect(ctx, c.url); err != nil {
			return err
		}
		c.typeNames = map[uint32]string{}
	}
	if len(setup) == 0 {
		return work()
	}
	if err := c.conn.Exec(ctx, strings.Join(setup, ";")).Close(); err != nil {
		return fmt.Errorf("%q: %w", setup, err)
	}
	return errors.Join(work(), c.conn.Exec(ctx, "RESET ALL").Close())
}

// Ask runs a case. The server's refusal of the query is an Answer; the error
// is for anything else, such as a lost connection.
func (c *Client) Ask(ctx context.Context, query Case, format Format) (*Answer, error) {
	answer := &Answer{Format: format}
	return answer, c.under(ctx, query.Setup, func() error {
		fields, err := c.read(ctx, query.SQL, answer)
		if errors.As(err, &answer.Err) && !c.conn.IsClosed() {
			return nil
		}
		if err != nil {
			return err
		}
		return c.describe(ctx, fields, answer)
	})
}

func (c *Client) read(ctx context.Context, sql string, answer *Answer) (fields []pgconn.FieldDescription, err error) {
	collect := func(reader *pgconn.ResultReader) error {
		fields = append(fields, reader.FieldDescriptions()...)
		result := reader.Read()
		for _, row := range result.Rows {
			answer.Rows = append(answer.Rows, row)
		}
		return result.Err
	}
	if answer.Format == Binary {
		err = collect(c.conn.ExecParams(ctx, sql, nil, nil, nil, []int16{1}))
		return fields, err
	}
	results := c.conn.Exec(ctx, sql)
	if results.NextResult() {
		_ = collect(results.ResultReader()) // Close returns the same error
	}
	return fields, results.Close()
}

// firstServerOID is the lowest OID that is not the same on every server.
const firstServerOID = 10000

func (c *Client) describe(ctx context.Context, fields []pgconn.FieldDescription, answer *Answer) error {
	for i, field := range fields {
		name, known := c.typeNames[field.DataTypeOID]
		if !known {
			rows, err := testbed.Query(ctx, c.conn, fmt.Sprintf("SELECT pg_catalog.format_type(%d, NULL)", field.DataTypeOID))
			if err != nil {
				return fmt.Errorf("could not name type %d: %w", field.DataTypeOID, err)
			}
			name = strings.TrimSpace(testbed.Lines(rows))
			c.typeNames[field.DataTypeOID] = name
		}
		answer.Columns = append(answer.Columns, Column{field.Name, name, field.TypeModifier})
		if answer.Format == Binary && field.DataTypeOID >= firstServerOID && strings.HasSuffix(name, "[]") {
			clearElementOIDs(answer.Rows, i)
		}
	}
	return nil
}

// clearElementOIDs blanks the third word of binary arrays, the element's type.
func clearElementOIDs(rows []Row, column int) {
	for _, row := range rows {
		if len(row[column]) >= 12 {
			clear(row[column][8:12])
		}
	}
}

// Explain returns the text of EXPLAIN with the given options, such as ANALYZE.
func (c *Client) Explain(ctx context.Context, query Case, options string) (plan string, err error) {
	err = c.under(ctx, query.Setup, func() error {
		rows, err := testbed.Query(ctx, c.conn, "EXPLAIN ("+options+") "+query.SQL)
		plan = testbed.Lines(rows)
		return err
	})
	return plan, err
}
