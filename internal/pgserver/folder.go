package pgserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const (
	folderPrefix = "starcast-pg-"
	// maxSocketPath is the shortest limit among Linux, macOS and the BSDs.
	maxSocketPath = 103
)

// watchdogScript outlives this process. Each line of its input is the process
// group now working in folder $1, or empty for none. The input ends when this
// process does, however that happens; the script then stops the group and
// removes the folder. It waits on the lock file too, because an orphan that
// nothing reaps still answers kill -0.
const watchdogScript = `
trap '' HUP INT TERM
while read -r line; do group=$line; done
if [ -n "$group" ]; then
	kill -s QUIT -- "-$group"
	n=0
	while sleep 0.05; [ $n -lt 200 ] && [ -e "$1/data/postmaster.pid" ] && kill -0 "$group"; do n=$((n+1)); done
fi
rm -rf "$1"
`

// folder is a private temporary directory, and the promise that neither it nor
// the program working in it outlasts this process.
type folder struct {
	path string
	// owner is who programs run as, or nil for ourselves.
	owner *syscall.Credential
	// env is added to the programs' environment.
	env []string
	// lock tells sweep in other processes that the folder is in use.
	lock     *os.File
	watchdog *exec.Cmd
	lifeline io.WriteCloser
}

// newFolder makes a folder under TMPDIR, or under /tmp if PostgreSQL could not
// reach a socket there.
func newFolder(ctx context.Context) (*folder, error) {
	owner, err := unprivilegedUser()
	if err != nil {
		return nil, err
	}
	var problems []error
	for _, parent := range slices.Compact([]string{os.TempDir(), "/tmp"}) {
		f := &folder{owner: owner}
		if err = f.create(ctx, parent); err == nil {
			return f, nil
		}
		problems = append(problems, err, f.remove())
	}
	return nil, fmt.Errorf("could not make a folder for PostgreSQL (set TMPDIR to a short path that all users can enter): %w",
		errors.Join(problems...))
}

// unprivilegedUser picks who runs PostgreSQL, which refuses to be root.
func unprivilegedUser() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	for _, name := range []string{"postgres", "nobody"} {
		u, err := user.Lookup(name)
		if err != nil {
			continue
		}
		uid, uidErr := strconv.ParseInt(u.Uid, 10, 64) // nobody is -2 on macOS
		gid, gidErr := strconv.ParseInt(u.Gid, 10, 64)
		return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
	}
	return nil, errors.New(`PostgreSQL cannot run as root, and there is no user "postgres" or "nobody": add one, or run as another user`)
}

func (f *folder) create(ctx context.Context, parent string) (err error) {
	if parent, err = filepath.Abs(parent); err != nil {
		return err
	}
	sweep(parent, f.uid())
	if f.path, err = os.MkdirTemp(parent, folderPrefix); err != nil {
		return err
	}
	// Lists of socket folders are split at commas, by server and clients alike.
	if len(f.path+"/.s.PGSQL.65535") > maxSocketPath || strings.Contains(f.path, ",") {
		return fmt.Errorf("%s cannot be part of a socket's path", parent)
	}
	if f.lock, err = os.Open(f.path); err != nil {
		return err
	}
	if err := syscall.Flock(int(f.lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if err := f.give(f.lock); err != nil {
		return err
	}
	if f.command(ctx, "/bin/sh", "-c", `test -w "$1"`, "sh", f.path).Run() != nil {
		return errors.Join(fmt.Errorf("user %d cannot enter %s", f.uid(), parent), ctx.Err())
	}
	watchdog := exec.Command("/bin/sh", "-c", watchdogScript, "starcast-watchdog", f.path)
	watchdog.Dir, watchdog.Env = "/", []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if f.lifeline, err = watchdog.StdinPipe(); err != nil {
		return err
	}
	if err := watchdog.Start(); err != nil {
		return err
	}
	f.watchdog = watchdog
	return nil
}

func (f *folder) uid() uint32 {
	if f.owner != nil {
		return f.owner.Uid
	}
	return uint32(os.Geteuid())
}

// give makes a file of ours the owner's.
func (f *folder) give(file *os.File) error {
	if f.owner == nil {
		return nil
	}
	return file.Chown(int(f.owner.Uid), int(f.owner.Gid))
}

// createFile makes a new file that the owner can read. It follows no link,
// since we may be root in a folder that another user can write to.
func (f *folder) createFile(name string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(f.path, name), os.O_RDWR|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := f.give(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// command prepares a program to run as the owner. It has its own session, out
// of reach of a terminal's Ctrl-C, and sees none of our secrets or PG* variables.
func (f *folder) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	cmd.Env = []string{"LC_ALL=C", "TZ=UTC", "HOME=" + f.path}
	for _, name := range []string{"PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "LOCPATH", "LOCALE_ARCHIVE", "I18NPATH"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	cmd.Env = append(cmd.Env, f.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: f.owner}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGQUIT) }
	return cmd
}

// start starts cmd under the watchdog's eye. One command may run at a time, and
// wait must follow.
func (f *folder) start(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("could not run %s as user %d: %w", cmd.Path, f.uid(), err)
	}
	fmt.Fprintln(f.lifeline, cmd.Process.Pid) // if the watchdog is gone, sweep stands in for it
	return nil
}

func (f *folder) wait(cmd *exec.Cmd) error {
	err := cmd.Wait()
	fmt.Fprintln(f.lifeline)
	return err
}

// run runs a program to its end. The error includes what it printed.
func (f *folder) run(ctx context.Context, program string, args ...string) error {
	var output strings.Builder
	cmd := f.command(ctx, program, args...)
	cmd.Stderr = &output
	if err := f.start(cmd); err != nil {
		return err
	}
	if err := f.wait(cmd); err != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return fmt.Errorf("%s failed (%w): %s", filepath.Base(program), err, strings.TrimSpace(output.String()))
	}
	return nil
}

// remove undoes as much of create as was done.
func (f *folder) remove() error {
	if f.path == "" {
		return nil
	}
	err := removeWithRemains(f.path, f.uid())
	if f.watchdog != nil {
		f.lifeline.Close()
		_ = f.watchdog.Wait() // it had nothing left to do
	}
	if f.lock != nil {
		f.lock.Close()
	}
	return err
}
