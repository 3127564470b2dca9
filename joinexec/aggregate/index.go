package aggregate

import (
	"math"
	"slices"

	"starcast/internal/memory"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/hashkey"
	"starcast/joinexec/kernel"
)

const (
	// maxCells bounds the array of combinations to 16 MiB.
	maxCells = 1 << 22
	// cellsPerRow is how many cells can be cleared in the time that hashing a
	// row takes. An array is made only once hashing has cost as much.
	cellsPerRow = 32
)

// index finds the group of each row. A key that first arrives as a Dict is
// replaced by the number of its value. A hash table has the last word, but where
// every key is then an integer in a small range, an array with a cell for each
// combination remembers its answers, and only the first row of a combination is
// hashed.
type index struct {
	account *memory.Account
	table   *hashkey.Table
	fresh   []uint32

	axes    []axis
	tooMany bool     // the combinations do not fit an array
	cells   []uint32 // one more than the group, or zero
	hashed  int      // rows hashed since cells was made

	places, missed, found []uint32
	columns               []*vector.Vector
}

// newIndex returns an index for keys like these, of which it expects so many.
func newIndex(types []sqltype.Type, keys []*vector.Vector, expected int, account *memory.Account) *index {
	x := &index{account: account, axes: make([]axis, len(keys)), columns: make([]*vector.Vector, len(keys))}
	types = slices.Clone(types)
	for i, v := range keys {
		if v.Kind == vector.Dict {
			x.axes[i].numbering, types[i] = newNumbering(types[i], account), sqltype.Int8
		}
	}
	x.table = hashkey.NewShared(types, types, account)
	x.table.Expect(expected)
	return x
}

// assign returns the rows' groups in ids' array, and sets x.fresh to the first
// row of each new group. After an error the index can only be closed.
func (x *index) assign(keys []*vector.Vector, ids []uint32) (_ []uint32, err error) {
	rows := keys[0].Len()
	for i, v := range keys {
		if err := x.axes[i].take(v); err != nil {
			return ids, err
		}
	}
	if !x.locate(rows) && (!x.replan(rows) || !x.locate(rows)) {
		ids, err = x.insert(nil, ids)
		x.fresh = append(x.fresh[:0], x.table.Fresh()...)
		return ids, err
	}
	ids, x.fresh = vector.Resize(ids, rows), x.fresh[:0]
	if lookUp(ids, x.cells, x.places) {
		return ids, nil
	}

	// The first row to miss a cell claims it, so that no other is hashed.
	const claimed = math.MaxUint32
	x.missed = x.missed[:0]
	for row, place := range x.places {
		if x.cells[place] == 0 {
			x.cells[place], x.missed = claimed, append(x.missed, uint32(row))
		}
	}
	if x.found, err = x.insert(x.missed, x.found); err != nil {
		return ids, err
	}
	for i, row := range x.missed {
		x.cells[x.places[row]] = x.found[i] + 1
	}
	x.fresh = pick(x.fresh, x.missed, x.table.Fresh())
	lookUp(ids, x.cells, x.places)
	return ids, nil
}

// insert hashes some rows, or all if rows is nil.
func (x *index) insert(rows, ids []uint32) ([]uint32, error) {
	for i := range x.axes {
		x.columns[i] = x.axes[i].column(rows)
	}
	return x.table.Insert(x.columns, ids)
}

// lookUp reads the group of each place, and reports whether all had one.
func lookUp(ids, cells, places []uint32) bool {
	var all uint32
	ids = ids[:len(places)]
	for i, place := range places {
		id := cells[place] - 1
		ids[i] = id
		all |= id
	}
	return int32(all) >= 0
}

// locate sets x.places to each row's cell, or fails if some row has none.
func (x *index) locate(rows int) bool {
	if x.cells == nil {
		return false
	}
	x.places = vector.Resize(x.places, rows)
	for i := range x.axes {
		a := &x.axes[i]
		switch {
		case !a.locate():
			return false
		case i == 0:
			copy(x.places, a.coordinates)
		default:
			addScaled(x.places, a.coordinates, a.stride)
		}
	}
	return true
}

func addScaled(sums, values []uint32, factor uint32) {
	for i, value := range values[:len(sums)] {
		sums[i] += value * factor
	}
}

// replan makes an empty array that covers the rows, if that is worthwhile.
func (x *index) replan(rows int) bool {
	if x.tooMany {
		return false
	}
	x.hashed += rows
	x.dropCells()
	cells := 1
	for i := range x.axes {
		a := &x.axes[i]
		if !a.cover() {
			return false
		}
		a.stride = uint32(cells)
		if cells *= int(min(a.span, maxCells)) + 1; cells > maxCells {
			x.tooMany = true
			return false
		}
	}
	if cells > cellsPerRow*x.hashed {
		return false
	}
	var err error
	x.cells, err = memory.Make[uint32](x.account, cells)
	x.hashed, x.tooMany = 0, err != nil
	return err == nil
}

func (x *index) dropCells() {
	x.account.Shrink(memory.SizeOf(x.cells))
	x.cells = nil
}

func (x *index) size() int64 {
	size := x.table.Size() + memory.SizeOf(x.cells)
	for _, a := range x.axes {
		if a.numbering != nil {
			size += a.numbering.size()
		}
	}
	return size
}

func (x *index) close() {
	x.dropCells()
	for _, a := range x.axes {
		if a.numbering != nil {
			a.numbering.close()
		}
	}
	x.table.Close()
}

// axis gives the values of one key coordinates from 0 to span: their numbers, or
// for integers their distances from low, with span for NULL.
type axis struct {
	numbering *numbering
	low       int64
	scale     uint8
	span      uint64
	stride    uint32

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

// cover widens the axis for the rows, and reports whether locate can now serve
// them. An axis that grows does so by half at least, so that it seldom does.
func (a *axis) cover() bool {
	if a.numbering != nil {
		if need := uint64(a.numbering.table.Len()) - 1; need > a.span {
			a.span = max(need, a.span*3/2)
		}
		return true
	}
	v := a.values
	if v.Kind != vector.Ints {
		return false
	}
	if v.Scale != a.scale {
		a.scale, a.span = v.Scale, 0
	}
	low, high := int64(math.MaxInt64), int64(math.MinInt64)
	for i, value := range v.Ints {
		if len(v.Nulls) == 0 || !v.Nulls[i] {
			low, high = min(low, value), max(high, value)
		}
	}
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
