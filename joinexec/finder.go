package joinexec

import (
	"starcast/internal/vector"
	"starcast/joinexec/hashkey"
	"starcast/joinexec/kernel"
)

// finder looks a frame's keys up in a join's table, for one worker.
type finder struct {
	table      *Table
	evaluators []func(*frame) (*vector.Vector, error)
	hashed     *hashkey.Finder
	keys       []*vector.Vector
	ids        []uint32
	flat       vector.Vector

	// screened counts the rows that the screen saw and let through.
	screened, passed int
	mask             kernel.Mask
	rows, found      []uint32
	candidates       vector.Vector

	// byCode has the id of each of values, once enough rows have used them.
	values *vector.Vector
	served int
	byCode []uint32
}

func (j *join) newFinder(w *worker) (*finder, error) {
	d := &finder{table: j.table, keys: make([]*vector.Vector, len(j.keys))}
	if j.table.hashed != nil {
		d.hashed = j.table.hashed.NewFinder()
	}
	for _, key := range j.keys {
		evaluate, err := key.evaluator(w)
		if err != nil {
			return nil, err
		}
		d.evaluators = append(d.evaluators, evaluate)
	}
	return d, nil
}

// evaluate settles the frame and returns its keys.
func (d *finder) evaluate(f *frame) (keys []*vector.Vector, err error) {
	f.settle()
	for i, evaluate := range d.evaluators {
		if d.keys[i], err = evaluate(f); err != nil {
			return nil, err
		}
	}
	return d.keys, nil
}

// find returns the id of each row's key, or the table's absent, until the next call.
func (d *finder) find(f *frame, keys []*vector.Vector) []uint32 {
	d.ids = vector.Resize(d.ids, f.n)
	switch {
	case d.table.distinct() == 0, len(keys) == 0:
		clear(d.ids)
	case len(keys) == 1 && keys[0].Kind == vector.Dict && len(keys[0].Nulls) == 0 && d.learn(keys[0]):
		d.ids = gather(d.ids, d.byCode, keys[0].Codes)
	default:
		d.search(d.ids, keys)
	}
	return d.ids
}

// learn reports whether byCode serves a Dict.
func (d *finder) learn(key *vector.Vector) bool {
	if key.Values != d.values {
		d.values, d.served, d.byCode = key.Values, 0, d.byCode[:0]
	}
	n := d.values.Len()
	if d.served += len(key.Codes); len(d.byCode) == 0 && d.served >= n {
		d.byCode = vector.Resize(d.byCode, n)
		for from := 0; from < n; from += vector.BatchSize {
			to := min(from+vector.BatchSize, n)
			d.search(d.byCode[from:to], []*vector.Vector{d.values.Slice(from, to)})
		}
	}
	return len(d.byCode) > 0
}

func (d *finder) search(ids []uint32, keys []*vector.Vector) {
	switch t := d.table; {
	case t.dense != nil:
		key := keys[0].Flat(&d.flat)
		t.dense.Ranks(ids, key.Ints)
		for i, null := range key.Nulls {
			if null {
				ids[i] = t.absent
			}
		}
	case t.screen != nil && 2*d.passed <= d.screened+vector.BatchSize:
		d.searchScreened(ids, keys[0].Flat(&d.flat))
	default:
		d.searchHashed(ids, keys)
	}
}

func (d *finder) searchHashed(ids []uint32, keys []*vector.Vector) []uint32 {
	ids, absent := d.hashed.Find(keys, ids), d.table.absent
	for i, id := range ids {
		ids[i] = min(id, absent)
	}
	return ids
}

func (d *finder) searchScreened(ids []uint32, key *vector.Vector) {
	d.mask = d.mask.Ones(len(ids))
	d.table.screen.Keep(key.Ints, d.mask, ids)
	d.rows = d.mask.Positions(d.rows, 0)
	d.screened, d.passed = d.screened+len(ids), d.passed+len(d.rows)
	for i := range ids {
		ids[i] = d.table.absent
	}
	if len(d.rows) == 0 {
		return
	}
	d.candidates.Gather(key, d.rows)
	d.found = d.searchHashed(d.found, []*vector.Vector{&d.candidates})
	for i, row := range d.rows {
		ids[row] = d.found[i]
	}
}
