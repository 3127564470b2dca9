// Package codec converts between vectors and PostgreSQL's wire formats: binary
// COPY and DataRow coming in, DataRow and COPY going out, and SQL literals.
package codec

import (
	"encoding/binary"
	"math"

	"starcast/internal/numeric"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// layout is how a type's binary format maps to a vector.
type layout uint8

const (
	layoutInt4 layout = iota
	layoutInt8
	layoutInt2
	layoutBool
	layoutOID
	layoutFloat4
	layoutFloat8
	layoutNumeric
	layoutBytes16
	layoutJSONB
	layoutBytes
)

func layoutOf(t sqltype.Type) layout {
	switch t.OID {
	case sqltype.Int4OID, sqltype.DateOID:
		return layoutInt4
	case sqltype.Int8OID, sqltype.TimeOID, sqltype.TimestampOID, sqltype.TimestamptzOID:
		return layoutInt8
	case sqltype.Int2OID:
		return layoutInt2
	case sqltype.BoolOID:
		return layoutBool
	case sqltype.OIDOID:
		return layoutOID
	case sqltype.Float4OID:
		return layoutFloat4
	case sqltype.Float8OID:
		return layoutFloat8
	case sqltype.NumericOID:
		return layoutNumeric
	case sqltype.UUIDOID, sqltype.IntervalOID:
		return layoutBytes16
	case sqltype.JSONBOID:
		return layoutJSONB
	}
	return layoutBytes
}

// noWidth is the width of values that differ in size. Few have this one.
const noWidth = math.MaxInt32

// width returns the size of the commonest layouts' values, or noWidth.
func (l layout) width() int32 {
	switch l {
	case layoutInt4:
		return 4
	case layoutInt8, layoutFloat8:
		return 8
	}
	return noWidth
}

// Append adds a value in binary format to the flat vector v of type t. The
// value is never NULL: a nil slice is an empty value.
func Append(v *vector.Vector, t sqltype.Type, value []byte) error {
	if !layoutOf(t).decode(v, value) {
		return sqlerr.New(sqlerr.InvalidBinaryRepresentation, "incorrect binary data format").
			WithDetail("A value of %d bytes is not valid for the type with OID %d.", len(value), t.OID)
	}
	return nil
}

// decode adds b to v, unless it is malformed.
func (l layout) decode(v *vector.Vector, b []byte) bool {
	switch {
	case l == layoutBytes, l == layoutBytes16 && len(b) == 16, l == layoutJSONB && len(b) > 0 && b[0] == 1:
		v.AppendBytes(b)
	case l == layoutNumeric:
		if value, scale, ok := numeric.DecodeScaled(b); ok {
			v.AppendScaled(value, scale)
		} else if numeric.Check(b) == nil {
			v.AppendNumber(numeric.Decode(b))
		} else {
			return false
		}
	case l == layoutInt4 && len(b) == 4:
		v.AppendInt(int64(int32(binary.BigEndian.Uint32(b))))
	case l == layoutInt8 && len(b) == 8:
		v.AppendInt(int64(binary.BigEndian.Uint64(b)))
	case l == layoutFloat8 && len(b) == 8:
		v.AppendFloat(math.Float64frombits(binary.BigEndian.Uint64(b)))
	case l == layoutInt2 && len(b) == 2:
		v.AppendInt(int64(int16(binary.BigEndian.Uint16(b))))
	case l == layoutBool && len(b) == 1:
		v.AppendInt(int64(min(b[0], 1)))
	case l == layoutFloat4 && len(b) == 4:
		v.AppendFloat(float64(math.Float32frombits(binary.BigEndian.Uint32(b))))
	case l == layoutOID && len(b) == 4:
		v.AppendInt(int64(binary.BigEndian.Uint32(b)))
	default:
		return false
	}
	return true
}

// Binary appends a row of v, which has any form and is not NULL there, in the
// binary format of type t.
func Binary(dst []byte, v *vector.Vector, t sqltype.Type, row int) []byte {
	if v.Kind == vector.Dict {
		v, row = v.Values, int(v.Codes[row])
	}
	return layoutOf(t).encode(dst, v, row)
}

func (l layout) encode(dst []byte, v *vector.Vector, row int) []byte {
	if v.Kind == vector.Bytes {
		return append(dst, v.At(row)...)
	}
	switch l {
	case layoutInt4, layoutOID:
		return binary.BigEndian.AppendUint32(dst, uint32(v.Ints[row]))
	case layoutInt8:
		return binary.BigEndian.AppendUint64(dst, uint64(v.Ints[row]))
	case layoutInt2:
		return binary.BigEndian.AppendUint16(dst, uint16(v.Ints[row]))
	case layoutBool:
		return append(dst, byte(v.Ints[row]))
	case layoutFloat4:
		return binary.BigEndian.AppendUint32(dst, math.Float32bits(float32(v.Floats[row])))
	case layoutFloat8:
		return binary.BigEndian.AppendUint64(dst, math.Float64bits(v.Floats[row]))
	}
	value, scale := v.ScaledAt(row)
	return numeric.AppendScaled(dst, value, scale)
}
