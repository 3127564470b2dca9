package testbed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a running program whose output is kept.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // set before exited closes

	mu     sync.Mutex
	output bytes.Buffer
}

// StartProcess runs a program with further NAME=value pairs in its environment,
// and kills it if this process ends first. It has its own session, out of reach
// of a terminal's Ctrl-C, and inherits no STARCAST_* variable that configures a peer.
func StartProcess(program string, args, env []string) (*Process, error) {
	p := &Process{cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.cmd.Env = append(slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "STARCAST_") && !strings.HasPrefix(pair, "STARCAST_PG_BIN=")
	}), env...)
	p.cmd.Stdout, p.cmd.Stderr = outputWriter{p}, outputWriter{p}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	release, err := guard(`kill -s KILL "$1"`, strconv.Itoa(p.PID()))
	if err != nil {
		return nil, errors.Join(err, p.cmd.Process.Kill(), p.cmd.Wait())
	}
	go func() {
		p.err = p.cmd.Wait()
		release()
		close(p.exited)
	}()
	return p, nil
}

type outputWriter struct{ p *Process }

func (w outputWriter) Write(b []byte) (int, error) {
	w.p.mu.Lock()
	defer w.p.mu.Unlock()
	return w.p.output.Write(b)
}

// Log returns all that the program has written to either stream.
func (p *Process) Log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the program has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Wait waits for the program to exit, and returns what exec.Cmd.Wait does.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.exited:
		return p.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Signal sends a signal, unless the program has exited.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill ends the program with SIGKILL, and waits for it.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Freeze suspends the program until thaw is called.
func (p *Process) Freeze() (thaw func(), err error) { return freeze(p.PID()) }

// stopTimeout is how long a program may take to obey SIGTERM.
const stopTimeout = 20 * time.Second

// Stop ends the program with SIGTERM, and returns an error unless it then exits
// with status 0. It does nothing to a program that has exited.
func (p *Process) Stop() error {
	if !p.Running() {
		return nil
	}
	p.Signal(syscall.SIGTERM)
	p.Signal(syscall.SIGCONT)
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	if err := p.Wait(ctx); err != nil {
		p.Kill()
		return p.failure("did not stop cleanly", err)
	}
	return nil
}

func (p *Process) failure(what string, err error) error {
	return fmt.Errorf("%s %s (%w); its output:\n%s", filepath.Base(p.cmd.Path), what, err, p.Log())
}

// AwaitLog waits until the output matches a pattern, and returns the match
// with its groups. It fails as soon as the program exits without one.
func (p *Process) AwaitLog(ctx context.Context, pattern *regexp.Regexp) ([]string, error) {
	var match []string
	err := Await(ctx, func() error {
		running := p.Running()
		if match = pattern.FindStringSubmatch(p.Log()); match == nil && running {
			return errors.New("it is still running")
		}
		return nil
	})
	if err == nil && match == nil {
		err = errors.New(p.cmd.ProcessState.String())
	}
	if err != nil {
		return nil, p.failure(fmt.Sprintf("did not print %q", pattern), err)
	}
	return match, nil
}
