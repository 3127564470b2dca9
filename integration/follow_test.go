package integration

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"starcast/integration/compare"
	"starcast/internal/dataset"
	"starcast/internal/ssb"
	"starcast/internal/testbed"
)

// logicalSettings let a server's log be followed, and flush asynchronous commits soon.
var logicalSettings = map[string]string{"wal_level": "logical", "wal_writer_delay": "10ms", "jit": "off", "deadlock_timeout": "20ms"}

// logicalServer is only written to by the test that is running.
var logicalServer = lazy(func(t testing.TB) *testbed.Server {
	server, err := testbed.StartServer(patient(t), logicalSettings)
	check(t, err)
	atExit(server.Stop)
	return server
})

var databaseCount atomic.Int64

func newDatabase(t testing.TB, server *testbed.Server, script string) *testbed.Database {
	t.Helper()
	database, err := server.NewDatabase(patient(t), fmt.Sprint("shop", databaseCount.Add(1)))
	check(t, err)
	check(t, database.Exec(patient(t), script))
	return database
}

// mirror is one database and a peer that serves it as the source shop.
type mirror struct {
	t                testing.TB
	peer             *testbed.Peer
	client, upstream login
}

func startMirror(t testing.TB, script string, source testbed.Source, more string) *mirror {
	return serveMirror(t, newDatabase(t, logicalServer(t), script), source, more)
}

func serveMirror(t testing.TB, database *testbed.Database, source testbed.Source, more string) *mirror {
	source.Name, source.URLs = "shop", []string{database.URL()}
	peer := startCluster(t, testbed.Config{Sources: []testbed.Source{source}, More: more}).Peers[0]
	return &mirror{t, peer, logIn(t, peer.URL()), logIn(t, database.URL())}
}

// published returns a source whose publication is named starcast, and which caches tables.
func published(cached ...string) testbed.Source {
	source := testbed.Source{Publication: "starcast", Tables: map[string]testbed.Table{}}
	for _, name := range cached {
		source.Tables[name] = testbed.Table{Cache: true}
	}
	return source
}

func (m *mirror) write(sql string) {
	m.t.Helper()
	_, err := testbed.Query(patient(m.t), m.upstream.PgConn, sql)
	check(m.t, err)
}

// status returns columns of a table's row in starcast.cached_tables.
func (m *mirror) status(table, columns string) string {
	return m.client.ask(fmt.Sprintf("SELECT %s FROM starcast.cached_tables WHERE name = 'shop.%s'", columns, table))
}

func (m *mirror) awaitStatus(table, columns string, parts ...string) {
	m.t.Helper()
	eventually(m.t, func() string { return m.status(table, columns) }, parts...)
}

func (m *mirror) awaitPlan(sql string, parts ...string) {
	m.t.Helper()
	eventually(m.t, func() string { return m.client.ask("EXPLAIN ANALYZE " + sql) }, parts...)
}

// agree requires the upstream's answer from the peer.
func (m *mirror) agree(sql string) {
	m.t.Helper()
	rows, err := testbed.Query(patient(m.t), m.upstream.PgConn, sql)
	check(m.t, err)
	var want []string
	for _, row := range rows {
		want = append(want, strings.Join(row, "|"))
	}
	if got := m.client.ask(sql); got != strings.Join(want, "\n") {
		m.t.Fatalf("%s: got\n%.2000s\nwant\n%.2000s", sql, got, strings.Join(want, "\n"))
	}
}

// vary replaces the constant 'anything', so that no earlier broadcast will do.
func vary(sql string) string { return strings.ReplaceAll(sql, "anything", rand.Text()) }

// agreeUntilCached repeats agree until the answer has come from the table's copy.
func (m *mirror) agreeUntilCached(table, sql string) {
	m.t.Helper()
	check(m.t, testbed.Await(patient(m.t), func() error {
		const hits = "coalesce(sum(hits), 0)"
		before := m.status(table, hits)
		if m.agree(vary(sql)); m.status(table, hits) == before {
			return fmt.Errorf("%s is read live:\n%s\n%s", table, m.status(table, "*"), m.client.ask("EXPLAIN "+sql))
		}
		return nil
	}))
}

const lostLog = "cached table stopped following"

const changingScript = `
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE keyed (id int PRIMARY KEY, n numeric, mood mood, moods mood[], essay text);
ALTER TABLE keyed ALTER essay SET STORAGE EXTERNAL;
INSERT INTO keyed SELECT g, g, 'sad', '{glad,NULL}', repeat(md5(g::text), 100 * g) FROM generate_series(1, 5) g;
CREATE TABLE twins (id int, tag text);
ALTER TABLE twins REPLICA IDENTITY FULL;
INSERT INTO twins SELECT g % 2, nullif(g % 3, 0) FROM generate_series(1, 30) g;
CREATE TABLE indexed (id int PRIMARY KEY, code text NOT NULL UNIQUE);
ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_code_key;
INSERT INTO indexed VALUES (1, 'a'), (2, 'b');
CREATE TABLE parted (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE parted_low PARTITION OF parted FOR VALUES FROM (0) TO (10);
CREATE TABLE parted_high (gone int, n int, id int NOT NULL);
ALTER TABLE parted_high DROP gone;
ALTER TABLE parted ATTACH PARTITION parted_high FOR VALUES FROM (10) TO (20);
INSERT INTO parted SELECT g, -g FROM generate_series(1, 19, 3) g;
CREATE TABLE large (id int PRIMARY KEY, n int);
CREATE TABLE unpublished (n int);
CREATE PUBLICATION starcast FOR TABLE keyed, twins, indexed, parted, large`

func TestFollowEachKindOfChange(t *testing.T) {
	tables := []string{"keyed", "twins", "indexed", "parted", "large"}
	m := startMirror(t, changingScript, published(tables...), "")
	m.client.await("SELECT count(*) FROM starcast.cached_tables WHERE following", strconv.Itoa(len(tables)))
	type step struct{ table, sql string }
	apply := func(steps ...step) {
		for _, s := range steps {
			t.Log(s.sql)
			m.write(s.sql)
			if s.table == "large" {
				m.agreeUntilCached(s.table, "SELECT count(*), sum(id), sum(n), sum(id::bigint * n) FROM large")
			} else {
				m.agreeUntilCached(s.table, "SELECT * FROM "+s.table+" ORDER BY 1, 2")
			}
			m.awaitStatus(s.table, "following", "t")
		}
	}

	apply(
		step{"keyed", "INSERT INTO keyed VALUES (6, 'NaN', 'glad', '{{sad},{glad}}', ''), (7, 1.50, NULL, NULL, NULL)"},
		step{"keyed", "UPDATE keyed SET n = n / 3"}, // the essays are not in the log
		step{"keyed", "UPDATE keyed SET id = -id WHERE id > 3"},
		step{"keyed", "DELETE FROM keyed WHERE id IN (2, -6)"},
		step{"keyed", "BEGIN; DELETE FROM keyed WHERE id = 1; SAVEPOINT s; DELETE FROM keyed; ROLLBACK TO s; COMMIT"},
		step{"keyed", "BEGIN; DELETE FROM keyed; ROLLBACK; INSERT INTO unpublished VALUES (1)"},
		step{"keyed", "BEGIN; SET LOCAL synchronous_commit = off; UPDATE keyed SET mood = 'glad'; COMMIT"},
		step{"twins", "DELETE FROM twins WHERE ctid IN (SELECT min(ctid) FROM twins GROUP BY id, tag)"},
		step{"twins", "UPDATE twins SET tag = NULL WHERE ctid IN (SELECT max(ctid) FROM twins GROUP BY id, tag)"},
		step{"indexed", "UPDATE indexed SET id = id + 10; UPDATE indexed SET code = 'c' WHERE id = 11; DELETE FROM indexed WHERE id = 12"},
		step{"parted", "UPDATE parted SET id = 19 - id, n = n * 2; INSERT INTO parted_high (id, n) VALUES (19, 5)"},
		step{"large", "INSERT INTO large SELECT g, g % 100 FROM generate_series(1, 80000) g"},
		step{"large", "UPDATE large SET n = n + 1 WHERE id % 4 = 0; DELETE FROM large WHERE id % 3 = 0; ANALYZE large"},
	)
	requireSilence(t, m.peer.Log(), lostLog)

	// The log does not describe these, so the table is loaded again.
	apply(
		step{"large", "TRUNCATE large; INSERT INTO large VALUES (1, 1)"},
		step{"twins", "ALTER TABLE twins ADD extra int DEFAULT 7"},
		step{"keyed", "ALTER TYPE mood RENAME VALUE 'glad' TO 'merry'"},
		step{"indexed", "ALTER TABLE indexed ALTER id TYPE int USING id + 1"},
		step{"parted", "ALTER TABLE parted DETACH PARTITION parted_low"},
	)
	m.write("ALTER PUBLICATION starcast DROP TABLE large; UPDATE large SET n = 2")
	apply(
		step{"large", "ALTER PUBLICATION starcast ADD TABLE large; ALTER PUBLICATION starcast SET (publish_via_partition_root)"},
		step{"parted", "ALTER TABLE parted ATTACH PARTITION parted_low FOR VALUES FROM (0) TO (10)"},
		step{"parted", "UPDATE parted SET id = id - 10 WHERE id IN (12, 15); UPDATE parted SET n = 0 WHERE id > 5"},
	)
	m.write("CREATE TABLE parted_brief PARTITION OF parted FOR VALUES FROM (20) TO (30); INSERT INTO parted VALUES (25, 1)")
	apply(step{"parted", "DROP TABLE parted_brief"})
}

// TestFollowedCopiesAnswerTheSuites has rows leave their copies and come back through
// the log, so that scans meet awkward values from there, deleted rows and small blocks.
func TestFollowedCopiesAnswerTheSuites(t *testing.T) {
	forEach := func(tables, statement string) string {
		return fmt.Sprintf(`;DO $$ DECLARE r text; BEGIN FOR r IN SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = 'public' AND %s
			LOOP EXECUTE format('%s', r); END LOOP; END $$;`, tables, statement)
	}
	database := newDatabase(t, logicalServer(t), readTestdata(t, "edge_schema.sql")+forEach("true", "ALTER TABLE %s REPLICA IDENTITY FULL"))
	upstream := logIn(t, database.URL())
	check(t, ssb.Tables(0.005, ssb.Dense).Load(patient(t), upstream.PgConn, dataset.LoadOptions{}))
	upstream.expect("CREATE PUBLICATION starcast FOR ALL TABLES", "")
	tables := strings.Split(upstream.ask("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"), "\n")
	m := serveMirror(t, database, published(tables...), "")
	const following = "SELECT count(*) FROM starcast.cached_tables WHERE following"
	m.client.await(following, strconv.Itoa(len(tables)))

	const again = "WITH old AS (DELETE FROM %1$s WHERE (ctid::text::point)[1]::int %% 9 < 2 RETURNING *) INSERT INTO %1$s TABLE old"
	m.write(forEach("tablename ~ '^[df]_'", strings.Replace(again, "< 2", "< 9", 1)) + forEach("true", again))
	m.awaitPlan("SELECT count(*) FROM lineorder", ": cached")
	missed := m.status("lineorder", "misses")
	client, oracle := connect(t, m.peer.URL()), connect(t, database.URL())
	for _, c := range newCases(t, append(fromFile("edge.sql")(t), ssb.Queries()...)) {
		want, err := oracle.Ask(patient(t), c, compare.Binary)
		check(t, err)
		requireAnswer(t, client, c, want)
	}
	m.client.expect(following, strconv.Itoa(len(tables)), "SELECT sum(hits) > 10 * (sum(misses) - "+missed+") FROM starcast.cached_tables WHERE requested", "t")
	requireSilence(t, m.peer.Log(), lostLog)
}

const starScript = `
CREATE TABLE store (store_id int PRIMARY KEY, name text, remark text);
INSERT INTO store SELECT g, 'store ' || g FROM generate_series(1, 3) g;
CREATE TABLE sale (id int PRIMARY KEY, store_id int, amount int);
INSERT INTO sale SELECT g, 1 + g % 3, g FROM generate_series(1, 1000) g;
ANALYZE;`

const starJoin = "SELECT /*+ BROADCAST(store) */ name, sum(amount) FROM sale JOIN store USING (store_id) WHERE name <> 'anything' GROUP BY 1 ORDER BY 1"

func TestFollowDimensionsTransactionsAndLag(t *testing.T) {
	m := startMirror(t, starScript+"CREATE PUBLICATION starcast FOR ALL TABLES", published("sale"), "")
	m.agreeUntilCached("store", starJoin)
	m.write("UPDATE store SET name = 'renamed' WHERE store_id = 2; UPDATE sale SET amount = 0 WHERE id < 10")
	m.agreeUntilCached("store", starJoin)
	m.agreeUntilCached("sale", starJoin)
	m.client.expect("SELECT name, requested, following FROM starcast.cached_tables ORDER BY 1", "shop.sale|t|t\nshop.store|f|t")

	// Writes to other tables do not even cost it a new broadcast.
	eventually(t, func() string {
		scans := m.status("store", "hits + misses")
		m.write("UPDATE sale SET amount = amount + 1 WHERE id = 1")
		m.agree(starJoin)
		return fmt.Sprint(m.status("store", "hits + misses") == scans)
	}, "true")

	repeatable := logIn(t, m.peer.URL())
	before := repeatable.ask("BEGIN ISOLATION LEVEL REPEATABLE READ;" + starJoin)
	m.write("DELETE FROM store WHERE store_id = 1; UPDATE sale SET amount = 1")
	m.agree(starJoin)
	m.agreeUntilCached("sale", starJoin)
	repeatable.expect(starJoin, before, "COMMIT", "", starJoin, m.upstream.ask(starJoin))

	const slots = " FROM pg_replication_slots WHERE database = current_database()"
	m.upstream.expect("SELECT count(*), bool_and(temporary)"+slots, "1|t")
	sender, err := strconv.Atoi(m.upstream.ask("SELECT active_pid" + slots))
	check(t, err)
	check(t, syscall.Kill(sender, syscall.SIGSTOP))
	thaw := sync.OnceFunc(func() { check(t, syscall.Kill(sender, syscall.SIGCONT)) })
	defer thaw()
	m.write("UPDATE sale SET amount = 2")
	m.agree(starJoin)
	m.awaitPlan(starJoin, "live (it has not caught up with the log)")
	m.awaitStatus("sale", "following AND lag_seconds > 0.1", "t")
	metrics := fetch(t, http.MethodGet, "http://"+m.peer.HTTP+"/metrics")
	requireMentions(t, metrics, "starcast_cache_following 2\n", "starcast_cache_not_following 0\n", "\nstarcast_cache_lag_seconds ")
	requireSilence(t, metrics, "starcast_cache_lag_seconds 0\n")
	console := url.URL{Scheme: "http", User: url.UserPassword(testbed.User, m.peer.Cluster.Password), Host: m.peer.HTTP}
	if page := fetch(t, http.MethodGet, console.String()); !regexp.MustCompile(`class="number lag">[\d.]*[1-9]`).MatchString(page) {
		t.Errorf("the console shows no lag:\n%s", page)
	}
	thaw()
	m.agreeUntilCached("sale", starJoin)
	m.awaitStatus("sale", "lag_seconds = 0", "t")
	requireSilence(t, m.peer.Log(), lostLog)

	m.client.expect("CALL starcast.uncache('shop.sale'); CALL starcast.uncache('shop.store')", "")
	m.upstream.await("SELECT count(*)"+slots, "0")
}

func TestFollowRefusesWhatThePublicationLeavesOut(t *testing.T) {
	m := startMirror(t, `
		CREATE TABLE some_rows AS SELECT g AS id, g AS n FROM generate_series(1, 5) g;
		CREATE TABLE some_columns AS TABLE some_rows;
		CREATE TABLE absent AS TABLE some_rows;
		CREATE TABLE derived (id int PRIMARY KEY, n int GENERATED ALWAYS AS (2 * id) STORED);
		CREATE PUBLICATION starcast FOR TABLE some_rows WHERE (id < 3), some_columns (id), derived`,
		published("some_rows", "some_columns", "absent", "derived"), "")
	for table, reason := range map[string]string{"some_rows": "filters its rows", "some_columns": "filters its rows or columns", "absent": "not in publication"} {
		m.awaitStatus(table, "state, following, lag_seconds, follow_error", "loaded|f||", reason)
		m.write("INSERT INTO " + table + " VALUES (9, 9)")
		m.agree("SELECT * FROM " + table + " ORDER BY id")
	}
	requireMentions(t, fetch(t, http.MethodGet, "http://"+m.peer.HTTP+"/metrics"), "starcast_cache_not_following 3\n")

	m.awaitStatus("derived", "following", "t")
	m.write("INSERT INTO derived VALUES (4)")
	m.agreeUntilCached("derived", "SELECT id FROM derived")
	m.agree("SELECT n FROM derived")
	m.awaitPlan("SELECT n FROM derived", `live (generated column "n" is not published)`)

	m.write("ALTER PUBLICATION starcast SET (publish = 'insert'); DELETE FROM derived")
	m.agree("SELECT id FROM derived")
	m.awaitStatus("derived", "following, follow_error", "f|", "leaves out some operations")
}

func TestCheckPrintsWhatFollowingNeeds(t *testing.T) {
	const config = "sources: {shop: {url: %q, publication: starcast, tables: {sale: {cache: true}, bare: {cache: true}}}}"
	const script = starScript + "CREATE TABLE bare AS SELECT 1 AS n;"
	database := newDatabase(t, logicalServer(t), script+"CREATE ROLE follower LOGIN PASSWORD 'sesame' IN ROLE pg_read_all_data")
	reader, err := url.Parse(database.URL())
	check(t, err)
	reader.User = url.UserPassword("follower", "sesame")
	output := runCheck(t, 0, nil, fmt.Sprintf(config, reader))
	requireMentions(t, output, `ALTER ROLE "follower" REPLICATION;`, "bare REPLICA IDENTITY FULL;", "0 problems, 3 warnings")
	check(t, database.Exec(patient(t), strings.Join(regexp.MustCompile(`(ALTER|CREATE) .*;`).FindAllString(output, -1), "")))
	requireMentions(t, runCheck(t, 0, nil, fmt.Sprintf(config, reader)), `"starcast" can be followed`, "shop.bare on shop: is published", "0 problems, 0 warnings")

	plain := newDatabase(t, sharedServers(t).Dimensions, script)
	requireMentions(t, runCheck(t, 0, nil, fmt.Sprintf(config, plain.URL())), "wal_level is replica", "ALTER SYSTEM SET wal_level = logical;")
}

// These change which rows a table has, with little or nothing written to its own catalog rows.
func TestFollowNoticesChildrenThatComeAndGo(t *testing.T) {
	m := startMirror(t, `
		CREATE TABLE elder AS SELECT 1 AS n;
		CREATE TABLE parted (n int PRIMARY KEY) PARTITION BY LIST (n);
		CREATE TABLE parted_one PARTITION OF parted FOR VALUES IN (1);
		CREATE TABLE parted_two PARTITION OF parted (CHECK (n = 2)) FOR VALUES IN (2);
		INSERT INTO parted VALUES (1), (2);
		CREATE PUBLICATION starcast FOR ALL TABLES`, published("elder", "parted"), "")
	m.client.await("SELECT count(*) FROM starcast.cached_tables WHERE following", "2")

	t.Run("a detach that waits for a reader", func(t *testing.T) {
		m := &mirror{t, m.peer, login{m.client.PgConn, t}, login{m.upstream.PgConn, t}}
		reader := logIn(t, logicalServer(t).Database(m.upstream.ask("SELECT current_database()")).URL())
		reader.expect("BEGIN; SELECT count(*) FROM parted", "2")
		m.upstream.expect("SET lock_timeout = 200", "", "ALTER TABLE parted DETACH PARTITION parted_two CONCURRENTLY", "55P03", "RESET lock_timeout", "")
		m.agreeUntilCached("parted", "SELECT n FROM parted ORDER BY 1")
	})

	m.write("CREATE TABLE heir () INHERITS (elder); INSERT INTO heir VALUES (2)")
	m.client.expect("SELECT n FROM ONLY elder", "0A000")
	m.agreeUntilCached("elder", "SELECT n FROM elder ORDER BY 1")
	m.write("INSERT INTO heir VALUES (3)")
	m.agreeUntilCached("elder", "SELECT n FROM elder ORDER BY 1")
}

// A migration reaches the shards one at a time.
func TestOneShardIsAlteredAlone(t *testing.T) {
	source := published("pair")
	source.Name, source.Tables["pair"] = "shop", testbed.Table{Cache: true, Replicated: new(false)}
	var shards []login
	for range 2 {
		database := newDatabase(t, logicalServer(t), "CREATE TABLE pair AS SELECT 1 AS a, 10 AS b; CREATE PUBLICATION starcast FOR ALL TABLES")
		source.URLs, shards = append(source.URLs, database.URL()), append(shards, logIn(t, database.URL()))
	}
	client := logIn(t, startCluster(t, testbed.Config{Peers: 2, Sources: []testbed.Source{source}}).Peers[0].URL())
	client.await("SELECT count(*) FROM starcast.cached_tables WHERE following", "2")
	const sums = "SELECT sum(a), sum(b) FROM pair"

	shards[0].expect("DROP TABLE pair; CREATE TABLE pair AS SELECT 10 AS b, 1 AS a", "")
	client.expect(sums, "2|20", sums, "2|20")
	shards[1].expect("ALTER TABLE pair ADD PRIMARY KEY (a)", "")
	client.expect(sums, "2|20")
}
