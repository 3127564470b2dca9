package replication

import (
	"reflect"
	"strings"
	"testing"

	"starcast/federation/source"
)

// Messages of pgoutput about relation 7, which has the columns id and note.
const (
	lsn       = "\x00\x00\x00\x00\x00\x00\x01\x00"
	pageEnd   = "\x00\x00\x00\x00\x00\x00\x20\x00"
	when      = "\x00\x00\x00\x00\x00\x00\x00\x00"
	seven     = "\x00\x00\x00\x07"
	textType  = "\x00\x00\x00\x19\xff\xff\xff\xff"
	begin     = "B" + lsn + when + seven
	described = "R" + seven + "public\x00t\x00d\x00\x02" + "\x01id\x00" + textType + "\x00note\x00" + textType
	inserted  = "I" + seven + "N\x00\x02" + "b\x00\x00\x00\x01a" + "b\x00\x00\x00\x00"
	updated   = "U" + seven + "K\x00\x02" + "b\x00\x00\x00\x01a" + "n" + "N\x00\x02" + "b\x00\x00\x00\x01b" + "u"
	deleted   = "D" + seven + "K\x00\x02" + "b\x00\x00\x00\x01b" + "n"
	truncated = "T\x00\x00\x00\x01\x00" + seven
	commit    = "C\x00" + lsn + pageEnd + when
)

var transaction = []string{begin, described, inserted, updated, deleted, truncated, commit}

func decodeAll(messages ...string) (entries []source.Entry, err error) {
	s := &Stream{pageSize: 8192, relations: map[uint32]*source.Relation{}}
	for _, message := range messages {
		entry, ok, err := s.decode([]byte("w" + strings.Repeat(when, 3) + message))
		if err != nil {
			return nil, err
		}
		if ok {
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

func TestDecode(t *testing.T) {
	relation, a, b := &source.Relation{ID: 7, Columns: []string{"id", "note"}}, source.Value{Binary: []byte("a")}, source.Value{Binary: []byte("b")}
	want := []source.Entry{
		{Kind: source.Begin, XID: 7, Reached: 256},
		{Kind: source.Change, Relation: relation, New: []source.Value{a, {Binary: []byte{}}}},
		{Kind: source.Change, Relation: relation, Old: []source.Value{a, {}}, New: []source.Value{b, {Absent: true}}},
		{Kind: source.Change, Relation: relation, Old: []source.Value{b, {}}},
		{Kind: source.Truncate, Truncated: []uint32{7}},
		{Kind: source.Commit, Reached: 8192 + longPageHeader},
	}
	if got, err := decodeAll(transaction...); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

func TestDecodeRefusesBrokenMessages(t *testing.T) {
	broken := [][]string{{begin, inserted}, {described, inserted}, {begin, described, "I" + seven + "N\x00\x01n"}}
	for _, message := range transaction {
		for end := range len(message) {
			broken = append(broken, []string{begin, described, message[:end]})
		}
	}
	for _, messages := range broken {
		if _, err := decodeAll(messages...); err == nil {
			t.Errorf("%q is accepted", messages)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, message := range transaction {
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message string) {
		entries, _ := decodeAll(begin, described, message)
		for _, e := range entries {
			if e.Kind == source.Change && (e.Old == nil && e.New == nil || max(len(e.Old), len(e.New)) != len(e.Relation.Columns)) {
				t.Errorf("a change does not fit its relation: %+v", e)
			}
		}
	})
}
