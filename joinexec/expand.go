package joinexec

import (
	"slices"

	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

func (c *program) expand(step int, copies [][]expr.Assignment) {
	formulas := make([][]formula, len(copies))
	for i, assigns := range copies {
		for _, a := range assigns {
			formulas[i] = append(formulas[i], c.formula(a.Expr))
		}
	}
	layer := c.newLayer()
	var targets []int
	for _, a := range copies[0] {
		targets = append(targets, c.addSlot(a.ID, layer, nil))
	}
	c.stages = append(c.stages, stage{step: step, make: func(w *worker, next operator) (operator, error) {
		var evaluators []func(*frame) (*vector.Vector, error)
		for _, f := range slices.Concat(formulas...) {
			evaluate, err := f.evaluator(w)
			if err != nil {
				return nil, err
			}
			evaluators = append(evaluators, evaluate)
		}
		repeated, dictionaries, nulls := w.newFrame(), make([]*vector.Vector, len(targets)), new(vector.Vector)
		return func(rows *frame) error {
			rows.settle()
			all := rows.pending().Positions(nil, 0)
			for n, assigns := range copies {
				repeated.pick(rows, all)
				for i, a := range assigns {
					if a.Expr.Null && dictionaries[i] != nil {
						repeated.define(targets[i], nullsLike(nulls, dictionaries[i], rows.n))
						continue
					}
					v, err := evaluators[n*len(targets)+i](rows)
					if err != nil {
						return err
					}
					dictionaries[i] = v.Values
					repeated.define(targets[i], v)
				}
				if err := next(repeated); err != nil {
					return err
				}
			}
			return nil
		}, nil
	}})
}

// nullsLike sets dst to n NULLs that have a dictionary. Mixed with other rows of
// that dictionary, they leave them coded.
func nullsLike(dst, values *vector.Vector, n int) *vector.Vector {
	dst.Kind, dst.Values, dst.Codes, dst.Nulls = vector.Dict, values, vector.Resize(dst.Codes, n), vector.Resize(dst.Nulls, n)
	for i := range n {
		dst.Codes[i], dst.Nulls[i] = 0, true
	}
	return dst
}
