package mysql

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"starcast/federation/deparse"
	"starcast/federation/source"
	"starcast/internal/pgtest"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// mappings has an upstream type, the type that it becomes, and values. A value is
// SQL for both servers, or "upstream => PostgreSQL".
var mappings = []struct {
	upstream, becomes string
	values            []string
}{
	{"tinyint", "smallint", []string{"-128", "127", "0"}},
	{"tinyint(1)", "smallint", []string{"0", "1", "2"}},
	{"tinyint unsigned", "smallint", []string{"0", "255", "1"}},
	{"smallint unsigned", "integer", []string{"65535", "0"}},
	{"mediumint", "integer", []string{"-8388608", "8388607"}},
	{"mediumint unsigned", "integer", []string{"16777215", "70"}},
	{"int", "integer", []string{"-2147483648", "2147483647", "0", "1", "2"}},
	{"int(6) zerofill", "bigint", []string{"4294967295", "7", "0"}},
	{"bigint", "bigint", []string{"-9223372036854775808", "9223372036854775807", "9007199254740992", "9007199254740993", "-1"}},
	{"bigint unsigned", "numeric(20,0)", []string{"1", "18446744073709551615", "18446744073709551614", "9223372036854775808", "0"}},
	{"decimal(10,2)", "numeric(10,2)", []string{"-0.01", "0", "99999999.99", "1", "1.5"}},
	{"decimal(8,3) zerofill", "numeric(8,3)", []string{"1.5", "0", "1.499"}},
	{"decimal(65,30)", "numeric(65,30)", []string{"0", "1.000000000000000000000000000001", "1", "-99999999999999999999999999999999999.5"}},
	{"float", "real", []string{"1.2345678", "16777216", "-3.4e38", "0.1"}},
	{"double", "double precision", []string{"0.1", "1.7976931348623157e308", "5e-324"}},
	{"year", "smallint", []string{"0", "1901", "2155", "1970", "2001"}},
	{"bit(1)", "boolean", []string{"0 => false", "1 => true"}},
	{"bit(10)", "bit(10)", []string{"b'1000000011'", "b'0000000000'"}},
	{"bit(64)", "bit(64)", []string{"x'ffffffffffffff01'", "x'0000000000000030'"}},
	{"date", "date", []string{"'0001-01-01'", "'9999-12-31'", "'2024-02-29'", "'1969-12-31'", "'0000-00-00' => NULL",
		"'2024-00-10' => NULL", "'2024-03-00' => NULL", "'2023-02-29' => NULL", "'0000-01-01' => NULL"}},
	{"datetime", "timestamp", []string{"'1000-01-01 00:00:00'", "'2024-02-29 00:00:00'", "'2024-02-29 00:00:01'", "'0000-00-00' => NULL"}},
	{"datetime(6)", "timestamp", []string{"'9999-12-31 23:59:59.999999'", "'2024-02-29 00:00:00.5'", "'2024-02-29'", "'2024-04-31 01:02:03' => NULL"}},
	{"timestamp(3) NULL", "timestamptz", []string{"'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999'", "'2024-02-29 00:00:00.12'", "0 => NULL"}},
	{"time", "interval", []string{"'838:59:59'", "'-838:59:59'", "'00:00:00'"}},
	{"time(6)", "interval", []string{"'-00:00:00.000001'", "'25:01:02.5'"}},
	{"char(5)", "varchar(5)", []string{"'a'", "'A'", "'b  ' => 'b'", "''", "'😀'"}},
	{"varchar(10)", "varchar(10)", []string{"'a'", "'A'", "'a '", "'á'", "''", "' '", "'ß'", "'ss'", "'😀'", "'a😀'", "'a\t'", "'1'", "'01'", "'it''s'", `'\\' => '\'`, "'a%'", "'?'"}},
	{"varchar(10) COLLATE utf8mb4_bin", "varchar(10)", []string{"'a'", "'a '", "'a😀'", "'a\t'", "'A'"}},
	{"varchar(10) COLLATE utf8mb4_czech_ci", "varchar(10)", []string{"'c'", "'ch'", "'h'"}},
	{"varchar(10) CHARACTER SET latin1", "varchar(10)", []string{"'é'", "'€'", "'e'", "'a'", "'?'"}},
	{"varchar(10) CHARACTER SET utf8mb3", "varchar(10)", []string{"'日本'", "'a'", "'?'"}},
	{"varchar(10) CHARACTER SET utf16", "varchar(10)", []string{"'😀'", "'a'"}},
	{"varchar(10) CHARACTER SET sjis", "varchar(10)", []string{"'日本'", "'a'"}},
	{"text", "text", []string{"repeat('é', 30000)", "'a'", "'A '"}},
	{"enum('z','a','1','😀')", "text", []string{"'z'", "'a'", "'1'", "'😀'", "'none' => ''"}},
	{"set('b','a','2')", "text", []string{"'a,b' => 'b,a'", "''", "'a'", "'2'"}},
	{"binary(3)", "bytea", []string{`x'61' => '\x610000'`, `x'00ff20' => '\x00ff20'`}},
	{"varbinary(3)", "bytea", []string{"''", "'a'", "'a '", "'A'", `x'6100' => '\x6100'`}},
	{"blob", "bytea", []string{`x'fffe00' => '\xfffe00'`}},
	{"point", "bytea", []string{`POINT(0, 0) => '\x00000000010100000000000000000000000000000000000000'`}},
	{"json", "jsonb", []string{`'{"bb": 1.5, "a":["é😀",null]}'`, "'null'", "'18446744073709551615'"}},
	{"uuid", "uuid", []string{"'123e4567-e89b-12d3-a456-426614174000'", "'00000000-0000-0000-0000-000000000000'", "'f23e4567-e89b-42d3-a456-026614174000'"}},
	{"inet6", "text", []string{"'2001:db8::1'", "'::1'"}},
}

// specimen is a table of one type, with the columns id and v, on both servers.
type specimen struct {
	*source.Table
	upstream string
	// values are those of v in order of id, in binary format, as PostgreSQL has them.
	values [][]byte
}

func newSpecimens(t *testing.T) (*upstream, *pgtest.Database, []specimen) {
	var ours, theirs strings.Builder
	for i, m := range mappings {
		index := ", KEY (v)"
		switch m.upstream {
		case "json", "point":
			index = ""
		case "text", "blob":
			index = ", KEY (v(2))"
		}
		fmt.Fprintf(&ours, "CREATE TABLE t%d (id int PRIMARY KEY, v %s%s); CREATE VIEW v%[1]d AS SELECT DISTINCT * FROM t%[1]d;", i, m.upstream, index)
		fmt.Fprintf(&theirs, "CREATE TABLE t%d (id int, v %s);", i, m.becomes)
		for id, value := range append([]string{"NULL"}, m.values...) {
			sides := strings.Split(value, " => ")
			fmt.Fprintf(&ours, "INSERT INTO t%d VALUES (%d, %s);", i, id, sides[0])
			fmt.Fprintf(&theirs, "INSERT INTO t%d VALUES (%d, %s);", i, id, sides[len(sides)-1])
		}
	}
	u, oracle := newUpstream(t, ours.String()), pgtest.NewDatabase(t)
	oracle.Exec(t, theirs.String())
	schema, err := u.shard.Describe(t.Context())
	must(t, err)
	conn, specimens := oracle.Connect(t).PgConn(), []specimen{}
	for _, table := range schema.Tables {
		var i int
		_, err := fmt.Sscan(table.Name[1:], &i)
		must(t, err)
		result := conn.ExecParams(t.Context(), fmt.Sprintf("SELECT v FROM t%d ORDER BY id", i), nil, nil, nil, []int16{1}).Read()
		must(t, result.Err)
		field := result.FieldDescriptions[0]
		if want := (sqltype.Type{OID: field.DataTypeOID, Mod: field.TypeModifier}); table.Kind != source.View && !table.Columns[1].Type.Equal(want) {
			t.Errorf("%s became %s, want %s", mappings[i].upstream, deparse.TypeName(table.Columns[1].Type), mappings[i].becomes)
		}
		s := specimen{Table: table, upstream: mappings[i].upstream}
		for _, row := range result.Rows {
			s.values = append(s.values, row[0])
		}
		// MariaDB does not say that a view's column is JSON.
		if table.Columns[1].Type.OID == field.DataTypeOID || s.upstream != "json" {
			specimens = append(specimens, s)
		}
	}
	return u, oracle, specimens
}

func TestValuesAndConditions(t *testing.T) {
	u, oracle, specimens := newSpecimens(t)
	snap := u.open()
	t.Run("values arrive as PostgreSQL holds them", func(t *testing.T) {
		for _, s := range specimens {
			rows, stats, err := collect(t.Context(), snap, whole(s.Table))
			if err != nil || len(rows) != len(s.values) || stats.Rows != int64(len(rows)) {
				t.Errorf("%s in %s: %d rows, %+v, %v", s.upstream, s.Name, len(rows), stats, err)
			}
			for _, row := range rows {
				if want := s.values[row[0][3]]; !bytes.Equal(row[1], want) || (row[1] == nil) != (want == nil) {
					t.Errorf("%s in %s, row %d: got %.40q, want %.40q", s.upstream, s.Name, row[0][3], row[1], want)
				}
			}
		}
	})
	t.Run("filters lose no row", func(t *testing.T) { testFilters(t, snap, oracle, specimens) })
	t.Run("keys lose no row", func(t *testing.T) { testKeys(t, snap, specimens) })
}

func TestValuesThatPostgreSQLCannotHold(t *testing.T) {
	u := newUpstream(t, `CREATE TABLE t (fine int, nul text, doc json); INSERT INTO t VALUES (1, 'a\0b', '"\\u0000"')`)
	table := u.table("t")
	snap := u.open(table)
	_, _, err := collect(t.Context(), snap, &source.Scan{Table: table, Columns: []int{1}})
	wantError(t, err, characterNotInRepertoire, `column "nul"`, `shard "shop/1"`, "NUL", "BINARY")
	_, _, err = collect(t.Context(), snap, &source.Scan{Table: table, Columns: []int{2}})
	wantError(t, err, "22P05", `column "doc"`)
	if got := firstColumn(t, snap, &source.Scan{Table: table, Columns: []int{0}}); len(got) != 1 {
		t.Errorf("the other column gave %q", got)
	}
}

func TestWideRowsEndBatchesEarly(t *testing.T) {
	u := newUpstream(t, "CREATE VIEW wide AS SELECT REPEAT('x', 100000) AS body FROM "+numbers(2))
	table := u.table("wide")
	stats, err := u.open(table).Scan(t.Context(), whole(table), 1, func(_ int, b *vector.Batch) error {
		if b.Size() > 2*maxBatchBytes {
			return sqlerr.New(sqlerr.OutOfMemory, "a batch of %d bytes", b.Size())
		}
		return nil
	})
	if err != nil || stats.Rows != 100 || stats.Bytes < 100*100000 {
		t.Errorf("got %+v, %v", stats, err)
	}
}

func FuzzDecoders(f *testing.F) {
	for _, seed := range []string{"", "-12.50", "2024-02-29 01:02:03.5", "-838:59:59", "123e4567-e89b-12d3-a456-426614174000", `{"a": 1}`} {
		f.Add([]byte(seed), int64(20240229))
	}
	types := []sqltype.Type{sqltype.Bool, sqltype.Int4, sqltype.Decimal(10, 2), sqltype.Decimal(65, 30), sqltype.Float4, {OID: bitOID, Mod: 10},
		sqltype.Date, sqltype.Timestamp, sqltype.Interval, sqltype.UUID, sqltype.JSONB, sqltype.Text}
	f.Fuzz(func(t *testing.T, b []byte, n int64) {
		for _, typ := range types {
			for _, value := range []any{b, n} {
				v := vector.New(typ)
				if err := newDecoder(typ)(v, value); (err == nil) != (v.Len() == 1) {
					t.Errorf("%v as type %d gave %d rows and error %v", value, typ.OID, v.Len(), err)
				}
			}
		}
	})
}
