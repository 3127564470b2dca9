package joinexec

import (
	"fmt"
	"slices"

	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// program is a pipeline arranged for one run. The workers share it, and each
// makes its own operators from it.
type program struct {
	slots  []slot
	layers int
	// built has, for each slot's column outside the input, a build side's,
	// or nil for one that workers compute.
	built  []*side
	slotOf map[expr.ColumnID]int

	stages []stage
	joins  []*join
	// hopeless says that no row can come out, whatever the input.
	hopeless bool

	// deferred are the joins whose look-up no stage has needed yet.
	deferred []*join
	// floor is the first stage that a test may be moved up to.
	floor int
	// delicate says that some stage so far must not see rows that a test would drop.
	delicate bool
}

// stage is a group of tests, or else one operator.
type stage struct {
	tests []*test
	// step is the position in the pipeline that the operator's rows count for.
	step int
	make func(w *worker, next operator) (operator, error)
}

// operator takes the rows of a frame, which it may change.
type operator func(f *frame) error

func compile(p *Pipeline, tables []*Table) *program {
	c := &program{layers: 1, slotOf: map[expr.ColumnID]int{}, stages: []stage{{}}}
	for i, column := range p.Input {
		c.slotOf[column.ID], c.slots = i, append(c.slots, slot{column: i})
	}
	for i, step := range p.Steps {
		switch {
		case step.Filter != nil:
			c.filter(i, step.Filter)
		case step.Probe != nil:
			table := tables[step.Probe.Table]
			c.probe(i, table.narrowed(step.Probe), table)
		case step.Leaders != nil:
			c.leaders(i, step.Leaders)
		case step.Expand != nil:
			c.expand(i, step.Expand)
		default:
			c.project(i, step.Project)
		}
		c.delicate = c.delicate || step.Filter == nil && step.Probe == nil
	}
	return c
}

// newLayer returns a layer that no slot has yet.
func (c *program) newLayer() int {
	c.layers++
	return c.layers - 1
}

// addSlot places a column in a layer, with a build side's values or none.
func (c *program) addSlot(id expr.ColumnID, layer int, built *side) int {
	c.slotOf[id] = len(c.slots)
	c.slots, c.built = append(c.slots, slot{layer: layer, column: len(c.built)}), append(c.built, built)
	return len(c.slots) - 1
}

// need returns the slots of columns, after adding the look-ups that they wait for.
func (c *program) need(columns []expr.Column) []int {
	slots := make([]int, len(columns))
	for i, column := range columns {
		number, known := c.slotOf[column.ID]
		if !known {
			panic(fmt.Sprintf("pipeline reads column %d, which nothing defines", column.ID))
		}
		slots[i] = number
		if at := slices.IndexFunc(c.deferred, func(j *join) bool { return j.layer == c.slots[number].layer }); at >= 0 {
			j := c.deferred[at]
			c.deferred = slices.Delete(c.deferred, at, at+1)
			c.lookUp(j)
		}
	}
	return slots
}

// lookUp adds a deferred look-up.
func (c *program) lookUp(j *join) {
	c.stages = append(c.stages, stage{step: j.step, make: j.operator})
	j.retests = j.Kind == Inner && j.table.hashed != nil && !c.delicate
}

// flush adds the look-ups that can change the number of rows.
func (c *program) flush() {
	c.deferred = slices.DeleteFunc(c.deferred, func(j *join) bool {
		if j.table.starts != nil {
			c.lookUp(j)
		}
		return j.table.starts != nil
	})
}

// formula is an expression and the slots of its columns.
type formula struct {
	*expr.Expr
	slots []int
}

func (c *program) formula(e *expr.Expr) formula { return formula{e, c.need(e.Columns())} }

// bare returns the slot of the column that f is, or -1.
func (f formula) bare() int {
	if f.Op != expr.OpColumn {
		return -1
	}
	return f.slots[0]
}

// evaluator returns a worker's way to compute f for a frame's rows.
func (f formula) evaluator(w *worker) (func(*frame) (*vector.Vector, error), error) {
	if f.Op == expr.OpColumn {
		return func(rows *frame) (*vector.Vector, error) { return rows.columns(f.slots).Columns[0], nil }, nil
	}
	compiled, err := eval.Compile(w.env, f.Expr)
	return func(rows *frame) (*vector.Vector, error) { return compiled.Eval(w.ctx, rows.columns(f.slots)) }, err
}

// addTest puts a test in the last group. One that cannot fail and reads only the
// input goes up to the first group that it may join.
func (c *program) addTest(t *test) {
	c.delicate = c.delicate || t.canFail
	onInput := !slices.ContainsFunc(t.slots, func(number int) bool { return c.slots[number].layer != 0 })
	if !t.canFail && onInput {
		for i := c.floor; i < len(c.stages); i++ {
			if c.stages[i].make == nil {
				c.stages[i].tests = append(c.stages[i].tests, t)
				return
			}
		}
	}
	if c.stages[len(c.stages)-1].make != nil {
		c.stages = append(c.stages, stage{})
	}
	last := &c.stages[len(c.stages)-1]
	last.tests = append(last.tests, t)
}

func (c *program) filter(step int, condition *expr.Expr) {
	for _, e := range condition.Conjuncts() {
		f := c.formula(e)
		t := &test{step: step, slots: f.slots, canFail: eval.CanFail(e), condition: f, interval: intervalOf(e), among: setOf(e)}
		if t.interval == nil || !c.narrow(t) {
			c.addTest(t)
		}
	}
}

// narrow merges a range into a test of the same column, so that BETWEEN reads it once.
func (c *program) narrow(t *test) bool {
	for _, s := range c.stages[c.floor:] {
		for _, other := range s.tests {
			if other.interval != nil && other.slots[0] == t.slots[0] {
				// A projection may have given the slot a second name.
				names := map[expr.ColumnID]*expr.Expr{t.condition.Columns()[0].ID: expr.Ref(other.condition.Columns()[0])}
				other.interval = append(other.interval, t.interval...)
				other.condition.Expr = expr.And(other.condition.Expr, t.condition.Substitute(names))
				return true
			}
		}
	}
	return false
}

func (c *program) project(step int, assigns []expr.Assignment) {
	for _, a := range assigns {
		if a.Expr.Op == expr.OpColumn {
			c.slotOf[a.ID] = c.slotOf[a.Expr.Column]
			continue
		}
		f := c.formula(a.Expr)
		// The step's next assignment may add a look-up, which then comes after this one.
		c.delicate = c.delicate || eval.CanFail(a.Expr)
		target := c.addSlot(a.ID, c.newLayer(), nil)
		c.stages = append(c.stages, stage{step: step, make: func(w *worker, next operator) (operator, error) {
			evaluate, err := f.evaluator(w)
			return func(rows *frame) error {
				v, err := evaluate(rows)
				if err != nil {
					return err
				}
				rows.define(target, v)
				return next(rows)
			}, err
		}})
	}
}

// probe splits a join, where it can, into a test and a deferred look-up.
func (c *program) probe(step int, probe *Probe, table *Table) {
	if probe.Track || probe.Kind == Single {
		c.flush()
	}
	j := &join{Probe: probe, table: table, step: step, layer: c.newLayer(), origin: c.newLayer()}
	c.joins = append(c.joins, j)
	member := &test{step: step, join: j, negated: probe.Kind == Anti}
	for _, key := range probe.Keys {
		f := c.formula(key.Probe)
		j.keys, member.slots, member.canFail = append(j.keys, f), append(member.slots, f.slots...), member.canFail || eval.CanFail(key.Probe)
	}
	for i, column := range probe.Columns {
		c.addSlot(column.ID, j.layer, table.columns[i])
	}
	if probe.Kind == Mark {
		j.mark = c.addSlot(probe.Mark, c.newLayer(), nil)
	}
	empty := table.distinct() == 0
	needsPartner := probe.Kind == Inner || probe.Kind == Semi || probe.Kind == Drain
	if needsPartner && empty || probe.NullAware && probe.Kind == Anti && table.nullKey {
		// A tracked join before this one must still see its rows.
		c.hopeless = c.hopeless || c.floor == 0
		c.addTest(&test{step: step, condition: formula{Expr: expr.Bool(false)}})
	} else if len(probe.Keys) > 0 && !empty && (needsPartner || probe.Kind == Anti && probe.Residual == nil) {
		c.addTest(member)
	}
	switch {
	case probe.Kind == Anti && empty, (probe.Kind == Semi || probe.Kind == Anti && len(probe.Keys) > 0) && probe.Residual == nil:
	case probe.Kind == Inner && !probe.Track:
		if c.deferred = append(c.deferred, j); probe.Residual != nil {
			c.filter(step, probe.Residual)
		}
	case probe.Kind == Left && !probe.Track && probe.Residual == nil && !member.canFail:
		c.deferred = append(c.deferred, j)
	default:
		if c.delicate = true; probe.Residual != nil {
			j.residual = c.formula(probe.Residual)
		}
		c.stages = append(c.stages, stage{step: step, make: j.operator})
		if probe.Track {
			c.floor = len(c.stages)
		}
	}
}
