package vector

import "starcast/internal/numeric"

// ScaledAt returns row i of an Ints vector at the scale that it prints with.
func (v *Vector) ScaledAt(i int) (value int64, scale uint8) {
	if len(v.Scales) == 0 || v.Scales[i] >= v.Scale {
		return v.Ints[i], v.Scale
	}
	return v.Ints[i] / numeric.Pow10[v.Scale-v.Scales[i]], v.Scales[i]
}

// NumberAt returns row i, which is not NULL, of a numeric or integer vector of
// any form.
func (v *Vector) NumberAt(i int) numeric.Number {
	switch v.Kind {
	case Dict:
		return v.Values.NumberAt(int(v.Codes[i]))
	case Bytes:
		return numeric.Decode(v.At(i))
	}
	value, scale := v.ScaledAt(i)
	return numeric.FromScaled(value, int(scale))
}

// AppendScaled adds value / 10^scale to a flat numeric vector.
func (v *Vector) AppendScaled(value int64, scale uint8) {
	if v.Kind == Ints {
		if len(v.Ints) == 0 {
			v.Numeric, v.Scale = true, scale
		}
		if scale > v.Scale {
			v.raiseScale(scale)
		}
		if scale <= v.Scale {
			if raised, ok := numeric.MulInt64(value, numeric.Pow10[v.Scale-scale]); ok {
				if scale != v.Scale || len(v.Scales) > 0 {
					v.Scales = append(pad(v.Scales, len(v.Ints), v.Scale), scale)
				}
				v.AppendInt(raised)
				return
			}
		}
		v.Widen()
	}
	v.Data = numeric.AppendScaled(v.Data, value, scale)
	v.EndBytes()
}

// raiseScale moves v to a larger scale, unless a value would not fit.
func (v *Vector) raiseScale(scale uint8) {
	factor, empty := numeric.Pow10[scale-v.Scale], true
	for i, value := range v.Ints {
		if v.IsNull(i) {
			continue
		}
		if _, ok := numeric.MulInt64(value, factor); !ok {
			return
		}
		empty = false
	}
	for i := range v.Ints {
		v.Ints[i] *= factor
	}
	if !empty {
		v.Scales = pad(v.Scales, len(v.Ints), v.Scale)
	}
	v.Numeric, v.Scale = true, scale
}

// AppendNumeric adds a value that passes numeric.Check to a flat numeric vector.
func (v *Vector) AppendNumeric(binary []byte) {
	if v.Kind == Ints {
		if value, scale, ok := numeric.DecodeScaled(binary); ok {
			v.AppendScaled(value, scale)
			return
		}
		v.Widen()
	}
	v.AppendBytes(binary)
}

// AppendNumber adds n to a flat numeric vector.
func (v *Vector) AppendNumber(n numeric.Number) {
	if value, scale, ok := n.Scaled(); ok {
		v.AppendScaled(value, scale)
		return
	}
	v.Widen()
	v.Data = n.Append(v.Data)
	v.EndBytes()
}

// Widen turns numerics held as Ints into Bytes, in place. It leaves other
// forms as they are.
func (v *Vector) Widen() {
	if v.Kind != Ints {
		return
	}
	v.Data, v.Offsets = v.Data[:0], append(v.Offsets[:0], 0)
	for i := range v.Ints {
		if !v.IsNull(i) {
			value, scale := v.ScaledAt(i)
			v.Data = numeric.AppendScaled(v.Data, value, scale)
		}
		v.Offsets = append(v.Offsets, int32(len(v.Data)))
	}
	v.Kind, v.Numeric, v.Scale, v.Ints, v.Scales = Bytes, false, 0, v.Ints[:0], v.Scales[:0]
}
