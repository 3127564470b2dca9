package logical

import (
	"slices"

	"starcast/joinexec/expr"
)

// Columns of each node.

func (n *Scan) Columns() []expr.Column       { return n.Output }
func (n *Local) Columns() []expr.Column      { return n.Output }
func (n *Values) Columns() []expr.Column     { return n.Output }
func (n *Function) Columns() []expr.Column   { return n.Output }
func (n *SetOp) Columns() []expr.Column      { return n.Output }
func (n *CommonScan) Columns() []expr.Column { return n.Output }
func (n *Filter) Columns() []expr.Column     { return n.Input.Columns() }
func (n *Sort) Columns() []expr.Column       { return n.Input.Columns() }
func (n *DistinctOn) Columns() []expr.Column { return n.Input.Columns() }
func (n *Limit) Columns() []expr.Column      { return n.Input.Columns() }
func (n *With) Columns() []expr.Column       { return n.Input.Columns() }
func (n *Hint) Columns() []expr.Column       { return n.Input.Columns() }
func (n *Project) Columns() []expr.Column    { return assigned(n.Assigns) }

func (n *Join) Columns() []expr.Column {
	switch n.Kind {
	case Semi, Anti:
		return n.Left.Columns()
	case Mark:
		return append(slices.Clip(n.Left.Columns()), n.Marker)
	}
	return slices.Concat(n.Left.Columns(), n.Right.Columns())
}

func (n *Aggregate) Columns() []expr.Column {
	columns := assigned(n.Keys)
	for _, call := range n.Calls {
		columns = append(columns, call.Output)
	}
	for _, grouping := range n.Groupings {
		columns = append(columns, grouping.Output)
	}
	return columns
}

func (n *Window) Columns() []expr.Column {
	columns := slices.Clip(n.Input.Columns())
	for _, call := range n.Calls {
		columns = append(columns, call.Output)
	}
	return columns
}

func assigned(assigns []expr.Assignment) []expr.Column {
	columns := make([]expr.Column, len(assigns))
	for i, a := range assigns {
		columns[i] = a.Column()
	}
	return columns
}

// Inputs of each node.

func (*Scan) Inputs() []*Node         { return nil }
func (*Local) Inputs() []*Node        { return nil }
func (*Values) Inputs() []*Node       { return nil }
func (*Function) Inputs() []*Node     { return nil }
func (*CommonScan) Inputs() []*Node   { return nil }
func (n *Filter) Inputs() []*Node     { return []*Node{&n.Input} }
func (n *Project) Inputs() []*Node    { return []*Node{&n.Input} }
func (n *Aggregate) Inputs() []*Node  { return []*Node{&n.Input} }
func (n *Window) Inputs() []*Node     { return []*Node{&n.Input} }
func (n *Sort) Inputs() []*Node       { return []*Node{&n.Input} }
func (n *DistinctOn) Inputs() []*Node { return []*Node{&n.Input} }
func (n *Limit) Inputs() []*Node      { return []*Node{&n.Input} }
func (n *Hint) Inputs() []*Node       { return []*Node{&n.Input} }
func (n *Join) Inputs() []*Node       { return []*Node{&n.Left, &n.Right} }
func (n *With) Inputs() []*Node       { return []*Node{&n.Table.Root, &n.Input} }

func (n *SetOp) Inputs() []*Node {
	inputs := make([]*Node, len(n.Branches))
	for i := range n.Branches {
		inputs[i] = &n.Branches[i].Input
	}
	return inputs
}

// Expressions of each node.

func (*Scan) Exprs() []**expr.Expr         { return nil }
func (*Local) Exprs() []**expr.Expr        { return nil }
func (*SetOp) Exprs() []**expr.Expr        { return nil }
func (*With) Exprs() []**expr.Expr         { return nil }
func (*CommonScan) Exprs() []**expr.Expr   { return nil }
func (*Hint) Exprs() []**expr.Expr         { return nil }
func (n *Function) Exprs() []**expr.Expr   { return places{}.optional(&n.Call) }
func (n *Filter) Exprs() []**expr.Expr     { return places{}.list(n.Conditions) }
func (n *Project) Exprs() []**expr.Expr    { return places{}.assigns(n.Assigns) }
func (n *Join) Exprs() []**expr.Expr       { return places{}.list(n.On) }
func (n *Sort) Exprs() []**expr.Expr       { return places{}.keys(n.Keys) }
func (n *DistinctOn) Exprs() []**expr.Expr { return places{}.list(n.Keys) }
func (n *Limit) Exprs() []**expr.Expr      { return places{}.optional(&n.Count).optional(&n.Offset) }

func (n *Values) Exprs() []**expr.Expr {
	var p places
	for _, row := range n.Rows {
		p = p.list(row)
	}
	return p
}

func (n *Aggregate) Exprs() []**expr.Expr {
	p := places{}.assigns(n.Keys)
	for i := range n.Calls {
		call := &n.Calls[i]
		p = p.list(call.Args).optional(&call.Filter).keys(call.OrderBy)
	}
	return p
}

func (n *Window) Exprs() []**expr.Expr {
	var p places
	for i := range n.Calls {
		call := &n.Calls[i]
		p = p.list(call.Args).optional(&call.Filter).list(call.PartitionBy).keys(call.OrderBy).optional(&call.Frame)
	}
	return p
}

// places collects the addresses of a node's expressions.
type places []**expr.Expr

func (p places) optional(e **expr.Expr) places {
	if *e == nil {
		return p
	}
	return append(p, e)
}

func (p places) list(list []*expr.Expr) places {
	for i := range list {
		p = append(p, &list[i])
	}
	return p
}

func (p places) assigns(list []expr.Assignment) places {
	for i := range list {
		p = append(p, &list[i].Expr)
	}
	return p
}

func (p places) keys(list []expr.SortKey) places {
	for i := range list {
		p = append(p, &list[i].Expr)
	}
	return p
}
