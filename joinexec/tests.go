package joinexec

import (
	"cmp"
	"slices"
	"sync"

	"starcast/internal/vector"
	"starcast/joinexec/colcache"
	"starcast/joinexec/eval"
	"starcast/joinexec/kernel"
)

// What a test costs for each row, roughly, by the way it runs.
const (
	rangeCost  = 1
	memberCost = 4
	vectorCost = 8
	evalCost   = 30
	hashCost   = 60
)

// A test on packed values reads all rows of a unit in one sweep while more than
// one in so many is left, and otherwise fetches only those.
const (
	rangeSweep  = 16
	memberSweep = 3
)

// test keeps the rows for which a condition holds, or that have a partner in a
// join. The workers share it.
type test struct {
	step    int
	slots   []int
	canFail bool

	condition formula
	// interval and among say the same as condition, if they are set.
	interval interval
	among    *kernel.Set

	join    *join
	negated bool

	mu sync.Mutex
	// passing has the codes that pass, for each dictionary of the one column
	// read. An entry is nil if some value makes the test fail.
	passing map[*vector.Vector]*kernel.Set
}

// tester is one worker's use of a test.
type tester struct {
	*test
	compiled *eval.Program
	finder   *finder
	picked   []uint32
	kept     kernel.Mask
	flat     vector.Vector

	// The interval's bounds at the scale last seen.
	low, high int64
	scale     int

	// codes is test.passing for one dictionary, once known.
	values *vector.Vector
	codes  *kernel.Set
	known  bool
	served int

	// Recent rows in and out, and the cost of the last run, decide the order.
	in, out, cost float64
	count         *counter
}

// testers returns the operator that runs a group of tests.
func (w *worker) testers(tests []*test, next operator) (operator, error) {
	group := make([]*tester, len(tests))
	for i, t := range tests {
		own := &tester{test: t, scale: -1, cost: evalCost, count: w.newCounter(t.step)}
		var err error
		if t.join != nil {
			own.finder, err = t.join.newFinder(w)
			own.cost = vectorCost
		} else if own.compiled, err = eval.Compile(w.env, t.condition.Expr); t.interval != nil {
			own.cost = rangeCost
		}
		if group[i] = own; err != nil {
			return nil, err
		}
	}
	units := 0
	return func(f *frame) error {
		// The order is reviewed often at first, and then now and then.
		if len(group) > 1 && (units&(units-1) == 0 || units%32 == 0) {
			reorder(group)
		}
		units++
		left := f.left()
		for _, t := range group {
			if left == 0 {
				return nil
			}
			if t.join != nil && t.join.retests && t.cost == hashCost && t.out > 0.8*t.in && units%32 != 0 {
				continue
			}
			if err := t.apply(f, left); err != nil {
				return err
			}
			before := left
			left = f.left()
			t.in, t.out = t.in+float64(before), t.out+float64(left)
			t.count.add(before, left)
		}
		if left == 0 {
			return nil
		}
		return next(f)
	}, nil
}

// reorder puts first the tests that drop most for their cost. Those that can fail
// keep their order and come last, so they see no row that the query kept from them.
func reorder(group []*tester) {
	slices.SortStableFunc(group, func(a, b *tester) int {
		switch {
		case a.canFail && b.canFail:
			return 0
		case a.canFail:
			return 1
		case b.canFail:
			return -1
		}
		return cmp.Compare(a.rank(), b.rank())
	})
	for _, t := range group {
		t.in, t.out = t.in*0.75, t.out*0.75
	}
}

func (t *tester) rank() float64 { return t.cost / (1.001 - (t.out+1)/(t.in+2)) }

// apply clears the mask's bit of each row that fails. Left rows are still wanted.
func (t *tester) apply(f *frame, left int) error {
	if len(t.slots) == 1 {
		if stored := f.stored(t.slots[0]); stored != nil && t.applyStored(f, stored, left) {
			return nil
		}
	}
	f.settle()
	if t.join != nil {
		return t.applyJoin(f)
	}
	batch := f.columns(t.slots)
	if t.interval != nil && batch.Columns[0].Kind == vector.Ints {
		v := batch.Columns[0]
		t.bound(v.Scale)
		kernel.KeepRange(v.Ints, t.low, t.high, f.pending())
		dropNulls(v, f.mask)
		t.cost = vectorCost
		return nil
	}
	var err error
	t.picked, err = t.compiled.Select(f.ctx, batch, t.picked)
	t.cost = evalCost
	f.keep(t.picked)
	return err
}

func (t *tester) bound(scale uint8) {
	if t.scale != int(scale) {
		t.low, t.high = t.interval.at(scale)
		t.scale = int(scale)
	}
}

// applyStored runs the test on a cached column as it is stored, if it can.
func (t *tester) applyStored(f *frame, c *colcache.Column, left int) bool {
	if c.Form == colcache.Coded {
		if !t.learnCodes(f, c.Values, left) {
			return false
		}
		t.cost = memberCost
		packed(f, c, left, memberSweep).KeepMembers(t.codes, f.pending())
		return true
	}
	if t.interval != nil && c.Values.Kind == vector.Ints {
		t.bound(c.Values.Scale)
		if c.Form == colcache.Flat && (c.High < t.low || c.Low > t.high) {
			clear(f.pending())
			return true
		}
	}
	set := t.among
	if t.join != nil && !t.negated && t.join.keys[0].bare() >= 0 {
		set = t.join.table.dense
	}
	if c.Form == colcache.Flat || t.interval == nil && set == nil {
		return false
	}
	if c.Nulls != nil {
		if f.layers[0].state != identity {
			return false
		}
		f.pending().AndNot(c.Nulls[f.unit.First/64:])
	}
	switch {
	case t.interval != nil:
		t.cost = rangeCost
		packed(f, c, left, rangeSweep).KeepRange(t.low, t.high, f.pending())
	case set.Full():
		t.cost = rangeCost
		packed(f, c, left, rangeSweep).KeepMembers(set, f.pending())
	default:
		t.cost = memberCost
		packed(f, c, left, memberSweep).KeepMembers(set, f.pending())
	}
	return true
}

// packed returns a stored column for the frame's rows, after dropping the
// unwanted ones if fewer than one in sweep is left.
func packed(f *frame, c *colcache.Column, left, sweep int) kernel.Packed {
	if f.layers[0].state != identity || left*sweep < f.n {
		f.settle()
	}
	bits := c.Bits.Slice(f.unit.First, f.unit.N)
	if f.layers[0].state == identity {
		return bits
	}
	return bits.Gather(f.scratch(), f.layers[0].rows)
}

// learnCodes finds which values of a dictionary pass, once the test has seen
// enough rows for that to pay, and reports whether t.codes has them.
func (t *tester) learnCodes(f *frame, values *vector.Vector, rows int) bool {
	if values != t.values {
		t.values, t.known, t.served = values, false, 0
	}
	if t.served += rows; !t.known && 8*t.served >= values.Len() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.codes, t.known = t.passing[values]; !t.known {
			if t.passing == nil {
				t.passing = map[*vector.Vector]*kernel.Set{}
			}
			t.codes, t.known = t.testValues(f, values), true
			t.passing[values] = t.codes
		}
	}
	return t.known && t.codes != nil
}

// testValues runs the test on a dictionary as if that were the input.
func (t *tester) testValues(f *frame, values *vector.Vector) *kernel.Set {
	stand := *f.worker
	stand.block, stand.numbers, stand.rows = nil, nil, &vector.Batch{Columns: make([]*vector.Vector, len(f.program.slots))}
	rows := stand.newFrame()
	var codes, part []uint32
	for from := 0; from < values.Len(); from += vector.BatchSize {
		n := min(vector.BatchSize, values.Len()-from)
		stand.rows.Columns[f.program.slots[t.slots[0]].column] = values.Slice(from, from+n)
		if rows.reset(n); t.apply(rows, n) != nil {
			return nil
		}
		part = rows.pending().Positions(part, uint32(from))
		codes = append(codes, part...)
	}
	return kernel.NewSet(codes)
}

// applyJoin tests a settled frame for partners, and keeps its rows in place.
func (t *tester) applyJoin(f *frame) error {
	keys, err := t.finder.evaluate(f)
	if err != nil {
		return err
	}
	table := t.join.table
	t.kept = t.kept.Ones(f.n)
	if key := keys[0]; table.dense != nil && key.Kind == vector.Ints {
		t.cost = vectorCost
		table.dense.Keep(key.Ints, t.kept, f.scratch())
		dropNulls(key, t.kept)
	} else {
		t.cost = hashCost
		for i, id := range t.finder.find(f, keys) {
			t.kept.ClearIf(uint32(i), id == table.absent)
		}
	}
	if !t.negated {
		f.pending().And(t.kept)
		return nil
	}
	if f.pending().AndNot(t.kept); t.join.NullAware {
		dropNulls(keys[0].Flat(&t.flat), f.mask)
	}
	return nil
}
