package postgres

import (
	"bytes"
	"testing"
	"testing/iotest"

	"github.com/jackc/pgx/v5/pgproto3"
)

// However the bytes are split, a reply reads the same.
func FuzzReply(f *testing.F) {
	var valid []byte
	for _, m := range []pgproto3.BackendMessage{
		&pgproto3.RowDescription{}, &pgproto3.DataRow{Values: [][]byte{[]byte("a")}}, &pgproto3.CommandComplete{},
		&pgproto3.CopyOutResponse{}, &pgproto3.CopyData{Data: []byte("one")}, &pgproto3.NoticeResponse{}, &pgproto3.CopyData{},
		&pgproto3.CopyData{Data: []byte("two")}, &pgproto3.CopyDone{}, &pgproto3.CommandComplete{}, &pgproto3.ReadyForQuery{TxStatus: 'T'},
	} {
		valid, _ = m.Encode(valid)
		f.Add(valid)
	}
	f.Add([]byte("d\xff\xff\xff\xfe"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		steps := []step{{columns: 1, single: true, row: func([]string) {}, types: func([]uint32) {}}, {}}
		var whole, split []byte
		wholeErr := (&reply{steps: steps}).read(bytes.NewReader(stream), func(data []byte) { whole = append(whole, data...) })
		splitErr := (&reply{steps: steps}).read(iotest.OneByteReader(bytes.NewReader(stream)), func(data []byte) { split = append(split, data...) })
		if wholeErr == nil && (splitErr != nil || !bytes.Equal(whole, split)) {
			t.Errorf("got %q at once, and %q, %v byte by byte", whole, split, splitErr)
		}
		if bytes.Equal(stream, valid) && (wholeErr != nil || string(whole) != "onetwo") {
			t.Errorf("got %q, %v", whole, wholeErr)
		}
	})
}
