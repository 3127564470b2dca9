package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/integration/compare"
	"starcast/internal/testbed"
)

// choice is a query, and what the planner must make of it.
type choice struct {
	name, set, sql string
	// plan has texts that EXPLAIN ANALYZE must show, or after a "!" must not.
	plan []string
	// notices has a part of each notice, in order.
	notices []string
}

// requireChoices also compares each answer with the oracle's.
func (f *fixture) requireChoices(t *testing.T, entrance string, choices []choice) {
	peer := f.peer(t, entrance)
	client := connect(t, peer.URL())
	for _, c := range choices {
		t.Run(c.name, func(t *testing.T) {
			question := compare.Case{SQL: c.sql}
			want := f.expected(t, question, compare.Text)
			if want.Err != nil {
				t.Fatal(want.Err)
			}
			if c.set != "" {
				question = question.With("SET starcast." + c.set)
			}
			requireAnswer(t, client, question, want)
			plan, err := client.Explain(patient(t), question, "ANALYZE")
			check(t, err)
			for _, text := range c.plan {
				if text, unwanted := strings.CutPrefix(text, "!"); strings.Contains(plan, text) == unwanted {
					t.Errorf("is %q in the plan? got %t\n%s", text, unwanted, plan)
				}
			}
			if got := noticesOf(t, peer, strings.Join(append(question.Setup, c.sql), ";")); !slices.EqualFunc(got, c.notices, strings.Contains) {
				t.Errorf("got notices %q, want %q", got, c.notices)
			}
		})
	}
}

func noticesOf(t *testing.T, peer *testbed.Peer, script string) (notices []string) {
	config, err := pgconn.ParseConfig(peer.URL())
	check(t, err)
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) { notices = append(notices, notice.Message) }
	conn, err := pgconn.ConnectConfig(patient(t), config)
	check(t, err)
	defer conn.Close(patient(t))
	check(t, conn.Exec(patient(t), script).Close())
	return notices
}

func TestHints(t *testing.T) {
	const join, never = " id, name FROM f_sale f JOIN d_store d USING (store_id)", "broadcast_threshold = -1"
	hinted := func(hint string) string { return "SELECT /*+ " + hint + " */" + join }
	broadcast, shuffle := []string{"Broadcast Hash Join", "Broadcast d ", "Strategy: hint"}, []string{"Shuffle Hash Join", "Strategy: hint"}
	choices := []choice{
		{name: "none", sql: "SELECT" + join, plan: []string{"Broadcast d ", "within starcast.broadcast_threshold"}},
		{name: "no threshold", set: never, sql: "SELECT" + join, plan: []string{"Shuffle Hash Join"}},
		{name: "before the statement", set: never, sql: "/*+ BROADCAST(d) */ SELECT" + join, plan: broadcast},
		{name: "after JOIN", set: never, sql: "SELECT id FROM f_sale JOIN /*+ BROADCAST(d) */ d_store d USING (store_id)", plan: broadcast},
		{name: "the larger side", sql: hinted("BROADCAST(f)"), plan: []string{"Broadcast f "}},
		{name: "nested loop", sql: hinted("SHUFFLE_REPLICATE_NL(d)"), plan: []string{"Broadcast Nested Loop"}},
		{name: "subquery and CTE", set: never, plan: []string{"hint BROADCAST(c)", "hint BROADCAST(s)", "!Shuffle"},
			sql: `WITH c AS (SELECT store_id FROM d_store) SELECT /*+ BROADCAST(c, s) */ id
				FROM f_sale JOIN c USING (store_id) JOIN (SELECT item_id, max(pack) FROM d_item GROUP BY 1) s USING (item_id)`},
		{name: "two without a comma", plan: []string{"Shuffle Hash Join", "hint BROADCAST(i)"},
			sql: "SELECT /*+ MERGE(d) BROADCAST(i) */ id FROM f_sale JOIN d_store d USING (store_id) JOIN d_item i USING (item_id)"},
		{name: "preserved side", set: never, plan: []string{"Broadcast Hash Right Join"},
			sql: "SELECT /*+ BROADCAST(d) */ id, name FROM d_store d LEFT JOIN f_sale USING (store_id)"},
		{name: "inside a subquery", set: never, plan: []string{"Broadcast Hash Semi Join"},
			sql: "SELECT id FROM f_sale WHERE store_id IN (SELECT /*+ BROADCAST(d) */ store_id FROM d_store d)"},
		{name: "in a string", sql: "SELECT '/*+ MERGE(d) */'," + join, plan: []string{"!Shuffle"}},

		{name: "broadcast wins", sql: hinted("SHUFFLE_HASH(f), BROADCAST(d)"), plan: broadcast,
			notices: []string{"hint SHUFFLE_HASH(f) is not followed: BROADCAST(d) wins over it"}},
		{name: "broadcast wins on one table", sql: hinted("MERGE(d) BROADCAST(d)"), plan: broadcast,
			notices: []string{"hint MERGE(d) is not followed: BROADCAST(d) wins over it"}},
		{name: "both sides", sql: hinted("BROADCAST(f, d)"), plan: broadcast, notices: []string{"BROADCAST(f) is not followed: the other side"}},
		{name: "unknown", sql: hinted("REPARTITION(3) MERGE(d)"), plan: shuffle, notices: []string{"hint REPARTITION ignored: there is no such hint"}},
		{name: "no argument", sql: hinted("BROADCAST"), notices: []string{"takes the names of tables"}},
		{name: "malformed", sql: hinted("+"), notices: []string{"syntax error"}},
		{name: "names nothing", sql: hinted("BROADCAST(nobody)"), notices: []string{"hint BROADCAST(nobody) ignored: its query has no such table"}},
		{name: "no join", sql: "SELECT /*+ BROADCAST(f_sale) */ id FROM f_sale", notices: []string{"names nothing that is joined"}},
		{name: "dropped join", sql: "SELECT /*+ BROADCAST(d) */ id FROM f_sale LEFT JOIN d_store d USING (store_id)",
			plan: []string{"!d_store"}, notices: []string{"BROADCAST(d) is not followed: the result does not depend on"}},
		{name: "no equality", sql: "SELECT /*+ MERGE(d) */ id, name FROM f_sale f JOIN d_store d ON f.store_id < d.store_id",
			notices: []string{"no equality to partition by"}},
		{name: "NOT IN", sql: "SELECT /*+ BROADCAST(d) */ name FROM d_store d WHERE store_id NOT IN (SELECT store_id FROM f_sale)",
			notices: []string{"this kind of subquery is always the side"}},
		{name: "on the companion", sql: "SELECT /*+ BROADCAST(d) */ name, n FROM d_store d, generate_series(1, store_id) n",
			notices: []string{"BROADCAST(d) is not followed"}},
		{name: "over the limit", set: "broadcast_limit = '4kB'", plan: []string{"Shuffle Hash Join"},
			sql:     "SELECT /*+ BROADCAST(d) */ max(d.code), sum(v) FROM f_big JOIN d_big d USING (k)",
			notices: []string{"BROADCAST(d) is not followed: its rows exceed starcast.broadcast_limit"}},
	}
	for _, hint := range []string{"BROADCAST(d)", "BroadcastJoin(D)", "mapjoin(d_store)", "BROADCAST(crm.d_store)"} {
		choices = append(choices, choice{name: hint, set: never, sql: hinted(hint), plan: broadcast})
	}
	for _, hint := range []string{"SHUFFLE_HASH(d)", "MERGE(f)", "SHUFFLE_MERGE(d)", "MERGEJOIN(f, d)"} {
		choices = append(choices, choice{name: hint, sql: hinted(hint), plan: shuffle})
	}
	edgeFixture.requireChoices(t, "b", choices)
}

func TestPushdown(t *testing.T) {
	randomFixture.requireChoices(t, "one", []choice{
		{name: "one source", sql: "SELECT s.name, c.name FROM d_store s JOIN d_country c USING (country_id)", plan: []string{" JOIN public.", "!Broadcast"}},
		{name: "colocated", sql: "SELECT sum(qty * v) FROM f_sale JOIN f_key USING (id)", plan: []string{" JOIN public.", "!Broadcast"}},
		{name: "colocated on another column", sql: "SELECT sum(qty * v) FROM f_sale s JOIN f_key ON k = s.id", plan: []string{"Broadcast Hash Join"}},
		{name: "spread differently", sql: "SELECT sum(qty) FROM f_sale JOIN f_int USING (id)", plan: []string{"Broadcast Hash Join"}},
		{name: "replicated", sql: "SELECT id, name FROM f_sale LEFT JOIN f_copied_store USING (store_id)", plan: []string{" LEFT JOIN public.", "!Broadcast"}},
		{name: "replicated and preserved", sql: "SELECT id, name FROM f_copied_store LEFT JOIN f_sale USING (store_id)", plan: []string{"Broadcast Hash"}},
		{name: "replicated alone", sql: "SELECT count(*) FROM f_copied_key", plan: []string{"!Shards:"}},
		{name: "top rows", sql: "SELECT id FROM f_big ORDER BY v, id LIMIT 3", plan: []string{" LIMIT 3"}},
		{name: "false", sql: "SELECT * FROM f_sale JOIN d_store USING (store_id) WHERE 1 = 0", plan: []string{"!Shard Scan"}},
		{name: "no rows", sql: "SELECT * FROM (SELECT store_id, count(*) FROM f_sale GROUP BY 1) s LIMIT 0", plan: []string{"!Shard Scan"}},
		{name: "stopped scans", sql: "SELECT 1 FROM f_big a JOIN d_big b ON a.v <> b.bucket LIMIT 1", plan: []string{"!never executed"}},
		{name: "one row", sql: "SELECT count(*) FROM f_big", plan: []string{"Aggregate  (cost=", "rows=1 width=8) (actual"}},
		{name: "mean of intervals", sql: "SELECT avg(span) FROM f_thing", plan: []string{"!Companion"}},
	})
}

// The upstream's statistics give d_stale one row, and it has 20,000.
var plannerFixture = newFixture(lazy(func(t testing.TB) *testbed.Site {
	site := scriptSite(t, `
		CREATE TABLE d_stale AS SELECT g AS k, md5(g::text) AS label FROM generate_series(1, 20000) g;
		CREATE TABLE d_indexed AS TABLE d_stale;
		CREATE TABLE f_indexed WITH (fillfactor = 20) AS SELECT g AS id, g % 20000 AS k FROM generate_series(1, 30000) g;
		CREATE UNIQUE INDEX ON d_indexed (k); CREATE INDEX ON f_indexed (id); CREATE INDEX ON f_indexed (k)`)
	for _, database := range append(slices.Clone(site.Shards), site.Dimensions) {
		check(t, database.Exec(patient(t), "ANALYZE; UPDATE pg_class SET reltuples = 1 WHERE relname = 'd_stale'"))
	}
	return site
}), nil)

func TestStaleStatistics(t *testing.T) {
	plannerFixture.requireChoices(t, "one", []choice{{
		name: "measured", set: "broadcast_threshold = '32kB'", sql: "SELECT max(label), sum(id) FROM f_indexed JOIN d_stale USING (k)",
		plan: []string{"measured to be too large", "!Broadcast"}, notices: []string{`"d_stale" is too large to broadcast`},
	}})
}

// TestIndexLookups counts the pages that the upstreams read. Each table has more than 150 in each database.
func TestIndexLookups(t *testing.T) {
	statistics := plannerFixture.site(t).Dimensions.Server.Database("postgres")
	client := connect(t, plannerFixture.peer(t, "one").URL())
	for _, sql := range []string{
		"SELECT * FROM f_indexed WHERE id = 77",
		"SELECT * FROM d_indexed WHERE k IN (5, 7)",
		"SELECT id, label FROM f_indexed JOIN d_indexed USING (k) WHERE k = 12",
		"SELECT id, label FROM f_indexed JOIN d_indexed USING (k) WHERE id = 12",
		"SELECT id, label FROM f_indexed LEFT JOIN d_indexed USING (k) WHERE id = 12",
		"SELECT id FROM f_indexed JOIN (VALUES (3), (4)) v (k) USING (k)",
	} {
		question := compare.Case{SQL: sql}
		want := plannerFixture.expected(t, question, compare.Text)
		check(t, statistics.Exec(patient(t), "CREATE EXTENSION IF NOT EXISTS pg_stat_statements; SELECT pg_stat_statements_reset()"))
		requireAnswer(t, client, question, want)
		rows, err := statistics.Query(patient(t), `SELECT max((shared_blks_hit + shared_blks_read) / calls) < 100 FROM pg_stat_statements
			WHERE query ~ '^COPY .*_indexed'`)
		if check(t, err); rows[0][0] != "t" {
			plan, _ := client.Explain(patient(t), question, "ANALYZE")
			t.Errorf("a table was read whole for %s\n%s", sql, plan)
		}
	}
}

// TestExplainAsJSON checks that programs get the figures as numbers.
func TestExplainAsJSON(t *testing.T) {
	type figures map[string]json.RawMessage
	type node struct {
		Type     string `json:"Node Type"`
		Rows     int    `json:"Actual Rows"`
		Strategy string
		Peers    []figures `json:"Peer Details"`
		Shards   []figures `json:"Shard Details"`
		Plans    []node
	}
	var document []struct{ Plan node }
	text := query(t, edgeFixture.peer(t, "b"), "EXPLAIN (ANALYZE, FORMAT JSON) SELECT id FROM f_sale JOIN d_store USING (store_id)")
	check(t, json.Unmarshal([]byte(text), &document))
	join := document[0].Plan
	if join.Type != "Broadcast Hash Join" || fmt.Sprint(join.Rows) != storeJoinRows || join.Strategy == "" || len(join.Peers) != 3 || len(join.Plans[0].Shards) != 3 {
		t.Fatalf("got %s", text)
	}
	for name, in := range map[string]figures{
		"Rows": join.Peers[0], "Time": join.Peers[0], "Memory Bytes": join.Peers[1], "Sent Bytes": join.Peers[2], "Pulled Bytes": join.Plans[0].Shards[0],
	} {
		if err := json.Unmarshal(in[name], new(float64)); err != nil {
			t.Errorf("%s: %v in %s", name, err, text)
		}
	}
}
