package eval

import (
	"math"

	"starcast/internal/vector"
)

// window sees a column as a Dict of consecutive integers. Dates, quantities and
// the like seldom span more than a few thousand, however many rows there are.
type window struct {
	dates bool
	// tooWide says that the column has been given up.
	tooWide bool
	dict    vector.Vector
}

const (
	// windowStep is the multiple by which a window grows, so that it seldom has to.
	windowStep = 1 << 10
	maxWindow  = 1 << 16
)

// encode returns a flat vector as a Dict, or unchanged if its values are too far apart.
func (w *window) encode(v *vector.Vector) *vector.Vector {
	if w.tooWide || v.Kind != vector.Ints || len(v.Scales) > 0 {
		return v
	}
	low, high := int64(math.MaxInt64), int64(math.MinInt64)
	if known := w.dict.Values; known != nil && known.Scale == v.Scale {
		low, high = known.Ints[0], known.Ints[len(known.Ints)-1]
	} else {
		w.dict.Values = nil
	}
	for i, n := range v.Ints {
		if len(v.Nulls) == 0 || !v.Nulls[i] {
			low, high = min(low, n), max(high, n)
		}
	}
	low, high = low&^(windowStep-1), high|(windowStep-1)
	if low > high || w.dates && (!ordinaryDay(low) || !ordinaryDay(high)) {
		return v
	}
	last := uint64(high - low)
	if w.tooWide = last >= maxWindow || low == math.MinInt64; w.tooWide {
		return v
	}
	if w.dict.Values == nil || uint64(w.dict.Values.Len()) != last+1 {
		w.dict.Values = &vector.Vector{Ints: make([]int64, last+1), Numeric: v.Numeric, Scale: v.Scale}
		for i := range w.dict.Values.Ints {
			w.dict.Values.Ints[i] = low + int64(i)
		}
	}
	w.dict.Kind, w.dict.Nulls, w.dict.Codes = vector.Dict, v.Nulls, vector.Resize(w.dict.Codes, len(v.Ints))
	for i, n := range v.Ints {
		w.dict.Codes[i] = uint32(min(uint64(n-low), last)) // a NULL's slot holds anything
	}
	return &w.dict
}
