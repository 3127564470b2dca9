package catalog_test

import (
	"fmt"
	"testing"

	"starcast/federation/catalog"
	"starcast/federation/source"
	"starcast/federation/source/postgres"
	"starcast/internal/config"
	"starcast/internal/pgtest"
	"starcast/internal/sqlerr"
)

// sharded returns a source with one database for each script.
func sharded(t *testing.T, name string, options map[string]config.Table, scripts ...string) (*catalog.Source, []*pgtest.Database) {
	var shards []source.Shard
	var dbs []*pgtest.Database
	for _, sql := range scripts {
		db := pgtest.NewDatabase(t)
		db.Exec(t, sql)
		shard := postgres.New(name, db.URL, postgres.Options{})
		t.Cleanup(shard.Close)
		shards, dbs = append(shards, shard), append(dbs, db)
	}
	s := sourceOf(name, shards...)
	s.Options = options
	return s, dbs
}

func TestShardsMustAgreeOnColumns(t *testing.T) {
	s, dbs := sharded(t, "s", nil,
		`CREATE TABLE typed (a int); CREATE TABLE lonely (a int); CREATE TABLE narrow (a int); CREATE TABLE wide (a int, b int);
		CREATE TYPE mood AS ENUM ('a'); CREATE TABLE moods (a mood); CREATE TABLE shuffled (a int NOT NULL, b text NOT NULL)`,
		`CREATE TABLE typed (a int8); CREATE TABLE narrow (a int, b int); CREATE TABLE wide (a int);
		CREATE TYPE mood AS ENUM ('b'); CREATE TABLE moods (a mood); CREATE TABLE shuffled (b text PRIMARY KEY, a int)`)
	k := newKeeper(t, catalog.Options{}, s)
	c, changed := k.Refresh(t.Context())
	expect(t, "changed at first", changed, true)
	for _, name := range []string{"typed", "lonely", "narrow", "wide", "moods"} {
		expectError(t, c.Table("s", name).Err, `"s.`+name+`"`, `"s/1"`, `"s/2"`)
	}
	shuffled := c.Table("s", "shuffled")
	second := shuffled.PerShard[1]
	expect(t, "error", shuffled.Err, nil)
	expect(t, "not null", fmt.Sprint(shuffled.Columns[0].NotNull, shuffled.Columns[1].NotNull), "false true")
	expect(t, "second shard's order", second.Columns[0].Name+second.Columns[second.Keys[0].Columns[0]].Name, "ab")

	dbs[1].Exec(t, "INSERT INTO shuffled SELECT g, g FROM generate_series(1, 1000) g; ANALYZE shuffled")
	c, changed = k.Refresh(t.Context())
	expect(t, "changed by rows", changed, false)
	expect(t, "rows", c.Table("s", "shuffled").Rows, 1000)
	dbs[0].Exec(t, "ALTER TABLE typed ALTER a TYPE int8")
	c, changed = k.Refresh(t.Context())
	expect(t, "changed by a type", changed, true)
	expect(t, "error once they agree", c.Table("s", "typed").Err, nil)
}

func TestCopiesAreAnErrorUntilDeclared(t *testing.T) {
	script := func(order string, offset int) string {
		return fmt.Sprintf(`CREATE TABLE small AS SELECT g FROM generate_series(1, 5) g ORDER BY g %[1]s; CREATE VIEW shown AS TABLE small;
			CREATE TABLE large AS SELECT g FROM generate_series(1, 6000) g ORDER BY g %[1]s; ALTER TABLE large ADD PRIMARY KEY (g);
			CREATE TABLE keyless AS SELECT generate_series(1, 6000); CREATE TABLE copied AS TABLE small; CREATE TABLE alike AS TABLE small;
			CREATE TABLE spread AS SELECT g + %[2]d FROM large; CREATE TABLE later (a int)`, order, offset)
	}
	s, dbs := sharded(t, "s", map[string]config.Table{"copied": {Replicated: new(true)}, "alike": {Replicated: new(false)}},
		script("ASC", 0), script("DESC", 6000))
	k := newKeeper(t, catalog.Options{}, s)
	c, _ := k.Refresh(t.Context())
	for _, name := range []string{"small", "shown", "large", "keyless"} {
		expectError(t, c.Table("s", name).Err, `"s/1" and "s/2"`, "sources.s.tables."+name, "replicated: true")
	}
	for _, name := range []string{"copied", "alike", "spread", "later"} {
		expect(t, "error of "+name, c.Table("s", name).Err, nil)
	}

	for _, db := range dbs {
		db.Exec(t, "INSERT INTO later VALUES (1)")
	}
	_, err := s.Shards[0].Open(t.Context(), c.Table("s", "later").PerShard[:1], source.Session{})
	expect(t, "first rows ask for a refresh", sqlerr.Is(err, sqlerr.SchemaChanged), true)
	dbs[0].Exec(t, "UPDATE small SET g = -g")
	c, _ = k.Refresh(t.Context())
	expectError(t, c.Table("s", "later").Err, "looks the same")
	expect(t, "error once they differ", c.Table("s", "small").Err, nil)
}

func TestOptionsAndKeys(t *testing.T) {
	const script = `CREATE TABLE currency (id int PRIMARY KEY); CREATE TABLE notes (id int PRIMARY KEY);
		CREATE TABLE orders (id int PRIMARY KEY, number int UNIQUE, currency int REFERENCES currency, note int REFERENCES notes);
		CREATE TABLE items (order_id int8 REFERENCES orders, line int, PRIMARY KEY (order_id, line));
		CREATE TABLE taxes (order_id int); CREATE TABLE labels (name text); CREATE TABLE typo (a int); CREATE TABLE orphan (a int)`
	s, _ := sharded(t, "s", map[string]config.Table{
		"currency": {Replicated: new(true), Cache: true},
		"orders":   {ShardKey: []string{"id"}},
		"items":    {ShardKey: []string{"order_id"}, ColocateWith: "orders"},
		"taxes":    {ShardKey: []string{"order_id"}, ColocateWith: "orders"},
		"labels":   {ShardKey: []string{"name"}, ColocateWith: "orders"},
		"typo":     {ShardKey: []string{"b"}},
		"orphan":   {ShardKey: []string{"a"}, ColocateWith: "nothing"},
		"missing":  {Cache: true},
	}, script, script)
	c, _ := newKeeper(t, catalog.Options{}, s).Refresh(t.Context())
	for name, want := range map[string]string{"currency": "1 0 ", "notes": "0 0 ", "orders": "1 1 items", "items": "1 1 items", "taxes": "0 0 items"} {
		table := c.Table("s", name)
		expect(t, "keys, references and colocation of "+name, fmt.Sprint(len(table.Keys), len(table.ForeignKeys), " ", table.Colocation), want)
	}
	expect(t, "cache", c.Table("s", "currency").Cache, true)
	expectError(t, c.Table("s", "labels").Err, `column "name" cannot be compared with column "id"`)
	expectError(t, c.Table("s", "typo").Err, `column "b" does not exist`, "sources.s.tables.typo.shard_key")
	expectError(t, c.Table("s", "orphan").Err, `table "nothing" does not exist`)
	expectError(t, c.Source("s").Problems[0], `no table "missing"`)
}

func TestTypesOfOneNameAreOneTypeOnlyIfAlike(t *testing.T) {
	script := func(labels string) string {
		return "CREATE TYPE mood AS ENUM (" + labels + `); CREATE DOMAIN feeling AS mood; CREATE DOMAIN code AS int;
			CREATE TABLE t (a mood, b mood[], c feeling, d code)`
	}
	a, _ := sharded(t, "a", nil, script("'x', 'y'"))
	b, _ := sharded(t, "b", nil, script("'y', 'x'"))
	c, _ := newKeeper(t, catalog.Options{}, a, b).Refresh(t.Context())
	var names []string
	for _, column := range c.Table("b", "t").Columns {
		names = append(names, column.Type.User.Name)
	}
	expect(t, "names", fmt.Sprint(names), `[public."b_mood" public."b_mood"[] public."b_feeling" public."code"]`)
	expect(t, "types", len(c.Types), 5)
	expect(t, "base", c.Types[4].Base.User.Name, `public."b_mood"`)

	table := c.Table("b", "t")
	snap, err := b.Shards[0].Open(t.Context(), table.PerShard, source.Session{})
	if err != nil {
		t.Fatal(err)
	}
	snap.Close()
}
