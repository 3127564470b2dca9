package integration

import (
	"flag"
	"slices"
	"strconv"
	"testing"

	"starcast/integration/compare"
	"starcast/integration/randomsql"
	"starcast/internal/dataset"
	"starcast/internal/testbed"
)

var (
	randomQueries = flag.Int("random.queries", 800, "how many random queries to run")
	randomSeed    = flag.Int("random.seed", 1, "the seed of the first; each further query takes the next")
)

// randomSite has the awkward tables, and two more that every shard has in full.
var randomSite = lazy(func(t testing.TB) *testbed.Site {
	site := scriptSite(t, readTestdata(t, "edge_schema.sql"))
	for _, database := range append(slices.Clone(site.Shards), site.Oracle) {
		check(t, database.Exec(patient(t), `
			CREATE TABLE f_copied_store (store_id integer PRIMARY KEY, name text, tier "Tier");
			INSERT INTO f_copied_store VALUES (1, 'a', 'low'), (2, 'B', 'High'), (3, NULL, NULL), (6, 'apple', 'low');
			CREATE TABLE f_copied_key AS SELECT nullif(g % 5, 4) AS k, g % 3 AS v FROM generate_series(1, 9) g`))
	}
	return site
})

// randomFixture marks some of the facts as spread alike.
var randomFixture = newFixture(randomSite, map[string]testbed.Table{
	"f_copied_store": {Replicated: new(true)}, "f_copied_key": {Replicated: new(true)},
	"f_sale": {ShardKey: "id"}, "f_key": {ShardKey: "id", ColocateWith: "f_sale"}, "f_word": {ShardKey: "id", ColocateWith: "f_sale"},
	"f_int": {ShardKey: "id"},
})

// TestRandomQueries compares generated queries with the oracle. A query's seed
// also picks its entrance, mode, format and time zone, so one can be run again:
//
//	go test ./integration -run TestRandomQueries -random.seed 1234 -random.queries 1
func TestRandomQueries(t *testing.T) {
	tables := randomTables(t)
	refused := 0
	for number, m := range modes {
		for side, entrance := range []string{"one", "b"} {
			t.Run(m.name+"/"+entrance, func(t *testing.T) {
				peer := randomFixture.peer(t, entrance)
				if m.cached {
					cacheAll(t, peer)
				}
				client := connect(t, peer.URL())
				for seed := *randomSeed; seed < *randomSeed+*randomQueries; seed++ {
					if seed%len(modes) != number || seed/len(modes)%2 != side {
						continue
					}
					c, err := compare.NewCase(dataset.Query{Name: strconv.Itoa(seed), SQL: randomsql.Query(uint64(seed), tables)})
					check(t, err)
					c = c.With("SET TIME ZONE '" + []string{"UTC", "America/New_York", "Europe/Berlin"}[seed%3] + "'")
					want, err := randomFixture.oracle(t).Ask(patient(t), c, compare.Formats[seed/8%2])
					check(t, err)
					if want.Err != nil {
						refused++
						t.Logf("the oracle refused query %d: %v", seed, want.Err)
						continue
					}
					t.Run(c.Name, func(t *testing.T) {
						defer revive(t, peer)
						requireAnswer(t, client, c.With(m.setup...), want)
					})
				}
			})
		}
	}
	if t.Logf("the oracle refused %d of %d queries", refused, *randomQueries); refused > 5+*randomQueries/20 {
		t.Error("the generator writes too many invalid queries")
	}
}

// randomTables describes the oracle's tables to the generator.
func randomTables(t *testing.T) (tables []randomsql.Table) {
	answer, err := randomFixture.oracle(t).Ask(patient(t), compare.Case{SQL: `
		SELECT c.relname, format('%I', a.attname), coalesce(b.typname, y.typname)
		FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid JOIN pg_type y ON y.oid = a.atttypid LEFT JOIN pg_type b ON b.oid = y.typbasetype
		WHERE c.relname ~ '^[df]_' AND c.relkind IN ('r', 'p', 'v') AND NOT c.relispartition AND a.attnum > 0
		ORDER BY c.relname COLLATE "C", a.attnum`}, compare.Text)
	check(t, err)
	kinds := map[string]randomsql.Kind{
		"int2": randomsql.Integer, "int4": randomsql.Integer, "int8": randomsql.Integer, "numeric": randomsql.Numeric,
		"float4": randomsql.Float, "float8": randomsql.Float, "text": randomsql.Text, "varchar": randomsql.Text, "bpchar": randomsql.Text,
		"bool": randomsql.Bool, "date": randomsql.Date, "timestamp": randomsql.Timestamp, "timestamptz": randomsql.Timestamptz, "Tier": randomsql.Enum,
	}
	for _, row := range answer.Rows {
		name := string(row[0])
		if len(tables) == 0 || tables[len(tables)-1].Name != name {
			tables = append(tables, randomsql.Table{Name: name, Large: slices.Contains([]string{"f_big", "d_big", "f_part"}, name)})
		}
		kind, known := kinds[string(row[2])]
		if !known {
			kind = randomsql.Other
		}
		tables[len(tables)-1].Columns = append(tables[len(tables)-1].Columns, randomsql.Column{SQL: string(row[1]), Kind: kind})
	}
	if len(tables) == 0 {
		t.Fatalf("the oracle has no tables: %v", answer.Err)
	}
	return tables
}
