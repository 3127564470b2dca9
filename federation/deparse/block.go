package deparse

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"starcast/joinexec/expr"
)

// stage is how far a block has come in SQL's order of evaluation. A node that
// belongs to an earlier stage needs a new block around it.
type stage uint8

const (
	filtered stage = iota
	grouped
	windowed
	deduplicated
	limited
)

// block is a SELECT under construction. Its select list is chosen last.
type block struct {
	stage   stage
	columns map[expr.ColumnID]fragment

	with       []string
	recursive  bool
	distinctOn []string
	from       string
	// joined says that from is a join, and needs parentheses as a right side.
	joined  bool
	where   []fragment
	groupBy string
	// totals are the aggregate calls of a grouping with no keys.
	totals []string
	having []fragment
	order  []orderItem
	limit  string
	// volatile says that where must be evaluated for the rows of from alone.
	volatile bool
	// setOperation, if set, is all that from selects from.
	setOperation string
}

type orderItem struct {
	key       fragment
	direction string
}

func newBlock(from string) *block {
	return &block{from: from, columns: map[expr.ColumnID]fragment{}}
}

// sql writes the block with the given select list.
func (b *block) sql(list []string) string {
	var s strings.Builder
	clause := func(keyword, text string) {
		if text != "" {
			s.WriteString(keyword)
			s.WriteString(text)
		}
	}
	s.WriteString(b.withClause())
	s.WriteString("SELECT")
	if b.distinctOn != nil {
		s.WriteString(" DISTINCT ON (" + strings.Join(b.distinctOn, ", ") + ")")
	}
	clause(" ", strings.Join(list, ", "))
	clause(" FROM ", b.from)
	clause(" WHERE ", connect(b.where, " AND "))
	// GROUP BY () keeps PostgreSQL from aggregating in parallel, and a call says as much.
	if !slices.ContainsFunc(list, func(item string) bool { return slices.Contains(b.totals, item) }) {
		clause(" GROUP BY ", b.groupBy)
	}
	clause(" HAVING ", connect(b.having, " AND "))
	clause(" ORDER BY ", orderList(b.order))
	s.WriteString(b.limit)
	return s.String()
}

func (b *block) withClause() string {
	switch {
	case b.with == nil:
		return ""
	case b.recursive:
		return "WITH RECURSIVE " + strings.Join(b.with, ", ") + " "
	}
	return "WITH " + strings.Join(b.with, ", ") + " "
}

func orderList(order []orderItem) string {
	items := make([]string, len(order))
	for i, item := range order {
		items[i] = item.key.asKey() + item.direction
	}
	return strings.Join(items, ", ")
}

// simple reports whether b is no more than FROM and WHERE.
func (b *block) simple() bool { return b.stage == filtered && b.order == nil && b.with == nil }

// computes reports whether a needed column of b is more than a column of its
// FROM items, and so would not turn NULL on the inner side of an outer join.
func (w *writer) computes(b *block) bool {
	for id, f := range b.columns {
		if w.needed[id] > 0 && !f.stored {
			return true
		}
	}
	return false
}

// wrap returns a block that selects from b, with b's needed columns and order.
func (w *writer) wrap(b *block) *block {
	alias := w.alias("s")
	outer := newBlock("")
	var list []string
	taken := map[string]bool{}
	export := func(f fragment, name string) fragment {
		for n := len(list) + 1; name == "" || taken[name]; n++ {
			name = "c" + strconv.Itoa(n)
		}
		taken[name] = true
		if name = Name(name); f.sql == name || f.stored && strings.HasSuffix(f.sql, "."+name) {
			list = append(list, f.sql)
		} else {
			list = append(list, f.sql+" AS "+name)
		}
		return stored(alias, name)
	}
	exported := map[string]fragment{}
	for _, id := range slices.Sorted(maps.Keys(b.columns)) {
		if f := b.columns[id]; w.needed[id] > 0 {
			outer.columns[id] = export(f, w.columnName(id))
			exported[f.sql] = outer.columns[id]
		}
	}
	for _, item := range b.order {
		key, ok := exported[item.key.sql]
		if !ok {
			key = export(item.key, "")
		}
		outer.order = append(outer.order, orderItem{key, item.direction})
	}
	if list == nil && b.distinctOn != nil {
		list = []string{"NULL"}
	}
	outer.from = "(" + b.sql(list) + ") " + alias
	return outer
}

// unordered is wrap for a reader whose own rows have no order.
func (w *writer) unordered(b *block) *block {
	b = w.wrap(b)
	b.order = nil
	return b
}

// maxName leaves room for a number within PostgreSQL's 63 bytes for a name.
const maxName = 50

func (w *writer) columnName(id expr.ColumnID) string {
	if id < 0 || int(id) >= len(w.query.ColumnNames) || len(w.query.ColumnNames[id]) > maxName {
		return ""
	}
	return w.query.ColumnNames[id]
}

// alias returns a name like the given one that the statement does not yet use.
func (w *writer) alias(name string) string {
	if name == "" || len(name) > maxName {
		name = "t"
	}
	unique := name
	for w.aliases[unique] > 0 {
		w.aliases[name]++
		unique = name + "_" + strconv.Itoa(w.aliases[name])
	}
	w.aliases[unique] = 1
	return Name(unique)
}

// lookup spells a column of b.
func (w *writer) lookup(b *block, id expr.ColumnID) fragment {
	return w.in(b, expr.Ref(expr.Column{ID: id}))
}

// in writes an expression over the columns of b.
func (w *writer) in(b *block, e *expr.Expr) fragment {
	defer w.enter(b)()
	return w.expr(e)
}

func (w *writer) allIn(b *block, list []*expr.Expr) []fragment {
	defer w.enter(b)()
	return w.exprs(list)
}

// enter makes the columns of b visible, until leave is called.
func (w *writer) enter(b *block) (leave func()) {
	w.scopes = append(w.scopes, b)
	return func() { w.scopes = w.scopes[:len(w.scopes)-1] }
}
