// Package hint finds the join hints in a statement's text, and the SELECT that
// each belongs to. It does not know what the names in them refer to.
package hint

import (
	"fmt"
	"strings"
)

const (
	opener = "/*+"
	// maxNotices bounds what one statement can make the server say.
	maxNotices = 20
)

// Select is the extent of one SELECT in the text, in bytes, with its hints.
type Select struct {
	From, To int
	Hints    []*Hint
	// depth counts the parentheses around it.
	depth int
}

// Statement holds a statement's hints.
type Statement struct {
	// Leading are the hints before the first SELECT, which cover all of it.
	Leading []*Hint
	// Selects are in the order of their starts.
	Selects []*Select
	// All are the hints in the order of the text.
	All []*Hint
	// Notices say what was not understood.
	Notices []string
}

// Notice adds to Notices, unless there are many.
func (s *Statement) Notice(format string, args ...any) {
	if len(s.Notices) < maxNotices {
		s.Notices = append(s.Notices, fmt.Sprintf(format, args...))
	}
}

// At returns the innermost SELECT that holds a byte of the text, or nil.
func (s *Statement) At(offset int) (innermost *Select) {
	for _, sel := range s.Selects {
		if sel.From <= offset && offset < sel.To {
			innermost = sel
		}
	}
	return innermost
}

// Find returns the hints of one statement, or nil if it cannot have any.
func Find(sql string) *Statement {
	if !strings.Contains(sql, opener) {
		return nil
	}
	s := &Statement{}
	var open []*Select
	depth, previous := 0, ""
	closeAt := func(offset int) {
		for len(open) > 0 && open[len(open)-1].depth >= depth {
			open[len(open)-1].To, open = offset, open[:len(open)-1]
		}
	}
	for i := 0; i < len(sql); {
		token := sql[i : i+tokenLength(sql[i:])]
		switch word := strings.ToLower(token); {
		case strings.HasPrefix(token, opener):
			body := strings.TrimSuffix(token[len(opener):], "*/")
			switch {
			case s.Selects == nil:
				s.Leading = append(s.Leading, s.parse(body)...)
			case len(open) > 0 && (previous == "select" || previous == "distinct" || previous == "join"):
				sel := open[len(open)-1]
				sel.Hints = append(sel.Hints, s.parse(body)...)
			default:
				s.Notice("hint ignored: it must follow SELECT or JOIN, or come before the statement")
			}
		case isBlank(token):
		default:
			label := previous == "as" || previous == "."
			switch previous = word; {
			case word == "(":
				depth++
			case word == ")":
				closeAt(i)
				depth--
			case label && word != "select":
			case word == "union" || word == "intersect" || word == "except":
				closeAt(i)
			case word == "select" && (!label || len(open) == 0):
				sel := &Select{From: i, To: len(sql), depth: depth}
				s.Selects, open = append(s.Selects, sel), append(open, sel)
			}
		}
		i += len(token)
	}
	return s
}

func isBlank(token string) bool {
	return token[0] <= ' ' || strings.HasPrefix(token, "--") || strings.HasPrefix(token, "/*")
}

func isWordByte(c byte) bool {
	return c == '_' || c >= 0x80 || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

// tokenLength measures the comment, string, name or single byte that starts text.
func tokenLength(text string) int {
	switch c := text[0]; {
	case strings.HasPrefix(text, "--"):
		if end := strings.IndexAny(text, "\r\n"); end >= 0 {
			return end
		}
		return len(text)
	case strings.HasPrefix(text, "/*"):
		return commentLength(text)
	case c == '\'' || c == '"':
		return quotedLength(text, false)
	case c|0x20 == 'e' && strings.HasPrefix(text[1:], "'"):
		return 1 + quotedLength(text[1:], true)
	case c == '$':
		return dollarLength(text)
	case !isWordByte(c):
		return 1
	}
	n := 1
	for n < len(text) && (isWordByte(text[n]) || text[n] == '$') {
		n++
	}
	return n
}

func commentLength(text string) int {
	depth := 0
	for i := 0; i+1 < len(text); i++ {
		switch text[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

func quotedLength(text string, backslashes bool) int {
	for i := 1; i < len(text); i++ {
		switch {
		case backslashes && text[i] == '\\', text[i] == text[0] && i+1 < len(text) && text[i+1] == text[0]:
			i++
		case text[i] == text[0]:
			return i + 1
		}
	}
	return len(text)
}

func dollarLength(text string) int {
	n := 1
	for n < len(text) && isWordByte(text[n]) {
		n++
	}
	if n == len(text) || text[n] != '$' {
		return n
	}
	tag := text[:n+1]
	if end := strings.Index(text[len(tag):], tag); end >= 0 {
		return end + 2*len(tag)
	}
	return len(text)
}
