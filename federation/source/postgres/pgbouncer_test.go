package postgres

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"starcast/internal/pgtest"
)

// startPgBouncer returns the URL of db behind a transaction pooler.
func startPgBouncer(t *testing.T, db *pgtest.Database, poolSize int) string {
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin")
	target, err := url.Parse(db.URL)
	must(t, err)
	password, _ := target.User.Password()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	free.Close()
	path := filepath.Join(t.TempDir(), "pgbouncer.ini")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `[databases]
%s = host=127.0.0.1 port=%s user=postgres password=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = %d
`, db.Name, target.Port(), password, free.Addr().(*net.TCPAddr).Port, poolSize), 0o600))

	args := []string{path}
	if os.Getuid() == 0 {
		args = []string{"-u", "nobody", path}
	}
	cmd := exec.CommandContext(t.Context(), "pgbouncer", args...)
	if err := cmd.Start(); err != nil {
		t.Fatalf("install pgbouncer: %v", err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		conn, err := net.Dial("tcp", free.Addr().String())
		if err == nil {
			conn.Close()
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("pgbouncer did not start: %v", err)
		}
	}
	target.Host = free.Addr().String()
	return target.String()
}

func TestPgBouncer(t *testing.T) {
	db := pgtest.NewDatabase(t)
	db.Exec(t, numbers)
	u := reach(t, db, startPgBouncer(t, db, 2), Options{PartPages: 1})
	table := u.table("numbers")
	snap := u.open(table)
	// The pooler keeps some of these connections waiting until the scan is over.
	expect(t, "parts", expectSeries(t, snap, columns(table, 0), 4, 20000).Parts, 4)
	snap.Close()
	testStopping(t, u)
}
