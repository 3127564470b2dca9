package csv

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/text/encoding/unicode"

	"starcast/federation/source/files/filetest"
	"starcast/federation/source/files/tabular"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
)

var typeMap = pgtype.NewMap()

func tableOf(in tabular.Input, options config.File) (*tabular.Table, error) {
	survey, err := Inspect(in, options)
	if err != nil {
		return nil, err
	}
	return Combine([]*Survey{survey})
}

// read returns a line of names and types and then the rows, or an error and its hint.
func read(name, contents string, options config.File) string {
	in := filetest.Input(name, []byte(contents))
	table, err := tableOf(in, options)
	var lines, columns []string
	if err == nil {
		lines, err = filetest.ReadAll(table, in)
	}
	if err != nil {
		return "ERROR " + err.Error() + " " + sqlerr.From(err).Hint
	}
	for _, c := range table.Columns {
		t, _ := typeMap.TypeForOID(c.Type.OID)
		columns = append(columns, c.Name+" "+t.Name)
	}
	return strings.Join(columns, "|") + "\n" + strings.Join(lines, "\n")
}

func TestSpreadsheetsReadLikeACleanFile(t *testing.T) {
	const (
		clean = "code,name,amount,due\n007,\"Éva,\nB\",1234.50,2024-01-15\n010,,-0.75,2024-02-01\n"
		want  = "code text|name text|amount numeric|due date\n007|Éva,\nB|1234.50|2024-01-15\n010|(null)|-0.75|2024-02-01"
	)
	respell := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	german := "code;name;amount;due\n007;\"Éva,\nB\";1.234,50;15.01.2024\n010;;-0,75;01.02.2024\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(respell(",\n", ",\n", ",", "\t"))
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	if _, err := w.Write([]byte("Title\n" + clean)); err != nil || w.Close() != nil {
		t.Fatal("cannot compress")
	}
	for name, contents := range map[string]string{
		"clean":             clean,
		"no last newline":   strings.TrimSuffix(clean, "\n"),
		"mark and CRLF":     "\ufeff" + respell("\n", "\r\n"),
		"CR":                respell(",\n", ",\n", "\n", "\r"),
		"german":            german,
		"stated delimiter":  "sep=;\n" + german,
		"UTF-16 with tabs":  utf16,
		"zipped.gz":         zipped.String(),
		"title":             "Targets for 2024\n\n" + clean,
		"padded title":      "Targets,,,\nExported,today,,\n,,,\n" + clean,
		"empty rows":        respell("\n010", "\n\n,,,\n010") + ",,,\n\n",
		"empty columns":     respell(",\n", ",\n", "\n", ",,\n"),
		"spaces":            respell(",\n", ",\n", ",", ", "),
		"accounting":        respell("1234.50", `"1,234.50"`, "-0.75", "(0.75)"),
		"american dates":    respell("2024-01-15", "1/15/2024", "2024-02-01", "2/1/2024"),
		"months with names": respell("2024-01-15", "15-Jan-24", "2024-02-01", `"February 1, 2024"`),
	} {
		if got := read(name, contents, config.File{}); got != want {
			t.Errorf("%s: got\n%s", name, got)
		}
	}
}

func TestTypesFitEveryValue(t *testing.T) {
	for values, want := range map[string]string{
		"1 -9223372036854775808 NULL": "int8 1 -9223372036854775808 (null)",
		"1 9223372036854775808":       "numeric 1 9223372036854775808",
		"0.10 3 1e3 1.234 NaN":        "numeric 0.10 3 1000 1.234 NaN",
		"0.1234567890123456789012":    "numeric 0.1234567890123456789012",
		"1 2 007":                     "text 1 2 007",
		"+4930123456":                 "text +4930123456",
		"10.100.200.123":              "text 10.100.200.123",
		"1.2.10 1.3.11":               "text 1.2.10 1.3.11",
		"(1) (2)":                     "text (1) (2)",
		"NA US":                       "text NA US",
		"TRUE false":                  "bool t f",
		"2023-02-29":                  "text 2023-02-29",
		"9:30 1:05:09.5PM":            "time 09:30:00 13:05:09.5",
		"2024-01-02 2024-01-02T03:04": "timestamp 2024-01-02 00:00:00 2024-01-02 03:04:00",
		"2024-01-02T03:04:05Z 2024-01-02T03:04+05:30": "timestamptz 2024-01-02 03:04:05+00 2024-01-01 21:34:00+00",
		"2024-01-02T03:04:05Z 2024-01-02T03:04:05":    "text 2024-01-02T03:04:05Z 2024-01-02T03:04:05",
		"2024-01-02T03:04:05.123456789":               "text 2024-01-02T03:04:05.123456789",
		strings.Repeat("1 ", 5000) + "x":              "text " + strings.Repeat("1 ", 5000) + "x",
	} {
		got := read("f.csv", "c\n"+strings.ReplaceAll(values, " ", "\n"), config.File{})
		if got = strings.ReplaceAll(got, "\n", " "); got != "c "+want {
			t.Errorf("got %.200s, want %.200s", got, want)
		}
	}
}

func TestDoubtsNameTheLineAndTheOption(t *testing.T) {
	no, yes := false, true
	for _, c := range []struct {
		contents, line, option string
		options                config.File
		then                   string
	}{
		{"d,e\n1/1/2024,x\n1/2/2024,y", "line 3", "date_order", config.File{DateOrder: "dmy"}, "2024-02-01|y"},
		{"n;e\n1.234;x", "line 2", "decimal", config.File{Decimal: ','}, "1234|x"},
		{"n,e\n\"1,234\",x", "line 2", "decimal", config.File{Decimal: '.'}, "1234|x"},
		{"n,e\n1,\"a\nb\"\n2,caf\xe9", "line 4", "encoding", config.File{Encoding: "windows-1252"}, "2|café"},
		{"1,a\n2,b", "line 1", "header", config.File{Header: &no}, "column1 int8|column2 text\n1|a\n2|b"},
		{"region,2024\nx,1", "line 1", "header", config.File{Header: &yes}, "2024 int8\nx|1"},
		{"a;b,c\nd;e,f", "", "delimiter", config.File{Delimiter: ';'}, "d|e,f"},
		{"Made,today\na,b,c\n1,2,3", "line 2", "skip_rows", config.File{SkipRows: 1}, "c int8\n1|2|3"},
		{"r,n\nx,1\nTotal,1\n", "line 3", "total_row", config.File{TotalRow: "skip"}, "n int8\nx|1"},
		{"r,n\nTotal,2\nTotal,1\n", "line 3", "total_row", config.File{TotalRow: "keep"}, "Total|2\nTotal|1"},
	} {
		got := read("f.csv", c.contents, config.File{})
		if !strings.HasPrefix(got, "ERROR") || !strings.Contains(got, c.line+` of file "f.csv"`) || !strings.Contains(got, c.option) {
			t.Errorf("%q: got %s", c.contents, got)
		}
		if got := read("f.csv", c.contents, c.options); !strings.HasSuffix(got, c.then) {
			t.Errorf("%q with %s: got %s", c.contents, c.option, got)
		}
	}
}

func TestMalformedFilesAreRefused(t *testing.T) {
	for contents, want := range map[string]string{
		"":                          "is empty",
		"a,b\n1,2\n3,4\n5":          "line 4 of file \"f.csv\" has 1 fields",
		"a,b\n1,2\n3,4,5\n6,7":      "line 3 of file \"f.csv\" has 3 fields",
		"a,b\n1,2\n3,4\n5,\"x\n6,y": "line 4 of file \"f.csv\" has a stray or unclosed quote",
		"a,b\n1,2\na,b\n3,4":        "line 3 of file \"f.csv\" repeats the header",
	} {
		if got := read("f.csv", contents, config.File{}); !strings.Contains(got, want) {
			t.Errorf("%q: got %s", contents, got)
		}
	}
}

func TestDeclaredTypes(t *testing.T) {
	for _, c := range [][3]string{
		{"integer", "007", "int4\n7"},
		{"smallint", "32768", `line 2 of file "f.csv", is not of type smallint`},
		{"bigint", "1.5", "is not of type"},
		{"text", "12", "text\n12"},
		{"VARCHAR (2)", "abc", "is not of type"},
		{"numeric(5, 2)", "1.005", "numeric\n1.01"},
		{"numeric(5,2)", "1000.00", "is not of type"},
		{"double precision", "-inf", "float8\n-Infinity"},
		{"boolean", "y", "bool\nt"},
		{"timestamptz", "2024-01-01 10:00", "is not of type"},
		{"uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "uuid\na0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		{"money", "1", "cannot have type"},
	} {
		if got := read("f.csv", "c\n"+c[1], config.File{Columns: []config.Column{{Name: "c", Type: c[0]}}}); !strings.Contains(got, c[2]) {
			t.Errorf("%s as %s: got %s", c[1], c[0], got)
		}
	}
}

func TestNamesAreFitForATable(t *testing.T) {
	long := strings.Repeat("é", 40)
	got := read("f.csv", ",a, a ,xmin,"+long+","+long+"\n0,x,x,x,x,x", config.File{})
	if want := fmt.Sprintf("column1 int8|a text|a_2 text|xmin_2 text|%s text|%s_2 text\n", long[:62], long[:60]); !strings.HasPrefix(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestALargeFileIsReadInParts(t *testing.T) {
	const rows = 9000
	note := strings.Repeat("x", 1000) + "\n"
	var text strings.Builder
	text.WriteString("\ufeffTitle\r\nid,note\r\n")
	for i := range rows {
		fmt.Fprintf(&text, "%d,\"%s\"\r\n", i, note)
	}
	in := filetest.Input("f.csv", []byte(text.String()))
	table, err := tableOf(in, config.File{})
	if err != nil {
		t.Fatal(err)
	}
	lines, err := filetest.ReadAll(table, in)
	if parts := len(table.Files[0].Parts()); err != nil || parts != 3 || len(lines) != rows {
		t.Fatalf("got %d rows in %d parts, and %v", len(lines), parts, err)
	}
	for i, line := range lines {
		if line != fmt.Sprint(i, "|", note) {
			t.Fatalf("row %d is %.20s", i, line)
		}
	}
	got := read("f.csv", text.String()+"x,y", config.File{Columns: []config.Column{{Name: "id", Type: "int"}}})
	if want := fmt.Sprint("line ", 2*rows+3, " of"); !strings.Contains(got, want) {
		t.Errorf("got %.200s, want %s", got, want)
	}
}

// FuzzRead holds that the types which a file is given fit all its rows.
func FuzzRead(f *testing.F) {
	f.Add("a;b\n1.234,5;31.12.2024 10:00\n(2);1.1.2024\n")
	f.Add("T\n\na,b,\n\"x\ny\",1e5\nn/a,NaN\n")
	f.Add("a\tb\r9:30 PM\t2024-01-01T00:00Z\r")
	f.Fuzz(func(t *testing.T, contents string) {
		in := filetest.Input("f.csv", []byte(contents))
		table, err := tableOf(in, config.File{})
		if err != nil {
			return
		}
		if lines, err := filetest.ReadAll(table, in); err != nil || int64(len(lines)) != table.Files[0].Parts()[0].Rows {
			t.Errorf("got %d rows and %v", len(lines), err)
		}
	})
}
