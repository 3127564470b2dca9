package replication

import (
	"errors"
	"slices"

	"github.com/jackc/pglogrepl"

	"starcast/federation/source"
)

var errProtocol = errors.New("the server broke the replication protocol")

// decode returns the entry that a message stands for, if it stands for one.
func (s *Stream) decode(data []byte) (entry source.Entry, ok bool, err error) {
	switch {
	case len(data) == 0:
	case data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		if err != nil {
			return entry, false, err
		}
		if !s.inTransaction {
			entry.Reached = s.reach(keepalive.ServerWALEnd)
		}
		if keepalive.ReplyRequested {
			err = s.report(false)
		}
		return entry, !s.inTransaction, err
	case data[0] == pglogrepl.XLogDataByteID:
		record, err := pglogrepl.ParseXLogData(data[1:])
		if err != nil {
			return entry, false, err
		}
		message, err := parse(record.WALData)
		if err != nil {
			return entry, false, err
		}
		return s.translate(message)
	}
	return entry, false, errProtocol
}

// parse guards against pglogrepl, which indexes past the end of a short message.
func parse(data []byte) (message pglogrepl.Message, err error) {
	defer func() {
		if recover() != nil {
			err = errProtocol
		}
	}()
	return pglogrepl.Parse(slices.Clip(data))
}

func (s *Stream) translate(message pglogrepl.Message) (entry source.Entry, ok bool, err error) {
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		s.inTransaction = true
		return source.Entry{Kind: source.Begin, XID: m.Xid, Reached: uint64(m.FinalLSN)}, true, nil
	case *pglogrepl.CommitMessage:
		s.inTransaction = false
		return source.Entry{Kind: source.Commit, Reached: s.reach(m.TransactionEndLSN)}, true, nil
	case *pglogrepl.RelationMessage:
		relation := &source.Relation{ID: m.RelationID}
		for _, column := range m.Columns {
			relation.Columns = append(relation.Columns, column.Name)
		}
		s.relations[m.RelationID], s.described = relation, m.RelationID
	case *pglogrepl.InsertMessage:
		return s.change(m.RelationID, nil, m.Tuple)
	case *pglogrepl.UpdateMessage:
		if m.OldTuple == nil { // the key has not changed
			return s.change(m.RelationID, m.NewTuple, m.NewTuple)
		}
		return s.change(m.RelationID, m.OldTuple, m.NewTuple)
	case *pglogrepl.DeleteMessage:
		return s.change(m.RelationID, m.OldTuple, nil)
	case *pglogrepl.TruncateMessage:
		s.described = 0
		return source.Entry{Kind: source.Truncate, Truncated: m.RelationIDs}, true, nil
	}
	return entry, false, nil
}

func (s *Stream) change(id uint32, before, after *pglogrepl.TupleData) (source.Entry, bool, error) {
	entry := source.Entry{Kind: source.Change, Relation: s.relations[id], Old: values(before), New: values(after)}
	if entry.Relation == nil || !s.inTransaction ||
		before != nil && len(entry.Old) != len(entry.Relation.Columns) || after != nil && len(entry.New) != len(entry.Relation.Columns) {
		return entry, false, errProtocol
	}
	// Where rows are published as the root's, the partition is described just after it.
	if s.described != id {
		entry.Partition = s.described
	}
	s.described = 0
	return entry, true, nil
}

func values(tuple *pglogrepl.TupleData) []source.Value {
	if tuple == nil {
		return nil
	}
	row := make([]source.Value, len(tuple.Columns))
	for i, column := range tuple.Columns {
		// Only the types that have no binary format come as text, and those are not followed.
		binary := column.DataType == pglogrepl.TupleDataTypeBinary
		if row[i].Absent = !binary && column.DataType != pglogrepl.TupleDataTypeNull; binary {
			row[i].Binary = column.Data
		}
	}
	return row
}
