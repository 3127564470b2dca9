package files

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"

	"starcast/federation/source"
	"starcast/federation/source/files/filetest"
	"starcast/internal/codec"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

var (
	idField   = filetest.Field("id", arrow.PrimitiveTypes.Int64)
	nameField = filetest.Field("name", arrow.BinaryTypes.String)
)

// ids returns a file with the ids from from up to to, in row groups of ten.
func ids(t *testing.T, from, to int, name string) []byte {
	var rows [][]string
	for id := from; id < to; id++ {
		rows = append(rows, []string{strconv.Itoa(id), name})
	}
	return filetest.Parquet(t, []arrow.Field{idField, nameField}, rows, parquet.WithMaxRowGroupLength(10), parquet.WithStatsFor("name", len(name) < 100))
}

func open(t *testing.T, path string, shares int) []source.Shard {
	format := "parquet"
	if strings.Contains(path, ".csv") {
		format = "csv"
	}
	shards := New("lake", []config.File{{Name: "t", Path: path, Format: format}}, shares)
	t.Cleanup(shards[0].Close)
	return shards
}

func describe(t *testing.T, shard source.Shard) *source.Table {
	t.Helper()
	schema, err := shard.Describe(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return schema.Tables[0]
}

func snapshotOf(t *testing.T, shard source.Shard) (source.Snapshot, *source.Table) {
	t.Helper()
	table := describe(t, shard)
	snapshot, err := shard.Open(t.Context(), []*source.Table{table}, source.Session{})
	if err != nil {
		t.Fatal(err)
	}
	return snapshot, table
}

// scan returns the rows in order of their text.
func scan(t *testing.T, snapshot source.Snapshot, request source.Scan) (lines []string, err error) {
	var types []sqltype.Type
	for _, column := range request.Columns {
		types = append(types, request.Table.Columns[column].Type)
	}
	var mu sync.Mutex
	_, err = snapshot.Scan(t.Context(), &request, 3, func(_ int, b *vector.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		lines = append(lines, filetest.Lines(types, b)...)
		return nil
	})
	slices.Sort(lines)
	return lines, err
}

// inEachStore runs a test on a local folder and on S3.
func inEachStore(t *testing.T, test func(t *testing.T, put func(name string, contents []byte), path func(pattern string) string)) {
	t.Run("local", func(t *testing.T) {
		folder := t.TempDir()
		path := func(name string) string { return filepath.Join(folder, name) }
		test(t, func(name string, contents []byte) { filetest.Write(t, path(name), contents) }, path)
	})
	t.Run("s3", func(t *testing.T) {
		filetest.SetEnvironment(t)
		s3 := filetest.StartS3(t)
		test(t, func(name string, contents []byte) { s3.Put(t, name, contents) }, s3.URL)
	})
}

func TestFoldersAreColumns(t *testing.T) {
	inEachStore(t, func(t *testing.T, put func(string, []byte), path func(string) string) {
		put("e/year=2023/city=New%20York/0.parquet", ids(t, 1, 2, "a"))
		put("e/year=2024/city=__HIVE_DEFAULT_PARTITION__/0.parquet", filetest.Parquet(t, []arrow.Field{nameField, idField}, [][]string{{"b", "2"}}))
		put("e/year=2024/city=007/0.parquet", filetest.Parquet(t, []arrow.Field{idField, filetest.Field("name", arrow.Null)}, [][]string{{"3", filetest.Null}}))
		put("e/_temporary/0.parquet", []byte("unfinished"))
		put("e/year=2023/notes.txt", nil)
		put("else/0.parquet", nil)
		snapshot, table := snapshotOf(t, open(t, path("e/**/*.parquet"), 1)[0])
		got, err := scan(t, snapshot, source.Scan{Table: table, Columns: []int{3, 0, 2, 1}})
		if want := []string{"(null)|2|2024|b", "007|3|2024|(null)", "New York|1|2023|a"}; !slices.Equal(got, want) || !table.Columns[2].Type.IsInteger() {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	})
}

func TestAChangedFileIsNeverMixedIn(t *testing.T) {
	inEachStore(t, func(t *testing.T, put func(string, []byte), path func(string) string) {
		put("a.csv", []byte("n\n1\n"))
		shard := open(t, path("*.csv"), 1)[0]
		before, table := snapshotOf(t, shard)
		if again, _ := snapshotOf(t, shard); again.Version(table) != before.Version(table) || before.Version(table) == "" {
			t.Error("the version of unchanged files is not steady")
		}
		put("b.csv", []byte("n\n2.5\n"))
		if got, err := scan(t, before, source.Scan{Table: table, Columns: []int{0}}); !slices.Equal(got, []string{"1"}) {
			t.Errorf("an open snapshot got %q and %v", got, err)
		}
		if _, err := shard.Open(t.Context(), []*source.Table{table}, source.Session{}); !sqlerr.Is(err, sqlerr.SchemaChanged) {
			t.Errorf("opening after a file was added gave %v", err)
		}
		put("a.csv", []byte("n\n33\n"))
		if _, err := scan(t, before, source.Scan{Table: table, Columns: []int{0}}); !sqlerr.Is(err, sqlerr.SchemaChanged) {
			t.Errorf("reading a replaced file gave %v", err)
		}
		after, table := snapshotOf(t, shard)
		if got, err := scan(t, after, source.Scan{Table: table, Columns: []int{0}}); !slices.Equal(got, []string{"2.5", "33"}) {
			t.Errorf("a new snapshot got %q and %v", got, err)
		}
	})
}

func TestAFolderNamedLikeAFileStandsForItsFiles(t *testing.T) {
	inEachStore(t, func(t *testing.T, put func(string, []byte), path func(string) string) {
		put("a.parquet", ids(t, 1, 2, "a"))
		put("b.parquet/part-0.parquet", ids(t, 2, 3, "b"))
		put("b.parquet/more/part-1.parquet", ids(t, 3, 4, "b"))
		put("b.parquet/_SUCCESS", nil)
		put("b.parquet/_temporary/part-2.parquet", nil)
		put("b.parquet.old/part-0.parquet", nil)
		for pattern, want := range map[string]string{"a.parquet": "1", "b.parquet": "2 3", "*.parquet": "1 2 3"} {
			snapshot, table := snapshotOf(t, open(t, path(pattern), 1)[0])
			if got, err := scan(t, snapshot, source.Scan{Table: table, Columns: []int{0}}); strings.Join(got, " ") != want {
				t.Errorf("%s: got %q and %v, want %s", pattern, got, err, want)
			}
		}
		snapshot, table := snapshotOf(t, open(t, path("a.parquet"), 1)[0])
		put("a.parquet", ids(t, 1, 3, "a"))
		if _, err := scan(t, snapshot, source.Scan{Table: table, Columns: []int{0}}); !sqlerr.Is(err, sqlerr.SchemaChanged) {
			t.Errorf("reading a replaced file gave %v", err)
		}
	})
}

func TestCopiesOfFilesHaveOneSignature(t *testing.T) {
	signature := func(name string) string {
		path := filepath.Join(t.TempDir(), "a.parquet")
		filetest.Write(t, path, filetest.Parquet(t, []arrow.Field{nameField}, [][]string{{"a"}, {name}, {"z"}}))
		return describe(t, open(t, path, 1)[0]).Signature
	}
	if first := signature("m"); first != signature("m") || first == signature("n") {
		t.Error("the signature does not follow the contents alone")
	}
}

func TestSharesHaveEachRowOnce(t *testing.T) {
	folder := t.TempDir()
	for i := range 5 {
		filetest.Write(t, filepath.Join(folder, fmt.Sprint(i, ".parquet")), ids(t, 100*i, 100*i+95, strings.Repeat("x", wholeBytes/40)))
	}
	var all []string
	for _, shard := range open(t, filepath.Join(folder, "*"), 6) {
		snapshot, table := snapshotOf(t, shard)
		got, err := scan(t, snapshot, source.Scan{Table: table, Columns: []int{0}})
		if err != nil || table.Whole || len(got) == 0 || len(got) != int(table.Rows) {
			t.Fatalf("got %d rows of %v, and %v", len(got), table.Rows, err)
		}
		all = append(all, got...)
	}
	if slices.Sort(all); len(all) != 5*95 || len(slices.Compact(all)) != 5*95 {
		t.Errorf("got %d rows", len(all))
	}
}

func TestOneBadFileFailsOnlyItsTable(t *testing.T) {
	folder := t.TempDir()
	good := ids(t, 0, 5, "a")
	filetest.Write(t, filepath.Join(folder, "a.parquet"), good)
	shard := New("lake", []config.File{
		{Name: "all", Path: filepath.Join(folder, "*.parquet"), Format: "parquet"},
		{Name: "first", Path: filepath.Join(folder, "a.parquet"), Format: "parquet"},
		{Name: "none", Path: filepath.Join(folder, "none/*.csv"), Format: "csv"},
	}, 1)[0]
	defer shard.Close()
	for want, contents := range map[string][]byte{
		"truncated":           good[:len(good)-1],
		"has different types": filetest.Parquet(t, []arrow.Field{idField, filetest.Field("name", arrow.PrimitiveTypes.Int8)}, nil),
		"but not in file":     filetest.Parquet(t, []arrow.Field{idField}, nil),
	} {
		filetest.Write(t, filepath.Join(folder, "b.parquet"), contents)
		schema, err := shard.Describe(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if problem := fmt.Sprint(schema.Tables[0].Problem); !strings.Contains(problem, want) || !strings.Contains(problem, "b.parquet") {
			t.Errorf("got %s, want %s and the file's name", problem, want)
		}
		if first, none := schema.Tables[1].Problem, schema.Tables[2].Problem; first != nil || !sqlerr.Is(none, sqlerr.UndefinedFile) {
			t.Errorf("the other tables have %v and %v", first, none)
		}
	}
	if err := os.Remove(filepath.Join(folder, "b.parquet")); err != nil || describe(t, shard).Problem != nil {
		t.Error("the table is not in order once the file is gone")
	}
}

func TestOnlyPiecesThatMayMatchAreRead(t *testing.T) {
	folder := t.TempDir()
	filetest.Write(t, filepath.Join(folder, "day=2024-01-01/0.parquet"), ids(t, 0, 30, "Z"))
	filetest.Write(t, filepath.Join(folder, "day=2024-01-02/0.parquet"), ids(t, 30, 50, filetest.Null))
	snapshot, table := snapshotOf(t, open(t, filepath.Join(folder, "*/*.parquet"), 1)[0])
	column := func(i int) *expr.Expr {
		return expr.Ref(expr.Column{ID: expr.ColumnID(i + 1), Type: table.Columns[i].Type})
	}
	id, name, day := column(0), column(1), column(2)
	constant := func(t sqltype.Type, v *vector.Vector) *expr.Expr { return expr.Const(t, codec.Binary(nil, v, t, 0)) }
	whole := func(t sqltype.Type, n int64) *expr.Expr { return constant(t, &vector.Vector{Ints: []int64{n}}) }
	number := func(n int64) *expr.Expr { return whole(sqltype.Int4, n) }
	text := func(s string) *expr.Expr { return expr.Const(sqltype.Text, []byte(s)) }
	node := func(op expr.Op, name string, args ...*expr.Expr) *expr.Expr {
		return &expr.Expr{Op: op, Name: name, Type: sqltype.Bool, Args: args}
	}
	is := func(a *expr.Expr, operator string, b *expr.Expr) *expr.Expr {
		return node(expr.OpOperator, operator, a, b)
	}
	asNumeric := &expr.Expr{Op: expr.OpCast, Type: sqltype.Numeric, Args: []*expr.Expr{id}}
	const firstDay, micros = 8766, 86_400_000_000
	for i, c := range []struct {
		filter *expr.Expr
		rows   int
	}{
		{is(id, "=", number(19)), 10},
		{is(id, "<", number(10)), 10},
		{is(id, "<=", number(10)), 20},
		{is(number(39), "<", id), 10},
		{is(id, ">=", number(39)), 20},
		{is(asNumeric, ">", constant(sqltype.Numeric, &vector.Vector{Ints: []int64{385}, Numeric: true, Scale: 1})), 20},
		{node(expr.OpAny, "=", id, number(5), number(45), number(99)), 20},
		{node(expr.OpOr, "", is(id, "=", number(5)), is(id, "=", id)), 50},
		{node(expr.OpAnd, "", is(id, ">", number(15)), is(id, "<", number(25))), 20},
		{node(expr.OpNot, "", is(id, "=", number(5))), 50},
		{is(name, "=", text("a")), 0},
		{node(expr.OpAll, "<>", name, text("a"), text("Z")), 0},
		{is(name, ">", text("a")), 50}, // Z sorts after a in English
		{node(expr.OpIsNull, "", name), 20},
		{node(expr.OpNot, "", node(expr.OpIsNull, "", name)), 30},
		{is(day, "=", whole(sqltype.Date, firstDay)), 30},
		{is(day, "<", whole(sqltype.Timestamp, firstDay*micros+1)), 30},
	} {
		if got, err := scan(t, snapshot, source.Scan{Table: table, Filter: []*expr.Expr{c.filter}}); len(got) != c.rows {
			t.Errorf("filter %d: got %d rows and %v, want %d", i, len(got), err, c.rows)
		}
	}
	for rows, keys := range map[int][]int64{0: nil, 10: {99, 20, -1}, 30: {49, 100, 0, 7, 19}} {
		if got, err := scan(t, snapshot, source.Scan{Table: table, Keys: []source.KeyFilter{{Values: &vector.Vector{Ints: keys}}}}); len(got) != rows {
			t.Errorf("keys %v: got %d rows and %v, want %d", keys, len(got), err, rows)
		}
	}
}
