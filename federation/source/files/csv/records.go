package csv

import (
	"bufio"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"starcast/federation/source/files/cell"
	"starcast/internal/sqlerr"
)

// maxRow bounds a row, so that a quote left open does not take all memory.
const maxRow = 64 << 20

// records reads the rows of some text that are not empty.
type records struct {
	reader *csv.Reader
	limit  *io.LimitedReader
	// at is where the last row began.
	at cell.Place
	// linesAbove and bytesAbove are how much text there is before the reader's.
	linesAbove int
	bytesAbove int64
}

func newRecords(r io.Reader, d dialect, name string, linesAbove int) *records {
	limit := &io.LimitedReader{R: r}
	return &records{reader: d.reader(limit), limit: limit, at: cell.Place{File: name}, linesAbove: linesAbove}
}

// afterPreamble returns the records of a whole file's text.
func afterPreamble(text io.Reader, d dialect, name string) (*records, error) {
	lines := bufio.NewReader(d.lines(text))
	r := newRecords(lines, d, name, d.preamble)
	for skipped := 0; skipped < d.preamble; {
		line, err := lines.ReadSlice('\n')
		r.bytesAbove += int64(len(line))
		switch {
		case err == nil:
			skipped++
		case errors.Is(err, io.EOF):
			return r, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, unreadable(err, name)
		}
	}
	return r, nil
}

// offset returns where in the text the last row ended.
func (r *records) offset() int64 { return r.bytesAbove + r.reader.InputOffset() }

// lastLine returns the line on which the last row, record, ended.
func (r *records) lastLine(record []string) int {
	line, _ := r.reader.FieldPos(len(record) - 1)
	return r.linesAbove + line + strings.Count(record[len(record)-1], "\n")
}

// next lends a row until the next call, or returns nil at the end.
func (r *records) next() ([]string, error) {
	for {
		r.limit.N = maxRow
		record, err := r.reader.Read()
		switch malformed, _ := errors.AsType[*csv.ParseError](err); {
		case r.limit.N == 0:
			return nil, sqlerr.New(sqlerr.ProgramLimitExceeded, "the row after %s is longer than 64 MB", r.at).WithHint("Look for a quote that is not closed.")
		case errors.Is(err, io.EOF):
			return nil, nil
		case malformed != nil:
			r.at.Line = r.linesAbove + malformed.StartLine
			return nil, sqlerr.New(sqlerr.BadCopyFileFormat, "%s has a stray or unclosed quote", r.at).
				WithHint("Put a field that has a quote between quotes, and double the quote. Check delimiter and skip_rows too.")
		case err != nil:
			return nil, unreadable(err, r.at.File)
		case slices.ContainsFunc(record, func(field string) bool { return !isBlank(field) }):
			line, _ := r.reader.FieldPos(0)
			r.at.Line = r.linesAbove + line
			return record, nil
		}
	}
}

func checkEncoding(record []string, at cell.Place) error {
	for _, field := range record {
		if !utf8.ValidString(field) || strings.IndexByte(field, 0) >= 0 {
			return sqlerr.New(sqlerr.CharacterNotInRepertoire, "%s is not text in UTF-8, or has a zero byte", at).
				WithHint("Set encoding for the file, such as windows-1252 for Excel in western languages, or save it as UTF-8.")
		}
	}
	return nil
}

// checkWidth lets a row have more fields than the table if they are empty.
func checkWidth(record []string, width int, at cell.Place) error {
	if len(record) < width || slices.ContainsFunc(record[width:], func(field string) bool { return !isBlank(field) }) {
		return sqlerr.New(sqlerr.BadCopyFileFormat, "%s has %d fields, but the table has %d columns", at, len(record), width).
			WithHint("Correct the line, or set delimiter or skip_rows for the file.")
	}
	return nil
}

func unreadable(err error, name string) error {
	if _, known := errors.AsType[*sqlerr.Error](err); known {
		return err
	}
	return sqlerr.New(sqlerr.IOError, "cannot read file %q: %w", name, err)
}
