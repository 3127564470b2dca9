package eval

import (
	"slices"

	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// merger puts together a result from parts that each cover some rows. A later
// part overrides an earlier one.
type merger struct {
	parts     []part
	index     []uint32 // each row's place in pool
	pool, out vector.Vector
}

type part struct {
	values *vector.Vector
	start  uint32 // of its values in pool
}

func (m *merger) reset(n int) {
	m.parts, m.index = m.parts[:0], vector.Resize(m.index, n)
}

// add supplies a scalar or a value each for the rows at positions, or for all
// rows if that is nil. values must stay valid until finish.
func (m *merger) add(values *vector.Vector, positions []uint32) {
	var start uint32
	if last := len(m.parts) - 1; last >= 0 {
		start = m.parts[last].start + uint32(m.parts[last].values.Len())
	}
	m.parts = append(m.parts, part{values, start})
	step := uint32(bit(values.Len() > 1))
	if positions == nil {
		for i := range m.index {
			m.index[i] = start + uint32(i)*step
		}
	}
	for i, position := range positions {
		m.index[position] = start + uint32(i)*step
	}
}

func (m *merger) finish() *vector.Vector {
	m.pool.Reset(vector.Ints)
	for _, p := range m.parts {
		m.pool.Append(p.values)
	}
	m.out.Gather(&m.pool, m.index)
	return &m.out
}

// conditional is CASE. Each condition and result sees only the rows that reach it.
type conditional struct {
	conditions []node
	results    []node // one more than conditions
	// labels holds the results if they are all constant text. They become a
	// Dict's Values, which is the form that groups fastest.
	labels *vector.Vector

	open, hits, taken, scratch []uint32
	merger                     merger
}

func (c *compiler) conditional(e *expr.Expr) node {
	n := &conditional{}
	var results []*expr.Expr
	for i, arg := range e.Args {
		if i%2 == 0 && i < len(e.Args)-1 {
			n.conditions = append(n.conditions, c.compile(arg))
		} else {
			results = append(results, arg)
		}
	}
	if vector.KindOf(e.Type) == vector.Bytes && allConstant(results) {
		n.labels = c.constants(results...)
	} else {
		n.results = c.all(results)
	}
	return n
}

func allConstant(list []*expr.Expr) bool {
	return !slices.ContainsFunc(list, func(e *expr.Expr) bool { return e.Op != expr.OpConst })
}

func (n *conditional) eval(f frame) (*vector.Vector, error) {
	n.merger.reset(f.n)
	n.open = sequence(n.open, f.n)
	for branch := 0; len(n.open) > 0; branch++ {
		if branch == len(n.conditions) {
			n.taken, n.open = n.open, n.taken[:0]
		} else {
			var err error
			if n.hits, err = choose(n.conditions[branch], f.narrow(n.open, &n.scratch), n.hits); err != nil {
				return nil, err
			}
			n.taken = pick(n.taken, n.open, n.hits)
			n.open = without(n.open, n.hits)
		}
		if n.labels != nil {
			for _, position := range n.taken {
				n.merger.index[position] = uint32(branch)
			}
		} else if len(n.taken) > 0 {
			v, err := n.results[branch].eval(f.narrow(n.taken, &n.scratch))
			if err != nil {
				return nil, err
			}
			n.merger.add(v, n.taken)
		}
	}
	if n.labels == nil {
		return n.merger.finish(), nil
	}
	n.merger.out = vector.Vector{Kind: vector.Dict, Codes: n.merger.index, Values: n.labels}
	return &n.merger.out, nil
}

// without removes the elements at the given indexes from positions, in place.
func without(positions, indexes []uint32) []uint32 {
	const gone = 1<<32 - 1
	for _, i := range indexes {
		positions[i] = gone
	}
	var kept int64
	for _, position := range positions {
		positions[kept] = position
		kept += bit(position != gone)
	}
	return positions[:kept]
}

// coalesce evaluates each argument for the rows that are NULL so far.
type coalesce struct {
	args          []node
	open, scratch []uint32
	merger        merger
}

func (n *coalesce) eval(f frame) (*vector.Vector, error) {
	n.merger.reset(f.n)
	n.open = sequence(n.open, f.n)
	for _, arg := range n.args {
		v, err := arg.eval(f.narrow(n.open, &n.scratch))
		if err != nil {
			return nil, err
		}
		if !mayHoldNull(v) && v.Len() == f.n && len(n.open) == f.n {
			return v, nil
		}
		n.merger.add(v, n.open)
		var kept int64
		mask := maskFor(v.Len(), len(n.open))
		for i, position := range n.open {
			n.open[kept] = position
			kept += bit(v.IsNull(i & mask))
		}
		if n.open = n.open[:kept]; kept == 0 {
			break
		}
	}
	return n.merger.finish(), nil
}

func mayHoldNull(v *vector.Vector) bool {
	return len(v.Nulls) > 0 || v.Kind == vector.Dict && len(v.Values.Nulls) > 0
}

// connective is AND or OR. Each argument sees only the rows still undecided.
type connective struct {
	args []node
	// decisive is the value that settles a row: 0 for AND and 1 for OR.
	decisive            int64
	open, hits, scratch []uint32
	flat, out           vector.Vector
}

func (n *connective) eval(f frame) (*vector.Vector, error) {
	n.open = sequence(n.open, f.n)
	n.out.Ints, n.out.Nulls = vector.Resize(n.out.Ints, f.n), vector.Resize(n.out.Nulls, f.n)
	out, nulls, anyNull := n.out.Ints, n.out.Nulls, false
	clear(nulls)
	for _, arg := range n.args {
		v, err := arg.eval(f.narrow(n.open, &n.scratch))
		if err != nil {
			return nil, err
		}
		in := operand{v.Flat(&n.flat), maskFor(v.Len(), len(n.open))}
		anyNull = anyNull || len(in.Nulls) > 0
		var kept int64
		for i, position := range n.open {
			null := bit(in.null(i))
			undecided := (in.int(i)^n.decisive)&1 | null
			out[position] = n.decisive ^ undecided
			nulls[position] = (bit(nulls[position])|null)&undecided != 0
			n.open[kept] = position
			kept += undecided
		}
		if n.open = n.open[:kept]; kept == 0 {
			break
		}
	}
	if !anyNull {
		n.out.Nulls = nulls[:0]
	}
	return &n.out, nil
}

func (n *connective) choose(f frame, dst []uint32) (_ []uint32, err error) {
	// AND keeps the hits of each argument. OR keeps the misses, then inverts.
	n.open = sequence(n.open, f.n)
	for i := 0; i < len(n.args) && len(n.open) > 0; i++ {
		if n.hits, err = choose(n.args[i], f.narrow(n.open, &n.scratch), n.hits); err != nil {
			return nil, err
		}
		if n.decisive == 0 {
			n.open = pick(n.open, n.open, n.hits)
		} else {
			n.open = without(n.open, n.hits)
		}
	}
	if n.decisive == 0 {
		return append(dst[:0], n.open...), nil
	}
	return without(sequence(dst, f.n), n.open), nil
}

// nullTest is IS NULL, which need not look at values.
type nullTest struct {
	arg node
	out vector.Vector
}

func (n *nullTest) eval(f frame) (*vector.Vector, error) {
	v, err := n.arg.eval(f)
	if err != nil {
		return nil, err
	}
	n.out.Ints = vector.Resize(n.out.Ints, v.Len())
	clear(n.out.Ints)
	if mayHoldNull(v) {
		for i := range n.out.Ints {
			n.out.Ints[i] = bit(v.IsNull(i))
		}
	}
	return &n.out, nil
}

func isTrue(c *call) error {
	c.fillInts(func(i int) (int64, bool) { return c.in[0].int(i), true })
	c.nulls = c.nulls[:0]
	return nil
}
