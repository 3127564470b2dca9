// Package estimate guesses the sizes of a plan's rows from the upstreams'
// statistics. The guesses order joins and choose what to push down; whether a
// table is small enough to broadcast is measured while it is read.
package estimate

import (
	"math"

	"starcast/federation/logical"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// Guesses for what has no statistics.
const (
	unknownRows     = 1000
	unknownDistinct = 200
	unknownWidth    = 8
)

// Estimator knows the statistics of one query's columns.
type Estimator struct {
	columns map[expr.ColumnID]column
}

// column describes the table column that a plan's column comes from.
type column struct {
	distinct  float64 // 0 if unknown
	tableRows float64
	width     float64
}

// New returns an estimator for the plan below root.
func New(q *logical.Query, root logical.Node) *Estimator {
	s := &Estimator{columns: map[expr.ColumnID]column{}}
	s.Learn(q, root)
	return s
}

// Learn adds the columns that the plan below root defines.
func (s *Estimator) Learn(q *logical.Query, root logical.Node) {
	q.Transform(root, func(n logical.Node) logical.Node {
		switch n := n.(type) {
		case *logical.Scan:
			for i, c := range n.Output {
				described := n.Table.Columns[n.Attrs[i]]
				stats := column{distinct: described.Distinct, tableRows: max(n.Table.Rows, 1), width: float64(described.Width)}
				if logical.Unique(n, expr.SetOf(c)) {
					stats.distinct = stats.tableRows
				}
				s.columns[c.ID] = stats
			}
		case *logical.Project:
			s.Derive(n.Assigns)
		case *logical.Aggregate:
			s.Derive(n.Keys)
		}
		return n
	})
}

// Derive gives assigned columns the statistics of the ones that they copy.
func (s *Estimator) Derive(assigns []expr.Assignment) {
	for _, a := range assigns {
		if stats, ok := s.of(a.Expr); ok {
			s.columns[a.ID] = stats
		}
	}
}

func (s *Estimator) of(e *expr.Expr) (column, bool) {
	for e.Op == expr.OpCast {
		e = e.Args[0]
	}
	stats, ok := s.columns[e.Column]
	return stats, ok
}

// Rows estimates how many rows n has.
func (s *Estimator) Rows(n logical.Node) float64 {
	switch n := n.(type) {
	case *logical.Scan:
		return max(n.Table.Rows, 1)
	case *logical.Values:
		return float64(len(n.Rows))
	case *logical.Local, *logical.Function:
		return unknownRows
	case *logical.CommonScan:
		if n.Table.Recursive {
			return unknownRows
		}
		return s.Rows(n.Table.Root)
	case *logical.With:
		return s.Rows(n.Input)
	case *logical.Filter:
		return max(s.Rows(n.Input)*s.Selectivity(n.Conditions...), 1)
	case *logical.Join:
		return s.JoinRows(n.Kind, s.Rows(n.Left), s.Rows(n.Right), n.On)
	case *logical.Aggregate:
		return s.Groups(n.Keys, s.Rows(n.Input))
	case *logical.Limit:
		if count, ok := n.Count.Integer(); ok {
			return min(s.Rows(n.Input), float64(count))
		}
	}
	var rows float64
	for _, input := range n.Inputs() {
		rows += s.Rows(*input)
	}
	return rows
}

// JoinRows estimates the rows of a join of inputs with the given sizes.
func (s *Estimator) JoinRows(kind logical.JoinKind, left, right float64, on []*expr.Expr) float64 {
	inner := max(left*right*s.JoinSelectivity(on, max(min(left, right), 1)), 1)
	switch kind {
	case logical.Inner:
		return inner
	case logical.Left:
		return max(inner, left)
	case logical.Full:
		return max(inner, left, right)
	case logical.Semi:
		return min(inner, left)
	case logical.Anti:
		return max(left-inner, left/4)
	}
	return left
}

// JoinSelectivity estimates the share of pairs that pass. Keys without
// statistics are taken to have fallback values. Several keys are taken to be
// parts of one reference, which has no more values than its table has rows.
func (s *Estimator) JoinSelectivity(on []*expr.Expr, fallback float64) float64 {
	share, values, widest, limit := 1.0, 1.0, 1.0, math.Inf(1)
	for _, c := range on {
		if c.Op == expr.OpNot && c.Args[0].Op == expr.OpDistinct {
			c = c.Args[0]
		} else if !c.IsEquality() {
			share *= s.Selectivity(c)
			continue
		}
		a, _ := s.of(c.Args[0])
		b, _ := s.of(c.Args[1])
		distinct := max(a.distinct, b.distinct)
		smaller := min(a.tableRows, b.tableRows)
		if distinct == 0 {
			distinct = max(smaller, fallback)
		}
		values, widest = values*distinct, max(widest, distinct)
		if smaller > 0 {
			limit = min(limit, smaller)
		}
	}
	return share / max(min(values, limit), widest)
}

// Groups estimates how many different values keys have among some rows.
func (s *Estimator) Groups(keys []expr.Assignment, rows float64) float64 {
	groups := 1.0
	for _, key := range keys {
		groups *= s.Distinct(key.Expr)
	}
	return max(min(groups, rows), 1)
}

// Distinct estimates how many different values e has in the whole tables.
func (s *Estimator) Distinct(e *expr.Expr) float64 {
	if stats, ok := s.of(e); ok && stats.distinct > 0 {
		return stats.distinct
	}
	switch {
	case e.Op == expr.OpConst:
		return 1
	case e.Type.OID == sqltype.BoolOID:
		return 2
	}
	return unknownDistinct
}

// Known reports whether Distinct has statistics for e.
func (s *Estimator) Known(e *expr.Expr) bool {
	stats, _ := s.of(e)
	return stats.distinct > 0
}

// Domain estimates how many values the two sides of a key are drawn from, or
// returns 0 if neither has statistics.
func (s *Estimator) Domain(probe, build *expr.Expr) float64 {
	p, _ := s.of(probe)
	b, _ := s.of(build)
	return max(p.distinct, b.distinct)
}

// Width estimates the bytes of a row in memory.
func (s *Estimator) Width(columns []expr.Column) (width float64) {
	for _, c := range columns {
		width += max(s.columns[c.ID].width, unknownWidth)
	}
	return width
}
