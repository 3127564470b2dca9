package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/internal/testbed"
)

// fetchPortal asks for so many rows of the portal p, or for the rest, after binding
// it to sql unless that is empty.
func (l login) fetchPortal(sql string, count uint32) (rows []string) {
	l.t.Helper()
	front := l.Frontend()
	if sql != "" {
		front.Send(&pgproto3.Parse{Query: sql})
		front.Send(&pgproto3.Bind{DestinationPortal: "p"})
	}
	front.Send(&pgproto3.Execute{Portal: "p", MaxRows: count})
	front.Send(&pgproto3.Sync{})
	check(l.t, front.Flush())
	for ctx := patient(l.t); ; {
		message, err := l.ReceiveMessage(ctx)
		check(l.t, err)
		switch m := message.(type) {
		case *pgproto3.DataRow:
			var values []string
			for _, value := range m.Values {
				values = append(values, string(value))
			}
			rows = append(rows, strings.Join(values, "|"))
		case *pgproto3.ErrorResponse:
			rows = append(rows, m.Code)
		case *pgproto3.ReadyForQuery:
			return rows
		}
	}
}

// JDBC does this when a fetch size is set and the loop over a result runs queries.
func TestTransactionQueriesBetweenFetches(t *testing.T) {
	t.Parallel()
	site := faultsFixture.site(t)
	cluster := startCluster(t, testbed.Config{Peers: 2, Sources: faultsSources(site)})
	client, oracle := logIn(t, cluster.Peers[0].URL()), logIn(t, site.Oracle.URL())
	const other = "SELECT count(*) FROM f_sale JOIN d_store USING (store_id)"
	for _, export := range []string{"SELECT * FROM d_item", "SELECT id, name, amount FROM f_sale JOIN d_store USING (store_id)"} {
		client.expect("BEGIN ISOLATION LEVEL REPEATABLE READ", "")
		rows := client.fetchPortal(export, 10)
		client.expect(other, oracle.ask(other))
		rows = append(rows, client.fetchPortal("", 3000)...)
		client.expect(other, oracle.ask(other))
		rows = append(rows, client.fetchPortal("", 0)...)
		client.expect("COMMIT", "")
		want := strings.Split(oracle.ask(export), "\n")
		if !slices.Equal(slices.Sorted(slices.Values(rows)), slices.Sorted(slices.Values(want))) {
			t.Errorf("%s: the %d rows are not the oracle's %d", export, len(rows), len(want))
		}
	}

	// A result's failure is its own, and does not look like its end.
	client.expect("BEGIN ISOLATION LEVEL REPEATABLE READ", "")
	client.fetchPortal("SELECT label, 1 / (8000 - item_id) FROM d_item", 1)
	client.expect(other, oracle.ask(other))
	if rest := client.fetchPortal("", 0); !slices.Contains(rest, "22012") {
		t.Errorf("the result ended after %d rows, with no division by zero", len(rest))
	}
}

// Each statement puts off one snapshot because of a recent copy, and needs it once
// the other has taken that database's only connection.
func TestSnapshotsThatWerePutOffDoNotDeadlock(t *testing.T) {
	t.Parallel()
	var sources []testbed.Source
	var gates []login
	server := startServer(t)
	for _, name := range []string{"east", "west"} {
		database := newDatabase(t, server, "CREATE TABLE kept AS SELECT 1 AS n; CREATE VIEW gated AS SELECT 0 AS n FROM pg_advisory_xact_lock_shared(1)")
		sources = append(sources, testbed.Source{
			Name: name, URLs: []string{database.URL()}, PoolSize: 1, Tables: map[string]testbed.Table{"kept": {Cache: true, MaxStaleness: "1h"}},
		})
		gates = append(gates, logIn(t, database.URL()))
	}
	peer := startCluster(t, testbed.Config{Sources: sources}).Peers[0]
	logIn(t, peer.URL()).expect("CALL starcast.cache('east.kept'); CALL starcast.cache('west.kept')", "")
	var answers []<-chan string
	for i, gate := range gates {
		gate.expect("SELECT pg_advisory_lock(1)", "")
		answers = append(answers, logIn(t, peer.URL()).begin(
			"SELECT count(*) FROM "+sources[1-i].Name+".kept TABLESAMPLE SYSTEM (100) WHERE n > (SELECT max(n) FROM "+sources[i].Name+".gated)"))
		gate.await(gateWaiters, "1")
	}
	for _, gate := range gates {
		gate.expect("SELECT pg_advisory_unlock(1)", "t")
	}
	for _, answer := range answers {
		if got := <-answer; got != "1" {
			t.Errorf("got %q, want 1", got)
		}
	}
}

func TestPeerThatJoinsDuringAStatement(t *testing.T) {
	t.Parallel()
	site := faultsSite(t)
	cluster := startCluster(t, testbed.Config{Peers: 2, Sources: faultsSources(site)})
	client, gate := logIn(t, cluster.Peers[0].URL()), logIn(t, site.Shards[0].URL())
	check(t, cluster.Peers[1].Stop())
	client.await("SELECT count(*) FROM starcast.peers WHERE state = 'alive'", "1")

	const sql = `SELECT /*+ SHUFFLE_HASH(b) BROADCAST(d) */ count(*), max(name) FROM f_gated a LEFT JOIN f_sale b ON b.id = a.item_id
		JOIN d_store d ON d.store_id = coalesce(b.store_id, a.store_id)`
	gate.expect("SELECT pg_advisory_lock(1)", "")
	answer := client.begin(sql)
	gate.await(gateWaiters, "1")
	check(t, cluster.Peers[1].Restart(patient(t)))
	check(t, cluster.AwaitMembers(patient(t)))
	gate.expect("SELECT pg_advisory_unlock(1)", "t")
	if got, want := <-answer, logIn(t, site.Oracle.URL()).ask(sql); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
