// Package explain describes a plan, and how it ran, in the manner of
// PostgreSQL's EXPLAIN.
package explain

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"starcast/federation/deparse"
	"starcast/federation/plan"
	"starcast/internal/config"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// rowCost is PostgreSQL's cpu_tuple_cost. Costs only count the rows handled.
const rowCost = 0.01

// Node is an operator as EXPLAIN shows it.
type Node struct {
	Type string
	// Target completes the type in the text format: "on sales.orders o".
	Target     string
	Cost, Rows float64
	Width      int
	// Actual is nil unless the node ran to its end on some peer.
	Actual     *Actual
	Properties []Property
	Inputs     []*Node
}

// Actual is what a node did, over all peers.
type Actual struct {
	Rows int64
	// Began and Ended bound the stage that the node is part of.
	Began, Ended time.Duration
}

// Property is a line below a node. One with Items repeats for each.
type Property struct {
	Name, Value string
	Items       []Item
}

// Item is what one peer or shard did.
type Item struct {
	Text string
	// fields say the same in the structured formats.
	fields []field
}

func (i Item) String() string { return i.Text }

// number adds a figure. The text format shows it as label=shown.
func (i *Item) number(label, shown, name string, value float64) {
	i.Text += " " + label + "=" + shown
	i.fields = append(i.fields, field{name: name, scalar: strconv.FormatFloat(value, 'f', -1, 64)})
}

func (i *Item) count(label, name string, n int64) {
	i.number(label, strconv.FormatInt(n, 10), name, float64(n))
}

func (i *Item) bytes(label, name string, n int64) {
	i.number(label, size(n), name+" Bytes", float64(n))
}

func (n *Node) add(name, format string, args ...any) {
	n.Properties = append(n.Properties, Property{Name: name, Value: fmt.Sprintf(format, args...)})
}

func (n *Node) list(name string, items []Item) {
	if len(items) > 0 {
		slices.SortFunc(items, func(a, b Item) int { return strings.Compare(a.Text, b.Text) })
		n.Properties = append(n.Properties, Property{Name: name, Items: items})
	}
}

// describer turns a plan into nodes, inputs first, so that a computed column can
// be shown as its expression.
type describer struct {
	plan    *plan.Plan
	profile *plan.Profile
	verbose bool
	names   map[expr.ColumnID]string
	// shown has the broadcasts and shared tables that were already described.
	shown map[*plan.Stage]*Node
}

// Describe returns the tree of a plan's operators.
func Describe(p *plan.Plan, profile *plan.Profile, verbose bool) *Node {
	d := &describer{plan: p, profile: profile, verbose: verbose, names: map[expr.ColumnID]string{}, shown: map[*plan.Stage]*Node{}}
	var first []*Node
	for i, stage := range p.InitPlans {
		first = append(first, over(fmt.Sprintf("InitPlan %d", i+1), d.stage(stage)))
	}
	var root *Node
	if p.Finish != nil {
		root = d.companion(p.Finish)
		if profile.Analyzed {
			root.Actual = &Actual{Rows: profile.Rows, Ended: profile.Execution}
		}
	} else {
		root = d.stage(p.Root)
	}
	root.Inputs = append(first, root.Inputs...)
	return root
}

// over returns a node that passes on the rows of its inputs.
func over(kind string, inputs ...*Node) *Node {
	n := &Node{Type: kind, Inputs: inputs}
	for _, input := range inputs {
		n.Rows, n.Cost, n.Width = n.Rows+input.Rows, n.Cost+input.Cost+rowCost*input.Rows, input.Width
		if a := input.Actual; a != nil && n.Actual == nil {
			n.Actual = new(*a)
		} else if a != nil {
			n.Actual = &Actual{Rows: n.Actual.Rows + a.Rows, Began: min(n.Actual.Began, a.Began), Ended: max(n.Actual.Ended, a.Ended)}
		}
	}
	return n
}

func (d *describer) stages(stages []*plan.Stage) (nodes []*Node) {
	for _, stage := range stages {
		nodes = append(nodes, d.stage(stage))
	}
	return nodes
}

// foreign notes on n the functions that the peers ask their companions for, and
// reports whether there are any.
func (d *describer) foreign(n *Node, exprs ...*expr.Expr) bool {
	var texts []string
	for _, e := range exprs {
		if e == nil {
			continue
		}
		for _, part := range eval.Foreign(e) {
			if text := d.expr(part); len(part.Columns()) > 0 && !slices.Contains(texts, text) {
				texts = append(texts, text)
			}
		}
	}
	if texts != nil {
		n.add("Per Distinct Value", "%s", strings.Join(texts, ", "))
	}
	return texts != nil
}

// once describes stages that several others read, the first time only.
func (d *describer) once(kind, name string, stages []*plan.Stage) *Node {
	if first := d.shown[stages[0]]; first != nil {
		return &Node{Type: kind, Target: first.Target + " (as above)", Rows: first.Rows, Width: first.Width, Actual: first.Actual}
	}
	n := over(kind, d.stages(stages)...)
	n.Target, d.shown[stages[0]] = deparse.Name(name), n
	return n
}

func (d *describer) column(id expr.ColumnID) string {
	if name, ok := d.names[id]; ok {
		return name
	}
	if name := d.plan.Query.ColumnNames[id]; name != "" {
		return name
	}
	return fmt.Sprintf("column%d", id)
}

// maxShown keeps a long IN list from swamping the plan.
const maxShown = 2000

func (d *describer) expr(e *expr.Expr) string { return shorten(deparse.Expr(e, d.column)) }

func shorten(text string) string {
	if len(text) <= maxShown {
		return text
	}
	return strings.ToValidUTF8(text[:maxShown], "") + " ..."
}

// define makes assigned columns show as their expressions, and returns those.
func (d *describer) define(assigns []expr.Assignment) (texts []string) {
	for _, a := range assigns {
		text := d.expr(a.Expr)
		texts = append(texts, text)
		if a.Expr.Op != expr.OpColumn && a.Expr.Op != expr.OpFunction && a.Expr.Op != expr.OpConst {
			text = "(" + text + ")"
		}
		if len(text) <= 120 {
			d.names[a.ID] = text
		}
	}
	return texts
}

func (d *describer) columns(columns []expr.Column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = d.column(c.ID)
	}
	return strings.Join(names, ", ")
}

// size prints bytes in the unit that suits them.
func size(bytes int64) string {
	for _, unit := range []int64{1 << 30, 1 << 20, 1 << 10} {
		if bytes >= 10*unit {
			return config.FormatSize((bytes + unit/2) / unit * unit)
		}
	}
	return fmt.Sprintf("%dB", bytes)
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
