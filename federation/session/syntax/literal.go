package syntax

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// Literal is an integer, or a string in plain quotes on one line.
type Literal struct {
	// Start and End are bytes of the statement's Query.
	Start, End int
	Quoted     bool
	// Value is the digits, or the string without its quotes.
	Value string
}

func (p piece) literals() (list []Literal) {
	for i, t := range p.tokens {
		switch word := p.word(i); {
		case t.kind == pg.Token_ICONST:
			list = append(list, Literal{t.start, t.end, false, word})
		case t.kind == pg.Token_SCONST && word[0] == '\'' && !strings.ContainsAny(word, "\n\r"):
			list = append(list, Literal{t.start, t.end, true, strings.ReplaceAll(word[1:len(word)-1], "''", "'")})
		}
	}
	return list
}

// Shape is the same for queries that differ only in the values of their Literals.
func (s *Statement) Shape() string {
	var shape strings.Builder
	done := 0
	for _, l := range s.Literals {
		// A statement has no zero byte of its own.
		mark := "\x000"
		if l.Quoted {
			mark = "\x00'"
		}
		shape.WriteString(s.Query[done:l.Start])
		shape.WriteString(mark)
		done = l.End
	}
	shape.WriteString(s.Query[done:])
	return shape.String()
}

// MayReadClock looks at a literal or parameter as it is written. Escapes can spell any
// word, and so can a literal that goes on in the next line, or quotes in an array or range.
func MayReadClock(literal string) bool {
	literal = strings.ToLower(strings.ReplaceAll(literal, `"`, ""))
	return strings.ContainsAny(literal, "\\\n\r") ||
		slices.ContainsFunc([]string{"now", "today", "tomorrow", "yesterday"}, func(word string) bool { return strings.Contains(literal, word) })
}
