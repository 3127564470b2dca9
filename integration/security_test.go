package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/testbed"
)

func TestAllowListsHoldOnEveryPath(t *testing.T) {
	peer := retailCluster(t).Peers[1]
	// Another user leaves the forbidden table in memory, as a broadcast and as a cached copy.
	const secret = "SELECT max(salary) FROM f_sale JOIN d_salary USING (store_id)"
	admin := logIn(t, peer.URL())
	admin.expect(secret, "$98,777.25", "CALL starcast.cache('crm.d_salary')", "",
		"SELECT count(*) > 0 FROM starcast.cached_tables WHERE name = 'crm.d_salary'", "t",
		"SELECT count(*) > 0 FROM starcast.broadcasts WHERE name LIKE '%salary%'", "t")
	defer admin.expect("CALL starcast.uncache('crm.d_salary')", "")

	clerk := logIn(t, peer.URLAs("clerk", retailPassword))
	clerk.expect("SELECT count(*) FROM big_sale JOIN d_store USING (store_id)", logIn(t, retailSite(t).Oracle.URL()).ask(
		"SELECT count(*) FROM big_sale JOIN d_store USING (store_id)"),
		"CREATE TEMP VIEW mine AS TABLE d_salary; CREATE TEMP VIEW outer_one AS TABLE mine; PREPARE p AS TABLE d_salary", "")
	for _, sql := range []string{
		secret, "TABLE d_salary", "TABLE f_sale", "TABLE d_flagship", "SELECT count(*) FROM ONLY d_salary", "SELECT FROM d_salary WHERE false",
		"TABLE mine", "TABLE outer_one", "EXECUTE p", "EXPLAIN EXECUTE p", "EXPLAIN TABLE d_salary", "EXPLAIN ANALYZE TABLE mine",
		"COPY d_salary TO STDOUT", "COPY (TABLE mine) TO STDOUT", "DECLARE c CURSOR WITH HOLD FOR TABLE d_salary",
		"CREATE TEMP TABLE t AS TABLE d_salary", "SELECT * INTO TEMP t FROM d_salary",
		"CREATE TEMP TABLE t (n int); INSERT INTO t VALUES ((SELECT count(*) FROM d_salary))",
		"SELECT (SELECT max(salary) FROM d_salary) FROM d_store", "WITH s AS (TABLE d_salary) SELECT * FROM d_store, s",
		"SELECT * FROM big_sale, LATERAL (SELECT note FROM f_sale WHERE f_sale.id = big_sale.id) AS n",
		"SELECT /*+ BROADCAST(s) */ * FROM d_store JOIN d_salary s USING (store_id)",
		"SELECT table_to_xml('d_salary', true, true, '')", "TABLE pg_statistic", "CALL starcast.cache('d_store')",
	} {
		clerk.expect(sql, "42501")
	}
	if got := outcome(clerk.ExecParams(patient(t), "SELECT * FROM d_salary WHERE store_id = $1", [][]byte{{'1'}}, nil, nil, nil).Read().Err); got != "42501" {
		t.Errorf("by the extended protocol: got %s", got)
	}
	clerk.expect(
		"SELECT table_name FROM information_schema.tables WHERE table_schema IN ('crm', 'sales', 'public') ORDER BY 1", "big_sale\nd_store",
		"SELECT tablename FROM pg_stats WHERE schemaname IN ('crm', 'sales')", "",
		"SELECT name FROM starcast.cached_tables UNION ALL SELECT name FROM starcast.broadcasts EXCEPT SELECT 'crm.d_store'", "",
		"SELECT DISTINCT usename FROM starcast.queries", "clerk",
		"SELECT DISTINCT source, address FROM starcast.shards", "crm|",
		"SELECT count(*) FROM pg_stat_get_activity(NULL) WHERE query LIKE '%sala' || 'ry%' AND usesysid <> 'clerk'::regrole", "0")

	// Rows that were handed over to one session are out of every other's reach, even the same user's.
	admin.expect("BEGIN; DECLARE c CURSOR FOR TABLE d_salary", "")
	defer admin.expect("COMMIT", "")
	for _, other := range []login{clerk, logIn(t, peer.URL())} {
		for name := range strings.SplitSeq(admin.ask("SELECT oid::regclass FROM pg_class WHERE relname ~ '^rows_'"), "\n") {
			if got := other.ask("TABLE " + name); strings.Contains(got, "$98") {
				t.Errorf("%s shows %q", name, got)
			}
		}
	}
}

// TestAdminsAreConfinedToo asks as the user with the most rights.
func TestAdminsAreConfinedToo(t *testing.T) {
	admin, file := logIn(t, retailCluster(t).Peers[0].URL()), filepath.Join(newFolder(t), "out")
	for want, statements := range map[string][]string{
		"25006": {
			"INSERT INTO d_region VALUES (9, 'west')", "UPDATE f_sale SET amount = 0", "DELETE FROM big_sale", "COPY d_region FROM STDIN",
			"WITH gone AS (DELETE FROM f_sale RETURNING id) SELECT count(*) FROM gone", "SELECT * FROM d_store FOR UPDATE",
			"EXPLAIN ANALYZE DELETE FROM f_sale", "PREPARE p AS DELETE FROM f_sale; EXECUTE p", "CREATE TABLE t ()",
			"ALTER ROLE starcast SUPERUSER", "CREATE ROLE r", "ALTER SYSTEM SET work_mem = '1TB'", "CREATE EXTENSION dblink", "LOAD 'plpgsql'",
			"CREATE FUNCTION pg_temp.f() RETURNS int RETURN 1", "GRANT SELECT ON d_salary TO clerk",
		},
		"42501": {
			"TRUNCATE f_sale", "DROP TABLE d_store", "ALTER TABLE d_store ADD c int", "SELECT 1; LOCK d_store",
			"COPY d_store TO '" + file + "'", "COPY d_store TO PROGRAM 'true'", "CREATE TEMP TABLE t (a text); COPY t FROM 'PG_VERSION'",
			"SELECT pg_read_file('PG_VERSION')", "SELECT pg_read_file('PG_VERSION') FROM f_sale", "SELECT pg_ls_dir('.') FROM d_store",
			"SELECT lo_import('PG_VERSION') FROM d_store", "SELECT lo_create(0) FROM f_sale", "SELECT pg_reload_conf() FROM f_sale",
			"SELECT query_to_xml('SELECT 1', true, true, '') FROM d_store",
			"SET ROLE starcast_owner", "SET SESSION AUTHORIZATION starcast_owner", "SELECT set_config('role', 'starcast_owner', false) FROM d_store",
			"SET temp_file_limit = -1", "TABLE pg_authid",
		},
		"0A000": {"DO 'BEGIN END'", "CREATE TEMP VIEW v AS TABLE d_region; DELETE FROM v"},
		"22023": {"SET work_mem = '1TB'", "SELECT set_config('work_mem', '1TB', true), set_config('work_mem', '1MB', true) FROM d_store"},
		"54001": {"SELECT " + strings.Repeat("1 + ", 100_000) + "1"},
		"54000": {"SELECT '" + strings.Repeat("x", 4<<20) + "'"},
	} {
		for _, sql := range statements {
			admin.expect(sql, want)
		}
	}

	// Functions with side effects, or that tell of the server, run on the companion.
	admin.expect("SELECT count(pg_advisory_lock(id)::text) FROM f_sale WHERE id < 4", "3",
		"SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()", "3",
		"SELECT DISTINCT current_user, current_database(), current_setting('is_superuser'), inet_server_port() FROM f_sale", "starcast|starcast|off|",
		retailJoin, retailJoinRows)
	logIn(t, retailSite(t).Dimensions.URL()).expect("SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND usename LIKE 'retail%'", "0")

	for _, parameter := range []string{"options=-crole%3Dstarcast_owner", "session_authorization=starcast_owner", "replication=database"} {
		if conn, err := pgconn.Connect(patient(t), retailCluster(t).Peers[0].URL()+"&"+parameter); err == nil {
			login{conn, t}.expect("SELECT current_user, session_user", "starcast|starcast")
			check(t, conn.Close(patient(t)))
		}
	}
}

func TestTLSAndLoginLimits(t *testing.T) {
	const encryption = "SELECT ssl, version FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
	secure := func(peer *testbed.Peer, mode string) string {
		return strings.Replace(peer.URL(), "sslmode=disable", "channel_binding=require&sslmode="+mode, 1)
	}
	requireMentions(t, psql(t, secure(retailCluster(t).Peers[0], "require"), encryption), "t|TLSv1.3")

	certificate := filepath.Join(t.TempDir(), "server.pem")
	writeCertificate(t, certificate, "test", time.Now().Add(time.Hour))
	config := edgeConfig(t, 1)
	config.More = fmt.Sprintf("tls: {cert: %q, key: %[1]q}\nmax_connections: 2\n", certificate)
	peer := startCluster(t, config).Peers[0]
	verified := secure(peer, "verify-full&sslrootcert="+certificate)
	requireMentions(t, psql(t, verified, encryption), "t|TLSv1.3")

	refusal := func(url string) string {
		conn, err := pgconn.Connect(patient(t), url)
		if err == nil {
			check(t, conn.Close(patient(t)))
		}
		return outcome(err)
	}
	logIn(t, verified+"&sslnegotiation=direct").await("SELECT count(*) FROM pg_stat_activity", "1")
	logIn(t, peer.URL()).expect(encryption, "f|")
	requireMentions(t, refusal(peer.URL()), "53300")
	requireMentions(t, refusal(peer.URLAs(testbed.User, "")), "28P01")
	for range 9 {
		requireMentions(t, refusal(peer.URLAs(testbed.User, "guess")), "28P01")
	}
	requireMentions(t, refusal(peer.URL()), "28000")
}

func TestPeerWithWrongSecretStaysOutside(t *testing.T) {
	cluster := retailCluster(t)
	text, err := os.ReadFile(cluster.ConfigFile)
	check(t, err)
	file := filepath.Join(t.TempDir(), "starcast.yaml")
	check(t, os.WriteFile(file, regexp.MustCompile(`secret: "\w+"`).ReplaceAll(text, []byte("secret: not-the-secret-at-all")), 0o600))
	stranger := run(t, []string{"PEER=a"}, "serve", "--config", file, "--listen", testbed.AnyPort, "--http", testbed.AnyPort, "--cluster-name", "stranger",
		"--cluster-gossip", testbed.AnyPort, "--cluster-flight", testbed.AnyPort, "--cluster-join", cluster.Peers[0].Gossip)
	addresses, err := stranger.AwaitReady(patient(t))
	check(t, err)
	requireMentions(t, stranger.Log(), "secret")

	const members = "SELECT name FROM starcast.peers ORDER BY 1"
	logIn(t, cluster.Peers[0].URL()).expect(members, "a\nb\nc", retailJoin, retailJoinRows)
	logIn(t, addresses.URLAs(testbed.User, cluster.Password)).expect(members, "stranger",
		"SELECT count(*) FROM pg_stat_activity", "1", "SELECT count(*) FROM starcast.broadcasts", "0")
}
