package mysql

import (
	"strings"

	"starcast/federation/source"
	"starcast/internal/sqltype"
)

const bitOID = 1560

// column is a column with what a scan must know of its upstream type.
type column struct {
	source.Column
	// dataType is the upstream's name for the type, without size or sign.
	dataType string
	charset  string
	// precision counts digits, or the bits of a BIT. scale counts the digits after
	// the point, also of seconds. length counts characters.
	precision, scale, length int
	unsigned                 bool
	// checkedJSON marks text that MariaDB keeps valid as JSON, which is all that
	// its JSON type is.
	checkedJSON bool
	// inView forbids conditions that tell apart text which the collation does not.
	// The server may apply them before the view's GROUP BY, and so split a group.
	inView bool
}

// plainTypes has the mappings that depend on the type's name alone. TINYINT(1)
// is no boolean, since it can hold 2. A TIME can be negative, or many days.
var plainTypes = map[string]sqltype.Type{
	"tinyint": sqltype.Int2, "smallint": sqltype.Int2, "mediumint": sqltype.Int4, "int": sqltype.Int4, "bigint": sqltype.Int8,
	"year": sqltype.Int2, "float": sqltype.Float4, "double": sqltype.Float8,
	"date": sqltype.Date, "datetime": sqltype.Timestamp, "timestamp": sqltype.Timestamptz, "time": sqltype.Interval,
	"json": sqltype.JSONB, "uuid": sqltype.UUID, "inet4": sqltype.Text, "inet6": sqltype.Text,
}

// unsignedTypes has those that outgrow their signed namesakes.
var unsignedTypes = map[string]sqltype.Type{"smallint": sqltype.Int4, "int": sqltype.Int8, "bigint": sqltype.Decimal(20, 0)}

// pgType returns the type that holds each of the column's values.
func (c *column) pgType() sqltype.Type {
	if t, ok := unsignedTypes[c.dataType]; ok && c.unsigned {
		return t
	}
	if t, ok := plainTypes[c.dataType]; ok {
		return t
	}
	switch {
	case c.dataType == "decimal":
		return sqltype.Decimal(c.precision, c.scale)
	case c.dataType == "bit" && c.precision == 1:
		return sqltype.Bool
	case c.dataType == "bit":
		return sqltype.Type{OID: bitOID, Mod: int32(c.precision)}
	case c.charset == "" || c.charset == "binary":
		return sqltype.Bytea
	case c.checkedJSON:
		return sqltype.JSONB
	case (c.dataType == "char" || c.dataType == "varchar") && c.length > 0:
		// A CHAR loses its trailing blanks when read, where char(n) would add them.
		return sqltype.Type{OID: sqltype.VarcharOID, Mod: int32(c.length) + 4}
	}
	return sqltype.Text
}

// dated reports whether the column can hold dates that no calendar has, such as
// 0000-00-00, which read as NULL.
func (c *column) dated() bool { return isDated(c.Type) }

func isDated(t sqltype.Type) bool {
	return t.OID == sqltype.DateOID || t.OID == sqltype.TimestampOID || t.OID == sqltype.TimestamptzOID
}

func isExact(t sqltype.Type) bool { return t.IsInteger() || t.OID == sqltype.NumericOID }

// repertoires has the character sets in which each character has one spelling,
// with some or all of the characters that each holds.
var repertoires = map[string]func(rune) bool{
	"utf8mb4": func(rune) bool { return true },
	"utf8mb3": func(r rune) bool { return r <= 0xffff },
	"utf8":    func(r rune) bool { return r <= 0xffff },
	"latin1":  func(r rune) bool { return r < 0x80 || r >= 0xa0 && r <= 0xff },
	"ascii":   func(r rune) bool { return r < 0x80 },
}

// plainText reports whether the column is text that is stored as we read it,
// unlike an ENUM, a SET or text in an ambiguous character set.
func (c *column) plainText() bool {
	return c.Type.IsText() && repertoires[c.charset] != nil && (strings.HasSuffix(c.dataType, "char") || strings.HasSuffix(c.dataType, "text"))
}

// distinguishes reports whether values that the upstream tells apart also
// differ for PostgreSQL, so that a unique index is a key.
func (c *column) distinguishes() bool {
	if c.Type.IsText() {
		return c.plainText()
	}
	return !c.Type.IsFloat() && c.Type.OID != sqltype.JSONBOID
}

// width guesses the bytes of a value.
func (c *column) width() int {
	switch {
	case c.Type.OID == sqltype.UUIDOID || c.Type.OID == sqltype.IntervalOID:
		return 16
	case c.Type.IsText() || c.Type.OID == sqltype.ByteaOID || c.Type.OID == sqltype.JSONBOID:
		if c.length == 0 {
			return 64
		}
		return min(c.length, 16+c.length/4, 256)
	}
	return 8
}

// selected returns the SQL for the column in the form that its decoder takes.
func (c *column) selected() string {
	switch name := quoteName(c.Name); c.dataType {
	case "date", "year":
		return name + " + 0"
	case "bit":
		return "CAST(" + name + " AS UNSIGNED)"
	default:
		return name
	}
}

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

type tableName struct{ schema, name string }

func nameOf(t *source.Table) tableName { return tableName{t.Schema, t.Name} }

func (n tableName) sql() string { return quoteName(n.schema) + "." + quoteName(n.name) }
