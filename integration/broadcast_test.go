package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/testbed"
)

const itemJoin = "SELECT /*+ BROADCAST(d_item) */ count(*), max(label) FROM f_sale JOIN d_item USING (item_id)"

// TestBroadcasts needs a server on which nothing else writes, so it runs alone.
func TestBroadcasts(t *testing.T) {
	site := faultsSite(t)
	for _, peers := range []int{1, 3} {
		t.Run(fmt.Sprint(peers, " peers"), func(t *testing.T) {
			cluster := startCluster(t, testbed.Config{Peers: peers, Sources: faultsSources(site), BlockSize: "64kB"})
			t.Run("shared", func(t *testing.T) { testSharing(t, site, cluster) })
			t.Run("too large", func(t *testing.T) { testTooLarge(t, site, cluster.Peers[0]) })
			t.Run("too slow", func(t *testing.T) { testTooSlow(t, site, cluster.Peers[0]) })
		})
	}
}

func testSharing(t *testing.T, site *testbed.Site, cluster *testbed.Cluster) {
	peer, oracle := cluster.Peers[0], logIn(t, site.Oracle.URL())
	admin := logIn(t, peer.URL())
	// ask returns how often the dimension was read for so many statements at once.
	ask := func(statements int) int {
		before, want := metric(t, peer, "starcast_shard_scans_total"), oracle.ask(itemJoin)
		var clients []login
		for range statements {
			clients = append(clients, logIn(t, peer.URL()))
		}
		var answers []<-chan string
		for _, client := range clients {
			answers = append(answers, client.begin(itemJoin))
		}
		for _, answer := range answers {
			if got := <-answer; got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		return int(metric(t, peer, "starcast_shard_scans_total")-before) - statements*len(site.Shards)
	}
	requirePulls := func(when string, got, want int) {
		t.Helper()
		if got != want {
			t.Errorf("%s, the dimension was read %d times, want %d", when, got, want)
		}
	}
	const copies = "SELECT count(*), count(DISTINCT version), sum(pins), sum(bytes_sent) FROM starcast.broadcasts WHERE name = 'crm.d_item'"

	requirePulls("for statements that came together", ask(6), 1)
	admin.await("SELECT sum(pins) FROM starcast.broadcasts WHERE name = 'crm.d_item'", "0")
	held := admin.ask(copies)
	requireMentions(t, held, fmt.Sprintf("%d|1|0|", len(cluster.Peers)))
	requirePulls("with nothing changed", ask(1), 0)
	admin.await(copies, held)

	for _, database := range []*testbed.Database{site.Dimensions, site.Oracle} {
		check(t, database.Exec(patient(t), fmt.Sprintf("UPDATE d_item SET label = 'z%d' WHERE item_id = 32", len(cluster.Peers))))
	}
	requirePulls("after a write", ask(2), 1)
	for _, procedure := range []string{"refresh", "uncache"} {
		admin.expect("CALL starcast."+procedure+"('crm.d_item')", "")
		admin.await(copies, "0|0||")
		requirePulls("after "+procedure, ask(1), 1)
	}
}

// testTooLarge joins a view whose size the planner cannot foresee.
func testTooLarge(t *testing.T, site *testbed.Site, peer *testbed.Peer) {
	config, err := pgconn.ParseConfig(peer.URL())
	check(t, err)
	var notices strings.Builder
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { notices.WriteString(n.Message + "\n") }
	conn, err := pgconn.ConnectConfig(patient(t), config)
	check(t, err)
	defer conn.Close(patient(t))

	const sql = "SELECT count(*), max(label || a.id) FROM f_sale a JOIN d_item USING (item_id) WHERE kind + 0 = kind * 1"
	login{conn, t}.expect("SET starcast.broadcast_threshold = '64kB';"+sql, logIn(t, site.Oracle.URL()).ask(sql))
	requireMentions(t, notices.String(), `"d_item" is too large to broadcast`)
	requireMentions(t, login{conn, t}.ask("EXPLAIN ANALYZE "+sql), "Shuffle Hash Join")
}

func testTooSlow(t *testing.T, site *testbed.Site, peer *testbed.Peer) {
	logIn(t, site.Dimensions.URL()).expect("SELECT pg_advisory_lock(1)", "")
	_, err := peer.Query(patient(t), `SET starcast.broadcast_timeout = '200ms';
		SELECT /*+ BROADCAST(d_gated) */ count(*) FROM f_sale JOIN d_gated USING (store_id)`)
	requireMentions(t, fmt.Sprint(err), `broadcast of "d_gated" was too slow`, "57014")
}
