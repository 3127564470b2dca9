package session

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"starcast/federation/logical"
	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// PostgreSQL takes text in binary format to be in the client's encoding too.
var (
	textTypes = []uint32{
		pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.NameOID, pgtype.UnknownOID,
		pgtype.JSONOID, pgtype.JSONBOID, pgtype.JSONPathOID, pgtype.XMLOID,
	}
	textArrayTypes = []uint32{
		pgtype.TextArrayOID, pgtype.VarcharArrayOID, pgtype.BPCharArrayOID, pgtype.NameArrayOID,
		pgtype.JSONArrayOID, pgtype.JSONBArrayOID, pgtype.JSONPathArrayOID, pgtype.XMLArrayOID,
	}
	// searchTypes are tsvector, tsquery and their arrays, whose text recode does not find.
	searchTypes = []uint32{3614, 3615, 3643, 3645}
)

// recode converts the text in a value of the given type, in binary format.
func recode(oid uint32, value []byte, convert func(string) (string, error)) ([]byte, error) {
	switch {
	case slices.Contains(textTypes, oid):
		text, err := convert(string(value))
		return []byte(text), err
	case slices.Contains(textArrayTypes, oid):
		return recodeArray(value, convert)
	}
	return value, nil
}

func recodeArray(value []byte, convert func(string) (string, error)) ([]byte, error) {
	malformed := sqlerr.New(sqlerr.InvalidBinaryRepresentation, "incorrect binary data format in an array")
	if len(value) < 12 {
		return nil, malformed
	}
	header := 12 + 8*int(binary.BigEndian.Uint32(value))
	if len(value) < header {
		return nil, malformed
	}
	out := slices.Clone(value[:header])
	for rest := value[header:]; len(rest) > 0; {
		if len(rest) < 4 {
			return nil, malformed
		}
		size := int(int32(binary.BigEndian.Uint32(rest)))
		if size <= 0 {
			out, rest = append(out, rest[:4]...), rest[4:]
			continue
		}
		if len(rest) < 4+size {
			return nil, malformed
		}
		text, err := convert(string(rest[4 : 4+size]))
		if err != nil {
			return nil, err
		}
		out, rest = append(binary.BigEndian.AppendUint32(out, uint32(len(text))), text...), rest[4+size:]
	}
	return out, nil
}

// recodeResult returns a SELECT that the companion can run under the client's
// encoding. It reads handed-over text as being in that encoding, so sql is run
// now, in UTF-8, and its rows are converted and handed over again.
func (s *session) recodeResult(ctx context.Context, sql string, query *logical.Query) (string, error) {
	types, columns := make([]sqltype.Type, len(query.Output)), make([]string, len(query.Output))
	for i, column := range query.Output {
		t := column.Type
		if slices.Contains(searchTypes, t.OID) || t.User != nil && t.User.Local {
			return "", sqlerr.New(sqlerr.FeatureNotSupported, "column %q cannot be sent in client encoding %q", query.Names[i], s.charset.name).
				WithHint("Cast it to text, or set client_encoding to UTF8.")
		}
		types[i], columns[i] = t, fmt.Sprintf("c%d AS %s", i+1, codec.QuoteName(query.Names[i]))
	}
	item, err := s.conn.HandOver(ctx, types, func(emit func(*vector.Batch) error) error {
		return s.conn.Query(ctx, sql, types, func(b *vector.Batch) (err error) {
			converted := &vector.Batch{Rows: b.Rows, Columns: make([]*vector.Vector, len(types))}
			for i, v := range b.Columns {
				if converted.Columns[i], err = s.charset.encodeColumn(v, types[i]); err != nil {
					return err
				}
			}
			return emit(converted)
		})
	})
	return "SELECT " + strings.Join(columns, ", ") + " FROM " + item + " AS recoded", err
}

// encodeColumn converts a flat vector's text to the client's encoding.
func (c charset) encodeColumn(v *vector.Vector, t sqltype.Type) (*vector.Vector, error) {
	if v.Kind != vector.Bytes {
		return v, nil
	}
	out := &vector.Vector{Kind: vector.Bytes, Nulls: v.Nulls, Offsets: []int32{0}}
	for row := range v.Len() {
		if !v.IsNull(row) {
			value, err := recode(t.OID, v.At(row), c.encode)
			if err != nil {
				return nil, err
			}
			out.Data = append(out.Data, value...)
		}
		out.Offsets = append(out.Offsets, int32(len(out.Data)))
	}
	return out, nil
}
