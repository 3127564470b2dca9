package joinexec

import (
	"slices"

	"starcast/internal/memory"
	"starcast/joinexec/expr"
)

// withoutDependents returns g with fewer keys, where one column of a build side
// tells its rows apart. Its other columns then only ride along, as a customer's
// name and address do beside her number.
func (c *program) withoutDependents(g Group, account *memory.Account) Group {
	for _, j := range c.joins {
		columnOf := func(key expr.Assignment) *side {
			if key.Expr.Op != expr.OpColumn {
				return nil
			}
			if s := c.slots[c.slotOf[key.Expr.Column]]; s.layer == j.layer {
				return c.built[s.column]
			}
			return nil
		}
		own := slices.DeleteFunc(slices.Clone(g.Keys), func(key expr.Assignment) bool { return columnOf(key) == nil })
		if len(own) < 2 {
			continue
		}
		leader := slices.IndexFunc(own, func(key expr.Assignment) bool { return j.isUniqueKey(key.Expr.Column) })
		if leader < 0 {
			leader = slices.IndexFunc(own, func(key expr.Assignment) bool { return columnOf(key).isDistinct(account) })
		}
		if leader < 0 {
			continue
		}
		g.Keys = slices.DeleteFunc(slices.Clone(g.Keys), func(key expr.Assignment) bool { return columnOf(key) != nil && key.ID != own[leader].ID })
		for _, key := range slices.Delete(own, leader, leader+1) {
			g.Aggregates = append(slices.Clip(g.Aggregates), expr.Aggregate{Output: key.Column(), Func: expr.AnyValue, Args: []*expr.Expr{key.Expr}})
		}
	}
	return g
}

// isUniqueKey reports whether a column is the join's one key, and never repeats
// among the rows that can be joined.
func (j *join) isUniqueKey(id expr.ColumnID) bool {
	return j.table.starts == nil && len(j.Keys) == 1 && !j.Keys[0].NullSafe && j.Keys[0].Build.Op == expr.OpColumn && j.Keys[0].Build.Column == id
}
