package aggregate

import (
	"math"

	"starcast/internal/memory"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/hashkey"
)

const (
	// maxCells bounds the array of combinations to 16 MiB.
	maxCells = 1 << 22
	// cellsPerRow is how many cells can be cleared in the time that hashing a
	// row takes. An array is made only once hashing has cost as much.
	cellsPerRow = 32
)

// index finds the group of each row. A hash table has the last word, but where
// every key is a Dict or an integer in a small range, an array with a cell for
// each combination remembers its answers, and only the first row of a
// combination is hashed.
type index struct {
	account *memory.Account
	table   *hashkey.Table
	fresh   []uint32

	axes   []axis   // nil once the combinations are known to be too many
	cells  []uint32 // one more than the group, or zero
	hashed int      // rows hashed since cells was made

	places, missed, found []uint32
	gathered              vector.Batch
}

func newIndex(types []sqltype.Type, account *memory.Account) *index {
	x := &index{account: account, table: hashkey.NewShared(types, types, account)}
	for _, t := range types {
		x.axes = append(x.axes, axis{t: t})
		x.gathered.Columns = append(x.gathered.Columns, new(vector.Vector))
	}
	return x
}

// assign returns the rows' groups in ids' array, and sets x.fresh to the first
// row of each new group. After an error the index can only be closed.
func (x *index) assign(keys []*vector.Vector, ids []uint32) (_ []uint32, err error) {
	rows := keys[0].Len()
	if !x.locate(keys, rows) && (!x.replan(keys, rows) || !x.locate(keys, rows)) {
		ids, err = x.table.Insert(keys, ids)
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
	for i, v := range keys {
		x.gathered.Columns[i].Gather(v, x.missed)
	}
	if x.found, err = x.table.Insert(x.gathered.Columns, x.found); err != nil {
		return ids, err
	}
	for i, row := range x.missed {
		x.cells[x.places[row]] = x.found[i] + 1
	}
	x.fresh = pick(x.fresh, x.missed, x.table.Fresh())
	lookUp(ids, x.cells, x.places)
	return ids, nil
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
func (x *index) locate(keys []*vector.Vector, rows int) bool {
	if x.cells == nil {
		return false
	}
	x.places = vector.Resize(x.places, rows)
	clear(x.places)
	for i, v := range keys {
		if !x.axes[i].locate(x.account, v, x.places) {
			return false
		}
	}
	return true
}

// replan makes an empty array that covers the rows, if that is worthwhile.
func (x *index) replan(keys []*vector.Vector, rows int) bool {
	x.hashed += rows
	if x.axes == nil {
		return false
	}
	x.dropCells()
	ready := true
	for i, v := range keys {
		ready = x.axes[i].cover(x.account, v) && ready
	}
	cells := 1
	for i := range x.axes {
		a := &x.axes[i]
		a.stride = uint32(cells)
		if cells *= int(min(a.span, maxCells)) + 1; cells > maxCells {
			x.dropAxes()
			return false
		}
	}
	if !ready || cells > cellsPerRow*x.hashed {
		return false
	}
	var err error
	if x.cells, err = memory.Make[uint32](x.account, cells); err != nil {
		x.dropAxes()
	}
	x.hashed = 0
	return err == nil
}

func (x *index) dropCells() {
	x.account.Shrink(memory.SizeOf(x.cells))
	x.cells = nil
}

func (x *index) dropAxes() {
	x.dropCells()
	for i := range x.axes {
		x.axes[i].close(x.account)
	}
	x.axes = nil
}

func (x *index) size() int64 { return x.table.Size() + memory.SizeOf(x.cells) }

func (x *index) close() {
	x.dropAxes()
	x.table.Close()
}

// axis gives the values of one key the coordinates 1 to span. NULL has 0.
type axis struct {
	t      sqltype.Type
	span   uint64
	stride uint32

	// Flat Ints count from low.
	low   int64
	scale uint8

	// The values of a Dict are numbered by a table, which merges repeats and
	// outlives any one dictionary.
	dict    bool
	numbers *hashkey.Table
	values  *vector.Vector
	rows    int      // seen with values
	codes   []uint32 // the number of each of values, once they are worth it
}

// locate adds each row's coordinate, times the stride, to places.
func (a *axis) locate(account *memory.Account, v *vector.Vector, places []uint32) bool {
	stride := a.stride
	if a.dict {
		if v.Kind != vector.Dict || !a.number(account, v) || uint64(a.numbers.Len()) > a.span {
			return false
		}
		codes := a.codes
		if len(v.Nulls) == 0 {
			for i, code := range v.Codes[:len(places)] {
				places[i] += (codes[code] + 1) * stride
			}
			return true
		}
		for i, code := range v.Codes[:len(places)] {
			places[i] += (codes[code] + 1) * stride * uint32(bit(!v.Nulls[i]))
		}
		return true
	}
	if v.Kind != vector.Ints || v.Scale != a.scale {
		return false
	}
	low, span := a.low, a.span
	if len(v.Nulls) == 0 {
		for i, value := range v.Ints[:len(places)] {
			if uint64(value-low) >= span {
				return false
			}
			places[i] += uint32(value-low+1) * stride
		}
		return true
	}
	for i, value := range v.Ints[:len(places)] {
		coordinate := uint64(value-low) & -uint64(bit(!v.Nulls[i]))
		if coordinate >= span {
			return false
		}
		places[i] += uint32(coordinate+1) * stride * uint32(bit(!v.Nulls[i]))
	}
	return true
}

// cover widens the axis for v, and reports whether locate can now serve it. An
// axis that grows at least doubles, so that it seldom does.
func (a *axis) cover(account *memory.Account, v *vector.Vector) bool {
	if v.Kind != vector.Dict && v.Kind != vector.Ints {
		return false
	}
	if dict := v.Kind == vector.Dict; dict != a.dict || !dict && v.Scale != a.scale {
		a.dict, a.scale, a.span = dict, v.Scale, 0
	}
	if a.dict {
		if !a.number(account, v) {
			return false
		}
		if need := uint64(a.numbers.Len()); need > a.span {
			a.span = max(need, 2*a.span)
		}
		return true
	}
	low, high := int64(math.MaxInt64), int64(math.MinInt64)
	for i, value := range v.Ints {
		if len(v.Nulls) == 0 || !v.Nulls[i] {
			low, high = min(low, value), max(high, value)
		}
	}
	switch last := a.low + int64(a.span) - 1; {
	case low > high:
		a.span = max(a.span, 1)
	case low < math.MinInt64/2 || high > math.MaxInt64/2:
		a.span = maxCells
	case a.span == 0:
		a.low, a.span = low, uint64(high-low)+1
	case low < a.low:
		high = max(high, last)
		a.span = max(uint64(high-low)+1, 2*a.span)
		a.low = high - int64(a.span) + 1
	case high > last:
		a.span = max(uint64(high-a.low)+1, 2*a.span)
	}
	return true
}

// number sets a.codes for the dictionary of v. It declines until the dictionary
// has served enough rows to be worth reading whole.
func (a *axis) number(account *memory.Account, v *vector.Vector) bool {
	if v.Values != a.values {
		account.Shrink(memory.SizeOf(a.codes))
		a.values, a.rows, a.codes = v.Values, 0, nil
	}
	if a.codes != nil {
		return true
	}
	if a.rows += len(v.Codes); a.values.Len() > 2*a.rows+vector.BatchSize/8 {
		return false
	}
	if a.numbers == nil {
		a.numbers = hashkey.New([]sqltype.Type{a.t}, account)
	}
	codes, err := memory.Make[uint32](account, a.values.Len())
	if err == nil {
		a.codes, err = a.numbers.Insert([]*vector.Vector{a.values}, codes)
	}
	if err != nil {
		// Without the memory, the hash table alone will do.
		a.close(account)
		a.span = maxCells
	}
	return err == nil
}

func (a *axis) close(account *memory.Account) {
	account.Shrink(memory.SizeOf(a.codes))
	if a.numbers != nil {
		a.numbers.Close()
	}
	a.codes = nil
}
