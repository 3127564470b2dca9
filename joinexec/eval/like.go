package eval

import (
	"bytes"
	"unicode/utf8"

	"starcast/joinexec/expr"
)

type likeOperator struct{ negate, foldCase bool }

var likeOperators = map[string]likeOperator{
	"~~": {}, "!~~": {negate: true}, "~~*": {foldCase: true}, "!~~*": {negate: true, foldCase: true},
}

func (env *Env) like(e *expr.Expr, operator likeOperator) kernel {
	var (
		pattern        likePattern
		source, folded []byte
		parsed, usable bool
	)
	// fold returns what is matched in place of s, valid until the next call.
	fold := func(s []byte) (_ []byte, ok bool) {
		if !operator.foldCase {
			return s, true
		}
		folded, ok = appendCased(folded[:0], s, 'A')
		return folded, ok
	}
	k := intRows(func(in []operand, i int) (int64, bool) {
		if text := in[1].bytes(i); !parsed || !bytes.Equal(text, source) {
			source, parsed = append(source[:0], text...), true
			text, usable = fold(text)
			usable = usable && pattern.parse(text)
		}
		s, ok := fold(in[0].bytes(i))
		if !ok || !usable {
			return 0, false
		}
		return bit(pattern.matches(s) != operator.negate), true
	})
	if operator.foldCase {
		return env.withPlainCase(e, k)
	}
	return k
}

// anyChar stands for _ in a segment. Text never holds a zero byte.
const anyChar = 0

// likePattern is a LIKE pattern cut at each %. Matching each inner segment as
// early as possible leaves the most room for the rest, so it never backtracks.
type likePattern struct {
	segments [][]byte
	wild     bool // some segment has anyChar
	buffer   []byte
}

// parse fails for a pattern that ends in the escape character.
func (p *likePattern) parse(text []byte) bool {
	p.segments, p.wild, p.buffer = p.segments[:0], false, p.buffer[:0]
	start := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '%':
			p.segments, start = append(p.segments, p.buffer[start:]), len(p.buffer)
		case '_':
			p.buffer, p.wild = append(p.buffer, anyChar), true
		case '\\':
			if i++; i == len(text) {
				return false
			}
			fallthrough
		default:
			p.buffer = append(p.buffer, text[i])
		}
	}
	p.segments = append(p.segments, p.buffer[start:])
	return true
}

func (p *likePattern) matches(s []byte) bool {
	s, ok := p.cutPrefix(s, p.segments[0])
	last := len(p.segments) - 1
	if !ok || last == 0 {
		return ok && len(s) == 0
	}
	for _, segment := range p.segments[1:last] {
		if s, ok = p.cutThrough(s, segment); !ok {
			return false
		}
	}
	suffix := p.segments[last]
	if !p.wild {
		return bytes.HasSuffix(s, suffix)
	}
	_, ok = p.cutPrefix(s[skipChars(s, int64(utf8.RuneCount(s)-utf8.RuneCount(suffix))):], suffix)
	return ok
}

// cutPrefix returns what follows segment at the start of s.
func (p *likePattern) cutPrefix(s, segment []byte) ([]byte, bool) {
	if !p.wild {
		return bytes.CutPrefix(s, segment)
	}
	for _, c := range segment {
		switch {
		case len(s) == 0 || c != anyChar && c != s[0]:
			return nil, false
		case c == anyChar:
			s = s[skipChars(s, 1):]
		default:
			s = s[1:]
		}
	}
	return s, true
}

// cutThrough returns what follows the first match of segment in s.
func (p *likePattern) cutThrough(s, segment []byte) ([]byte, bool) {
	if !p.wild {
		_, after, found := bytes.Cut(s, segment)
		return after, found
	}
	for {
		if rest, ok := p.cutPrefix(s, segment); ok || len(s) == 0 {
			return rest, ok
		}
		s = s[skipChars(s, 1):]
	}
}
