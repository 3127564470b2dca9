package postgres

import (
	"context"
	"errors"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"starcast/federation/source"
	"starcast/internal/pgtest"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/testbed"
)

func TestOpenNoticesChangedTables(t *testing.T) {
	u := newUpstream(t, Options{}, "CREATE TYPE mood AS ENUM ('a'); CREATE TABLE t (a int PRIMARY KEY, b int NOT NULL, c mood, d varchar(5), e int UNIQUE)")
	for _, c := range []struct {
		sql     string
		changed bool
	}{
		{"INSERT INTO t VALUES (1, 1)", false},
		{"TRUNCATE t", false},
		{"CREATE INDEX ON t (b)", false},
		{"ALTER TABLE t ALTER b TYPE real", true},
		{"ALTER TABLE t ALTER b DROP NOT NULL", true},
		{"ALTER TABLE t ALTER d TYPE varchar(6)", true},
		{`ALTER TABLE t ALTER d TYPE varchar(6) COLLATE "C"`, true},
		{"ALTER TABLE t RENAME d TO x", true},
		{"ALTER TABLE t ADD f int", true},
		{"ALTER TYPE mood ADD VALUE 'b'", true},
		{"ALTER TYPE mood RENAME VALUE 'a' TO 'z'", true},
		{"ALTER TABLE t DROP CONSTRAINT t_e_key", true},
		{"CREATE TABLE child () INHERITS (t)", true},
		{"DROP TABLE child", true},
		{"CREATE TABLE child () INHERITS (t)", true},
		{"DROP TABLE t CASCADE", true},
	} {
		table := u.table("t")
		u.version(table)
		u.Exec(t, c.sql)
		snap, err := u.tryOpen(table)
		if err == nil {
			snap.Close()
		}
		if sqlerr.Is(err, sqlerr.SchemaChanged) != c.changed || err != nil && !c.changed {
			t.Errorf("after %s: got %v", c.sql, err)
		}
	}
}

func TestVersionProvesOnlyWhatItCan(t *testing.T) {
	db := pgtest.Start(t, map[string]string{"autovacuum": "off"}).NewDatabase(t)
	db.Exec(t, `CREATE TABLE t (a int); CREATE VIEW v AS SELECT now(); CREATE MATERIALIZED VIEW m AS SELECT 1;
		CREATE UNLOGGED TABLE unlogged (a int); CREATE TABLE secured (a int); ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
		CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
		CREATE TABLE parts (a int) PARTITION BY LIST (a); CREATE TABLE p PARTITION OF parts DEFAULT`)
	u := reach(t, db, db.URL, Options{})
	schema := u.describe()
	for name, provable := range map[string]bool{"t": true, "m": true, "parts": true, "v": false, "unlogged": false, "secured": false} {
		expect(t, name+" has a version", u.version(find(schema, name)) != "", provable)
	}
	db.Exec(t, "CREATE UNLOGGED TABLE q PARTITION OF parts FOR VALUES IN (1)")
	expect(t, "version with an unlogged partition", u.version(find(schema, "parts")), "")

	// The older transaction commits last, so that only the list of running ones changes.
	table, writer := find(schema, "t"), db.Connect(t)
	_, err := writer.Exec(t.Context(), "BEGIN; INSERT INTO t VALUES (1)")
	must(t, err)
	db.Exec(t, "INSERT INTO t VALUES (2)")
	before := u.version(table)
	expect(t, "version of a quiet server", u.version(table), before)
	_, err = writer.Exec(t.Context(), "COMMIT")
	must(t, err)
	expect(t, "version changed", u.version(table) != before, true)

	before = u.version(table)
	must(t, db.Server.Restart(t.Context()))
	expect(t, "version changed by a restart", u.version(table) != before, true)

	before, writer = u.version(table), db.Connect(t)
	must(t, syscall.Kill(int(writer.PgConn().PID()), syscall.SIGKILL))
	recovering, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, testbed.Await(recovering, func() error {
		snap, err := u.shard.Open(recovering, []*source.Table{table}, source.Session{})
		if err != nil {
			return err
		}
		if snap.Version(table) == before {
			err = errors.New("a crash of one process has not changed the version")
		}
		snap.Close()
		return err
	}))
}

func TestReloadIsNeverReadAsEmpty(t *testing.T) {
	for name, grant := range map[string]string{"lockable": "SELECT", "restricted": "SELECT (n)"} {
		t.Run(name, func(t *testing.T) {
			db := pgtest.NewDatabase(t)
			u := reach(t, db, asNewRole(t, db, numbers+"GRANT "+grant+" ON numbers TO {role}"), Options{})
			table, loader := u.table("numbers"), db.Connect(t)
			_, err := loader.Exec(t.Context(), "BEGIN; TRUNCATE numbers; INSERT INTO numbers SELECT generate_series(1, 7)")
			must(t, err)
			var reader sync.WaitGroup
			reader.Go(func() {
				if snap, err := u.tryOpen(table); err != nil {
					t.Error(err)
				} else {
					expectSeries(t, snap, columns(table, 0), 1, 7)
				}
			})
			await(t, db, backends("wait_event_type = 'Lock'")+" = 1")
			_, err = loader.Exec(t.Context(), "COMMIT")
			must(t, err)
			reader.Wait()
		})
	}
}

func TestTablesThatOpenWasNotGiven(t *testing.T) {
	pools := &Pools{}
	u := newUpstream(t, Options{Pools: pools}, numbers+`CREATE TABLE reloaded AS SELECT 1 AS a; CREATE TABLE retyped AS SELECT 1 AS a;
		CREATE TABLE swapped AS SELECT 1 AS a; CREATE SCHEMA other; CREATE TABLE other.few AS SELECT generate_series(1, 3) AS a`)
	other := reach(t, u.Database, u.URL, Options{Pools: pools, Schema: "other"})
	expect(t, "identity", other.shard.(source.Database).Identity(), u.shard.(source.Database).Identity())
	schema, few := u.describe(), other.table("few")
	snap := u.open()
	u.Exec(t, `INSERT INTO other.few VALUES (4); TRUNCATE reloaded; INSERT INTO reloaded VALUES (1);
		ALTER TABLE retyped DROP a, ADD a real; DROP TABLE swapped; CREATE TABLE swapped AS SELECT 1 AS a`)
	for name, code := range map[string]string{"reloaded": serializationFailure, "swapped": serializationFailure, "retyped": sqlerr.SchemaChanged} {
		_, _, err := firstInts(t.Context(), snap, columns(find(schema, name), 0), 1)
		expectError(t, err, code, `"sales/1"`)
	}
	joined := columns(few, 0)
	joined.Others = []*source.Table{find(schema, "reloaded")}
	_, _, err := firstInts(t.Context(), snap, joined, 1)
	expectError(t, err, serializationFailure)
	expectSeries(t, snap, columns(few, 0), 1, 3)
}

func TestRoleDefaultsDoNotShowThrough(t *testing.T) {
	db := pgtest.NewDatabase(t)
	u := reach(t, db, asNewRole(t, db, `CREATE VIEW v AS SELECT 'é' AS a, '2020-01-02 00:00Z'::timestamptz::text AS b,
			current_setting('application_name') AS c, current_setting('transaction_read_only') AS d,
			current_setting('idle_in_transaction_session_timeout') AS e;
		GRANT SELECT ON v TO {role}; ALTER ROLE {role} SET client_encoding = LATIN1; ALTER ROLE {role} SET standard_conforming_strings = off;
		ALTER ROLE {role} SET DateStyle = German; ALTER ROLE {role} SET idle_in_transaction_session_timeout = '1h';
		ALTER ROLE {role} SET default_transaction_isolation = serializable; ALTER ROLE {role} SET client_min_messages = debug5`), Options{})
	table := u.table("v")
	snap, err := u.shard.Open(t.Context(), []*source.Table{table}, source.Session{Settings: sqltype.Settings{TimeZone: "Asia/Tokyo"}, QueryID: "7", User: "o'x"})
	must(t, err)
	defer snap.Close()
	expect(t, "row", strings.Join(firstRow(t, snap, table), "|"), "é|2020-01-02 09:00:00+09|starcast 7 o'x|on|0")

	hour := selecting(table, "extract(hour FROM b::timestamptz)")
	hour.Settings.TimeZone = "Etc/GMT-1"
	expectSeries(t, snap, hour, 1, 1)
}

func BenchmarkOpen(b *testing.B) {
	u := newUpstream(b, Options{}, `CREATE TABLE a (k int PRIMARY KEY, l text, m text, n text, o int, p int, q int, r int, s int, t int);
		CREATE TABLE b (LIKE a INCLUDING ALL); CREATE TABLE c (LIKE a INCLUDING ALL); CREATE TABLE d (LIKE a INCLUDING ALL); CREATE TABLE e (LIKE a INCLUDING ALL)`)
	tables, writer := u.describe().Tables, u.Connect(b)
	for _, server := range []string{"quiet", "busy"} {
		b.Run(server, func(b *testing.B) {
			for b.Loop() {
				if server == "busy" {
					b.StopTimer()
					_, err := writer.Exec(b.Context(), "SELECT pg_current_xact_id()")
					must(b, err)
					b.StartTimer()
				}
				snap, err := u.shard.Open(b.Context(), tables, source.Session{QueryID: "1"})
				must(b, err)
				snap.Close()
			}
		})
	}
}
