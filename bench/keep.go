package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/testbed"
)

// loadOnce moves the servers onto data directories under -keep, and calls load
// unless an earlier run has filled them.
func (b *bed) loadOnce(ctx context.Context, load func() error) (err error) {
	name := fmt.Sprintf("%s-scale%g-shards%d-postgresql%d", b.data.name, b.Scale, b.Shards, b.servers[0].Programs.Major)
	if b.store, err = filepath.Abs(filepath.Join(b.keep, name)); err != nil {
		return err
	}
	if err := os.MkdirAll(b.keep, 0o755); err != nil {
		return err
	}
	if b.lock, err = os.Create(b.store + ".lock"); err != nil {
		return err
	}
	if err := syscall.Flock(int(b.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another run is using %s: %w", b.store, err)
	}
	marker := filepath.Join(b.store, "loaded")
	_, err = os.Stat(marker)
	loaded := err == nil
	if !loaded {
		if err := errors.Join(os.RemoveAll(b.store), os.Mkdir(b.store, 0o755)); err != nil {
			return err
		}
	}
	for i, server := range b.servers {
		if err := relocate(ctx, server, filepath.Join(b.store, fmt.Sprint("server", i)), loaded); err != nil {
			return err
		}
	}
	if loaded {
		progress("Using the data in %s.", b.store)
		return nil
	}
	if err := load(); err != nil {
		return err
	}
	return os.WriteFile(marker, nil, 0o644)
}

// relocate restarts a new server with a link to dir as its data directory. A
// directory that exists takes on the new server's settings and password.
func relocate(ctx context.Context, server *testbed.Server, dir string, exists bool) error {
	server.Halt()
	copying := exec.CommandContext(ctx, "cp", "-Rp", server.DataDir(), dir)
	if exists {
		copying = exec.CommandContext(ctx, "cp", "-p", filepath.Join(server.DataDir(), "postgresql.conf"), dir)
	}
	if output, err := copying.CombinedOutput(); err != nil {
		return fmt.Errorf("cp: %w: %s", err, output)
	}
	if err := errors.Join(os.RemoveAll(server.DataDir()), os.Symlink(dir, server.DataDir())); err != nil {
		return err
	}
	if err := server.Restart(ctx); err != nil {
		return err
	}
	login, err := loginOf(server.Database("postgres"))
	if err != nil {
		return err
	}
	// The socket asks for no password.
	conn, err := pgconn.Connect(ctx, fmt.Sprintf("host='%s' port=%d user=%s dbname=postgres", server.Dir(), server.Port(), login.User))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, "ALTER ROLE CURRENT_USER PASSWORD "+quote(login.Password)).Close()
}
