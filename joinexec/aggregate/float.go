package aggregate

import (
	"context"
	"math"

	"starcast/internal/sqlerr"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
)

func floatOverflow() error {
	return sqlerr.New(sqlerr.NumericValueOutOfRange, "value out of range: overflow")
}

// nan has the bits of PostgreSQL's NaN, which math.NaN does not.
var nan = math.Float64frombits(0x7ff8 << 48)

func isInf(f float64) bool    { return math.Abs(f) > math.MaxFloat64 }
func isFinite(f float64) bool { return math.Abs(f) <= math.MaxFloat64 }

// floats is a state of one double a group.
type floats struct {
	values []float64
	marks  marks
}

func (f *floats) size() int { return 9 * len(f.values) }

//nolint:unparam // The signature is that of accumulator.
func (f *floats) result(_ context.Context, dst *vector.Vector, from, to int) error {
	dst.Reset(vector.Floats)
	dst.Floats = append(dst.Floats, f.values[from:to]...)
	f.marks.setNulls(dst, from, to)
	return nil
}

// floatSum adds doubles, or reals with a real's precision.
type floatSum struct {
	floats
	arg    *argument
	single bool
}

func (s *floatSum) grow(n int) {
	// Negative zero is the one value that changes nothing when added.
	s.values = extendWith(s.values, n, math.Copysign(0, -1))
	s.marks.grow(n)
}

func (s *floatSum) add(context.Context) error {
	v, ids, all := s.arg.present()
	if len(ids) == 0 {
		return nil
	}
	s.marks.set(ids, 1, all)
	sums, single := s.values, s.single
	if len(sums) == 1 && !single {
		sum := sums[0]
		for _, value := range v.Floats {
			sum += value
		}
		if isFinite(sum) {
			sums[0] = sum
			return nil
		}
	}
	for i, value := range v.Floats[:len(ids)] {
		old := sums[ids[i]]
		sum := old + value
		if single {
			sum = float64(float32(sum))
		}
		if isInf(sum) && !isInf(old) && !isInf(value) {
			return floatOverflow()
		}
		sums[ids[i]] = sum
	}
	return nil
}

// floatExtreme is min, or max if flip is all ones.
type floatExtreme struct {
	floats
	arg  *argument
	flip int64
}

func (e *floatExtreme) grow(n int) {
	last := nan
	if e.flip != 0 {
		last = math.Inf(-1)
	}
	e.values = extendWith(e.values, n, last)
	e.marks.grow(n)
}

func (e *floatExtreme) add(context.Context) error {
	v, ids, all := e.arg.present()
	if len(ids) == 0 {
		return nil
	}
	e.marks.set(ids, 1, all)
	best, sign := e.values, float64(e.flip|1)
	for i, value := range v.Floats[:len(ids)] {
		// Most values plainly lose. Only the rest need PostgreSQL's order.
		old := best[ids[i]]
		if !(sign*value > sign*old) && eval.FloatKey(value)^e.flip <= eval.FloatKey(old)^e.flip {
			best[ids[i]] = value
		}
	}
	return nil
}

// moment is the count and the sum of some doubles, and the sum of their squared
// distances from their mean.
type moment struct {
	count, sum, squares float64
}

// add takes in one value, by the method of Youngs and Cramer. It fails if finite
// inputs overflow.
func (m *moment) add(value float64) bool {
	finite := isFinite(m.sum) && isFinite(value)
	before := m.count
	m.count++
	m.sum += value
	if before > 0 {
		distance := float64(value*m.count) - m.sum
		m.squares += distance * distance / (m.count * before)
	}
	return m.settle(finite)
}

// merge takes in other values, as add does one.
func (m *moment) merge(other moment) bool {
	if m.count == 0 {
		*m = other
		return true
	}
	finite := isFinite(m.sum) && isFinite(other.sum)
	distance, count := m.sum/m.count-other.sum/other.count, m.count+other.count
	m.squares += other.squares + m.count*other.count*distance*distance/count
	m.count, m.sum = count, m.sum+other.sum
	return m.settle(finite)
}

func (m *moment) settle(finiteInputs bool) bool {
	if !finiteInputs {
		m.squares = nan
		return true
	}
	return !isInf(m.sum) && !isInf(m.squares)
}

// deviation is Deviation with one argument, and MergeDeviation with three.
type deviation struct {
	args    []*argument
	moments []moment
	flat    [3]vector.Vector
}

func (d *deviation) grow(n int) { d.moments = extend(d.moments, n) }
func (d *deviation) size() int  { return 24 * len(d.moments) }

func (d *deviation) add(context.Context) error {
	if len(d.args) == 1 {
		v, ids, _ := d.args[0].present()
		for i, id := range ids {
			if !d.moments[id].add(v.Floats[i]) {
				return floatOverflow()
			}
		}
		return nil
	}
	counts, sums := d.args[0].values.Flat(&d.flat[0]), d.args[1].values.Flat(&d.flat[1])
	squares := d.args[2].values.Flat(&d.flat[2])
	for i, id := range d.args[0].ids {
		if counts.IsNull(i) || counts.Ints[i] == 0 || sums.IsNull(i) || squares.IsNull(i) {
			continue
		}
		if !d.moments[id].merge(moment{float64(counts.Ints[i]), sums.Floats[i], squares.Floats[i]}) {
			return floatOverflow()
		}
	}
	return nil
}

func (d *deviation) result(_ context.Context, dst *vector.Vector, from, to int) error {
	dst.Reset(vector.Floats)
	for _, m := range d.moments[from:to] {
		if m.count == 0 {
			dst.AppendNull()
		} else {
			dst.AppendFloat(m.squares)
		}
	}
	return nil
}
