package follow

import (
	"encoding/binary"
	"slices"

	"starcast/federation/source"
	"starcast/internal/sqltype"
)

// change is a Change or a Truncate of the log, and the transaction that made it.
type change struct {
	xid uint64
	source.Entry
}

// size is about what the change takes in a backlog.
func (c change) size() int64 {
	const changeSize, valueSize = 128, 32
	size := int64(changeSize)
	for _, row := range [][]source.Value{c.Old, c.New} {
		for _, value := range row {
			size += valueSize + int64(len(value.Binary))
		}
	}
	return size
}

// layout says where the rows of a relation have each of a Table's columns.
type layout struct {
	relation *source.Relation
	columns  []int
}

// receive ends the table if it cannot take the change.
func (t *Table) receive(c change) {
	_ = t.edit(t.life, func() error {
		if t.editor != nil {
			return t.apply(c)
		}
		t.backlog = append(t.backlog, c)
		return t.Account.Grow(c.size())
	})
}

func (t *Table) apply(c change) error {
	if t.loaded.Sees(c.xid) {
		return nil
	}
	// The rows of a partition that was added would stay if it were dropped again.
	if c.Kind == source.Truncate || c.Partition != 0 && !slices.Contains(t.published.Relations, c.Partition) {
		return ErrChanged
	}
	l := t.layouts[c.Relation.ID]
	if l.relation != c.Relation {
		l = layout{relation: c.Relation}
		for _, name := range t.names {
			l.columns = append(l.columns, slices.Index(c.Relation.Columns, name))
		}
		if slices.Contains(l.columns, -1) {
			return ErrChanged
		}
		t.layouts[c.Relation.ID] = l
	}
	if t.edited = true; len(t.unsettled) == 0 || t.unsettled[len(t.unsettled)-1] != c.xid {
		t.unsettled = append(t.unsettled, c.xid)
	}
	before, lacking := t.pick(c.Old, l)
	after, unchanged := t.pick(c.New, l)
	if c.Old == nil && len(unchanged) > 0 || slices.ContainsFunc(lacking, func(i int) bool { return slices.Contains(t.key, i) }) {
		return ErrChanged
	}
	if c.Old != nil {
		if err := t.editor.Delete(c.xid, before, unchanged); err != nil {
			return err
		}
	}
	if c.New == nil {
		return nil
	}
	for _, i := range unchanged {
		after[i] = before[i]
	}
	return t.editor.Insert(c.xid, after)
}

// pick returns the table's columns of a row in the log, and which of them are absent.
func (t *Table) pick(values []source.Value, l layout) (row [][]byte, absent []int) {
	if values == nil {
		return nil, nil
	}
	row = make([][]byte, len(l.columns))
	for i, column := range l.columns {
		if row[i] = values[column].Binary; values[column].Absent {
			absent = append(absent, i)
		}
		// An array of an enum is read as one of text. Its third word is the element's type.
		if t.Types[i].User != nil && t.Types[i].OID == sqltype.TextArrayOID && len(row[i]) >= 12 {
			row[i] = slices.Clone(row[i])
			binary.BigEndian.PutUint32(row[i][8:], sqltype.TextOID)
		}
	}
	return row, absent
}
