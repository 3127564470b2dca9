package planner

import (
	"slices"

	"starcast/federation/logical"
	"starcast/internal/codec"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// A range counts as a lookup up to so many rows, and so large a share of the table.
const lookupRows, lookupShare = 10_000, 0.01

// isLookup reports whether the filters pick a few values of an indexed column:
// by name, or as a short range of whole numbers.
func isLookup(scan *logical.Scan, filters []*expr.Expr) bool {
	lows, highs := map[int]float64{}, map[int]float64{}
	for _, c := range filters {
		if c.Op != expr.OpOperator && c.Op != expr.OpAny || len(c.Args) < 2 || expr.Reads(c).Len() != 1 {
			continue
		}
		for side, arg := range c.Args[:2] {
			attr, indexed := indexedAttr(scan, arg)
			bound, whole := wholeNumber(c.Args[1-side])
			switch {
			case !indexed:
			case c.Name == "=":
				return true
			case !whole || c.Op != expr.OpOperator || !arg.Type.IsInteger():
			case c.Name == ">" || c.Name == ">=":
				[]map[int]float64{lows, highs}[side][attr] = bound
			case c.Name == "<" || c.Name == "<=":
				[]map[int]float64{highs, lows}[side][attr] = bound
			}
		}
	}
	for attr, low := range lows {
		high, closed := highs[attr]
		distinct := scan.Table.Columns[attr].Distinct
		if closed && distinct > 0 && (high-low+1)*scan.Table.Rows/distinct <= min(lookupRows, scan.Table.Rows*lookupShare) {
			return true
		}
	}
	return false
}

func wholeNumber(e *expr.Expr) (n float64, ok bool) {
	v := vector.New(e.Type)
	if e.Op != expr.OpConst || e.Null || !e.Type.IsInteger() || codec.Append(v, e.Type, e.Value) != nil {
		return 0, false
	}
	return float64(v.Ints[0]), true
}

// indexedAttr returns the table's column that e is, if an index starts with it.
func indexedAttr(scan *logical.Scan, e *expr.Expr) (attr int, ok bool) {
	column := logical.Bare(e)
	if column == nil {
		return 0, false
	}
	i := slices.IndexFunc(scan.Output, func(c expr.Column) bool { return c.ID == column.Column })
	if i < 0 {
		return 0, false
	}
	return scan.Attrs[i], scan.Table.Columns[scan.Attrs[i]].Indexed
}
