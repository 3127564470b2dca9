package order

import (
	"context"
	"slices"

	"starcast/internal/vector"
	"starcast/joinexec/eval"
)

// The spare rows that a top-N collects before it drops any. Dropping by rank
// costs a call to the companion, so it is done less often.
const (
	nativeSlack = vector.BatchSize / 2
	rankedSlack = 1 << 17
)

// cutoff drops the rows whose first key sorts after that of a row which already
// has enough rows before it. The zero cutoff drops none.
type cutoff struct {
	bound *vector.Vector // one flat row
	// next is how many rows to hold before trying to tighten the bound.
	next int

	rows  []uint32
	flat  vector.Vector
	value vector.Vector
}

// copyPassing returns a flat copy of the rows of b that pass, or nil for none.
func (c *cutoff) copyPassing(b *vector.Batch, k key, scratch []vector.Vector) *vector.Batch {
	filtered := c.bound != nil && c.pass(b.Columns[k.column].Flat(&c.flat), k)
	kept := &vector.Batch{Rows: b.Rows}
	if filtered {
		if kept.Rows = len(c.rows); kept.Rows == 0 {
			return nil
		}
	}
	for i, v := range b.Columns {
		if filtered {
			scratch[i].Gather(v, c.rows)
			v = &scratch[i]
		}
		flat := new(vector.Vector)
		flat.Append(v)
		kept.Columns = append(kept.Columns, flat)
	}
	return kept
}

// pass sets c.rows to the rows of the flat v that are not past the bound. It
// returns false if it cannot tell, and all must be kept.
func (c *cutoff) pass(v *vector.Vector, k key) bool {
	rows := vector.Resize(c.rows, v.Len())
	c.rows = rows
	n := 0
	if !c.bound.IsNull(0) {
		n = c.passValues(v, k, rows)
	} else if !k.nullsFirst {
		return false
	}
	if len(v.Nulls) > 0 {
		rows = slices.DeleteFunc(rows[:n], func(row uint32) bool { return v.Nulls[row] })
		if k.nullsFirst {
			for row, null := range v.Nulls {
				if null {
					rows = append(rows, uint32(row))
				}
			}
		}
		n = len(rows)
	}
	c.rows = rows[:n]
	return true
}

// passValues lists the rows that pass, and any of the NULLs.
func (c *cutoff) passValues(v *vector.Vector, k key, rows []uint32) (n int) {
	bound := c.bound
	if k.collator.method == byNumeric && (v.Kind != bound.Kind || v.Scale != bound.Scale) {
		// Appending brings the rows and the bound to one form.
		c.value.Reset(v.Kind)
		c.value.Append(v)
		c.value.AppendRow(bound, 0)
		v, bound = c.value.Slice(0, len(rows)), c.value.Slice(len(rows), len(rows)+1)
	}
	// Complementing both sides reverses a comparison.
	flip := -int64(bit(k.descending))
	switch v.Kind {
	case vector.Ints:
		limit := bound.Ints[0] ^ flip
		for i, value := range v.Ints {
			rows[n] = uint32(i)
			n += bit(value^flip <= limit)
		}
	case vector.Floats:
		limit := eval.FloatKey(bound.Floats[0]) ^ flip
		for i, value := range v.Floats {
			rows[n] = uint32(i)
			n += bit(eval.FloatKey(value)^flip <= limit)
		}
	default:
		limit := bound.At(0)
		for i := range rows {
			rows[n] = uint32(i)
			n += bit(!v.IsNull(i) && int64(k.collator.Compare(v.At(i), limit))^flip <= flip)
		}
	}
	return n
}

// ranksAfterNative reports whether the first key can drop rows before the
// companion is asked about later ones.
func (s *Sorter) ranksAfterNative() bool { return s.keys[0].collator.Native() && s.ranks() }

func (s *Sorter) ranks() bool {
	return slices.ContainsFunc(s.keys, func(k key) bool { return !k.collator.Native() })
}

func (s *Sorter) worthTrimming(w *worker) bool {
	slack := nativeSlack
	if !s.keys[0].collator.Native() {
		slack = rankedSlack
	}
	return w.rows >= w.cutoff.next && int64(w.rows-slack)/2 >= s.keep
}

// trim drops rows that cannot reach the result, and releases w's memory. Unless
// it must, it keeps ties that only the companion could break.
func (s *Sorter) trim(ctx context.Context, w *worker, rows *vector.Batch, must bool) (*vector.Batch, error) {
	defer s.release(w)
	if s.ranksAfterNative() {
		var err error
		if rows, err = s.prune(ctx, w, rows); err != nil {
			return nil, err
		}
		if !must && int64(rows.Rows-rankedSlack)/2 < s.keep {
			w.cutoff.next = 2 * rows.Rows
			return rows, nil
		}
	}
	order, err := sortRows(ctx, rows, s.keys, 1)
	if err != nil {
		return nil, err
	}
	w.cutoff.next = 0
	s.tighten(w, rows, order)
	return gather(new(vector.Batch), rows, s.first(order)), nil
}

// prune drops the rows that the first key, which is native, rules out.
func (s *Sorter) prune(ctx context.Context, w *worker, rows *vector.Batch) (*vector.Batch, error) {
	if int64(rows.Rows) <= s.keep {
		return rows, nil
	}
	first := s.keys[0]
	order, err := sortRows(ctx, rows, s.keys[:1], 1)
	if err != nil {
		return nil, err
	}
	s.tighten(w, rows, order)
	if w.cutoff.pass(rows.Columns[first.column], first) {
		rows = gather(new(vector.Batch), rows, w.cutoff.rows)
	}
	return rows, nil
}

// tighten moves w's cutoff to the last of some sorted rows that can be emitted.
func (s *Sorter) tighten(w *worker, rows *vector.Batch, order []uint32) {
	if first := s.keys[0]; s.keep > 0 && int64(len(order)) >= s.keep && first.collator.Native() {
		w.cutoff.bound = new(vector.Vector)
		w.cutoff.bound.Gather(rows.Columns[first.column], order[s.keep-1:s.keep])
	}
}
