package codec

import (
	"cmp"
	"encoding/hex"
	"strconv"
	"strings"

	"starcast/internal/calendar"
	"starcast/internal/numeric"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// Printer appends a row of a flat vector that is not NULL there.
type Printer func(dst []byte, v *vector.Vector, row int) []byte

// NewPrinter returns what prints type t as PostgreSQL does under the settings,
// or nil if this package cannot. An empty setting means the default.
func NewPrinter(t sqltype.Type, s sqltype.Settings) Printer {
	iso := s.DateStyle == "" || strings.HasPrefix(s.DateStyle, "ISO")
	switch t.OID {
	case sqltype.BoolOID:
		return func(dst []byte, v *vector.Vector, row int) []byte { return append(dst, "ft"[v.Ints[row]&1]) }
	case sqltype.Int2OID, sqltype.Int4OID, sqltype.Int8OID, sqltype.OIDOID:
		return func(dst []byte, v *vector.Vector, row int) []byte { return strconv.AppendInt(dst, v.Ints[row], 10) }
	case sqltype.Float4OID, sqltype.Float8OID:
		if extra, err := strconv.Atoi(cmp.Or(s.ExtraFloatDigits, "1")); err == nil {
			return floatPrinter(t, extra)
		}
	case sqltype.NumericOID:
		return printNumeric
	case sqltype.TextOID, sqltype.VarcharOID, sqltype.BPCharOID, sqltype.NameOID, sqltype.JSONOID, sqltype.UnknownOID:
		return func(dst []byte, v *vector.Vector, row int) []byte { return append(dst, v.At(row)...) }
	case sqltype.JSONBOID:
		return func(dst []byte, v *vector.Vector, row int) []byte { return append(dst, v.At(row)[1:]...) }
	case sqltype.ByteaOID:
		if s.ByteaOutput == "escape" {
			return printEscapedBytea
		}
		return func(dst []byte, v *vector.Vector, row int) []byte {
			return hex.AppendEncode(append(dst, `\x`...), v.At(row))
		}
	case sqltype.UUIDOID:
		return printUUID
	case sqltype.TimeOID:
		return func(dst []byte, v *vector.Vector, row int) []byte { return appendClock(dst, uint64(v.Ints[row])) }
	case sqltype.DateOID:
		if iso {
			return printDate
		}
	case sqltype.TimestampOID:
		if iso {
			return timestampPrinter(nil)
		}
	case sqltype.TimestamptzOID:
		if zone, ok := calendar.LoadZone(cmp.Or(s.TimeZone, "UTC")); ok && iso {
			return timestampPrinter(&zone)
		}
	case sqltype.IntervalOID:
		if cmp.Or(s.IntervalStyle, "postgres") == "postgres" {
			return printInterval
		}
	}
	return nil
}

func printNumeric(dst []byte, v *vector.Vector, row int) []byte {
	if v.Kind == vector.Bytes {
		return numeric.AppendBinaryText(dst, v.At(row))
	}
	value, scale := v.ScaledAt(row)
	return numeric.AppendScaledText(dst, value, scale)
}

func printUUID(dst []byte, v *vector.Vector, row int) []byte {
	b := v.At(row)
	dst = hex.AppendEncode(dst, b[:4])
	for i := 4; i < 10; i += 2 {
		dst = hex.AppendEncode(append(dst, '-'), b[i:i+2])
	}
	return hex.AppendEncode(append(dst, '-'), b[10:])
}

func printEscapedBytea(dst []byte, v *vector.Vector, row int) []byte {
	for _, c := range v.At(row) {
		switch {
		case c == '\\':
			dst = append(dst, c, c)
		case c < ' ' || c > '~':
			dst = append(dst, '\\', '0'+c>>6, '0'+c>>3&7, '0'+c&7)
		default:
			dst = append(dst, c)
		}
	}
	return dst
}
