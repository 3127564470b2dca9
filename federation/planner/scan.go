package planner

import (
	"slices"

	"starcast/federation/deparse"
	"starcast/federation/logical"
	"starcast/federation/plan"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/joinexec"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// dimensionBytes is the most that a table's needed columns may take for its
// reader to keep them in memory unasked.
const dimensionBytes = 64 << 20

// maxQuestions is the most values that are worth sending to the companion, to
// spare a dimension's upstream a scan.
const maxQuestions = 10000

func (p *planner) scan(n *logical.Scan) *flow {
	table := n.Table
	if n.Sample != "" && !table.Source.SQL {
		p.fail(sqlerr.New(sqlerr.FeatureNotSupported, "TABLESAMPLE is not supported on table %q", table.QualifiedName()))
	}
	rows := p.stats.Rows(n)
	stage := &plan.Stage{Fragment: plan.Fragment{Scan: &plan.Scan{Sharded: table.Sharded(), Rows: rows}}}
	f := p.start(stage, n.Alias, n.Output, rows, !table.Sharded())
	*p.drafts[stage] = draft{remote: n, tables: []*logical.Scan{n}, direct: n.Sample == ""}
	if table.Sharded() {
		f.partition, _ = n.IDs(table.ShardKey)
		f.colocation = table.Colocation
	}
	f.origins = map[expr.ColumnID][]origin{}
	for _, c := range n.Output {
		f.origins[c.ID], p.scanOf[c.ID] = []origin{{stage: stage, scan: n, column: c}}, n
	}
	return f
}

// untouched returns the draft of f if f is still only a scan, to whose upstream
// conditions may be sent. Otherwise it returns nil.
func (p *planner) untouched(f *flow) *draft {
	stage := f.stages[0]
	if !p.Pushdown || len(f.stages) > 1 || stage.Scan == nil || len(stage.Pipelines) > 1 || !isBare(stage.Pipelines[0]) {
		return nil
	}
	return p.drafts[stage]
}

func isBare(pipeline *joinexec.Pipeline) bool {
	return pipeline.Steps == nil && pipeline.Group == nil && pipeline.Sort == nil && pipeline.Limit == nil && pipeline.Offset == 0
}

// delegable is untouched for joins, aggregates and limits.
func (p *planner) delegable(f *flow) *draft {
	if d := p.untouched(f); d != nil && p.computes(d) {
		return d
	}
	return nil
}

// computes reports whether d's upstream should do more than filter. It should
// not for a table in memory, nor for a dimension that is joined with one.
func (p *planner) computes(d *draft) bool {
	scan := d.tables[0]
	return scan.Table.Source.SQL && !p.Cached(scan.Table) && (!p.anyCached || !p.isSmall(scan))
}

func (p *planner) isSmall(scan *logical.Scan) bool {
	return scan.Table.Rows*p.stats.Width(scan.Output) <= dimensionBytes
}

// ships reports whether the expressions mean on d's upstream what they mean here.
// A source without SQL only takes them as advice.
func (p *planner) ships(d *draft, exprs ...*expr.Expr) bool {
	source := d.tables[0].Table.Source
	return !source.SQL || !slices.ContainsFunc(exprs, func(e *expr.Expr) bool {
		return e != nil && e.Contains(func(x *expr.Expr) bool {
			return x.Reach != expr.Anywhere || x.Op == expr.OpIntrinsic || x.Type.Loose ||
				x.Collated && !sortsAlike(d, x.Collation) || x.Op != expr.OpColumn && !isUniversal(x.Type.Collation)
		})
	})
}

// sortsAlike reports whether a collation is the same on d's upstream.
func sortsAlike(d *draft, collation string) bool {
	if collation == "" {
		return d.tables[0].Table.Source.SameCollation
	}
	return isUniversal(collation)
}

// isUniversal reports whether every server knows a collation by that name.
func isUniversal(collation string) bool {
	return slices.Contains([]string{"", `"C"`, `"POSIX"`, `pg_catalog."C"`, `pg_catalog."POSIX"`}, collation)
}

// shipsOrder is ships for values that the upstream is to sort or compare.
func (p *planner) shipsOrder(d *draft, e *expr.Expr) bool {
	const textArrayOID, varcharArrayOID, bpcharArrayOID = 1009, 1015, 1014
	collatable := e.Type.IsText() || slices.Contains([]uint32{textArrayOID, varcharArrayOID, bpcharArrayOID, sqltype.JSONBOID, sqltype.RecordOID}, e.Type.OID)
	return p.ships(d, e) && (!collatable || sortsAlike(d, e.Type.Collation))
}

// delegate makes remote what the upstream of f computes.
func (p *planner) delegate(f *flow, remote logical.Node) {
	stage := f.stages[0]
	d := p.drafts[stage]
	d.remote, d.direct = remote, false
	stage.Pipelines[0].Input, stage.Scan.Rows = remote.Columns(), f.rows
}

// finishScan writes a scan's SQL, and the same scan for readers without SQL.
func (p *planner) finishScan(stage *plan.Stage, output []expr.Column) {
	d, scan := p.drafts[stage], stage.Scan
	driver := d.driver()
	table := driver.Table
	scan.Table, scan.Ref, scan.Alias = table, plan.RefTo(table), driver.Alias
	scan.Cached, scan.Lookup = p.Cached(table), isLookup(driver, d.filters)
	for _, other := range d.tables {
		if other != driver {
			scan.Joined = append(scan.Joined, plan.RefTo(other.Table))
		}
	}
	for _, key := range d.keys {
		if key.scan == driver {
			scan.Keys = append(scan.Keys, key.KeyFilter)
		}
	}
	if d.direct {
		need := expr.SetOf(output...).Union(expr.Reads(d.filters...))
		scan.Direct = &plan.Direct{Columns: need.Pick(driver.Output), Filters: d.filters}
		for i, c := range driver.Output {
			if need.Has(c.ID) {
				scan.Direct.Attrs = append(scan.Direct.Attrs, driver.Attrs[i])
			}
		}
		scan.Dimension = scan.Dimension && p.isSmall(driver) && !(table.Source.SQL && p.asksOften(d.filters, table.Rows))
	}
	if table.Source.SQL {
		query, err := deparse.Remote(p.q, d.remote, output, driver)
		if p.fail(err); err == nil {
			query.Splittable = d.direct || d.partial && len(d.tables) == 1 && !d.limited && driver.Sample == ""
			for i, c := range output {
				if d.direct && logical.NotNull(driver, c.ID) {
					query.NotNull = append(query.NotNull, i)
				}
			}
			scan.Query = query
		}
	}
}

// asksOften reports whether testing a table's rows in memory would take so many
// questions to the companion that the upstream had better test them.
func (p *planner) asksOften(filters []*expr.Expr, rows float64) bool {
	return rows > maxQuestions && slices.ContainsFunc(eval.Foreign(expr.And(filters...)), func(part *expr.Expr) bool {
		values := 1.0
		for _, c := range part.Columns() {
			if values *= p.stats.Distinct(expr.Ref(c)); !p.stats.Known(expr.Ref(c)) {
				return true
			}
		}
		return values > maxQuestions
	})
}

// driver picks the table that key filters restrict: the largest that has any.
func (d *draft) driver() *logical.Scan {
	driver := d.tables[0]
	for i, key := range d.keys {
		if i == 0 || key.scan.Table.Rows > driver.Table.Rows {
			driver = key.scan
		}
	}
	return driver
}
