package eval

import (
	"encoding/binary"
	"math"

	"starcast/internal/calendar"
	"starcast/internal/numeric"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// Hashable reports whether a Key can decide the equality of type t.
func Hashable(t sqltype.Type) bool { return class(t) != '?' }

// Key gives values a form in which they are bytewise equal exactly if they are
// equal. A type that is not Hashable keeps its bytes. A Key serves one goroutine.
type Key struct {
	class     byte
	scale     int // of a numeric in Ints form, or -1
	flat, out vector.Vector
	binary    []byte
}

// NewKey returns the key for type t. Its form does not depend on the typmod or
// on the width of an integer.
func NewKey(t sqltype.Type) *Key { return &Key{class: class(t), scale: -1} }

// NewSharedKey returns a key for values that all have type t or u. It is
// NewKey, except that numerics with the same declared scale and at most 18
// digits take the faster Ints form. For one column, pass its type twice.
func NewSharedKey(t, u sqltype.Type) *Key {
	k := NewKey(t)
	tDigits, tScale, tOK := t.PrecisionScale()
	uDigits, uScale, uOK := u.PrecisionScale()
	if tOK && uOK && tScale == uScale && tScale >= 0 && max(tDigits, uDigits, tScale) <= numeric.MaxScale {
		k.scale = tScale
	}
	return k
}

// Identity reports whether Canonical returns a flat vector unchanged, so that
// the canonical form is also the value.
func (k *Key) Identity() bool {
	return k.class != 'f' && k.class != 'n' && k.class != 'c' && k.class != 'v'
}

// Kind returns the form of Canonical's results: Ints or Bytes.
func (k *Key) Kind() vector.Kind {
	switch k.class {
	case 'i', 'b', 'o', 'd', 'h', 't', 'z', 'f':
		return vector.Ints
	}
	if k.scale >= 0 {
		return vector.Ints
	}
	return vector.Bytes
}

// Canonical returns the flat canonical form of v, with v's NULLs, whose slots
// hold anything. The result may be v, and is valid until the next call.
func (k *Key) Canonical(v *vector.Vector) *vector.Vector {
	v = v.Flat(&k.flat)
	if k.Identity() || v.Kind == vector.Ints && int(v.Scale) == k.scale {
		return v
	}
	k.out.Reset(k.Kind())
	switch {
	case k.class == 'f':
		k.out.Ints = floatOrder(k.out.Ints, v.Floats)
	case k.scale >= 0:
		for i := range v.Len() {
			k.out.AppendInt(k.scaled(v, i))
		}
	default:
		for i := range v.Len() {
			if !v.IsNull(i) {
				k.out.Data = k.appendBytes(k.out.Data, v, i)
			}
			k.out.EndBytes()
		}
	}
	k.out.Nulls = append(k.out.Nulls, v.Nulls...)
	return &k.out
}

// scaled returns a numeric at the declared scale. NaN, the one value of such a
// type that does not fit, takes a number that 18 digits cannot reach.
func (k *Key) scaled(v *vector.Vector, i int) int64 {
	if v.IsNull(i) {
		return 0
	}
	value, scale, ok := scaledAt(v, i)
	switch {
	case !ok:
		return math.MaxInt64
	case int(scale) > k.scale:
		return value / numeric.Pow10[int(scale)-k.scale]
	}
	return value * numeric.Pow10[k.scale-int(scale)]
}

func (k *Key) appendBytes(dst []byte, v *vector.Vector, i int) []byte {
	switch k.class {
	case 'c':
		return append(dst, trimBlanks(v.At(i))...)
	case 'n':
		return numeric.AppendCanonical(dst, binaryAt(v, i, &k.binary))
	}
	days, micros := calendar.DecodeInterval(v.At(i)).Span()
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(days)), uint64(micros))
}

func trimBlanks(b []byte) []byte {
	for len(b) > 0 && b[len(b)-1] == ' ' {
		b = b[:len(b)-1]
	}
	return b
}

// floatOrder maps floats to integers that compare as PostgreSQL compares the
// floats: the zeros are equal, and NaN equals itself and comes last.
func floatOrder(dst []int64, floats []float64) []int64 {
	dst = vector.Resize(dst, len(floats))
	for i, f := range floats {
		dst[i] = FloatKey(f)
	}
	return dst
}

// FloatKey returns an integer that compares as PostgreSQL compares f.
func FloatKey(f float64) int64 {
	if math.IsNaN(f) {
		return math.MaxInt64
	}
	n := int64(math.Float64bits(f))
	return (n&math.MaxInt64 ^ n>>63) - n>>63
}
