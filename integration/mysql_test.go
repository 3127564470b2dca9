package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"starcast/internal/dataset"
	"starcast/internal/mariadbtest"
	"starcast/internal/ssb"
	"starcast/internal/testbed"
)

var mariaDB = lazy(func(t testing.TB) *mariadbtest.Server {
	server, err := mariadbtest.Start(patient(t))
	check(t, err)
	atExit(server.Stop)
	return server
})

func newMariaDB(t testing.TB, script string) *mariadbtest.Database {
	db, err := mariaDB(t).NewDatabase(patient(t))
	check(t, err)
	check(t, db.Exec(patient(t), script))
	return db
}

// mysqlSite has the oracle for testdata/mysql, and what of it is in PostgreSQL.
var mysqlSite = lazy(func(t testing.TB) *testbed.Site {
	site := scriptSite(t, readTestdata(t, "mysql/postgres.sql"))
	check(t, site.Oracle.Exec(patient(t), readTestdata(t, "mysql/oracle.sql")+readTestdata(t, "mysql/rows.sql")))
	return site
})

// mysqlSources are the rest: shop has product, and the three shards of till have sale.
var mysqlSources = lazy(func(t testing.TB) []testbed.Source {
	script := readTestdata(t, "mysql/mariadb.sql") + readTestdata(t, "mysql/rows.sql")
	shop := testbed.Source{Name: "shop", URLs: []string{newMariaDB(t, script+"DROP VIEW large_sale; DROP TABLE sale").URL()}}
	till := testbed.Source{Name: "till", Tables: map[string]testbed.Table{"sale": {ShardKey: "id"}}}
	for i := range 3 {
		till.URLs = append(till.URLs, newMariaDB(t, fmt.Sprintf("%s DROP TABLE product; DELETE FROM sale WHERE id %% 3 <> %d", script, i)).URL())
	}
	return append(mysqlSite(t).Sources("crm", "sales"), shop, till)
})

// mysqlSSBSources are the Star Schema Benchmark with its facts on two MariaDB shards.
var mysqlSSBSources = lazy(func(t testing.TB) []testbed.Source {
	sales := testbed.Source{Name: "sales"}
	for i := range 2 {
		db := newMariaDB(t, "DO 0")
		check(t, db.Load(patient(t), ssb.Tables(ssbScale, ssb.Dense).Facts(), dataset.Part{Index: i, Of: 2}))
		sales.URLs = append(sales.URLs, db.URL())
	}
	return []testbed.Source{ssbFixture.site(t).Sources("crm", "sales")[0], sales}
})

func TestMySQLCases(t *testing.T) {
	uncached := slices.DeleteFunc(slices.Clone(modes), func(m mode) bool { return m.cached })
	for _, s := range []struct {
		suite
		sources func(testing.TB) []testbed.Source
		modes   []mode
	}{
		{suite{"edge", newFixture(mysqlSite, nil), fromFile("mysql/cases.sql")}, mysqlSources, uncached},
		{suite{"ssb", ssbFixture, builtIn(ssb.Queries)}, mysqlSSBSources, modes[:1]},
	} {
		for _, peers := range []int{1, 3} {
			t.Run(fmt.Sprintf("%s/%d", s.name, peers), func(t *testing.T) {
				cluster := startCluster(t, testbed.Config{Peers: peers, Sources: s.sources(t)})
				for _, m := range s.modes {
					t.Run(m.name, func(t *testing.T) { s.fixture.run(t, cluster.Peers[peers-1], m, newCases(t, s.queries(t))) })
				}
			})
		}
	}
}

func TestMySQLChanges(t *testing.T) {
	const tables = "CREATE TABLE copied (id int); INSERT INTO copied VALUES (1); CREATE TABLE later (id int);"
	db := newMariaDB(t, "CREATE TABLE t (id int, day date NOT NULL); INSERT INTO t VALUES (1, '0000-00-00')")
	long := strings.Repeat("é", 40) // MySQL counts a name's characters, and PostgreSQL its bytes
	check(t, db.Exec(patient(t), fmt.Sprintf("CREATE TABLE Mixed (%s int PRIMARY KEY, Code int UNIQUE); INSERT INTO Mixed VALUES (1, 2)", long)))
	first, second := newMariaDB(t, tables), newMariaDB(t, tables)
	peer := startCluster(t, testbed.Config{Peers: 1, Sources: []testbed.Source{
		{Name: "shop", URLs: []string{db.URL()}}, {Name: "till", URLs: []string{first.URL(), second.URL()}},
	}}).Peers[0]
	expect := func(sql, want string) {
		t.Helper()
		if got := query(t, peer, sql); got != want {
			t.Errorf("%s: got %q, want %q", sql, got, want)
		}
	}
	expectError := func(sql, want string) {
		t.Helper()
		if _, err := peer.Query(patient(t), sql); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got error %v, want %q", sql, err, want)
		}
	}

	expect("SELECT id FROM t WHERE day IS NULL", "1")
	query(t, peer, "CALL starcast.cache('shop.t')")
	check(t, db.Exec(patient(t), "INSERT INTO t VALUES (2, '2024-01-01')"))
	expect("SET starcast.max_staleness = '1h'; SELECT sum(id) FROM t", "1")
	expect("SELECT sum(id) FROM t", "3")

	check(t, db.Exec(patient(t), "ALTER TABLE t MODIFY id decimal(5,1)"))
	expect("SELECT sum(id) FROM t", "3.0")
	check(t, db.Exec(patient(t), `ALTER TABLE t MODIFY id text; UPDATE t SET id = 'a\0'`))
	expectError("SELECT id FROM t", "NUL")

	expect(`SELECT * FROM "Mixed" WHERE "Code" = 2 AND `+long+" = 1", "1|2")

	expectError("SELECT * FROM copied", "looks the same")
	expect("SELECT count(*) FROM later", "0")
	for _, shard := range []*mariadbtest.Database{first, second} {
		check(t, shard.Exec(patient(t), "INSERT INTO later VALUES (1)"))
	}
	expectError("SELECT * FROM later", "looks the same")
}
