package mysql

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"starcast/federation/source"
	"starcast/federation/source/remote"
	"starcast/internal/sqlerr"
)

// sampleTimeout gives up on a view that is slow to compute.
const sampleTimeout = 2 * time.Second

// Sample takes a large table's first rows by key, which copies share however
// they were loaded, or else as they are stored.
func (s *shard) Sample(ctx context.Context, t *source.Table) (sample source.Sample, err error) {
	name := func(c source.Column) string { return quoteName(c.Name) }
	order := ""
	if len(t.Keys) > 0 {
		order = " ORDER BY " + remote.List(t.Keys[0].Columns, func(at int) string { return name(t.Columns[at]) })
	}
	sql := fmt.Sprintf("SELECT %s FROM %s%s LIMIT %d", remote.List(t.Columns, name), nameOf(t).sql(), order, remote.SampleRows)
	err = s.with(ctx, func(c *conn) error {
		ctx, cancel := context.WithTimeoutCause(ctx, sampleTimeout, sqlerr.New(sqlerr.QueryCanceled, "sampling took too long on shard %q", s.name))
		defer cancel()
		var rows int64
		var sum uint64
		err := c.impatiently(ctx, func() error {
			return c.query(ctx, sql, func(row []driver.Value) error {
				rows, sum = rows+1, sum+hashRow(row)
				return nil
			})
		})
		sample = source.Sample{Rows: rows, Digest: strconv.FormatUint(sum, 16), Whole: rows < remote.SampleRows}
		return err
	})
	return sample, err
}

func hashRow(row []driver.Value) (hash uint64) {
	for _, value := range row {
		if value == nil {
			hash++
		}
		hash = xxh3.HashStringSeed(text(value), hash)
	}
	return hash
}
