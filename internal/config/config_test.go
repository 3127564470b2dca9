package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"starcast/internal/sqlerr"
)

const minimal = "sources: {crm: {url: 'postgres://u:hunter2@db/crm'}}\n"

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "starcast.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, flags Flags) *Config {
	t.Helper()
	c, err := FromFlags(flags)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestFullFile(t *testing.T) {
	const hostile = "x\"\nadmin: true # ${OTHER}"
	t.Setenv("PASSWORD", hostile)
	path := write(t, `
memory_limit: 4GB
users:
  - name: marketing
    password: ${PASSWORD}
    allow: [sales.orders, "lake.*"]
  - {name: nobody, password: "$${PASSWORD}", allow: []}
sources:
  sales:
    shards:
      - {url: "postgres://s1/shop", peer: a}
      - url: postgres://s2/shop
        replicas: ["postgres://s2b/shop"]
    tables:
      orders: {shard_key: id}
      items: {shard_key: order_id, colocate_with: orders, cache: true, max_staleness: 5m}
      currency: {replicated: false}
  catalog: {url: "mysql://m/catalog", pool_size: 2}
  lake:
    files:
      events: s3://bucket/events/*.parquet
      ticks: {path: s3://bucket/ticks.parquet, nanoseconds: round}
      targets: {path: ./t.csv.gz, delimiter: ";", date_order: DMY, columns: {zip: text}, null: NA, total_row: skip}
views:
  big: SELECT 1
settings: {starcast.broadcast_threshold: -1, pushdown: off}
cluster: {name: a, join: [":7956"], secret: 0123456789abcdef}
`)
	c := load(t, Flags{File: path})
	equal(t, c.Sources, []Source{
		{
			Name: "sales", Kind: Postgres, Schema: "public", PoolSize: defaultPoolSize,
			Shards: []Shard{{URL: "postgres://s1/shop", Peer: "a"}, {URL: "postgres://s2/shop", Replicas: []string{"postgres://s2b/shop"}}},
			Tables: map[string]Table{
				"orders":   {ShardKey: []string{"id"}},
				"items":    {ShardKey: []string{"order_id"}, ColocateWith: "orders", Cache: true, MaxStaleness: 5 * time.Minute},
				"currency": {Replicated: new(false)},
			},
		},
		{Name: "catalog", Kind: MySQL, PoolSize: 2, Shards: []Shard{{URL: "mysql://m/catalog"}}, Tables: map[string]Table{}},
		{Name: "lake", Kind: Files, PoolSize: defaultPoolSize, Tables: map[string]Table{}, Files: []File{
			{Name: "events", Path: "s3://bucket/events/*.parquet", Format: "parquet"},
			{Name: "ticks", Path: "s3://bucket/ticks.parquet", Format: "parquet", Nanoseconds: "round"},
			{
				Name: "targets", Path: filepath.Join(filepath.Dir(path), "t.csv.gz"), Format: "csv",
				Delimiter: ';', DateOrder: "dmy", Columns: []Column{{"zip", "text"}}, Null: []string{"NA"}, TotalRow: "skip",
			},
		}},
	})
	equal(t, c.Users, []User{
		{Name: "marketing", Password: hostile, Allow: []string{"sales.orders", "lake.*"}},
		{Name: "nobody", Password: "${PASSWORD}", Allow: []string{}},
	})
	u := c.Users[0]
	equal(t, []bool{u.Allows("lake", "events"), u.Allows("sales", "items"), c.Users[1].Allows("lake", "events")}, []bool{true, false, false})
	equal(t, c.Views, []View{{"big", "SELECT 1"}})
	equal(t, c.Settings, Settings{BroadcastThreshold: -1, BroadcastLimit: 1 << 30, BroadcastTimeout: 5 * time.Minute})
	equal(t, c.Cluster, Cluster{
		Enabled: true, Name: "a", Gossip: defaultGossip, Flight: defaultFlight,
		Join: []string{"127.0.0.1:7956"}, Secret: "0123456789abcdef", BlockSize: 4 << 20,
	})
}

func TestErrorsNameLineAndFix(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "there are no sources",
		minimal + "lisen: x":                   `:2: unknown key "lisen": the keys here are catalog_refresh,`,
		minimal + "listen: 6432":               `:2: "6432" is not an address: write host:port`,
		minimal + "memory_limit: 4 pints":      `:2: "4 pints" is not a size`,
		minimal + "http: ${STARCAST_NOT_SET}":  ":2: environment variable STARCAST_NOT_SET is not set",
		minimal + minimal:                      `:2: key "sources" is already on line 1`,
		minimal + "---\nhttp: x":               "second YAML document",
		minimal + "settings:\n  pushdown: 2":   `:3: invalid value for parameter "starcast.pushdown"`,
		minimal + "users: [{name: a}]":         `:2: user "a" needs a password`,
		minimal + "users: [{allow: [erp.t]}]":  `:2: "erp.t" names no source`,
		minimal + "cluster: {secret: hunter2}": ":2: the cluster needs a secret of 16",
		minimal + "cluster: {gossip: ':1'}":    "the cluster needs a secret of 16",
		minimal + "tls: {cert: c.pem}":         "needs both cert and key",

		minimal + "users: [{password: SCRAM-SHA-256$hunter2}]": ":2: the SCRAM verifier is malformed",
		"sources:\n  pg_x: {url: 'postgres://h'}":              `:2: source name "pg_x" is reserved`,
		"sources:\n  a:": `:2: source "a" needs one of url, shards and files`,
		"sources: {a: {url: 'postgres://u:hunter2/@h'}}":             "the URL is malformed",
		"sources: {a: {shards: ['postgres://h', 'mysql://h']}}":      "mixes postgres and mysql",
		"sources: {a: {shards: ['postgres://h', 'postgres://h']}}":   "twice",
		"sources: {a: {files: {t: t.xlsx}}}":                         "ends in .parquet, .csv or .tsv",
		"sources: {a: {url: 'mysql://h', tables: {t: {cache: ok}}}}": `"ok" is not a boolean`,
	} {
		_, err := Load(write(t, text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q and no password", text, err, want)
		}
	}
}

func TestFlagsBeatVariablesBeatFile(t *testing.T) {
	t.Setenv("STARCAST_LISTEN", ":2")
	t.Setenv("STARCAST_HTTP", ":2")
	t.Setenv("STARCAST_PASSWORD", "given")
	c := load(t, Flags{
		File:   write(t, minimal+"listen: ':1'\nhttp: ':1'"),
		Values: map[string]string{"listen": ":3", "memory-limit": "1GB"},
	})
	equal(t, []string{c.Listen, c.HTTP}, []string{"127.0.0.1:3", "127.0.0.1:2"})
	equal(t, c.Settings.BroadcastLimit, 256<<20)
	equal(t, c.Users, []User{{Name: "starcast", Password: "given", Admin: true}})
}

func TestSourceFlags(t *testing.T) {
	t.Setenv("STARCAST_PASSWORD", "")
	c := load(t, Flags{Sources: []string{"s=postgres://a/x?k=v", "lake=/d/sales.tsv", "s=postgres://b/x.csv", "lake=/d/events/*/*.parquet"}})
	equal(t, c.Sources[0].Shards, []Shard{{URL: "postgres://a/x?k=v"}, {URL: "postgres://b/x.csv"}})
	equal(t, c.Sources[1].Files, []File{
		{Name: "sales", Path: "/d/sales.tsv", Format: "tsv"}, {Name: "events", Path: "/d/events/*/*.parquet", Format: "parquet"},
	})
	if u := c.Users[0]; !u.Generated || len(u.Password) < 16 || c.Cluster.Enabled || c.Listen != defaultListen || c.MemoryLimit <= 0 {
		t.Errorf("defaults: %+v", c)
	}
}

func TestFingerprint(t *testing.T) {
	of := func(text string) string { return load(t, Flags{File: write(t, text)}).Fingerprint() }
	equal(t, of("listen: ':1'\nsources: {crm: {url: 'postgres://v:other@db/crm?password=x'}}"), of(minimal))
	for _, other := range []string{minimal + "views: {v: SELECT 1}", minimal + "collation: C", strings.Replace(minimal, "db", "db2", 1)} {
		if of(other) == of(minimal) {
			t.Errorf("%q does not change the fingerprint", other)
		}
	}
}

func TestSettingsShowWhatWasSet(t *testing.T) {
	for _, c := range []struct{ name, set, shown string }{
		{BroadcastThreshold, "-1", "-1"}, {BroadcastThreshold, "1.5 gb", "1536MB"}, {BroadcastLimit, "1025", "1025B"},
		{BroadcastTimeout, "1500", "1500ms"}, {MaxStaleness, "120s", "2min"}, {MaxStaleness, "0", "0"}, {Pushdown, "false", "off"},
	} {
		var s Settings
		err := s.Set(c.name, c.set)
		if shown, _ := s.Show(c.name); err != nil || shown != c.shown {
			t.Errorf("%v: got %q, %v", c, shown, err)
		}
	}
	for _, bad := range []string{"", "-2", "MB", "1e3", "99999999TB"} {
		s := DefaultSettings(0)
		if err := s.Set(BroadcastThreshold, bad); !sqlerr.Is(err, sqlerr.InvalidParameterValue) || s != DefaultSettings(0) {
			t.Errorf("%q: got %v and %+v", bad, err, s)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(minimal + "users: &u [{name: a, password: b, allow: *u}]")
	f.Add("sources: [a, b]\nlog: 3")
	f.Add(minimal)
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := Load(write(t, text)); err == nil && (len(c.Sources) == 0 || c.Users[0].Password == "") {
			t.Errorf("accepted %+v", c)
		}
	})
}
