package files

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"starcast/federation/source"
	"starcast/federation/source/files/tabular"
	"starcast/internal/vector"
)

// Scan reads the pieces of the share that may have wanted rows, one a worker at a time.
func (s *snapshot) Scan(ctx context.Context, scan *source.Scan, workers int, emit func(int, *vector.Batch) error) (source.ScanStats, error) {
	c, err := s.contents(ctx, scan.Table)
	if err != nil {
		return source.ScanStats{}, err
	}
	var stats source.ScanStats
	pieces := c.share(s.shard.share, s.shard.shares)
	prune := func(keep test) (dropped int) {
		before := len(pieces)
		pieces = slices.DeleteFunc(pieces, func(p piece) bool {
			return !keep(func(column int) tabular.Range { return c.rangeOf(p, column) })
		})
		return before - len(pieces)
	}
	for _, filter := range scan.Filter {
		prune(mayPass(filter))
	}
	for _, keys := range scan.Keys {
		column := c.columns[keys.Column]
		if dropped := prune(mayMatch(keys, column.Type)); dropped > 0 {
			stats.Keys = append(stats.Keys, fmt.Sprintf("%s: %d of %d parts skipped", column.Name, dropped, dropped+len(pieces)))
		}
	}

	var next, rows, bytes atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for worker := range min(workers, len(pieces)) {
		group.Go(func() error {
			for i := next.Add(1) - 1; i < int64(len(pieces)); i = next.Add(1) - 1 {
				err := c.read(ctx, pieces[i], scan.Columns, func(b *vector.Batch) error {
					rows.Add(int64(b.Rows))
					bytes.Add(b.Size())
					return emit(worker, b)
				})
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	err = group.Wait()
	stats.Rows, stats.Bytes, stats.Parts = rows.Load(), bytes.Load(), len(pieces)
	return stats, err
}
