package numeric

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"starcast/internal/sqlerr"
)

// The arithmetic is compared with PostgreSQL's in package eval. These tests
// hold the three forms to each other.

func number() *rapid.Generator[Number] {
	return rapid.Map(rapid.StringMatching(`-?[0-9]{1,25}(\.[0-9]{1,22})?(e-?[0-9])?|NaN|-?Infinity`), func(text string) Number {
		n, _ := Parse(text)
		return n
	})
}

func TestFormsAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := number().Draw(t, "a"), number().Draw(t, "b")
		x, y := a.Append(nil), b.Append(nil)
		if Check(x) != nil || Decode(x).String() != a.String() || string(AppendBinaryText(nil, x)) != a.String() {
			t.Fatalf("%s is %x, which reads as %s and prints as %s", a, x, Decode(x), AppendBinaryText(nil, x))
		}
		if got, want := CompareBinary(x, y), Compare(a, b); got != want {
			t.Fatalf("CompareBinary gives %d, Compare %d", got, want)
		}
		if longer := a.Round(a.Scale()+5, HalfAway); !bytes.Equal(AppendCanonical(nil, x), AppendCanonical(nil, longer.Append(nil))) {
			t.Fatalf("%s and %s differ canonically", a, longer)
		}
	})
}

func TestQuotientInWordsIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := rapid.Int64().Draw(t, "a"), rapid.Int64().Draw(t, "b")
		aScale, bScale := rapid.Uint8Max(MaxScale).Draw(t, "aScale"), rapid.Uint8Max(MaxScale).Draw(t, "bScale")
		want, err := Div(FromScaled(a, int(aScale)), FromScaled(b, int(bScale)))
		if got, ok := AppendQuotient(nil, a, aScale, b, bScale); ok && (err != nil || !bytes.Equal(got, want.Append(nil))) {
			t.Fatalf("got %s, want %s (%v)", Decode(got), want, err)
		}
	})
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{"+1.50": "1.50", "-.5e1": "-5", "1e-3": "0.001", "-0.0": "0.0", "inf": "Infinity"} {
		if n, err := Parse(text); err != nil || n.String() != want {
			t.Errorf("%q: got %s, %v; want %s", text, n, err, want)
		}
	}
	for text, code := range map[string]string{
		"": sqlerr.InvalidTextRepresentation, ".": sqlerr.InvalidTextRepresentation, "1e": sqlerr.InvalidTextRepresentation,
		"1e131072": sqlerr.NumericValueOutOfRange, "1e-16384": sqlerr.NumericValueOutOfRange,
	} {
		if _, err := Parse(text); !sqlerr.Is(err, code) {
			t.Errorf("%q: got %v, want SQLSTATE %s", text, err, code)
		}
	}
}

func TestProductBeyondTheTypeFails(t *testing.T) {
	n, _ := Parse("1e70000")
	if _, err := Mul(n, n); !sqlerr.Is(err, sqlerr.NumericValueOutOfRange) {
		t.Errorf("got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(AppendScaled(nil, -123456789, 3))
	f.Add(Special(NaN).Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		if _, _, ok := DecodeScaled(b); Check(b) != nil {
			if ok {
				t.Fatal("DecodeScaled accepts what Check refuses")
			}
			return
		}
		printed, err := Parse(string(AppendBinaryText(nil, b)))
		if err != nil || Compare(printed, Decode(b)) != 0 {
			t.Fatalf("prints as %s (%v) and reads as %s", printed, err, Decode(b))
		}
	})
}
