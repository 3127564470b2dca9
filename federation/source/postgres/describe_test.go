package postgres

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"starcast/federation/source"
	"starcast/federation/source/remote"
	"starcast/internal/pgtest"
	"starcast/internal/sqlerr"
)

func TestTypesAreMappedAndRead(t *testing.T) {
	u := newUpstream(t, Options{}, `
		CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE SCHEMA other; CREATE TYPE other.mood AS ENUM ('up');
		CREATE DOMAIN price AS numeric(8, 2); CREATE DOMAIN feeling AS mood; CREATE TYPE pair AS (a int, b int);
		CREATE DOMAIN wrapped AS pair;
		CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		CREATE TABLE "odd ""name'\" (a varchar(5) COLLATE "C", b int[], c mood, d mood[], e price, f feeling, g pair, h regclass,
			i aclitem[], j text COLLATE loose, k other.mood, l wrapped, m price[], n regclass[], o name);
		INSERT INTO "odd ""name'\" VALUES ('x', '{1}', 'ok', '{sad,ok}', 1.5, 'sad', (1, 2), 'pg_class', '{}', 'J', 'up', (3, 4), '{2}', '{pg_class}', 'o')`)
	schema := u.describe()
	table := schema.Tables[0]
	var got []string
	for _, c := range table.Columns {
		text := fmt.Sprint(c.Type.OID, " ", c.Type.Mod, " ", c.Type.Collation)
		if c.Type.User != nil {
			text += fmt.Sprint(c.Type.User.Name, c.Type.User.Labels)
		}
		if c.AsText {
			text = "as text"
		}
		got = append(got, strings.TrimSpace(text))
	}
	expect(t, "types", strings.Join(got, "; "), `1043 9 "C"; 1007 -1; 25 -1 public."mood"[sad ok]; 1009 -1 public."mood"[][sad ok]; `+
		`1700 524294 public."price"[]; 25 -1 public."feeling"[sad ok]; as text; as text; as text; 25 -1 public."loose"; `+
		`25 -1 public."other_mood"[up]; as text; as text; as text; 19 -1 "C"`)
	expect(t, "loose", table.Columns[9].Type.Loose, true)
	expect(t, "definitions", remote.List(schema.Types, func(d source.TypeDefinition) string { return d.Name }), "mood, price, feeling, other_mood")
	expect(t, "collation", schema.Collations[0], source.Collation{Name: "loose", Provider: "icu", Locale: "und-u-ks-level2", Loose: true})
	expect(t, "default collation", schema.Collation, source.Collation{Provider: "icu", Locale: "en-US"})
	expect(t, "row", strings.Join(firstRow(t, u.open(table), table), " "), `x {1} ok {"sad","ok"} 1.50 sad (1,2) pg_class {} J up (3,4) {2.00} {pg_class} o`)
}

func TestOnlyConstraintsThatAlwaysHoldAreDescribed(t *testing.T) {
	schema := newUpstream(t, Options{}, `
		CREATE TABLE t (gone int, a int PRIMARY KEY, b int UNIQUE DEFERRABLE, c int, d int, e int, f text);
		ALTER TABLE t DROP gone; COMMENT ON TABLE t IS 'things'; COMMENT ON COLUMN t.b IS 'bee';
		CREATE UNIQUE INDEX ON t (c) WHERE c > 0; CREATE UNIQUE INDEX ON t (e, d) INCLUDE (c); CREATE UNIQUE INDEX ON t (lower(f));
		CREATE TABLE r (x int, y int, z int, FOREIGN KEY (y, x) REFERENCES t (e, d));
		ALTER TABLE r ADD FOREIGN KEY (z) REFERENCES t NOT VALID;
		CREATE TABLE parent (a int PRIMARY KEY); CREATE TABLE child () INHERITS (parent);
		CREATE TABLE parts (a int PRIMARY KEY) PARTITION BY HASH (a); CREATE TABLE part PARTITION OF parts FOR VALUES WITH (MODULUS 1, REMAINDER 0)`).describe()
	table := find(schema, "t")
	expect(t, "keys", fmt.Sprint(table.Keys), "[{t_pkey true [0]} {t_e_d_c_idx false [4 3]}]")
	expect(t, "indexed", remote.List(table.Columns, func(c source.Column) string { return fmt.Sprint(c.Indexed) }), "true, true, false, false, true, false")
	expect(t, "comments", table.Comment+table.Columns[1].Comment, "thingsbee")
	expect(t, "references", fmt.Sprint(find(schema, "r").ForeignKeys), "[{r_y_x_fkey [1 0] t [e d]}]")
	expect(t, "keys of a parent", len(find(schema, "parent").Keys), 0)
	expect(t, "keys of a partitioned table", len(find(schema, "parts").Keys), 1)
}

func TestEstimatesFollowThePresentSize(t *testing.T) {
	u := newUpstream(t, Options{}, `
		CREATE TABLE fresh WITH (autovacuum_enabled = off) AS SELECT g AS a, g % 10 AS b FROM generate_series(1, 10000) g;
		CREATE TABLE grown (LIKE fresh) WITH (autovacuum_enabled = off); INSERT INTO grown SELECT * FROM fresh LIMIT 2000; ANALYZE grown;
		INSERT INTO grown SELECT * FROM fresh OFFSET 2000;
		CREATE TABLE parts (a int, b int) PARTITION BY LIST (b); CREATE TABLE p0 PARTITION OF parts FOR VALUES IN (0);
		CREATE TABLE p1 PARTITION OF parts DEFAULT; INSERT INTO parts SELECT * FROM fresh;
		CREATE VIEW everything AS SELECT * FROM grown; CREATE MATERIALIZED VIEW unfilled AS SELECT 1 WITH NO DATA`)
	schema := u.describe()
	for _, name := range []string{"fresh", "grown", "parts", "everything"} {
		if rows := find(schema, name).Rows; math.Abs(rows-10000) > 1500 {
			t.Errorf("%s has an estimate of %v rows", name, rows)
		}
	}
	expect(t, "distinct", find(schema, "grown").Columns[1].Distinct, 10)

	_, err := u.Connect(t).Exec(t.Context(), "BEGIN; TRUNCATE grown")
	must(t, err)
	expect(t, "tables while one is locked", len(u.describe().Tables), len(schema.Tables))
}

func TestOnlyReadableColumnsAppear(t *testing.T) {
	db := pgtest.NewDatabase(t)
	url := asNewRole(t, db, numbers+`CREATE TABLE hidden (a int); ALTER TABLE numbers ADD secret serial PRIMARY KEY;
		CREATE TABLE open (a int); GRANT SELECT ON open TO {role}; GRANT SELECT (n) ON numbers TO {role}; CREATE SCHEMA closed`)
	u := reach(t, db, url, Options{PartPages: 1})
	schema := u.describe()
	table := find(schema, "numbers")
	expect(t, "tables", len(schema.Tables), 2)
	expect(t, "columns and keys", len(table.Columns)+len(table.Keys), 1)
	expectSeries(t, u.open(table), columns(table, 0), 2, 20000)

	db.Exec(t, "REVOKE ALL ON open FROM "+db.Name+"_reader")
	_, err := u.tryOpen(find(schema, "open"))
	expectError(t, err, sqlerr.InsufficientPrivilege, "open", `"sales/1"`, "Grant role")
	_, err = reach(t, db, url, Options{Schema: "closed"}).shard.Describe(t.Context())
	expectError(t, err, sqlerr.InsufficientPrivilege, `"closed"`, "USAGE")
	_, err = reach(t, db, url, Options{Schema: "missing"}).shard.Describe(t.Context())
	expectError(t, err, invalidSchemaName, `"missing"`)
}
