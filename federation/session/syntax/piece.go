package syntax

import (
	"slices"
	"strings"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// token is a word or sign. A sign's kind is its character, and a keyword after
// a dot is an identifier.
type token struct {
	kind       pg.Token
	start, end int // bytes of the piece's text
	level      int // parentheses around it
}

// piece is the text of one statement, with its tokens other than comments.
type piece struct {
	text   string
	offset int32
	tokens []token
}

var queryStarts = []pg.Token{pg.Token_SELECT, pg.Token_WITH, pg.Token_VALUES, pg.Token_TABLE, '('}

// plainSelect reports whether the piece can only be a SELECT that stores nothing.
func (p piece) plainSelect() bool {
	return slices.Contains(queryStarts, p.kind(0)) &&
		!p.has(pg.Token_INTO, pg.Token_UPDATE, pg.Token_DELETE_P)
}

func (p piece) kind(i int) pg.Token {
	if i < 0 || i >= len(p.tokens) {
		return pg.Token_NUL
	}
	return p.tokens[i].kind
}

func (p piece) word(i int) string { return p.text[p.tokens[i].start:p.tokens[i].end] }

func (p piece) has(kinds ...pg.Token) bool {
	return slices.ContainsFunc(p.tokens, func(t token) bool { return slices.Contains(kinds, t.kind) })
}

// find returns the first token from the given one on that is outside
// parentheses and of one of the kinds, or the number of tokens.
func (p piece) find(from int, kinds ...pg.Token) int {
	for i := from; i < len(p.tokens); i++ {
		if p.tokens[i].level == 0 && slices.Contains(kinds, p.tokens[i].kind) {
			return i
		}
	}
	return len(p.tokens)
}

// afterName returns the token that follows the qualified name at i.
func (p piece) afterName(i int) int {
	for p.kind(i+1) == '.' {
		i += 2
	}
	return min(i+1, len(p.tokens))
}

// at returns the token that starts at a location of the parse tree.
func (p piece) at(location int32) int {
	i, _ := slices.BinarySearchFunc(p.tokens, int(location), func(t token, start int) int { return t.start - start })
	return i
}

// span returns the text of the tokens from one up to another.
func (p piece) span(from, to int) string {
	if from >= to {
		return ""
	}
	if to == len(p.tokens) {
		return p.text[p.tokens[from].start:] + "\n"
	}
	return p.text[p.tokens[from].start:p.tokens[to].start]
}

// without returns the text with a space for each character of the tokens in
// the ranges, which are pairs of from and to in rising order.
func (p piece) without(ranges ...int) string {
	var out strings.Builder
	done := 0
	for r := range slices.Chunk(ranges, 2) {
		for _, t := range p.tokens[r[0]:max(r[0], r[1])] {
			out.WriteString(p.text[done:t.start])
			out.WriteString(strings.Repeat(" ", utf8.RuneCountInString(p.text[t.start:t.end])))
			done = t.end
		}
	}
	return out.String() + p.text[done:]
}

// from returns the statement that starts at token i. Its text keeps the bytes
// before it, as spaces and comments, so that the tree's locations hold; the
// offset makes up for characters that were longer than a byte.
func (p piece) from(i int) piece {
	text := []byte(p.text)
	offset := p.offset
	for _, t := range p.tokens[:i] {
		offset -= int32(t.end - t.start - utf8.RuneCount(text[t.start:t.end]))
		copy(text[t.start:], strings.Repeat(" ", t.end-t.start))
	}
	return piece{string(text), offset, p.tokens[i:]}
}

// noteWords records what single words give away about a statement.
func (p piece) noteWords(s *Statement) {
	for i, t := range p.tokens {
		switch t.kind {
		case pg.Token_FOR:
			next, then := p.kind(i+1), p.kind(i+2)
			s.Locks = s.Locks || next == pg.Token_UPDATE || next == pg.Token_SHARE ||
				next == pg.Token_KEY && then == pg.Token_SHARE || next == pg.Token_NO && then == pg.Token_KEY
		case pg.Token_USCONST:
			s.ReadsClock = true
		case pg.Token_SCONST:
			s.ReadsClock = s.ReadsClock || MayReadClock(p.word(i))
		case pg.Token_UIDENT:
			// Escapes can spell any name.
			s.Configures = s.Configures || p.kind(i+1) == '(' || p.kind(i+1) == pg.Token_UESCAPE
		case pg.Token_IDENT:
			switch name := strings.ToLower(strings.Trim(p.word(i), `"`)); {
			case name == "set_config":
				s.Configures = true
				if p.kind(i+2) == pg.Token_SCONST && p.kind(i+3) == ',' {
					s.Settings = append(s.Settings, strings.ToLower(strings.Trim(p.word(i+2), "'")))
				}
			case name == "information_schema",
				strings.HasPrefix(name, "pg_") && name != "pg_catalog" && name != "pg_temp" && p.kind(i+1) != '(':
				s.Catalogs = true
			}
		}
	}
}
