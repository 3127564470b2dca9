package codec

import (
	"encoding/binary"
	"fmt"
	"strings"

	"starcast/internal/calendar"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// QuoteName returns name as a quoted SQL identifier.
func QuoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// QuoteLiteral returns text as an SQL string that means the same whatever
// standard_conforming_strings is.
func QuoteLiteral(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if strings.Contains(text, `\`) {
		return "E" + strings.ReplaceAll(quoted, `\`, `\\`)
	}
	return quoted
}

// portablePrinter prints what every server reads back exactly, or is nil.
func portablePrinter(t sqltype.Type) Printer {
	if t.OID != sqltype.IntervalOID {
		return NewPrinter(t, sqltype.DefaultSettings)
	}
	// Under IntervalStyle sql_standard a leading sign applies to unsigned fields.
	return func(dst []byte, v *vector.Vector, row int) []byte {
		span := calendar.DecodeInterval(v.At(row))
		if span.Infinite() != 0 || span.Micros >= 0 && span.Days >= 0 && span.Months >= 0 {
			return printInterval(dst, v, row)
		}
		return fmt.Appendf(dst, "%+d mons %+d days %+d microseconds", span.Months, span.Days, span.Micros)
	}
}

// elementOIDs gives the element type of each array type that Text can spell.
var elementOIDs = map[uint32]uint32{
	199: sqltype.JSONOID, 1000: sqltype.BoolOID, 1001: sqltype.ByteaOID, 1003: sqltype.NameOID,
	1005: sqltype.Int2OID, 1007: sqltype.Int4OID, 1009: sqltype.TextOID, 1014: sqltype.BPCharOID,
	1015: sqltype.VarcharOID, 1016: sqltype.Int8OID, 1021: sqltype.Float4OID, 1022: sqltype.Float8OID,
	1028: sqltype.OIDOID, 1115: sqltype.TimestampOID, 1182: sqltype.DateOID, 1183: sqltype.TimeOID,
	1185: sqltype.TimestamptzOID, 1187: sqltype.IntervalOID, 1231: sqltype.NumericOID, 2951: sqltype.UUIDOID,
	3807: sqltype.JSONBOID,
}

// CanSpell reports whether Text knows type t.
func CanSpell(t sqltype.Type) bool { return elementOIDs[t.OID] != 0 || portablePrinter(t) != nil }

// Text spells a value in binary format so that any server reads it back
// exactly, whatever its settings. It fails for types that it does not know and
// for malformed values. The result is not yet quoted.
func Text(t sqltype.Type, value []byte) (string, bool) {
	if element, ok := elementOIDs[t.OID]; ok {
		return binaryArrayText(sqltype.Of(element), value)
	}
	printer, v := portablePrinter(t), vector.New(t)
	if printer == nil || Append(v, t, value) != nil {
		return "", false
	}
	return string(printer(nil, v, 0)), true
}

// ArrayText spells the rows of v, which have type t, as one array in the manner
// of Text.
func ArrayText(t sqltype.Type, v *vector.Vector) (string, bool) {
	printer := portablePrinter(t)
	if printer == nil {
		return "", false
	}
	w := arrayWriter{printer: printer, values: v.Flat(new(vector.Vector)), bare: t.IsInteger()}
	w.write([]int{v.Len()})
	return string(w.out), true
}

type arrayWriter struct {
	printer   Printer
	values    *vector.Vector
	bare      bool // elements need no quotes
	row       int
	out, text []byte
}

// write spells the next values as an array with the given dimensions.
func (w *arrayWriter) write(dimensions []int) {
	w.out = append(w.out, '{')
	for i := range dimensions[0] {
		if i > 0 {
			w.out = append(w.out, ',')
		}
		if len(dimensions) > 1 {
			w.write(dimensions[1:])
			continue
		}
		switch {
		case w.values.IsNull(w.row):
			w.out = append(w.out, "NULL"...)
		case w.bare:
			w.out = w.printer(w.out, w.values, w.row)
		default:
			w.text = w.printer(w.text[:0], w.values, w.row)
			w.out = appendQuoted(w.out, w.text, '"', '\\')
		}
		w.row++
	}
	w.out = append(w.out, '}')
}

func appendQuoted(dst, text []byte, quote, escape byte) []byte {
	dst = append(dst, quote)
	for _, c := range text {
		if c == quote || c == escape {
			dst = append(dst, escape)
		}
		dst = append(dst, c)
	}
	return append(dst, quote)
}

const maxDimensions = 6

func binaryArrayText(element sqltype.Type, b []byte) (string, bool) {
	ok := true
	word := func() int {
		if ok = ok && len(b) >= 4; !ok {
			return 0
		}
		n := int32(binary.BigEndian.Uint32(b))
		b = b[4:]
		return int(n)
	}
	rank, _, _ := word(), word(), word()
	if !ok || rank < 0 || rank > maxDimensions {
		return "", false
	}
	w := arrayWriter{printer: portablePrinter(element), values: vector.New(element), bare: element.IsInteger()}
	dimensions, count, shifted := make([]int, rank), min(rank, 1), false
	for i := range dimensions {
		size, lower := word(), word()
		if count *= size; !ok || size < 0 || count > len(b) {
			return "", false
		}
		dimensions[i], shifted = size, shifted || lower != 1
		w.out = fmt.Appendf(w.out, "[%d:%d]", lower, lower+size-1)
	}
	for range count {
		size := word()
		if size == -1 {
			w.values.AppendNull()
			continue
		}
		if !ok || size < 0 || size > len(b) || Append(w.values, element, b[:size]) != nil {
			return "", false
		}
		b = b[size:]
	}
	if count == 0 {
		return "{}", len(b) == 0
	}
	if w.out = append(w.out, '='); !shifted {
		w.out = w.out[:0]
	}
	w.write(dimensions)
	return string(w.out), len(b) == 0
}
