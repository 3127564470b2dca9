package csv

import (
	"starcast/federation/source"
	"starcast/federation/source/files/cell"
	"starcast/federation/source/files/tabular"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// batchBytes ends a batch of long rows early.
const batchBytes = 16 << 20

// Combine makes a table of files that have the same columns, in any order. The
// types are those that fit the values of all.
func Combine(surveys []*Survey) (*tabular.Table, error) {
	first, semicolons := surveys[0], false
	guesses := make([]cell.Guess, len(first.names))
	files := make([]*tableFile, len(surveys))
	for i, s := range surveys {
		positions, err := tabular.Align(first.names, s.names, first.name, s.name)
		if err != nil {
			return nil, err
		}
		for column, position := range positions {
			guesses[column].Merge(s.guesses[position])
		}
		files[i], semicolons = &tableFile{Survey: s, positions: positions}, semicolons || s.dialect.delimiter == ';'
	}
	parsers, err := cell.Decide(first.names, guesses, first.options, semicolons)
	if err != nil {
		return nil, err
	}
	table := &tabular.Table{}
	for i, name := range first.names {
		table.Columns = append(table.Columns, source.Column{Name: name, Type: parsers[i].Type, Comment: parsers[i].Comment})
	}
	for _, f := range files {
		f.parsers, table.Files = parsers, append(table.Files, f)
	}
	return table, nil
}

// tableFile is a file, and where it has each of a table's columns.
type tableFile struct {
	*Survey
	positions []int
	parsers   []cell.Parser
}

func (f *tableFile) Digest() uint64               { return f.digest }
func (f *tableFile) Parts() []tabular.Part        { return f.parts }
func (f *tableFile) Range(_, _ int) tabular.Range { return tabular.Range{} }

func (f *tableFile) open(in tabular.Input, part int) (*records, error) {
	if f.starts != nil {
		from := f.starts[part]
		return newRecords(f.dialect.lines(section(in, from.offset, from.offset+f.parts[part].Bytes)), f.dialect, f.name, from.linesAbove), nil
	}
	t, err := decode(section(in, 0, in.Size), f.name, f.options.Encoding)
	if err != nil {
		return nil, unreadable(err, f.name)
	}
	rows, err := afterPreamble(t, f.dialect, f.name)
	if err == nil && f.hasHeader() {
		_, err = rows.next()
	}
	return rows, err
}

func (f *tableFile) Read(in tabular.Input, part int, columns []int, emit func(*vector.Batch) error) error {
	rows, err := f.open(in, part)
	if err != nil {
		return err
	}
	batch := &vector.Batch{}
	for _, column := range columns {
		batch.Columns = append(batch.Columns, vector.New(f.parsers[column].Type))
	}
	for left := f.parts[part].Rows; left > 0; left -= int64(batch.Rows) {
		for i, column := range columns {
			t := f.parsers[column].Type
			batch.Columns[i].Reset(vector.KindOf(t))
			batch.Columns[i].Numeric = t.OID == sqltype.NumericOID
		}
		end := rows.offset() + batchBytes
		for batch.Rows = 0; batch.Rows < int(min(left, vector.BatchSize)) && rows.offset() < end; batch.Rows++ {
			if err := f.appendRow(batch, rows, columns); err != nil {
				return err
			}
		}
		if err := emit(batch); err != nil {
			return err
		}
	}
	return nil
}

func (f *tableFile) appendRow(batch *vector.Batch, rows *records, columns []int) error {
	record, err := rows.next()
	if err != nil {
		return err
	}
	if record == nil {
		return sqlerr.New(sqlerr.SchemaChanged, "file %q has lost rows", f.name)
	}
	for i, column := range columns {
		if at := f.positions[column]; at >= len(record) || f.isNull(record[at]) {
			batch.Columns[i].AppendNull()
		} else if err := f.parsers[column].Append(batch.Columns[i], record[at], rows.at); err != nil {
			return err
		}
	}
	return nil
}
