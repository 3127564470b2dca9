package postgres

import (
	"bytes"
	"encoding/hex"
	"io"
	"net"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"starcast/internal/pgtest"
	"starcast/internal/sqlerr"
)

func TestConnectionErrorsNameTheShardAndTheFix(t *testing.T) {
	db := pgtest.NewDatabase(t)
	cut := startRelay(t, db)
	cut.listener.Close()
	for _, c := range []struct{ url, code, fix string }{
		{editURL(t, db.URL, func(u *url.URL) { u.User = url.UserPassword("postgres", "hunter3") }), sqlerr.UnableToConnect, "Correct the user name or the password"},
		{editURL(t, db.URL, func(u *url.URL) { u.Path = "/missing" }), sqlerr.UnableToConnect, "Correct the database name"},
		{cut.url, sqlerr.UnableToConnect, "connection refused"},
		{"postgres://u:hunter3 %@127.0.0.1:x/d", sqlerr.ConfigFileError, "percent-encoded"},
	} {
		_, err := reach(t, db, c.url, Options{}).shard.Describe(t.Context())
		expectError(t, err, c.code, `"sales/1"`, c.fix)
	}
}

func TestDeadConnections(t *testing.T) {
	u := newUpstream(t, Options{}, numbers)
	table := u.table("numbers")
	kill := func() {
		await(t, u.Database, backends("state = 'active'")+" = 0")
		await(t, u.Database, backends("CASE WHEN datname = current_database() AND application_name LIKE 'starcast%' THEN pg_terminate_backend(pid) END")+" = 0")
	}
	kill()
	snap := u.open(table)
	expectSeries(t, snap, columns(table, 0), 1, 20000)
	kill()
	_, _, err := firstInts(t.Context(), snap, columns(table, 0), 1)
	expectError(t, err, sqlerr.ConnectionFailure, `"sales/1"`)
}

func TestRowsThatMakeNoSenseNameTheShard(t *testing.T) {
	db := pgtest.NewDatabase(t)
	db.Exec(t, "CREATE TABLE one AS SELECT x'"+hex.EncodeToString([]byte(unlucky))+"'::bigint AS n")
	u := reach(t, db, startRelay(t, db).url, Options{})
	table := u.table("one")
	_, _, err := firstInts(t.Context(), u.open(table), columns(table, 0), 1)
	expectError(t, err, sqlerr.ConnectionFailure, `"sales/1"`, "incorrect binary data format")
}

func TestStallsAreToldFromSlowScans(t *testing.T) {
	db := pgtest.NewDatabase(t)
	db.Exec(t, "CREATE TABLE one AS SELECT 1 AS n")
	r := startRelay(t, db)
	u := reach(t, db, r.url, Options{StallTimeout: 50 * time.Millisecond, ConnectTimeout: time.Second})
	table := u.table("one")
	snap := u.open(table)
	expectSeries(t, snap, selecting(table, "n + length(pg_sleep(0.3)::text)"), 1, 1)

	r.muteBelow.Store(r.accepted.Load())
	_, _, err := firstInts(t.Context(), snap, columns(table, 0), 1)
	expectError(t, err, sqlerr.ConnectionFailure, `"sales/1"`, "not working on the statement")

	snap = u.open(table)
	r.muteBelow.Store(1 << 30)
	_, _, err = firstInts(t.Context(), snap, columns(table, 0), 1)
	expectError(t, err, sqlerr.ConnectionFailure, "stopped responding")
}

func TestStandby(t *testing.T) {
	primary := pgtest.Start(t, map[string]string{"autovacuum": "off"})
	db := primary.NewDatabase(t)
	db.Exec(t, numbers)
	copied := primary.Standby(t).Database(db.Name)
	rows := func(n int) { await(t, copied, "(SELECT count(*) FROM numbers) = "+strconv.Itoa(n)) }

	direct := reach(t, copied, copied.URL, Options{PartPages: 1})
	table := direct.table("numbers")
	version := func() (v string) {
		for v == "" { // replay may be moving
			v = direct.version(table)
		}
		return v
	}
	// The commit leaves the standby's snapshot as it prints: an older transaction
	// is still running, and a newer one has ended.
	holder, writer := db.Connect(t), db.Connect(t)
	_, err := holder.Exec(t.Context(), "BEGIN; INSERT INTO numbers VALUES (0)")
	must(t, err)
	_, err = writer.Exec(t.Context(), "BEGIN; INSERT INTO numbers VALUES (20002)")
	must(t, err)
	db.Exec(t, "INSERT INTO numbers VALUES (20001)")
	rows(20001)
	before := version()
	_, err = writer.Exec(t.Context(), "COMMIT")
	must(t, err)
	rows(20002)
	expect(t, "version changed", version() != before, true)
	snap := direct.open(table)
	expect(t, "parts", expectSeries(t, snap, columns(table, 0), 2, 20002).Parts, 2)
	snap.Close()

	options := Options{Replicas: []string{copied.URL}}
	r := startRelay(t, db)
	partitioned, u := reach(t, db, r.url, options), reach(t, db, db.URL, options)
	partitioned.describe()
	await(t, db, "SELECT replay_lsn = pg_current_wal_flush_lsn() FROM pg_stat_replication")
	r.cut()
	_, err = partitioned.tryOpen(table)
	expectError(t, err, sqlerr.UnableToConnect, "still following")

	copied.Exec(t, "SELECT pg_wal_replay_pause()")
	await(t, copied, "pg_get_wal_replay_pause_state() = 'paused'")
	db.Exec(t, "SET synchronous_commit = on; INSERT INTO numbers VALUES (20003)")
	u.describe()
	await(t, db, "SELECT flush_lsn = pg_current_wal_flush_lsn() FROM pg_stat_replication")
	primary.Halt()
	_, err = u.tryOpen(table)
	expectError(t, err, sqlerr.UnableToConnect, `"sales/1"`, "behind")

	copied.Exec(t, "SELECT pg_wal_replay_resume()")
	await(t, copied, "pg_last_wal_replay_lsn() = pg_last_wal_receive_lsn() AND NOT EXISTS (SELECT FROM pg_stat_wal_receiver)")
	expectSeries(t, u.open(table), columns(table, 0), 1, 20003)
	_, err = reach(t, db, db.URL, options).tryOpen(table)
	expectError(t, err, sqlerr.UnableToConnect, "never reached the primary")
}

// relay passes connections on to a server, and can fail as a network does.
type relay struct {
	url      string
	listener net.Listener
	// Connections numbered below muteBelow lose all that the server sends.
	accepted, muteBelow atomic.Int64
	cut                 func()
}

func startRelay(t *testing.T, db *pgtest.Database) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &relay{listener: listener}
	var server string
	r.url = editURL(t, db.URL, func(u *url.URL) { server, u.Host = u.Host, listener.Addr().String() })
	var accepting, copying sync.WaitGroup
	var sockets []net.Conn
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			upstream, err := net.Dial("tcp", server)
			if err != nil {
				client.Close()
				continue
			}
			number := r.accepted.Add(1) - 1
			sockets = append(sockets, client, upstream)
			copying.Go(func() {
				_, _ = io.Copy(upstream, client)
				upstream.Close()
			})
			copying.Go(func() {
				_, _ = io.Copy(muted{client, func() bool { return number < r.muteBelow.Load() }}, upstream)
				client.Close()
			})
		}
	})
	r.cut = func() {
		listener.Close()
		accepting.Wait()
		for _, s := range sockets {
			s.Close()
		}
		copying.Wait()
	}
	t.Cleanup(r.cut)
	return r
}

// unlucky is a bigint whose length a relay garbles.
const unlucky = "unlucky!"

type muted struct {
	to io.Writer
	is func() bool
}

func (m muted) Write(p []byte) (int, error) {
	if m.is() {
		return len(p), nil
	}
	return m.to.Write(bytes.ReplaceAll(p, []byte("\x08"+unlucky), []byte("\x07"+unlucky)))
}
