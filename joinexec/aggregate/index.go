package aggregate

import (
	"slices"

	"starcast/internal/memory"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/hashkey"
)

const (
	// maxCells bounds the array of combinations to 64 MiB.
	maxCells = 1 << 24
	// cellsPerRow is how many cells can be cleared in the time that hashing a
	// row takes. An array is made only once hashing has cost as much.
	cellsPerRow = 32
)

// index finds the group of each row. A key that first arrives as a Dict is
// replaced by the number of its value. While every key is then an integer in a
// small range, an array has a cell for each combination. Otherwise, and until the
// array is worth making, the keys are hashed.
type index struct {
	account *memory.Account
	count   int
	fresh   []uint32
	// table lacks the groups that were found while there were cells.
	table *hashkey.Table

	axes    []axis
	tooMany bool     // the combinations do not fit an array
	cells   []uint32 // one more than the group, or zero
	hashed  int      // rows hashed since cells was made
	charged int64    // for the axes' keys

	places  []uint32
	columns []*vector.Vector
}

// newIndex returns an index for keys like these, of which it expects so many.
func newIndex(types []sqltype.Type, keys []*vector.Vector, expected int, account *memory.Account) *index {
	x := &index{account: account, axes: make([]axis, len(keys)), columns: make([]*vector.Vector, len(keys))}
	types = slices.Clone(types)
	for i, v := range keys {
		if v.Kind == vector.Dict && !isRange(v) {
			x.axes[i].numbering, types[i] = newNumbering(types[i], account), sqltype.Int8
		}
	}
	x.table = hashkey.NewShared(types, types, account)
	x.table.Expect(expected)
	return x
}

// isRange reports whether a Dict seems to have many integers with few gaps, which
// are as good as numbers.
func isRange(v *vector.Vector) bool {
	n := len(v.Values.Ints)
	if n <= 2*vector.BatchSize {
		return false
	}
	low, high := bounds(v.Flat(new(vector.Vector)))
	return uint64(high-low) < 8*uint64(n)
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
	ids, x.fresh = vector.Resize(ids, rows), x.fresh[:0]
	if x.locate(rows) || x.replan(rows) && x.locate(rows) {
		x.address(ids)
	} else if err := x.hash(ids); err != nil {
		return ids, err
	}
	if x.count += len(x.fresh); x.tooMany || len(x.fresh) == 0 {
		return ids, nil
	}
	for i := range x.axes {
		a := &x.axes[i]
		a.keys.Append(a.column(x.fresh))
	}
	size := 16 * int64(len(x.fresh)*len(x.axes))
	if err = x.account.Grow(size); err == nil {
		x.charged += size
	}
	return ids, err
}

// address finds the groups in the cells.
func (x *index) address(ids []uint32) {
	if lookUp(ids, x.cells, x.places) {
		return
	}
	cells, next := x.cells, uint32(x.count)
	for row, place := range x.places {
		if int32(ids[row]) >= 0 {
			continue
		}
		if cells[place] == 0 {
			next++
			cells[place], x.fresh = next, append(x.fresh, uint32(row))
		}
		ids[row] = cells[place] - 1
	}
}

// hash finds the groups in the table, once that has caught up with the cells.
func (x *index) hash(ids []uint32) error {
	if known := x.table.Len(); known < x.count {
		for i := range x.axes {
			x.columns[i] = x.axes[i].keys.Slice(known, x.count)
		}
		if _, err := x.table.Insert(x.columns, nil); err != nil {
			return err
		}
	}
	for i := range x.axes {
		if x.columns[i] = x.axes[i].column(nil); x.tooMany {
			x.axes[i].keys = vector.Vector{}
		}
	}
	if x.tooMany {
		x.dropKeys()
	}
	_, err := x.table.Insert(x.columns, ids)
	x.fresh = append(x.fresh, x.table.Fresh()...)
	return err
}

func (x *index) dropKeys() {
	x.account.Shrink(x.charged)
	x.charged = 0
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

// replan makes an array that covers the groups and the rows, if that is worthwhile.
func (x *index) replan(rows int) bool {
	if x.tooMany {
		return false
	}
	x.hashed += rows
	hadCells := len(x.cells)
	x.dropCells()
	cells := 1
	for i := range x.axes {
		a := &x.axes[i]
		x.tooMany, a.stride = !a.cover(), uint32(cells)
		if cells *= int(min(a.span, maxCells)) + 1; x.tooMany || cells > maxCells {
			x.tooMany = true
			return false
		}
	}
	if cells > cellsPerRow*max(x.hashed, x.count) && cells > 4*hadCells {
		return false
	}
	var err error
	x.cells, err = memory.Make[uint32](x.account, cells)
	if x.hashed, x.tooMany = 0, err != nil; x.tooMany {
		return false
	}
	for id := range x.count {
		var place uint32
		for i := range x.axes {
			place += x.axes[i].coordinateOf(id) * x.axes[i].stride
		}
		x.cells[place] = uint32(id + 1)
	}
	return true
}

func (x *index) dropCells() {
	x.account.Shrink(memory.SizeOf(x.cells))
	x.cells = nil
}

func (x *index) size() int64 {
	size := x.table.Size() + x.charged + memory.SizeOf(x.cells)
	for _, a := range x.axes {
		if a.numbering != nil {
			size += a.numbering.size()
		}
	}
	return size
}

func (x *index) close() {
	x.dropCells()
	x.dropKeys()
	for _, a := range x.axes {
		if a.numbering != nil {
			a.numbering.close()
		}
	}
	x.table.Close()
}
