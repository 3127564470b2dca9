package integration

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"starcast/internal/pgserver"
)

// Debian's packages are for its own Python, whichever comes first on PATH.
const (
	python     = "/usr/bin/python3"
	jdbcDriver = "/usr/share/java/postgresql.jar"
)

// TestClients runs each program in testdata/clients against a peer and against
// the oracle. They must print the same.
func TestClients(t *testing.T) {
	installation, err := pgserver.Find()
	check(t, err)
	psql := installation.Path("psql")
	for i, command := range [][]string{
		{psql, "--no-psqlrc", "--echo-queries", "--file", "browse.psql"},
		{psql, "--no-psqlrc", "--echo-queries", "--file", "statements.psql"},
		{"java", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-Duser.timezone=Europe/Oslo", "-cp", jdbcDriver, "Jdbc.java"},
		{python, "dataframes.py"},
		{python, "odbc.py"},
		{"node", "node.js"},
	} {
		t.Run(command[len(command)-1], func(t *testing.T) {
			peer, oracle := retailCluster(t).Peers[i%3], retailSite(t).Oracle
			requireSameLines(t, runClient(t, peer.URL(), command), runClient(t, oracle.URL(), command))
			awaitRest(t)
		})
	}
}

// runClient returns what a program prints, which finds its server in the environment.
func runClient(t testing.TB, server string, command []string) string {
	t.Helper()
	u, err := url.Parse(server)
	check(t, err)
	password, _ := u.User.Password()
	cmd := exec.CommandContext(patient(t), command[0], command[1:]...)
	cmd.Dir = filepath.Join("testdata", "clients")
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "LC_ALL=C.UTF-8", "TZ=UTC", "PGCLIENTENCODING=UTF8",
		"PGHOST=" + u.Hostname(), "PGPORT=" + u.Port(), "PGDATABASE=" + u.Path[1:], "PGUSER=" + u.User.Username(), "PGPASSWORD=" + password,
	}
	output, err := cmd.CombinedOutput()
	if err != nil || len(bytes.TrimSpace(output)) == 0 {
		t.Fatalf("against %s: %v\n%s", u.Path[1:], err, output[max(0, len(output)-4000):])
	}
	return string(output)
}

func requireSameLines(t testing.TB, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got+"\n(end)", "\n"), strings.Split(want+"\n(end)", "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("line %d differs, after:\n%s\n got: %q\nwant: %q", i+1, strings.Join(gotLines[max(0, i-5):i], "\n"), gotLines[i], wantLines[i])
		}
	}
}

func TestPgx(t *testing.T) {
	const join = `SELECT s.*, name, code, opened, tier FROM f_sale s LEFT JOIN d_store USING (store_id)
		WHERE sold > $1 AND amount < $2 AND quantity = ANY ($3) ORDER BY id LIMIT $4`
	transcript := func(server string, mode pgx.QueryExecMode) string {
		ctx := patient(t)
		config, err := pgx.ParseConfig(server)
		check(t, err)
		config.DefaultQueryExecMode = mode
		conn, err := pgx.ConnectConfig(ctx, config)
		check(t, err)
		defer conn.Close(ctx)
		var out strings.Builder
		show := func(rows pgx.Rows) error {
			all, err := pgx.CollectRows(rows, pgx.RowToMap)
			fmt.Fprintln(&out, all, rows.CommandTag(), outcome(err))
			return err
		}
		batch := new(pgx.Batch)
		for month := range time.Month(7) {
			batch.Queue(join, time.Date(2024, month, 1, 0, 0, 0, 0, time.UTC), 900.5, []int32{int32(month), 8}, 3).Query(show)
		}
		// After an error the rest of a pipeline is skipped, and the connection goes on.
		batch.Queue("SELECT sum(1 / (id - id)) FROM f_sale").Query(show)
		batch.Queue(retailJoin).Query(show)
		fmt.Fprintln(&out, outcome(conn.SendBatch(ctx, batch).Close()), conn.Ping(ctx))
		rows, _ := conn.Query(ctx, retailJoin)
		check(t, show(rows))
		return out.String()
	}
	for _, mode := range []pgx.QueryExecMode{
		pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec,
		pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
	} {
		requireSameLines(t, transcript(retailCluster(t).Peers[1].URL(), mode), transcript(retailSite(t).Oracle.URL(), mode))
	}
}

func TestBrowsersSeeNoInternals(t *testing.T) {
	conn := logIn(t, retailCluster(t).Peers[0].URL())
	conn.expect(
		// This leaves a handed-over result behind it.
		"BEGIN; DECLARE c CURSOR FOR "+retailJoin, "",
		"SELECT datname FROM pg_database WHERE datallowconn", "starcast",
		"SELECT DISTINCT table_schema FROM information_schema.columns ORDER BY 1", "crm\ninformation_schema\npg_catalog\npublic\nsales\nstarcast",
		"SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' ORDER BY 1", "crm\ninformation_schema\npublic\nsales\nstarcast",
		"SELECT count(*) FROM pg_stat_activity WHERE usename NOT IN ('starcast', 'analyst', 'clerk')", "0")
}
