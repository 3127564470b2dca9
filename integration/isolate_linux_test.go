package integration

import (
	"flag"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

var isolatedFlag = flag.Bool("isolated", false, "set by a test that runs itself again in namespaces of its own")

// isolated reports whether the test has a network and mounts of its own, which end
// with its process. If not, it runs the test again in a process that has, and
// takes on that one's verdict.
func isolated(t *testing.T) bool {
	if *isolatedFlag {
		lo, err := net.InterfaceByName("lo")
		if err != nil || lo.Flags&net.FlagUp != 0 {
			t.Fatal("-isolated is set outside a new namespace")
		}
		ip(t, "link set lo up")
		return true
	}
	child := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$", "-test.v", "-test.timeout", "10m", "-isolated", "-binary", binary(t))
	attributes := &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if uid, gid := os.Getuid(), os.Getgid(); uid != 0 {
		// The user stays the same, because PostgreSQL refuses to be root.
		attributes.Cloneflags = unix.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attributes.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN}
	}
	child.SysProcAttr = attributes
	output, err := child.CombinedOutput()
	t.Logf("%s", output)
	if err != nil {
		t.Fatalf("in namespaces of its own, which need root or unprivileged user namespaces: %v", err)
	}
	return false
}

// ip runs commands of iproute2.
func ip(t testing.TB, commands ...string) {
	t.Helper()
	for _, command := range commands {
		execute(t, exec.Command("ip", strings.Fields(command)...))
	}
}

// mountMemory puts an empty file system of a size, such as 1m, over a folder.
func mountMemory(t testing.TB, folder, size string) {
	check(t, unix.Mount("tmpfs", folder, "tmpfs", 0, "mode=0711,size="+size))
	t.Cleanup(func() { check(t, unix.Unmount(folder, unix.MNT_DETACH)) })
}
