package joinexec

import (
	"math"
	"slices"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
	"starcast/joinexec/hashkey"
	"starcast/joinexec/spill"
)

// CanLead reports whether Leaders can order rows by a type.
func CanLead(t sqltype.Type) bool { return eval.NewSharedKey(t, t).Kind() == vector.Ints }

// leaderBoard is one worker's record of the best values in each group so far.
type leaderBoard struct {
	*Leaders
	// evaluators compute the group's keys, and last the value.
	evaluators []func(*frame) (*vector.Vector, error)
	columns    []*vector.Vector
	order      *eval.Key
	groups     *hashkey.Table // nil once memory has run short
	ids        []uint32
	// best has Count values for each group, ascending.
	best []int64
}

func (c *program) leaders(step int, l *Leaders) {
	keys := slices.Clip(l.Group)
	if len(keys) == 0 {
		keys = []*expr.Expr{expr.Bool(true)}
	}
	var formulas []formula
	var types []sqltype.Type
	for _, e := range append(keys, l.Order.Expr) {
		formulas, types = append(formulas, c.formula(e)), append(types, e.Type)
	}
	c.stages = append(c.stages, stage{step: step, make: func(w *worker, next operator) (operator, error) {
		b := &leaderBoard{
			Leaders: l, columns: make([]*vector.Vector, len(formulas)),
			order: eval.NewSharedKey(l.Order.Expr.Type, l.Order.Expr.Type), groups: hashkey.New(types[:len(keys)], w.env.Memory),
		}
		for _, f := range formulas {
			evaluate, err := f.evaluator(w)
			if err != nil {
				return nil, err
			}
			b.evaluators = append(b.evaluators, evaluate)
		}
		return func(rows *frame) error {
			if err := b.thin(rows); err != nil || rows.left() == 0 {
				return err
			}
			return next(rows)
		}, nil
	}})
	c.floor = len(c.stages)
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// thin clears the bits of the rows that come after their group's best.
func (b *leaderBoard) thin(f *frame) (err error) {
	if b.groups == nil {
		return nil
	}
	for i, evaluate := range b.evaluators {
		if b.columns[i], err = evaluate(f); err != nil {
			return err
		}
	}
	last, account := len(b.columns)-1, f.env.Memory
	b.ids, err = b.groups.Insert(b.columns[:last], b.ids)
	more := b.groups.Len()*b.Count - len(b.best)
	if err != nil || spill.Crowded(account, b.groups.Size()+16*int64(len(b.best)+more)) || account.Grow(16*int64(more)) != nil {
		b.groups.Close()
		account.Shrink(16 * int64(len(b.best)))
		b.groups, b.best = nil, nil
		return nil
	}
	b.best = append(b.best, slices.Repeat([]int64{math.MaxInt64}, more)...)
	// Complementing reverses the order. A NULL that ties with a value only passes in vain.
	values, flip, null := b.order.Canonical(b.columns[last]), -int64(bit(b.Order.Descending)), math.MaxInt64^-int64(bit(b.Order.NullsFirst))
	mask := f.pending()
	for i, id := range b.ids {
		value, best := values.Ints[i]^flip, b.best[int(id)*b.Count:][:b.Count]
		if values.IsNull(i) {
			value = null
		}
		if worst := best[len(best)-1]; value > worst {
			mask.Clear(uint32(i))
		} else if value < worst {
			at, _ := slices.BinarySearch(best, value)
			copy(best[at+1:], best[at:])
			best[at] = value
		}
	}
	return nil
}
