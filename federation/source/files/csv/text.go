package csv

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"starcast/federation/source/files/tabular"
	"starcast/internal/sqlerr"
)

const (
	// headSize is how much of the text its dialect is worked out from.
	headSize     = 256 << 10
	remoteBuffer = 4 << 20
)

// section returns some bytes of a file.
func section(in tabular.Input, from, to int64) io.Reader {
	r := io.NewSectionReader(in, from, to-from)
	if in.Remote {
		return bufio.NewReaderSize(r, int(min(remoteBuffer, to-from)))
	}
	return r
}

// text is a file's contents in UTF-8.
type text struct {
	io.Reader
	// verbatim says that the text is the file's bytes from offset on, so that a
	// part of it can be read without the rest.
	verbatim bool
	offset   int64
}

func decode(raw io.Reader, name, encodingName string) (t text, err error) {
	t.verbatim = encodingName == ""
	if strings.HasSuffix(strings.ToLower(name), ".gz") {
		if raw, err = gzip.NewReader(raw); err != nil {
			return t, err
		}
		t.verbatim = false
	}
	chosen := encoding.Nop
	if encodingName != "" {
		if chosen, err = htmlindex.Get(encodingName); err != nil {
			return t, sqlerr.New(sqlerr.ConfigFileError, "unknown encoding %q for file %q", encodingName, name).
				WithHint("Use a name such as windows-1252, iso-8859-2, shift_jis or utf-16le.")
		}
	}
	if chosen == unicode.UTF8 {
		chosen = encoding.Nop // its decoder would replace invalid bytes
	}
	buffered := bufio.NewReader(raw)
	mark, err := buffered.Peek(3)
	if err != nil && !errors.Is(err, io.EOF) {
		return t, err
	}
	if string(mark) == "\ufeff" {
		t.offset = 3
	}
	t.verbatim = t.verbatim && (len(mark) == 0 || mark[0] < 0xfe)
	t.Reader = transform.NewReader(buffered, unicode.BOMOverride(chosen.NewDecoder()))
	return t, nil
}

// returnsAsNewlines reads text whose lines end in carriage returns alone.
type returnsAsNewlines struct{ io.Reader }

func (r returnsAsNewlines) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte{'\r'}, []byte{'\n'}))
	return n, err
}
