package mysql

import (
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"starcast/internal/calendar"
	"starcast/internal/numeric"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// quoteText spells text so that no sql_mode or escape can change it.
func quoteText(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '\'' || r == '\\' }) {
		return "_utf8mb4 X'" + hex.EncodeToString([]byte(s)) + "'"
	}
	return "'" + s + "'"
}

// literal spells a row of v, which has type t and is flat and not NULL there,
// for comparison with the column. It fails unless the server would take the
// value as it is: an index search rounds or clips one that the column cannot hold.
func (c *column) literal(t sqltype.Type, v *vector.Vector, row int) (string, bool) {
	switch {
	case c.Type.IsInteger() && t.IsInteger():
		return strconv.FormatInt(v.Ints[row], 10), true
	case isExact(c.Type) && isExact(t):
		return c.exactLiteral(v.NumberAt(row))
	case c.dated() && isDated(t):
		return c.datedLiteral(t, v.Ints[row])
	case c.Type.IsText() && comparesBytes(t):
		return quoteText(string(v.At(row))), utf8.Valid(v.At(row))
	case c.Type.OID != t.OID:
		return "", false
	case t.OID == sqltype.BoolOID:
		return strconv.FormatInt(v.Ints[row], 10), true
	case t.OID == sqltype.UUIDOID:
		b := v.At(row)
		return fmt.Sprintf("'%x-%x-%x-%x-%x'", b[:4], b[4:6], b[6:8], b[8:10], b[10:]), true
	case t.OID == sqltype.ByteaOID && (strings.HasSuffix(c.dataType, "binary") || strings.HasSuffix(c.dataType, "blob")):
		return "X'" + hex.EncodeToString(v.At(row)) + "'", true
	}
	return "", false
}

// comparesBytes reports whether t is text that equals only the same bytes.
func comparesBytes(t sqltype.Type) bool {
	return (t.OID == sqltype.TextOID || t.OID == sqltype.VarcharOID) && !t.Loose && !t.IsEnum()
}

func (c *column) exactLiteral(n numeric.Number) (string, bool) {
	precision, scale, ok := c.Type.PrecisionScale()
	if !ok {
		precision, scale = 18, 0
	}
	fitted, err := n.Fit(precision, scale)
	if err != nil || n.Class() != numeric.Finite || numeric.Compare(fitted, n) != 0 || c.unsigned && n.Sign() < 0 {
		return "", false
	}
	return fitted.String(), true
}

// The range of a DATETIME, and that of a TIMESTAMP on every server.
var (
	firstDatetime, endDatetime   = calendar.Days(1, 1, 1) * calendar.Day, calendar.Days(10000, 1, 1) * calendar.Day
	firstTimestamp, endTimestamp = int64(1-calendar.UnixSeconds) * calendar.Second, int64(math.MaxInt32-calendar.UnixSeconds) * calendar.Second
)

func (c *column) datedLiteral(t sqltype.Type, value int64) (string, bool) {
	zoned := c.Type.OID == sqltype.TimestamptzOID
	if zoned != (t.OID == sqltype.TimestamptzOID) {
		return "", false // the client's time zone would come into it
	}
	micros, ok := value, true
	if t.OID == sqltype.DateOID {
		micros, ok = numeric.MulInt64(value, calendar.Day)
	}
	first, end, step, format := firstDatetime, endDatetime, numeric.Pow10[6-min(c.scale, 6)], "'2006-01-02 15:04:05.999999'"
	if zoned {
		first, end = firstTimestamp, endTimestamp
	} else if c.Type.OID == sqltype.DateOID {
		step, format = calendar.Day, "'2006-01-02'"
	}
	if !ok || micros < first || micros >= end || micros%step != 0 {
		return "", false
	}
	return time.UnixMicro(micros + calendar.UnixSeconds*calendar.Second).UTC().Format(format), true
}

// ordered reports whether the upstream orders the column's values as PostgreSQL does.
func (c *column) ordered() bool { return isExact(c.Type) || c.dated() || c.Type.OID == sqltype.BoolOID }

// operand returns the SQL for the column in a comparison with constants.
func (c *column) operand() string {
	if c.dataType == "year" || c.dataType == "bit" {
		return c.selected() // a YEAR would take 70 for 1970
	}
	return quoteName(c.Name)
}

// unicode returns the SQL for a text column as we read it.
func (c *column) unicode() string { return "CONVERT(" + quoteName(c.Name) + " USING utf8mb4)" }

// bytewise is unicode, but equal only to the same bytes.
func (c *column) bytewise() string { return "CAST(" + c.unicode() + " AS BINARY)" }

// holds reports whether the column's character set has all of the texts'
// characters. The server refuses to compare the column with one that it lacks.
func (c *column) holds(texts *vector.Vector) bool {
	if !c.plainText() {
		return false
	}
	has := repertoires[c.charset]
	for row := range texts.Len() {
		for _, r := range string(texts.At(row)) {
			if !has(r) {
				return false
			}
		}
	}
	return true
}

// in returns a condition that passes every row whose value is one of the values
// or, if negated, none of them.
//
// Equal bytes are equal under every collation, so a plain IN can only pass too
// many, and can use an index. For the same reason NOT IN must compare bytes.
func (c *column) in(t sqltype.Type, values *vector.Vector, negated bool, limit int) (string, bool) {
	var list strings.Builder
	for row := range values.Len() {
		literal, ok := c.literal(t, values, row)
		if !ok || list.Len() > limit {
			return "", false
		}
		if row > 0 {
			list.WriteByte(',')
		}
		list.WriteString(literal)
	}
	operand, operator := c.operand(), " IN ("
	if c.Type.IsText() && (negated || !c.holds(values)) {
		if c.inView {
			return "", false
		}
		operand = c.bytewise()
	}
	if negated {
		operator = " NOT IN ("
	}
	// MariaDB reads some well-formed UUIDs as NULL.
	return operand + operator + list.String() + ")", !negated || c.Type.OID != sqltype.UUIDOID
}
