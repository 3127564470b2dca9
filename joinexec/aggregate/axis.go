package aggregate

import (
	"math"

	"starcast/internal/vector"
	"starcast/joinexec/kernel"
)

// axis gives the values of one key coordinates from 0 to span: their numbers, or
// for integers their distances from low, with span for NULL.
type axis struct {
	numbering *numbering
	low       int64
	scale     uint8
	span      uint64
	stride    uint32
	// keys has each group's number or integer, while an array may yet be made.
	keys vector.Vector

	// The rows at hand are values, or if they are numbered only coordinates.
	values      *vector.Vector
	coordinates []uint32

	picked         []uint32
	flat, gathered vector.Vector
}

func (a *axis) take(v *vector.Vector) (err error) {
	if a.numbering == nil {
		a.values = v.Flat(&a.flat)
		return nil
	}
	a.coordinates, err = a.numbering.number(v, a.coordinates)
	return err
}

// column returns what the hash table knows some rows by, or all if rows is nil.
func (a *axis) column(rows []uint32) *vector.Vector {
	switch {
	case a.numbering != nil:
		numbers := a.coordinates
		if rows != nil {
			a.picked = pick(a.picked, numbers, rows)
			numbers = a.picked
		}
		a.gathered.Ints = vector.Resize(a.gathered.Ints, len(numbers))
		kernel.Widen(a.gathered.Ints, numbers, 0)
	case rows == nil:
		return a.values
	default:
		a.gathered.Gather(a.values, rows)
	}
	return &a.gathered
}

func (a *axis) coordinateOf(group int) uint32 {
	if a.keys.IsNull(group) {
		return uint32(a.span)
	}
	return uint32(a.keys.Ints[group] - a.low)
}

// locate reports whether every row has a coordinate, and sets them.
func (a *axis) locate() bool {
	if a.numbering != nil {
		return uint64(a.numbering.table.Len()) <= a.span+1
	}
	v := a.values
	if v.Kind != vector.Ints || v.Scale != a.scale {
		return false
	}
	a.coordinates = vector.Resize(a.coordinates, len(v.Ints))
	coordinates, low, span := a.coordinates[:len(v.Ints)], a.low, a.span
	for i, value := range v.Ints {
		if uint64(value-low) >= span && !v.IsNull(i) {
			return false
		}
		coordinates[i] = uint32(value - low)
	}
	for i, null := range v.Nulls {
		coordinates[i] ^= (coordinates[i] ^ uint32(span)) & -uint32(bit(null))
	}
	return true
}

// cover widens the axis for the rows, and reports whether they can have
// coordinates. An axis that grows does so by half at least, so that it seldom does.
func (a *axis) cover() bool {
	if a.numbering != nil {
		if need := uint64(a.numbering.table.Len()) - 1; need > a.span {
			a.span = max(need, a.span*3/2)
		}
		return true
	}
	v := a.values
	if v.Kind != vector.Ints || v.Scale != a.scale && a.keys.Len() > 0 {
		return false
	}
	a.scale = v.Scale
	low, high := bounds(v)
	switch last := a.low + int64(a.span) - 1; {
	case low > high:
	case low < math.MinInt64/2 || high > math.MaxInt64/2:
		a.span = maxCells
	case a.span == 0:
		a.low, a.span = low, uint64(high-low)+1
	case low < a.low:
		high = max(high, last)
		a.span = max(uint64(high-low)+1, a.span*3/2)
		a.low = high - int64(a.span) + 1
	case high > last:
		a.span = max(uint64(high-a.low)+1, a.span*3/2)
	}
	return true
}

// bounds returns the least and the greatest of flat Ints, the wrong way round for none.
func bounds(v *vector.Vector) (low, high int64) {
	low, high = math.MaxInt64, math.MinInt64
	for i, value := range v.Ints {
		if len(v.Nulls) == 0 || !v.Nulls[i] {
			low, high = min(low, value), max(high, value)
		}
	}
	return low, high
}
