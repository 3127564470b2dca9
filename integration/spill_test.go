package integration

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"starcast/integration/compare"
	"starcast/internal/testbed"
)

var spillFixture = newFixture(lazy(func(t testing.TB) *testbed.Site { return scriptSite(t, readTestdata(t, "spill_schema.sql")) }), nil)

// awaitEmptyMemory has a cluster drop what it keeps for speed, and waits until
// its budgets are whole.
func awaitEmptyMemory(t testing.TB, cluster *testbed.Cluster) {
	t.Helper()
	check(t, testbed.Await(patient(t), func() error {
		query(t, cluster.Peers[0], query(t, cluster.Peers[0], `SELECT format('CALL starcast.uncache(%L);', table_schema || '.' || table_name)
			FROM information_schema.tables WHERE table_schema IN ('crm', 'sales')`))
		for _, peer := range cluster.Peers {
			if used := metric(t, peer, "starcast_memory_used_bytes"); used != 0 {
				return fmt.Errorf("peer %s holds %.0f bytes", peer.Name, used)
			}
		}
		return nil
	}))
}

func TestWorkLargerThanMemory(t *testing.T) {
	t.Parallel()
	cases := newCases(t, fromFile("spill.sql")(t))
	cluster := startCluster(t, testbed.Config{
		Sources: spillFixture.site(t).Sources("crm", "sales"), More: "memory_limit: 16MB\nsettings: {broadcast_limit: 15MB}\n",
	})
	askAtOnce(t, spillFixture, cluster, 1, cases)
	awaitEmptyMemory(t, cluster)
}

// sumOf adds up the numbers that a pattern's group matches in a text.
func sumOf(t testing.TB, pattern, text string) (sum int) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		n, err := strconv.Atoi(match[1])
		check(t, err)
		sum += n
	}
	return sum
}

func TestShufflesSpreadTheWork(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, testbed.Config{Peers: 3, Sources: spillFixture.site(t).Sources("crm", "sales")})
	const hotJoin = "SELECT /*+ SHUFFLE_HASH(d_wide) */ count(*) FROM f_event JOIN d_wide ON d_wide.id = hot"
	askAtOnce(t, spillFixture, cluster, 1, []compare.Case{{Name: "hot key", SQL: hotJoin}})
	var sent float64
	for _, peer := range cluster.Peers {
		sent += metric(t, peer, "starcast_cluster_sent_bytes_total")
	}
	// The hot key's 240,000 rows take 8 bytes each, and two thirds would have to move.
	if hot := 240_000 * 8 * 2 / 3.0; sent > hot {
		t.Errorf("the peers sent %.0f bytes, as if the hot key's %.0f had gone to one of them", sent, hot)
	}

	// Here the hot key is on the build side, and its rows are wanted even without a partner.
	const hotBuild = `SELECT /*+ SHUFFLE_HASH(a) */ count(*), count(b.id), max(b.note)
		FROM f_event a LEFT JOIN f_event b ON b.id = a.hot AND a.other % 2 = b.hot % 2`
	askAtOnce(t, spillFixture, cluster, 1, []compare.Case{{Name: "hot build key", SQL: hotBuild}})
	plan := query(t, cluster.Peers[0], "EXPLAIN ANALYZE "+hotBuild)
	if tasks := sumOf(t, `tasks=(\d+) .*fetched=`, plan); tasks <= sumOf(t, `Partitions: (\d+)`, plan)/2 {
		t.Errorf("no partition was shared among tasks:\n%s", plan)
	}

	const manyGroups = "SELECT count(*), max(n) FROM (SELECT other, sum(id) AS n FROM f_event GROUP BY 1) groups"
	askAtOnce(t, spillFixture, cluster, 1, []compare.Case{{Name: "many groups", SQL: manyGroups}})
	if plan := query(t, cluster.Peers[0], "EXPLAIN ANALYZE "+manyGroups); strings.Count(plan, "fetched=") != len(cluster.Peers) {
		t.Errorf("not every peer merges groups:\n%s", plan)
	}
}
