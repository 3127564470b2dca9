package integration

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"starcast/integration/compare"
	"starcast/internal/dataset"
	"starcast/internal/ssb"
	"starcast/internal/testbed"
	"starcast/internal/tpch"
)

// suite is a list of cases, and the data that they read.
type suite struct {
	name    string
	fixture *fixture
	queries func(testing.TB) []dataset.Query
}

var suites = []suite{
	{"edge", edgeFixture, fromFile("edge.sql")},
	{"idioms", edgeFixture, fromFile("idioms.sql")},
	{"declared", exaggeratedFixture, fromFile("declared.sql")},
	{"ssb", ssbFixture, builtIn(ssb.Queries)},
	{"tpch", tpchFixture, builtIn(tpch.Queries)},
	{"bi", tpchFixture, fromFile("bi.sql")},
	{"shortcuts", tpchFixture, fromFile("shortcuts.sql")},
	{"colocated-tpch", colocatedFixture, builtIn(tpch.Queries)},
	{"colocated-bi", colocatedFixture, fromFile("bi.sql")},
}

func fromFile(name string) func(testing.TB) []dataset.Query {
	return func(t testing.TB) []dataset.Query {
		queries, err := dataset.ParseQueries(readTestdata(t, name))
		check(t, err)
		return queries
	}
}

func builtIn(queries func() []dataset.Query) func(testing.TB) []dataset.Query {
	return func(testing.TB) []dataset.Query { return queries() }
}

func newCases(t testing.TB, queries []dataset.Query) (cases []compare.Case) {
	for _, q := range queries {
		c, err := compare.NewCase(q)
		check(t, err)
		cases = append(cases, c)
	}
	return cases
}

// mode is a way to run a query that must not change its answer.
type mode struct {
	name   string
	setup  []string
	cached bool
	// only, if set, is the one format to ask in.
	only compare.Format
}

var modes = []mode{
	{name: "plain"},
	{name: "no-pushdown", setup: []string{"SET starcast.pushdown = off"}},
	{name: "shuffle", setup: []string{"SET starcast.broadcast_threshold = -1"}},
	{name: "cached", cached: true},
}

var everyWay = flag.Bool("cases.all", false, "run each case through every entrance in every mode")

// usualWays are the entrances and modes that a case runs in without -cases.all,
// each in one format or in both.
var usualWays = map[string]compare.Format{
	"one/plain": "", "a/plain": "",
	"one/cached": compare.Text, "c/cached": compare.Binary, "a/no-pushdown": compare.Text, "b/shuffle": compare.Binary,
}

// way returns the mode in which a suite runs through an entrance, if it does.
func (s suite) way(entrance string, m mode) (_ mode, runs bool) {
	// Star joins are the main job, so each peer coordinates them.
	if *everyWay || s.fixture == ssbFixture && m.name == "plain" {
		return m, true
	}
	m.only, runs = usualWays[entrance+"/"+m.name]
	// These two are about plans, and not worth a cluster of one.
	return m, runs && (entrance != "one" || s.fixture != colocatedFixture && s.fixture != exaggeratedFixture)
}

// TestCases compares every case with the oracle, on one peer and on three, in
// every mode and in both formats. A subtest's name is suite/entrance/mode/case:
//
//	go test ./integration -run 'TestCases/edge/one/plain/duplicate-keys'
func TestCases(t *testing.T) {
	for _, s := range suites {
		t.Run(s.name, func(t *testing.T) {
			cases := newCases(t, s.queries(t))
			for _, entrance := range entrances {
				for _, m := range modes {
					if m, runs := s.way(entrance, m); runs {
						t.Run(entrance+"/"+m.name, func(t *testing.T) { s.fixture.run(t, s.fixture.peer(t, entrance), m, cases) })
					}
				}
			}
		})
	}
}

func (f *fixture) run(t *testing.T, peer *testbed.Peer, m mode, cases []compare.Case) {
	if m.cached {
		cacheAll(t, peer)
	}
	client := connect(t, peer.URL())
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			defer revive(t, peer)
			for _, format := range compare.Formats {
				if m.only != "" && format != m.only {
					continue
				}
				want := f.expected(t, c, format)
				// Otherwise a mistake in a case would pass, as the same error on both sides.
				if mustFail := strings.HasPrefix(c.Name, "error-"); mustFail != (want.Err != nil) {
					t.Fatalf("only cases named error-* must fail, and the oracle's error is %v", want.Err)
				}
				requireAnswer(t, client, c.With(m.setup...), want)
			}
		})
	}
}

// answers holds what the oracles have said.
var answers = map[question]*compare.Answer{}

type question struct {
	fixture *fixture
	sql     string
	format  compare.Format
}

// expected returns the oracle's answer. It is not for parallel tests.
func (f *fixture) expected(t testing.TB, c compare.Case, format compare.Format) *compare.Answer {
	t.Helper()
	q := question{f, fmt.Sprint(c.Setup, c.SQL), format}
	if answers[q] == nil {
		answer, err := f.oracle(t).Ask(patient(t), c, format)
		check(t, err)
		answers[q] = answer
	}
	return answers[q]
}

// requireAnswer ends the test, with the first difference and the plan, unless
// the client gets the wanted answer.
func requireAnswer(t testing.TB, client *compare.Client, c compare.Case, want *compare.Answer) {
	t.Helper()
	got, err := client.Ask(patient(t), c, want.Format)
	if err != nil {
		t.Fatalf("in %s format: %v\n\n%s", want.Format, err, c.SQL)
	}
	if difference := compare.Diff(want, got, c.Rules); difference != "" {
		plan, err := client.Explain(patient(t), c, "COSTS OFF")
		if err != nil {
			plan = "EXPLAIN: " + err.Error()
		}
		t.Fatalf("in %s format, %s\n\n%s\n\n%s", want.Format, difference, strings.Join(append(c.Setup, c.SQL), ";\n"), plan)
	}
}

// revive restarts the peers that a failed case has ended, and shows their logs,
// so that one crash fails one case.
func revive(t testing.TB, peer *testbed.Peer) {
	if !t.Failed() {
		return
	}
	var crashed []*testbed.Peer
	for _, p := range peer.Cluster.Peers {
		if !p.Running() {
			t.Errorf("peer %s has exited; its log:\n%s", p.Name, p.Log())
			crashed = append(crashed, p)
		}
	}
	for _, p := range crashed {
		check(t, p.Restart(patient(t)))
	}
}

// cacheAll caches every table until the test ends, and checks that scans use
// the copies. Any write to the shared upstream server would outdate them.
func cacheAll(t testing.TB, peer *testbed.Peer) {
	t.Helper()
	tables := strings.Split(query(t, peer, `SELECT format('%I.%I', table_schema, table_name) FROM information_schema.tables
		WHERE table_schema IN ('crm', 'sales') ORDER BY 1`), "\n")
	call := func(procedure string) (script string) {
		for _, table := range tables {
			script += fmt.Sprintf("CALL starcast.%s('%s');", procedure, strings.ReplaceAll(table, "'", "''"))
		}
		return script
	}
	t.Cleanup(func() { query(t, peer, call("uncache")) })
	query(t, peer, call("cache"))
	plan := query(t, peer, "EXPLAIN ANALYZE SELECT * FROM "+tables[len(tables)-1])
	if !strings.Contains(plan, ": cached") || strings.Contains(plan, ": live") {
		t.Fatalf("a cached table was read live:\n%s", plan)
	}
}

// The companion's domains have no constraints, so a cast there would pass any value.
func TestCastToADomainIsRefused(t *testing.T) {
	peer := edgeFixture.peer(t, "one")
	for _, sql := range []string{"SELECT (-1)::item_no", "SELECT qty::item_no FROM f_sale", "SELECT ARRAY[0]::item_no[]"} {
		_, err := peer.Query(patient(t), sql)
		requireMentions(t, fmt.Sprint(err), "0A000", "cannot cast to a domain")
	}
}
