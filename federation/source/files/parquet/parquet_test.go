package parquet

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"starcast/federation/source/files/filetest"
	"starcast/federation/source/files/tabular"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

const null = filetest.Null

func tableOf(contents []byte, options Options) (*tabular.Table, error) {
	footer, err := Inspect(filetest.Input("f.parquet", contents), options)
	if err != nil {
		return nil, err
	}
	return Combine([]*Footer{footer})
}

func readAll(contents []byte, options Options) ([]string, error) {
	table, err := tableOf(contents, options)
	if err != nil {
		return nil, err
	}
	return filetest.ReadAll(table, filetest.Input("f.parquet", contents))
}

func oneColumn(t testing.TB, kind arrow.DataType, values ...string) []byte {
	var rows [][]string
	for _, value := range values {
		rows = append(rows, []string{value})
	}
	return filetest.Parquet(t, []arrow.Field{filetest.Field("c", kind)}, rows)
}

// mixedRows returns rows whose values Arrow reads as PostgreSQL prints them. NULLs
// come in stretches, so that pages have none, some and only those.
func mixedRows(n int) ([]arrow.Field, [][]string) {
	fields := []arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		filetest.Field("small", arrow.PrimitiveTypes.Int32),
		filetest.Field("few", arrow.BinaryTypes.String),
		filetest.Field("many", arrow.BinaryTypes.String),
		filetest.Field("ratio", arrow.PrimitiveTypes.Float64),
		filetest.Field("price", &arrow.Decimal128Type{Precision: 12, Scale: 2}),
		filetest.Field("wide", &arrow.Decimal128Type{Precision: 30, Scale: 3}),
		filetest.Field("day", arrow.FixedWidthTypes.Date32),
	}
	random, rows := rand.New(rand.NewPCG(3, 4)), make([][]string, n)
	for i := range rows {
		rows[i] = []string{
			strconv.Itoa(i), strconv.Itoa(random.IntN(600) - 300), strings.Repeat("é", random.IntN(4)), fmt.Sprint("name ", random.IntN(n)),
			fmt.Sprint(random.IntN(1000), ".5"), fmt.Sprintf("-%d.%02d", 1+random.IntN(999), random.IntN(100)),
			fmt.Sprintf("-1%s.%03d", strings.Repeat("7", random.IntN(2+i*24/n)), random.IntN(1000)), fmt.Sprintf("19%d-03-1%d", 60+random.IntN(40), i%10),
		}
		for column := 1; column < len(fields); column++ {
			if stretch := (i/700 + column) % 4; stretch == 0 || stretch == 1 && random.IntN(3) == 0 {
				rows[i][column] = null
			}
		}
	}
	return fields, rows
}

func TestEveryLayoutGivesTheSameRows(t *testing.T) {
	fields, rows := mixedRows(6000)
	plain := pq.WithDictionaryDefault(false)
	layouts := map[string][]pq.WriterProperty{
		"dictionaries":          {pq.WithCompression(compress.Codecs.Snappy)},
		"plain":                 {plain, pq.WithCompression(compress.Codecs.Zstd)},
		"dictionaries overflow": {pq.WithDictionaryPageSizeLimit(1500), pq.WithCompression(compress.Codecs.Gzip)},
		"small row groups":      {pq.WithMaxRowGroupLength(300), pq.WithStoreDecimalAsInteger(true)},
		"format 1.0":            {pq.WithVersion(pq.V1_0), pq.WithCompression(compress.Codecs.Lz4Raw)},
		"deltas": {
			plain, pq.WithEncodingFor("id", pq.Encodings.DeltaBinaryPacked), pq.WithEncodingFor("few", pq.Encodings.DeltaLengthByteArray),
			pq.WithEncodingFor("many", pq.Encodings.DeltaByteArray), pq.WithEncodingFor("ratio", pq.Encodings.ByteStreamSplit),
		},
	}
	for name, layout := range layouts {
		for _, pages := range []pq.DataPageVersion{pq.DataPageV1, pq.DataPageV2} {
			for _, pageSize := range []int64{200, 1 << 20} {
				t.Run(fmt.Sprint(name, " ", pages, " ", pageSize), func(t *testing.T) {
					properties := append(slices.Clone(layout), pq.WithDataPageVersion(pages), pq.WithDataPageSize(pageSize), pq.WithBatchSize(170))
					got, err := readAll(filetest.Parquet(t, fields, rows, properties...), Options{})
					if err != nil || len(got) != len(rows) {
						t.Fatalf("got %d rows and %v", len(got), err)
					}
					for i, row := range rows {
						if want := strings.Join(row, "|"); got[i] != want {
							t.Fatalf("got %s, want %s", got[i], want)
						}
					}
				})
			}
		}
	}
}

func TestNestedValuesSpanBatches(t *testing.T) {
	pair := arrow.StructOf(filetest.Field("bb", arrow.ListOf(arrow.PrimitiveTypes.Int64)), filetest.Field("c", arrow.BinaryTypes.String))
	fields := []arrow.Field{filetest.Field("list", arrow.ListOf(arrow.PrimitiveTypes.Int32)), filetest.Field("pairs", arrow.ListOf(pair))}
	var rows [][]string
	var want []string
	for i := range 3000 {
		numbers := slices.Repeat([]string{strconv.Itoa(i)}, i%5)
		doc := fmt.Sprintf(`[{"c": "x%d", "bb": [%s]}, null, {"c": null, "bb": null}]`, i, strings.Join(numbers, ", "))
		if i%7 == 0 {
			rows, want = append(rows, []string{null, "[]"}), append(want, null+"|[]")
			continue
		}
		list := strings.Join(numbers, ",")
		rows, want = append(rows, []string{"[" + list + "]", doc}), append(want, "{"+list+"}|"+doc)
	}
	got, err := readAll(filetest.Parquet(t, fields, rows, pq.WithDataPageSize(300)), Options{})
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and rows that begin %q, want %q", err, got[:min(len(got), 3)], want[:3])
	}
}

func TestNanosecondsAreNeverLostSilently(t *testing.T) {
	contents := oneColumn(t, &arrow.TimestampType{Unit: arrow.Nanosecond},
		"1969-12-31 23:59:59.9999995", "2024-01-01 00:00:00.0000005", "2024-01-01 00:00:00.000001501")
	_, err := readAll(contents, Options{})
	if e := sqlerr.From(err); err == nil || !strings.Contains(e.Message, `column "c" of file "f.parquet"`) || !strings.Contains(e.Hint, "nanoseconds: round") {
		t.Errorf("got %v, want an error that names the column, the file and the option", err)
	}
	got, err := readAll(contents, Options{RoundNanoseconds: true})
	if want := []string{"1970-01-01 00:00:00", "2024-01-01 00:00:00", "2024-01-01 00:00:00.000002"}; !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestInt96(t *testing.T) {
	var value pq.Int96
	binary.LittleEndian.PutUint64(value[:], 3_600_000_001_000)
	binary.LittleEndian.PutUint32(value[8:], 2_086_303)
	var contents bytes.Buffer
	root := schema.MustGroup(schema.NewGroupNode("schema", pq.Repetitions.Required, schema.FieldList{schema.NewInt96Node("at", pq.Repetitions.Optional, -1)}, -1))
	w := file.NewParquetWriter(&contents, root)
	group, err := w.AppendRowGroupChecked()
	if err != nil {
		t.Fatal(err)
	}
	column, err := group.NextColumn()
	if err == nil {
		_, err = column.(*file.Int96ColumnChunkWriter).WriteBatch([]pq.Int96{value}, []int16{0, 1}, nil)
	}
	if err != nil || w.Close() != nil {
		t.Fatal("cannot write the file:", err)
	}
	got, err := readAll(contents.Bytes(), Options{})
	if want := []string{null, "1000-01-01 01:00:00.000001"}; !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestRangesAreInTheColumnsOwnOrder(t *testing.T) {
	for _, c := range []struct {
		kind      arrow.DataType
		low, high string
	}{
		{arrow.PrimitiveTypes.Int16, "-5", "3"},
		{arrow.PrimitiveTypes.Uint32, "1", "4294967295"},
		{arrow.PrimitiveTypes.Uint64, "1", "18446744073709551615"},
		{&arrow.Decimal128Type{Precision: 25, Scale: 1}, "-1.5", "100000000000000000000.0"},
		{arrow.BinaryTypes.String, "Z", "é"},
		{arrow.FixedWidthTypes.Date32, "1960-01-01", "2030-01-01"},
	} {
		table, err := tableOf(oneColumn(t, c.kind, c.high, null, c.low), Options{})
		if err != nil {
			t.Fatal(err)
		}
		r := table.Files[0].Range(0, 0)
		if r.Bounds == nil || r.NoNulls || r.AllNull {
			t.Fatalf("%s: got %+v", c.kind, r)
		}
		got := filetest.Lines([]sqltype.Type{table.Columns[0].Type}, &vector.Batch{Rows: 2, Columns: []*vector.Vector{r.Bounds}})
		if !slices.Equal(got, []string{c.low, c.high}) {
			t.Errorf("%s: got bounds %q", c.kind, got)
		}
	}
}

func TestFaultsNameTheFile(t *testing.T) {
	good := oneColumn(t, arrow.BinaryTypes.String, "one", "two")
	for want, contents := range map[string][]byte{
		"truncated":       good[:len(good)-9],
		"not Parquet":     nil,
		"longer than":     good[len(good)-30:],
		"not valid UTF-8": oneColumn(t, arrow.BinaryTypes.String, "\xc3", "\xa9"),
		"zero byte":       oneColumn(t, arrow.BinaryTypes.String, "a\x00"),
		"out of range":    oneColumn(t, arrow.FixedWidthTypes.Timestamp_ms, "-300000000000000"),
	} {
		if _, err := readAll(contents, Options{}); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "f.parquet") {
			t.Errorf("got %v, want %q and the file's name", err, want)
		}
	}
}

// FuzzPages damages the pages of a file and leaves its footer, which is the library's to read.
func FuzzPages(f *testing.F) {
	fields, rows := mixedRows(60)
	fields = append(fields, filetest.Field("list", arrow.ListOf(arrow.BinaryTypes.String)))
	for i := range rows {
		rows[i] = append(rows[i], `["a", null]`)
	}
	good := filetest.Parquet(f, fields, rows)
	pages := len(good) - 8 - int(binary.LittleEndian.Uint32(good[len(good)-8:]))
	for at := 0; at < pages; at += 37 {
		f.Add(uint16(at), []byte{0xff})
	}
	f.Fuzz(func(t *testing.T, at uint16, damage []byte) {
		contents := slices.Clone(good)
		copy(contents[int(at)%pages:pages], damage)
		if got, err := readAll(contents, Options{}); err == nil && len(got) != len(rows) {
			t.Errorf("got %d rows and no error", len(got))
		}
	})
}
