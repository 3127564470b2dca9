package parquet

import (
	"bytes"
	"math"
	"slices"
	"strconv"

	"starcast/internal/jsonb"
	"starcast/internal/sqltype"
)

// appendJSON writes the next value of f exactly as jsonb prints it, since clients
// are sent these bytes.
func (r *nestedReader) appendJSON(dst []byte, f *field) []byte {
	if r.skipBelow(f, f.defined) {
		return append(dst, "null"...)
	}
	start, outer := len(dst), len(r.members)
	addMember := func(key int, value *field) {
		at := len(dst)
		dst = r.appendJSON(dst, value)
		r.members = append(r.members, jsonb.Member{Key: key, Value: at, End: len(dst)})
	}
	switch f.shape {
	case scalar:
		return r.appendScalar(dst, r.cursor(f.leaves[0]))
	case list:
		dst = append(dst, '[')
		r.elements(f, func(i int) {
			if i > 0 {
				dst = append(dst, ", "...)
			}
			dst = r.appendJSON(dst, f.children[0])
		})
		return append(dst, ']')
	case record:
		for _, child := range f.children {
			key := len(dst)
			dst = append(dst, child.name...)
			addMember(key, child)
		}
	case mapping:
		keys := r.cursor(f.leaves[0])
		r.elements(f, func(int) {
			key := len(dst)
			if row := keys.take(); row >= 0 {
				dst = keys.appendText(dst, row)
			}
			addMember(key, f.children[0].children[1])
		})
	}
	r.text = jsonb.AppendObject(r.text[:0], dst, r.members[outer:])
	r.members = r.members[:outer]
	return append(dst[:start], r.text...)
}

func (r *nestedReader) appendScalar(dst []byte, c *cursor) []byte {
	row, t := c.take(), c.leaf.typ
	switch {
	case row < 0:
		return append(dst, "null"...)
	case t.OID == sqltype.BoolOID || t.IsInteger() || t.OID == sqltype.NumericOID:
		return c.appendText(dst, row)
	case t.IsFloat() && !math.IsNaN(c.values.Floats[row]) && !math.IsInf(c.values.Floats[row], 0):
		f, bits := c.values.Floats[row], 64
		if t.OID == sqltype.Float4OID {
			bits = 32
		}
		if f == 0 {
			return append(dst, '0') // jsonb has no negative zero
		}
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
	r.text = c.appendText(r.text[:0], row)
	return jsonb.AppendString(dst, r.text)
}

// appendText spells a value as to_jsonb does in UTC, without quotes.
func (c *cursor) appendText(dst []byte, row int) []byte {
	switch c.leaf.typ.OID {
	case sqltype.BoolOID:
		return strconv.AppendBool(dst, c.values.Ints[row] != 0)
	case sqltype.TextOID, sqltype.JSONOID:
		return append(dst, c.values.At(row)...)
	case sqltype.TimestampOID, sqltype.TimestamptzOID:
		start := len(dst)
		dst = c.print(dst, c.values, row)
		if space := bytes.IndexByte(dst[start:], ' '); space >= 0 {
			dst[start+space] = 'T'
		}
		if zone := bytes.Index(dst[start:], []byte("+00")); zone >= 0 {
			dst = slices.Insert(dst, start+zone+3, ':', '0', '0')
		}
		return dst
	}
	return c.print(dst, c.values, row)
}
