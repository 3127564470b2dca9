package pgserver

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sys/unix"
)

// parentVariable makes the test binary start a server and wait to be killed.
const parentVariable = "PGSERVER_TEST_PARENT"

func TestMain(m *testing.M) {
	if os.Getenv(parentVariable) == "" {
		os.Exit(m.Run())
	}
	s, err := Start(context.Background(), Options{})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(s.folder.watchdog.Process.Pid, s.Dir())
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = s.Stop()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, options Options) *Server {
	t.Helper()
	s, err := Start(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, s.Stop()) })
	return s
}

// ask returns the first value of a script's last result, or the error.
func ask(url, script string) string {
	ctx := context.Background()
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return err.Error()
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, script).ReadAll()
	if err != nil {
		return err.Error()
	}
	return string(results[len(results)-1].Rows[0][0])
}

func expect(t *testing.T, s *Server, script, want string) {
	t.Helper()
	if got := ask(s.URL("postgres"), script); got != want {
		t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func gone(dir string, lock lockFile) bool {
	_, folderErr := os.Stat(dir)
	_, segmentErr := unix.SysvShmCtl(lock.segment, unix.IPC_STAT, new(unix.SysvShmDesc))
	return os.IsNotExist(folderErr) && segmentErr != nil // a segment lasts as long as any process that has it
}

func TestLifeOfAServer(t *testing.T) {
	s := start(t, Options{TCP: true, Password: "p@ss word'", Settings: map[string]string{"cluster_name": `it's\`}})
	expect(t, s, "SHOW cluster_name", `it's\`)
	expect(t, s, "CREATE TABLE t AS SELECT 7 AS n; TABLE t", "7")
	wrong := fmt.Sprintf("postgres://postgres:wrong@127.0.0.1:%d/postgres", s.Port())
	if got := ask(wrong, "SELECT 1"); !strings.Contains(got, "28P01") {
		t.Errorf("a wrong password got %q", got)
	}
	if info, err := os.Stat(s.Dir()); err != nil || info.Mode().Perm() != 0o700 || info.Sys().(*syscall.Stat_t).Uid == 0 {
		t.Errorf("the folder is not private to an unprivileged user: %v", err)
	}
	if group, _ := syscall.Getpgid(s.PID()); group == syscall.Getpgrp() {
		t.Error("a terminal's Ctrl-C would reach the server")
	}

	standby, err := s.Standby(t.Context())
	must(t, err)
	defer func() { must(t, standby.Stop()) }()
	expect(t, standby, "SELECT pg_is_in_recovery()", "t")
	expect(t, s, "UPDATE t SET n = 8 RETURNING n", "8")
	eventually(t, "the standby catches up", func() bool { return ask(standby.URL("postgres"), "TABLE t") == "8" })

	for _, halt := range []func(){s.Halt, s.Crash} {
		halt()
		if got := ask(s.URL("postgres"), "TABLE t"); got == "8" {
			t.Error("a halted server answered")
		}
		must(t, s.Restart(t.Context()))
		expect(t, s, "TABLE t", "8")
	}

	lock := readLockFile(s.Dir())
	must(t, syscall.Kill(s.PID(), syscall.SIGKILL))
	<-s.Exited()
	must(t, s.Stop())
	eventually(t, "nothing is left", func() bool { return gone(s.Dir(), lock) })
}

func TestNothingOutlivesAKilledParent(t *testing.T) {
	for _, watchdogDies := range []bool{false, true} {
		t.Run(fmt.Sprint("watchdog dies ", watchdogDies), func(t *testing.T) {
			parent := exec.Command(os.Args[0])
			parent.Env, parent.Stderr = append(os.Environ(), parentVariable+"=1"), os.Stderr
			_, err := parent.StdinPipe()
			must(t, err)
			output, err := parent.StdoutPipe()
			must(t, err)
			must(t, parent.Start())
			var watchdog int
			var dir string
			_, err = fmt.Fscanln(bufio.NewReader(output), &watchdog, &dir)
			must(t, err)
			sweepNow := func() { sweep(filepath.Dir(dir), ownerOf(t)) }
			sweepNow()
			lock := readLockFile(dir)
			if !lock.ready {
				t.Error("the sweep took a server that is in use")
			}

			if watchdogDies {
				must(t, syscall.Kill(watchdog, syscall.SIGKILL))
			}
			must(t, parent.Process.Kill())
			_ = parent.Wait()
			if watchdogDies {
				sweepNow()
			}
			eventually(t, "nothing is left", func() bool { return gone(dir, lock) })
		})
	}
}

func ownerOf(t *testing.T) uint32 {
	owner, err := unprivilegedUser()
	must(t, err)
	return (&folder{owner: owner}).uid()
}

func TestUnusableTemporaryDirectories(t *testing.T) {
	for _, name := range []string{strings.Repeat("long", 25), "a,b"} {
		dir := filepath.Join(t.TempDir(), name)
		must(t, os.Mkdir(dir, 0o755))
		t.Setenv("TMPDIR", dir)
		f, err := newFolder(t.Context())
		must(t, err)
		must(t, f.remove())
		if left, _ := os.ReadDir(dir); filepath.Dir(f.path) != "/tmp" || len(left) > 0 {
			t.Errorf("chose %s and left %v", f.path, left)
		}
	}
}

func TestFailedStartSaysWhy(t *testing.T) {
	_, err := Start(t.Context(), Options{Settings: map[string]string{"work_mem": "plenty"}})
	if err == nil || !strings.Contains(err.Error(), `"work_mem"`) {
		t.Errorf("got %v", err)
	}
}

func TestLocaleThatTheMachineLacks(t *testing.T) {
	s := start(t, Options{Locale: "sv_SE.UTF-8", ExtraLocales: []string{"xx_YY", "../x"}})
	expect(t, s, "SELECT string_agg(upper(x), '' ORDER BY x) FROM unnest('{ä,Z,b}'::text[]) x", "BZÄ")
	if s.HasLocale(t.Context(), "xx_YY") || !s.HasLocale(t.Context(), "sv_SE.utf8") {
		t.Error("HasLocale is wrong")
	}
}

func TestFind(t *testing.T) {
	fake := func(version string) string {
		dir := t.TempDir()
		for _, program := range []string{"initdb", "postgres"} {
			must(t, os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\necho 'postgres (PostgreSQL) "+version+"'\n"), 0o755))
		}
		return dir
	}
	old, beta := fake("14.9"), fake("19beta1")
	if in, err := newest([]string{old, fake("15.2 (Debian)"), beta, t.TempDir()}); err != nil || in != (Installation{Dir: beta, Major: 19}) {
		t.Errorf("got %v, %v", in, err)
	}
	if _, err := newest([]string{old}); err == nil || !strings.Contains(err.Error(), "apt install") {
		t.Errorf("got %v", err)
	}
	t.Setenv("STARCAST_PG_BIN", old)
	if _, err := Find(); err == nil || !strings.Contains(err.Error(), "holds PostgreSQL 14") {
		t.Errorf("got %v", err)
	}
}
