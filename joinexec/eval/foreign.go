package eval

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"

	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// cut splits an expression that has no kernel into the part to ship to the
// companion and the inputs to compute here, which it reads as columns 1, 2 and
// so on. Native arguments stay here: a function of some columns has no more
// distinct values than they do.
func (env *Env) cut(e *expr.Expr) (shipped *expr.Expr, inputs []*expr.Expr) {
	var ship func(parent *expr.Expr, lazy bool) *expr.Expr
	ship = func(parent *expr.Expr, lazy bool) *expr.Expr {
		// Below these an argument may go unevaluated, and must not raise errors.
		lazy = lazy || slices.Contains([]expr.Op{expr.OpOpaque, expr.OpCase, expr.OpCoalesce, expr.OpAnd, expr.OpOr}, parent.Op)
		return parent.MapArgs(func(arg *expr.Expr) *expr.Expr {
			if arg.Op != expr.OpIntrinsic &&
				(arg.Op == expr.OpConst || stuck(arg) || env.native(arg) == nil || lazy && CanFail(arg)) {
				return ship(arg, lazy)
			}
			at := slices.IndexFunc(inputs, arg.Equal)
			if at < 0 {
				at, inputs = len(inputs), append(inputs, arg)
			}
			return expr.Ref(expr.Column{ID: expr.ColumnID(at + 1), Type: arg.Type})
		})
	}
	shipped = ship(e, false)
	return shipped, inputs
}

// foreign is a subtree that the companion computes.
type foreign struct {
	inputs []node
	remote *remote
	in     []operand
	rows   []uint32
}

func (n *foreign) eval(f frame) (*vector.Vector, error) {
	n.in = n.in[:0]
	for _, input := range n.inputs {
		v, err := input.eval(f)
		if err != nil {
			return nil, err
		}
		n.in = append(n.in, operand{v, maskFor(v.Len(), f.n)})
	}
	n.rows = sequence(n.rows, f.n)
	return n.remote.ask(f.ctx, n.in, n.rows)
}

const (
	// maxMemoBytes bounds what is remembered for one expression.
	maxMemoBytes = 32 << 20
	// memoEntryBytes is about what an entry costs beyond its key and value.
	memoEntryBytes = 80
)

// memo holds the companion's answers for one expression, by encoded inputs.
// Answers are in binary format, with nil for NULL.
type memo struct {
	expr     *expr.Expr
	settings sqltype.Settings

	mu      sync.RWMutex
	answers map[string][]byte
	bytes   int64
}

// memoSet lets a statement's workers share what each has asked.
type memoSet struct{ all []*memo }

// memoSetMu guards every Env's memos. It is not a field so that Env stays a
// plain value, and it is held only while compiling.
var memoSetMu sync.Mutex

func (env *Env) memoFor(e *expr.Expr) *memo {
	memoSetMu.Lock()
	defer memoSetMu.Unlock()
	if env.memos == nil {
		env.memos = &memoSet{}
	}
	for _, m := range env.memos.all {
		if m.settings == env.Settings && m.expr.Equal(e) {
			return m
		}
	}
	m := &memo{expr: e, settings: env.Settings, answers: map[string][]byte{}}
	env.memos.all = append(env.memos.all, m)
	return m
}

// remember keeps answers as far as memory allows. A full memo starts afresh.
func (m *memo) remember(env *Env, places map[string]int, answers [][]byte) {
	var size int64
	for key, place := range places {
		size += int64(len(key) + len(answers[place]) + memoEntryBytes)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bytes+size > maxMemoBytes {
		env.release(m.bytes)
		m.answers, m.bytes = map[string][]byte{}, 0
	}
	if size <= maxMemoBytes && env.reserve(size) {
		m.bytes += size
		for key, place := range places {
			m.answers[key] = answers[place]
		}
	}
}

// remote is one worker's way to ask the companion for an expression.
type remote struct {
	env     *Env
	memo    *memo
	columns []expr.Column

	key     []byte
	answers [][]byte
	out     vector.Vector
}

func (env *Env) newRemote(e *expr.Expr) *remote {
	return &remote{env: env, memo: env.memoFor(e), columns: e.Columns()}
}

// ask returns the expression's value for the given rows of the inputs, which
// may have any form. The result is valid until the next call.
func (r *remote) ask(ctx context.Context, inputs []operand, rows []uint32) (*vector.Vector, error) {
	type wait struct{ answer, place int }
	var (
		places  = map[string]int{} // of each new input in missing
		missing []uint32
		waiting []wait
	)
	r.answers = vector.Resize(r.answers, len(rows))
	r.memo.mu.RLock()
	for i, row := range rows {
		r.encode(inputs, int(row))
		var known bool
		if r.answers[i], known = r.memo.answers[string(r.key)]; known {
			continue
		}
		place, asked := places[string(r.key)]
		if !asked {
			place, missing = len(missing), append(missing, row)
			places[string(r.key)] = place
		}
		waiting = append(waiting, wait{i, place})
	}
	r.memo.mu.RUnlock()

	if len(missing) > 0 {
		fresh, err := r.fetch(ctx, inputs, missing)
		if err != nil {
			return nil, err
		}
		for _, w := range waiting {
			r.answers[w.answer] = fresh[w.place]
		}
		r.memo.remember(r.env, places, fresh)
	}
	result := r.memo.expr.Type
	r.out.Reset(vector.KindOf(result))
	r.out.Numeric = class(result) == 'n'
	for _, answer := range r.answers {
		if answer == nil {
			r.out.AppendNull()
		} else if len(r.out.Data)+len(answer) > maxBytes {
			return nil, tooLarge()
		} else if err := codec.Append(&r.out, result, answer); err != nil {
			return nil, err
		}
	}
	return &r.out, nil
}

// encode sets r.key to a row of the inputs, each value followed by its length
// plus one, and NULL as a length of zero.
func (r *remote) encode(inputs []operand, row int) {
	r.key = r.key[:0]
	for i, in := range inputs {
		size := 0
		if start := len(r.key); !in.IsNull(row & in.mask) {
			r.key = codec.Binary(r.key, in.Vector, r.columns[i].Type, row&in.mask)
			size = len(r.key) - start + 1
		}
		r.key = binary.LittleEndian.AppendUint32(r.key, uint32(size))
	}
}

func (r *remote) fetch(ctx context.Context, inputs []operand, rows []uint32) ([][]byte, error) {
	if r.env.Companion == nil {
		return nil, sqlerr.New(sqlerr.InternalError, "expression needs a companion, and there is none")
	}
	args := &vector.Batch{Rows: len(rows)}
	for _, in := range inputs {
		v := new(vector.Vector)
		if in.mask == 0 {
			v.Repeat(in.Vector, 0, len(rows))
		} else {
			v.Gather(in.Vector, rows)
		}
		args.Columns = append(args.Columns, v)
	}
	v, err := r.env.Companion.Evaluate(ctx, r.env.Settings, r.memo.expr, args)
	if err != nil {
		return nil, err
	}
	if v.Len() != len(rows) {
		return nil, sqlerr.New(sqlerr.InternalError, "companion returned %d values for %d rows", v.Len(), len(rows))
	}
	answers := make([][]byte, len(rows))
	for i := range answers {
		if !v.IsNull(i) {
			answers[i] = codec.Binary([]byte{}, v, r.memo.expr.Type, i)
		}
	}
	return answers, nil
}
