package session

import (
	"bytes"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
)

// FuzzRecodeArray checks that an array which can be decoded encodes back to itself.
func FuzzRecodeArray(f *testing.F) {
	latin := charset{"LATIN1", charsets["LATIN1"]}
	array := func(word string) []byte {
		value, err := pgtype.NewMap().Encode(pgtype.TextArrayOID, pgtype.BinaryFormatCode, []*string{&word, nil, new("")}, nil)
		must(f, err)
		return value
	}
	if got, err := recodeArray(array("\xe9"), latin.decode); err != nil || !bytes.Equal(got, array("é")) {
		f.Fatalf("got %q, %v", got, err)
	}
	f.Add(array("\xe9"))
	f.Add(array("cut short")[:26])
	f.Fuzz(func(t *testing.T, value []byte) {
		if decoded, err := recodeArray(value, latin.decode); err == nil {
			if again, err := recodeArray(decoded, latin.encode); err != nil || !bytes.Equal(again, value) {
				t.Errorf("%q came back as %q, %v", value, again, err)
			}
		}
	})
}
