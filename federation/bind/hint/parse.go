package hint

import (
	"strings"

	"starcast/federation/logical"
)

// maxHints bounds the work of matching hints with a statement's tables.
const maxHints = 1000

var strategies = map[string]logical.Strategy{
	"BROADCAST": logical.Broadcast, "BROADCASTJOIN": logical.Broadcast, "MAPJOIN": logical.Broadcast,
	"SHUFFLE_HASH": logical.Shuffle, "MERGE": logical.Shuffle, "SHUFFLE_MERGE": logical.Shuffle,
	"MERGEJOIN": logical.Shuffle, "SHUFFLE_REPLICATE_NL": logical.NestedLoop,
}

// Hint is a hint with one of its arguments.
type Hint struct {
	Strategy logical.Strategy
	// Text is the hint as a notice shows it: BROADCAST(d).
	Text string
	// parts are the parts of the name as written, with their quotes.
	parts []string
}

// Names reports whether the hint's argument is the given name, or its last
// parts. Case matters only in quotes.
func (h *Hint) Names(name ...string) bool {
	if len(h.parts) > len(name) {
		return false
	}
	name = name[len(name)-len(h.parts):]
	for i, part := range h.parts {
		if !strings.EqualFold(part, name[i]) && part != `"`+strings.ReplaceAll(name[i], `"`, `""`)+`"` {
			return false
		}
	}
	return true
}

// tokens is the rest of a hint comment, without its blanks.
type tokens []string

func (t *tokens) accept(token string) bool {
	ok := len(*t) > 0 && (*t)[0] == token
	if ok {
		*t = (*t)[1:]
	}
	return ok
}

func (t *tokens) name() (name string, ok bool) {
	if len(*t) == 0 || !isWordByte((*t)[0][0]) && (*t)[0][0] != '"' {
		return "", false
	}
	name, *t = (*t)[0], (*t)[1:]
	return name, true
}

// arguments reads a list of qualified names, after its opening parenthesis.
func (t *tokens) arguments() (names [][]string, ok bool) {
	for !t.accept(")") {
		var parts []string
		for more := true; more; more = t.accept(".") {
			part, ok := t.name()
			if !ok {
				return nil, false
			}
			parts = append(parts, part)
		}
		names = append(names, parts)
		t.accept(",")
	}
	return names, true
}

// skipArguments passes the rest of a list that could not be read.
func (t *tokens) skipArguments() {
	for len(*t) > 0 && !t.accept(")") {
		*t = (*t)[1:]
	}
}

// parse reads the inside of one comment.
func (s *Statement) parse(body string) (hints []*Hint) {
	var t tokens
	for body != "" {
		n := tokenLength(body)
		if !isBlank(body[:n]) {
			t = append(t, body[:n])
		}
		body = body[n:]
	}
	for len(t) > 0 {
		if t.accept(",") {
			continue
		}
		word, ok := t.name()
		if !ok {
			s.Notice("hint ignored: syntax error at or near \"%.63s\"", t[0])
			break
		}
		word = strings.ToUpper(word)
		var names [][]string
		if t.accept("(") {
			if names, ok = t.arguments(); !ok {
				t.skipArguments()
			}
		}
		strategy := strategies[word]
		switch {
		case strategy == logical.NoHint:
			s.Notice("hint %.63s ignored: there is no such hint", word)
		case names == nil:
			s.Notice("hint %s ignored: it takes the names of tables, in parentheses", word)
		case len(s.All)+len(names) > maxHints:
			s.Notice("hint %s ignored: a statement can have at most %d hints", word, maxHints)
		default:
			for _, parts := range names {
				h := &Hint{Strategy: strategy, Text: word + "(" + strings.Join(parts, ".") + ")", parts: parts}
				hints, s.All = append(hints, h), append(s.All, h)
			}
		}
	}
	return hints
}
