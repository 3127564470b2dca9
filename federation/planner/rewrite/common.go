package rewrite

import (
	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// shareCommonTables removes the With nodes that would tie a whole query to the
// companion. An independent table is marked Shared, to be computed once. A
// recursive one with a single reader moves there instead, since it may be
// endless but for a LIMIT.
func (r *rewriter) shareCommonTables(n logical.Node) logical.Node {
	with, ok := n.(*logical.With)
	if ok && !scansOnly(with) && logical.AllTravel(with.Table.Output) &&
		r.q.Independent(&logical.With{Table: with.Table, Input: &logical.Values{}}) {
		r.share(with)
		return r.shareCommonTables(with.Input)
	}
	for _, below := range r.q.Below(n) {
		*below = r.shareCommonTables(*below)
	}
	return n
}

// scansOnly reports whether with does no more than read its table.
func scansOnly(with *logical.With) bool {
	scan, ok := with.Input.(*logical.CommonScan)
	return ok && scan.Table == with.Table
}

func (r *rewriter) share(with *logical.With) {
	table := with.Table
	reads := func(n logical.Node) bool {
		scan, ok := n.(*logical.CommonScan)
		return ok && scan.Table == table
	}
	readers := 0
	r.q.Walk(with.Input, func(n logical.Node) {
		if reads(n) {
			readers++
		}
	})
	switch {
	case table.Recursive && readers == 1:
		with.Input = r.q.Transform(with.Input, func(n logical.Node) logical.Node {
			if reads(n) {
				return &logical.With{Table: table, Input: n}
			}
			return n
		})
	case table.Recursive:
		r.shareRecursive(with)
	default:
		table.Shared = true
	}
}

// shareRecursive points the readers of a recursive table at a shared table that
// holds its final rows.
func (r *rewriter) shareRecursive(with *logical.With) {
	var output []expr.Column
	for _, c := range with.Table.Output {
		output = append(output, r.q.NewColumn(r.q.ColumnNames[c.ID], c.Type))
	}
	root := &logical.With{Table: with.Table, Input: &logical.CommonScan{Table: with.Table, Output: output}}
	shared := &logical.CommonTable{Name: with.Table.Name, Root: root, Output: output, Shared: true}
	r.q.Walk(with.Input, func(n logical.Node) {
		if scan, ok := n.(*logical.CommonScan); ok && scan.Table == with.Table {
			scan.Table = shared
		}
	})
}
