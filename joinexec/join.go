package joinexec

import (
	"slices"

	"starcast/internal/sqlerr"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/kernel"
)

// join is a probe arranged for one run.
type join struct {
	*Probe
	table *Table
	step  int
	keys  []formula
	// residual is left out for an inner join, where it is a filter like any other.
	residual formula
	// layer leads to the build rows, and origin from pairs to their probe rows.
	layer, origin int
	mark          int
	// retests says that the look-up drops rows with no partner itself, so a test that
	// seldom drops any need not hash their keys as well.
	retests bool
}

// prober is one worker's use of a join.
//
// If no key repeats and there is no residual, a row's one partner is noted in the
// frame itself. Otherwise rows are paired with their candidates, a batch of pairs
// at a time, in a frame of the prober's own; what the kind of join does with
// rows that found no partner follows once all pairs are tried.
type prober struct {
	*join
	finder   *finder
	compiled *eval.Program
	next     operator

	pairs                 *frame
	probes, builds, picks []uint32
	// paired has the probe rows that have a partner.
	paired kernel.Mask
	marks  vector.Vector
	// tracked has the build rows that have one, or with no residual the ids.
	tracked kernel.Mask
}

func (j *join) operator(w *worker, next operator) (operator, error) {
	p := &prober{join: j, next: next, pairs: w.newFrame()}
	var err error
	if p.finder, err = j.newFinder(w); err == nil && j.residual.Expr != nil {
		p.compiled, err = eval.Compile(w.env, j.residual.Expr)
	}
	if j.Track {
		p.tracked = p.tracked.Zeros(j.table.rows)
		w.tracking = append(w.tracking, p)
	}
	return p.run, err
}

func (p *prober) keepsPairs() bool { return p.Kind == Inner || p.Kind == Left || p.Kind == Single }

func (p *prober) run(f *frame) error {
	keys, err := p.finder.evaluate(f)
	if err != nil {
		return err
	}
	ids := p.finder.find(f, keys)
	if p.compiled == nil {
		if p.Track {
			for _, id := range ids {
				if id != p.table.absent {
					p.tracked.Set(id)
				}
			}
		}
		if p.keepsPairs() && p.table.starts == nil {
			return p.note(f, ids)
		}
	}
	p.paired = p.paired.Zeros(f.n)
	if p.compiled != nil || p.keepsPairs() {
		if err := p.pairUp(f, ids); err != nil {
			return err
		}
	} else {
		for i, id := range ids {
			if id != p.table.absent {
				p.paired.Set(uint32(i))
			}
		}
	}
	return p.conclude(f, keys)
}

// note gives each row its one partner, or the row of NULLs.
func (p *prober) note(f *frame, ids []uint32) error {
	if rows := f.list(p.layer); p.table.inOrder {
		copy(rows, ids)
	} else {
		kernel.Lookup(rows, p.table.members, ids)
	}
	// Otherwise an inner join's test has left only rows that have a partner.
	if p.retests && slices.Contains(ids, p.table.absent) {
		mask := f.pending()
		for i, id := range ids {
			mask.ClearIf(uint32(i), id == p.table.absent)
		}
		if f.settle(); f.n == 0 {
			return nil
		}
	}
	return p.next(f)
}

func (p *prober) pairUp(f *frame, ids []uint32) error {
	p.probes, p.builds = p.probes[:0], p.builds[:0]
	oneIsEnough := !p.keepsPairs() && !p.Track
	for i, id := range ids {
		if id == p.table.absent {
			continue
		}
		for rows := p.table.rowsOf(id); len(rows) > 0 && (!oneIsEnough || !p.paired.Has(uint32(i))); {
			n := min(len(rows), vector.BatchSize-len(p.builds))
			for _, row := range rows[:n] {
				p.probes, p.builds = append(p.probes, uint32(i)), append(p.builds, row)
			}
			if rows = rows[n:]; len(p.builds) == vector.BatchSize {
				if err := p.try(f); err != nil {
					return err
				}
			}
		}
	}
	return p.try(f)
}

// try tests the pairs that have been listed, and passes on the true ones.
func (p *prober) try(f *frame) (err error) {
	if len(p.builds) == 0 {
		return nil
	}
	if err := f.stopped(); err != nil {
		return err
	}
	pairs := p.pairs
	pairs.pick(f, p.probes)
	copy(pairs.list(p.layer), p.builds)
	copy(pairs.list(p.origin), p.probes)
	p.probes, p.builds = p.probes[:0], p.builds[:0]
	if p.compiled != nil {
		if p.picks, err = p.compiled.Select(f.ctx, pairs.columns(p.residual.slots), p.picks); err != nil {
			return err
		}
		pairs.keep(p.picks)
		pairs.settle()
		if p.Track {
			for _, row := range pairs.layers[p.layer].rows {
				p.tracked.Set(row)
			}
		}
	}
	for _, row := range pairs.layers[p.origin].rows {
		if p.Kind == Single && p.paired.Has(row) {
			return sqlerr.New(sqlerr.CardinalityViolation, "more than one row returned by a subquery used as an expression")
		}
		p.paired.Set(row)
	}
	if pairs.layers[p.origin].state = unset; !p.keepsPairs() || pairs.n == 0 {
		return nil
	}
	return p.next(pairs)
}

// conclude passes on what is owed for the rows, given which found a partner.
func (p *prober) conclude(f *frame, keys []*vector.Vector) error {
	switch p.Kind {
	case Inner, Drain:
		return nil
	case Mark:
		p.setMarks(f, keys)
		return p.next(f)
	case Semi:
		f.pending().And(p.paired)
	default:
		f.pending().AndNot(p.paired)
	}
	if f.settle(); f.n == 0 {
		return nil
	}
	if p.keepsPairs() {
		rows := f.list(p.layer)
		for i := range rows {
			rows[i] = p.table.nullRow
		}
	}
	return p.next(f)
}

// setMarks computes EXISTS, or IN, which is NULL where a NULL might have matched.
func (p *prober) setMarks(f *frame, keys []*vector.Vector) {
	p.marks.Reset(vector.Ints)
	for i := range f.n {
		switch {
		case p.paired.Has(uint32(i)):
			p.marks.AppendInt(1)
		case p.NullAware && p.table.rows > 0 && (p.table.nullKey || keys[0].IsNull(i)):
			p.marks.AppendNull()
		default:
			p.marks.AppendInt(0)
		}
	}
	f.define(p.mark, &p.marks)
}

// addMatched sets the bits of the build rows that this worker found a partner for.
func (p *prober) addMatched(rows kernel.Mask) {
	if p.compiled != nil {
		rows.Or(p.tracked)
		return
	}
	for id := range uint32(p.table.distinct()) {
		if p.tracked.Has(id) {
			for _, row := range p.table.rowsOf(id) {
				rows.Set(row)
			}
		}
	}
}
