package eval

import (
	"bytes"
	"cmp"
	"math"

	"starcast/internal/calendar"
	"starcast/internal/numeric"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// reducer turns two operands into integers that compare as they do, so that one
// set of loops serves every type. Each result has n values or, as a scalar,
// one. They are valid until the next call.
type reducer func(a, b operand, n int) (x, y []int64)

// reducer returns the reducer by which e compares values of types a and b, or
// nil. Unless ordered is set, only equality need be right.
func (env *Env) reducer(e *expr.Expr, a, b sqltype.Type, ordered bool) reducer {
	if class(a) != class(b) {
		if isMoment(a) && isMoment(b) {
			return env.momentReducer(a, b)
		}
		return nil
	}
	switch class(a) {
	case 'i', 'b', 'o', 'd', 'h', 't', 'z':
		return func(a, b operand, _ int) (x, y []int64) { return a.Ints, b.Ints }
	case 'f':
		return convertEach(func(dst []int64, v operand) []int64 { return floatOrder(dst, v.Floats) })
	case 'n':
		return numericReducer()
	case 'v':
		return threeWay(func(a, b operand, i int) int {
			aDays, aMicros := calendar.DecodeInterval(a.bytes(i)).Span()
			bDays, bMicros := calendar.DecodeInterval(b.bytes(i)).Span()
			return cmp.Or(cmp.Compare(aDays, bDays), cmp.Compare(aMicros, bMicros))
		})
	case 'e':
		if ordered {
			return enumReducer(a.User.Labels)
		}
	case 's', 'c':
		if ordered && !env.Bytewise(collation(e)) || !deterministic(e) {
			return nil
		}
	case '?':
		return nil
	}
	switch {
	case class(a) == 'c':
		return threeWay(func(a, b operand, i int) int { return bytes.Compare(trimBlanks(a.bytes(i)), trimBlanks(b.bytes(i))) })
	case ordered:
		return threeWay(func(a, b operand, i int) int { return bytes.Compare(a.bytes(i), b.bytes(i)) })
	}
	return byteEquality()
}

func byteEquality() reducer {
	var differs []int64
	return func(a, b operand, n int) (x, y []int64) {
		differs = vector.Resize(differs, n)
		for i := range differs {
			differs[i] = bit(!bytes.Equal(a.bytes(i), b.bytes(i)))
		}
		return differs, scalarZero
	}
}

// collation returns the collation in force at e.
func collation(e *expr.Expr) string {
	name := e.Collation
	for i := 0; !e.Collated && i < len(e.Args); i++ {
		name = cmp.Or(name, e.Args[i].Type.Collation)
	}
	return name
}

// deterministic reports whether no argument of e has a loose collation.
func deterministic(e *expr.Expr) bool {
	for _, arg := range e.Args {
		if arg.Type.Loose {
			return false
		}
	}
	return true
}

var scalarZero = []int64{0}

// threeWay reduces by a comparison of each row, which is not called for NULLs.
func threeWay(compare func(a, b operand, i int) int) reducer {
	var signs []int64
	return func(a, b operand, n int) (x, y []int64) {
		signs = vector.Resize(signs, n)
		for i := range signs {
			if !a.null(i) && !b.null(i) {
				signs[i] = int64(compare(a, b, i))
			}
		}
		return signs, scalarZero
	}
}

// convertEach reduces the operands one at a time.
func convertEach(convert func(dst []int64, v operand) []int64) reducer {
	var x, y []int64
	return func(a, b operand, _ int) (_, _ []int64) {
		x, y = convert(x, a), convert(y, b)
		return x, y
	}
}

func enumReducer(labels []string) reducer {
	ranks := make(map[string]int64, len(labels))
	for i, label := range labels {
		ranks[label] = int64(i)
	}
	return convertEach(func(dst []int64, v operand) []int64 {
		dst = vector.Resize(dst, v.Len())
		for i := range dst {
			dst[i] = ranks[string(v.At(i))]
		}
		return dst
	})
}

func numericReducer() reducer {
	var raised []int64
	var left, right []byte
	exact := threeWay(func(a, b operand, i int) int {
		return numeric.CompareBinary(binaryAt(a.Vector, i&a.mask, &left), binaryAt(b.Vector, i&b.mask, &right))
	})
	// raise reports whether v's values fit at the larger scale.
	raise := func(v operand, scale uint8) bool {
		raised = vector.Resize(raised, len(v.Ints))
		return multiply(raised, v.Ints, numeric.Pow10[scale-v.Scale:][:1]) < 63
	}
	return func(a, b operand, n int) (x, y []int64) {
		switch {
		case a.Kind != vector.Ints || b.Kind != vector.Ints:
		case a.Scale == b.Scale:
			return a.Ints, b.Ints
		case a.Scale < b.Scale && raise(a, b.Scale):
			return raised, b.Ints
		case b.Scale < a.Scale && raise(b, a.Scale):
			return a.Ints, raised
		}
		return exact(a, b, n)
	}
}

// momentReducer compares different kinds among date, timestamp and timestamptz
// as the richer of the two.
func (env *Env) momentReducer(a, b sqltype.Type) reducer {
	var zone calendar.Zone
	if class(a) == 'z' || class(b) == 'z' {
		var ok bool
		if zone, ok = env.zone(); !ok {
			return nil
		}
	}
	var raised []int64
	raise := func(v operand, isDate bool) []int64 {
		raised = vector.Resize(raised, len(v.Ints))
		for i, x := range v.Ints {
			if isDate {
				x = midnight(x)
			}
			if x != math.MaxInt64 && x != math.MinInt64 && zone != (calendar.Zone{}) {
				x = zone.Instant(x)
			}
			raised[i] = x
		}
		return raised
	}
	// The classes d, t and z are in order of richness.
	if isDate := class(a) == 'd'; class(a) < class(b) {
		return func(a, b operand, _ int) (x, y []int64) { return raise(a, isDate), b.Ints }
	}
	isDate := class(b) == 'd'
	return func(a, b operand, _ int) (x, y []int64) { return a.Ints, raise(b, isDate) }
}

// midnight returns a date as a timestamp. A date too late to be one becomes a
// value after all timestamps, in any zone, and before infinity.
func midnight(days int64) int64 {
	switch days {
	case math.MaxInt32:
		return math.MaxInt64
	case math.MinInt32:
		return math.MinInt64
	}
	return min(days, calendar.EndTimestamp/calendar.Day+2) * calendar.Day
}
