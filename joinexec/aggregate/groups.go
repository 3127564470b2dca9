package aggregate

import (
	"context"
	"slices"

	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// groups runs a plan on one goroutine, in memory.
type groups struct {
	env  *eval.Env
	plan *plan

	// stored are the keys and the carried values: what a group takes from its
	// first row.
	stored []storedColumn
	lanes  []*lane
	states []state

	index *index
	// expected is about how many groups the next index will have, or 0.
	expected int
	count    int
	rows     int             // added since the last reset
	chunks   []*vector.Batch // of stored values, in order of group
	stock    int64           // the bytes of the chunks
	charged  int64

	ids      []uint32
	values   vector.Batch
	gathered vector.Batch
	picked   []vector.Vector
	out      vector.Batch
}

type storedColumn struct {
	formula *formula
	column  int // in the plan's types
}

// state is an aggregate that has an accumulator.
type state struct {
	accumulator
	agg    expr.Aggregate
	column int // in the plan's types, or -1 if it only serves other states
	args   []*argument
	rows   int // for a Count, the state that counts its lane's rows
	out    *vector.Vector
}

func newGroups(env *eval.Env, p *plan) (*groups, error) {
	g := &groups{env: env, plan: p, picked: make([]vector.Vector, len(p.keys)), out: vector.Batch{Columns: make([]*vector.Vector, len(p.types))}}
	for i, key := range p.keys {
		if err := g.addStored(key, i); err != nil {
			return nil, err
		}
	}
	for i, agg := range p.states {
		var err error
		if p.carries(agg) {
			err = g.addStored(agg.Args[0], len(p.keys)+i)
		} else {
			err = g.addState(agg, len(p.keys)+i)
		}
		if err != nil {
			return nil, err
		}
	}
	g.reset()
	return g, nil
}

func (g *groups) addStored(e *expr.Expr, column int) error {
	f, err := compile(g.env, g.plan, e)
	g.stored = append(g.stored, storedColumn{f, column})
	g.values.Columns, g.gathered.Columns = append(g.values.Columns, nil), append(g.gathered.Columns, nil)
	return err
}

func (g *groups) addState(agg expr.Aggregate, column int) error {
	l, err := g.lane(agg.Filter)
	if err != nil {
		return err
	}
	s := state{agg: agg, column: column, out: new(vector.Vector)}
	if agg.Func == expr.Count {
		if s.rows = slices.IndexFunc(g.states, func(s state) bool { return s.args[0] == &l.all }); s.rows < 0 {
			s.rows = len(g.states)
			g.states = append(g.states, state{column: -1, args: []*argument{&l.all}})
		}
		if len(agg.Args) == 0 {
			g.states[s.rows].column, g.states[s.rows].out = column, s.out
			return nil
		}
	}
	for _, e := range agg.Args {
		arg, err := l.argument(g.env, g.plan, e)
		if err != nil {
			return err
		}
		s.args = append(s.args, arg)
	}
	g.states = append(g.states, s)
	return nil
}

func (g *groups) lane(condition *expr.Expr) (l *lane, err error) {
	if i := slices.IndexFunc(g.lanes, func(l *lane) bool { return l.condition.Equal(condition) }); i >= 0 {
		return g.lanes[i], nil
	}
	l = &lane{condition: condition}
	g.lanes = append(g.lanes, l)
	if condition != nil {
		l.filter, err = compile(g.env, g.plan, condition)
	}
	return l, err
}

// reset forgets all groups and gives back their memory.
func (g *groups) reset() {
	if g.index != nil {
		g.index.close()
	}
	g.env.Memory.Shrink(g.charged)
	g.index, g.chunks, g.expected, g.rows, g.stock, g.charged = nil, nil, 0, 0, 0, 0
	g.count = bit(len(g.plan.keys) == 0)
	for i := range g.states {
		switch s := &g.states[i]; {
		case s.agg.Func != expr.Count:
			s.accumulator = newAccumulator(g.env, s.agg, s.args)
		case s.args[0].expr == nil:
			s.accumulator = &rowCount{arg: s.args[0]}
		default:
			s.accumulator = &valueCount{arg: s.args[0], rows: g.states[s.rows].accumulator.(*rowCount)}
		}
		g.states[i].grow(g.count)
	}
}

// add takes in a batch that has rows. If there is no memory for its keys it
// takes in none of it and returns false, and g must be drained.
func (g *groups) add(ctx context.Context, b *vector.Batch) (bool, error) {
	if len(g.plan.keys) == 0 {
		// These are never written, so they stay zero.
		g.ids = vector.Resize(g.ids, b.Rows)
		return true, g.accumulate(ctx, b)
	}
	err := g.compute(ctx, b, len(g.plan.keys))
	if err != nil {
		return false, err
	}
	keys := g.values.Columns[:len(g.plan.keys)]
	if g.index == nil {
		g.index = newIndex(g.plan.types[:len(keys)], keys, g.expected, g.env.Memory)
	}
	if g.ids, err = g.index.assign(keys, g.ids); err != nil {
		if sqlerr.Is(err, sqlerr.OutOfMemory) {
			err = nil
		}
		return false, err
	}
	if len(g.index.fresh) > 0 {
		if err := g.store(ctx, b, g.index.fresh); err != nil {
			return false, err
		}
	}
	return true, g.accumulate(ctx, b)
}

// compute sets the first n of g.values.
func (g *groups) compute(ctx context.Context, b *vector.Batch, n int) (err error) {
	for i, s := range g.stored[:n] {
		if g.values.Columns[i], err = s.formula.eval(ctx, b.Columns, b.Rows); err != nil {
			return err
		}
	}
	return nil
}

// store keeps the stored values of the rows of b that begin groups. What is
// carried is computed for no others.
func (g *groups) store(ctx context.Context, b *vector.Batch, rows []uint32) (err error) {
	g.count += len(rows)
	g.gathered.Rows = len(rows)
	for i, s := range g.stored {
		if i < len(g.plan.keys) {
			g.picked[i].Gather(g.values.Columns[i], rows)
			g.gathered.Columns[i] = &g.picked[i]
		} else if g.gathered.Columns[i], err = s.formula.evalRows(ctx, b.Columns, rows); err != nil {
			return err
		}
	}
	g.stock += g.gathered.FlatSize()
	if n := len(g.chunks); n == 0 || g.chunks[n-1].Rows >= vector.BatchSize/2 {
		types := make([]sqltype.Type, len(g.stored))
		for i, s := range g.stored {
			types[i] = g.plan.types[s.column]
		}
		g.chunks = append(g.chunks, vector.NewBatch(types))
	}
	chunk := g.chunks[len(g.chunks)-1]
	for i, v := range g.gathered.Columns {
		chunk.Columns[i].Extend(v)
	}
	chunk.Rows += len(rows)
	return nil
}

func (g *groups) accumulate(ctx context.Context, b *vector.Batch) error {
	g.rows += b.Rows
	for _, l := range g.lanes {
		if err := l.compute(ctx, b, g.ids); err != nil {
			return err
		}
	}
	for i := range g.states {
		s := &g.states[i]
		s.grow(g.count)
		if len(s.args[0].ids) > 0 {
			if err := s.add(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// charge brings the account up to date. Accumulators are charged double, which
// pays beforehand for their arrays' next growth.
func (g *groups) charge() error {
	size := g.stock
	for i := range g.states {
		size += 2 * int64(g.states[i].size())
	}
	if size < g.charged {
		g.env.Memory.Shrink(g.charged - size)
	} else if size > g.charged {
		if err := g.env.Memory.Grow(size - g.charged); err != nil {
			return err
		}
	}
	g.charged = size
	return nil
}

// size returns about the bytes that g has charged.
func (g *groups) size() int64 {
	if g.index == nil {
		return g.charged
	}
	return g.charged + g.index.size()
}

// drain emits every group in the plan's types, and resets g.
func (g *groups) drain(ctx context.Context, emit func(*vector.Batch) error) error {
	defer g.reset()
	if len(g.plan.keys) == 0 {
		return g.emit(ctx, &vector.Batch{Rows: 1}, 0, emit)
	}
	if g.index != nil {
		// Whatever receives the groups has more use for this memory.
		g.index.close()
	}
	from := 0
	for _, chunk := range g.chunks {
		if err := g.emit(ctx, chunk, from, emit); err != nil {
			return err
		}
		from += chunk.Rows
	}
	return nil
}

// pass emits each row of b as a group of its own. g must be empty.
func (g *groups) pass(ctx context.Context, b *vector.Batch, emit func(*vector.Batch) error) error {
	defer g.reset()
	if err := g.compute(ctx, b, len(g.stored)); err != nil {
		return err
	}
	g.count, g.values.Rows, g.ids = b.Rows, b.Rows, vector.Resize(g.ids, b.Rows)
	for i := range g.ids {
		g.ids[i] = uint32(i)
	}
	if err := g.accumulate(ctx, b); err != nil {
		return err
	}
	return g.emit(ctx, &g.values, 0, emit)
}

// emit lends out the groups that have the given stored values, from from on.
func (g *groups) emit(ctx context.Context, stored *vector.Batch, from int, emit func(*vector.Batch) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	g.out.Rows = stored.Rows
	for i, s := range g.stored {
		g.out.Columns[s.column] = stored.Columns[i]
	}
	for i := range g.states {
		if s := &g.states[i]; s.column >= 0 {
			if err := s.result(ctx, s.out, from, from+stored.Rows); err != nil {
				return err
			}
			g.out.Columns[s.column] = s.out
		}
	}
	return emit(&g.out)
}
