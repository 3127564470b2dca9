// Package jsonb writes JSON exactly as PostgreSQL's jsonb prints it. Sources that
// make jsonb values need that, since clients are sent those very bytes.
package jsonb

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// escaped has the characters that have a short escape, and letters their escapes.
const escaped, letters = "\"\\\b\f\n\r\t", `"\bfnrt`

// Member is where an object's key, without quotes or escapes, and its printed
// value are in a buffer. The key ends where the value begins.
type Member struct{ Key, Value, End int }

// AppendObject appends an object of members that are in src, and reorders them.
// It puts shorter keys first, and keeps the last of equal ones.
func AppendObject(dst, src []byte, members []Member) []byte {
	compare := func(a, b Member) int {
		return cmp.Or(cmp.Compare(a.Value-a.Key, b.Value-b.Key), bytes.Compare(src[a.Key:a.Value], src[b.Key:b.Value]))
	}
	slices.SortStableFunc(members, compare)
	dst = append(dst, '{')
	for i, m := range members {
		last := i == len(members)-1
		if !last && compare(m, members[i+1]) == 0 {
			continue
		}
		dst = append(append(AppendString(dst, src[m.Key:m.Value]), ": "...), src[m.Value:m.End]...)
		if !last {
			dst = append(dst, ", "...)
		}
	}
	return append(dst, '}')
}

// AppendString appends text in quotes.
func AppendString(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, c := range text {
		if c >= ' ' && c != '"' && c != '\\' {
			dst = append(dst, c)
		} else if i := strings.IndexByte(escaped, c); i >= 0 {
			dst = append(dst, '\\', letters[i])
		} else {
			dst = fmt.Appendf(dst, `\u%04x`, c)
		}
	}
	return append(dst, '"')
}
