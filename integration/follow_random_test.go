package integration

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/testbed"
)

var (
	followSeed = flag.Uint64("follow-seed", 1, "seed of TestFollowRandomTransactions")
	followHits = flag.Int("follow-hits", 100, "scans of a followed table before and after each of its faults")
)

// bankScript is one shard. Each transaction keeps the money in its accounts and
// coins at 0 in all, and advances its writer's clock.
const bankScript = `
CREATE SEQUENCE number START 1000;
CREATE TABLE account (id bigint PRIMARY KEY, balance numeric NOT NULL, memo text) PARTITION BY HASH (id);
CREATE TABLE account_even PARTITION OF account FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE account_odd PARTITION OF account FOR VALUES WITH (MODULUS 2, REMAINDER 1);
ALTER TABLE account ALTER memo SET STORAGE EXTERNAL;
INSERT INTO account SELECT g, 0, CASE WHEN g % 10 = 0 THEN repeat(md5(g::text), 80) END FROM generate_series(1, 60) g;
CREATE TABLE coin (worth int, metal text);
ALTER TABLE coin REPLICA IDENTITY FULL;
CREATE TABLE clock (writer int PRIMARY KEY, ticks int NOT NULL);
CREATE TABLE aside (n int);
CREATE FUNCTION pick(n int) RETURNS bigint LANGUAGE sql AS 'SELECT id FROM account ORDER BY id OFFSET n % 50 LIMIT 1';
CREATE FUNCTION pay(n int, amount numeric) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
	UPDATE account SET balance = balance + coalesce(amount, 0) WHERE id = (SELECT pick(n));
	IF NOT FOUND THEN RAISE serialization_failure; END IF;
END $$;
CREATE PUBLICATION starcast FOR TABLE account, coin, clock`

// bankMoves take two numbers below 50.
var bankMoves = []string{
	"SELECT pay(%[1]d, 0.25 * %[2]d), pay(%[2]d, -0.25 * %[2]d)",
	"UPDATE account SET id = nextval('number') WHERE id IN ((SELECT pick(%[1]d)), (SELECT pick(%[2]d)))",
	"UPDATE account SET memo = repeat(md5('%[2]d'), 2 * %[2]d) WHERE id = (SELECT pick(%[1]d))",
	`WITH gone AS (DELETE FROM account WHERE id = (SELECT pick(%[1]d)) RETURNING balance)
		INSERT INTO account SELECT nextval('number'), balance, 'heir %[2]d' FROM gone`,
	"INSERT INTO coin SELECT 2, nullif(g %% 3, 0) FROM generate_series(1, %[2]d) g; SELECT pay(%[1]d, -2 * %[2]d)",
	"WITH gone AS (DELETE FROM coin WHERE ctid IN (SELECT ctid FROM coin LIMIT %[2]d) RETURNING worth) SELECT pay(%[1]d, sum(worth)) FROM gone",
	"UPDATE coin SET metal = %[1]d %% 3 WHERE ctid IN (SELECT ctid FROM coin OFFSET %[2]d LIMIT 3)",
	"SAVEPOINT s; SELECT pay(%[1]d, %[2]d); ROLLBACK TO s",
	"INSERT INTO aside VALUES (%[1]d + %[2]d)",
}

const bankAudit = `SELECT (SELECT ticks FROM clock WHERE writer = %d),
	(SELECT sum(balance) FROM account) + (SELECT coalesce(sum(worth), 0) FROM coin) = 0`

// teller runs random transactions on one shard, and queries a peer after each.
type teller struct {
	number     int
	random     *rand.Rand
	shard, via redialer
	// faults is odd while one is being caused or mended.
	faults *atomic.Int64
}

// redialer is a connection that is made anew after a failure.
type redialer struct {
	url  string
	conn *pgconn.PgConn
}

func (r *redialer) query(ctx context.Context, sql string) (rows [][]string, err error) {
	if r.conn == nil {
		if r.conn, err = pgconn.Connect(ctx, r.url); err != nil {
			return nil, err
		}
	}
	if rows, err = testbed.Query(ctx, r.conn, sql); err != nil {
		r.close(ctx)
	}
	return rows, err
}

func (r *redialer) close(ctx context.Context) {
	if r.conn != nil {
		_ = r.conn.Close(ctx)
		r.conn = nil
	}
}

func (w *teller) turn(ctx context.Context) error {
	faults, synchronous := w.faults.Load(), w.random.IntN(4) > 0
	disturbed := func() bool { return faults%2 == 1 || w.faults.Load() != faults }
	script := fmt.Sprintf("SET synchronous_commit = %t;", synchronous)
	for range 1 + w.random.IntN(4) {
		script += fmt.Sprintf(bankMoves[w.random.IntN(len(bankMoves))], w.random.IntN(50), w.random.IntN(50)) + ";"
	}
	ticked, err := w.shard.query(ctx, fmt.Sprintf("BEGIN; %s UPDATE clock SET ticks = ticks + 1 WHERE writer = %d RETURNING ticks", script, w.number))
	if err == nil {
		_, err = w.shard.query(ctx, "COMMIT")
	}
	var audit [][]string
	if err == nil {
		audit, err = w.via.query(ctx, fmt.Sprintf(bankAudit, w.number))
	} else if strings.HasPrefix(outcome(err), "40") { // it met another teller
		return nil
	}
	switch {
	case err != nil && disturbed():
		return testbed.Await(ctx, func() error { return w.reconnect(ctx) })
	case err != nil:
		return err
	case audit[0][1] != "t":
		return fmt.Errorf("the money does not add up after %s", script)
	case audit[0][0] != ticked[0][0] && (synchronous || !disturbed()): // a crash may undo an asynchronous commit
		return fmt.Errorf("the clock shows %s after a commit of %s", audit[0][0], ticked[0][0])
	}
	return nil
}

func (w *teller) reconnect(ctx context.Context) (err error) {
	if _, err = w.shard.query(ctx, ""); err == nil {
		_, err = w.via.query(ctx, "")
	}
	return err
}

func TestFollowRandomTransactions(t *testing.T) {
	server, err := testbed.StartServer(patient(t), logicalSettings)
	check(t, err)
	t.Cleanup(func() { check(t, server.Stop()) })
	const tellers = 4
	source, replicated := testbed.Source{Name: "bank", Publication: "starcast", Tables: map[string]testbed.Table{}}, false
	for _, table := range []string{"account", "coin", "clock"} {
		source.Tables[table] = testbed.Table{Cache: true, Replicated: &replicated}
	}
	var shards []*testbed.Database
	for i := range 2 {
		shards = append(shards, newDatabase(t, server, fmt.Sprintf("%s; INSERT INTO clock SELECT generate_series(%d, %d, 2), 0", bankScript, i, tellers-1)))
		source.URLs = append(source.URLs, shards[i].URL())
	}
	cluster := startCluster(t, testbed.Config{Peers: 2, Sources: []testbed.Source{source}})
	client := logIn(t, cluster.Peers[0].URL())

	var (
		faults atomic.Int64
		done   atomic.Bool
		work   sync.WaitGroup
	)
	stop := func() { done.Store(true); work.Wait() }
	defer stop()
	for i := range tellers {
		w := &teller{i, rand.New(rand.NewPCG(*followSeed, uint64(i))), redialer{url: shards[i%2].URL()}, redialer{url: cluster.Peers[i/2].URL()}, &faults}
		work.Go(func() {
			defer w.shard.close(t.Context())
			defer w.via.close(t.Context())
			for !done.Load() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				err := w.turn(ctx)
				if cancel(); err != nil && !done.Swap(true) {
					t.Errorf("teller %d, after %d faults: %v", w.number, faults.Load()/2, err)
				}
			}
		})
	}

	admin := server.Database("postgres")
	slots := func() []string {
		rows, err := admin.Query(patient(t), "SELECT slot_name FROM pg_replication_slots")
		check(t, err)
		return strings.Fields(testbed.Lines(rows))
	}
	// settle waits until each peer follows its shard, through slots that are not among old.
	settle := func(old []string) {
		eventually(t, func() string {
			now := slots()
			return fmt.Sprint(len(now), slices.ContainsFunc(now, func(slot string) bool { return slices.Contains(old, slot) }))
		}, "2 false")
		for _, peer := range cluster.Peers {
			via := logIn(t, peer.URL())
			via.await("SELECT count(*), count(DISTINCT peer) FROM starcast.cached_tables WHERE following", "6|2")
			via.await("SELECT count(*) FROM clock", strconv.Itoa(tellers))
		}
	}
	// serve waits until every table has answered many audits from its copy, and requires that none was loaded again.
	serve := func() {
		losses := func() int { return strings.Count(cluster.Peers[0].Log()+cluster.Peers[1].Log(), lostLog) }
		const hits = "SELECT sum(hits) FROM starcast.cached_tables WHERE following GROUP BY name ORDER BY 1 LIMIT 1"
		lost := losses()
		first, err := strconv.Atoi(client.ask(hits))
		check(t, err)
		for goal := first; goal < first+*followHits; {
			goal += 50
			eventually(t, func() string {
				now, _ := strconv.Atoi(client.ask(hits))
				return fmt.Sprint(now >= goal || done.Load(), client.ask("SELECT name, state, hits, misses, follow_error FROM starcast.cached_tables WHERE NOT following"))
			}, "true")
		}
		if done.Load() || losses() != lost {
			t.Fatal("the tables did not keep up with the tellers")
		}
	}
	settle(nil)
	serve()
	for _, fault := range []func() (lost []string){
		func() []string {
			lost := slots()
			check(t, admin.Exec(patient(t), "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots"))
			return lost
		},
		func() []string {
			rows, err := shards[1].Query(patient(t), "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()")
			check(t, err)
			cluster.Peers[1].Kill()
			check(t, cluster.Peers[1].Restart(patient(t)))
			return rows[0]
		},
		func() []string {
			lost := slots()
			server.Crash()
			check(t, server.Restart(patient(t)))
			return lost
		},
	} {
		faults.Add(1)
		settle(fault())
		faults.Add(1)
		serve()
	}
	stop()

	for _, table := range []string{"account", "coin", "clock"} {
		var want []string
		for _, shard := range shards {
			want = slices.AppendSeq(want, strings.FieldsSeq(strings.ReplaceAll(logIn(t, shard.URL()).ask("TABLE "+table), " ", "_")))
		}
		eventually(t, func() string {
			return fmt.Sprint(strings.Count(client.ask("EXPLAIN ANALYZE TABLE "+table), ": cached"))
		}, "2")
		got := strings.Fields(strings.ReplaceAll(client.ask("TABLE "+table), " ", "_"))
		if slices.Sort(want); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
			t.Errorf("%s has\n%.100q\nwant\n%.100q", table, got, want)
		}
	}
	check(t, cluster.Peers[0].Stop())
	cluster.Peers[1].Kill()
	logIn(t, admin.URL()).await("SELECT count(*) FROM pg_replication_slots", "0")
}
