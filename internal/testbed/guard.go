package testbed

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// guard has a shell run script, with args as $1 and on, if this process ends
// before release is called. The shell waits on a pipe that closes even when we
// are killed.
func guard(script string, args ...string) (release func(), err error) {
	cmd := exec.Command("/bin/sh", append([]string{"-c", "read -r released || { " + script + "; }", "starcast-guard"}, args...)...)
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() {
		_, _ = lifeline.Write([]byte("\n")) // a guard that is gone needs no release
		_ = cmd.Wait()
	}), nil
}

// Folder is a temporary directory that does not outlast this process. Other
// users can pass through it, so that PostgreSQL can work below it when we are root.
type Folder struct {
	Path    string
	release func()
}

// NewFolder makes a folder. Call Remove when done.
func NewFolder() (*Folder, error) {
	path, err := os.MkdirTemp("", "starcast-")
	if err != nil {
		return nil, err
	}
	// The pause lets the processes that work in the folder end first.
	release, err := guard(`sleep 1; rm -rf "$1"`, path)
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	f := &Folder{path, release}
	if err := os.Chmod(path, 0o711); err != nil {
		return nil, errors.Join(err, f.Remove())
	}
	return f, nil
}

// Remove removes the folder and all that is in it.
func (f *Folder) Remove() error {
	defer f.release()
	return os.RemoveAll(f.Path)
}

// freeze suspends processes until thaw is called or this process ends.
func freeze(pids ...int) (thaw func(), err error) {
	var args []string
	for _, pid := range pids {
		args = append(args, strconv.Itoa(pid))
	}
	release, err := guard(`kill -s CONT "$@"`, args...)
	if err != nil {
		return nil, err
	}
	signal := func(sig syscall.Signal) {
		for _, pid := range pids {
			_ = syscall.Kill(pid, sig) // it may have ended by itself
		}
	}
	signal(syscall.SIGSTOP)
	return sync.OnceFunc(func() {
		signal(syscall.SIGCONT)
		release()
	}), nil
}

// Await calls check until it returns nil. If the context ends first, the error
// includes what check last said.
func Await(ctx context.Context, check func() error) error {
	var last error
	for {
		err := check()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil || last == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return errors.Join(last, ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
	}
}
