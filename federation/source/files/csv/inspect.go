// Package csv reads CSV and TSV files into vectors, also as spreadsheets save
// them. A first pass over a whole file finds its dialect, checks its rows, and
// gathers what decides the types of its columns.
package csv

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"starcast/federation/source/files/cell"
	"starcast/federation/source/files/tabular"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
)

// partSize is the bytes after which a file that can be read in parts begins another.
const partSize = 4 << 20

// Survey is what the first pass found in a file.
type Survey struct {
	name    string
	digest  uint64
	options config.File
	dialect dialect
	// header is as written, and empty if there is none.
	header  []string
	names   []string
	guesses []cell.Guess
	// used marks the columns that have a value.
	used  []bool
	parts []tabular.Part
	// starts has an entry for each part, unless the file can only be read whole.
	starts []start
}

type start struct {
	offset     int64
	linesAbove int
}

// Inspect reads a file through.
func Inspect(in tabular.Input, options config.File) (*Survey, error) {
	hash := xxh3.New()
	t, err := decode(io.TeeReader(section(in, 0, in.Size), hash), in.Name, options.Encoding)
	if err != nil {
		return nil, unreadable(err, in.Name)
	}
	buffered := bufio.NewReaderSize(t, headSize)
	head, err := buffered.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, unreadable(err, in.Name)
	}
	s := &Survey{name: in.Name, options: options}
	if s.dialect, err = sniff(head, in.Name, options); err != nil {
		return nil, err
	}
	rows, err := afterPreamble(buffered, s.dialect, in.Name)
	if err != nil {
		return nil, err
	}
	rows.bytesAbove += t.offset
	if err := s.scan(rows, t.verbatim); err != nil {
		return nil, err
	}
	if s.digest = hash.Sum64(); !t.verbatim {
		s.starts, s.parts[0].Bytes = nil, in.Size
	}
	return s, nil
}

func (s *Survey) hasHeader() bool { return s.options.Header == nil || *s.options.Header }

func (s *Survey) isNull(field string) bool {
	return field == "" || slices.Contains(s.options.Null, field)
}

func (s *Survey) scan(rows *records, inParts bool) error {
	s.parts, s.starts = []tabular.Part{{}}, []start{{rows.offset(), rows.linesAbove}}
	record, err := rows.next()
	if err != nil {
		return err
	}
	if record == nil {
		return sqlerr.New(sqlerr.BadCopyFileFormat, "file %q is empty", s.name)
	}
	if err := checkEncoding(record, rows.at); err != nil {
		return err
	}
	s.guesses, s.used = make([]cell.Guess, len(record)), make([]bool, len(record))
	headerAt := rows.at
	if s.hasHeader() {
		for _, field := range record {
			s.header = append(s.header, strings.TrimSpace(field))
		}
		s.starts[0] = start{rows.offset(), rows.lastLine(record)}
		record, err = rows.next()
	}
	for err == nil && record != nil {
		at, end := rows.at, start{rows.offset(), rows.lastLine(record)}
		if s.options.TotalRow == "keep" || !isTotal(record) {
			if err = s.add(record, at, end, inParts); err == nil {
				record, err = rows.next()
			}
			continue
		}
		total := slices.Clone(record)
		switch record, err = rows.next(); {
		case record != nil:
			err = s.add(total, at, end, inParts)
		case err == nil && s.options.TotalRow == "":
			err = sqlerr.New(sqlerr.BadCopyFileFormat, "%s looks like a total of the rows above it", at).
				WithHint("Set total_row to skip or keep for the file.")
		}
	}
	if err != nil {
		return err
	}
	return s.nameColumns(headerAt)
}

// isTotal reports whether a row is labelled as spreadsheets label a sum.
func isTotal(record []string) bool {
	label := record[slices.IndexFunc(record, func(field string) bool { return !isBlank(field) })]
	label = strings.TrimRight(strings.TrimSpace(label), ":")
	return len(record) > 1 && slices.ContainsFunc(totalLabels, func(total string) bool {
		return len(label) == len(total) && strings.EqualFold(label, total)
	})
}

var totalLabels = []string{"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"}

// add takes in a row, after which the next part would start at end.
func (s *Survey) add(record []string, at cell.Place, end start, inParts bool) error {
	if err := s.observe(record, at); err != nil {
		return err
	}
	part := &s.parts[len(s.parts)-1]
	part.Rows, part.Bytes = part.Rows+1, end.offset-s.starts[len(s.starts)-1].offset
	if inParts && part.Bytes >= partSize {
		s.parts, s.starts = append(s.parts, tabular.Part{}), append(s.starts, end)
	}
	return nil
}

// required is the number of fields that a row must have: a header may end in
// delimiters that the rows lack.
func (s *Survey) required() int {
	n := len(s.guesses)
	for s.header != nil && s.header[n-1] == "" {
		n--
	}
	return n
}

func (s *Survey) observe(record []string, at cell.Place) error {
	if err := checkEncoding(record, at); err != nil {
		return err
	}
	width := min(max(len(record), s.required()), len(s.guesses))
	if err := checkWidth(record, width, at); err != nil {
		return err
	}
	if width > 1 && s.options.Header == nil && slices.Equal(record, s.header) {
		return sqlerr.New(sqlerr.BadCopyFileFormat, "%s repeats the header", at).
			WithHint("Remove the line, or set \"header: true\" for the file if it is a row.")
	}
	for i, field := range record[:width] {
		if !s.isNull(field) {
			s.used[i] = true
			s.guesses[i].Observe(field, at)
		}
	}
	return nil
}

// nameColumns drops the columns at the end that have neither a name nor a value.
func (s *Survey) nameColumns(headerAt cell.Place) error {
	if !s.hasHeader() {
		names := make([]string, len(s.guesses))
		for i, column := range s.options.Columns[:min(len(names), len(s.options.Columns))] {
			names[i] = column.Name
		}
		s.names = tabular.Names(names)
		return nil
	}
	width := len(s.header)
	for s.header[width-1] == "" && !s.used[width-1] {
		width--
	}
	s.names, s.guesses = tabular.Names(s.header[:width]), s.guesses[:width]
	for i, name := range s.header[:width] {
		switch {
		case s.options.Header != nil:
		case s.guesses[i].Fits(name):
			return sqlerr.New(sqlerr.BadCopyFileFormat, "%s may be a header or a row: %q looks like the values below it", headerAt, name).
				WithHint("Set header to true or false for the file.")
		case name == "" && i > 0 && s.used[i]:
			return sqlerr.New(sqlerr.BadCopyFileFormat, "%s has no name for column %d", headerAt, i+1).
				WithHint("Set skip_rows for the file if the header is further down, or else set header to true or false.")
		}
	}
	return nil
}
