package integration

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"starcast/integration/compare"
	"starcast/internal/ssb"
	"starcast/internal/testbed"
)

var (
	companionNode = regexp.MustCompile(`(?m)^\s*(->\s+)?Companion\b`)
	joinNode      = regexp.MustCompile(`Broadcast Hash Join`)
	shardLine     = regexp.MustCompile(`Shard (sales/\d+ on peer \w+): live`)
)

// dimensionsOf returns the SSB dimensions that a query names.
func dimensionsOf(sql string) (names []string) {
	for _, table := range ssb.Tables(ssbScale, ssb.Dense).Dimensions() {
		if regexp.MustCompile(`\b` + table.Name + `\b`).MatchString(sql) {
			names = append(names, table.Name)
		}
	}
	return names
}

func TestStarJoinsRunOnThePeers(t *testing.T) {
	for _, c := range newCases(t, ssb.Queries()) {
		t.Run(c.Name, func(t *testing.T) {
			plan, err := connect(t, ssbFixture.peer(t, "b").URL()).Explain(patient(t), c, "ANALYZE")
			check(t, err)
			if companionNode.MatchString(plan) || !strings.Contains(plan, "Aggregate") {
				t.Error("the peers do not run the whole query")
			}
			if got, want := len(joinNode.FindAllString(plan, -1)), len(dimensionsOf(c.SQL)); got != want {
				t.Errorf("got %d broadcast joins, want %d", got, want)
			}
			var scans []string
			for _, match := range shardLine.FindAllStringSubmatch(plan, -1) {
				scans = append(scans, match[1])
			}
			slices.Sort(scans)
			if want := []string{"sales/1 on peer a", "sales/2 on peer b", "sales/3 on peer c"}; !slices.Equal(scans, want) {
				t.Errorf("got scans %q, want %q", scans, want)
			}
			if t.Failed() {
				t.Log("\n" + plan)
			}
		})
	}
}

// TestUpstreamsSeeOneReaderPerTable takes the upstreams' word for who read
// what: each peer logs in as a role of its own, and pg_stat_statements counts.
func TestUpstreamsSeeOneReaderPerTable(t *testing.T) {
	site := ssbFixture.site(t)
	statistics := site.Dimensions.Server.Database("postgres")
	script := "CREATE EXTENSION IF NOT EXISTS pg_stat_statements;"
	for i := range 3 {
		script += fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD 'reader' IN ROLE pg_read_all_data;", testbed.PeerName(i))
	}
	check(t, statistics.Exec(patient(t), script))
	t.Cleanup(func() { check(t, statistics.Exec(patient(t), "DROP ROLE a, b, c")) })

	sources := site.Sources("crm", "sales")
	for _, source := range sources {
		for i, text := range source.URLs {
			u, err := url.Parse(text)
			check(t, err)
			source.URLs[i] = strings.Replace(text, u.User.String(), "${PEER}:reader", 1)
		}
	}
	// Reading the catalog samples every shard, and would be counted.
	cluster := described(t, startCluster(t, testbed.Config{Peers: 3, Sources: sources, More: "catalog_refresh: 0\n"}))
	for _, peer := range cluster.Peers {
		// A peer on a busy machine is ready before it has read all of its catalog.
		logIn(t, peer.URL()).await("SELECT 1 FROM lineorder, dates WHERE false", "")
	}

	for i, c := range newCases(t, ssb.Queries()) {
		t.Run(c.Name, func(t *testing.T) {
			coordinator, answer := cluster.Peers[i%3], ssbFixture.expected(t, c, compare.Text)
			// A write outdates the dimensions that the peers hold from earlier queries.
			check(t, statistics.Exec(patient(t), "SELECT pg_current_xact_id(), pg_stat_statements_reset()"))
			requireAnswer(t, connect(t, coordinator.URL()), c, answer)

			want := map[string]string{}
			for _, table := range dimensionsOf(c.SQL) {
				want[site.Dimensions.Name+"."+table] = coordinator.Name + " once"
			}
			for i, shard := range site.Shards {
				want[shard.Name+".lineorder"] = testbed.PeerName(i)
			}
			// A fact table may be read in several ranges at once.
			rows, err := statistics.Query(patient(t), `
				SELECT datname || '.' || name, string_agg(DISTINCT userid::regrole::text, ',') ||
					CASE WHEN name = 'lineorder' THEN '' WHEN sum(calls) = 1 THEN ' once' ELSE ' ' || sum(calls) || ' times' END
				FROM pg_stat_statements JOIN pg_database d ON d.oid = dbid,
					unnest('{lineorder,dates,customer,supplier,part}'::text[]) AS name
				WHERE userid::regrole::text IN ('a', 'b', 'c') AND query !~* '^EXPLAIN' AND query ~* ('FROM (ONLY )?"?public"?\."?' || name || '\M')
				GROUP BY datname, name`)
			check(t, err)
			got := map[string]string{}
			for _, row := range rows {
				got[row[0]] = row[1]
			}
			if !maps.Equal(got, want) {
				t.Errorf("the readers differ\n got: %v\nwant: %v", got, want)
			}
		})
	}
}
