package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"strconv"
	"time"

	"starcast/federation/source"
	"starcast/internal/codec"
	"starcast/internal/sqltype"
)

const (
	// tupleOverhead is a heap tuple's header and line pointer.
	tupleOverhead = 28
	// unknownRows is the guess for a view that the planner was not asked about.
	unknownRows = 100_000
	// plannerBudget bounds the time that one Describe spends on EXPLAIN.
	plannerBudget = time.Second
)

// estimates are the upstream's statistics.
type estimates struct {
	heaps   map[uint32][]heap // by the OID of the table whose rows they hold
	columns map[[2]string]columnStatistics
}

type heap struct {
	bytes float64
	// rows and rowsBytes are the counts when it was last analysed.
	rows, rowsBytes float64
}

type columnStatistics struct {
	distinct float64 // negative: a share of the rows
	width    int
}

// familySQL is a CTE that pairs each table of a condition on pg_class c with
// itself and all its descendants.
func familySQL(condition string) string {
	return `WITH RECURSIVE family AS (SELECT c.oid AS root, c.oid AS member FROM pg_class c WHERE ` + condition + `
		UNION SELECT root, inhrelid FROM family JOIN pg_inherits ON inhparent = member) `
}

func (e *estimates) readEstimates(s *script, schema, namespace string) {
	e.heaps, e.columns = map[uint32][]heap{}, map[[2]string]columnStatistics{}
	number := func(text string) float64 {
		f, _ := strconv.ParseFloat(text, 64)
		return f
	}
	// pg_relation_size would wait for a table that is being reloaded or altered.
	s.each(familySQL("c.relnamespace = "+namespace)+`
		SELECT root, CASE WHEN member IN (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock')
			THEN greatest(relpages, 1) * block ELSE pg_relation_size(member) END, reltuples, relpages * block
		FROM family JOIN pg_class k ON k.oid = member, (SELECT current_setting('block_size')::int8 AS block) b WHERE relkind IN ('r', 'm')`,
		4, func(row []string) {
			root := uint32(number(row[0]))
			e.heaps[root] = append(e.heaps[root], heap{bytes: number(row[1]), rows: number(row[2]), rowsBytes: number(row[3])})
		})
	s.each("SELECT tablename, attname, n_distinct, avg_width FROM pg_stats WHERE schemaname = "+codec.QuoteLiteral(schema)+" ORDER BY inherited",
		4, func(row []string) {
			e.columns[[2]string{row[0], row[1]}] = columnStatistics{distinct: number(row[2]), width: int(number(row[3]))}
		})
}

// estimate fills in t's estimates, much as PostgreSQL's planner does.
func (e *estimates) estimate(r *relation, t *source.Table) {
	for i, c := range t.Columns {
		t.Columns[i].Width = cmp.Or(e.columns[[2]string{t.Name, c.Name}].width, typicalWidth(c.Type))
	}
	for _, h := range e.heaps[r.OID] {
		t.Bytes += int64(h.bytes)
		if h.rows > 0 && h.rowsBytes > 0 {
			t.Rows += math.Round(h.rows * h.bytes / h.rowsBytes)
		} else {
			t.Rows += math.Round(h.bytes / rowWidth(t))
		}
	}
	for i, c := range t.Columns {
		distinct := e.columns[[2]string{t.Name, c.Name}].distinct
		t.Columns[i].Distinct = math.Round(max(distinct, -distinct*t.Rows))
	}
	for _, k := range t.Keys {
		if len(k.Columns) == 1 {
			t.Columns[k.Columns[0]].Distinct = t.Rows
		}
	}
}

func rowWidth(t *source.Table) float64 {
	width := tupleOverhead
	for _, c := range t.Columns {
		width += c.Width
	}
	return float64(width)
}

// typicalWidth guesses the bytes of a value in a table that was never analysed.
func typicalWidth(t sqltype.Type) int {
	switch t.OID {
	case sqltype.BoolOID, sqltype.CharOID:
		return 1
	case sqltype.Int2OID:
		return 2
	case sqltype.Int4OID, sqltype.Float4OID, sqltype.DateOID, sqltype.OIDOID:
		return 4
	case sqltype.Int8OID, sqltype.Float8OID, sqltype.TimeOID, sqltype.TimestampOID, sqltype.TimestamptzOID, sqltype.NumericOID:
		return 8
	}
	return 16
}

// askPlanner estimates views and foreign tables, which have no size to measure.
// One that is locked or broken keeps a guess.
func askPlanner(ctx context.Context, c *conn, tables []*source.Table) error {
	deadline := time.Now().Add(plannerBudget)
	for _, t := range tables {
		if t.Kind != source.View && t.Kind != source.Foreign {
			continue
		}
		t.Rows = unknownRows
		if time.Now().Before(deadline) {
			s := statements("SET LOCAL statement_timeout = " + strconv.FormatInt(plannerBudget.Milliseconds(), 10))
			s.query("EXPLAIN (FORMAT JSON) SELECT FROM "+qualifiedName(t), 1, func(row []string) {
				var plans []struct {
					Plan struct {
						Rows float64 `json:"Plan Rows"`
					}
				}
				if json.Unmarshal([]byte(row[0]), &plans) == nil && len(plans) == 1 {
					t.Rows = plans[0].Plan.Rows
				}
			})
			s.exec("ROLLBACK TO attempt") // drops the locks
			if err := c.attempt(ctx, s); err != nil && (c.broken || ctx.Err() != nil) {
				return err
			}
		}
		t.Bytes = int64(min(t.Rows*rowWidth(t), 1<<50))
	}
	return nil
}
