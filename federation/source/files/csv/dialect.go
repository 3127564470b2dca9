package csv

import (
	"bytes"
	"encoding/csv"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"starcast/internal/config"
	"starcast/internal/sqlerr"
)

// sampleRows is how many rows the dialect is worked out from.
const sampleRows = 200

// dialect is how a file sets off its rows and fields.
type dialect struct {
	delimiter rune
	// returns says that lines end in carriage returns alone, and padded that a
	// space follows each delimiter.
	returns, padded bool
	// preamble is the number of lines above the first row of the table.
	preamble int
}

func (d dialect) lines(r io.Reader) io.Reader {
	if d.returns {
		return returnsAsNewlines{r}
	}
	return r
}

func (d dialect) reader(r io.Reader) *csv.Reader {
	reader := csv.NewReader(r)
	reader.Comma, reader.TrimLeadingSpace, reader.FieldsPerRecord, reader.ReuseRecord = d.delimiter, d.padded, -1, true
	return reader
}

// row is the outline of a row of the sample.
type row struct {
	line, fields, filled int
	// lone has only its first field filled, and apart has an empty row below it.
	lone, apart bool
}

func isBlank(field string) bool { return strings.TrimSpace(field) == "" }

// sample outlines the first rows that are not empty. A row that is malformed under
// d has no fields.
func (d dialect) sample(head []byte) (rows []row) {
	reader := d.reader(bytes.NewReader(head))
	for len(rows) < sampleRows {
		start := reader.InputOffset()
		record, err := reader.Read()
		if err == io.EOF {
			break
		}
		if err != nil {
			rows = append(rows, row{})
			continue
		}
		r := row{fields: len(record)}
		r.line, _ = reader.FieldPos(0)
		for _, field := range record {
			if !isBlank(field) {
				r.filled++
			}
		}
		if len(rows) > 0 && (r.filled == 0 || head[start] == '\n' || head[start] == '\r') {
			rows[len(rows)-1].apart = true
		}
		if r.lone = r.filled == 1 && !isBlank(record[0]); r.filled > 0 {
			rows = append(rows, r)
		}
	}
	return rows
}

// regularity returns the commonest number of fields above one, and how many rows
// have it. Those must be most of the rows from the first of them on.
func regularity(rows []row) (fields, count int) {
	counts := map[int]int{}
	for _, r := range rows {
		if counts[r.fields]++; r.fields > 1 && counts[r.fields] > count {
			fields, count = r.fields, counts[r.fields]
		}
	}
	first := slices.IndexFunc(rows, func(r row) bool { return r.fields == fields })
	if count == 0 || first > 0 && (count == 1 || 2*count <= len(rows)-first) {
		return 0, 0
	}
	return fields, count
}

// sniff works out the dialect from the start of the text.
func sniff(head []byte, name string, options config.File) (d dialect, err error) {
	if d.returns = endsLinesInReturns(head); d.returns {
		head = bytes.ReplaceAll(head, []byte{'\r'}, []byte{'\n'})
	}
	if len(head) == headSize {
		head = head[:bytes.LastIndexByte(head, '\n')+1]
	}
	d.delimiter, d.preamble = options.Delimiter, options.SkipRows
	for i := 0; i < options.SkipRows && len(head) > 0; i++ {
		_, head, _ = bytes.Cut(head, []byte{'\n'})
	}
	line, rest, _ := bytes.Cut(head, []byte{'\n'})
	if stated, ok := bytes.CutPrefix(bytes.TrimSuffix(line, []byte{'\r'}), []byte("sep=")); ok && utf8.RuneCount(stated) == 1 {
		if head, d.preamble = rest, d.preamble+1; d.delimiter == 0 {
			d.delimiter, _ = utf8.DecodeRune(stated) // Excel's way to name the delimiter
		}
	}
	if d.delimiter == 0 {
		if d.delimiter, err = chooseDelimiter(head, name, options.Format); err != nil {
			return d, err
		}
	}
	d.padded = isPadded(head, d.delimiter)
	rows := d.sample(head)
	if fields, _ := regularity(rows); fields > 0 && options.SkipRows == 0 && (options.Header == nil || *options.Header) {
		d.preamble += titleLines(rows)
	}
	return d, nil
}

// endsLinesInReturns reports whether no line feed is outside quotes.
func endsLinesInReturns(head []byte) bool {
	quoted, returns := false, false
	for _, c := range head {
		if quoted = quoted != (c == '"'); c == '\n' && !quoted {
			return false
		}
		returns = returns || c == '\r' && !quoted
	}
	return returns
}

func chooseDelimiter(head []byte, name, format string) (rune, error) {
	if format == "tsv" {
		return '\t', nil
	}
	best, rival, mostRows, mostFields := ',', rune(0), 0, 0
	for _, delimiter := range ",;\t|" {
		fields, count := regularity(dialect{delimiter: delimiter, padded: isPadded(head, delimiter)}.sample(head))
		switch {
		case count > mostRows:
			best, rival, mostRows, mostFields = delimiter, 0, count, fields
		case count == mostRows && count > 0 && delimiter == '\t':
			best, rival = delimiter, 0 // nobody types a tab into a value
		case count == mostRows && count > 0 && best != '\t' && fields >= mostFields-1:
			rival = delimiter
		}
	}
	if rival != 0 {
		return 0, sqlerr.New(sqlerr.BadCopyFileFormat, "the fields of file %q may be set off by %q or by %q", name, best, rival).
			WithHint("Set delimiter for the file.")
	}
	return best, nil
}

// isPadded reports whether a space follows every delimiter, outside quotes, that
// something follows.
func isPadded(head []byte, delimiter rune) bool {
	if delimiter == '\t' || delimiter == ' ' {
		return false
	}
	quoted, padded := false, false
	for i, c := range string(head) {
		quoted = quoted != (c == '"')
		next := head[min(i+utf8.RuneLen(delimiter), len(head)):]
		if c != delimiter || quoted || len(next) == 0 || strings.ContainsRune("\r\n"+string(delimiter), rune(next[0])) || next[0] == '"' && padded {
			continue
		}
		if padded = next[0] == ' '; !padded {
			return false
		}
	}
	return padded
}

// titleLines returns the number of lines above the header. A title has a single
// field filled, or stands apart from a fuller row below.
func titleLines(rows []row) int {
	const mostTitles = 20
	rows = rows[:min(len(rows), mostTitles)]
	header, fullest := 0, 0
	for i, r := range rows[:len(rows)-1] {
		fullest = max(fullest, r.filled)
		if below := rows[i+1]; below.filled > fullest && (r.apart || r.lone && header == i) || r.lone && header == i && below.lone {
			header = i + 1
		}
	}
	if rows[header].lone {
		return 0
	}
	return max(rows[header].line-1, 0)
}
