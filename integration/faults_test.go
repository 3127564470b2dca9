package integration

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"starcast/integration/compare"
	"starcast/internal/testbed"
)

// The tests of faults mostly wait for timeouts, so they run side by side, each
// with peers of its own.

// faultsFixture is for tests that neither harm a server nor take the gate's lock.
var faultsFixture = newFixture(lazy(faultsSite), nil)

func faultsSite(t testing.TB) *testbed.Site {
	return scriptSite(t, readTestdata(t, "faults_schema.sql"))
}

func faultsSources(site *testbed.Site) []testbed.Source {
	sources := site.Sources("crm", "sales")
	sources[1].Tables = map[string]testbed.Table{"f_endless": {Replicated: new(false)}}
	return sources
}

// startServer starts an upstream server that the test may harm.
func startServer(t testing.TB) *testbed.Server {
	server, err := testbed.StartServer(patient(t), map[string]string{"jit": "off"})
	check(t, err)
	t.Cleanup(func() { check(t, server.Stop()) })
	return server
}

// startStandby returns a standby of the server that has a database, and that database's URL there.
func startStandby(t testing.TB, database *testbed.Database) (*testbed.Server, string) {
	standby, err := database.Server.Standby(patient(t))
	check(t, err)
	t.Cleanup(func() { check(t, standby.Stop()) })
	return &testbed.Server{Server: standby}, standby.URL(database.Name)
}

// relayTo returns a relay to a database's server, and the database's URL through it.
func relayTo(t testing.TB, database *testbed.Database) (*testbed.Relay, string) {
	relay, err := testbed.StartRelay(testbed.AnyPort, database.Server.Address())
	check(t, err)
	t.Cleanup(relay.Close)
	return relay, strings.Replace(database.URL(), database.Server.Address(), relay.Address(), 1)
}

func metric(t testing.TB, peer *testbed.Peer, prefix string) float64 {
	t.Helper()
	value, err := peer.Metric(patient(t), prefix)
	check(t, err)
	return value
}

// mishap is something that befalls a peer, and returns how to undo it.
type mishap func(t testing.TB, peer *testbed.Peer) (mend func())

func kill(t testing.TB, peer *testbed.Peer) func() {
	peer.Kill()
	return func() { check(t, peer.Restart(patient(t))) }
}

func freeze(t testing.TB, peer *testbed.Peer) func() {
	thaw, err := peer.Freeze()
	check(t, err)
	return thaw
}

// cutOff silences a peer's Flight port, while its gossip says that all is well.
func cutOff(_ testing.TB, peer *testbed.Peer) func() {
	peer.Relay.Set(testbed.Stall)
	return func() { peer.Relay.Set(testbed.NoFault) }
}

// awaitOwner waits until peer a has the second shard scanned by b, as configured.
func awaitOwner(t testing.TB, cluster *testbed.Cluster) {
	t.Helper()
	check(t, cluster.AwaitMembers(patient(t)))
	eventually(t, func() string { return query(t, cluster.Peers[0], "EXPLAIN ANALYZE SELECT count(*) FROM f_sale") }, "sales/2 on peer b")
}

const gateWaiters = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()"

// TestLostPeerChangesNoAnswer loses peer b while it scans for three statements: an
// aggregate, a shuffle, and one that has sent rows of the other shards already.
func TestLostPeerChangesNoAnswer(t *testing.T) {
	t.Parallel()
	site := faultsSite(t)
	cluster := startCluster(t, testbed.Config{Peers: 3, Sources: faultsSources(site), Relayed: true})
	a, b := cluster.Peers[0], cluster.Peers[1]
	const export = "SELECT id, name FROM f_gated JOIN d_store USING (store_id)"
	small := []string{
		"SELECT region, sum(amount) FROM f_gated JOIN d_store USING (store_id) GROUP BY 1 ORDER BY 1",
		"SELECT /*+ SHUFFLE_HASH(b) */ count(*), sum(b.amount) FROM f_gated a JOIN f_sale b ON b.id = a.item_id",
	}
	oracle := logIn(t, site.Oracle.URL())
	for name, befall := range map[string]mishap{"killed": kill, "frozen": freeze, "cut off": cutOff} {
		t.Run(name, func(t *testing.T) {
			gate := logIn(t, site.Shards[1].URL())
			gate.expect("SELECT pg_advisory_lock(1)", "")
			answers := []<-chan string{logIn(t, a.URL()).begin(small[0]), logIn(t, a.URL()).begin(small[1])}
			stream := logIn(t, a.URL()).ExecParams(patient(t), export, nil, nil, nil, nil)
			var rows []string
			next := func() bool {
				more := stream.NextRow()
				if more {
					rows = append(rows, fmt.Sprintf("%s|%s", stream.Values()[0], stream.Values()[1]))
				}
				return more
			}
			next()
			gate.await(gateWaiters, "3")

			mend, began := befall(t, b), time.Now()
			gate.expect("SELECT pg_advisory_unlock(1)", "t")
			for next() {
			}
			_, err := stream.Close()
			check(t, err)
			for i, sql := range small {
				if got, want := <-answers[i], oracle.ask(sql); got != want {
					t.Errorf("%s: got %q, want %q", sql, got, want)
				}
			}
			t.Logf("all had their answers %s after the fault", time.Since(began))
			want := strings.Split(oracle.ask(export), "\n")
			if !slices.Equal(slices.Sorted(slices.Values(rows)), slices.Sorted(slices.Values(want))) {
				t.Errorf("the stream's %d rows are not the oracle's %d", len(rows), len(want))
			}
			mend()
			awaitOwner(t, cluster)
		})
	}

	t.Run("after its rows have gone out", func(t *testing.T) {
		stream := logIn(t, a.URL()).ExecParams(patient(t), "SELECT id % 3 FROM f_endless", nil, nil, nil, nil)
		for stream.NextRow() && string(stream.Values()[0]) != "1" {
		}
		b.Kill()
		_, err := stream.Close()
		requireMentions(t, fmt.Sprint(err), `peer "b" is unreachable`, "08006")
	})
}

func TestShardThatIsDown(t *testing.T) {
	t.Parallel()
	primary, site := startServer(t), newSite(t)
	var err error
	site.Shards[1], err = primary.NewDatabase(patient(t), "shop")
	check(t, err)
	check(t, site.LoadScript(patient(t), shopScript))
	for _, shard := range site.Shards {
		check(t, shard.Exec(patient(t), "CREATE TABLE currency AS SELECT 'EUR' AS code"))
	}
	standby, standbyURL := startStandby(t, site.Shards[1])
	sources := site.Sources("crm", "sales")
	sources[1].Replicas, sources[1].Tables = map[int][]string{1: {standbyURL}}, map[string]testbed.Table{"currency": {Replicated: new(true)}}
	// Peer b reads replicated tables from the shard that it owns.
	b := startCluster(t, testbed.Config{Peers: 2, Sources: sources}).Peers[1]
	refusal := func() string {
		_, err := b.Query(patient(t), shopJoin)
		return fmt.Sprint(err)
	}
	requireRows(t, b, shopJoin, "6")

	primary.Halt()
	logIn(t, b.URL()).await(shopJoin, "6")

	standby.Halt()
	requireMentions(t, refusal(), `shard "sales/2"`, "08001")
	requireRows(t, b, "SELECT code FROM currency", "EUR")

	// The standby misses a commit that a peer has seen.
	check(t, primary.Restart(patient(t)))
	check(t, site.Shards[1].Exec(patient(t), "INSERT INTO f_sale VALUES (7, 1)"))
	requireRows(t, b, shopJoin, "7")
	primary.Halt()
	check(t, standby.Restart(patient(t)))
	requireMentions(t, refusal(), `shard "sales/2"`, "08001")
}

// askAtOnce has many clients, spread over the peers, ask each case some times.
func askAtOnce(t *testing.T, f *fixture, cluster *testbed.Cluster, clients int, cases []compare.Case) {
	t.Helper()
	oracle := connect(t, f.site(t).Oracle.URL())
	var running sync.WaitGroup
	start := make(chan struct{})
	for _, c := range cases {
		want, err := oracle.Ask(patient(t), compare.Case{SQL: c.SQL}, compare.Text)
		check(t, err)
		for i := range clients {
			client, ctx := connect(t, cluster.Peers[i%len(cluster.Peers)].URL()), patient(t)
			running.Go(func() {
				defer client.Close()
				<-start
				if got, err := client.Ask(ctx, c, compare.Text); err != nil {
					t.Errorf("%s: %v", c.Name, err)
				} else if difference := compare.Diff(want, got, c.Rules); difference != "" {
					t.Errorf("%s: %s", c.Name, difference)
				}
			})
		}
	}
	close(start)
	running.Wait()
}

func TestStatementsQueueForOneConnection(t *testing.T) {
	t.Parallel()
	sources := faultsSources(faultsFixture.site(t))
	sources[0].PoolSize, sources[1].PoolSize = 1, 1
	cluster := startCluster(t, testbed.Config{Peers: 2, Sources: sources})
	askAtOnce(t, faultsFixture, cluster, 2, newCases(t, fromFile("faults.sql")(t)))

	// Each transaction holds what the other needs next.
	const begin, stores, sales = "BEGIN ISOLATION LEVEL REPEATABLE READ;", "SELECT count(*) FROM d_store", "SELECT count(*) FROM f_sale"
	first, second := logIn(t, cluster.Peers[0].URL()), logIn(t, cluster.Peers[0].URL())
	first.expect(begin+stores, "50")
	second.expect(begin+sales, "30000")
	waiting := first.begin(sales)
	outcomes := []string{second.ask(stores), <-waiting}
	if !slices.Contains(outcomes, "53300") {
		t.Errorf("got %q, want that a transaction gives up", outcomes)
	}
	first.expect("ROLLBACK", "")
	second.expect("ROLLBACK", "", stores, "50", sales, "30000")
}
