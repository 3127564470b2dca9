package aggregate

import (
	"context"
	"slices"

	"starcast/internal/memory"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// accumulator is the state of one aggregate for every group, in arrays.
type accumulator interface {
	// grow makes the number of groups n.
	grow(n int)
	// add takes in the present values of its arguments, of which there are some.
	add(ctx context.Context) error
	// result sets dst to the aggregate of the groups from from up to to.
	result(ctx context.Context, dst *vector.Vector, from, to int) error
	// size returns the bytes of the state, without spare capacity.
	size() int
}

// newAccumulator returns an empty accumulator for any aggregate but Count.
func newAccumulator(env *eval.Env, agg expr.Aggregate, args []*argument) accumulator {
	t, arg, greatest := agg.Output.Type, args[0], agg.Func == expr.Max
	switch {
	case agg.Func == expr.AnyValue:
		return &anyValue{arg: arg, values: vector.New(t)}
	case agg.Func == expr.Deviation, agg.Func == expr.MergeDeviation:
		return &deviation{args: args}
	case agg.Func == expr.Sum && t.IsFloat():
		return &floatSum{arg: arg, single: t.OID == sqltype.Float4OID}
	case agg.Func == expr.Sum && t.OID == sqltype.IntervalOID:
		return &intervalSum{arg: arg}
	case agg.Func == expr.Sum:
		return &exactSum{arg: arg, numeric: t.OID == sqltype.NumericOID}
	case t.IsFloat():
		return &floatExtreme{arg: arg, flip: -int64(bit(greatest))}
	}
	return newExtreme(env, arg, greatest)
}

// extend lengthens s to n with zeros, at least doubling its array if it must
// move. s must never have been longer.
func extend[T any](s []T, n int) []T {
	if n > cap(s) {
		s = append(memory.Large[T](max(n, 2*cap(s)))[:0], s...)
	}
	return s[:n]
}

// extendWith is extend with a value other than zero.
func extendWith[T any](s []T, n int, value T) []T {
	from := len(s)
	s = extend(s, n)
	for i := from; i < n; i++ {
		s[i] = value
	}
	return s
}

// marks holds the greatest mark that each group was given, and zero for a group
// that has had no value.
type marks struct {
	of []uint8
	// The first even groups all have the mark common. While that is every group
	// but the newest, a batch with a value in each row need not be read.
	even   int
	common uint8
	newest int
}

func (m *marks) grow(n int) { m.newest, m.of = len(m.of), extend(m.of, n) }

// set gives a mark to some groups. all says that they are a whole batch's, and
// so include those that the last grow added.
func (m *marks) set(ids []uint32, mark uint8, all bool) {
	of := m.of
	if (m.even == 0 || m.even > 0 && m.common == mark) && (all && m.even == m.newest || len(of) == 1) {
		for i := m.even; i < len(of); i++ {
			of[i] = mark
		}
		m.even, m.common = len(of), mark
		return
	}
	if m.even == len(of) && m.common == mark {
		return
	}
	if m.common != mark {
		m.even = -1
	}
	for _, id := range ids {
		of[id] = max(of[id], mark)
	}
}

// setNulls makes NULL the rows of dst whose groups have no mark.
func (m *marks) setNulls(dst *vector.Vector, from, to int) {
	if slices.Contains(m.of[from:to], 0) {
		for _, mark := range m.of[from:to] {
			dst.Nulls = append(dst.Nulls, mark == 0)
		}
	}
}

// rowCount is count(*).
type rowCount struct {
	arg    *argument
	counts []int64
}

func (c *rowCount) grow(n int) { c.counts = extend(c.counts, n) }
func (c *rowCount) size() int  { return 8 * len(c.counts) }

func (c *rowCount) add(context.Context) error {
	counts := c.counts
	if len(counts) == 1 {
		counts[0] += int64(len(c.arg.ids))
		return nil
	}
	ids := c.arg.ids
	if len(counts) <= fewSums {
		var copies [fewSums][4]uint32
		for ; len(ids) >= 4; ids = ids[4:] {
			copies[ids[0]%fewSums][0]++
			copies[ids[1]%fewSums][1]++
			copies[ids[2]%fewSums][2]++
			copies[ids[3]%fewSums][3]++
		}
		for id, c := range copies[:len(counts)] {
			counts[id] += int64(c[0] + c[1] + c[2] + c[3])
		}
	}
	// Four at a time, for the reason that addWrapping gives.
	for ; len(ids) >= 4; ids = ids[4:] {
		p, q, r, s := &counts[ids[0]], &counts[ids[1]], &counts[ids[2]], &counts[ids[3]]
		*p++
		*q++
		*r++
		*s++
	}
	for _, id := range ids {
		counts[id]++
	}
	return nil
}

func (c *rowCount) result(_ context.Context, dst *vector.Vector, from, to int) error {
	dst.Reset(vector.Ints)
	dst.Ints = append(dst.Ints, c.counts[from:to]...)
	return nil
}

// valueCount is the count of an argument. It counts the NULLs and subtracts
// them from the rows, so it costs nothing where there are none.
type valueCount struct {
	arg   *argument
	rows  *rowCount
	nulls []int64 // of the first few groups
}

func (c *valueCount) grow(int)  {}
func (c *valueCount) size() int { return 8 * len(c.nulls) }

func (c *valueCount) add(context.Context) error {
	if c.arg.mayBeNull() {
		c.nulls = extend(c.nulls, len(c.rows.counts))
		if v := c.arg.values; v.Kind == vector.Dict {
			for i, id := range c.arg.ids {
				c.nulls[id] += int64(bit(v.IsNull(i)))
			}
		} else {
			for i, id := range c.arg.ids {
				c.nulls[id] += int64(bit(v.Nulls[i]))
			}
		}
	}
	return nil
}

func (c *valueCount) result(ctx context.Context, dst *vector.Vector, from, to int) error {
	err := c.rows.result(ctx, dst, from, to)
	for id := from; id < min(to, len(c.nulls)); id++ {
		dst.Ints[id-from] -= c.nulls[id]
	}
	return err
}

// anyValue keeps each group's first value that is not NULL, so that when states
// are merged, one that saw no rows does not win.
type anyValue struct {
	arg    *argument
	values *vector.Vector
	rows   []uint32 // one more than each group's row in values, or zero
}

func (a *anyValue) grow(n int) { a.rows = extend(a.rows, n) }
func (a *anyValue) size() int  { return 4*len(a.rows) + int(a.values.Size()) }

func (a *anyValue) add(context.Context) error {
	for i, id := range a.arg.ids {
		if a.rows[id] == 0 && !a.arg.values.IsNull(i) {
			a.values.AppendRow(a.arg.values, i)
			a.rows[id] = uint32(a.values.Len())
		}
	}
	return nil
}

func (a *anyValue) result(_ context.Context, dst *vector.Vector, from, to int) error {
	dst.Reset(a.values.Kind)
	dst.Numeric = a.values.Numeric
	for _, row := range a.rows[from:to] {
		if row == 0 {
			dst.AppendNull()
		} else {
			dst.AppendRow(a.values, int(row-1))
		}
	}
	return nil
}
