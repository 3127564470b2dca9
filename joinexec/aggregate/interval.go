package aggregate

import (
	"context"

	"starcast/internal/calendar"
	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

// intervalSum adds intervals field by field.
type intervalSum struct {
	arg   *argument
	sums  []calendar.Interval
	marks marks
}

func (s *intervalSum) size() int { return (calendar.IntervalSize + 1) * len(s.sums) }

func (s *intervalSum) grow(n int) {
	s.sums = extend(s.sums, n)
	s.marks.grow(n)
}

func (s *intervalSum) add(context.Context) error {
	v, ids, all := s.arg.present()
	if len(ids) == 0 {
		return nil
	}
	s.marks.set(ids, 1, all)
	for i, id := range ids {
		var ok bool
		if s.sums[id], ok = s.sums[id].Plus(calendar.DecodeInterval(v.At(i))); !ok {
			return sqlerr.New(sqlerr.DatetimeFieldOverflow, "interval out of range")
		}
	}
	return nil
}

func (s *intervalSum) result(_ context.Context, dst *vector.Vector, from, to int) error {
	dst.Reset(vector.Bytes)
	var binary [calendar.IntervalSize]byte
	for _, sum := range s.sums[from:to] {
		dst.AppendBytes(sum.Append(binary[:0]))
	}
	s.marks.setNulls(dst, from, to)
	return nil
}
