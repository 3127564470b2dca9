package integration

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/testbed"
)

const (
	// retailPoolSize is small, so that statements have to wait for connections.
	retailPoolSize = 4
	retailPassword = "sesame"
	bigSale        = "SELECT id, store_id, amount FROM sales.f_sale WHERE amount > 1000"
	retailJoin     = "SELECT count(*) FROM f_sale JOIN d_store USING (store_id)"
	retailJoinRows = "2572"
	stuckJoin      = "SELECT name, count(*) FROM f_stuck JOIN d_store USING (store_id) GROUP BY name"
	endlessJoin    = "SELECT id, name FROM f_endless JOIN d_store USING (store_id)"
)

// retailSite holds the tables that clients are tested on. Its oracle has them in
// the same schemas as the peers, so that even catalogs can be compared.
var retailSite = lazy(func(t testing.TB) *testbed.Site {
	site := scriptSite(t, readTestdata(t, "clients/schema.sql"))
	check(t, site.Oracle.Exec(patient(t), `
		CREATE SCHEMA crm; CREATE SCHEMA sales;
		DO $$
		DECLARE name text;
		BEGIN
			FOR name IN SELECT table_name FROM information_schema.tables WHERE table_schema = 'public' LOOP
				EXECUTE format('ALTER TABLE %I SET SCHEMA %I', name, CASE WHEN name LIKE 'f%' THEN 'sales' ELSE 'crm' END);
			END LOOP;
			EXECUTE format('ALTER DATABASE %I SET search_path = crm, sales, public', current_database());
		END $$;
		CREATE VIEW public.big_sale AS `+bigSale))
	return site
})

// retailCluster is three peers that serve retailSite. Each logs in upstream as a
// role of its own, which may write, so that only the peer stands in the way.
var retailCluster = lazy(func(t testing.TB) *testbed.Cluster {
	site := retailSite(t)
	for i := range 3 {
		check(t, site.Dimensions.Exec(patient(t), fmt.Sprintf(
			"CREATE ROLE retail_%s LOGIN PASSWORD 'shop' IN ROLE pg_read_all_data, pg_write_all_data", testbed.PeerName(i))))
	}
	sources := site.Sources("crm", "sales")
	for i, source := range sources {
		sources[i].PoolSize = retailPoolSize
		for j, text := range source.URLs {
			u, err := url.Parse(text)
			check(t, err)
			source.URLs[j] = strings.Replace(text, u.User.String(), "retail_${PEER}:shop", 1) + "&connect_timeout=90"
		}
	}
	sharded := testbed.Table{Replicated: new(false)}
	sources[1].Tables = map[string]testbed.Table{"f_sale": {ShardKey: "id"}, "f_stuck": sharded, "f_endless": sharded}
	cluster, err := testbed.StartCluster(patient(t), binary(t), testbed.Config{
		Peers: 3, Sources: sources, More: fmt.Sprintf("memory_limit: 1GB\nviews: {big_sale: %q}\n", bigSale),
		Users: []string{
			"{name: analyst, password: " + retailPassword + "}",
			"{name: clerk, password: " + retailPassword + ", allow: [crm.d_store, public.big_sale]}",
		},
	})
	check(t, err)
	atExit(cluster.Stop)
	return cluster
})

// login is one connection, for tests that care about its state.
type login struct {
	*pgconn.PgConn
	t testing.TB
}

func logIn(t testing.TB, url string) login {
	t.Helper()
	conn, err := pgconn.Connect(patient(t), url)
	check(t, err)
	t.Cleanup(func() { conn.Close(context.WithoutCancel(t.Context())) })
	return login{conn, t}
}

// outcome returns an error's SQLSTATE, or else its text.
func outcome(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return fmt.Sprint(err)
}

// ask returns a script's last rows, as query does, or the outcome of its error.
func (l login) ask(sql string) string {
	rows, err := testbed.Query(patient(l.t), l.PgConn, sql)
	if err != nil {
		return outcome(err)
	}
	var lines []string
	for _, row := range rows {
		lines = append(lines, strings.Join(row, "|"))
	}
	return strings.Join(lines, "\n")
}

// expect asks each script in turn; each is followed by its answer.
func (l login) expect(pairs ...string) {
	l.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := l.ask(pairs[i]); got != pairs[i+1] {
			l.t.Errorf("%.200s: got %q, want %q", pairs[i], got, pairs[i+1])
		}
	}
}

// await asks until the answer is the wanted one.
func (l login) await(sql, want string) {
	l.t.Helper()
	check(l.t, testbed.Await(patient(l.t), func() error {
		if got := l.ask(sql); got != want {
			return fmt.Errorf("%s: got %q, want %q", sql, got, want)
		}
		return nil
	}))
}

// begin starts a script, and returns where its answer will arrive.
func (l login) begin(sql string) <-chan string {
	answer := make(chan string, 1)
	go func() { answer <- l.ask(sql) }()
	return answer
}

// Queries for the retail upstream server.
const (
	retailBackends = " FROM pg_stat_activity WHERE usename LIKE 'retail%'"
	stuckShards    = "SELECT count(DISTINCT datname)" + retailBackends + " AND wait_event = 'PgSleep'"
	busyBackends   = "SELECT state, query" + retailBackends + " AND state <> 'idle'"
)

// awaitRest waits until no peer of retailCluster works for a client, and no upstream for a peer.
func awaitRest(t testing.TB) {
	t.Helper()
	logIn(t, retailSite(t).Dimensions.URL()).await(busyBackends, "")
	logIn(t, retailCluster(t).Peers[0].URL()).await("SELECT query FROM starcast.queries WHERE state = 'running' AND pid <> pg_backend_pid()", "")
}
