package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"starcast/internal/pgserver"
	"starcast/internal/testbed"
)

func TestRepeatableReadKeepsEachSnapshot(t *testing.T) {
	site := scriptSite(t, `CREATE TABLE d_rate AS SELECT 1 AS kind, 1 AS rate;
		CREATE TABLE f_entry AS SELECT id, 1 AS kind FROM generate_series(1, 6) AS id;
		CREATE TABLE f_other AS TABLE f_entry`)
	sources := site.Sources("crm", "sales")
	sources[1].Tables = map[string]testbed.Table{"f_other": {Cache: true}}
	peers := startCluster(t, testbed.Config{Peers: 3, Sources: sources}).Peers
	const total, other = "SELECT sum(rate) FROM f_entry JOIN d_rate USING (kind)", "SELECT count(*) FROM f_other"
	repeatable, committed := logIn(t, peers[0].URL()), logIn(t, peers[0].URL())
	repeatable.expect("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "", total, "6")
	committed.expect("BEGIN", "", total, "6")

	check(t, site.Dimensions.Exec(patient(t), "UPDATE d_rate SET rate = 10"))
	for i, shard := range site.Shards {
		check(t, shard.Exec(patient(t), fmt.Sprintf("INSERT INTO f_entry VALUES (%d, 1); INSERT INTO f_other VALUES (%[1]d, 1)", 30+i)))
	}
	// The peers now hold a newer broadcast and a newer cached table than the transaction may see.
	committed.expect(total, "90", "CALL starcast.refresh('sales.f_other')", "", other, "9")
	repeatable.expect(total, "6", other, "6",
		"SAVEPOINT s; SELECT 1 / (id - id) FROM f_entry", "22012", "ROLLBACK TO s", "", total, "6",
		"SET starcast.broadcast_threshold = -1", "", total, "6",
		"COMMIT AND CHAIN", "", total, "90", "COMMIT", "",
		"BEGIN ISOLATION LEVEL SERIALIZABLE;"+total, "0A000")
	logIn(t, site.Dimensions.URL()).await(
		"SELECT query FROM pg_stat_activity WHERE state <> 'idle' AND datname LIKE split_part(current_database(), '_', 1) || '\\_%' AND pid <> pg_backend_pid()", "")
}

// TestRepeatedTextIsReadAgain sends the same text, after each thing that changes its meaning.
func TestRepeatedTextIsReadAgain(t *testing.T) {
	const (
		count = "SELECT count(*) FROM d_store JOIN f_sale USING (store_id) WHERE sold < '2024-02-03 01:00' AND opened > '01/02/2002'"
		clock = "SELECT min(store_id), now(), timestamptz 'now' FROM d_store"
	)
	peer, oracle := logIn(t, retailCluster(t).Peers[0].URL()), logIn(t, retailSite(t).Oracle.URL())
	for _, change := range []string{
		"SET TimeZone = 'UTC'", "SET TimeZone = 'Pacific/Auckland'", "SELECT set_config('DateStyle', 'ISO, DMY', false)",
		"BEGIN; SET LOCAL TimeZone = 'America/Lima'", "COMMIT", "BEGIN; SET search_path = sales", "ROLLBACK",
		"SELECT * INTO TEMP d_store FROM crm.d_store WHERE store_id > 9", "ALTER TABLE d_store DROP opened", "DISCARD TEMP",
		"PREPARE p AS SELECT set_config('search_path', 'crm', false)", "EXECUTE p", "RESET ALL; SET TimeZone = 'UTC'",
	} {
		peer.expect(change, oracle.ask(change))
		for _, sql := range []string{count, count, count + " AND true"} {
			if got, want := peer.ask(sql), oracle.ask(sql); got != want {
				t.Errorf("after %s: got %s, want %s", change, got, want)
			}
		}
	}
	for _, sql := range []string{clock, strings.Replace(clock, "timestamptz 'now'", "current_timestamp", 1)} {
		first, second := strings.Split(peer.ask(sql), "|"), strings.Split(peer.ask(sql), "|")
		if len(first) != 3 || first[1] != first[2] || second[1] != second[2] || first[1] == second[1] {
			t.Errorf("%s: got %q and then %q", sql, first, second)
		}
	}
	for range 2 {
		result := peer.ExecParams(patient(t), "SELECT now() = $1 FROM d_store LIMIT 1", [][]byte{[]byte("now")}, nil, nil, nil).Read()
		if check(t, result.Err); string(result.Rows[0][0]) != "t" {
			t.Error("a parameter of 'now' differs from now()")
		}
	}
}

// TestTextWithOtherLiterals sends each query with each value in turn, twice over.
func TestTextWithOtherLiterals(t *testing.T) {
	peer, oracle := logIn(t, retailCluster(t).Peers[0].URL()), logIn(t, retailSite(t).Oracle.URL())
	numbers := []string{"2", "1", "10", "0", "007", "2147483647", "2147483648", "3"}
	words := []string{"'apple5'", "'S1'", "'école2'", "'o''clock4'", "''", "'S2  '", "E'S3'", "'plus'", "'basic'"}
	days := []string{"'2002-01-01'", "'1999-12-31'", "'2003-02-30'", "'0000-01-01'", "'2003-1-2'", "'infinity'", "'2002-06-18'"}
	for sql, values := range map[string][]string{
		"SELECT store_id + ?, -?, ? FROM d_store WHERE ? BETWEEN region_id AND 3.5 ORDER BY store_id LIMIT ?":         numbers,
		"SELECT name, store_id, name::varchar(?), (ARRAY[4, 5])[?] FROM d_store ORDER BY name":                        numbers,
		"SELECT name, store_id FROM d_store ORDER BY ?":                                                               numbers,
		"SELECT store_id % ?, count(*) FROM d_store GROUP BY store_id % 2 ORDER BY count(*), min(name)":               numbers,
		"SELECT (store_id % ?) * 5, count(*) FROM d_store GROUP BY store_id % 2 ORDER BY min(name)":                   numbers,
		"SELECT store_id % ? FROM d_store ORDER BY store_id % 2, name":                                                numbers,
		"SELECT count(*) OVER (ROWS ? PRECEDING) - count(*) OVER (ROWS 2 PRECEDING) AS n FROM d_store ORDER BY n":     numbers,
		"SELECT ?, ?::char(2), name || ?, (name, 1) < (?, 2) FROM d_store WHERE ? IN (name, code) ORDER BY store_id":  words,
		"SELECT store_id + 2 AS a, store_id + ? AS a FROM d_store ORDER BY a":                                         numbers,
		"SELECT DISTINCT store_id % 2 FROM d_store ORDER BY store_id % ?":                                             numbers,
		"SELECT sum(store_id % 2), sum(store_id % ?), sum(DISTINCT region_id % 5) FROM d_store":                       numbers,
		"SELECT array_agg(DISTINCT store_id % 2 ORDER BY store_id % ?) FROM d_store":                                  numbers,
		"SELECT grouping(store_id % ?) FROM d_store GROUP BY ROLLUP (store_id % 2) ORDER BY count(*)":                 numbers,
		"SELECT max(name), ?::name, ?::\"char\", ?::varchar(3), xmlelement(name a, ?) FROM d_store":                   words,
		"SELECT name FROM d_store WHERE tier = ? ORDER BY store_id":                                                   words,
		"SELECT /*+ BROADCAST(d) */ ?::date, count(*) FROM f_sale JOIN d_store d USING (store_id) WHERE opened >= ? ": days,
	} {
		for _, value := range slices.Concat(values, values[:2]) {
			text := strings.ReplaceAll(sql, "?", value)
			peer.expect(text, oracle.ask(text))
		}
	}
}

func TestLongLists(t *testing.T) {
	list := func(n int, format string) (items []string) {
		for i := range n {
			items = append(items, fmt.Sprintf(format, i+1))
		}
		return items
	}
	peer, oracle := logIn(t, retailCluster(t).Peers[2].URL()), logIn(t, retailSite(t).Oracle.URL())
	for _, filter := range []string{
		"id IN (" + strings.Join(list(50_000, "%d0"), ",") + ")",
		"name IN (" + strings.Join(list(50_000, "'apple%d'"), ",") + ")",
		"amount NOT IN (" + strings.Join(list(50_000, "%d.0"), ",") + ")",
		"id IN (VALUES " + strings.Join(list(50_000, "(%d0)"), ",") + ")",
	} {
		peer.expect(retailJoin+" WHERE "+filter, oracle.ask(retailJoin+" WHERE "+filter))
	}

	var values [][]byte
	for _, item := range list(30_000, "%d") {
		values = append(values, []byte(item))
	}
	for _, column := range []string{"id * 20", "amount"} {
		sql := retailJoin + " WHERE " + column + " IN (" + strings.Join(list(len(values), "$%d"), ",") + ")"
		got, want := peer.ExecParams(patient(t), sql, values, nil, nil, nil).Read(), oracle.ExecParams(patient(t), sql, values, nil, nil, nil).Read()
		if got.Err != nil || fmt.Sprintf("%s", got.Rows) != fmt.Sprintf("%s", want.Rows) {
			t.Errorf("%s among parameters: got %s and %v, want %s", column, got.Rows, got.Err, want.Rows)
		}
	}
}

// TestClientLocales has one server as both source and oracle. Its column's
// collation makes the companion provide the locale too.
func TestClientLocales(t *testing.T) {
	server, err := pgserver.Start(patient(t), pgserver.Options{Provider: "icu", Locale: "en-US", TCP: true, ExtraLocales: []string{"de_DE.UTF-8"}})
	check(t, err)
	t.Cleanup(func() { check(t, server.Stop()) })
	oracle := logIn(t, server.URL("postgres"))
	oracle.expect(`CREATE COLLATION german (locale = 'de_DE.UTF-8');
		CREATE TABLE pay AS SELECT n, date '2024-01-15' + 30 * n AS paid, (1000.25 * n)::money AS salary, 'März'::text COLLATE german AS word
		FROM generate_series(1, 5) AS n`, "")
	peer := logIn(t, startCluster(t, testbed.Config{Sources: []testbed.Source{{Name: "crm", URLs: []string{server.URL("postgres")}}}}).Peers[0].URL())
	for _, conn := range []login{oracle, peer} {
		conn.expect("SET lc_monetary = 'de_DE.UTF-8'; SET lc_numeric = 'de_DE.UTF-8'; SET lc_time = 'de_DE.UTF-8'", "")
	}
	for _, sql := range []string{
		"SELECT to_char(paid, 'TMMonth'), to_char(n * 1000.5, 'L999G999D99'), to_number(n || ',5', '9D9') FROM pay ORDER BY n",
		"SELECT salary, salary::text, salary + '1.000,50', salary::numeric FROM pay WHERE salary > '2.500,00' ORDER BY n",
		`SELECT n FROM pay WHERE paid > to_date(word COLLATE "default" || 2024, 'TMMonthYYYY') ORDER BY n`,
	} {
		want := oracle.ask(sql)
		if !strings.Contains(want, "\n") {
			t.Fatalf("%s: the oracle says %q", sql, want)
		}
		peer.expect(sql, want)
	}
}
