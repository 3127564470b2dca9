package integration

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/config"
	"starcast/internal/testbed"
)

// shopScript has two sales on each of three shards. Reading d_gate waits for
// whoever holds advisory lock 1.
const shopScript = `
CREATE TABLE d_store AS SELECT g AS store_id, 'store ' || g AS name FROM generate_series(1, 3) g;
CREATE TABLE f_sale AS SELECT g AS id, 1 + g % 2 AS store_id FROM generate_series(1, 6) g;
CREATE VIEW d_gate AS SELECT store_id FROM d_store, pg_advisory_xact_lock_shared(1);`

const (
	shopJoin  = "SELECT /*+ BROADCAST(d_store) */ count(*) FROM f_sale JOIN d_store USING (store_id)"
	gatedJoin = "SELECT /*+ BROADCAST(d_gate) */ count(*) FROM f_sale JOIN d_gate USING (store_id)"
)

// eventually waits until a text has all the parts.
func eventually(t testing.TB, read func() string, parts ...string) {
	t.Helper()
	check(t, testbed.Await(patient(t), func() error {
		text := read()
		for _, part := range parts {
			if !strings.Contains(text, part) {
				return fmt.Errorf("%q is missing from:\n%s", part, text)
			}
		}
		return nil
	}))
}

func requireSilence(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q shows in:\n%s", part, text)
		}
	}
}

// heldQuery is a statement that waits in its scan of d_gate.
type heldQuery struct {
	// id is what the upstream's administrator sees in application_name.
	id      string
	lock    *pgconn.PgConn
	outcome chan string
}

func holdQuery(t testing.TB, site *testbed.Site, url, sql string) *heldQuery {
	t.Helper()
	ctx := patient(t)
	lock, err := pgconn.Connect(ctx, site.Dimensions.URL())
	check(t, err)
	t.Cleanup(func() { lock.Close(ctx) })
	_, err = testbed.Query(ctx, lock, "SELECT pg_advisory_lock(1)")
	check(t, err)
	client, err := pgconn.Connect(ctx, url)
	check(t, err)
	q := &heldQuery{lock: lock, outcome: make(chan string, 1)}
	go func() {
		defer client.Close(ctx)
		rows, err := testbed.Query(ctx, client, sql)
		q.outcome <- fmt.Sprint(rows, err)
	}()
	check(t, testbed.Await(ctx, func() error {
		rows, err := testbed.Query(ctx, lock, "SELECT application_name FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()")
		_, unnamed := fmt.Sscanf(testbed.Lines(rows), "starcast %s", &q.id)
		return errors.Join(err, unnamed)
	}))
	return q
}

// finish lets the statement go on, and requires that it counts all of shopScript's sales.
func (q *heldQuery) finish(t testing.TB) {
	t.Helper()
	check(t, q.lock.Close(patient(t)))
	if got, want := <-q.outcome, "[[6]] <nil>"; got != want {
		t.Fatalf("the running statement gave %s, want %s", got, want)
	}
}

// fetch returns a response's status line and body, or the error.
func fetch(t testing.TB, method, url string, headers ...string) string {
	request, err := http.NewRequestWithContext(patient(t), method, url, nil)
	check(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	return response.Status + "\n" + string(body)
}

func TestMetricsLogsAndDraining(t *testing.T) {
	site := scriptSite(t, shopScript)
	peer := startCluster(t, testbed.Config{Sources: site.Sources("crm", "sales"), More: "log: {slow_query: 1ms}\n"}).Peers[0]
	get := func(path string) func() string {
		return func() string { return fetch(t, http.MethodGet, "http://"+peer.HTTP+path) }
	}
	requireMentions(t, get("/readyz")(), "200 OK")
	requireRows(t, peer, shopJoin, "6")
	if _, err := peer.Query(patient(t), "SELECT 1 / (id - id) FROM f_sale"); err == nil {
		t.Fatal("a division by zero succeeded")
	}
	held := holdQuery(t, site, peer.URL(), gatedJoin+" -- first line\n-- second line")
	eventually(t, get("/metrics"), `starcast_queries_total{outcome="finished"} 1`, `starcast_queries_total{outcome="failed"} 1`,
		"starcast_queries_running 1", "starcast_query_duration_seconds_count 2", `starcast_shard_scans_total{from="upstream"} 4`, "starcast_ready 1")
	requireSilence(t, get("/metrics")(), "f_sale", "sales", "crm")

	peer.Signal(syscall.SIGTERM)
	eventually(t, get("/readyz"), "503", "draining")
	requireMentions(t, get("/healthz")(), "200 OK")
	held.finish(t)
	check(t, peer.Wait(patient(t)))
	requireMentions(t, peer.Log(), `msg="slow query" query=`+held.id+" user=starcast", `first line\n-- second line`, "sqlstate=22012")
}

func TestUnreadyWithoutACompanion(t *testing.T) {
	cluster := startCluster(t, edgeConfig(t, 1))
	readiness := func() string { return fetch(t, http.MethodGet, "http://"+cluster.Peers[0].HTTP+"/readyz") }
	files, err := filepath.Glob(filepath.Join(cluster.TempDir, "*", "data", "postmaster.pid"))
	if len(files) != 1 {
		t.Fatalf("found the companions %v: %v", files, err)
	}
	text, err := os.ReadFile(files[0])
	check(t, err)
	var pid int
	_, err = fmt.Sscan(string(text), &pid)
	check(t, err)
	check(t, syscall.Kill(pid, syscall.SIGQUIT))
	eventually(t, readiness, "503", "companion")
	eventually(t, readiness, "200 OK")
	requireRows(t, cluster.Peers[0], storeJoin, storeJoinRows)
}

func TestExampleConfigurationLoads(t *testing.T) {
	t.Setenv("STARCAST_PASSWORD", "sesame")
	_, err := config.Load("../packaging/starcast.yaml")
	check(t, err)
}

// silentListener returns an address that takes connections and never answers.
func silentListener(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", testbed.AnyPort)
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func TestSilentSourceDoesNotHoldUpTheStart(t *testing.T) {
	free := silentListener(t)
	address := free.Addr().String()
	check(t, free.Close())
	process := run(t, nil, "serve", "--listen", testbed.AnyPort, "--http", address,
		"--source", "lost=postgres://reader@"+silentListener(t).Addr().String()+"/lost?connect_timeout=600")
	get := func(path string) string { return fetch(t, http.MethodGet, "http://"+address+path) }
	eventually(t, func() string { return get("/healthz") }, "200 OK")
	requireMentions(t, get("/readyz"), "503", "starting")
	_, err := process.AwaitReady(patient(t))
	check(t, err)
	requireMentions(t, get("/readyz"), "200 OK")
	requireMentions(t, get("/metrics"), "starcast_sources_down 1")
}

// runToEnd returns the program's output, after requiring its exit status.
func runToEnd(t testing.TB, status int, env []string, args ...string) string {
	t.Helper()
	process, got := run(t, env, args...), 0
	err := process.Wait(patient(t))
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got, err = exit.ExitCode(), nil
	}
	if err != nil || got != status {
		t.Fatalf("%v: exit status %d (%v), want %d:\n%s", args, got, err, status, process.Log())
	}
	return process.Log()
}

func TestFailedStartLeavesNothing(t *testing.T) {
	taken := silentListener(t).Addr().String()
	for name, test := range map[string]struct{ args, env, mentions []string }{
		"HTTP port taken": {args: []string{"--http", taken}, mentions: []string{taken, "already in use", "another peer", "--http"}},
		"SQL port taken":  {args: []string{"--listen", taken}, mentions: []string{taken, "already in use", "--listen"}},
		"no certificate":  {args: []string{"--tls-cert", "missing.pem", "--tls-key", "missing.pem"}, mentions: []string{"missing.pem"}},
		"no PostgreSQL":   {env: []string{"STARCAST_PG_BIN=" + t.TempDir()}, mentions: []string{"initdb", "apt install"}},
	} {
		t.Run(name, func(t *testing.T) {
			folder := newFolder(t)
			args := []string{"serve", "--listen", testbed.AnyPort, "--http", testbed.AnyPort, "--temp-dir", folder,
				"--source", "crm=" + sharedServers(t).Dimensions.Database("postgres").URL()}
			requireMentions(t, runToEnd(t, 1, test.env, append(args, test.args...)...), test.mentions...)
			check(t, remains(t, folder))
		})
	}
}

func TestVersionAndCompletion(t *testing.T) {
	if output := runToEnd(t, 0, nil, "version"); !regexp.MustCompile(`^starcast \d+\.\d+\.\d+ \(.*\)\n$`).MatchString(output) {
		t.Errorf("version printed %q", output)
	}
	requireMentions(t, runToEnd(t, 0, nil, "__complete", "serve", "--log-format", ""), "text\njson\n")
	requireMentions(t, runToEnd(t, 1, nil, "serve", "--confg"), "--confg", "serve --help")
}
