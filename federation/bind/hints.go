package bind

import (
	"math"
	"slices"

	"starcast/federation/bind/hint"
	"starcast/federation/bind/nodetree"
	"starcast/federation/logical"
)

// hintTarget is a FROM item that a hint may name.
type hintTarget struct {
	level *level
	node  logical.Node
	alias string
	// own is the name of the table, view or CTE, in parts.
	own []string
}

func (x *binding) offerToHints(entry nodetree.Node, node logical.Node) {
	if x.hints == nil {
		return
	}
	target := hintTarget{level: x.level, node: node, alias: aliasOf(entry)}
	oid := max(entry.OID("relid"), viewOf(entry))
	if table := x.shadows.Table(oid); table != nil {
		target.own = []string{table.Source.Name, table.Name}
	} else if oid != 0 {
		relation := x.relation(oid)
		target.own = []string{relation.Schema, relation.Name}
	} else if name := entry.Name("ctename"); name != "" {
		target.own = []string{name}
	}
	x.targets = append(x.targets, target)
}

// distance ranks a target for a hint of the given level, or is MaxInt if the
// hint cannot mean it. An alias is nearer than a table's own name.
func (t hintTarget) distance(h *hint.Hint, scope *level) int {
	levels := t.level.depth - scope.depth
	switch {
	case levels < 0 || t.level.up(levels) != scope:
	case h.Names(t.alias):
		return 2 * levels
	case h.Names(t.own...):
		return 2*levels + 1
	}
	return math.MaxInt
}

// applyHints puts a Hint node above each FROM item that a hint names.
func (x *binding) applyHints() {
	if x.hints == nil {
		return
	}
	chosen, used := map[logical.Node][]*hint.Hint{}, map[*hint.Hint]bool{}
	choose := func(h *hint.Hint, scope *level, within int) {
		for _, t := range x.targets {
			if t.distance(h, scope) <= within {
				used[h] = true
				if !slices.ContainsFunc(chosen[t.node], func(other *hint.Hint) bool { return other.Strategy == h.Strategy }) {
					chosen[t.node] = append(chosen[t.node], h)
				}
			}
		}
	}
	for _, h := range x.hints.Leading {
		choose(h, x.hinted[0], math.MaxInt-1)
	}
	for _, l := range x.hinted {
		if sel := x.hints.At(anchor(l.query)); sel != nil {
			for _, h := range sel.Hints {
				nearest := math.MaxInt - 1
				for _, t := range x.targets {
					nearest = min(nearest, t.distance(h, l))
				}
				choose(h, l, nearest)
			}
		}
	}
	for _, h := range x.hints.All {
		if !used[h] {
			x.hints.Notice("hint %s ignored: its query has no such table, alias, subquery or CTE", h.Text)
		}
	}
	x.query.Notices = x.hints.Notices
	insertHints(&x.query.Root, chosen)
	for _, s := range x.query.Subqueries {
		insertHints(&s.Root, chosen)
	}
}

func insertHints(place *logical.Node, chosen map[logical.Node][]*hint.Hint) {
	for _, input := range (*place).Inputs() {
		insertHints(input, chosen)
	}
	for _, h := range chosen[*place] {
		*place = &logical.Hint{Input: *place, Strategy: h.Strategy, Text: h.Text}
	}
}

// anchor returns the offset of some token that belongs to a query itself and not
// to one inside it, or -1 if there is none, as in the definition of a view.
func anchor(query nodetree.Node) int {
	if query.Field("setOperations").Exists() {
		return -1
	}
	for _, clause := range []string{"targetList", "jointree", "rtable"} {
		if offset := firstLocation(query.Field(clause)); offset >= 0 {
			return offset
		}
	}
	return -1
}

func firstLocation(n nodetree.Node) int {
	for child := range n.Children() {
		if child.FieldName() == "location" && child.Number() >= 0 {
			return child.Number()
		}
		if child.Tag() != "QUERY" {
			if offset := firstLocation(child); offset >= 0 {
				return offset
			}
		}
	}
	return -1
}
