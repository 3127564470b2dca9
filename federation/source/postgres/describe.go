package postgres

import (
	"context"
	"encoding/json"
	"fmt"

	"starcast/federation/source"
	"starcast/federation/source/remote"
	"starcast/internal/codec"
	"starcast/internal/sqlerr"
)

// Describe reads the catalog in one snapshot. It does not wait for a table that
// somebody has locked, but makes do with older estimates for it.
func (s *shard) Describe(ctx context.Context) (*source.Schema, error) {
	var d *description
	var schema *source.Schema
	c, err := s.begin(ctx, func(c *conn) error {
		d, schema = &description{}, &source.Schema{ServerVersion: c.version}
		var sc script
		var usable string
		version := sc.beforeVersion(c)
		sc.beginTransaction(source.Session{})
		version.read(&sc, c)
		s.db.trackPosition(c, &sc)
		namespace := "(SELECT oid FROM pg_namespace WHERE nspname = " + codec.QuoteLiteral(s.schema) + ")"
		sc.query("SELECT has_schema_privilege("+namespace+", 'USAGE')", 1, func(row []string) { usable = row[0] })
		d.read(&sc, "c.relnamespace = "+namespace)
		d.readEstimates(&sc, s.schema, namespace)
		sc.query("SELECT pg_encoding_to_char(encoding), to_json(d) FROM pg_database d WHERE datname = current_database()", 2,
			func(row []string) { schema.Collation = d.databaseCollation(row[0], row[1]) })
		sc.exec("SET LOCAL lock_timeout = 20", setSavepoint)
		if err := c.run(ctx, &sc); err != nil {
			return err
		}
		schema.Version = version.proof
		switch usable {
		case "":
			return sqlerr.New(invalidSchemaName, "schema %q does not exist on shard %q", s.schema, s.name).
				WithHint("Correct the source's schema in the configuration.")
		case "f":
			return sqlerr.New(sqlerr.InsufficientPrivilege, "permission denied for schema %q on shard %q", s.schema, s.name).
				WithHint("Grant role %q USAGE on the upstream schema and SELECT on its tables.", c.pool.config.User)
		}
		return d.err
	})
	if err != nil {
		return nil, err
	}
	defer c.release()
	types := d.typeMapper()
	for _, r := range d.relations {
		t := r.table(types)
		d.estimate(r, t)
		schema.Tables = append(schema.Tables, t)
	}
	schema.Types, schema.Collations = types.definitions, types.usedCollations
	return schema, s.explain(ctx, askPlanner(ctx, c, schema.Tables))
}

// description collects rows of the upstream's catalog. They come as JSON, which
// spares us a query for each server version's set of columns.
type description struct {
	relations  []*relation
	types      []*upstreamType
	collations []*upstreamCollation
	estimates
	err error
}

type relation struct {
	OID                   uint32
	Schema, Name, Comment string
	Kind                  string
	Whole                 bool // readable as a whole
	// Lax says that some rows are in a table that need not obey this one's
	// constraints: an inheritance child or a foreign table.
	Lax     bool
	Columns []struct {
		Number          int
		Name, Comment   string
		Type, Collation uint32
		Mod             int32
		NotNull         bool
	}
	Indexes []struct {
		Name         string
		Columns      []int
		Key, Primary bool
	}
	References []struct {
		Name, Table string
		Columns     []int
		Referenced  []string
	}
}

// relationsSQL takes a condition on pg_class c.
const relationsSQL = `
SELECT c.oid::int8, n.nspname AS schema, c.relname AS name, c.relkind AS kind, obj_description(c.oid, 'pg_class') AS comment,
	has_table_privilege(c.oid, 'SELECT') AS whole,
	c.relkind = 'f' OR c.relhassubclass AND EXISTS (
		WITH RECURSIVE child AS (
			SELECT inhrelid FROM pg_inherits WHERE inhparent = c.oid
			UNION SELECT i.inhrelid FROM pg_inherits i JOIN child ON i.inhparent = child.inhrelid)
		SELECT FROM child JOIN pg_class k ON k.oid = child.inhrelid WHERE c.relkind = 'r' OR k.relkind = 'f') AS lax,
	(SELECT json_agg(a ORDER BY number) FROM (
		SELECT attnum AS number, attname AS name, atttypid::int8 AS type, atttypmod AS mod, attcollation::int8 AS collation,
			(SELECT description FROM pg_description WHERE objoid = attrelid AND classoid = 'pg_class'::regclass AND objsubid = attnum) AS comment,
			attnotnull AND NOT EXISTS (
				SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'n' AND NOT convalidated AND attnum = ANY (conkey)) AS notnull
		FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND has_column_privilege(c.oid, attnum, 'SELECT')) a) AS columns,
	(SELECT json_agg(i ORDER BY "primary" DESC, name) FROM (
		SELECT (SELECT relname FROM pg_class WHERE oid = indexrelid) AS name, (indkey::int2[])[0:indnkeyatts - 1] AS columns, indisprimary AS "primary",
			indisunique AND indimmediate AND indexprs IS NULL AND NOT EXISTS (
				SELECT FROM generate_series(0, indnkeyatts - 1) k
				WHERE NOT (SELECT opcdefault AND opcmethod = 403 FROM pg_opclass WHERE oid = indclass[k])
					OR indcollation[k] <> (SELECT attcollation FROM pg_attribute WHERE attrelid = c.oid AND attnum = indkey[k])) AS key
		FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indpred IS NULL) i) AS indexes,
	(SELECT json_agg(f ORDER BY name) FROM (
		SELECT conname AS name, conkey AS columns, r.relname AS "table",
			ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = r.oid AND attnum = ANY (confkey) ORDER BY array_position(confkey, attnum)) AS referenced
		FROM pg_constraint k JOIN pg_class r ON r.oid = confrelid
		WHERE conrelid = c.oid AND contype = 'f' AND convalidated AND conparentid = 0 AND r.relnamespace = c.relnamespace) f) AS "references"
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE %s AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND has_any_column_privilege(c.oid, 'SELECT')
ORDER BY c.relname`

// read adds the queries for the relations that meet a condition on pg_class c.
func (d *description) read(s *script, condition string) {
	collect(d, s, fmt.Sprintf(relationsSQL, condition), &d.relations)
	columns := "pg_attribute a JOIN pg_class c ON c.oid = a.attrelid WHERE a.attnum > 0 AND " + condition
	collect(d, s, fmt.Sprintf(typesSQL, columns), &d.types)
	collect(d, s, fmt.Sprintf(collationsSQL, columns), &d.collations)
}

// collect adds a query whose rows are appended to a list, by column name.
func collect[T any](d *description, s *script, sql string, into *[]*T) {
	s.each("SELECT to_json(result) FROM ("+sql+") result", 1, func(row []string) {
		item := new(T)
		d.decode(row[0], item)
		*into = append(*into, item)
	})
}

func (d *description) decode(text string, into any) {
	if err := json.Unmarshal([]byte(text), into); err != nil {
		d.err = sqlerr.New(sqlerr.ProtocolViolation, "cannot read the upstream's catalog: %w", err)
	}
}

var kinds = map[string]source.TableKind{
	"r": source.Ordinary, "p": source.Partitioned, "v": source.View, "m": source.MaterializedView, "f": source.Foreign,
}

// table returns all of r's description but the estimates.
func (r *relation) table(types *typeMapper) *source.Table {
	t := &source.Table{Schema: r.Schema, Name: r.Name, Kind: kinds[r.Kind], Comment: r.Comment, Restricted: !r.Whole, Inherited: r.Lax}
	// The signature leaves out the names that types and keys get here or there.
	var facts []string
	position := map[int]int{}
	for i, a := range r.Columns {
		position[a.Number] = i
		column := source.Column{Name: a.Name, Comment: a.Comment, NotNull: a.NotNull && !r.Lax}
		column.Type, column.AsText = types.column(a.Type, a.Mod, a.Collation)
		t.Columns = append(t.Columns, column)
		var labels []string
		if column.Type.User != nil {
			labels = column.Type.User.Labels
		}
		facts = append(facts, fmt.Sprintf("%q %d %d %t %q %t %t %q", a.Name, column.Type.OID, column.Type.Mod,
			column.Type.User != nil, labels, column.AsText, column.NotNull, types.collationRule(a.Collation)))
	}
	// positions fails if the role cannot read one of the columns.
	positions := func(numbers []int) (at []int, ok bool) {
		for _, n := range numbers {
			p, ok := position[n]
			if !ok {
				return nil, false
			}
			at = append(at, p)
		}
		return at, len(at) > 0
	}
	var keys []string
	for _, index := range r.Indexes {
		if first, ok := positions(index.Columns[:min(1, len(index.Columns))]); ok {
			t.Columns[first[0]].Indexed = true
		}
		if at, ok := positions(index.Columns); ok && index.Key && !r.Lax {
			t.Keys = append(t.Keys, source.Key{Name: index.Name, Primary: index.Primary, Columns: at})
			keys = append(keys, fmt.Sprint(at))
		}
	}
	for _, f := range r.References {
		if at, ok := positions(f.Columns); ok && !r.Lax {
			t.ForeignKeys = append(t.ForeignKeys, source.ForeignKey{Name: f.Name, Columns: at, Table: f.Table, Referenced: f.Referenced})
		}
	}
	if r.Lax {
		// Its log lacks the children's changes, and ONLY no longer means the whole table.
		facts = append(facts, "inherited")
	}
	t.Signature = remote.Signature(facts, keys)
	return t
}
