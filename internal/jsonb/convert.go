package jsonb

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"starcast/internal/numeric"
	"starcast/internal/sqlerr"
)

const (
	version                 = 1 // the first byte of the binary format
	untranslatableCharacter = "22P05"
	// shortNumber is a length up to which a plain number surely fits a numeric.
	shortNumber = 1000
)

var (
	errSyntax = sqlerr.New(sqlerr.InvalidTextRepresentation, "invalid input syntax for type json")
	errNUL    = sqlerr.New(untranslatableCharacter, `\u0000 cannot be converted to text`)
)

// Converter casts JSON text to jsonb, reusing its buffers. The zero value is ready.
type Converter struct {
	rest, scratch []byte
	members       []Member
	err           error
}

// Append appends a document in jsonb's binary format, or fails as the cast would.
func (c *Converter) Append(dst, document []byte) ([]byte, error) {
	if !utf8.Valid(document) || !json.Valid(document) {
		return nil, errSyntax
	}
	c.rest, c.err = document, nil
	dst = c.value(append(dst, version))
	return dst, c.err
}

// peek skips what only separates tokens, which is known to be in place.
func (c *Converter) peek() byte {
	c.rest = bytes.TrimLeft(c.rest, " \t\r\n,:")
	return c.rest[0]
}

func (c *Converter) take(token byte) bool {
	found := c.peek() == token
	if found {
		c.rest = c.rest[1:]
	}
	return found
}

func (c *Converter) value(dst []byte) []byte {
	start := len(dst)
	switch {
	case c.take('{'):
		outer := len(c.members)
		for !c.take('}') {
			m := Member{Key: len(dst)}
			dst = c.text(dst)
			m.Value = len(dst)
			dst = c.value(dst)
			m.End = len(dst)
			c.members = append(c.members, m)
		}
		c.scratch, c.members = AppendObject(c.scratch[:0], dst, c.members[outer:]), c.members[:outer]
		return append(dst[:start], c.scratch...)
	case c.take('['):
		for dst = append(dst, '['); !c.take(']'); dst = c.value(dst) {
			if len(dst) > start+1 {
				dst = append(dst, ", "...)
			}
		}
		return append(dst, ']')
	case c.peek() == '"':
		c.scratch = c.text(c.scratch[:0])
		return AppendString(dst, c.scratch)
	}
	return c.word(dst)
}

// word appends a number, true, false or null.
func (c *Converter) word(dst []byte) []byte {
	end := bytes.IndexAny(c.rest, " \t\r\n,]}")
	if end < 0 {
		end = len(c.rest)
	}
	word := c.rest[:end]
	c.rest = c.rest[end:]
	if word[0] > '9' || end < shortNumber && !bytes.ContainsAny(word, "eE") && !bytes.HasPrefix(word, []byte("-0")) {
		return append(dst, word...)
	}
	n, err := numeric.Parse(string(word))
	if err != nil {
		c.err = err
		return dst
	}
	return append(dst, n.String()...)
}

// text appends the next string without its quotes and escapes.
func (c *Converter) text(dst []byte) []byte {
	for c.rest = c.rest[1:]; ; {
		at := bytes.IndexAny(c.rest, `"\`)
		dst, c.rest = append(dst, c.rest[:at]...), c.rest[at:]
		switch {
		case c.rest[0] == '"':
			c.rest = c.rest[1:]
			return dst
		case c.rest[1] == 'u':
			dst = utf8.AppendRune(dst, c.character())
		case c.rest[1] == '/':
			dst, c.rest = append(dst, '/'), c.rest[2:]
		default:
			dst, c.rest = append(dst, escaped[strings.IndexByte(letters, c.rest[1])]), c.rest[2:]
		}
	}
}

// character reads a \u escape, or a pair of them.
func (c *Converter) character() rune {
	unit := func() rune {
		digits, found := bytes.CutPrefix(c.rest, []byte(`\u`))
		if !found {
			return 0
		}
		n, _ := strconv.ParseUint(string(digits[:4]), 16, 16)
		c.rest = digits[4:]
		return rune(n)
	}
	r := unit()
	if r == 0 {
		c.err = errNUL
	} else if utf16.IsSurrogate(r) {
		if r = utf16.DecodeRune(r, unit()); r == utf8.RuneError {
			c.err = errSyntax
		}
	}
	return r
}
