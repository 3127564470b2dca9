package pgtest

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// PgBouncer puts a transaction pooler before the database at a URL until the
// test ends, and returns the URL that leads through it.
func PgBouncer(t testing.TB, database string, poolSize int) string {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin")
	target, err := url.Parse(database)
	must(err)
	password, _ := target.User.Password()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	free.Close()
	path := filepath.Join(t.TempDir(), "pgbouncer.ini")
	must(os.WriteFile(path, fmt.Appendf(nil, `[databases]
* = host=127.0.0.1 port=%s user=%s password=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = %d
`, target.Port(), target.User.Username(), password, free.Addr().(*net.TCPAddr).Port, poolSize), 0o600))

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
