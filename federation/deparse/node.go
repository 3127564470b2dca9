package deparse

import (
	"slices"
	"strings"

	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// maxInlined bounds the text of a column that is copied to each of its readers,
// so that a chain of projections cannot grow exponentially.
const maxInlined = 2000

// build returns a block that has the given columns of root.
func (w *writer) build(root logical.Node, output []expr.Column) *block {
	defer w.need(columnIDs(output))()
	b := w.node(root)
	if len(output) == 0 && b.distinctOn != nil {
		return w.wrap(b) // DISTINCT ON needs a select list
	}
	return b
}

// selectFrom writes a whole SELECT of values computed from root's rows.
func (w *writer) selectFrom(root logical.Node, values ...*expr.Expr) string {
	top := &logical.Project{Input: root}
	for _, value := range values {
		top.Assigns = append(top.Assigns, expr.Assignment{ID: w.newID(), Expr: value})
	}
	b := w.build(top, top.Columns())
	list := make([]string, len(values))
	for i, a := range top.Assigns {
		list[i] = b.columns[a.ID].sql
	}
	return b.sql(list)
}

func (w *writer) node(n logical.Node) *block {
	if p, ok := n.(*logical.Project); ok {
		return w.project(p)
	}
	defer w.need(w.nodeReads(n))()
	switch n := n.(type) {
	case *logical.Scan:
		return w.scan(n)
	case *logical.Local:
		return w.local(n)
	case *logical.Values:
		return w.values(n)
	case *logical.Function:
		return w.derived(w.expr(n.Call).sql, "f", n.Output)
	case *logical.CommonScan:
		return w.commonScan(n)
	case *logical.SetOp:
		return w.setOp(n)
	case *logical.With:
		return w.with(n)
	case *logical.Join:
		return w.join(n)
	case *logical.Hint:
		return w.node(n.Input)
	case *logical.Filter:
		return w.filter(n)
	case *logical.Aggregate:
		return w.aggregate(n)
	case *logical.Window:
		return w.window(n)
	case *logical.Sort:
		return w.sort(n)
	case *logical.DistinctOn:
		return w.distinctOn(n)
	case *logical.Limit:
		return w.limit(n)
	}
	w.fail("unknown node %T", n)
	return newBlock("")
}

// input returns the block of n's input, at no later stage than the given one.
func (w *writer) input(n logical.Node, latest stage) *block {
	b := w.node(*n.Inputs()[0])
	// An aggregate or a window function means something else inside a subquery.
	if b.stage > latest || b.stage > filtered && anyExpr(n, nests) {
		return w.wrap(b)
	}
	return b
}

func anyExpr(n logical.Node, test func(*expr.Expr) bool) bool {
	return slices.ContainsFunc(n.Exprs(), func(e **expr.Expr) bool { return (*e).Contains(test) })
}

func isVolatile(e *expr.Expr) bool { return e.Reach == expr.Volatile }

func isSet(e *expr.Expr) bool { return e.Set }

func (w *writer) filter(n *logical.Filter) *block {
	if anyExpr(n, isVolatile) {
		b := w.input(n, filtered)
		b.where, b.volatile = append(b.where, w.allIn(b, n.Conditions)...), true
		return b
	}
	b := w.input(n, grouped)
	if b.stage == grouped {
		b.having = append(b.having, w.allIn(b, n.Conditions)...)
	} else {
		b.where = append(b.where, w.allIn(b, n.Conditions)...)
	}
	return b
}

func (w *writer) project(n *logical.Project) *block {
	kept := &logical.Project{Input: n.Input}
	latest := limited
	for _, a := range n.Assigns {
		// A set-returning call makes rows even if nothing reads it.
		if w.needed[a.ID] > 0 || a.Expr.Contains(isSet) {
			kept.Assigns = append(kept.Assigns, a)
			if a.Expr.Op != expr.OpColumn && a.Expr.Op != expr.OpConst {
				latest = windowed
			}
		}
	}
	release := w.need(w.nodeReads(kept))
	b := w.input(kept, latest)
	release()
	return w.assign(b, kept, false)
}

// assign replaces the columns of b. It wraps b if fence is set, or if a column's
// text cannot be repeated for each reader.
func (w *writer) assign(b *block, n *logical.Project, fence bool) *block {
	columns := make(map[expr.ColumnID]fragment, len(n.Assigns))
	for _, a := range n.Assigns {
		columns[a.ID] = w.in(b, a.Expr)
		fence = fence || len(columns[a.ID].sql) > maxInlined
	}
	b.columns = columns
	if fence || anyExpr(n, func(e *expr.Expr) bool { return isSet(e) || isVolatile(e) || nests(e) }) {
		defer w.need(columnIDs(n.Columns()))()
		return w.wrap(b)
	}
	return b
}

func (w *writer) sort(n *logical.Sort) *block {
	b := w.input(n, windowed)
	defer w.enter(b)()
	b.order = w.sortKeys(n.Keys)
	return b
}

func (w *writer) sortKeys(keys []expr.SortKey) (order []orderItem) {
	for _, key := range keys {
		item := orderItem{key: w.expr(key.Expr)}
		if key.Descending {
			item.direction = " DESC"
		}
		if key.Using != "" {
			item.direction = " USING OPERATOR(pg_catalog." + key.Using + ")"
		}
		switch {
		case key.NullsFirst && !key.Descending:
			item.direction += " NULLS FIRST"
		case !key.NullsFirst && (key.Descending || key.Using != ""):
			item.direction += " NULLS LAST"
		}
		order = append(order, item)
	}
	return order
}

func (w *writer) distinctOn(n *logical.DistinctOn) *block {
	b := w.input(n, windowed)
	keys := w.allIn(b, n.Keys)
	for _, key := range keys {
		b.distinctOn = append(b.distinctOn, key.asKey())
	}
	// SQL wants the order to start with the keys.
	isKey := func(item orderItem) bool { return slices.Contains(b.distinctOn, item.key.asKey()) }
	if rest := slices.IndexFunc(b.order, func(item orderItem) bool { return !isKey(item) }); rest >= 0 {
		order := slices.Clone(b.order[:rest])
		for _, key := range keys {
			if !slices.ContainsFunc(order, func(item orderItem) bool { return item.key.asKey() == key.asKey() }) {
				order = append(order, orderItem{key: key})
			}
		}
		b.order = slices.Concat(order, slices.DeleteFunc(b.order[rest:], isKey))
	}
	b.stage = deduplicated
	return b
}

func (w *writer) limit(n *logical.Limit) *block {
	b := w.input(n, deduplicated)
	var s strings.Builder
	if n.Offset != nil {
		s.WriteString(" OFFSET " + w.rowCount(n.Offset))
	}
	switch {
	case n.Count == nil:
	case n.WithTies && b.order != nil:
		s.WriteString(" FETCH FIRST (" + w.rowCount(n.Count) + ") ROWS WITH TIES")
	default:
		s.WriteString(" LIMIT " + w.rowCount(n.Count))
	}
	b.limit, b.stage = s.String(), limited
	return b
}

func (w *writer) rowCount(e *expr.Expr) string {
	if n, ok := e.Integer(); ok && n == int64(int32(n)) {
		e = expr.Int4(int32(n))
	}
	return w.expr(e).operand()
}
