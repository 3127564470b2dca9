package files

import (
	"cmp"
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"starcast/federation/source/files/csv"
	"starcast/federation/source/files/parquet"
	"starcast/federation/source/files/store"
	"starcast/federation/source/files/tabular"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
)

// remoteInspections is how many remote files are inspected at once.
const remoteInspections = 16

// loader makes a table of some files. It is not safe for concurrent use.
type loader func(ctx context.Context, files *store.Set, objects []store.Object) (*tabular.Table, error)

func newLoader(options config.File) loader {
	if options.Format == "parquet" {
		return remembering(func(in tabular.Input) (*parquet.Footer, error) {
			return parquet.Inspect(in, parquet.Options{RoundNanoseconds: options.Nanoseconds == "round"})
		}, parquet.Combine)
	}
	return remembering(func(in tabular.Input) (*csv.Survey, error) { return csv.Inspect(in, options) }, csv.Combine)
}

// remembering returns a loader that inspects a file once for as long as it stays
// the same, even if it is faulty.
func remembering[F any](inspect func(tabular.Input) (F, error), combine func([]F) (*tabular.Table, error)) loader {
	type outcome struct {
		file F
		err  error
	}
	var known map[store.Object]outcome
	return func(ctx context.Context, files *store.Set, objects []store.Object) (*tabular.Table, error) {
		var group errgroup.Group
		if group.SetLimit(runtime.GOMAXPROCS(0)); files.Remote() {
			group.SetLimit(remoteInspections)
		}
		outcomes := make([]outcome, len(objects))
		for i, object := range objects {
			var found bool
			if outcomes[i], found = known[object]; found {
				continue
			}
			group.Go(func() error {
				o := &outcomes[i]
				o.err = withFile(ctx, files, object, func(in tabular.Input) (err error) {
					o.file, err = inspect(in)
					return err
				})
				return nil
			})
		}
		err := group.Wait()
		known = make(map[store.Object]outcome, len(objects))
		inspected := make([]F, len(objects))
		for i, o := range outcomes {
			if inspected[i], err = o.file, cmp.Or(err, o.err); !sqlerr.Is(o.err, sqlerr.IOError) && !sqlerr.Is(o.err, sqlerr.SchemaChanged) {
				known[objects[i]] = o
			}
		}
		if err != nil {
			return nil, err
		}
		return combine(inspected)
	}
}

// withFile calls use with an open file. If the file changes meanwhile, that is the
// error, whatever use made of it.
func withFile(ctx context.Context, files *store.Set, object store.Object, use func(tabular.Input) error) error {
	r, err := files.Open(ctx, object)
	if err != nil {
		return err
	}
	err = use(tabular.Input{ReaderAt: r, Name: files.Path(object), Size: object.Size, Remote: files.Remote()})
	closeErr := r.Close()
	return cmp.Or(context.Cause(ctx), closeErr, err)
}
