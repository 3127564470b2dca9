// Package explain describes a plan, and how it ran, in the manner of
// PostgreSQL's EXPLAIN.
package explain

import (
	"fmt"
	"strings"
	"time"

	"starcast/federation/deparse"
	"starcast/federation/plan"
	"starcast/internal/config"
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
	// Actual is nil unless the node ran.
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
	Items       []string
}

func (n *Node) add(name, format string, args ...any) {
	n.Properties = append(n.Properties, Property{Name: name, Value: fmt.Sprintf(format, args...)})
}

func (n *Node) list(name string, items []string) {
	if len(items) > 0 {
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
	shown map[*plan.Stage]bool
}

// Describe returns the tree of a plan's operators.
func Describe(p *plan.Plan, profile *plan.Profile, verbose bool) *Node {
	d := &describer{plan: p, profile: profile, verbose: verbose, names: map[expr.ColumnID]string{}, shown: map[*plan.Stage]bool{}}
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

// once describes stages that several others read, the first time only.
func (d *describer) once(kind, name string, stages []*plan.Stage) *Node {
	if d.shown[stages[0]] {
		return &Node{Type: kind, Target: deparse.Name(name) + " (as above)", Rows: stages[0].Rows}
	}
	d.shown[stages[0]] = true
	n := over(kind, d.stages(stages)...)
	n.Target = deparse.Name(name)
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
