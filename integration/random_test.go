package integration

import (
	"flag"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"starcast/integration/compare"
	"starcast/integration/randomsql"
	"starcast/internal/dataset"
	"starcast/internal/testbed"
)

var (
	randomQueries = flag.Int("random.queries", 640, "how many random queries to run")
	randomSeed    = flag.Int("random.seed", 1, "the seed of the first; each further query takes the next")
)

// exaggeration gives most tables statistics that claim a thousand times their rows,
// so that small tables get the plans of large ones.
const exaggeration = `ANALYZE;
	UPDATE pg_statistic SET stadistinct = -stadistinct * reltuples FROM pg_class c WHERE c.oid = starelid AND stadistinct > -1 AND stadistinct < 0;
	UPDATE pg_class SET reltuples = reltuples * 1000 WHERE relname ~ '^(f_[^cn]|d_[bkw])' AND reltuples > 0`

// newRandomFixture has the awkward tables, a star, and two tables that every shard
// has in full. Some of the facts are spread alike.
func newRandomFixture(statistics string) *fixture {
	return newFixture(lazy(func(t testing.TB) *testbed.Site {
		site := scriptSite(t, readTestdata(t, "edge_schema.sql")+readTestdata(t, "star_schema.sql")+readTestdata(t, "declared_schema.sql"))
		for _, database := range append(slices.Clone(site.Shards), site.Oracle) {
			check(t, database.Exec(patient(t), `
				CREATE TABLE f_copied_store (store_id integer PRIMARY KEY, name text, tier "Tier");
				INSERT INTO f_copied_store VALUES (1, 'a', 'low'), (2, 'B', 'High'), (3, NULL, NULL), (6, 'apple', 'low');
				CREATE TABLE f_copied_key AS SELECT nullif(g % 5, 4) AS k, g % 3 AS v FROM generate_series(1, 9) g`))
		}
		for _, database := range append(slices.Clone(site.Shards), site.Dimensions) {
			check(t, database.Exec(patient(t), statistics))
		}
		check(t, site.Oracle.Exec(patient(t), "ANALYZE"))
		return site
	}), map[string]testbed.Table{
		"f_copied_store": {Replicated: new(true)}, "f_copied_key": {Replicated: new(true)},
		"f_sale": {ShardKey: "id"}, "f_key": {ShardKey: "id", ColocateWith: "f_sale"}, "f_word": {ShardKey: "id", ColocateWith: "f_sale"},
		"f_int": {ShardKey: "id"},
	})
}

var randomFixture, exaggeratedFixture = newRandomFixture(""), newRandomFixture(exaggeration)

var zones = []string{"UTC", "America/New_York", "Europe/Berlin"}

// inEachZone returns a client for each zone, whose sessions begin with the given SET
// statements in force. Running those around each query would take much of the time.
func inEachZone(t *testing.T, address string, setup []string) (clients []*compare.Client) {
	u, err := url.Parse(address)
	check(t, err)
	parameters := u.Query()
	for _, statement := range setup {
		name, value, _ := strings.Cut(strings.TrimPrefix(statement, "SET "), " = ")
		parameters.Set(name, value)
		u.RawQuery = parameters.Encode()
		shown, err := connect(t, u.String()).Ask(patient(t), compare.Case{SQL: "SHOW " + name}, compare.Text)
		if check(t, err); len(shown.Rows) != 1 || string(shown.Rows[0][0]) != value {
			t.Fatalf("%s is %q", name, shown.Rows)
		}
	}
	for _, zone := range zones {
		parameters.Set("timezone", zone)
		u.RawQuery = parameters.Encode()
		clients = append(clients, connect(t, u.String()))
	}
	return clients
}

// TestRandomQueries compares generated queries with the oracle. A query's seed
// also picks its entrance, mode, format and time zone, so one can be run again:
//
//	go test ./integration -run TestRandomQueries -random.seed 1234 -random.queries 1
func TestRandomQueries(t *testing.T) {
	tables := randomTables(t)
	oracles := inEachZone(t, randomFixture.site(t).Oracle.URL(), nil)
	refused := 0
	for number, m := range modes {
		for side, entrance := range []string{"one", "b"} {
			t.Run(m.name+"/"+entrance, func(t *testing.T) {
				peer := []*fixture{randomFixture, exaggeratedFixture}[side].peer(t, entrance)
				if m.cached {
					cacheAll(t, peer)
				}
				clients := inEachZone(t, peer.URL(), m.setup)
				for seed := *randomSeed; seed < *randomSeed+*randomQueries; seed++ {
					if seed%len(modes) != number || seed/len(modes)%2 != side {
						continue
					}
					c, err := compare.NewCase(dataset.Query{Name: strconv.Itoa(seed), SQL: randomsql.Query(uint64(seed), tables)})
					check(t, err)
					c.Rules.Folded = strings.Contains(c.SQL, "CASE") || strings.Contains(c.SQL, "coalesce")
					want, err := oracles[seed%len(zones)].Ask(patient(t), c, compare.Formats[seed/8%2])
					check(t, err)
					if want.Err != nil {
						refused++
						t.Logf("the oracle refused query %d: %v", seed, want.Err)
						continue
					}
					t.Run(c.Name+" in "+path.Base(zones[seed%len(zones)]), func(t *testing.T) {
						defer revive(t, peer)
						requireAnswer(t, clients[seed%len(zones)], c, want)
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
		SELECT c.relname, format('%I', a.attname), coalesce(b.typname, y.typname), format_type(coalesce(b.oid, y.oid), -1)
		FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid JOIN pg_type y ON y.oid = a.atttypid LEFT JOIN pg_type b ON b.oid = y.typbasetype
		WHERE c.relname ~ '^[df]_(?!x_)' AND c.relkind IN ('r', 'p', 'v') AND NOT c.relispartition AND a.attnum > 0
		ORDER BY c.relname COLLATE "C", a.attnum`}, compare.Text)
	check(t, err)
	kinds := map[string]randomsql.Kind{
		"int2": randomsql.Integer, "int4": randomsql.Integer, "int8": randomsql.Integer, "numeric": randomsql.Numeric,
		"float4": randomsql.Float, "float8": randomsql.Float, "text": randomsql.Text, "varchar": randomsql.Text, "bpchar": randomsql.Text,
		"bool": randomsql.Bool, "date": randomsql.Date, "timestamp": randomsql.Timestamp, "timestamptz": randomsql.Timestamptz, "Tier": randomsql.Enum,
		"interval": randomsql.Interval, "uuid": randomsql.UUID, "inet": randomsql.Inet, "_int4": randomsql.Array,
	}
	for _, row := range answer.Rows {
		name := string(row[0])
		if len(tables) == 0 || tables[len(tables)-1].Name != name {
			tables = append(tables, randomsql.Table{Name: name, Large: slices.Contains([]string{"f_big", "d_big", "f_part"}, name), Samples: map[string][]string{}})
		}
		kind, known := kinds[string(row[2])]
		if !known {
			kind = randomsql.Other
		}
		table, column := &tables[len(tables)-1], string(row[1])
		table.Columns = append(table.Columns, randomsql.Column{SQL: column, Kind: kind})
		samples, err := randomFixture.oracle(t).Ask(patient(t), compare.Case{
			SQL: fmt.Sprintf("SELECT quote_nullable(%s) FROM %s t ORDER BY md5(t::text) LIMIT 8", column, name),
		}, compare.Text)
		check(t, err)
		for _, sample := range samples.Rows {
			table.Samples[column] = append(table.Samples[column], fmt.Sprintf("%s::%s", sample[0], row[3]))
		}
	}
	if len(tables) == 0 {
		t.Fatalf("the oracle has no tables: %v", answer.Err)
	}
	take := func(name string) randomsql.Table {
		i := slices.IndexFunc(tables, func(table randomsql.Table) bool { return table.Name == name })
		table := tables[i]
		tables = slices.Delete(tables, i, i+1)
		return table
	}
	fact := take("f_line")
	fact.Dimensions = []randomsql.Table{take("d_shop"), take("d_good"), take("d_day"), take("d_offer"), take("d_way")}
	return append(tables, fact)
}
