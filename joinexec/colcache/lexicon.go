package colcache

import (
	"slices"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/kernel"
)

// A dictionary keeps the values of deleted rows too. It may have one value for each
// row and grow by rowBytes for each, and by these amounts however few rows there are.
const freeValues, freeBytes, rowBytes = 4096, 1 << 20, 64

// lexicon codes an Editor's new rows with the dictionary that the column has, so
// that a scan meets one dictionary and not one for each block. Values are only ever
// added, and old codes stay right.
type lexicon struct {
	t sqltype.Type
	// shared is the dictionary of the column's blocks, and growing holds it and more.
	// The latter is made when first needed.
	shared  *vector.Vector
	growing *dictionary
	// loaded is the size of the dictionary that the table came with.
	loaded int64
	// closed says that the values repeat too little, so new rows are stored flat.
	closed bool
}

func newLexicon(table *Table, column int, t sqltype.Type) *lexicon {
	for _, block := range table.Blocks {
		if c := &block.Columns[column]; c.Form == Coded {
			return &lexicon{t: t, shared: c.Values, loaded: c.Values.Size()}
		}
	}
	return &lexicon{t: t, closed: table.Rows() > freeValues}
}

// encode returns rows as a block's columns, which share nothing with them.
func (e *Editor) encode(rows *vector.Batch) ([]Column, error) {
	columns := make([]Column, len(rows.Columns))
	for i, v := range rows.Columns {
		if columns[i] = pack(v); columns[i].Form != Flat {
			continue
		}
		codes, err := e.code(i, v)
		if err != nil {
			return nil, err
		}
		if len(codes) > 0 {
			columns[i] = Column{Form: Coded, Bits: kernel.Pack(codes, 0, slices.Max(codes)), Values: e.lexicons[i].shared}
		} else {
			columns[i].Values = v.Clone()
		}
	}
	return columns, nil
}

// code returns the codes of a column's new values, or none.
func (e *Editor) code(column int, v *vector.Vector) ([]uint32, error) {
	l := e.lexicons[column]
	if l.closed {
		return nil, nil
	}
	if l.growing == nil {
		l.growing = newDictionary(l.t, e.account)
		if l.shared != nil {
			l.growing.rows = 2 * l.shared.Len() // they have been found to repeat
			if _, err := l.growing.encode(l.shared, nil); err != nil {
				return nil, err
			}
		}
	}
	codes, err := l.growing.encode(v, nil)
	if err != nil {
		return nil, err
	}
	values := l.growing.values
	if l.closed = len(codes) == 0 || values.Len() > freeValues+e.rows || values.Size()-l.loaded > freeBytes+rowBytes*int64(e.rows); l.closed {
		if l.growing.numbers != nil {
			l.growing.numbers.Close()
		}
		l.growing = nil
	}
	if len(codes) > 0 && (l.shared == nil || values.Len() > l.shared.Len()) {
		longer := *values // appending to values leaves these rows alone
		e.replaceDictionary(column, l.shared, &longer)
		l.shared = &longer
	}
	return codes, nil
}

func (e *Editor) replaceDictionary(column int, old, longer *vector.Vector) {
	for _, s := range e.segments {
		if s != nil && s.columns != nil && s.columns[column].Form == Coded && s.columns[column].Values == old {
			s.columns = slices.Clone(s.columns)
			s.columns[column].Values = longer
		}
	}
}
