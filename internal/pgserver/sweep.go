package pgserver

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// sweep removes the folders of user uid that no process has locked. They are
// left when a process and its watchdog are killed together.
func sweep(parent string, uid uint32) {
	entries, _ := os.ReadDir(parent) // the caller is about to meet the same error
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), folderPrefix) {
			removeIfStale(filepath.Join(parent, entry.Name()), uid)
		}
	}
}

func removeIfStale(path string, uid uint32) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return
	}
	defer dir.Close()
	var stat unix.Stat_t
	if unix.Fstat(int(dir.Fd()), &stat) != nil || stat.Uid != uid ||
		syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return
	}
	// An empty folder may be so new that its maker has yet to lock it.
	if names, _ := dir.Readdirnames(1); len(names) > 0 {
		_ = removeWithRemains(path, uid) // the next sweep tries again
	}
}

// removeWithRemains removes a folder, with the server and the System V segment
// that its lock file names. The segment's creator vouches for the process ID,
// which could otherwise have been reused.
func removeWithRemains(path string, uid uint32) error {
	lock := readLockFile(path)
	var segment unix.SysvShmDesc
	if _, err := unix.SysvShmCtl(lock.segment, unix.IPC_STAT, &segment); err == nil &&
		lock.pid > 0 && int(segment.Cpid) == lock.pid && segment.Perm.Uid == uid {
		if segment.Nattch > 0 {
			_ = syscall.Kill(lock.pid, syscall.SIGQUIT) // it may have gone already
		}
		_, _ = unix.SysvShmCtl(lock.segment, unix.IPC_RMID, nil) // likewise
	}
	return os.RemoveAll(path)
}

// lockFile is what postmaster.pid says. It is zero until the file is complete.
type lockFile struct {
	pid, segment int
	ready        bool
}

func readLockFile(folder string) (lock lockFile) {
	const pidLine, segmentLine, statusLine = 0, 6, 7
	text, _ := os.ReadFile(filepath.Join(folder, "data", "postmaster.pid"))
	lines := strings.Split(string(text), "\n")
	if len(lines) <= statusLine {
		return lock
	}
	var key uint64
	if _, err := fmt.Sscan(lines[segmentLine], &key, &lock.segment); err != nil {
		return lockFile{}
	}
	lock.pid, _ = strconv.Atoi(lines[pidLine])
	lock.ready = strings.TrimSpace(lines[statusLine]) == "ready"
	return lock
}
