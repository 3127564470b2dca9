package cell

import (
	"strings"
	"unicode/utf8"
)

// number is what the spelling of a number shows.
type number struct {
	// digits is the value without its decimal mark, unless long is set.
	digits int64
	scale  int
	// long marks a number with an exponent or more than 18 digits.
	long bool
	// whole has no fraction, and neither a point nor a comma.
	whole bool
	// code is likelier an identifier than a quantity: 007, or +4930123456.
	code bool
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// separator returns the length of the thousands separator that text begins with.
func separator(text string, mark byte) int {
	c, size := utf8.DecodeRuneInString(text)
	if c != rune(mark) && strings.ContainsRune(".,' ’\u00a0\u202f", c) {
		return size
	}
	return 0
}

// scanNumber reads a number whose decimal mark is mark. Thousands may be set off
// in any customary way.
func scanNumber(text string, mark byte) (n number, ok bool) {
	text = withLeadingSign(text)
	rest, negative := cutSign(text)
	count := 0
	run := func() int {
		i := 0
		for ; i < len(rest) && isDigit(rest[i]); i++ {
			n.digits = n.digits*10 + int64(rest[i]-'0')
		}
		rest, count = rest[i:], count+i
		return i
	}
	zero := strings.HasPrefix(rest, "0")
	whole := run()
	plain := rest == ""
	n.code = zero && whole > 1 || plain && whole > 6 && text[0] == '+'
	if !plain {
		size := separator(rest, mark)
		for between := rest[:size]; size > 0 && strings.HasPrefix(rest, between); {
			if rest = rest[size:]; zero || whole == 0 || whole > 3 || run() != 3 {
				return n, false
			}
		}
	}
	if rest != "" && rest[0] == mark {
		rest = rest[1:]
		if n.scale = run(); n.scale == 0 {
			return n, false
		}
	}
	n.whole = plain || rest == "" && !strings.ContainsAny(text, ".,")
	if n.long = count > 18; negative {
		n.digits = -n.digits
	}
	if rest != "" && rest[0]|0x20 == 'e' {
		exponent, _ := cutSign(rest[1:])
		n.long = true
		return n, count > 0 && exponent != "" && len(exponent) <= 3 && strings.Trim(exponent, "0123456789") == ""
	}
	return n, count > 0 && rest == ""
}

// withLeadingSign respells the negative amounts of accounts: (1.50) and 1.50-.
func withLeadingSign(text string) string {
	if text == "" || isDigit(text[len(text)-1]) {
		return text
	}
	if amount, ok := strings.CutSuffix(text, "-"); ok {
		return "-" + amount
	}
	if amount, ok := strings.CutSuffix(text, ")"); ok && text[0] == '(' {
		return "-" + amount[1:]
	}
	return text
}

func cutSign(text string) (rest string, negative bool) {
	if text == "" || isDigit(text[0]) {
		return text, false
	}
	for _, minus := range []string{"-", "−"} {
		if rest, ok := strings.CutPrefix(text, minus); ok {
			return rest, true
		}
	}
	return strings.TrimPrefix(text, "+"), false
}

// canonical respells a number that scanNumber accepts as Go and PostgreSQL read it.
func canonical(text string, mark byte) string {
	return strings.Map(func(c rune) rune {
		switch {
		case c == rune(mark):
			return '.'
		case c == '−':
			return '-'
		case c < utf8.RuneSelf && (isDigit(byte(c)) || strings.ContainsRune("+-eE", c)):
			return c
		}
		return -1
	}, withLeadingSign(text))
}

// isSpecial reports whether text is NaN or an infinity.
func isSpecial(text string) bool {
	text, _ = cutSign(text)
	return isOneOf(text, "nan", "inf", "infinity")
}

func isOneOf(text string, words ...string) bool {
	for _, word := range words {
		if len(text) == len(word) && strings.EqualFold(text, word) {
			return true
		}
	}
	return false
}
