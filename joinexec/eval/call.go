package eval

import (
	"context"
	"slices"

	"starcast/internal/sqlerr"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// kernel computes c.n rows from c.in into c.out, which starts empty. The slots
// of NULL rows hold anything, so it must neither fail nor panic on them.
type kernel func(c *call) error

// operand is a flat argument. Row i is at i&mask, so a scalar needs no copies.
type operand struct {
	*vector.Vector
	mask int
}

func (o operand) int(i int) int64     { return o.Ints[i&o.mask] }
func (o operand) float(i int) float64 { return o.Floats[i&o.mask] }
func (o operand) bytes(i int) []byte  { return o.At(i & o.mask) }
func (o operand) null(i int) bool     { return len(o.Nulls) > 0 && o.Nulls[i&o.mask] }

// maskFor returns the mask for a vector of the given length in a frame of n rows.
func maskFor(length, n int) int { return -int(bit(length == n)) }

// call applies a kernel to its arguments' values.
type call struct {
	env    *Env
	expr   *expr.Expr
	args   []node
	kernel kernel

	ctx  context.Context
	n    int
	in   []operand
	flat []vector.Vector
	// nulls marks the rows whose result is NULL, and is empty for none. It
	// starts as the rows with a NULL argument; a kernel may change that.
	nulls []bool
	out   vector.Vector

	// odd lists the rows that the kernel left to the companion.
	odd    []uint32
	remote *remote
	merger merger
}

func (c *compiler) call(e *expr.Expr, k kernel) *call {
	return &call{
		env: c.env, expr: e, args: c.all(e.Args), kernel: k,
		in: make([]operand, len(e.Args)), flat: make([]vector.Vector, len(e.Args)),
	}
}

// null reports whether the result for row i is NULL.
func (c *call) null(i int) bool { return len(c.nulls) > 0 && c.nulls[i] }

// setNull makes the result for row i NULL.
func (c *call) setNull(i int) {
	if len(c.nulls) == 0 {
		c.nulls = vector.Resize(c.nulls, c.n)
		clear(c.nulls)
	}
	c.nulls[i] = true
}

// punt leaves row i, unless it is NULL, to the companion. The kernel must still
// fill its slot.
func (c *call) punt(i int) {
	if !c.null(i) {
		c.odd = append(c.odd, uint32(i))
	}
}

// ints sizes the result and returns its slots.
func (c *call) ints() []int64 {
	c.out.Ints = vector.Resize(c.out.Ints, c.n)
	return c.out.Ints
}

func (c *call) floats() []float64 {
	c.out.Floats = vector.Resize(c.out.Floats, c.n)
	return c.out.Floats
}

// load evaluates the arguments.
func (c *call) load(f frame) error {
	c.ctx, c.n, c.nulls, c.odd = f.ctx, f.n, c.nulls[:0], c.odd[:0]
	for i, arg := range c.args {
		v, err := arg.eval(f)
		if err != nil {
			return err
		}
		v = v.Flat(&c.flat[i])
		in := operand{v, maskFor(v.Len(), f.n)}
		switch c.in[i] = in; {
		case len(v.Nulls) == 0:
		case len(c.nulls) == 0 && in.mask != 0:
			c.nulls = append(c.nulls, v.Nulls...)
		default:
			for row := range f.n {
				if v.Nulls[row&in.mask] {
					c.setNull(row)
				}
			}
		}
	}
	return nil
}

func (c *call) eval(f frame) (*vector.Vector, error) {
	if err := c.load(f); err != nil {
		return nil, err
	}
	c.out.Reset(vector.KindOf(c.expr.Type))
	c.out.Numeric = class(c.expr.Type) == 'n'
	if err := c.kernel(c); err != nil {
		return nil, err
	}
	c.out.Nulls = append(c.out.Nulls[:0], c.nulls...)
	if len(c.odd) == 0 {
		return &c.out, nil
	}
	return c.finishOdd()
}

// finishOdd fills in the rows that the kernel left to the companion.
func (c *call) finishOdd() (*vector.Vector, error) {
	var inputs []operand
	shipped := *c.expr
	shipped.Args = slices.Clone(shipped.Args)
	for i, arg := range shipped.Args {
		if arg.Op != expr.OpConst {
			inputs = append(inputs, c.in[i])
			shipped.Args[i] = expr.Ref(expr.Column{ID: expr.ColumnID(len(inputs)), Type: arg.Type})
		}
	}
	if c.remote == nil {
		c.remote = c.env.newRemote(&shipped)
	}
	answers, err := c.remote.ask(c.ctx, inputs, c.odd)
	if err != nil {
		return nil, err
	}
	c.merger.reset(c.n)
	c.merger.add(&c.out, nil)
	c.merger.add(answers, c.odd)
	return c.merger.finish(), nil
}

// fillInts makes a kernel's result from a function of the row, which is not
// called for NULLs and punts by returning false.
func (c *call) fillInts(row func(i int) (int64, bool)) { fill(c, c.ints(), row) }

func fill[T int64 | float64](c *call, out []T, row func(i int) (T, bool)) {
	for i := range out {
		var ok bool
		if c.null(i) {
			out[i] = 0
		} else if out[i], ok = row(i); !ok {
			c.punt(i)
		}
	}
}

// fillBytes is fillInts for a function that appends its value to dst.
func (c *call) fillBytes(row func(dst []byte, i int) ([]byte, bool)) error {
	for i := range c.n {
		if !c.null(i) {
			if data, ok := row(c.out.Data, i); ok {
				c.out.Data = data
			} else {
				c.punt(i)
			}
		}
		if len(c.out.Data) > maxBytes {
			return tooLarge()
		}
		c.out.EndBytes()
	}
	return nil
}

// mapInts makes a kernel of a function from Ints to Ints that punts by
// returning false.
func mapInts(f func(int64) (int64, bool)) kernel {
	return func(c *call) error {
		in, out := c.in[0], c.ints()
		for i := range out {
			var ok bool
			if c.null(i) {
				out[i] = 0
			} else if out[i], ok = f(in.int(i)); !ok {
				c.punt(i)
			}
		}
		return nil
	}
}

// intRows makes a kernel of a function of the arguments and the row.
func intRows(f func(in []operand, i int) (int64, bool)) kernel {
	return func(c *call) error {
		c.fillInts(func(i int) (int64, bool) { return f(c.in, i) })
		return nil
	}
}

func floatRows(f func(in []operand, i int) (float64, bool)) kernel {
	return func(c *call) error {
		fill(c, c.floats(), func(i int) (float64, bool) { return f(c.in, i) })
		return nil
	}
}

func byteRows(f func(dst []byte, in []operand, i int) ([]byte, bool)) kernel {
	return func(c *call) error {
		return c.fillBytes(func(dst []byte, i int) ([]byte, bool) { return f(dst, c.in, i) })
	}
}

// numericRows makes a kernel of a function that appends one numeric to c.out,
// or appends nothing to punt. It is not called for NULLs.
func numericRows(row func(c *call, i int) error) kernel {
	return func(c *call) error {
		c.out.Reset(vector.Ints)
		c.out.Numeric = true
		for i := range c.n {
			if !c.null(i) {
				if err := row(c, i); err != nil {
					return err
				}
			}
			if c.out.Len() == i {
				c.punt(i)
				c.out.AppendNull()
			}
		}
		return nil
	}
}

// maxBytes bounds a Bytes result, as PostgreSQL bounds one value.
const maxBytes = 1 << 30

func tooLarge() error {
	return sqlerr.New(sqlerr.ProgramLimitExceeded, "values computed for one batch of rows exceed %d bytes", maxBytes)
}

func divisionByZero() error { return sqlerr.New(sqlerr.DivisionByZero, "division by zero") }
