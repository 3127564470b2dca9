package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"starcast/integration/compare"
	"starcast/internal/pgtest"
	"starcast/internal/testbed"
)

// shopTables makes tables that tests may change.
const shopTables = `
	CREATE TYPE grade AS ENUM ('low', 'high');
	CREATE TABLE d_shop (shop integer PRIMARY KEY, name text, grade grade);
	INSERT INTO d_shop VALUES (0, 'north', 'low'), (1, 'south', 'high'), (2, 'east', 'low');
	CREATE TABLE f_live (id integer PRIMARY KEY, shop integer, amount integer);
	INSERT INTO f_live SELECT g, g % 4, g FROM generate_series(1, 60) g;
	CREATE TABLE f_cached (LIKE f_live INCLUDING ALL);
	INSERT INTO f_cached TABLE f_live;
	CREATE VIEW f_large AS SELECT * FROM f_live WHERE amount > 30`

const shopTotals = `SELECT name, count(*), sum(amount) FROM (TABLE f_live UNION ALL TABLE f_cached UNION ALL TABLE f_large) f
	JOIN d_shop USING (shop) GROUP BY 1`

// shop is a site whose upstreams change under three peers.
type shop struct {
	*testbed.Site
	peers   []*testbed.Peer
	oracle  *compare.Client
	clients []*compare.Client
}

// change runs a script on the oracle and on some upstreams.
func (s *shop) change(t *testing.T, script string, upstreams ...*testbed.Database) {
	t.Helper()
	for _, database := range append(slices.Clip(upstreams), s.Oracle) {
		check(t, database.Exec(patient(t), script))
	}
}

// requireFresh asks each peer once, in a session that is older than the changes.
func (s *shop) requireFresh(t *testing.T, sql string) {
	t.Helper()
	for i, client := range s.clients {
		want, err := s.oracle.Ask(patient(t), compare.Case{SQL: sql}, compare.Formats[i%2])
		check(t, err)
		requireAnswer(t, client, compare.Case{SQL: sql}, want)
	}
}

// commitUnder runs a script upstream, and commits it only once read waits for its locks.
func (s *shop) commitUnder(t *testing.T, upstream *testbed.Database, script string, read func() error) {
	t.Helper()
	writer, err := pgconn.Connect(patient(t), upstream.URL())
	check(t, err)
	defer writer.Close(patient(t))
	check(t, writer.Exec(patient(t), "BEGIN;"+script).Close())
	var reader errgroup.Group
	reader.Go(read)
	waited := testbed.Await(patient(t), func() error {
		rows, err := upstream.Query(patient(t), "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()")
		if err == nil && len(rows) == 0 {
			return errors.New("no reader waits")
		}
		return err
	})
	check(t, errors.Join(waited, writer.Exec(patient(t), "COMMIT").Close(), reader.Wait()))
}

// expectRows returns a function that fails unless a peer gives these rows.
func expectRows(t *testing.T, peer *testbed.Peer, sql, want string) func() error {
	return func() error {
		rows, err := peer.Query(patient(t), sql)
		if got := strings.TrimSpace(testbed.Lines(rows)); err == nil && got != want {
			return fmt.Errorf("%s: got %q, want %q", sql, got, want)
		}
		return err
	}
}

func TestChangingUpstreams(t *testing.T) {
	s := &shop{Site: scriptSite(t, shopTables)}
	sources := s.Sources("crm", "sales")
	sources[1].Tables = map[string]testbed.Table{"f_cached": {Cache: true}}
	// With no timed refresh, only a query can notice a change. Four threads split a scan on any machine.
	s.peers = described(t, startCluster(t, testbed.Config{
		Peers: 3, Sources: sources, More: "catalog_refresh: 0\n", Env: []string{"GOMAXPROCS=4"},
	})).Peers
	s.oracle = connect(t, s.Oracle.URL())
	for _, peer := range s.peers {
		s.clients = append(s.clients, connect(t, peer.URL()))
	}
	query(t, s.peers[0], "CALL starcast.cache('sales.f_cached')")
	s.requireFresh(t, shopTotals)

	t.Run("commits", s.testCommits)
	t.Run("reloads", s.testReloads)
	t.Run("slow loads", s.testSlowLoads)
	t.Run("updates during a parallel scan", s.testParallelScan)
	t.Run("altered tables", s.testAlteredTables)
	t.Run("new tables", s.testNewTables)
}

func (s *shop) testCommits(t *testing.T) {
	for i, shard := range s.Shards {
		for _, table := range []string{"f_live", "f_cached"} {
			s.change(t, fmt.Sprintf("INSERT INTO %[1]s VALUES (300 + %[2]d, 1, 1000); DELETE FROM %[1]s WHERE id = 3 + %[2]d", table, i), shard)
			s.requireFresh(t, shopTotals)
		}
	}
	for _, script := range []string{
		"UPDATE d_shop SET name = 'west' WHERE shop = 2", "INSERT INTO d_shop VALUES (3, 'docks')", "DELETE FROM d_shop WHERE shop = 0",
	} {
		s.change(t, script, s.Dimensions)
		s.requireFresh(t, shopTotals)
	}
}

// A snapshot that is older than a TRUNCATE sees neither the old rows nor the new.
func (s *shop) testReloads(t *testing.T) {
	for table, upstream := range map[string]*testbed.Database{"d_shop": s.Dimensions, "f_live": s.Shards[1], "f_cached": s.Shards[2]} {
		reload := fmt.Sprintf("CREATE TEMP TABLE old AS TABLE %[1]s; TRUNCATE %[1]s; INSERT INTO %[1]s TABLE old", table)
		for _, sql := range []string{"SELECT count(*) FROM " + table, "SELECT count(*) FROM (" + shopTotals + ") s, generate_series(1, count)"} {
			s.commitUnder(t, upstream, reload, expectRows(t, s.peers[0], sql, query(t, s.peers[1], sql)))
		}
	}
	s.requireFresh(t, shopTotals)
}

// The lock on an index stops a reader after it has taken its snapshot, so what it
// loads is out of date before it arrives.
func (s *shop) testSlowLoads(t *testing.T) {
	for _, c := range []struct {
		upstream            *testbed.Database
		table, update, load string
	}{
		{s.Dimensions, "d_shop", "name = name || '!'", shopTotals},
		{s.Shards[0], "f_cached", "amount = amount + 1 WHERE id % 3 = 0", "CALL starcast.refresh('sales.f_cached')"},
		{s.Shards[1], "f_cached", "amount = amount + 1 WHERE id % 3 = 1", shopTotals},
	} {
		update := "UPDATE " + c.table + " SET " + c.update
		s.change(t, update, c.upstream)
		s.commitUnder(t, c.upstream, "ALTER INDEX "+c.table+"_pkey SET TABLESPACE pg_default;"+update, func() error {
			_, err := s.peers[0].Query(patient(t), c.load)
			return err
		})
		s.change(t, update)
		s.requireFresh(t, shopTotals)
	}
}

// Each transfer keeps the total, and moves rows from one range of pages to another.
func (s *shop) testParallelScan(t *testing.T) {
	check(t, s.Dimensions.Exec(patient(t), `CREATE TABLE account (id integer PRIMARY KEY, balance integer, note text) WITH (fillfactor = 10);
		INSERT INTO account SELECT g, 10, repeat('x', 200) FROM generate_series(1, 9000) g`))
	// The join keeps the rows from being added up upstream.
	const total = "SELECT count(*) || ' ' || sum(balance) FROM account JOIN (VALUES (1)) v (one) ON id >= one"
	s.awaitTable(t, "account")
	if plan := query(t, s.peers[0], "EXPLAIN ANALYZE "+total); strings.Contains(plan, "parts=1") || !strings.Contains(plan, "parts=") {
		t.Fatalf("the scan is not split:\n%s", plan)
	}
	writer, err := pgconn.Connect(patient(t), s.Dimensions.URL())
	check(t, err)
	defer writer.Close(patient(t))
	reading, stop := context.WithCancel(patient(t))
	defer stop()
	var writing errgroup.Group
	writing.Go(func() (err error) {
		for i := 0; err == nil && reading.Err() == nil; i++ {
			err = writer.Exec(patient(t), fmt.Sprintf(`WITH gone AS (DELETE FROM account WHERE id = %d RETURNING *)
				INSERT INTO account SELECT id, balance - 1, note FROM gone; UPDATE account SET balance = balance + 1 WHERE id = %d`, 1+i%9000, 9000-i*7%9000)).Close()
		}
		return err
	})
	for i := 0; i < 30 && err == nil; i++ {
		err = expectRows(t, s.peers[i%3], total, "9000 90000")()
	}
	stop()
	check(t, errors.Join(err, writing.Wait()))
}

func (s *shop) testAlteredTables(t *testing.T) {
	for _, script := range []string{
		"ALTER TABLE d_shop ADD city text DEFAULT 'Lima'",
		"ALTER TABLE d_shop ALTER shop TYPE real", // as wide as before
		"ALTER TABLE d_shop RENAME city TO town",
		"ALTER TYPE grade RENAME VALUE 'low' TO 'basic'",
		"ALTER TABLE d_shop DROP town, DROP CONSTRAINT d_shop_pkey; INSERT INTO d_shop VALUES (1, 'twin')",
	} {
		s.change(t, script, s.Dimensions)
		// While shop is a key, this join is dropped.
		s.requireFresh(t, "SELECT count(*) FROM f_live LEFT JOIN d_shop USING (shop)")
		s.requireFresh(t, "SELECT * FROM f_cached JOIN d_shop USING (shop)")
	}

	const retype = "ALTER TABLE f_cached ALTER amount TYPE real USING amount / 2.0"
	s.change(t, retype, s.Shards[:2]...)
	requireRefusal(t, s.peers[0], "SELECT * FROM f_cached", "42804", `"amount"`, `"sales/1"`, `"sales/3"`)
	check(t, s.Shards[2].Exec(patient(t), retype))
	s.awaitTable(t, "f_cached")
	s.requireFresh(t, "SELECT * FROM f_cached")
}

// awaitTable allows for a peer that is too busy to read the catalog at once.
func (s *shop) awaitTable(t *testing.T, table string) {
	for _, peer := range s.peers {
		check(t, testbed.Await(patient(t), expectRows(t, peer, "SELECT 1 FROM "+table+" LIMIT 1", "1")))
	}
}

func (s *shop) testNewTables(t *testing.T) {
	for i, shard := range s.Shards {
		s.change(t, fmt.Sprintf("CREATE TABLE IF NOT EXISTS f_new (id integer); INSERT INTO f_new VALUES (%d)", i), shard)
	}
	s.awaitTable(t, "f_new")
	s.requireFresh(t, "SELECT * FROM f_new JOIN f_live USING (id)")
	s.change(t, "DROP TABLE f_new", s.Shards...)
	s.requireFresh(t, "SELECT * FROM f_new")

	s.change(t, "CREATE TABLE currency AS SELECT 'EUR' AS code", s.Shards...)
	check(t, testbed.Await(patient(t), func() error {
		if _, err := s.peers[0].Query(patient(t), "TABLE currency"); err != nil && strings.Contains(err.Error(), "42P01") {
			return err
		}
		return nil
	}))
	requireRefusal(t, s.peers[0], "SELECT count(*) FROM currency", "55000", "looks the same on shards", "replicated: true")
}

// requireRefusal checks the SQLSTATE of a statement's error, and words in its texts.
func requireRefusal(t testing.TB, peer *testbed.Peer, sql, code string, words ...string) {
	t.Helper()
	_, err := peer.Query(patient(t), sql)
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || refusal.Code != code {
		t.Fatalf("%s: got %v, want SQLSTATE %s", sql, err, code)
	}
	requireMentions(t, refusal.Message+" "+refusal.Detail+" "+refusal.Hint, words...)
}

// TestUnlikeUpstreams runs the awkward cases on upstreams that agree on nothing
// but their tables. One shard is behind PgBouncer, and one is a hot standby.
func TestUnlikeUpstreams(t *testing.T) {
	primary, err := testbed.StartServer(patient(t), map[string]string{"jit": "off", "timezone": "Pacific/Chatham"})
	check(t, err)
	t.Cleanup(func() { check(t, primary.Stop()) })
	site := testbed.Servers{Dimensions: primary, Shards: slices.Repeat([]*testbed.Server{primary}, 3)}.Site("unlike")
	for database, own := range map[*testbed.Database][2]string{
		site.Dimensions: {"LOCALE_PROVIDER libc LOCALE 'C'", "TimeZone = 'Asia/Kathmandu'"},
		site.Shards[0]:  {"", "DateStyle = 'German, DMY'"},
		site.Shards[1]:  {"LOCALE_PROVIDER libc LOCALE 'C'", "TimeZone = 'America/Lima'"},
		site.Shards[2]:  {"LOCALE_PROVIDER icu ICU_LOCALE 'da-DK'", "extra_float_digits = -3"},
	} {
		check(t, primary.Database("postgres").Exec(patient(t), "CREATE DATABASE "+database.Name+" TEMPLATE template0 "+own[0]))
		check(t, database.Exec(patient(t), "ALTER DATABASE "+database.Name+" SET "+own[1]))
	}
	check(t, site.LoadScript(patient(t), readTestdata(t, "edge_schema.sql")))
	oids := map[string]bool{}
	for _, database := range append(slices.Clone(site.Shards), site.Dimensions) {
		rows, err := database.Query(patient(t), `SELECT '"Tier"'::regtype::oid`)
		check(t, err)
		oids[rows[0][0]] = true
	}
	if len(oids) != 4 {
		t.Fatalf("the enum has the OIDs %v in four databases", oids)
	}
	standby, err := primary.Standby(patient(t))
	check(t, err)
	t.Cleanup(func() { check(t, standby.Stop()) })
	follower := (&testbed.Server{Server: standby}).Database(site.Shards[2].Name)

	sources := site.Sources("crm", "sales")
	sources[1].URLs[1], sources[1].URLs[2] = pgtest.PgBouncer(t, site.Shards[1].URL(), 3), follower.URL()
	peer := described(t, startCluster(t, testbed.Config{Sources: sources})).Peers[0]
	edgeFixture.run(t, peer, mode{only: compare.Text}, newCases(t, slices.Concat(fromFile("edge.sql")(t), fromFile("idioms.sql")(t))))

	query(t, peer, "CALL starcast.cache('sales.f_gap')")
	for i, shard := range []*testbed.Database{site.Shards[1], follower} {
		requireRows(t, peer, "SELECT count(*) FROM f_gap", fmt.Sprint(6+i))
		check(t, site.Shards[1+i].Exec(patient(t), "INSERT INTO f_gap VALUES (100)"))
		check(t, testbed.Await(patient(t), func() error {
			rows, err := shard.Query(patient(t), "SELECT FROM f_gap WHERE id = 100")
			if err == nil && len(rows) == 0 {
				return errors.New("the row has not been replayed")
			}
			return err
		}))
		requireRows(t, peer, "SELECT count(*) FROM f_gap", fmt.Sprint(7+i))
	}
}
