package jsonb

import (
	"bytes"
	"testing"

	"starcast/internal/pgtest"
	"starcast/internal/sqlerr"
)

var documents = []string{
	`null`, ` true `, `""`, `[]`, `{}`, `[[],{},[[1]]]`, "\t[ 1 ,\n2 ]\r",
	`{"bb":1,"a":{"z":[false],"":null},"c":3,"bb":4,"é":5,"\u0061":6}`,
	`[0,-0,-0.00,-0.5,1.50,1e2,1.5E-3,-12.5e+1,0e5,123456789012345678901234567890]`, `1e999999`,
	`"\"\\\/\b\f\n\r\t\u0001\u007f\u00e9\ud83d\ude00\ufffd, : é"`, `{",":":"," ":"]"}`,
	`"\u0000"`, `"\ud83d"`, `"\ude00\ud83d"`, `"\ud83d\n"`, ``, `{`, `[1,]`, `1.`, `01`, `"\x"`, `nul`, `1 2`,
}

func TestConvertsAsPostgreSQLCasts(t *testing.T) {
	conn := pgtest.NewDatabase(t).Connect(t)
	var c Converter
	for _, document := range documents {
		var want []byte
		wantErr := conn.QueryRow(t.Context(), "SELECT jsonb_send($1::text::jsonb)", document).Scan(&want)
		got, err := c.Append([]byte("before"), []byte(document))
		if wantErr != nil {
			if err == nil || !sqlerr.Is(err, sqlerr.From(wantErr).Code) {
				t.Errorf("%s: got error %v, want %v", document, err, wantErr)
			}
		} else if string(got) != "before"+string(want) || err != nil {
			t.Errorf("%s: got %q, %v, want %q", document, got, err, want)
		}
	}
}

func FuzzConverter(f *testing.F) {
	for _, document := range documents {
		f.Add([]byte(document))
	}
	f.Fuzz(func(t *testing.T, document []byte) {
		var c Converter
		once, err := c.Append(nil, document)
		if err != nil {
			return
		}
		if twice, err := c.Append(nil, once[1:]); err != nil || !bytes.Equal(once, twice) {
			t.Errorf("%q became %q, and that became %q, %v", document, once, twice, err)
		}
	})
}
