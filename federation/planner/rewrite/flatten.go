package rewrite

import (
	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// maxInlined bounds the nodes of an expression that is copied to each of its
// readers. Nested subqueries can otherwise double it at every level.
const maxInlined = 256

// flattener dissolves projections: readers of a computed column get its
// expression instead, which leaves joins and filters next to one another.
type flattener struct {
	q      *logical.Query
	values map[expr.ColumnID]*expr.Expr
}

func (r *rewriter) flatten(root logical.Node, output []expr.Column) logical.Node {
	f := &flattener{q: r.q, values: map[expr.ColumnID]*expr.Expr{}}
	return f.root(root, output)
}

// root flattens a plan whose reader needs the output columns themselves.
func (f *flattener) root(n logical.Node, output []expr.Column) logical.Node {
	n = f.node(n)
	project := &logical.Project{Input: n}
	seen := map[expr.ColumnID]bool{}
	computed := false
	for _, c := range output {
		if !seen[c.ID] {
			seen[c.ID] = true
			computed = computed || f.values[c.ID] != nil
			project.Assigns = append(project.Assigns, f.define(c))
		}
	}
	if !computed {
		return n
	}
	return project
}

// define returns the assignment that makes c a real column again.
func (f *flattener) define(c expr.Column) expr.Assignment {
	value := expr.Ref(c).Substitute(f.values)
	delete(f.values, c.ID)
	return expr.Assignment{ID: c.ID, Expr: value}
}

// nullable flattens the side of an outer join that may be filled with NULLs.
// An expression that would not turn NULL with its columns stays below the join.
func (f *flattener) nullable(n logical.Node) logical.Node {
	columns := n.Columns()
	n = f.node(n)
	own := logical.Provides(n)
	var kept []expr.Assignment
	for _, c := range columns {
		if value := f.values[c.ID]; value != nil && !nullWith(value, own) {
			kept = append(kept, f.define(c))
		}
	}
	if len(kept) == 0 {
		return n
	}
	return extend(n, kept...)
}

func (f *flattener) node(n logical.Node) logical.Node {
	switch n := n.(type) {
	case *logical.Join:
		side := f.node
		if n.Kind == logical.Full {
			side = f.nullable
		}
		n.Left = side(n.Left)
		if n.Kind == logical.Left || n.Kind == logical.Single {
			side = f.nullable
		}
		n.Right = side(n.Right)
	case *logical.SetOp:
		for i, b := range n.Branches {
			n.Branches[i].Input = f.root(b.Input, b.Columns)
		}
	case *logical.With:
		n.Table.Root = f.root(n.Table.Root, n.Table.Output)
		n.Input = f.node(n.Input)
	default:
		for _, input := range n.Inputs() {
			*input = f.node(*input)
		}
	}
	for _, e := range n.Exprs() {
		*e = (*e).Substitute(f.values)
	}
	for _, sub := range f.q.Nested(n) {
		sub.Root = f.root(sub.Root, sub.Output)
	}
	if project, ok := n.(*logical.Project); ok {
		return f.dissolve(project)
	}
	return n
}

func (f *flattener) dissolve(n *logical.Project) logical.Node {
	inline := true
	for _, a := range n.Assigns {
		delete(f.values, a.ID)
		inline = inline && movable(a.Expr) && size(a.Expr) <= maxInlined
	}
	if !inline {
		return n
	}
	for _, a := range n.Assigns {
		if a.Expr.Op != expr.OpColumn || a.Expr.Column != a.ID {
			f.values[a.ID] = a.Expr
		}
	}
	return n.Input
}

func size(e *expr.Expr) (nodes int) {
	e.Walk(func(*expr.Expr) { nodes++ })
	return nodes
}
