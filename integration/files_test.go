package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"

	"starcast/federation/source/files/filetest"
	"starcast/integration/compare"
	"starcast/internal/sqlerr"
	"starcast/internal/testbed"
)

const (
	regionTable  = "CREATE TABLE region (region_id int PRIMARY KEY, name text); INSERT INTO region VALUES (0, 'north'), (1, 'South'), (2, 'east'), (5, NULL);"
	productTable = "CREATE TABLE product (product_id int, product varchar(20)); INSERT INTO product VALUES (1, 'kettle'), (2, 'Kettle'), (3, 'lamp'), (99, 'unsold');"
)

var filesSite = lazy(func(t testing.TB) *testbed.Site {
	site := scriptSite(t, regionTable)
	check(t, site.Oracle.Exec(patient(t), productTable+readTestdata(t, "files/schema.sql")+readTestdata(t, "files/kinds.sql")))
	return site
})

// eventFiles returns the oracle's table event as a Parquet file for each year, by name.
func eventFiles(t testing.TB) map[string][]byte {
	fields := []arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		filetest.Field("product_id", arrow.PrimitiveTypes.Int32),
		filetest.Field("region_id", arrow.PrimitiveTypes.Int32),
		filetest.Field("amount", &arrow.Decimal128Type{Precision: 9, Scale: 2}),
		filetest.Field("label", arrow.BinaryTypes.String),
		filetest.Field("at", &arrow.TimestampType{Unit: arrow.Millisecond}),
		filetest.Field("payload", arrow.BinaryTypes.String),
	}
	var list string
	for _, field := range fields {
		list += fmt.Sprintf("coalesce(%s::text, '%s'), ", field.Name, filetest.Null)
	}
	rows, err := filesSite(t).Oracle.Query(patient(t), "SELECT "+list+"year FROM event ORDER BY id")
	check(t, err)
	years, files := map[string][][]string{}, map[string][]byte{}
	for _, row := range rows {
		years[row[len(fields)]] = append(years[row[len(fields)]], row[:len(fields)])
	}
	for year, rows := range years {
		files["year="+year+"/part-0.parquet"] = filetest.Parquet(t, fields, rows, parquet.WithMaxRowGroupLength(1000))
	}
	return files
}

// lake returns a source of files from pairs of a table's name and its path.
func lake(pairs ...string) testbed.Source {
	source := testbed.Source{Name: "lake", Files: map[string]map[string]any{}}
	for i := 0; i < len(pairs); i += 2 {
		source.Files[pairs[i]] = map[string]any{"path": pairs[i+1]}
	}
	return source
}

func fileInTestdata(t testing.TB, name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", "files", name))
	check(t, err)
	return path
}

// failure returns all that a client is told about a query that must fail.
func failure(t testing.TB, peer *testbed.Peer, sql string) string {
	t.Helper()
	rows, err := peer.Query(patient(t), sql)
	if err == nil {
		t.Fatalf("%s: got %q, want an error", sql, rows)
	}
	e := sqlerr.From(err)
	return e.Message + " " + e.Detail + " " + e.Hint
}

func TestFileCases(t *testing.T) {
	s3 := filetest.StartS3(t)
	for name, contents := range eventFiles(t) {
		s3.Put(t, "events/"+name, contents)
	}
	sources := []testbed.Source{
		lake("event", s3.URL("events/*/*.parquet"), "kinds", fileInTestdata(t, "kinds.parquet"), "target", fileInTestdata(t, "target.csv")),
		filesSite(t).Sources("crm", "sales")[0],
		{Name: "shop", URLs: []string{newMariaDB(t, productTable).URL()}},
	}
	f, cases := newFixture(filesSite, nil), newCases(t, fromFile("files/cases.sql")(t))
	for _, peers := range []int{1, 3} {
		t.Run(fmt.Sprint(peers), func(t *testing.T) {
			cluster := startCluster(t, testbed.Config{Peers: peers, Sources: sources, Env: filetest.Environment})
			for i, m := range modes {
				t.Run(m.name, func(t *testing.T) {
					peer := cluster.Peers[i%peers]
					if m.cached {
						f.run(t, peer, m, cases)
						return
					}
					for _, c := range cases {
						// Otherwise all but the first cases would be served from memory.
						query(t, peer, "CALL starcast.uncache('lake.event')")
						f.run(t, peer, m, []compare.Case{c})
					}
				})
			}
		})
	}
}

func TestFilesAreKeptInMemoryUntilTheyChange(t *testing.T) {
	folder, files := newFolder(t), eventFiles(t)
	for name, contents := range files {
		filetest.Write(t, filepath.Join(folder, name), contents)
	}
	cluster := startCluster(t, testbed.Config{Peers: 3, Sources: []testbed.Source{lake("event", folder+"/*/*.parquet")}, More: "catalog_refresh: 0\n"})
	const sql = "SELECT count(*), max(id) FROM event"
	peer := cluster.Peers[0]
	requireRows(t, peer, sql, "20000|20000")
	eventually(t, func() string {
		return query(t, peer, "SELECT count(*), count(DISTINCT peer), sum(rows), sum(bytes) < 2e6 FROM starcast.cached_tables WHERE state = 'loaded'")
	}, "6|3|20000|t")
	requireSilence(t, query(t, cluster.Peers[1], "EXPLAIN ANALYZE "+sql), ": live")

	table := query(t, peer, "SELECT 'event'::regclass::oid")
	filetest.Write(t, filepath.Join(folder, "year=2030", "late.parquet"), files["year=2025/part-0.parquet"])
	for _, peer := range cluster.Peers {
		requireRows(t, peer, sql, "20023|20000")
	}
	for _, year := range []string{"2025", "2030"} {
		check(t, os.RemoveAll(filepath.Join(folder, "year="+year)))
	}
	requireRows(t, peer, sql, "19977|19977")
	requireRows(t, peer, "SELECT 'event'::regclass::oid", table)

	cluster.Peers[2].Kill()
	requireRows(t, peer, sql, "19977|19977")
}

func TestPeersThatLackFilesGiveNoPartialAnswer(t *testing.T) {
	folder, files := newFolder(t), eventFiles(t)
	for name, contents := range files {
		for _, peer := range []string{"a", "b"} {
			filetest.Write(t, filepath.Join(folder, peer, name), contents)
		}
	}
	cluster := startCluster(t, testbed.Config{Peers: 3, Sources: []testbed.Source{lake("event", folder+"/${PEER}/*/*.parquet")}})
	const sql = "SELECT count(*) FROM event"
	requireRows(t, cluster.Peers[0], sql, "20000")
	requireMentions(t, failure(t, cluster.Peers[2], sql), "no file matches", folder+"/c/")

	const one = "year=2022/part-0.parquet"
	filetest.Write(t, filepath.Join(folder, "c", one), files[one])
	requireMentions(t, failure(t, cluster.Peers[0], sql), `peer "c" sees other files`)
}

func TestAFaultyFileFailsOnlyItsTable(t *testing.T) {
	folder := newFolder(t)
	write := func(name, text string) { filetest.Write(t, filepath.Join(folder, name), []byte(text)) }
	write("good.csv", "n\n1\n")
	write("days.csv", "n,day\n1,01/02/2024\n")
	peer := startCluster(t, testbed.Config{
		Peers: 1, Sources: []testbed.Source{lake("good", folder+"/good.csv", "days", folder+"/days.csv")}, More: "catalog_refresh: 0\n",
	}).Peers[0]
	requireRows(t, peer, "SELECT n FROM good", "1")
	for _, sql := range []string{"SELECT * FROM days", "SELECT day FROM days"} {
		requireMentions(t, failure(t, peer, sql), "line 2", "days.csv", "date_order")
	}
	answer := func() string {
		rows, err := peer.Query(patient(t), "SELECT min(day) FROM days")
		return fmt.Sprint(rows, err)
	}
	write("days.csv", "n,day\n1,01/02/2024\n2,13/02/2024\n")
	eventually(t, answer, "2024-02-01")
	write("days.csv", "n,day\n1,2024-03-01\n2,2024-03-02\n3")
	requireMentions(t, answer(), "line 4", "days.csv")
	write("days.csv", "n,day\n1,2024-03-01\n")
	eventually(t, answer, "2024-03-01")
}

func TestFilesNeedNoDatabase(t *testing.T) {
	addresses, err := run(t, []string{"STARCAST_PASSWORD=sesame"}, "serve", "--listen", testbed.AnyPort, "--http", testbed.AnyPort,
		"--source", "lake=./testdata/files/kinds.parquet", "--source", "plan=./testdata/files/target.csv").AwaitReady(patient(t))
	check(t, err)
	got := psql(t, addresses.URLAs(testbed.User, "sesame"), "SELECT code, d5 + goal FROM lake.kinds JOIN target ON id = region_id WHERE goal < 0")
	if !strings.Contains(got, "\n010|-1000.74\n") {
		t.Errorf("got %s", got)
	}
}
