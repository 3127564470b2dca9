package mysql

import (
	"context"
	"database/sql/driver"
	"strings"

	"starcast/federation/source"
	"starcast/federation/source/remote"
	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

// maxConditionBytes keeps a statement quick to parse.
const maxConditionBytes = 2 << 20

// Scan reads the table in one piece, as worker 0.
func (s *snapshot) Scan(ctx context.Context, scan *source.Scan, _ int, emit func(int, *vector.Batch) error) (source.ScanStats, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer context.AfterFunc(s.life, func() { fail(context.Cause(s.life)) })()
	select {
	case <-ctx.Done():
		return source.ScanStats{}, context.Cause(ctx)
	case c := <-s.turn:
		defer func() { s.turn <- c }()
		stats, err := s.scan(ctx, c, scan, func(b *vector.Batch) error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return emit(0, b)
		})
		if errorNumber(err) == deadlock {
			_ = c.socket.Close() // the transaction is gone, and later scans must not go on without it
		}
		return stats, s.shard.explain(ctx, err)
	}
}

func (s *snapshot) scan(ctx context.Context, c *conn, scan *source.Scan, emit func(*vector.Batch) error) (stats source.ScanStats, err error) {
	t := scan.Table
	if s.layouts[nameOf(t)] == nil {
		if err := s.lock(ctx, c, []*source.Table{t}); err != nil {
			return stats, err
		}
	}
	l, err := s.checked(ctx, c, t)
	if err != nil {
		return stats, err
	}
	columns := l.columnsOf(t)
	where := newConditions(columns, min(c.maxPacket/2, maxConditionBytes))
	where.addFilters(scan.Filter)
	stats.Keys, stats.Parts = where.addKeys(scan.Keys, t.Rows), 1
	from := " FROM " + nameOf(t).sql() + where.sql() + s.tag()

	before := c.socket.received
	if len(scan.Columns) == 0 {
		stats.Rows, err = count(ctx, c, from, emit)
	} else {
		wanted := make([]*column, len(scan.Columns))
		for i, at := range scan.Columns {
			wanted[i] = columns[at]
		}
		d := newRowDecoder(wanted, emit, func(bad *column, cause error) error { return s.shard.badValue(t, bad, cause) })
		if err = c.queryExactly(ctx, "SELECT "+remote.List(wanted, (*column).selected)+from, d.add); err == nil {
			err = d.flush()
		}
		stats.Rows = d.emitted
	}
	stats.Bytes = c.socket.received - before
	return stats, err
}

// columnsOf returns the columns in t's order, which the catalog may have changed.
func (l *layout) columnsOf(t *source.Table) []*column {
	columns := make([]*column, len(t.Columns))
	for i, c := range t.Columns {
		columns[i] = l.columns[c.Name]
	}
	return columns
}

// count emits as many rows, without columns, as a FROM clause has.
func count(ctx context.Context, c *conn, from string, emit func(*vector.Batch) error) (rows int64, err error) {
	err = c.query(ctx, "SELECT COUNT(*)"+from, func(row []driver.Value) error {
		rows = number(row[0])
		return nil
	})
	for left := rows; left > 0 && err == nil; left -= vector.BatchSize {
		err = emit(&vector.Batch{Rows: int(min(left, vector.BatchSize))})
	}
	return rows, err
}

// tag is a comment by which an administrator can trace a scan.
func (s *snapshot) tag() string {
	harmless := func(r rune) rune {
		if r == '*' || r < ' ' || r > '~' {
			return '_'
		}
		return r
	}
	return " /* " + strings.Map(harmless, strings.TrimSpace("starcast "+s.session.QueryID+" "+s.session.User)) + " */"
}

func (s *shard) badValue(t *source.Table, c *column, cause error) error {
	e := sqlerr.From(cause)
	return sqlerr.New(e.Code, "column %q of table \"%s.%s\" on shard %q has a value that PostgreSQL cannot hold: %s", c.Name, t.Schema, t.Name, s.name, e.Message).
		WithHint("Correct the value, or read the column through an upstream view that casts it to BINARY.")
}
