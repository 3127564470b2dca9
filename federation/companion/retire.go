package companion

import (
	"fmt"
	"slices"

	"starcast/federation/catalog"
	"starcast/federation/source"
	"starcast/internal/sqlerr"
)

// The statements in this file write to the system catalogs directly. The DDL
// that does the same waits for every transaction that has so much as parsed a
// query on the table, and new queries then queue behind it.

// retireStale moves out of the way every relation that is no longer wanted as it is.
func (p *pass) retireStale(typesRetired bool) {
	fresh := map[uint32]bool{}
	for n, t := range p.tables() {
		if sh := p.shadows[n]; sh != nil && (sh.table == t || sh.definition == definition(t)) {
			fresh[sh.oid] = true
		}
	}
	if typesRetired {
		for _, oid := range p.usersOfRetiredTypes() {
			delete(fresh, oid)
		}
	} else {
		p.markFreshViews(fresh)
	}
	var stale []*shadow
	var oids []uint32
	for _, sh := range p.shadows {
		if !fresh[sh.oid] {
			stale, oids = append(stale, sh), append(oids, sh.oid, sh.base)
		}
	}
	if len(stale) > 0 {
		if err := p.attempt(func() error { return p.conn.exec(p.ctx, unlink(oids)+";"+hide(oids)) }); err != nil {
			p.fatal = err
			return
		}
	}
	for _, sh := range stale {
		delete(p.shadows, sh.name)
		if sh.oid != sh.base {
			p.discard("VIEW", sh.oid, sh.relation)
		}
		if sh.base != 0 {
			p.discard("TABLE", sh.base, sh.relation)
		}
	}
	for n, t := range p.tables() {
		if sh := p.shadows[n]; sh != nil {
			sh.table = t
		}
	}
}

func (p *pass) usersOfRetiredTypes() (oids []uint32) {
	if p.fatal == nil {
		oids, p.fatal = p.conn.oids(p.ctx, fmt.Sprintf(`SELECT attrelid FROM pg_attribute
			WHERE atttypid IN (SELECT oid FROM pg_type WHERE typnamespace = '%s'::regnamespace)
				OR attcollation IN (SELECT oid FROM pg_collation WHERE collnamespace = '%[1]s'::regnamespace)`, hiddenSchema))
	}
	return oids
}

func (p *pass) discard(kind string, oid uint32, r relation) {
	p.retired[oid] = r
	p.in.trash.add(rubbish{oid: oid, drop: fmt.Sprintf("DROP %s %s.retired_%d", kind, hiddenSchema, oid)})
}

// hide returns a script that moves relations, with their indexes and row types,
// to the hidden schema.
func hide(oids []uint32) string {
	return fmt.Sprintf(`
		UPDATE pg_type SET typname = 'retired_' || oid, typnamespace = %[2]s
			WHERE oid IN (SELECT unnest(ARRAY[t.oid, t.typarray]) FROM pg_class c JOIN pg_type t ON t.oid = c.reltype WHERE c.oid = ANY (%[1]s));
		UPDATE pg_constraint SET connamespace = %[2]s WHERE conrelid = ANY (%[1]s);
		UPDATE pg_class SET relname = 'retired_' || oid, relnamespace = %[2]s
			WHERE oid = ANY (%[1]s || ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = ANY (%[1]s)))`,
		oidArray(slices.DeleteFunc(slices.Clone(oids), func(oid uint32) bool { return oid == 0 })), "'"+hiddenSchema+"'::regnamespace")
}

// unlink returns a statement that removes the foreign keys of tables.
func unlink(oids []uint32) string {
	return fmt.Sprintf(`
		WITH keys AS (DELETE FROM pg_constraint WHERE conrelid = ANY (%s) AND contype = 'f' RETURNING oid),
			triggers AS (DELETE FROM pg_trigger WHERE tgconstraint = ANY (ARRAY(TABLE keys)) RETURNING oid)
		DELETE FROM pg_depend WHERE classid = 'pg_constraint'::regclass AND objid = ANY (ARRAY(TABLE keys))
			OR classid = 'pg_trigger'::regclass AND objid = ANY (ARRAY(TABLE triggers))`, oidArray(oids))
}

// successor returns what a query that still reaches a retired shadow should read.
func (p *pass) successor(r relation) *catalog.Table {
	old := r.table.Columns
	if sh := p.shadows[r.name]; sh != nil && sh.table != nil && len(sh.table.Columns) >= len(old) &&
		slices.EqualFunc(old, sh.table.Columns[:len(old)], func(a, b source.Column) bool {
			return a.Name == b.Name && a.Type.Equal(b.Type) && fingerprint(a.Type) == fingerprint(b.Type)
		}) {
		return sh.table
	}
	gone := *r.table
	gone.Err = sqlerr.New(sqlerr.SchemaChanged, "table %q has been altered or dropped upstream", r.name).
		WithHint("Start a new transaction, and create again any temporary view that reads the table.")
	return &gone
}
