package session

import (
	"context"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"

	"starcast/internal/codec"
	"starcast/internal/sqlerr"
)

const (
	notInRepertoire       = "22021"
	untranslatable        = "22P05"
	clientEncodingSetting = "client_encoding"
)

// charsets are the client encodings that a session can read statements in, by
// PostgreSQL's names. Those that need no conversion are nil.
var charsets = map[string]encoding.Encoding{
	"UTF8": nil, "UNICODE": nil, "SQL_ASCII": nil,
	"LATIN1": charmap.ISO8859_1, "LATIN2": charmap.ISO8859_2, "LATIN3": charmap.ISO8859_3, "LATIN4": charmap.ISO8859_4,
	"LATIN5": charmap.ISO8859_9, "LATIN6": charmap.ISO8859_10, "LATIN7": charmap.ISO8859_13,
	"LATIN8": charmap.ISO8859_14, "LATIN9": charmap.ISO8859_15, "LATIN10": charmap.ISO8859_16,
	"ISO_8859_5": charmap.ISO8859_5, "ISO_8859_6": charmap.ISO8859_6, "ISO_8859_7": charmap.ISO8859_7,
	"ISO_8859_8": charmap.ISO8859_8, "KOI8R": charmap.KOI8R, "KOI8U": charmap.KOI8U,
	"WIN866": charmap.CodePage866, "WIN874": charmap.Windows874,
	"WIN1250": charmap.Windows1250, "WIN1251": charmap.Windows1251, "WIN1252": charmap.Windows1252,
	"WIN1253": charmap.Windows1253, "WIN1254": charmap.Windows1254, "WIN1255": charmap.Windows1255,
	"WIN1256": charmap.Windows1256, "WIN1257": charmap.Windows1257, "WIN1258": charmap.Windows1258,
	"SJIS": japanese.ShiftJIS, "EUC_JP": japanese.EUCJP, "EUC_KR": korean.EUCKR, "UHC": korean.EUCKR,
	"GBK": simplifiedchinese.GBK, "GB18030": simplifiedchinese.GB18030, "BIG5": traditionalchinese.Big5,
}

// charset is the client's encoding. The companion converts all that it sends
// and receives; the session converts only the text that it reads or writes itself.
type charset struct {
	name  string
	table encoding.Encoding
}

// trackEncoding notes the encoding that the companion has last reported.
func (s *session) trackEncoding() {
	if name := s.conn.ParameterStatus(clientEncodingSetting); name != s.charset.name && !s.switched {
		s.charset = charset{name, charsets[name]}
	}
}

// inUTF8 lends the companion connection to work that expects UTF-8 and may send
// a Sync. After an error, the failing transaction takes the switch back.
func (s *session) inUTF8(ctx context.Context, work func() error) error {
	if err := s.holdTransaction(ctx); err != nil {
		return err
	}
	if s.charset.table == nil || s.switched {
		return work()
	}
	if err := s.beginImplicit(ctx); err != nil {
		return err
	}
	s.switched = true
	defer func() { s.switched = false }()
	if err := s.exec(ctx, "SET LOCAL client_encoding = 'UTF8'"); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return s.exec(ctx, "SET LOCAL client_encoding = "+codec.QuoteLiteral(s.charset.name))
}

// decode converts a client's text to UTF-8.
func (c charset) decode(text string) (string, error) {
	decoded, valid := text, utf8.ValidString(text)
	if c.table != nil {
		decoded, _ = c.table.NewDecoder().String(text) // It replaces what is invalid.
		again, err := c.encode(decoded)
		valid = err == nil && again == text
	}
	if !valid {
		return "", sqlerr.New(notInRepertoire, "invalid byte sequence for encoding %q", c.name)
	}
	return decoded, nil
}

// encode converts UTF-8 to the client's encoding.
func (c charset) encode(text string) (string, error) {
	if c.table == nil {
		return text, nil
	}
	encoded, err := c.table.NewEncoder().String(text)
	if err != nil {
		return "", sqlerr.New(untranslatable, "a character in encoding \"UTF8\" has no equivalent in encoding %q", c.name)
	}
	return encoded, nil
}

// message converts the texts of an error or notice that are in UTF-8, and so
// did not come through the companion's conversion.
func (c charset) message(e *sqlerr.Error) *sqlerr.Error {
	if c.table == nil {
		return e
	}
	converted := *e
	for _, text := range []*string{&converted.Message, &converted.Detail, &converted.Hint, &converted.Where} {
		if utf8.ValidString(*text) {
			*text, _ = encoding.ReplaceUnsupported(c.table.NewEncoder()).String(*text) // Nothing is left to fail.
		}
	}
	return &converted
}
