package bind

import (
	"bytes"
	"encoding/binary"
	"slices"

	"starcast/federation/bind/nodetree"
	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// The companion runs on this machine, so its datums have this byte order.
var (
	native  = binary.NativeEndian
	network = binary.BigEndian
	little  = native.Uint16([]byte{1, 0}) == 1
)

// newConst makes a constant; a nil value is NULL.
func newConst(t sqltype.Type, value []byte) *expr.Expr {
	e := &expr.Expr{Op: expr.OpConst, Type: t, Value: value, Null: value == nil}
	if t.IsEnum() {
		return e
	}
	return confine(e)
}

func (x *binding) constant(n nodetree.Node) *expr.Expr {
	raw := x.rawTypeOf(n)
	t := x.resolve(raw)
	if n.Bool("constisnull") {
		return newConst(t, nil)
	}
	datum := n.Datum()
	switch length := n.Int("constlen"); {
	case raw.oid == sqltype.UnknownOID:
		return newConst(t, bytes.TrimSuffix(datum, []byte{0}))
	case !codec.CanSpell(t) || isLocal(t):
		return x.opaque(n)
	case length < 0:
		datum, _ = varlena(datum)
	case n.Bool("constbyval") && !little:
		datum = datum[len(datum)-length:]
	default:
		datum = datum[:length]
	}
	if value := x.fromDatum(raw.oid, datum); value != nil {
		return newConst(t, value)
	}
	return x.opaque(n)
}

// varlena splits a value of variable length, without its header, from what follows.
func varlena(b []byte) (value, rest []byte) {
	short, size := b[0]&0x80 != 0, int(b[0]&0x7f)
	if little {
		short, size = b[0]&1 != 0, int(b[0]>>1)
	}
	if short {
		return b[1:size], b[size:]
	}
	if size = int(native.Uint32(b)); little {
		size >>= 2
	}
	return b[4:size], b[size:]
}

// fromDatum converts a value as the server stores it to binary format. It
// returns nil for a type that it does not know.
func (x *binding) fromDatum(oid uint32, datum []byte) []byte {
	switch oid {
	case sqltype.BoolOID, sqltype.TextOID, sqltype.VarcharOID, sqltype.BPCharOID, sqltype.ByteaOID, sqltype.UUIDOID, sqltype.JSONOID:
		return datum
	case sqltype.NameOID:
		return datum[:bytes.IndexByte(datum, 0)]
	case sqltype.Int2OID, sqltype.Int4OID, sqltype.Int8OID, sqltype.OIDOID, sqltype.Float4OID, sqltype.Float8OID,
		sqltype.DateOID, sqltype.TimeOID, sqltype.TimestampOID, sqltype.TimestamptzOID:
		return toNetwork(datum)
	case sqltype.IntervalOID:
		return slices.Concat(toNetwork(datum[:8]), toNetwork(datum[8:12]), toNetwork(datum[12:]))
	case sqltype.NumericOID:
		return numericFromDatum(datum)
	}
	switch info := x.typeInfo(oid); {
	case info.Kind == "e":
		if i := slices.Index(info.LabelOIDs, native.Uint32(datum)); i >= 0 {
			return append([]byte{}, info.Labels[i]...)
		}
	case info.Element != 0:
		return x.arrayFromDatum(info.Element, datum)
	}
	return nil
}

// toNetwork converts one number in place.
func toNetwork(number []byte) []byte {
	if little {
		slices.Reverse(number)
	}
	return number
}

func numericFromDatum(datum []byte) []byte {
	const special, short = 0xc000, 0x8000
	header, digits := native.Uint16(datum), datum[2:]
	var sign, weight, scale uint16
	switch header & special {
	case special:
		sign = header & 0xf000
	case short:
		sign, scale, weight = header&0x2000<<1, header&0x1f80>>7, header&0x3f
		if header&0x40 != 0 {
			weight |= ^uint16(0x3f)
		}
	default:
		sign, scale, weight, digits = header&special, header&^special, native.Uint16(digits), digits[2:]
	}
	value := make([]byte, 0, 8+len(digits))
	for _, field := range [...]uint16{uint16(len(digits) / 2), weight, sign, scale} {
		value = network.AppendUint16(value, field)
	}
	for digit := range slices.Chunk(digits, 2) {
		value = network.AppendUint16(value, native.Uint16(digit))
	}
	return value
}

var alignments = map[string]int{"c": 1, "s": 2, "i": 4, "d": 8}

func (x *binding) arrayFromDatum(element uint32, datum []byte) []byte {
	// Offsets count the header that has been taken off the datum.
	const header, fixedPart, maxAlign = 4, 16, 8
	info := x.typeInfo(element)
	rank, offset := int(native.Uint32(datum)), int(native.Uint32(datum[4:]))
	value := network.AppendUint32(nil, uint32(rank))
	value = network.AppendUint32(value, uint32(min(offset, 1)))
	value = network.AppendUint32(value, x.resolve(rawType{oid: element, mod: -1}).OID)
	bounds, count := datum[fixedPart-header:], min(rank, 1)
	for i := range rank {
		size := native.Uint32(bounds[4*i:])
		value = network.AppendUint32(network.AppendUint32(value, size), native.Uint32(bounds[4*(rank+i):]))
		count *= int(size)
	}
	present, hasNulls := bounds[8*rank:], offset != 0
	if !hasNulls {
		offset = roundUp(fixedPart+8*rank, maxAlign)
	}
	for i := range count {
		if hasNulls && present[i/8]>>(i%8)&1 == 0 {
			value = network.AppendUint32(value, ^uint32(0))
			continue
		}
		item := datum[roundUp(offset, alignments[info.Align])-header:]
		var rest []byte
		if info.Length < 0 {
			item, rest = varlena(item)
		} else {
			item, rest = item[:info.Length], item[info.Length:]
		}
		offset = header + len(datum) - len(rest)
		if item = x.fromDatum(element, item); item == nil {
			return nil
		}
		value = append(network.AppendUint32(value, uint32(len(item))), item...)
	}
	return value
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// elements returns the items of a well-formed array in binary format.
func elements(t sqltype.Type, array []byte) (items []*expr.Expr) {
	for array = array[12+8*network.Uint32(array):]; len(array) > 0; {
		size := int32(network.Uint32(array))
		var value []byte
		if array = array[4:]; size >= 0 {
			value, array = array[:size], array[size:]
		}
		items = append(items, newConst(t, value))
	}
	return items
}

// retyped returns a constant as another type if that takes no computation, or nil.
func retyped(e *expr.Expr, t sqltype.Type) *expr.Expr {
	from := e.Type
	switch {
	case e.Op != expr.OpConst || t.User != nil || t.Mod >= 0 || hasLabels(from):
		return nil
	case e.Null:
		return newConst(t, nil)
	case from.OID == t.OID, from.IsText() && from.OID != sqltype.BPCharOID && t.IsText() && t.OID != sqltype.NameOID:
		return newConst(t, e.Value)
	case from.IsInteger() && t.OID == sqltype.Int8OID:
		wide := bytes.Repeat([]byte{byte(int8(e.Value[0]) >> 7)}, 8-len(e.Value))
		return newConst(t, append(wide, e.Value...))
	}
	return nil
}
