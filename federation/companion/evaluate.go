package companion

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"starcast/federation/deparse"
	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// maxArrayBytes is the size above which rows reach a worker through a file, so
// that neither side holds a second copy of them.
const maxArrayBytes = 16 << 20

// Evaluate returns e for each row of args, whose columns are e.Columns().
func (c *Companion) Evaluate(ctx context.Context, settings sqltype.Settings, e *expr.Expr, args *vector.Batch) (*vector.Vector, error) {
	columns := e.Columns()
	types := make([]sqltype.Type, len(columns))
	for i, column := range columns {
		types[i] = column.Type
	}
	value := deparse.Expr(e, func(id expr.ColumnID) string {
		return fmt.Sprintf("a.c%d", 1+slices.IndexFunc(columns, func(c expr.Column) bool { return c.ID == id }))
	})
	if e.Type.User != nil {
		value = "(" + value + ")::" + deparse.TypeName(sqltype.Of(e.Type.OID))
	}
	result, err := c.compute(ctx, settings, types, args,
		func(from string) string { return "SELECT " + value + " FROM " + from + " AS a" }, []sqltype.Type{e.Type})
	if err != nil {
		return nil, err
	}
	if result.Rows != args.Rows {
		return nil, sqlerr.New(sqlerr.InternalError, "an expression gave %d values for %d rows", result.Rows, args.Rows)
	}
	return result.Columns[0], nil
}

// compute runs a query over rows on a worker. Zero settings mean that any will do.
func (c *Companion) compute(ctx context.Context, settings sqltype.Settings, types []sqltype.Type, rows *vector.Batch,
	query func(from string) string, output []sqltype.Type) (*vector.Batch, error) {
	result := vector.NewBatch(output)
	if rows.Rows == 0 {
		return result, nil
	}
	err := c.withWorker(ctx, func(worker *Conn) error {
		defer worker.Release()
		if err := worker.apply(ctx, settings); err != nil {
			return err
		}
		from, args, err := worker.carry(ctx, types, rows)
		if err != nil {
			return err
		}
		result = vector.NewBatch(output)
		return worker.query(ctx, query(from), args, output, func(b *vector.Batch) error {
			result.Append(b)
			return nil
		})
	})
	if err != nil {
		e := *sqlerr.From(err)
		e.Position = 0 // it points into our text, not the client's
		if e.Severity == "FATAL" {
			e.Severity = "ERROR" // the worker's session ended, not the client's
		}
		return nil, &e
	}
	return result, nil
}

// exitWait is how long after a connection's end the server's own may be noticed.
const exitWait = time.Second

// withWorker lends use a worker's connection. If the server dies meanwhile it does
// so once more on the next, for the statement may be another peer's, whose
// client has lost nothing.
func (c *Companion) withWorker(ctx context.Context, use func(*Conn) error) error {
	for again := true; ; again = false {
		in, err := c.live(ctx)
		if err != nil {
			return err
		}
		lost := true
		err = in.workers.with(ctx, func(worker *Conn) error {
			defer func() { lost = worker.IsClosed() }()
			return use(worker)
		})
		if err == nil || !lost || !again {
			return err
		}
		select {
		case <-in.exited:
		case <-ctx.Done():
			return err
		case <-time.After(exitWait):
			return err
		}
	}
}

func (c *Conn) apply(ctx context.Context, s sqltype.Settings) error {
	if s == c.settings || s == (sqltype.Settings{}) {
		return nil
	}
	const set = `SELECT set_config('TimeZone', $1, false), set_config('DateStyle', $2, false), set_config('IntervalStyle', $3, false),
		set_config('extra_float_digits', $4, false), set_config('bytea_output', $5, false),
		set_config('lc_monetary', $6, false), set_config('lc_numeric', $7, false), set_config('lc_time', $8, false)`
	var values [][]byte
	for _, value := range []string{s.TimeZone, s.DateStyle, s.IntervalStyle, s.ExtraFloatDigits, s.ByteaOutput, s.LCMonetary, s.LCNumeric, s.LCTime} {
		if value == "" {
			values = append(values, nil) // NULL resets
		} else {
			values = append(values, []byte(value))
		}
	}
	if _, err := c.ExecParams(ctx, set, values, nil, nil, nil).Close(); err != nil {
		return err
	}
	c.settings = s
	return nil
}

// carry returns a FROM item that yields rows in order as c1, c2, ..., and the
// parameters that it needs.
func (c *Conn) carry(ctx context.Context, types []sqltype.Type, rows *vector.Batch) (from string, args arguments, err error) {
	switch {
	case len(types) == 0:
		return fmt.Sprintf("generate_series(1, %d)", rows.Rows), args, nil
	case slices.ContainsFunc(types, isRecord):
		from, err = c.carryRecords(ctx, types, rows)
		return from, args, err
	case rows.Size() > maxArrayBytes || slices.ContainsFunc(types, func(t sqltype.Type) bool { return c.in.arrayOf[t.OID] == 0 }):
		from, err = c.HandOver(ctx, types, func(emit func(*vector.Batch) error) error { return emit(rows) })
		return from, args, err
	}
	for i, t := range types {
		args.values = append(args.values, binaryArray(t, rows.Columns[i]))
		args.oids = append(args.oids, c.in.arrayOf[t.OID])
	}
	// In a select list, unnest streams its values instead of storing them first.
	unnest := list(types, func(i int, _ sqltype.Type) string { return fmt.Sprintf("unnest($%d) AS c%[1]d", i+1) })
	return "(SELECT " + restore(types) + " FROM (SELECT " + unnest + ") AS u)", args, nil
}

// binaryArray encodes v as array_recv reads an array of one dimension.
func binaryArray(t sqltype.Type, v *vector.Vector) []byte {
	const dimensions, hasNulls, lowerBound, null = 1, 1, 1, ^uint32(0)
	rows := v.Len()
	array := make([]byte, 0, 20+int(v.Size())+4*rows)
	for _, word := range []uint32{dimensions, hasNulls, t.OID, uint32(rows), lowerBound} {
		array = binary.BigEndian.AppendUint32(array, word)
	}
	for row := range rows {
		array = binary.BigEndian.AppendUint32(array, null)
		if start := len(array); !v.IsNull(row) {
			array = codec.Binary(array, v, t, row)
			binary.BigEndian.PutUint32(array[start-4:], uint32(len(array)-start))
		}
	}
	return array
}
