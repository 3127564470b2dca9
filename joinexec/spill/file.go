// Package spill keeps batches that do not fit in memory, in files that have no
// name and so cannot outlive the process, and splits rows by the hash of a key.
package spill

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"

	"starcast/internal/memory"
	"starcast/internal/sqlerr"
	"starcast/internal/vector"
	"starcast/internal/vector/arrowipc"
)

// Crowded reports whether an operator that holds so many bytes should spill. It
// should once it has more than is left, since others need room as well.
func Crowded(account *memory.Account, held int64) bool {
	budget := account.Budget()
	return held > budget.Limit()-budget.Used()
}

// File is a temporary file of batches. It is safe for concurrent use.
type File struct {
	file *os.File
	size atomic.Int64
}

// Segment is the place in a File of what one Write stored.
type Segment struct {
	offset int64
	length int
}

// Create makes an empty file in dir, or in the system's temporary folder if dir
// is empty.
func Create(dir string) (*File, error) {
	file, err := os.CreateTemp(dir, "starcast-spill-")
	if err != nil {
		return nil, failure("create", err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, failure("unlink", errors.Join(err, file.Close()))
	}
	return &File{file: file}, nil
}

// Write stores one or more batches of the same types.
func (f *File) Write(batches ...*vector.Batch) (Segment, error) {
	data, err := arrowipc.Encode(batches)
	if err != nil {
		return Segment{}, err
	}
	if err := CheckRoom(f.file, len(data)); err != nil {
		return Segment{}, failure("write to", err)
	}
	segment := Segment{offset: f.size.Add(int64(len(data))) - int64(len(data)), length: len(data)}
	if _, err := f.file.WriteAt(data, segment.offset); err != nil {
		return Segment{}, failure("write to", err)
	}
	return segment, nil
}

// reserve is the disk space that no query may take. The companion shares the disk,
// and would end every session if it could not write two more segments of its log.
const reserve = 32 << 20

// CheckRoom fails with ENOSPC if so many more bytes in a file would leave its disk
// less than the reserve. A disk that does not tell its size passes.
func CheckRoom(file *os.File, bytes int) error {
	var disk syscall.Statfs_t
	if syscall.Fstatfs(int(file.Fd()), &disk) == nil && disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < uint64(bytes)+reserve {
		return syscall.ENOSPC
	}
	return nil
}

// Read returns the batches of a segment, which the caller owns.
func (f *File) Read(segment Segment) ([]*vector.Batch, error) {
	data := make([]byte, segment.length)
	if _, err := f.file.ReadAt(data, segment.offset); err != nil {
		return nil, failure("read from", err)
	}
	return arrowipc.Decode(data)
}

// Close frees the file's space. It does nothing to a nil File.
func (f *File) Close() {
	if f != nil {
		// Nothing will read the file again, so a failure loses nothing.
		_ = f.file.Close()
	}
}

func failure(action string, err error) error {
	code := sqlerr.IOError
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		code = sqlerr.DiskFull
	}
	return sqlerr.New(code, "could not %s temporary file: %w", action, err).
		WithHint("The query did not fit in memory. Check the folder for temporary files, or raise memory_limit.")
}
