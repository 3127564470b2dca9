package postgres

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"starcast/federation/source"
	"starcast/federation/source/remote"
	"starcast/internal/codec"
)

// Binary COPY carries no types, so each snapshot must show that its tables are
// as described. That has three tiers, each tried only if the cheaper one fails:
//
//  1. The server's version is one at which the table was checked: no query.
//  2. The table's stamp, the transactions that last wrote its catalog rows, is
//     one at which it was checked: a light query, sent along with BEGIN when the
//     server has lately been written to.
//  3. The table is described again, and its signature compared.

// facts are what a check found out about a table. They never change.
type facts struct {
	version, stamp, signature string
	// parent says that the table has, or once had, children.
	parent bool
	// provable says that the server's version covers all that the table shows.
	provable bool
	// splittable says that ctid ranges divide the table.
	splittable bool
	// pages has the size of each heap that holds the table's rows.
	pages []int64
}

func (f *facts) totalPages() (total int64) {
	for _, p := range f.pages {
		total += p
	}
	return total
}

type tableName struct{ schema, name string }

func nameOf(t *source.Table) tableName { return tableName{t.Schema, t.Name} }

// checks remembers the latest facts about a database's tables.
type checks struct {
	mu     sync.Mutex
	tables map[tableName]*facts
	// latest is the last version seen; moving says that the one before differed.
	latest string
	moving bool
}

// check is one verification of some tables, all with different names.
type check struct {
	db     *database
	tables []*source.Table
	known  []*facts // nil for a table never checked
	found  []*facts // nil until stamps have been read
}

// newCheck also guesses whether the check will need stamps.
func (db *database) newCheck(tables []*source.Table) (k *check, needsStamps bool) {
	k = &check{db: db, tables: tables}
	db.checks.mu.Lock()
	defer db.checks.mu.Unlock()
	for _, t := range tables {
		f := db.checks.tables[nameOf(t)]
		k.known = append(k.known, f)
		needsStamps = needsStamps || f != nil && (db.checks.moving || f.version != db.checks.latest)
	}
	return k, needsStamps && !slices.Contains(k.known, nil)
}

func (k *check) oids() string {
	return "ARRAY[" + remote.List(k.tables, func(t *source.Table) string { return codec.QuoteLiteral(qualifiedName(t)) }) + "]::regclass[]"
}

// plainHeapSQL is true of a pg_class row whose rows, if it stores any, are in
// this server's own heap. Citus keeps a table's rows on other servers.
const plainHeapSQL = `(relkind = 'p' OR relkind IN ('r', 'm') AND relam = 2) AND to_regclass('pg_dist_partition') IS NULL`

const pagesSQL = `pg_relation_size(oid) / current_setting('block_size')::int8`

// readStamps adds the queries that fill k.found. Unless thorough, they leave out
// what the known facts say is not needed; a stamp changes if that is wrong.
func (k *check) readStamps(s *script, c *conn, thorough bool) {
	k.found = make([]*facts, len(k.tables))
	for i := range k.found {
		k.found[i] = &facts{}
	}
	at := func(position string) *facts {
		if i, _ := strconv.Atoi(position); i >= 1 && i <= len(k.found) {
			return k.found[i-1]
		}
		return &facts{}
	}
	addHeap := func(f *facts, plain, logged, pages string) {
		n, _ := strconv.ParseInt(pages, 10, 64)
		f.pages = append(f.pages, n)
		// A crash empties an unlogged table without any transaction.
		f.provable, f.splittable = f.provable && plain == "t" && logged == "t", f.splittable && plain == "t"
	}
	oids, followed := k.oids(), c.version >= followVersion && k.db.followed.Load()
	var ancestors, links string
	if followed {
		// These decide whether a partition is published, and what identifies its rows.
		ancestors = ", CASE WHEN relispartition THEN ARRAY(SELECT (SELECT xmin FROM pg_class WHERE oid = relid) FROM pg_partition_ancestors(c.oid)) END"
		// The first step of DETACH CONCURRENTLY hides a partition, and may write only to pg_inherits.
		links = ", ARRAY(SELECT xmin FROM pg_index WHERE indrelid = member), ARRAY(SELECT xmin FROM pg_inherits WHERE inhrelid = member)"
	}
	s.each(`SELECT array_position(`+oids+`, oid::regclass), concat(oid, ' ', xmin,
			ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0), ARRAY(SELECT xmin FROM pg_index WHERE indrelid = c.oid)`+ancestors+`),
			relhassubclass, relrowsecurity, `+plainHeapSQL+`, relpersistence = 'p', `+pagesSQL+`
		FROM pg_class c WHERE oid = ANY (`+oids+`::oid[])`, 7, func(row []string) {
		f := at(row[0])
		f.stamp, f.parent, f.provable, f.splittable = row[1], row[2] == "t", row[3] == "f", true
		addHeap(f, row[4], row[5], row[6])
	})
	if thorough || slices.ContainsFunc(k.known, func(f *facts) bool { return f.parent }) {
		s.each(familySQL("c.oid = ANY ("+oids+"::oid[])")+`SELECT array_position(`+oids+`, root::regclass), concat(oid, ' ', pg_class.xmin`+links+`), relispartition,
				`+plainHeapSQL+`, relpersistence = 'p', `+pagesSQL+`
			FROM family JOIN pg_class ON oid = member WHERE member <> root ORDER BY oid`, 6, func(row []string) {
			f := at(row[0])
			f.stamp += " " + row[1]
			// Extensions make inheritance children whose rows have no ctid.
			f.splittable = f.splittable && row[2] == "t"
			addHeap(f, row[3], row[4], row[5])
		})
	}
	if followed {
		s.query("SELECT "+publicationsSQL, 1, func(row []string) {
			for _, f := range k.found {
				f.stamp += " " + row[0]
			}
		})
	}
	if slices.ContainsFunc(k.tables, hasEnums) {
		s.query("SELECT sum(hashtext(concat(oid, ' ', xmin))) FROM pg_enum", 1, func(row []string) {
			for i, t := range k.tables {
				if hasEnums(t) {
					k.found[i].stamp += " " + row[0]
				}
			}
		})
	}
}

func hasEnums(t *source.Table) bool {
	return slices.ContainsFunc(t.Columns, func(c source.Column) bool { return c.Type.User != nil && c.Type.User.Labels != nil })
}

// finish returns the facts as of c's snapshot, which has the given version.
func (k *check) finish(ctx context.Context, c *conn, version string) ([]*facts, error) {
	memo := &k.db.checks
	memo.mu.Lock()
	memo.latest, memo.moving = version, version != memo.latest
	memo.mu.Unlock()
	if !slices.ContainsFunc(k.known, func(f *facts) bool { return f == nil || version == "" || f.version != version }) {
		return k.known, nil
	}

	same := !slices.Contains(k.known, nil)
	if same && k.found == nil {
		var s script
		k.readStamps(&s, c, false)
		if err := c.attempt(ctx, &s); err != nil {
			return nil, err
		}
	}
	for i := 0; same && i < len(k.tables); i++ {
		same = k.known[i].stamp == c.started+k.found[i].stamp
		k.found[i].signature = k.known[i].signature
	}
	if !same {
		if err := k.describe(ctx, c); err != nil {
			return nil, err
		}
	}

	memo.mu.Lock()
	defer memo.mu.Unlock()
	if memo.tables == nil {
		memo.tables = map[tableName]*facts{}
	}
	for i, f := range k.found {
		f.version, f.stamp = version, c.started+f.stamp
		memo.tables[nameOf(k.tables[i])] = f
	}
	return k.found, nil
}

// describe works out the signatures. A table that is gone gets none.
func (k *check) describe(ctx context.Context, c *conn) error {
	var s script
	var d description
	k.readStamps(&s, c, true)
	d.read(&s, "c.oid = ANY ("+k.oids()+"::oid[])")
	if err := c.attempt(ctx, &s); err != nil {
		return err
	}
	types := d.typeMapper()
	for _, r := range d.relations {
		if i := slices.IndexFunc(k.tables, func(t *source.Table) bool { return nameOf(t) == tableName{r.Schema, r.Name} }); i >= 0 {
			k.found[i].signature = r.table(types).Signature
		}
	}
	return d.err
}
