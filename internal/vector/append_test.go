package vector

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"starcast/internal/numeric"
	"starcast/internal/sqltype"
)

func spell(v *Vector) (texts []string) {
	for i := range v.Len() {
		if v.IsNull(i) {
			texts = append(texts, "NULL")
		} else {
			texts = append(texts, v.NumberAt(i).String())
		}
	}
	return texts
}

// drawNumerics returns a vector of any form, and its values as they print.
func drawNumerics(t *rapid.T) (*Vector, []string) {
	texts := rapid.SliceOfN(rapid.SampledFrom([]string{
		"NULL", "0", "1", "1.0", "-2.50", "0.001", "0.000000000000000001", "9223372036854775807", "NaN",
	}), 0, 4).Draw(t, "values")
	v := New(sqltype.Numeric)
	dict := &Vector{Kind: Dict, Values: v}
	for i, text := range texts {
		if n, err := numeric.Parse(text); err == nil {
			v.AppendNumeric(n.Append(nil))
		} else {
			v.AppendNull()
		}
		dict.Codes = append(dict.Codes, uint32(i))
	}
	if rapid.Bool().Draw(t, "dict") {
		return dict, texts
	}
	return v, texts
}

func TestEditsKeepValuesAndScales(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v, want := drawNumerics(t)
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				src, texts := drawNumerics(t)
				v.Append(src)
				want = append(want, texts...)
			},
			"append rows": func(t *rapid.T) {
				src, texts := drawNumerics(t)
				for i := range texts {
					v.AppendRow(src, i)
				}
				want = append(want, texts...)
			},
			"slice": func(t *rapid.T) {
				from := rapid.IntRange(0, len(want)).Draw(t, "from")
				v, want = v.Slice(from, len(want)).Clone(), want[from:]
			},
			"repeat": func(t *rapid.T) {
				if src, texts := drawNumerics(t); len(texts) > 0 {
					v.Repeat(src, 0, 3)
					want = slices.Repeat(texts[:1], 3)
				}
			},
			"": func(t *rapid.T) {
				if got := spell(v); !slices.Equal(got, want) || len(v.Nulls) != 0 && len(v.Nulls) != len(want) {
					t.Fatalf("got %v with %d NULL flags, want %v", got, len(v.Nulls), want)
				}
			},
		})
	})
}

func TestNumericsOfMixedScalesStayInts(t *testing.T) {
	a, b := NewBatch([]sqltype.Type{sqltype.Numeric}), NewBatch([]sqltype.Type{sqltype.Numeric})
	a.Rows, b.Rows = 1, 1
	a.Columns[0].AppendScaled(3, 0)
	b.Columns[0].AppendScaled(125, 2)
	v := Concat([]sqltype.Type{sqltype.Numeric}, []*Batch{a, b}).Columns[0]
	if !slices.Equal(v.Ints, []int64{300, 125}) || v.Scale != 2 || !slices.Equal(v.Scales, []uint8{0, 2}) {
		t.Errorf("got %+v", v)
	}
}
