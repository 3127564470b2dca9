package eval

import (
	"context"

	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// Program is a compiled expression with its buffers. It serves one goroutine.
type Program struct {
	root    node
	columns []expr.Column
	result  sqltype.Type
	out     vector.Vector
}

// Compile prepares e, whose Reach must be at most expr.Peers.
func Compile(env *Env, e *expr.Expr) (*Program, error) {
	if e.Contains(sessionBound) {
		return nil, sqlerr.New(sqlerr.InternalError, "expression can only run in the client's session")
	}
	p := &Program{columns: e.Columns(), result: e.Type}
	c := compiler{env: env, slots: make(map[expr.ColumnID]int, len(p.columns))}
	for i, column := range p.columns {
		c.slots[column.ID] = i
	}
	p.root = c.compile(e)
	return p, c.err
}

func sessionBound(e *expr.Expr) bool { return e.Reach > expr.Peers || e.Set || e.Op == expr.OpSubquery }

// Columns returns the columns that a batch must have, as Expr.Columns does.
func (p *Program) Columns() []expr.Column { return p.columns }

// Eval returns the value for each row. The result has any form, may be a column
// of b, and is valid until the next call or until b changes.
func (p *Program) Eval(ctx context.Context, b *vector.Batch) (*vector.Vector, error) {
	if b.Rows == 0 {
		return vector.New(p.result), nil
	}
	v, err := p.root.eval(frame{ctx: ctx, columns: b.Columns, n: b.Rows})
	if err != nil || v.Len() == b.Rows {
		return v, err
	}
	p.out.Repeat(v, 0, b.Rows)
	return &p.out, nil
}

// Select returns the ascending rows for which a condition is true. It
// overwrites dst, and grows it if need be.
func (p *Program) Select(ctx context.Context, b *vector.Batch, dst []uint32) ([]uint32, error) {
	if b.Rows == 0 {
		return dst[:0], nil
	}
	return choose(p.root, frame{ctx: ctx, columns: b.Columns, n: b.Rows}, dst)
}

// node is a step of a compiled expression.
type node interface {
	// eval returns a vector that the caller must not change: a value for each
	// row of f, or a flat scalar of length one that stands for them all.
	eval(f frame) (*vector.Vector, error)
}

// chooser is a condition that has a faster way than eval to find its true rows.
type chooser interface {
	choose(f frame, dst []uint32) ([]uint32, error)
}

// frame is the rows of a batch that reach a node. There is at least one.
type frame struct {
	ctx     context.Context
	columns []*vector.Vector
	rows    []uint32 // nil for all
	n       int
}

// narrow returns the frame of f's rows at the given ascending positions.
func (f frame) narrow(positions []uint32, scratch *[]uint32) frame {
	switch {
	case len(positions) == f.n:
	case f.rows == nil:
		f.rows = positions
	default:
		*scratch = pick(*scratch, f.rows, positions)
		f.rows = *scratch
	}
	f.n = len(positions)
	return f
}

// pick sets dst[i] to from[positions[i]]. dst may be from if positions ascend.
func pick[T any](dst, from []T, positions []uint32) []T {
	dst = vector.Resize(dst, len(positions))
	for i, position := range positions {
		dst[i] = from[position]
	}
	return dst
}

// sequence sets dst to the positions below n.
func sequence(dst []uint32, n int) []uint32 {
	dst = vector.Resize(dst, n)
	for i := range dst {
		dst[i] = uint32(i)
	}
	return dst
}

// bit compiles to a flag instruction, not a branch.
func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// choose returns the positions in f at which a condition is true.
func choose(condition node, f frame, dst []uint32) ([]uint32, error) {
	if fast, ok := condition.(chooser); ok {
		return fast.choose(f, dst)
	}
	v, err := condition.eval(f)
	if err != nil {
		return nil, err
	}
	return truePositions(v, f.n, dst), nil
}

func truePositions(v *vector.Vector, n int, dst []uint32) []uint32 {
	dst = vector.Resize(dst, n)
	var kept int64
	switch {
	case v.Kind == vector.Dict:
		values, nulls := v.Values.Ints, v.Values.Nulls
		for i, code := range v.Codes {
			value := values[code]
			if int(code) < len(nulls) {
				value &^= bit(nulls[code])
			}
			dst[kept] = uint32(i)
			kept += value & 1
		}
	case len(v.Ints) != n:
		return sequence(dst, n*int(bit(!v.IsNull(0) && v.Ints[0] != 0)))
	default:
		for i, value := range v.Ints {
			dst[kept] = uint32(i)
			kept += value & 1
		}
	}
	return dropNulls(dst[:kept], v.Nulls)
}

func dropNulls(positions []uint32, nulls []bool) []uint32 {
	if len(nulls) == 0 {
		return positions
	}
	var kept int64
	for _, position := range positions {
		positions[kept] = position
		kept += bit(!nulls[position])
	}
	return positions[:kept]
}

// column reads a column of the batch.
type column struct {
	slot int
	out  vector.Vector
}

func (c *column) eval(f frame) (*vector.Vector, error) {
	if f.rows == nil {
		return f.columns[c.slot], nil
	}
	c.out.Gather(f.columns[c.slot], f.rows)
	return &c.out, nil
}

// scalar is an expression without columns, computed when a row first reaches it.
type scalar struct {
	value  *vector.Vector
	source node
}

func (s *scalar) eval(f frame) (*vector.Vector, error) {
	if s.value == nil {
		v, err := s.source.eval(frame{ctx: f.ctx, n: 1})
		if err != nil {
			return nil, err
		}
		s.value = v.Flat(new(vector.Vector))
	}
	return s.value, nil
}

// constants decodes OpConst expressions of one kind into a flat vector.
func constants(list ...*expr.Expr) (*vector.Vector, error) {
	v := vector.New(list[0].Type)
	for _, e := range list {
		if e.Null {
			v.AppendNull()
		} else if err := codec.Append(v, e.Type, e.Value); err != nil {
			return nil, err
		}
	}
	return v, nil
}
