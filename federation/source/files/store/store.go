// Package store finds and reads the files that a path stands for, on the local
// disk or on S3. It knows nothing of what is in them.
package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/bmatcuk/doublestar/v4"

	"starcast/internal/sqlerr"
)

// Object is one state of a file.
type Object struct {
	// Name is the path below the last folder that has no wildcard.
	Name string
	Size int64
	// Stamp changes with the contents: the time of the last change, or the ETag.
	Stamp string
}

// Reader reads an object. It is safe for concurrent use.
type Reader interface {
	io.ReaderAt
	// Close fails with sqlerr.SchemaChanged if the file is no longer the object,
	// in which case what was read is void. It also repeats why a read failed,
	// which a library may have turned into a complaint about the contents.
	Close() error
}

// backend is a folder, or a prefix in a bucket.
type backend interface {
	list(ctx context.Context, pattern string) ([]Object, error)
	open(ctx context.Context, object Object) (Reader, error)
	close()
}

// Set is the files that match a path. It is safe for concurrent use.
type Set struct {
	backend backend
	// base is the path up to the first name with a wildcard, and pattern the rest.
	base, pattern string
}

// New returns the set for an absolute path or an s3:// URL. It contacts nothing.
func New(location string) *Set {
	rest, remote := strings.CutPrefix(location, "s3://")
	if !remote {
		base, pattern := doublestar.SplitPattern(location)
		return &Set{backend: folder(base), base: strings.TrimSuffix(base, "/") + "/", pattern: pattern}
	}
	rest, parameters, _ := strings.Cut(rest, "?")
	base, pattern := doublestar.SplitPattern(rest)
	name, prefix, _ := strings.Cut(base+"/", "/")
	return &Set{backend: &bucket{name: name, prefix: prefix, parameters: parameters}, base: "s3://" + base + "/", pattern: pattern}
}

// Remote reports whether each read is a round trip.
func (s *Set) Remote() bool { return strings.HasPrefix(s.base, "s3://") }

// Path returns an object's whole path, without a URL's parameters.
func (s *Set) Path(object Object) string { return s.base + object.Name }

// List returns the files in order of name. It fails with sqlerr.UndefinedFile if
// there is none.
func (s *Set) List(ctx context.Context) ([]Object, error) {
	pattern := s.pattern
	if strings.HasSuffix(pattern, ".parquet") && !strings.Contains(pattern, "**") {
		pattern += "{,/**/*.parquet}" // Spark writes a table as a folder with such a name
	}
	objects, err := s.backend.list(ctx, pattern)
	if err != nil {
		return nil, failure(err, "list", s.base+s.pattern)
	}
	objects = slices.DeleteFunc(objects, func(o Object) bool { return isHidden(o.Name, s.pattern) })
	if len(objects) == 0 {
		return nil, sqlerr.New(sqlerr.UndefinedFile, "no file matches %q", s.base+s.pattern)
	}
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Name, b.Name) })
	return slices.Compact(objects), nil
}

// isHidden reports whether a wildcard matched one of the names that writers use
// for their marks and unfinished work, such as _SUCCESS and _temporary.
func isHidden(name, pattern string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if strings.IndexAny(part, "._") == 0 && !strings.Contains(part, "=") && !strings.Contains("/"+pattern, "/"+part[:1]) {
			return true
		}
	}
	return false
}

// Open returns a reader of the object, whose reads fail once ctx ends.
func (s *Set) Open(ctx context.Context, object Object) (Reader, error) {
	r, err := s.backend.open(ctx, object)
	if err != nil {
		return nil, err
	}
	return &watched{Reader: r, path: s.Path(object)}, nil
}

// watched remembers a failed read.
type watched struct {
	Reader
	path   string
	failed atomic.Pointer[error]
}

func (w *watched) ReadAt(p []byte, offset int64) (int, error) {
	n, err := w.Reader.ReadAt(p, offset)
	if err == nil || err == io.EOF { //nolint:errorlint // a wrapped EOF is a connection that broke
		return n, err
	}
	failed := failure(err, "read", w.path)
	w.failed.CompareAndSwap(nil, &failed)
	return n, failed
}

func (w *watched) Close() error {
	err := w.Reader.Close()
	if failed := w.failed.Load(); err == nil && failed != nil {
		return *failed
	}
	return err
}

// Close ends the set's connections.
func (s *Set) Close() { s.backend.close() }

func failure(err error, verb, path string) error {
	if _, known := errors.AsType[*sqlerr.Error](err); known {
		return err
	}
	if inPath, ok := errors.AsType[*fs.PathError](err); ok && verb == "read" {
		err = inPath.Err
	}
	return sqlerr.New(sqlerr.IOError, "cannot %s %q: %w", verb, path, err)
}

func changed(path string) error {
	return sqlerr.New(sqlerr.SchemaChanged, "file %q changed while it was being read", path)
}
