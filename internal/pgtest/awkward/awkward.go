// Package awkward gives tests the values of each type on which implementations
// tend to differ from PostgreSQL.
package awkward

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/sqltype"
)

// Setup creates the enum that Type names.
const Setup = `CREATE TYPE tier AS ENUM ('low', 'mid', 'High', 'top shelf')`

const (
	words = `|a|B|ab|ab | ab|abc|abcabc|Ii|a,b,c|,|b|%|a%|%b%|_b_|a_c%|%a_|%b%c|\|a\%|%_é%|éclair|Éa|straße|日本😀|` +
		`12|-7|1.50|.5|1.|-|1e3|99999999999|2024-02-29|2023-02-29|"q"|it's|\.|\N|NULL|{x}|` + "tab\there|two\r\nlines"
	moments = `2000-01-01|1999-12-31 23:59:59.999999|2024-02-29 12:34:56.789|2021-03-14 02:30|2021-03-13 02:30|` +
		`2021-11-07 01:30|2021-11-07 05:30+00|2021-11-07 06:30+00|2021-01-31 08:00|2021-01-03|2018-11-04 12:00|` +
		`2020-12-31 23:00|1883-11-18 12:00|1800-06-01 00:00:01.5|0001-01-01|0002-01-01|0044-03-15 10:00 BC|` +
		`2040-12-31 12:00|2400-07-01|4713-01-01 BC|99999-05-05 05:05|294276-12-30|infinity|-infinity`
	floats = `0|-0|1|-1|0.1|0.5|1.5|2.5|-2.5|100000|1e6|1234567|1e-4|1e-5|32767.5|2147483648|33554448|1e15|1e23|` +
		`9223372036854775808|3e38|1e-45|NaN|Infinity|-Infinity`
)

var kinds = map[string]struct {
	t      sqltype.Type
	values string
}{
	"bool": {sqltype.Bool, "t|f"},
	"int2": {sqltype.Int2, "0|1|-1|2|-3|181|182|32767|-32768"},
	"int4": {sqltype.Int4, "0|1|-1|2|-2|3|7|20|46341|32768|1073741824|2147483647|-2147483648"},
	"int8": {sqltype.Int8, "0|1|-1|7|3037000500|2147483648|9007199254740993|4611686018427387904|" +
		"9223372036854775807|-9223372036854775808"},
	"oid":    {sqltype.Of(sqltype.OIDOID), "0|25|4294967295"},
	"float4": {sqltype.Float4, floats},
	"float8": {sqltype.Float8, floats + "|1e308|5e-324|0.30000000000000004|123456789012345.6|9007199254740994|5e22"},
	"numeric": {sqltype.Numeric, "0|0.000|1|1.0|1.00|-1|0.5|-0.5|2.5|-2.50|3|7|0.3333|9999|10000|0.0001|0.00005|99.995|" +
		"12345.678|-98765432.1|2147483647.5|9007199254740993|999999999999999999|9223372036854775807|" +
		"-9223372036854775808|9223372036854775808|0.000000000000000001|0.1234567890123456789|1e45|1e-40|1e400|" +
		"-123456789012345678901234567890.12345678901234567890|NaN|Infinity|-Infinity"},
	"numeric(6,2)":  {sqltype.Decimal(6, 2), "0|1|-1|0.01|2.5|-2.55|9999.99|100"},
	"numeric(3,-2)": {sqltype.Decimal(3, -2), "0|100|-99900|NaN"},
	"numeric(2,4)":  {sqltype.Decimal(2, 4), "0|0.0099|-0.0001|NaN"},
	"text":          {sqltype.Text, words},
	"varchar(3)":    {sqltype.Type{OID: sqltype.VarcharOID, Mod: 7}, "|a|ab |éa"},
	"char(4)":       {sqltype.Type{OID: sqltype.BPCharOID, Mod: 8}, "|a|ab|AB| ab|é|12|abcd"},
	"bpchar":        {sqltype.Of(sqltype.BPCharOID), "| |a|a  |ab|é "},
	"tier": {sqltype.Type{OID: sqltype.TextOID, Mod: -1, User: &sqltype.UserType{
		Name: "tier", Labels: []string{"low", "mid", "High", "top shelf"},
	}}, "low|mid|High|top shelf"},
	"bytea": {sqltype.Bytea, `|\x00|\x0001|\x5c27ff|abc`},
	"uuid": {sqltype.UUID, "00000000-0000-0000-0000-000000000000|a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|" +
		"ffffffff-ffff-ffff-ffff-ffffffffffff"},
	"json":        {sqltype.Of(sqltype.JSONOID), `null|{"b": 1,  "a": "\n"}`},
	"jsonb":       {sqltype.JSONB, `null|{"b": 1.0, "a": [1, "x"]}`},
	"date":        {sqltype.Date, moments + "|294277-01-01|5874897-12-31"},
	"time":        {sqltype.Time, "00:00|24:00|12:34:56.789|23:59:59.999999"},
	"timestamp":   {sqltype.Timestamp, moments},
	"timestamptz": {sqltype.Timestamptz, moments},
	"interval": {sqltype.Interval, "0|1 day|24 hours|1 mon|30 days|-1 day|1 year|13 mons|-1 year -2 mons +3 days -04:05:06.7|" +
		"1 mon -1 day +1 hour|-0.000001 sec|1000:00:00.5|178000000 years|-2147483648 days|-2562047788 hours"},
	"int4[]": {sqltype.Of(1007), "{}|{1,NULL}|{{1,2},{3,4}}|[0:1]={5,6}"},
	"text[]": {sqltype.Of(sqltype.TextArrayOID), `{}|{"",NULL,"NULL","a\"\\b","{,}"," x "}`},
}

// Type returns the type with the given SQL name.
func Type(name string) sqltype.Type { return kinds[name].t }

// Values returns a type's values in binary format, and last nil for NULL.
func Values(t testing.TB, conn *pgconn.PgConn, name string) (values [][]byte) {
	t.Helper()
	for text := range strings.SplitSeq(kinds[name].values, "|") {
		result := conn.ExecParams(t.Context(), "SELECT $1::text::"+name, [][]byte{[]byte(text)}, nil, nil, []int16{1}).Read()
		if result.Err != nil {
			t.Fatalf("%q as %s: %v", text, name, result.Err)
		}
		values = append(values, append([]byte{}, result.Rows[0][0]...))
	}
	return append(values, nil)
}
