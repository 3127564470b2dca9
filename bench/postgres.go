package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"

	"starcast/internal/testbed"
)

// wireClient speaks PostgreSQL's protocol.
type wireClient struct{ conn *pgconn.PgConn }

// dial connects and runs a script of settings. A query whose context ends is
// cancelled on the server, so that it takes no time from the next.
func dial(ctx context.Context, url, settings string) (*wireClient, error) {
	config, err := pgconn.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: cancelPatience}
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	c := &wireClient{conn}
	if _, err := c.query(ctx, settings); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func dialer(url, settings string) func(context.Context) (client, error) {
	return func(ctx context.Context) (client, error) { return dial(ctx, url, settings) }
}

func (c *wireClient) query(ctx context.Context, sql string) ([][]string, error) {
	return testbed.Query(ctx, c.conn, sql)
}

func (c *wireClient) close() { _ = c.conn.Close(context.Background()) }

func openPostgres(_ context.Context, b *bed) (*instance, error) {
	return &instance{connect: dialer(b.site.Oracle.URL(), "")}, nil
}

// openFDW makes the shards' tables foreign children of tables on the dimension
// server. The dimensions are local there, which is postgres_fdw's best case.
func openFDW(ctx context.Context, b *bed) (*instance, error) {
	const settings = "SET search_path = fdw, public;"
	script := `DROP EXTENSION IF EXISTS postgres_fdw CASCADE; DROP SCHEMA IF EXISTS fdw CASCADE;
		CREATE SCHEMA fdw;` + settings + "CREATE EXTENSION postgres_fdw;"
	for _, table := range b.tables.Facts() {
		script += table.CreateSQL() + ";"
	}
	for i, shard := range b.site.Shards {
		l, err := loginOf(shard)
		if err != nil {
			return nil, err
		}
		script += fmt.Sprintf(`
			CREATE SERVER shard%[1]d FOREIGN DATA WRAPPER postgres_fdw
				OPTIONS (host '%[2]s', port '%[3]d', dbname '%[4]s', async_capable 'true', fetch_size '50000');
			CREATE USER MAPPING FOR CURRENT_USER SERVER shard%[1]d OPTIONS (user %[5]s, password %[6]s);`,
			i, l.Host, l.Port, l.Database, quote(l.User), quote(l.Password))
		for _, table := range b.tables.Facts() {
			script += fmt.Sprintf(`
				CREATE FOREIGN TABLE %[1]s_%[2]d () INHERITS (%[1]s) SERVER shard%[2]d OPTIONS (schema_name 'public', table_name '%[1]s');
				ANALYZE %[1]s_%[2]d;`, table.Name, i)
		}
	}
	for _, table := range b.tables.Facts() {
		script += "ANALYZE " + table.Name + ";"
	}
	return &instance{connect: dialer(b.site.Dimensions.URL(), settings)}, b.site.Dimensions.Exec(ctx, script)
}

// login is how another engine reaches a database.
type login struct {
	Host     string `json:"host"`
	Port     uint16 `json:"port"`
	Database string `json:"database"`
	User     string `json:"user"`
	Password string `json:"password"`
}

func loginOf(database *testbed.Database) (login, error) {
	c, err := pgconn.ParseConfig(database.URL())
	if err != nil {
		return login{}, err
	}
	return login{c.Host, c.Port, c.Database, c.User, c.Password}, nil
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
