package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"starcast/internal/testbed"
)

const saleTotal = "SELECT sum(amount) FROM sale"

func TestCacheIsUsedOnlyWhenCurrent(t *testing.T) {
	m := startMirror(t, starScript+"CREATE VIEW big_sale AS SELECT * FROM sale WHERE amount > 500; CREATE TABLE lax AS TABLE sale",
		testbed.Source{Tables: map[string]testbed.Table{"sale": {Cache: true}, "lax": {Cache: true, MaxStaleness: "1h"}}}, "")
	m.awaitStatus("sale", "state, requested, progress, rows, following", "loaded|t|1|1000|f")
	m.awaitStatus("lax", "state", "loaded")
	m.agreeUntilCached("sale", saleTotal)

	// Only those who allow it get an old answer.
	m.write("UPDATE sale SET amount = 1; UPDATE lax SET amount = 1")
	m.client.expect("SELECT sum(amount) FROM lax", "500500", "SET starcast.max_staleness = '1h'", "", saleTotal, "500500", "SET starcast.max_staleness = '1ms'", "")
	requireMentions(t, m.client.ask("EXPLAIN ANALYZE "+saleTotal), "live (the shard may have changed since it was loaded)")
	m.client.expect(saleTotal, "1000", "RESET starcast.max_staleness", "", "CALL starcast.refresh('shop.lax')", "", "SELECT sum(amount) FROM lax", "1000")
	m.agreeUntilCached("sale", saleTotal)

	// Nothing shows that a view is current.
	m.client.expect("CALL starcast.cache('shop.big_sale')", "")
	requireMentions(t, m.client.ask("EXPLAIN TABLE big_sale"), "live (a copy of this relation cannot be shown to be current; set max_staleness)")
	requireMentions(t, m.client.ask("SET starcast.max_staleness = '1h'; EXPLAIN TABLE big_sale"), ": cached")
	m.client.expect("RESET starcast.max_staleness", "")

	// A dimension is kept whole, so that a new filter pulls nothing.
	m.agreeUntilCached("store", starJoin)
	plan := m.client.ask("EXPLAIN ANALYZE " + vary(starJoin))
	requireMentions(t, plan, ": cached")
	requireSilence(t, plan, ": live")
	m.write("UPDATE store SET name = 'merged'")
	m.agree(starJoin)
}

func TestCacheBacksOffOnABusyTable(t *testing.T) {
	m := startMirror(t, starScript, testbed.Source{Tables: map[string]testbed.Table{"sale": {Cache: true}}}, "")
	m.awaitStatus("sale", "state", "loaded")
	moments, began := map[string]bool{}, time.Now()
	eventually(t, func() string {
		m.write("UPDATE sale SET amount = amount + 1 WHERE id = 1")
		m.agree(saleTotal)
		// A copy's moment changes with each load, and with each hit.
		moment, hits, _ := strings.Cut(m.status("sale", "coalesce(current_at::text, 'none'), hits"), "|")
		moments[moment] = true
		delete(moments, "none")
		served, err := strconv.Atoi(hits)
		check(t, err)
		return fmt.Sprint(len(moments)-served >= 3)
	}, "true")
	if took := time.Since(began); took < 500*time.Millisecond {
		t.Errorf("the table was loaded twice more in %s", took)
	}
	m.agreeUntilCached("sale", saleTotal)
}

func TestCacheStaysWithinTheBudget(t *testing.T) {
	const script = `CREATE TABLE huge (id int, filler text);
		ALTER TABLE huge ALTER filler SET COMPRESSION pglz;
		INSERT INTO huge SELECT g, repeat(md5(g::text), 128) FROM generate_series(1, 12000) g;`
	m := startMirror(t, starScript+script, testbed.Source{Tables: map[string]testbed.Table{"huge": {Cache: true}}}, "memory_limit: 32MB\n")
	m.awaitStatus("huge", "state, bytes, error", "failed|0|")
	m.awaitPlan("SELECT sum(id) FROM huge", "live (it does not fit in memory)")
	m.agree("SELECT sum(id) FROM huge")
	m.client.expect("CALL starcast.cache('shop.huge')", "53200", "CALL starcast.cache('shop.sale')", "")
	m.agreeUntilCached("sale", saleTotal)
}

func TestStatementKeepsItsUncheckedCopy(t *testing.T) {
	t.Parallel()
	database := newDatabase(t, startServer(t), "CREATE TABLE kept AS SELECT 1 AS n; CREATE VIEW gated AS SELECT 0 AS n FROM pg_advisory_xact_lock_shared(1)")
	source := testbed.Source{Name: "shop", URLs: []string{database.URL()}, Tables: map[string]testbed.Table{"kept": {Cache: true, MaxStaleness: "1h"}}}
	peer := startCluster(t, testbed.Config{Sources: []testbed.Source{source}}).Peers[0]
	admin, gate := logIn(t, peer.URL()), logIn(t, database.URL())
	admin.expect("CALL starcast.cache('shop.kept')", "")
	gate.expect("SELECT pg_advisory_lock(1)", "")
	// The subqueries run in their order, and the copy is replaced during the second.
	answer := logIn(t, peer.URL()).begin("SELECT (SELECT max(n) FROM kept), (SELECT max(n) FROM gated), n FROM kept")
	gate.await(gateWaiters, "1")
	gate.expect("UPDATE kept SET n = 2", "")
	admin.expect("CALL starcast.refresh('shop.kept')", "", "TABLE kept", "2")
	gate.expect("SELECT pg_advisory_unlock(1)", "t")
	if got := <-answer; got != "1|0|1" {
		t.Errorf("got %q, want both scans to read the old copy", got)
	}
}
