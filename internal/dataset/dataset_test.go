package dataset

import (
	"slices"
	"testing"

	"starcast/internal/vector"
)

func TestPartsMakeTheWhole(t *testing.T) {
	table := &Table{Columns: []Column{Integer("n"), Char("c", 3)}, Units: 5000, Fill: func(w *Writer, unit int64) {
		r := NewRandom(1, unit)
		for range r.Between(1, 3) {
			w.Int(r.Between(0, 1<<30))
			w.Text("x")
		}
	}}
	generate := func(parts ...Part) (values []int64) {
		for _, part := range parts {
			err := table.Generate(part, func(b *vector.Batch) error {
				if last := string(b.Columns[1].At(b.Rows - 1)); last != "x  " {
					t.Errorf("char(3) is %q", last)
				}
				values = append(values, b.Columns[0].Ints...)
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
		}
		return values
	}
	middle := Part{1, 3}
	whole := generate(Part{})
	if len(whole) < 5000 || !slices.Equal(whole, generate(Part{0, 3}, middle.Split(0, 2), middle.Split(1, 2), Part{2, 3})) {
		t.Error("the parts differ from the whole")
	}
}

func TestParseQueries(t *testing.T) {
	got, err := ParseQueries("-- about\n-- name: a\r\nselect 1;\r\n\n-- name: b\n-- note\nselect\n2")
	if want := []Query{{"a", "select 1"}, {"b", "-- note\nselect\n2"}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []string{"-- name: a", "-- name:\nselect 1", "-- name: a\nx\n-- name: a\ny"} {
		if _, err := ParseQueries(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
