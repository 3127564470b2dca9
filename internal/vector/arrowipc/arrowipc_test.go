package arrowipc

import (
	"math"
	"reflect"
	"testing"

	"starcast/internal/codec"
	"starcast/internal/numeric"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

var types = []sqltype.Type{sqltype.Int8, sqltype.Float8, sqltype.Text, sqltype.Numeric}

// sample returns batches in every form.
func sample() []*vector.Batch {
	flat := func(last numeric.Number, zero float64) *vector.Batch {
		b := vector.NewBatch(types)
		for _, v := range b.Columns {
			v.AppendNull()
		}
		for i, n := range []numeric.Number{numeric.FromScaled(150, 2), last} {
			b.Columns[0].AppendInt(math.MinInt64 + int64(i))
			b.Columns[1].AppendFloat(zero)
			b.Columns[2].AppendBytes([]byte("abc"[:3*i]))
			b.Columns[3].AppendNumber(n)
		}
		b.Rows = 3
		return b
	}
	dict := func(values *vector.Batch, nulls []bool, codes ...uint32) *vector.Batch {
		b := &vector.Batch{Rows: len(codes)}
		for _, v := range values.Columns {
			b.Columns = append(b.Columns, &vector.Vector{Kind: vector.Dict, Values: v, Codes: codes, Nulls: nulls})
		}
		return b
	}
	mixed, other := flat(numeric.FromScaled(7, 0), 0), flat(numeric.FromScaled(8, 1), math.Copysign(0, -1))
	wide := flat(numeric.Special(numeric.NaN), math.NaN())
	return []*vector.Batch{
		dict(mixed, nil, 2, 0, 1, 1), dict(mixed, []bool{true, false}, 1, 2), dict(other, nil, 2, 1, 0),
		dict(wide, nil, 2), mixed, wide, flat(numeric.FromScaled(1, 2), 1), mixed.Slice(1, 3),
		vector.NewBatch(types), {Rows: 5},
	}
}

func spell(batches []*vector.Batch) (rows [][]string) {
	for _, b := range batches {
		for row := range b.Rows {
			var values []string
			for i, v := range b.Columns {
				if v.IsNull(row) {
					values = append(values, "NULL")
				} else {
					values = append(values, string(codec.Binary(nil, v, types[i], row)))
				}
			}
			rows = append(rows, values)
		}
	}
	return rows
}

func TestRoundTrip(t *testing.T) {
	message, err := Encode(sample())
	if err != nil {
		t.Fatal(err)
	}
	got, err := Decode(message)
	if err != nil {
		t.Fatal(err)
	}
	clear(message)
	if want := spell(sample()); len(got) != len(sample()) || !reflect.DeepEqual(spell(got), want) {
		t.Errorf("got %q\nwant %q", spell(got), want)
	}
	for i, v := range got[0].Columns {
		if v.Kind != vector.Dict || v.Values != got[1].Columns[i].Values {
			t.Errorf("column %d does not share its dictionary with the next batch", i)
		}
	}
	if got[3].Columns[2].Kind == vector.Dict {
		t.Error("a dictionary larger than its rows was sent")
	}
}

func TestCutMessageIsAnError(t *testing.T) {
	message, err := Encode(sample()[:1])
	if err != nil {
		t.Fatal(err)
	}
	for size := 1; size < len(message); size++ {
		if _, err := Decode(message[:size]); !sqlerr.Is(err, sqlerr.DataCorrupted) {
			t.Fatalf("%d of %d bytes: got %v", size, len(message), err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, b := range sample() {
		message, err := Encode([]*vector.Batch{b})
		if err != nil {
			f.Fatal(err)
		}
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		batches, _ := Decode(message)
		for _, b := range batches {
			for _, v := range b.Columns {
				if got := v.Flat(new(vector.Vector)).Len(); got != b.Rows {
					t.Fatalf("a column has %d values for %d rows", got, b.Rows)
				}
			}
		}
	})
}
