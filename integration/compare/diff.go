package compare

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Diff describes the first way in which got differs from want, or returns ""
// if they are the same answer.
func Diff(want, got *Answer, rules Rules) string {
	if want.Err != nil || got.Err != nil {
		if want.Err != nil && got.Err != nil && want.Err.Code == got.Err.Code {
			return ""
		}
		return fmt.Sprintf("the outcome differs\n got: %s\nwant: %s", got.outcome(), want.outcome())
	}
	if !slices.EqualFunc(want.Columns, got.Columns, func(want, got Column) bool {
		return want == got || rules.Folded && got == Column{want.Name, want.Type, -1}
	}) {
		return fmt.Sprintf("the columns differ\n got: %v\nwant: %v", got.Columns, want.Columns)
	}
	c := comparer{want, make([]float64, len(want.Columns))}
	if rules.Approximate {
		for i, column := range want.Columns {
			c.tolerances[i] = tolerances[column.Type]
		}
	}
	if rules.Ordered {
		difference := c.diff(want.Rows, got.Rows)
		if difference != "" && c.diff(c.sorted(want.Rows), c.sorted(got.Rows)) == "" {
			return "the same rows come in another order: " + difference
		}
		return difference
	}
	if difference := c.diff(c.sorted(want.Rows), c.sorted(got.Rows)); difference != "" {
		return "once sorted, " + difference
	}
	return ""
}

func (a *Answer) outcome() string {
	if a.Err == nil {
		return fmt.Sprintf("%d rows", len(a.Rows))
	}
	return strings.TrimSpace(a.Err.Error() + " " + a.Err.Detail)
}

// tolerances are the relative errors that Rules.Approximate allows, by type.
var tolerances = map[string]float64{"real": 0x1p-19, "double precision": 0x1p-42}

// comparer compares rows that have the columns and format of an answer.
type comparer struct {
	*Answer
	tolerances []float64 // by column; 0 compares bytes
}

func (c comparer) diff(want, got []Row) string {
	for i := range max(len(want), len(got)) {
		where := ""
		if i < len(want) && i < len(got) {
			column := c.firstDifference(want[i], got[i])
			if column < 0 {
				continue
			}
			where = fmt.Sprintf(" in column %d, %q", column+1, c.Columns[column].Name)
		}
		return fmt.Sprintf("row %d differs%s (got %d rows, want %d)\n got: %s\nwant: %s",
			i+1, where, len(got), len(want), c.show(got, i), c.show(want, i))
	}
	return ""
}

func (c comparer) firstDifference(want, got Row) int {
	for i := range want {
		if compareValues(want[i], got[i]) == 0 {
			continue
		}
		a, b := c.float(want[i]), c.float(got[i])
		// The sign of a NaN depends on the order of the terms too.
		if c.tolerances[i] > 0 && want[i] != nil && got[i] != nil && math.IsNaN(a) && math.IsNaN(b) {
			continue
		}
		// NULL, infinities and other spellings of one number fail this test.
		if a != b && math.Abs(a-b) <= c.tolerances[i]*min(math.Abs(a), math.Abs(b)) && !math.IsInf(a-b, 0) {
			continue
		}
		return i
	}
	return -1
}

// float reads a value of a float column, and gives NaN for anything else.
func (c comparer) float(value []byte) float64 {
	switch {
	case c.Format == Text:
		if f, err := strconv.ParseFloat(string(value), 64); err == nil {
			return f
		}
	case len(value) == 4:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(value)))
	case len(value) == 8:
		return math.Float64frombits(binary.BigEndian.Uint64(value))
	}
	return math.NaN()
}

// sorted orders rows by their exact columns first, so that the last bits of a
// float move no row that the other columns identify.
func (c comparer) sorted(rows []Row) []Row {
	return slices.SortedFunc(slices.Values(rows), func(a, b Row) int {
		approximate := 0
		for i, tolerance := range c.tolerances {
			order := compareValues(a[i], b[i])
			if tolerance > 0 {
				approximate = cmp.Or(approximate, cmp.Compare(c.float(a[i]), c.float(b[i])), order)
			} else if order != 0 {
				return order
			}
		}
		return approximate
	})
}

// compareValues orders bytes, with NULL before the empty string.
func compareValues(a, b []byte) int {
	switch {
	case a == nil && b != nil:
		return -1
	case a != nil && b == nil:
		return 1
	}
	return bytes.Compare(a, b)
}

func (c comparer) show(rows []Row, i int) string {
	if i >= len(rows) {
		return "no row"
	}
	var values []string
	for _, value := range rows[i] {
		switch {
		case value == nil:
			values = append(values, "NULL")
		case c.Format == Binary:
			values = append(values, fmt.Sprintf(`\x%x`, value))
		default:
			values = append(values, strconv.Quote(string(value)))
		}
	}
	return strings.Join(values, " | ")
}
