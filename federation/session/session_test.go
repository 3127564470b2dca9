package session

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/federation/catalog"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
)

func TestRefusals(t *testing.T) {
	expect(t, connect(t, start(t).url),
		"INSERT INTO crm.customer VALUES (1)", sqlerr.ReadOnlyTransaction,
		"WITH d AS (DELETE FROM customer RETURNING *) TABLE d", sqlerr.ReadOnlyTransaction,
		"COPY customer FROM STDIN", sqlerr.ReadOnlyTransaction,
		customers+" FOR UPDATE", sqlerr.ReadOnlyTransaction,
		"TRUNCATE customer", sqlerr.InsufficientPrivilege,
		"DROP TABLE customer", sqlerr.InsufficientPrivilege,
		"CREATE TABLE t (a int)", sqlerr.ReadOnlyTransaction,
		"CREATE TEMP TABLE t AS SELECT 1 AS a", "",
		"UPDATE t SET a = id FROM customer", sqlerr.FeatureNotSupported,
		"DELETE FROM t WHERE a NOT IN (SELECT id FROM customer)", sqlerr.FeatureNotSupported,
		"BEGIN ISOLATION LEVEL SERIALIZABLE; "+customers, sqlerr.FeatureNotSupported,
		"SELECT 1", sqlerr.InFailedTransaction)
}

func TestPrivileges(t *testing.T) {
	conn := connect(t, start(t).url+"&user=bob")
	expect(t, conn, "TABLE other", "1", "CREATE TEMP VIEW v AS "+customers, "", "PREPARE p AS "+customers, "")
	for _, sql := range []string{
		customers, "TABLE v", "EXECUTE p", "EXPLAIN " + customers, "COPY customer TO STDOUT", "CALL starcast.cache('other')",
		"SELECT id FROM other WHERE id IN (SELECT id FROM customer)", "SET ROLE ann",
	} {
		expect(t, conn, sql, sqlerr.InsufficientPrivilege)
	}
}

func TestSettings(t *testing.T) {
	f := start(t)
	conn := connect(t, f.url+"&starcast.pushdown=off")
	expect(t, conn,
		"SET work_mem = '1TB'", sqlerr.InvalidParameterValue,
		"SELECT set_config('work' || '_mem', '1TB', false)", sqlerr.InvalidParameterValue,
		"SELECT set_config('Work_Mem', '1TB', false), set_config('work_mem', '1MB', false)", sqlerr.InvalidParameterValue,
		"SELECT set_config('hash_mem_multiplier', '8.5', true)", sqlerr.InvalidParameterValue,
		"SET hash_mem_multiplier = 8.5", sqlerr.InvalidParameterValue,
		"CREATE TEMP VIEW s AS TABLE pg_settings; UPDATE s SET setting = '1TB' WHERE name = 'work_mem'", sqlerr.InsufficientPrivilege,
		"SELECT current_setting('work_mem') = '1TB'", "f",
		"SELECT set_config('work_mem', '256MB', true)", "256MB",
		"SET LOCAL timezone_abbreviations = 'India';"+customers, sqlerr.FeatureNotSupported,
		"SET starcast.broadcast_threshold = 'big'", sqlerr.InvalidParameterValue,
		"SET starcast.nope = 1", "42704",
		"SET standard_conforming_strings = off", sqlerr.FeatureNotSupported,
		"SET starcast.broadcast_threshold = '1kB'", "",
		"BEGIN; SET LOCAL starcast.broadcast_threshold = '2kB'; SET LOCAL TimeZone = 'Asia/Tokyo';"+customers, "1")
	if r := f.last.Load(); r.Tuning.BroadcastThreshold != 2048 || r.Tuning.Pushdown || r.Settings.TimeZone != "Asia/Tokyo" {
		t.Errorf("in the transaction: %+v, %+v", r.Tuning, r.Settings)
	}
	expect(t, conn, "COMMIT", "", customers, "1")
	if r := f.last.Load(); r.Tuning.BroadcastThreshold != 1024 || r.PID != conn.PID() {
		t.Errorf("after it: %+v", r)
	}
	for _, parameter := range []string{"work_mem=1TB", "options=-cwork_mem%3D1TB", "options=--starcast.nope%3D1", "starcast.pushdown=2"} {
		if _, err := pgconn.Connect(t.Context(), f.url+"&"+parameter); err == nil {
			t.Errorf("%s was accepted", parameter)
		}
	}
}

func TestRepeatableReadKeepsOneTransaction(t *testing.T) {
	f := start(t)
	conn := connect(t, f.url)
	expect(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ", "", customers, "1")
	first := f.last.Load().Transaction
	expect(t, conn, customers, "1")
	if first == nil || f.last.Load().Transaction != first {
		t.Error("the statements do not share a transaction")
	}
	expect(t, conn, "COMMIT", "", customers, "1")
	if f.last.Load().Transaction != nil {
		t.Error("the transaction outlived its COMMIT")
	}
}

func TestExplainAndCall(t *testing.T) {
	f := start(t)
	expect(t, connect(t, f.url),
		"EXPLAIN ANALYZE "+customers, "{Analyze:true Verbose:false Costs:true Timing:true Format:text}",
		"PREPARE p AS "+customers, "",
		"EXPLAIN (FORMAT json, COSTS off) EXECUTE p", "{Analyze:false Verbose:false Costs:false Timing:true Format:json}\nend",
		"EXPLAIN (nope) "+customers, sqlerr.SyntaxError,
		"EXPLAIN (COSTS off) SELECT 1", "Result",
		"CALL starcast.cache('customer')", "")
	if got := <-f.events; got != "cache crm.customer" {
		t.Errorf("got %q", got)
	}
}

func TestStopping(t *testing.T) {
	f := start(t)
	admin := connect(t, f.url)
	signal := func(function string) func(*pgconn.PgConn) {
		return func(conn *pgconn.PgConn) { expect(t, admin, fmt.Sprintf("SELECT %s(%d)", function, conn.PID()), "t") }
	}
	for name, c := range map[string]struct {
		setup string
		stop  func(*pgconn.PgConn)
		code  string
	}{
		"request":   {"", func(conn *pgconn.PgConn) { must(t, conn.CancelRequest(t.Context())) }, sqlerr.QueryCanceled},
		"cancel":    {"", signal("pg_cancel_backend"), sqlerr.QueryCanceled},
		"terminate": {"", signal("pg_terminate_backend"), sqlerr.AdminShutdown},
		"timeout":   {"SET statement_timeout = 500; SET idle_in_transaction_session_timeout = 250;", func(*pgconn.PgConn) {}, sqlerr.QueryCanceled},
		"backend":   {"", func(conn *pgconn.PgConn) { must(t, syscall.Kill(int(conn.PID()), syscall.SIGTERM)) }, sqlerr.AdminShutdown},
		"dropped":   {"", func(conn *pgconn.PgConn) { conn.Conn().Close() }, sqlerr.InternalError},
	} {
		conn, result := connect(t, f.url), make(chan string)
		go func() { result <- ask(t, conn, c.setup+"/* wait */"+customers) }()
		<-f.events
		c.stop(conn)
		if event, code := <-f.events, <-result; event != "stopped" || code != c.code {
			t.Errorf("%s: got %s and %s", name, event, code)
		}
	}

	conn, result := connect(t, f.url), make(chan string)
	go func() { result <- ask(t, conn, "SELECT pg_sleep(60)") }()
	for ask(t, admin, "SELECT count(*) FROM pg_stat_get_activity(NULL) WHERE wait_event = 'PgSleep'") == "0" {
	}
	must(t, conn.CancelRequest(t.Context()))
	if code := <-result; code != sqlerr.QueryCanceled {
		t.Errorf("on the companion: got %s", code)
	}
	expect(t, conn, customers, "1")
}

func TestCatalogChanges(t *testing.T) {
	f := start(t)
	conn := connect(t, f.url)
	f.upstream.Store(crm("a"))
	expect(t, conn, "TABLE a", "1")
	f.upstream.Store(crm("b"))
	expect(t, conn, "BEGIN", "", "TABLE b", "1", "COMMIT", "")
	f.upstream.Store(crm("c"))
	expect(t, conn, "SELECT count(*) FROM pg_tables WHERE tablename = 'c'", "1")

	wider := crm()
	wider.Sources[0].Tables[0].Columns[0].Type = sqltype.Int8
	wider.Sources = append(wider.Sources, &catalog.Source{Name: "sales", Err: errors.New("connection refused")})
	f.upstream.Store(wider)
	err := conn.ExecParams(t.Context(), "/* rebind */"+customers, nil, nil, nil, nil).Read().Err
	if err == nil || sqlerr.From(err).Routine != "RevalidateCachedQuery" {
		t.Errorf("after a change of type: got %v", err)
	}
	err = conn.Exec(t.Context(), "TABLE orders").Close()
	if err == nil || !strings.Contains(sqlerr.From(err).Detail, `source "sales" may be missing: connection refused`) {
		t.Errorf("with a source down: got %#v", err)
	}
}

func TestLargeStatements(t *testing.T) {
	conn := connect(t, start(t).url)
	expect(t, conn, customers+" WHERE id IN (0"+strings.Repeat(", 1", 50_000)+")", "1")
	markers, values := make([]string, 30_000), make([][]byte, 30_000)
	for i := range markers {
		markers[i], values[i] = fmt.Sprint("$", i+1), []byte("1")
	}
	must(t, conn.ExecParams(t.Context(), customers+" WHERE id IN ("+strings.Join(markers, ",")+")", values, nil, nil, nil).Read().Err)
}

// TestChurn mixes pgx's modes with cancels and disconnects. The fixture and
// TestMain then find any result or goroutine that is left.
func TestChurn(t *testing.T) {
	f := start(t)
	modes := []pgx.QueryExecMode{
		pgx.QueryExecModeCacheStatement, pgx.QueryExecModeDescribeExec, pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
	}
	var clients sync.WaitGroup
	for i := range 20 {
		conn, err := pgx.Connect(t.Context(), f.url)
		must(t, err)
		clients.Go(func() {
			defer conn.PgConn().Conn().Close()
			for round := range 10 {
				if round%3 == 0 {
					clients.Go(func() { _ = conn.PgConn().CancelRequest(t.Context()) })
				}
				rows, _ := conn.Query(t.Context(), "SELECT name FROM customer WHERE id > $1", modes[i%len(modes)], 0)
				names, err := pgx.CollectRows(rows, pgx.RowTo[string])
				if !sqlerr.Is(err, sqlerr.QueryCanceled) && (err != nil || len(names) != tableRows || names[0] != "é1") {
					t.Errorf("got %q, %v", names, err)
				}
			}
			for _, m := range []pgproto3.FrontendMessage{&pgproto3.Parse{Query: customers}, open("", ""), fetch("", 1)} {
				conn.PgConn().Frontend().Send(m)
			}
			_ = conn.PgConn().Frontend().Flush()
		})
	}
	clients.Wait()
}

func TestPsql(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "psql", start(t).url+"&sslmode=require&channel_binding=require&client_encoding=UTF8",
		"-XAt", "-v", "ON_ERROR_STOP=1", "-v", "FETCH_COUNT=2",
		"-c", `\d customer`, "-c", "SELECT id FROM customer", "-c", `\copy (SELECT name FROM customer) to stdout csv header`).CombinedOutput()
	if want := "id|integer|||\nname|text|||\n1\n2\n3\n4\n5\nname\né1\né2\né3\né4\né5\n"; err != nil || string(out) != want {
		t.Errorf("got %q, %v", out, err)
	}
}

// BenchmarkQuery measures all that a small federated query costs outside the coordinator.
func BenchmarkQuery(b *testing.B) {
	conn := connect(b, start(b).url)
	const sql = "SELECT c.id, o.name FROM customer c JOIN other o ON o.id = c.id WHERE o.name <> 'x'"
	b.Run("simple", func(b *testing.B) {
		for b.Loop() {
			must(b, conn.Exec(b.Context(), sql).Close())
		}
	})
	b.Run("extended", func(b *testing.B) {
		for b.Loop() {
			must(b, conn.ExecParams(b.Context(), sql, nil, nil, nil, nil).Read().Err)
		}
	})
}
