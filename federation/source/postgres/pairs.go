package postgres

import (
	"fmt"
	"slices"
	"strings"

	"starcast/federation/source"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// pairing sends integers two to a bigint. Binary COPY spends three times as long
// on a field as the server does on putting two together.
type pairing struct {
	// fields has, for each field that is sent, the one or two columns that it holds.
	fields [][]int
	types  []sqltype.Type
}

// pairUp returns a query that sends the same rows in fewer fields, and how to part
// them again. It returns q and nil if no two columns can share one.
func pairUp(q *source.Query) (*source.Query, *pairing) {
	p, open := &pairing{types: q.Types}, -1
	for column, t := range q.Types {
		fits := slices.Contains(q.NotNull, column) && (t.OID == sqltype.Int4OID || t.OID == sqltype.Int2OID) && t.User == nil
		if fits && open >= 0 {
			p.fields[open], open = append(p.fields[open], column), -1
			continue
		}
		if p.fields = append(p.fields, []int{column}); fits {
			open = len(p.fields) - 1
		}
	}
	if len(p.fields) == len(q.Types) {
		return q, nil
	}
	paired := &source.Query{Splittable: q.Splittable}
	var list, names []string
	for _, columns := range p.fields {
		field, t := fmt.Sprint("c", columns[0]), q.Types[columns[0]]
		if len(columns) == 2 {
			// Unlike a sum, exclusive or cannot overflow.
			field, t = fmt.Sprintf("(c%d::int8 << 32) # c%d::int8", columns[0], columns[1]), sqltype.Int8
		}
		list, paired.Types = append(list, field), append(paired.Types, t)
	}
	for column := range q.Types {
		names = append(names, fmt.Sprint("c", column))
	}
	paired.Head = "SELECT " + strings.Join(list, ", ") + " FROM (" + q.Head
	paired.Tail = q.Tail + ") paired (" + strings.Join(names, ", ") + ")"
	return paired, p
}

// parted returns an emit that takes paired rows, from up to so many workers.
func (p *pairing) parted(workers int, emit func(int, *vector.Batch) error) func(int, *vector.Batch) error {
	batches := make([]*vector.Batch, workers)
	for worker := range batches {
		batches[worker] = vector.NewBatch(p.types)
	}
	return func(worker int, b *vector.Batch) error {
		out := batches[worker]
		out.Rows = b.Rows
		for i, columns := range p.fields {
			v := b.Columns[i]
			if len(columns) == 1 {
				out.Columns[columns[0]] = v
				continue
			}
			if slices.Contains(v.Nulls, true) {
				return sqlerr.New(sqlerr.DataCorrupted, "a column that is declared NOT NULL has a NULL")
			}
			first, second := out.Columns[columns[0]], out.Columns[columns[1]]
			first.Ints, second.Ints = vector.Resize(first.Ints, b.Rows), vector.Resize(second.Ints, b.Rows)
			for row, both := range v.Ints {
				low := int64(int32(both))
				first.Ints[row], second.Ints[row] = (both^low)>>32, low
			}
		}
		return emit(worker, out)
	}
}
