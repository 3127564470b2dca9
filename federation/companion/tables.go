package companion

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"

	"starcast/federation/catalog"
	"starcast/federation/source"
	"starcast/internal/codec"
)

const pageBytes = 8192

func (n name) quoted() string { return codec.QuoteName(n.schema) + "." + codec.QuoteName(n.relation) }

func (r relation) label() string {
	if r.view != nil {
		return fmt.Sprintf("view %q", r.view.Name)
	}
	return fmt.Sprintf("table %q", r.name)
}

func (p *pass) tables() iter.Seq2[name, *catalog.Table] {
	return func(yield func(name, *catalog.Table) bool) {
		for _, s := range p.catalog.Sources {
			for _, t := range s.Tables {
				if !yield(name{s.Name, t.Name}, t) {
					return
				}
			}
		}
	}
}

func (p *pass) syncSchemas() {
	for _, s := range p.catalog.Sources {
		p.ensureOnce(fmt.Sprintf("source %q", s.Name), "",
			fmt.Sprintf("CREATE SCHEMA IF NOT EXISTS %s; GRANT USAGE ON SCHEMA %[1]s TO PUBLIC", codec.QuoteName(s.Name)))
	}
}

// definition changes whenever a table needs a new shadow.
func definition(t *catalog.Table) string { return fmt.Sprint(t.Kind == source.View, elements(t, true)) }

// elements returns the columns and keys of a CREATE TABLE.
func elements(t *catalog.Table, nameKeys bool) string {
	var parts []string
	for _, c := range t.Columns {
		column := codec.QuoteName(c.Name) + " " + declaration(c.Type)
		if c.NotNull {
			column += " NOT NULL"
		}
		parts = append(parts, column)
	}
	for _, k := range t.Keys {
		key := "UNIQUE"
		if k.Primary {
			key = "PRIMARY KEY"
		}
		if nameKeys {
			key = constraintName(k.Name) + key
		}
		parts = append(parts, key+" ("+columnNames(t, k.Columns)+")")
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

func constraintName(name string) string {
	if name == "" {
		return ""
	}
	return "CONSTRAINT " + codec.QuoteName(name) + " "
}

func columnNames(t *catalog.Table, columns []int) string {
	return list(columns, func(_, i int) string { return codec.QuoteName(t.Columns[i].Name) })
}

func (p *pass) createTables() {
	for n, t := range p.tables() {
		if p.shadows[n] != nil {
			continue
		}
		sh := &shadow{relation: relation{name: n, table: t}, definition: definition(t)}
		err := p.createTable(sh, true)
		if err != nil && len(t.Keys) > 0 {
			// Here keys' names must be unique in the schema, as not every upstream's are.
			err = p.createTable(sh, false)
		}
		if p.check(sh.label(), err) {
			p.shadows[n] = sh
			p.stored = append(p.stored, sh.base)
		}
	}
}

// createTable makes a table or, for an upstream view, a view of a hidden table.
func (p *pass) createTable(sh *shadow, nameKeys bool) error {
	visible := sh.name.quoted()
	base, view := visible, ""
	if sh.table.Kind == source.View {
		base = hiddenSchema + "." + p.in.hiddenName("upstream_view")
		view = fmt.Sprintf("CREATE VIEW %s AS SELECT * FROM %s AS %s", visible, base, codec.QuoteName(sh.name.relation))
	}
	return p.attempt(func() error {
		if err := p.conn.exec(p.ctx, "CREATE TABLE "+base+elements(sh.table, nameKeys)+";"+view); err != nil {
			return err
		}
		oids, err := p.conn.oids(p.ctx, "SELECT "+oidOf(visible)+", "+oidOf(base))
		if err == nil {
			sh.oid, sh.base = oids[0], oids[1]
		}
		return err
	})
}

func oidOf(relation string) string { return codec.QuoteLiteral(relation) + "::regclass::oid" }

// decorateTables keeps current what only browsing tools look at.
func (p *pass) decorateTables() {
	for n, t := range p.tables() {
		sh := p.shadows[n]
		if sh == nil || sh.table != t {
			continue
		}
		label := sh.label()
		// With no frozen transaction ID, autovacuum never comes to prevent wraparound.
		p.ensure(&sh.estimate, label, "", fmt.Sprintf(
			"UPDATE pg_class SET reltuples = '%g', relpages = %d, relfrozenxid = '0', relminmxid = '0' WHERE oid = %d",
			float32(t.Rows), min(t.Bytes/pageBytes, math.MaxInt32), sh.base))
		p.ensure(&sh.comments, label,
			fmt.Sprintf("DELETE FROM pg_description WHERE objoid = %d AND classoid = 'pg_class'::regclass", sh.oid), comments(sh))
		p.ensure(&sh.links, label, unlink([]uint32{sh.base}), p.links(sh))
	}
}

func comments(sh *shadow) string {
	var script strings.Builder
	kind := "TABLE"
	if sh.base != sh.oid {
		kind = "VIEW"
	}
	if sh.table.Comment != "" {
		fmt.Fprintf(&script, "COMMENT ON %s %s IS %s;", kind, sh.name.quoted(), codec.QuoteLiteral(sh.table.Comment))
	}
	for _, c := range sh.table.Columns {
		if c.Comment != "" {
			fmt.Fprintf(&script, "COMMENT ON COLUMN %s.%s IS %s;", sh.name.quoted(), codec.QuoteName(c.Name), codec.QuoteLiteral(c.Comment))
		}
	}
	return script.String()
}

// links returns the script that adds a table's foreign keys. It names the OIDs
// of their targets, so that it changes when a target is replaced.
func (p *pass) links(sh *shadow) string {
	var script strings.Builder
	for _, k := range sh.table.ForeignKeys {
		target := p.shadows[name{sh.name.schema, k.Table}]
		if target == nil || sh.base != sh.oid || !hasKey(target.table, k.Referenced) {
			continue
		}
		fmt.Fprintf(&script, "ALTER TABLE %s ADD %sFOREIGN KEY (%s) REFERENCES %s /* %d */ (%s) NOT VALID;", sh.name.quoted(),
			constraintName(k.Name), columnNames(sh.table, k.Columns), target.name.quoted(), target.oid, quoteNames(k.Referenced))
	}
	if script.Len() > 0 {
		// VALIDATE CONSTRAINT would read the table.
		fmt.Fprintf(&script, "UPDATE pg_constraint SET convalidated = true WHERE conrelid = %d AND contype = 'f'", sh.oid)
	}
	return script.String()
}

// hasKey reports whether a foreign key can refer to the named columns of t.
func hasKey(t *catalog.Table, columns []string) bool {
	return t != nil && t.Kind != source.View && slices.ContainsFunc(t.Keys, func(k source.Key) bool {
		return len(k.Columns) == len(columns) &&
			!slices.ContainsFunc(k.Columns, func(i int) bool { return !slices.Contains(columns, t.Columns[i].Name) })
	})
}
