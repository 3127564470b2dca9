package postgres

import (
	"context"
	"fmt"
	"strconv"

	"starcast/federation/source"
	"starcast/federation/source/remote"
	"starcast/internal/sqltype"
)

// Sample takes a large table's first rows by key, which copies share however
// they were loaded, or else as they are stored.
func (s *shard) Sample(ctx context.Context, t *source.Table) (source.Sample, error) {
	order := ""
	if len(t.Keys) > 0 {
		order = " ORDER BY " + remote.List(t.Keys[0].Columns, func(at int) string { return name(t.Columns[at]) })
	}
	var sample source.Sample
	sc := &script{}
	sc.beginTransaction(source.Session{})
	sc.useSettings(sqltype.DefaultSettings)
	sc.exec("SET LOCAL lock_timeout = 100", "SET LOCAL statement_timeout = 2000",
		"SET LOCAL synchronize_seqscans = off", "SET LOCAL max_parallel_workers_per_gather = 0")
	columns := remote.List(t.Columns, name)
	sc.query(fmt.Sprintf(`SELECT count(*), sum(hashtextextended(ROW(%s)::text COLLATE "C", 0)) FROM (SELECT %s FROM %s%s LIMIT %d) sample`,
		columns, columns, qualifiedName(t), order, remote.SampleRows), 2, func(row []string) {
		sample.Rows, _ = strconv.ParseInt(row[0], 10, 64)
		sample.Digest, sample.Whole = row[1], sample.Rows < remote.SampleRows
	})
	c, err := s.begin(ctx, func(c *conn) error { return c.run(ctx, sc) })
	if err != nil {
		return source.Sample{}, err
	}
	c.release()
	return sample, nil
}
