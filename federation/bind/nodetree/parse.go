// Package nodetree reads the text in which PostgreSQL prints its internal
// trees. It knows the syntax alone, so it serves every server version.
package nodetree

import (
	"strings"

	"starcast/internal/sqlerr"
)

const (
	// maxDepth bounds the nesting of a tree, and so the stack of its readers.
	maxDepth = 10000
	// lineLength is where the server breaks the lines of a tree that it logs.
	lineLength = 78
)

// tree holds nodes in the order of their text, each before its children.
type tree struct {
	text    string
	entries []entry
}

type entry struct {
	// The field's name, if the node is the value of a field, and the node's text.
	nameFrom, nameTo, from, to int32
	// next is the entry after the last of the node's descendants.
	next int32
}

// delimiter marks the bytes that end a token.
var delimiter = [256]bool{' ': true, '(': true, ')': true, '{': true, '}': true}

// Parse reads a tree as the server logs it with debug_pretty_print off.
func Parse(logged string) (Node, error) { return parse(unwrap(logged)) }

func parse(text string) (Node, error) {
	t := &tree{text: text, entries: make([]entry, 0, len(text)/12)}
	var open []int32
	var field entry
	for i := 0; i < len(text); {
		c, from, index := text[i], i, int32(len(t.entries))
		switch c {
		case ' ':
			i++
			continue
		case ')', '}':
			if len(open) == 0 || (text[t.entries[open[len(open)-1]].from] == '(') != (c == ')') {
				return Node{}, malformed(i)
			}
			i++
			last := &t.entries[open[len(open)-1]]
			last.to, last.next, open, field = int32(i), index, open[:len(open)-1], entry{}
			continue
		case '(', '{':
			if open = append(open, index); len(open) > maxDepth {
				return Node{}, sqlerr.New(sqlerr.StatementTooComplex, "statement is nested too deeply")
			}
			if i++; c == '{' {
				i = tokenEnd(text, i)
			}
		default:
			i = tokenEnd(text, i)
			if c == ':' && field.nameTo == 0 {
				field = entry{nameFrom: int32(from + 1), nameTo: int32(i)}
				continue
			}
			if c != '<' && text[field.nameFrom:field.nameTo] == "constvalue" {
				i += strings.IndexByte(text[i:], ']') + 1
			}
		}
		field.from, field.to, field.next = int32(from), int32(i), index+1
		t.entries, field = append(t.entries, field), entry{}
	}
	if len(open) > 0 || len(t.entries) == 0 {
		return Node{}, malformed(len(text))
	}
	return Node{t, 0}, nil
}

func malformed(offset int) error {
	return sqlerr.New(sqlerr.InternalError, "malformed query tree at byte %d", offset)
}

func tokenEnd(text string, i int) int {
	for ; i < len(text) && !delimiter[text[i]]; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return min(i, len(text))
}

// unwrap undoes the breaking of lines. A break replaces the last space that
// fits, even an escaped one, or splits a token that fills the line.
func unwrap(logged string) string {
	var out strings.Builder
	out.Grow(len(logged))
	column := 0
	for {
		line, rest, _ := strings.Cut(logged, "\n")
		out.WriteString(line)
		if rest == "" {
			return out.String()
		}
		logged, column = rest, column+len(line)
		escaped := (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
		switch {
		case escaped && column < lineLength && breaksWithin(rest, lineLength-column):
			// The line could have gone on, so the break is part of a name.
			out.WriteByte('\n')
			column++
			continue
		case len(line) == lineLength && !strings.Contains(line[1:], " ") && continuesToken(line, rest[0], escaped):
		default:
			out.WriteByte(' ')
		}
		column = 0
	}
}

func breaksWithin(text string, n int) bool {
	return strings.ContainsAny(text[:min(n, len(text))], " \n")
}

// continuesToken tells, for a line with no space, whether the next byte follows
// it directly.
func continuesToken(line string, next byte, escaped bool) bool {
	if escaped {
		return strings.IndexByte("(){}\\\t\n", next) >= 0
	}
	return next != ':' && (next != '"' || line[len(line)-1] != '"')
}
