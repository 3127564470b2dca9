package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/internal/pgtest"
	"starcast/internal/pgtest/awkward"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

var typeNames = strings.Fields("bool int2 int4 int8 oid float4 float8 numeric numeric(6,2) text char(4) tier bytea uuid " +
	"json jsonb date time timestamp timestamptz interval")

func connect(t *testing.T) *pgconn.PgConn {
	db := pgtest.NewDatabase(t)
	db.Exec(t, awkward.Setup)
	return db.Connect(t).PgConn()
}

func query(t *testing.T, conn *pgconn.PgConn, format int16, sql string, params ...[]byte) [][][]byte {
	t.Helper()
	result := conn.ExecParams(t.Context(), sql, params, nil, []int16{BinaryFormat}, []int16{format}).Read()
	if result.Err != nil {
		t.Fatalf("%s: %v", sql, result.Err)
	}
	return result.Rows
}

func copyOut(t *testing.T, conn *pgconn.PgConn, sql string) []byte {
	t.Helper()
	var out bytes.Buffer
	if _, err := conn.CopyTo(t.Context(), &out, sql); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return out.Bytes()
}

// fillTable makes a table t that holds every awkward value.
func fillTable(t *testing.T, conn *pgconn.PgConn) (types []sqltype.Type) {
	var columns, marks []string
	var pools [][][]byte
	for i, name := range typeNames {
		columns, marks = append(columns, fmt.Sprintf("c%d %s", i, name)), append(marks, fmt.Sprint("$", i+1))
		pools, types = append(pools, awkward.Values(t, conn, name)), append(types, awkward.Type(name))
	}
	query(t, conn, TextFormat, "CREATE TABLE t ("+strings.Join(columns, ",")+")")
	for i := range 60 {
		var row [][]byte
		for _, pool := range pools {
			row = append(row, pool[i%len(pool)])
		}
		query(t, conn, TextFormat, "INSERT INTO t VALUES ("+strings.Join(marks, ",")+")", row...)
	}
	return types
}

// decodeCopy decodes a stream that arrives size bytes at a time.
func decodeCopy(types []sqltype.Type, stream []byte, size int) (batches []*vector.Batch, err error) {
	d := NewCopyDecoder(types, func(b *vector.Batch) error {
		batches = append(batches, b.Clone())
		return nil
	})
	for part := range slices.Chunk(stream, size) {
		if _, err := d.Write(part); err != nil {
			return nil, err
		}
	}
	err = d.Close()
	return batches, err
}

func encodeCopy(t testing.TB, types []sqltype.Type, options CopyOptions, batches []*vector.Batch) []byte {
	e, err := NewCopyEncoder(types, options, sqltype.DefaultSettings)
	if err != nil {
		t.Fatal(err)
	}
	out := e.Header(nil)
	for _, b := range batches {
		out = e.Append(out, b)
	}
	return e.Trailer(out)
}

func sameStream(t *testing.T, name string, got, want []byte) {
	t.Helper()
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	if from := max(at-30, 0); at < max(len(got), len(want)) {
		t.Errorf("%s differs at byte %d:\ngot  %.70q\nwant %.70q", name, at, got[from:], want[from:])
	}
}

func TestCopy(t *testing.T) {
	conn := connect(t)
	types := fillTable(t, conn)
	query(t, conn, TextFormat, "SET TimeZone = 'UTC'")
	stream := copyOut(t, conn, "COPY t TO STDOUT (FORMAT binary)")
	var batches []*vector.Batch
	for _, size := range []int{1, 2, 7, 100, 1000, len(stream)} {
		var err error
		if batches, err = decodeCopy(types, stream, size); err != nil {
			t.Fatal(err)
		}
		sameStream(t, fmt.Sprint("parts of ", size), encodeCopy(t, types, CopyOptions{Format: CopyBinary, Bare: true}, batches), stream)
	}
	var header []string
	for i := range types {
		header = append(header, fmt.Sprint("c", i))
	}
	for sql, options := range map[string]CopyOptions{
		"FORMAT text":                      {},
		"DELIMITER ':', NULL 'no', HEADER": {Delimiter: ':', Null: new("no"), Header: header},
		"FORMAT csv":                       {Format: CopyCSV},
		`FORMAT csv, DELIMITER '-', NULL 'c1', QUOTE '''', ESCAPE '\', HEADER, FORCE_QUOTE (c0)`: {
			Format: CopyCSV, Delimiter: '-', Null: new("c1"), Quote: '\'', Escape: '\\', Header: header, ForceQuote: []bool{true},
		},
	} {
		want := copyOut(t, conn, "COPY t TO STDOUT ("+sql+")")
		var unframed []byte
		for out := encodeCopy(t, types, options, batches); len(out) > 0 && out[0] == 'd'; {
			end := 1 + binary.BigEndian.Uint32(out[1:])
			unframed, out = append(unframed, out[5:end]...), out[end:]
		}
		sameStream(t, sql, unframed, want)
	}
	text := slices.Index(typeNames, "text")
	alone := []*vector.Batch{{Rows: batches[0].Rows, Columns: batches[0].Columns[text : text+1]}}
	sameStream(t, "one column", encodeCopy(t, types[text:text+1], CopyOptions{Format: CopyCSV, Bare: true}, alone),
		copyOut(t, conn, fmt.Sprintf("COPY t (c%d) TO STDOUT (FORMAT csv)", text)))
}

// checkDataRows compares the DataRows for a query with PostgreSQL's.
func checkDataRows(t *testing.T, conn *pgconn.PgConn, types []sqltype.Type, settings sqltype.Settings, sql string) {
	t.Helper()
	for _, format := range []int16{TextFormat, BinaryFormat} {
		var got, want []byte
		e, err := NewRowEncoder(types, []int16{format}, settings)
		if err != nil {
			t.Fatal(err)
		}
		d := NewRowDecoder(types, func(b *vector.Batch) error {
			dict := &vector.Batch{Rows: b.Rows}
			codes := make([]uint32, b.Rows)
			for i := range codes {
				codes[i] = uint32(i)
			}
			for _, v := range b.Clone().Columns {
				dict.Columns = append(dict.Columns, &vector.Vector{Kind: vector.Dict, Codes: codes, Values: v})
			}
			got = e.AppendRows(e.AppendRows(got, b, 0, b.Rows/2), dict, b.Rows/2, b.Rows)
			return nil
		})
		for _, row := range query(t, conn, BinaryFormat, sql) {
			if err := d.Row(row); err != nil {
				t.Fatal(err)
			}
		}
		if err := d.Flush(); err != nil {
			t.Fatal(err)
		}
		for _, row := range query(t, conn, format, sql) {
			want, _ = (&pgproto3.DataRow{Values: row}).Encode(want)
		}
		sameStream(t, fmt.Sprint(sql, settings, format), got, want)
	}
}

func TestDataRowsUnderSettings(t *testing.T) {
	conn := connect(t)
	types := fillTable(t, conn)
	for i, zone := range []string{
		"'America/New_York'", "'Asia/Kathmandu'", "'Australia/Lord_Howe'", "'Europe/Dublin'", "'Etc/GMT+5'", "'EST5EDT'",
		"'utc+3'", "'+05:30'", "-8", "5.75", "INTERVAL '-03:30' HOUR TO MINUTE",
	} {
		settings := sqltype.DefaultSettings
		settings.ExtraFloatDigits, settings.ByteaOutput = []string{"3", "0", "-4", "-15"}[i%4], []string{"hex", "escape"}[i%2]
		query(t, conn, TextFormat, "SET TIME ZONE "+zone)
		query(t, conn, TextFormat, "SET extra_float_digits = "+settings.ExtraFloatDigits)
		query(t, conn, TextFormat, "SET bytea_output = "+settings.ByteaOutput)
		settings.TimeZone = conn.ParameterStatus("TimeZone")
		checkDataRows(t, conn, types, settings, "TABLE t")
	}
}

func TestRandomNumbers(t *testing.T) {
	conn := connect(t)
	query(t, conn, TextFormat, "SELECT setseed(0.5)")
	query(t, conn, TextFormat, `CREATE TABLE r AS
		SELECT (floor(random() * 10 ^ (1 + i % 17))::int8 || 'e' || i % 43 - 22)::numeric * (1 - i % 2 * 2) AS n,
			round((random() * 1e4)::numeric, i % 5) AS mixed, i::int8 * 1234567 AS i
		FROM generate_series(1, 6000) i`)
	types := []sqltype.Type{sqltype.Numeric, sqltype.Numeric, sqltype.Float8, sqltype.Float4, sqltype.Float4}
	checkDataRows(t, conn, types, sqltype.DefaultSettings, "SELECT n, mixed, n::float8, n::float4, i::float4 FROM r")
}

// Columns without NULLs have loops of their own.
func TestColumnsWithoutNulls(t *testing.T) {
	conn := connect(t)
	const sql = `SELECT (10 ^ (i % 19))::int8 * (i % 9 - 4) + i % 3 - 1, (i * 99991::int8 % 100000007)::int4, repeat('é', i % (i / 200 + 1)) || CASE i WHEN 2500 THEN '\,' ELSE '' END
		FROM generate_series(1, 5000) i`
	types := []sqltype.Type{sqltype.Int8, sqltype.Int4, sqltype.Text}
	checkDataRows(t, conn, types, sqltype.DefaultSettings, sql)
	batches, err := decodeCopy(types, copyOut(t, conn, "COPY ("+sql+") TO STDOUT (FORMAT binary)"), 9999)
	if err != nil {
		t.Fatal(err)
	}
	for list, options := range map[string]CopyOptions{
		"FORMAT text": {}, "FORMAT binary": {Format: CopyBinary}, "FORMAT csv": {Format: CopyCSV},
		"FORMAT csv, NULL '0'": {Format: CopyCSV, Null: new("0")}, "DELIMITER '-'": {Delimiter: '-'},
	} {
		options.Bare = true
		sameStream(t, list, encodeCopy(t, types, options, batches), copyOut(t, conn, "COPY ("+sql+") TO STDOUT ("+list+")"))
	}
}

func TestCanEncodeRefusesWhatItCannotMatch(t *testing.T) {
	for _, c := range []struct {
		t        sqltype.Type
		settings sqltype.Settings
	}{
		{sqltype.Date, sqltype.Settings{DateStyle: "German, DMY"}},
		{sqltype.Interval, sqltype.Settings{IntervalStyle: "iso_8601"}},
		{sqltype.Timestamptz, sqltype.Settings{TimeZone: "CET-1CEST,M3.5.0,M10.5.0/3"}},
		{awkward.Type("int4[]"), sqltype.DefaultSettings},
	} {
		if CanEncode(c.t, TextFormat, c.settings) || !CanEncode(c.t, BinaryFormat, c.settings) {
			t.Errorf("OID %d under %v: want binary only", c.t.OID, c.settings)
		}
	}
}

func TestTextReadsBackUnderAnySettings(t *testing.T) {
	conn := connect(t)
	pools := map[string][][]byte{}
	for _, name := range append([]string{"int4[]", "text[]"}, typeNames...) {
		pools[name] = awkward.Values(t, conn, name)
	}
	const odd = `SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET TimeZone = 'Asia/Tokyo';
		SET standard_conforming_strings = off`
	if err := conn.Exec(t.Context(), odd).Close(); err != nil {
		t.Fatal(err)
	}
	for name, pool := range pools {
		typ := awkward.Type(name)
		v := vector.New(typ)
		for _, value := range pool[:len(pool)-1] {
			text, ok := Text(typ, value)
			if err := Append(v, typ, value); err != nil || !ok {
				t.Fatalf("%s %x: %v, %v", name, value, ok, err)
			}
			if got := query(t, conn, BinaryFormat, "SELECT "+QuoteLiteral(text)+"::"+name)[0][0]; !bytes.Equal(got, value) {
				t.Errorf("%s %q reads as %x, want %x", name, text, got, value)
			}
		}
		if v.AppendNull(); strings.HasSuffix(name, "[]") {
			continue
		}
		text, _ := ArrayText(typ, v)
		rows := query(t, conn, BinaryFormat, "SELECT unnest("+QuoteLiteral(text)+"::"+name+"[])")
		if !slices.EqualFunc(rows, pool, func(row [][]byte, want []byte) bool {
			return bytes.Equal(row[0], want) && row[0] == nil == (want == nil)
		}) {
			t.Errorf("%s[] %q reads as other values", name, text)
		}
	}
}

func TestMalformedCopy(t *testing.T) {
	for stream, want := range map[string]string{
		"not a COPY stream, as one can see":                     "COPY file signature not recognized",
		copyHeader + "\x00\x02":                                 "row field count is 2, expected 1",
		copyHeader + "\x00\x01\x00\x00\x00\x02ab":               "incorrect binary data format in column 1",
		copyHeader + "\x00\x01\xff\xff\xff\xfe":                 "incorrect binary data format in column 1",
		copyHeader + "\x00\x01\x00\x00\x00\x04abcd":             "unexpected EOF in COPY data",
		copyHeader + "\x00\x01\x00\x00\x00\x04abcd\xff\xffmore": "received copy data after EOF marker",
	} {
		_, err := decodeCopy([]sqltype.Type{sqltype.Int4}, []byte(stream), 3)
		if !sqlerr.Is(err, sqlerr.InvalidBinaryRepresentation) || err.Error() != want {
			t.Errorf("%q: got %v, want %s", stream, err, want)
		}
	}
}

var factTypes = []sqltype.Type{
	sqltype.Int4, sqltype.Int4, sqltype.Int8, sqltype.Date, sqltype.Numeric, sqltype.Numeric, sqltype.Float8, sqltype.Text,
}

func facts(rows int) *vector.Batch {
	random := rand.New(rand.NewPCG(1, 2))
	b := vector.NewBatch(factTypes)
	for b.Rows = 0; b.Rows < rows; b.Rows++ {
		for _, v := range b.Columns[:4] {
			v.AppendInt(random.Int64N(math.MaxUint16))
		}
		b.Columns[4].AppendScaled(random.Int64N(1e7), 2)
		b.Columns[5].AppendScaled(random.Int64N(11), 2)
		b.Columns[6].AppendFloat(float64(random.Int64N(1e5)) / 100)
		b.Columns[7].AppendBytes([]byte("REG AIR"))
	}
	return b
}

func FuzzCopyDecoder(f *testing.F) {
	options := CopyOptions{Format: CopyBinary, Bare: true}
	f.Add(encodeCopy(f, factTypes, options, []*vector.Batch{facts(2)}), uint8(3))
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		whole, wholeErr := decodeCopy(factTypes, stream, len(stream)+1)
		split, splitErr := decodeCopy(factTypes, stream, int(size)+1)
		if fmt.Sprint(wholeErr) != fmt.Sprint(splitErr) {
			t.Fatalf("whole: %v; split: %v", wholeErr, splitErr)
		}
		sameStream(t, "text", encodeCopy(t, factTypes, CopyOptions{}, split), encodeCopy(t, factTypes, CopyOptions{}, whole))
	})
}

func FuzzArrayText(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x19\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x01a"))
	f.Fuzz(func(t *testing.T, value []byte) {
		if text, ok := Text(sqltype.Of(sqltype.TextArrayOID), value); ok && !strings.HasSuffix(text, "}") {
			t.Fatalf("%q is no array", text)
		}
	})
}

func BenchmarkCopyDecoder(b *testing.B) {
	rows := facts(vector.BatchSize)
	stream := encodeCopy(b, factTypes, CopyOptions{Format: CopyBinary, Bare: true}, []*vector.Batch{rows})
	var d io.Writer = NewCopyDecoder(factTypes, func(*vector.Batch) error { return nil })
	part := stream[:len(stream)-2]
	for b.Loop() {
		if _, err := d.Write(part); err != nil {
			b.Fatal(err)
		}
		part = stream[len(copyHeader) : len(stream)-2]
	}
	b.ReportMetric(float64(b.N*rows.Rows*len(factTypes))/b.Elapsed().Seconds(), "values/s")
}

func BenchmarkRowEncoder(b *testing.B) {
	rows := facts(vector.BatchSize)
	e, err := NewRowEncoder(factTypes, nil, sqltype.DefaultSettings)
	if err != nil {
		b.Fatal(err)
	}
	var out []byte
	for b.Loop() {
		out = e.Append(out[:0], rows)
	}
	b.ReportMetric(float64(b.N*rows.Rows*len(factTypes))/b.Elapsed().Seconds(), "values/s")
}
