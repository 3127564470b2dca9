package companion

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

func isRecord(t sqltype.Type) bool { return t.OID == sqltype.RecordOID }

// carryRecords is carry for rows that include anonymous records, which
// PostgreSQL cannot read. It hands over their fields and has them put together again.
func (c *Conn) carryRecords(ctx context.Context, types []sqltype.Type, rows *vector.Batch) (string, error) {
	var f flattener
	values := make([]string, len(types))
	for i, t := range types {
		var err error
		if values[i], err = f.add(t, rows.Columns[i]); err != nil {
			return "", err
		}
	}
	from, err := c.HandOver(ctx, f.types, func(emit func(*vector.Batch) error) error {
		return emit(&vector.Batch{Rows: rows.Rows, Columns: f.columns})
	})
	selected := list(values, func(i int, value string) string { return fmt.Sprintf("%s AS c%d", value, i+1) })
	return "(SELECT " + selected + " FROM " + from + " AS f)", err
}

// flattener collects columns, none of which is a record.
type flattener struct {
	types   []sqltype.Type
	columns []*vector.Vector
}

// add returns the SQL that rebuilds v from the collected columns.
func (f *flattener) add(t sqltype.Type, v *vector.Vector) (string, error) {
	if !isRecord(t) {
		f.types, f.columns = append(f.types, t), append(f.columns, v)
		return fmt.Sprintf("f.c%d", len(f.types)), nil
	}
	fields, err := splitRecords(t, v)
	if err != nil {
		return "", err
	}
	values := make([]string, len(fields.types))
	for i, field := range fields.types {
		if values[i], err = f.add(field, fields.columns[i]); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("CASE WHEN %s THEN ROW(%s) END", values[0], list(values[1:], func(_ int, v string) string { return v })), nil
}

// splitRecords returns a column that is true where the record is not NULL, and
// then a column for each field.
func splitRecords(t sqltype.Type, v *vector.Vector) (flattener, error) {
	fields := flattener{types: []sqltype.Type{sqltype.Bool}, columns: []*vector.Vector{vector.New(sqltype.Bool)}}
	var record []byte
	for row := range v.Len() {
		if v.IsNull(row) {
			for _, column := range fields.columns {
				column.AppendNull()
			}
			continue
		}
		fields.columns[0].AppendInt(1)
		record = codec.Binary(record[:0], v, t, row)
		scanner := pgtype.NewCompositeBinaryScanner(nil, record)
		for i := 1; scanner.Next(); i++ {
			if i == len(fields.types) {
				fields.types = append(fields.types, sqltype.Of(scanner.OID()))
				fields.columns = append(fields.columns, vector.New(fields.types[i]))
				for range row {
					fields.columns[i].AppendNull()
				}
			}
			if scanner.OID() != fields.types[i].OID {
				break
			} else if scanner.Bytes() == nil {
				fields.columns[i].AppendNull()
			} else if err := codec.Append(fields.columns[i], fields.types[i], scanner.Bytes()); err != nil {
				return fields, err
			}
		}
		if scanner.Err() != nil || slices.ContainsFunc(fields.columns, func(c *vector.Vector) bool { return c.Len() != row+1 }) {
			return fields, sqlerr.New(sqlerr.DatatypeMismatch, "records in one column do not have the same fields")
		}
	}
	return fields, nil
}
