package cell

import (
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"starcast/internal/calendar"
	"starcast/internal/config"
	"starcast/internal/numeric"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// Parser reads the values of a column.
type Parser struct {
	Type sqltype.Type
	// Comment says why the column is text, if that may come as a surprise.
	Comment string
	column  string
	// declared is the type as the configuration spells it, if it does.
	declared string
	mark     byte
	order    reading
}

var typeNames = map[string]sqltype.Type{
	"text": sqltype.Text, "varchar": sqltype.Of(sqltype.VarcharOID), "character varying": sqltype.Of(sqltype.VarcharOID),
	"boolean": sqltype.Bool, "bool": sqltype.Bool,
	"smallint": sqltype.Int2, "int2": sqltype.Int2,
	"integer": sqltype.Int4, "int": sqltype.Int4, "int4": sqltype.Int4,
	"bigint": sqltype.Int8, "int8": sqltype.Int8,
	"numeric": sqltype.Numeric, "decimal": sqltype.Numeric,
	"real": sqltype.Float4, "float4": sqltype.Float4,
	"double precision": sqltype.Float8, "float8": sqltype.Float8, "float": sqltype.Float8,
	"date": sqltype.Date, "time": sqltype.Time, "uuid": sqltype.UUID,
	"timestamp": sqltype.Timestamp, "timestamp without time zone": sqltype.Timestamp,
	"timestamptz": sqltype.Timestamptz, "timestamp with time zone": sqltype.Timestamptz,
}

// varcharHeader is what a varchar's typmod adds to its length.
const varcharHeader = 4

// declared returns a parser that has a Type if the options give the column one.
func declared(column string, options config.File) (Parser, error) {
	p := Parser{column: column}
	for _, c := range options.Columns {
		if c.Name != column {
			continue
		}
		var ok bool
		if p.Type, ok = parseType(c.Type); !ok {
			return p, sqlerr.New(sqlerr.ConfigFileError, "column %q of table %q cannot have type %q", column, options.Name, c.Type).
				WithHint("Use text, varchar(n), boolean, smallint, integer, bigint, numeric(p,s), real, double precision, date, time, timestamp, timestamptz or uuid.")
		}
		p.declared = c.Type
	}
	return p, nil
}

func parseType(spelling string) (t sqltype.Type, ok bool) {
	name, arguments, sized := strings.Cut(strings.ToLower(spelling), "(")
	if t, ok = typeNames[strings.Join(strings.Fields(name), " ")]; !ok || !sized {
		return t, ok
	}
	arguments, closed := strings.CutSuffix(strings.ReplaceAll(arguments, " ", ""), ")")
	first, second, two := strings.Cut(arguments, ",")
	if !two {
		second = "0"
	}
	size, sizeErr := strconv.Atoi(first)
	scale, scaleErr := strconv.Atoi(second)
	if !closed || sizeErr != nil || scaleErr != nil || size < 1 {
		return t, false
	}
	if t.OID == sqltype.VarcharOID {
		return sqltype.Type{OID: t.OID, Mod: int32(size + varcharHeader)}, !two && size <= 10<<20
	}
	return sqltype.Decimal(size, scale), t.OID == sqltype.NumericOID && size <= 1000 && scale >= 0 && scale <= size
}

// Append adds a value to a flat vector of the column's type.
func (p *Parser) Append(v *vector.Vector, text string, at Place) error {
	if p.parse(v, text) {
		return nil
	}
	if p.declared == "" {
		return sqlerr.New(sqlerr.InvalidTextRepresentation, "invalid value %.60q in column %q, %s", text, p.column, at)
	}
	return sqlerr.New(sqlerr.InvalidTextRepresentation, "value %.60q in column %q, %s, is not of type %s", text, p.column, at, p.declared).
		WithHint("Correct the value or the type under columns, or set decimal, date_order or null for the file.")
}

func (p *Parser) parse(v *vector.Vector, text string) bool {
	if p.Type.IsText() {
		v.Data = append(v.Data, text...)
		v.EndBytes()
		return p.Type.Mod < 0 || utf8.RuneCountInString(text) <= int(p.Type.Mod)-varcharHeader
	}
	if text = strings.TrimSpace(text); isMissing(text) {
		v.AppendNull()
		return true
	}
	switch p.Type.OID {
	case sqltype.NumericOID:
		return p.numeric(v, text)
	case sqltype.Float4OID:
		return p.float(v, text, 32)
	case sqltype.Float8OID:
		return p.float(v, text, 64)
	case sqltype.UUIDOID:
		var id pgtype.UUID
		err := id.Scan(text)
		v.AppendBytes(id.Bytes[:])
		return err == nil
	}
	n, ok := p.whole(text)
	v.AppendInt(n)
	return ok
}

// whole reads the types that are held as plain integers.
func (p *Parser) whole(text string) (int64, bool) {
	switch p.Type.OID {
	case sqltype.BoolOID:
		if isOneOf(text, "true", "t", "yes", "y", "on", "1") {
			return 1, true
		}
		return 0, isOneOf(text, "false", "f", "no", "n", "off", "0")
	case sqltype.Int2OID:
		return p.integer(text, math.MaxInt16)
	case sqltype.Int4OID:
		return p.integer(text, math.MaxInt32)
	case sqltype.Int8OID:
		return p.integer(text, math.MaxInt64)
	case sqltype.TimeOID:
		m, ok := scanTime(text)
		return m.micros, ok
	}
	m, ok := scanMoment(text, p.order)
	if p.Type.OID == sqltype.DateOID {
		return m.days, ok && m.micros == 0
	}
	return m.days*calendar.Day + m.micros - m.offset, ok && m.zoned == (p.Type.OID == sqltype.TimestamptzOID)
}

func (p *Parser) integer(text string, most int64) (int64, bool) {
	n, ok := scanNumber(text, p.mark)
	if ok && n.long {
		value, err := strconv.ParseInt(canonical(text, p.mark), 10, 64)
		n.digits, ok = value, err == nil
	}
	return n.digits, ok && n.scale == 0 && n.digits <= most && n.digits >= -most-1
}

func (p *Parser) numeric(v *vector.Vector, text string) bool {
	n, ok := scanNumber(text, p.mark)
	precision, scale, sized := p.Type.PrecisionScale()
	if ok && !n.long && (!sized || n.scale == scale && numeric.Magnitude(n.digits) < uint64(numeric.Pow10[min(precision, numeric.MaxScale)])) {
		v.AppendScaled(n.digits, uint8(n.scale))
		return true
	}
	value, err := numeric.Parse(p.respell(text, ok))
	if err == nil && sized {
		value, err = value.Fit(precision, scale)
	}
	v.AppendNumber(value)
	return err == nil
}

func (p *Parser) float(v *vector.Vector, text string, bits int) bool {
	_, ok := scanNumber(text, p.mark)
	value, err := strconv.ParseFloat(p.respell(text, ok), bits)
	v.AppendFloat(value)
	return err == nil
}

// respell returns a number or a special value as Go reads it, and otherwise nothing.
func (p *Parser) respell(text string, isNumber bool) string {
	switch {
	case isNumber:
		return canonical(text, p.mark)
	case isSpecial(text):
		return text
	}
	return ""
}
