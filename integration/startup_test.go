package integration

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/pgserver"
	"starcast/internal/testbed"
)

// storeJoin joins the two sources of the edge fixture, and counts storeJoinRows.
const (
	storeJoin     = "SELECT count(*) FROM f_sale JOIN d_store USING (store_id)"
	storeJoinRows = "19"
)

func edgeConfig(t testing.TB, peers int) testbed.Config {
	return testbed.Config{Peers: peers, Sources: edgeFixture.site(t).Sources("crm", "sales")}
}

func requireRows(t testing.TB, peer *testbed.Peer, sql, want string) {
	t.Helper()
	if got := query(t, peer, sql); got != want {
		t.Fatalf("%s: got %q, want %q", sql, got, want)
	}
}

func requireMentions(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// run starts the program under test, and stops it when the test ends.
func run(t testing.TB, env []string, args ...string) *testbed.Process {
	t.Helper()
	process, err := testbed.StartProcess(binary(t), args, env)
	check(t, err)
	t.Cleanup(func() { check(t, process.Stop()) })
	return process
}

func newFolder(t testing.TB) string {
	folder, err := testbed.NewFolder()
	check(t, err)
	t.Cleanup(func() { check(t, folder.Remove()) })
	return folder.Path
}

// processesIn returns the user ID and command line of each process that names a folder.
func processesIn(t testing.TB, folder string) (lines []string) {
	output, err := exec.Command("ps", "-A", "-ww", "-o", "uid=,args=").Output()
	check(t, err)
	for line := range strings.Lines(string(output)) {
		if strings.Contains(line, folder+"/") {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

// remains returns an error if a folder holds anything or a process works in it.
func remains(t testing.TB, folder string) error {
	entries, err := os.ReadDir(folder)
	check(t, err)
	if processes := processesIn(t, folder); len(entries) > 0 || len(processes) > 0 {
		return fmt.Errorf("left behind: files %v, processes %q", entries, processes)
	}
	return nil
}

// TestNothingIsLeftBehind also covers a peer that runs as root, when the tests do.
func TestNothingIsLeftBehind(t *testing.T) {
	cluster := startCluster(t, edgeConfig(t, 1))
	peer := cluster.Peers[0]
	requireRows(t, peer, storeJoin, storeJoinRows)
	var companions int
	for _, line := range processesIn(t, cluster.TempDir) {
		if strings.Contains(line, "postgres -D") {
			companions++
			if strings.HasPrefix(line, "0 ") {
				t.Errorf("the companion runs as root: %s", line)
			}
		}
	}
	if companions != 1 {
		t.Fatalf("found %d companions in %s", companions, cluster.TempDir)
	}

	peer.Kill()
	check(t, testbed.Await(patient(t), func() error { return remains(t, cluster.TempDir) }))

	check(t, peer.Restart(patient(t)))
	requireRows(t, peer, storeJoin, storeJoinRows)
	check(t, peer.Stop())
	check(t, remains(t, cluster.TempDir))
}

func TestPeerRejoinsAfterSIGKILL(t *testing.T) {
	cluster := startCluster(t, edgeConfig(t, 3))
	cluster.Peers[0].Kill()
	check(t, cluster.Peers[0].Restart(patient(t)))
	for _, peer := range cluster.Peers {
		requireRows(t, peer, storeJoin, storeJoinRows)
	}
}

func TestClientWithWrongPassword(t *testing.T) {
	peer := edgeFixture.peer(t, "one")
	for _, user := range []string{testbed.User, "stranger"} {
		_, err := pgconn.Connect(patient(t), peer.URLAs(user, "wrong"))
		if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != "28P01" {
			t.Errorf("user %s: got %v, want SQLSTATE 28P01", user, err)
		}
	}
}

// requireUnavailable checks that a peer's log and its answer to a query both
// name the source that it cannot read.
func requireUnavailable(t testing.TB, peer *testbed.Peer, source, table, cause string) {
	t.Helper()
	requireMentions(t, peer.Log(), source, cause)
	_, err := peer.Query(patient(t), fmt.Sprintf("SELECT * FROM %s.%s", source, table))
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		t.Fatalf("got %v, want an error from the peer", err)
	}
	requireMentions(t, refusal.Message+" "+refusal.Detail+" "+refusal.Hint, source, cause)
}

func TestSourceWithWrongPassword(t *testing.T) {
	const password = "not-the-password"
	config := edgeConfig(t, 1)
	u, err := url.Parse(config.Sources[0].URLs[0])
	check(t, err)
	u.User = url.UserPassword(u.User.Username(), password)
	config.Sources[0].URLs[0] = u.String()

	peer := startCluster(t, config).Peers[0]
	requireUnavailable(t, peer, "crm", "d_store", "password")
	requireRows(t, peer, "SELECT count(*) FROM sales.f_sale", "23")
	if strings.Contains(peer.Log(), password) {
		t.Error("the log shows the password")
	}
}

func TestSourceDownAtStart(t *testing.T) {
	server, err := testbed.StartServer(patient(t), nil)
	check(t, err)
	t.Cleanup(func() { check(t, server.Stop()) })
	database := server.Database("postgres")
	check(t, database.Exec(patient(t), "CREATE TABLE target AS SELECT 1 AS store_id"))
	server.Halt()

	config := edgeConfig(t, 1)
	config.Sources = append(config.Sources, testbed.Source{Name: "planning", URLs: []string{database.URL()}})
	peer := startCluster(t, config).Peers[0]
	requireRows(t, peer, storeJoin, storeJoinRows)
	requireUnavailable(t, peer, "planning", "target", "connect")

	check(t, server.Restart(patient(t)))
	const join = "SELECT count(*) FROM f_sale JOIN planning.target USING (store_id)"
	check(t, testbed.Await(patient(t), func() error {
		_, err := peer.Query(patient(t), join)
		return err
	}))
	requireRows(t, peer, join, "5")
}

func TestBadConfiguration(t *testing.T) {
	source := fmt.Sprintf("sources:\n  crm:\n    url: %q\n", edgeFixture.site(t).Dimensions.URL())
	for name, test := range map[string]struct {
		text     string
		mentions []string
	}{
		"unknown key":    {source + "    shema: public\n", []string{"starcast.yaml:4", "shema"}},
		"bad size":       {source + "memory_limit: plenty\n", []string{"starcast.yaml:4", "plenty"}},
		"unset variable": {source + "collation: ${STARCAST_UNSET}\n", []string{"starcast.yaml:4", "STARCAST_UNSET"}},
		"no sources":     {"memory_limit: 1GB\n", []string{"sources"}},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "starcast.yaml")
			check(t, os.WriteFile(path, []byte(test.text), 0o600))
			process := run(t, nil, "serve", "--config", path, "--listen", testbed.AnyPort, "--http", testbed.AnyPort)
			if _, failed := errors.AsType[*exec.ExitError](process.Wait(patient(t))); !failed {
				t.Fatalf("the peer did not refuse to start:\n%s", process.Log())
			}
			requireMentions(t, process.Log(), test.mentions...)
		})
	}
}

// psql runs one command, and returns what it printed.
func psql(t testing.TB, url, command string) string {
	t.Helper()
	installation, err := pgserver.Find()
	check(t, err)
	output, err := exec.CommandContext(patient(t), installation.Path("psql"), "--no-psqlrc", "--no-align", "--command", command, url).CombinedOutput()
	if err != nil {
		t.Fatalf("psql %s: %v\n%s", command, err, output)
	}
	return string(output)
}

func TestSourceFlags(t *testing.T) {
	args := []string{"serve", "--listen", testbed.AnyPort, "--http", testbed.AnyPort}
	for _, source := range edgeConfig(t, 1).Sources {
		for _, u := range source.URLs {
			args = append(args, "--source", source.Name+"="+u)
		}
	}
	addresses, err := run(t, []string{"STARCAST_PASSWORD=sesame"}, args...).AwaitReady(patient(t))
	check(t, err)
	requireMentions(t, psql(t, addresses.URLAs(testbed.User, "sesame"), storeJoin), "\n"+storeJoinRows+"\n")
}

func TestPsqlDescribesTables(t *testing.T) {
	peer, oracle := edgeFixture.peer(t, "one").URL(), edgeFixture.site(t).Oracle.URL()
	requireMentions(t, psql(t, peer, `\dt`), "crm|d_store|table", "sales|f_sale|table")
	for schema, table := range map[string]string{"crm": "d_store", "sales": "f_sale"} {
		want := strings.Replace(psql(t, oracle, `\d `+table), "public."+table, schema+"."+table, 1)
		if got := psql(t, peer, `\d `+table); got != want {
			t.Errorf("got:\n%s\nwant:\n%s", got, want)
		}
	}
}
