package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/integration/compare"
	"starcast/internal/dataset"
	"starcast/internal/ssb"
	"starcast/internal/testbed"
	"starcast/internal/tpch"
)

// The scales are the least at which nearly every query still finds rows.
const (
	ssbScale  = 0.02
	tpchScale = 0.01
)

// sharedServers holds every shared site: one server for the sources, and one
// for the oracles. A test that stops an upstream starts a server of its own.
var sharedServers = lazy(func(t testing.TB) testbed.Servers {
	start := func() *testbed.Server {
		// ANALYZE reads every row of a shard, or its random sample would change the plans.
		server, err := testbed.StartServer(patient(t), map[string]string{
			"jit": "off", "shared_preload_libraries": "pg_stat_statements", "default_statistics_target": "200",
		})
		check(t, err)
		atExit(server.Stop)
		return server
	}
	upstream := start()
	return testbed.Servers{Dimensions: upstream, Shards: slices.Repeat([]*testbed.Server{upstream}, 3), Oracle: start()}
})

var siteCount atomic.Int64

// newSite makes empty databases on the shared servers: one for dimensions,
// three shards and an oracle.
func newSite(t testing.TB) *testbed.Site {
	site, err := sharedServers(t).NewSite(patient(t), fmt.Sprintf("site%d", siteCount.Add(1)))
	check(t, err)
	return site
}

// scriptSite makes a site from a script, as testbed.Site.LoadScript does.
func scriptSite(t testing.TB, script string) *testbed.Site {
	site := newSite(t)
	check(t, site.LoadScript(patient(t), script))
	return site
}

func generatedSite(tables dataset.Tables) func(testing.TB) *testbed.Site {
	return lazy(func(t testing.TB) *testbed.Site {
		site := newSite(t)
		check(t, site.Load(patient(t), tables, dataset.LoadOptions{}))
		return site
	})
}

// startCluster starts peers of the test's own, and shows their logs if it fails.
func startCluster(t testing.TB, config testbed.Config) *testbed.Cluster {
	t.Helper()
	program := binary(t)
	cluster, err := testbed.StartCluster(patient(t), program, config)
	check(t, err)
	t.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			for _, peer := range cluster.Peers {
				t.Logf("log of peer %s:\n%s", peer.Name, peer.Log())
			}
		}
	})
	return cluster
}

// described waits until the peers know their sources' tables. On a busy machine
// they take clients before that.
func described(t testing.TB, cluster *testbed.Cluster) *testbed.Cluster {
	for _, peer := range cluster.Peers {
		check(t, testbed.Await(patient(t), func() error {
			_, err := peer.Query(patient(t), "TABLE no_such_table")
			if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Detail != "" {
				return errors.New(refusal.Detail)
			}
			return nil
		}))
	}
	return cluster
}

// fixture is a site that tests share and never write to, with peers that serve
// it as the sources crm (the dimensions) and sales (the shards). Each part
// starts when it is first asked for.
type fixture struct {
	site       func(testing.TB) *testbed.Site
	one, three func(testing.TB) *testbed.Cluster
	oracle     func(testing.TB) *compare.Client
}

var (
	tpchSite = generatedSite(tpch.Tables(tpchScale))

	edgeFixture = newFixture(lazy(func(t testing.TB) *testbed.Site { return scriptSite(t, readTestdata(t, "edge_schema.sql")) }), nil)
	ssbFixture  = newFixture(generatedSite(ssb.Tables(ssbScale, ssb.Dense)), nil)
	tpchFixture = newFixture(tpchSite, nil)
	// colocatedFixture tells the peers that an order's lines live on its shard.
	colocatedFixture = newFixture(tpchSite, testbed.ShardKeys(tpch.Tables(tpchScale)))
)

func newFixture(site func(testing.TB) *testbed.Site, factOptions map[string]testbed.Table) *fixture {
	cluster := func(peers int) func(testing.TB) *testbed.Cluster {
		return lazy(func(t testing.TB) *testbed.Cluster {
			program, sources := binary(t), site(t).Sources("crm", "sales")
			sources[1].Tables = factOptions
			// A fixed limit keeps the plans the same on every machine.
			cluster, err := testbed.StartCluster(patient(t), program, testbed.Config{Peers: peers, Sources: sources, More: "memory_limit: 1GB\n"})
			check(t, err)
			atExit(cluster.Stop)
			return described(t, cluster)
		})
	}
	return &fixture{site: site, one: cluster(1), three: cluster(3), oracle: lazy(func(t testing.TB) *compare.Client {
		client := compare.NewClient(site(t).Oracle.URL())
		atExit(func() error { client.Close(); return nil })
		return client
	})}
}

// entrances are the ways into a fixture: the single peer, and each of the three.
var entrances = []string{"one", "a", "b", "c"}

func (f *fixture) peer(t testing.TB, entrance string) *testbed.Peer {
	if entrance == "one" {
		return f.one(t).Peers[0]
	}
	return f.three(t).Peers[slices.Index(entrances, entrance)-1]
}

// connect returns a client that closes when the test ends.
func connect(t testing.TB, url string) *compare.Client {
	client := compare.NewClient(url)
	t.Cleanup(client.Close)
	return client
}

// query runs a script through a peer, and returns the last rows as lines of
// values with bars between them.
func query(t testing.TB, peer *testbed.Peer, sql string) string {
	t.Helper()
	rows, err := peer.Query(patient(t), sql)
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	var lines []string
	for _, row := range rows {
		lines = append(lines, strings.Join(row, "|"))
	}
	return strings.Join(lines, "\n")
}
