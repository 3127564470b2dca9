package aggregate

import (
	"context"
	"slices"

	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// formula is a compiled expression, and the places of its inputs in a list of
// vectors.
type formula struct {
	program *eval.Program
	inputs  []int
	batch   vector.Batch
	picked  []vector.Vector
}

// compile reads the ID -n as the nth vector after the plan's input.
func compile(env *eval.Env, p *plan, e *expr.Expr) (*formula, error) {
	program, err := eval.Compile(env, e)
	if err != nil {
		return nil, err
	}
	f := &formula{program: program}
	for _, c := range program.Columns() {
		if c.ID < 0 {
			f.inputs = append(f.inputs, len(p.input)-1-int(c.ID))
		} else {
			f.inputs = append(f.inputs, p.position(c.ID))
		}
	}
	return f, nil
}

func (f *formula) bind(vectors []*vector.Vector, rows int) *vector.Batch {
	f.batch.Rows, f.batch.Columns = rows, f.batch.Columns[:0]
	for _, i := range f.inputs {
		f.batch.Columns = append(f.batch.Columns, vectors[i])
	}
	return &f.batch
}

func (f *formula) eval(ctx context.Context, vectors []*vector.Vector, rows int) (*vector.Vector, error) {
	return f.program.Eval(ctx, f.bind(vectors, rows))
}

// evalRows is eval for some of the rows.
func (f *formula) evalRows(ctx context.Context, vectors []*vector.Vector, rows []uint32) (*vector.Vector, error) {
	b := f.bind(vectors, len(rows))
	f.picked = vector.Resize(f.picked, len(b.Columns))
	for i, v := range b.Columns {
		f.picked[i].Gather(v, rows)
		b.Columns[i] = &f.picked[i]
	}
	return f.program.Eval(ctx, b)
}

// lane computes the arguments of the aggregates that have one filter, each
// argument once.
type lane struct {
	condition *expr.Expr
	filter    *formula
	arguments []*argument
	// all stands in for the argument of count(*).
	all argument

	reads    []int // the input columns that the arguments need
	vectors  []*vector.Vector
	gathered []vector.Vector
	selected []uint32
	ids      []uint32
}

// argument returns the lane's argument for e, adding it if it is new. An earlier
// argument that is part of e is not computed again.
func (l *lane) argument(env *eval.Env, p *plan, e *expr.Expr) (*argument, error) {
	find := func(e *expr.Expr) int {
		return slices.IndexFunc(l.arguments, func(a *argument) bool { return a.expr.Equal(e) })
	}
	if i := find(e); i >= 0 {
		return l.arguments[i], nil
	}
	var share func(*expr.Expr) *expr.Expr
	share = func(part *expr.Expr) *expr.Expr {
		if i := find(part); i >= 0 && len(part.Args) > 0 {
			return expr.Ref(expr.Column{ID: expr.ColumnID(-1 - i), Type: part.Type})
		}
		return part.MapArgs(share)
	}
	f, err := compile(env, p, share(e))
	if err != nil {
		return nil, err
	}
	for _, i := range f.inputs {
		if i < len(p.input) && !slices.Contains(l.reads, i) {
			l.reads = append(l.reads, i)
		}
	}
	a := &argument{expr: e, formula: f}
	l.arguments = append(l.arguments, a)
	return a, nil
}

// compute sets the arguments for a batch whose rows belong to the groups ids.
func (l *lane) compute(ctx context.Context, b *vector.Batch, ids []uint32) (err error) {
	l.vectors = append(l.vectors[:0], b.Columns...)
	if l.filter != nil {
		if l.selected, err = l.filter.program.Select(ctx, l.filter.bind(b.Columns, b.Rows), l.selected[:0]); err != nil {
			return err
		}
		if len(l.selected) < b.Rows {
			l.gathered = vector.Resize(l.gathered, len(l.reads))
			for i, column := range l.reads {
				l.gathered[i].Gather(b.Columns[column], l.selected)
				l.vectors[column] = &l.gathered[i]
			}
			l.ids = pick(l.ids, ids, l.selected)
			ids = l.ids
		}
	}
	l.all.ids = ids
	for _, a := range l.arguments {
		a.ids, a.whole, a.dense = ids, len(ids) == b.Rows, nil
		if len(ids) > 0 {
			if a.values, err = a.formula.eval(ctx, l.vectors, len(ids)); err != nil {
				return err
			}
			l.vectors = append(l.vectors, a.values)
		}
	}
	return nil
}

func pick(dst, src, rows []uint32) []uint32 {
	dst = vector.Resize(dst, len(rows))
	for i, row := range rows {
		dst[i] = src[row]
	}
	return dst
}

// argument is the value of an expression for the rows that passed a filter.
type argument struct {
	expr    *expr.Expr
	formula *formula

	values *vector.Vector // set only if there are rows
	ids    []uint32       // the group of each row
	whole  bool           // the filter dropped nothing

	dense          *vector.Vector
	denseIDs       []uint32
	rows, kept     []uint32
	gathered, flat vector.Vector
}

// mayBeNull reports whether any value can be NULL.
func (a *argument) mayBeNull() bool {
	v := a.values
	return len(v.Nulls) > 0 || v.Kind == vector.Dict && len(v.Values.Nulls) > 0
}

// present returns the values that are not NULL, flat, and their groups. all
// says that every row of the batch is among them.
func (a *argument) present() (v *vector.Vector, ids []uint32, all bool) {
	if a.dense == nil {
		a.dense, a.denseIDs = a.values.Flat(&a.flat), a.ids
		if nulls := a.dense.Nulls; slices.Contains(nulls, true) {
			rows, n := vector.Resize(a.rows, len(nulls)), 0
			for i, null := range nulls {
				rows[n] = uint32(i)
				n += bit(!null)
			}
			a.gathered.Gather(a.dense, rows[:n])
			a.rows, a.kept = rows, pick(a.kept, a.ids, rows[:n])
			a.dense, a.denseIDs = &a.gathered, a.kept
		}
	}
	return a.dense, a.denseIDs, a.whole && len(a.denseIDs) == len(a.ids)
}

// bit compiles to an instruction that does not branch.
func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
