package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/bmatcuk/doublestar/v4"
)

// folder is the backend for local files.
type folder string

func objectOf(name string, info fs.FileInfo) Object {
	return Object{Name: name, Size: info.Size(), Stamp: strconv.FormatInt(info.ModTime().UnixNano(), 10)}
}

// list fails on a folder that cannot be read, since its files would be missed.
func (f folder) list(ctx context.Context, pattern string) (objects []Object, err error) {
	err = doublestar.GlobWalk(os.DirFS(string(f)), pattern, func(name string, _ fs.DirEntry) error {
		if isHidden(name, pattern) {
			return nil
		}
		info, err := os.Stat(filepath.Join(string(f), name))
		if err != nil {
			return err
		}
		if info.Mode().IsRegular() {
			objects = append(objects, objectOf(name, info))
		}
		return ctx.Err()
	}, doublestar.WithFailOnIOErrors())
	return objects, err
}

func (f folder) open(ctx context.Context, object Object) (Reader, error) {
	path := filepath.Join(string(f), object.Name)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, changed(path)
	} else if err != nil {
		return nil, failure(err, "read", path)
	}
	r := &localReader{ctx: ctx, file: file, object: object}
	if err := r.check(); err != nil {
		return nil, cmp.Or(err, file.Close())
	}
	return r, nil
}

func (folder) close() {}

type localReader struct {
	ctx    context.Context
	file   *os.File
	object Object
}

func (r *localReader) ReadAt(p []byte, offset int64) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	return r.file.ReadAt(p, offset)
}

func (r *localReader) check() error {
	info, err := r.file.Stat()
	if err != nil {
		return failure(err, "read", r.file.Name())
	}
	if objectOf(r.object.Name, info) != r.object {
		return changed(r.file.Name())
	}
	return nil
}

func (r *localReader) Close() error { return cmp.Or(r.check(), r.file.Close()) }
