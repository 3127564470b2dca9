package eval

import (
	"bytes"
	"crypto/md5"
	"encoding/hex"
	"math"
	"unicode/utf8"

	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

func (env *Env) textKernel(e *expr.Expr) kernel {
	switch signature(e) {
	case "length(s)", "char_length(s)", "character_length(s)":
		return measure(utf8.RuneCount)
	case "length(c)", "char_length(c)", "character_length(c)":
		return measure(func(s []byte) int { return utf8.RuneCount(trimBlanks(s)) })
	case "octet_length(s)", "octet_length(c)", "octet_length(y)", "length(y)":
		return measure(func(s []byte) int { return len(s) })
	case "strpos(ss)", "position(ss)":
		return intRows(strpos)
	case "starts_with(ss)", "^@(ss)":
		return intRows(func(in []operand, i int) (int64, bool) {
			return bit(bytes.HasPrefix(in[0].bytes(i), in[1].bytes(i))), true
		})
	case "||(ss)", "||(yy)":
		return byteRows(func(dst []byte, in []operand, i int) ([]byte, bool) {
			return append(append(dst, in[0].bytes(i)...), in[1].bytes(i)...), true
		})
	case "substr(si)", "substr(sii)", "substring(si)", "substring(sii)":
		return byteRows(substring)
	case "left(si)", "right(si)":
		return side(e.Name == "left")
	case "btrim(s)", "btrim(ss)", "ltrim(s)", "ltrim(ss)", "rtrim(s)", "rtrim(ss)":
		return trim(e.Name != "rtrim", e.Name != "ltrim")
	case "replace(sss)":
		return byteRows(replace)
	case "split_part(ssi)":
		return byteRows(splitPart)
	case "md5(s)", "md5(y)":
		return byteRows(func(dst []byte, in []operand, i int) ([]byte, bool) {
			sum := md5.Sum(in[0].bytes(i))
			return hex.AppendEncode(dst, sum[:]), true
		})
	case "upper(s)":
		return env.changeCase(e, 'a')
	case "lower(s)":
		return env.changeCase(e, 'A')
	case e.Name + "(ss)", e.Name + "(cs)":
		if operator, ok := likeOperators[e.Name]; ok {
			return env.like(e, operator)
		}
	}
	if e.Name == "concat" {
		return env.concat(e)
	}
	return nil
}

func measure(size func([]byte) int) kernel {
	return intRows(func(in []operand, i int) (int64, bool) { return int64(size(in[0].bytes(i))), true })
}

// skipChars returns the length in bytes of the first n characters of s.
func skipChars(s []byte, n int64) int {
	for i, c := range s {
		if utf8.RuneStart(c) {
			if n <= 0 {
				return i
			}
			n--
		}
	}
	return len(s)
}

func strpos(in []operand, i int) (int64, bool) {
	s := in[0].bytes(i)
	at := bytes.Index(s, in[1].bytes(i))
	if at < 0 {
		return 0, true
	}
	return int64(utf8.RuneCount(s[:at])) + 1, true
}

func substring(dst []byte, in []operand, i int) ([]byte, bool) {
	s, start := in[0].bytes(i), in[1].int(i)
	s = s[skipChars(s, start-1):]
	if len(in) == 2 {
		return append(dst, s...), true
	}
	length := in[2].int(i)
	return append(dst, s[:skipChars(s, length+min(start-1, 0))]...), length >= 0
}

// side is left or right. A negative count drops characters from the other end.
func side(left bool) kernel {
	return byteRows(func(dst []byte, in []operand, i int) ([]byte, bool) {
		s, n := in[0].bytes(i), in[1].int(i)
		switch {
		case left && n >= 0:
			s = s[:skipChars(s, n)]
		case left:
			s = s[:skipChars(s, int64(utf8.RuneCount(s))+n)]
		case n >= 0:
			s = s[skipChars(s, int64(utf8.RuneCount(s))-n):]
		default:
			s = s[skipChars(s, -n):]
		}
		return append(dst, s...), n != math.MinInt32 // which PostgreSQL fails to negate
	})
}

func trim(left, right bool) kernel {
	set := " "
	return byteRows(func(dst []byte, in []operand, i int) ([]byte, bool) {
		s := in[0].bytes(i)
		if len(in) > 1 && set != string(in[1].bytes(i)) {
			set = string(in[1].bytes(i))
		}
		if left {
			s = bytes.TrimLeft(s, set)
		}
		if right {
			s = bytes.TrimRight(s, set)
		}
		return append(dst, s...), true
	})
}

func replace(dst []byte, in []operand, i int) ([]byte, bool) {
	s, from, to := in[0].bytes(i), in[1].bytes(i), in[2].bytes(i)
	for len(from) > 0 && len(dst) <= maxBytes {
		before, after, found := bytes.Cut(s, from)
		if !found {
			break
		}
		dst, s = append(append(dst, before...), to...), after
	}
	return append(dst, s...), true
}

func splitPart(dst []byte, in []operand, i int) ([]byte, bool) {
	s, separator, n := in[0].bytes(i), in[1].bytes(i), in[2].int(i)
	if n == 0 || len(separator) == 0 {
		return dst, false
	}
	if n < 0 {
		n += int64(bytes.Count(s, separator)) + 2
	}
	for more := n > 0; more; n-- {
		var part []byte
		if part, s, more = bytes.Cut(s, separator); n == 1 {
			return append(dst, part...), true
		}
	}
	return dst, true
}

// concat joins its arguments as they print, and skips NULLs.
func (env *Env) concat(e *expr.Expr) kernel {
	printers := make([]codec.Printer, len(e.Args))
	for i, arg := range e.Args {
		if printers[i] = codec.NewPrinter(arg.Type, env.Settings); printers[i] == nil {
			return nil
		}
	}
	return func(c *call) error {
		c.nulls = c.nulls[:0]
		return c.fillBytes(func(dst []byte, i int) ([]byte, bool) {
			for arg, in := range c.in {
				if !in.null(i) {
					dst = printers[arg](dst, in.Vector, i&in.mask)
				}
			}
			return dst, true
		})
	}
}

// appendCased appends s with the case changed of the 26 letters from first on.
// It fails if s is not ASCII.
func appendCased(dst, s []byte, first byte) ([]byte, bool) {
	start := len(dst)
	dst = append(dst, s...)
	var all byte
	for i, c := range s {
		all |= c
		dst[start+i] = c ^ byte(bit(c-first < 26))<<5
	}
	return dst, all < utf8.RuneSelf
}

func (env *Env) changeCase(e *expr.Expr, first byte) kernel {
	return env.withPlainCase(e, byteRows(func(dst []byte, in []operand, i int) ([]byte, bool) {
		return appendCased(dst, in[0].bytes(i), first)
	}))
}

// withPlainCase guards a kernel that changes the case of ASCII letters in the
// usual way. Turkish and its kin pair i and I with other letters, so the
// companion is asked once about e's collation, and gets every row if it is such.
func (env *Env) withPlainCase(e *expr.Expr, k kernel) kernel {
	name := collation(e)
	if env.Bytewise(name) {
		return k
	}
	var asked, plain bool
	return func(c *call) error {
		if !asked {
			text := sqltype.Text
			text.Collation = name
			question := env.newRemote(&expr.Expr{
				Op: expr.OpFunction, Name: "lower", Type: text, Args: []*expr.Expr{expr.Const(text, []byte("I"))},
				Reach: expr.Peers, Strict: true, Collated: true, Collation: name,
			})
			answer, err := question.ask(c.ctx, nil, []uint32{0})
			if err != nil {
				return err
			}
			asked, plain = true, string(answer.At(0)) == "i"
		}
		err := k(c)
		if !plain {
			c.odd = dropNulls(sequence(c.odd, c.n), c.nulls)
		}
		return err
	}
}
