package eval

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/codec"
	"starcast/internal/memory"
	"starcast/internal/pgtest"
	"starcast/internal/pgtest/awkward"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// oracle is a PostgreSQL that gives the expected values, and is the companion.
type oracle struct {
	t      *testing.T
	conn   *pgconn.PgConn
	env    *Env
	random *rand.Rand
	// names has the SQL name of each column's type; ID 1 comes first.
	names    []string
	pools    map[string][][]byte
	prepared map[string]*pgconn.StatementDescription
	known    map[string]outcome
	asked    int // rows sent to Evaluate
}

// outcome is a value in binary format, nil for NULL, or an error.
type outcome struct {
	value []byte
	err   error
}

func newOracle(t *testing.T, zone string) *oracle {
	db := pgtest.NewDatabase(t)
	db.Exec(t, awkward.Setup)
	o := &oracle{
		t: t, conn: db.Connect(t).PgConn(), random: rand.New(rand.NewPCG(1, 2)),
		pools: map[string][][]byte{}, prepared: map[string]*pgconn.StatementDescription{}, known: map[string]outcome{},
	}
	o.env = &Env{Settings: sqltype.DefaultSettings, Companion: o, Memory: memory.NewBudget(1 << 30).Open()}
	o.env.Settings.TimeZone = zone
	// A generic plan treats parameters as columns, not as constants to fold.
	if err := o.conn.Exec(t.Context(), "SET plan_cache_mode = force_generic_plan; SET TimeZone = '"+zone+"'").Close(); err != nil {
		t.Fatal(err)
	}
	return o
}

func (o *oracle) pool(name string) [][]byte {
	if o.pools[name] == nil {
		o.pools[name] = awkward.Values(o.t, o.conn, name)
	}
	return o.pools[name]
}

// column makes a new column of the named type.
func (o *oracle) column(name string) *expr.Expr {
	o.names = append(o.names, name)
	return expr.Ref(expr.Column{ID: expr.ColumnID(len(o.names)), Type: awkward.Type(name)})
}

// arg makes a column of the named type, or for 'x' a text constant.
func (o *oracle) arg(name string) *expr.Expr {
	if name[0] == '\'' {
		return expr.Const(sqltype.Text, []byte(strings.Trim(name, "'")))
	}
	return o.column(name)
}

// node makes an expression, of the type that PostgreSQL gives it.
func (o *oracle) node(op expr.Op, name string, args ...*expr.Expr) *expr.Expr {
	e := &expr.Expr{Op: op, Name: name, Args: args}
	if e.Type = sqltype.Of(o.prepare(e).Fields[0].DataTypeOID); e.Type.OID > 16383 {
		e.Type = awkward.Type("tier")
	}
	return e
}

var typeNames = map[uint32]string{
	16: "bool", 17: "bytea", 20: "int8", 21: "int2", 23: "int4", 25: "text", 26: "oid", 114: "json", 700: "float4",
	701: "float8", 1007: "int4[]", 1009: "text[]", 1042: "bpchar", 1043: "varchar", 1082: "date", 1083: "time",
	1114: "timestamp", 1184: "timestamptz", 1186: "interval", 1700: "numeric", 2950: "uuid", 3802: "jsonb",
}

func typeSQL(t sqltype.Type) string {
	name := typeNames[t.OID]
	if precision, scale, ok := t.PrecisionScale(); ok {
		return fmt.Sprintf("numeric(%d,%d)", precision, scale)
	} else if t.User != nil {
		return t.User.Name
	} else if t.Mod >= 0 {
		name += fmt.Sprintf("(%d)", t.Mod-4)
	}
	if t.Collation != "" {
		name += " COLLATE " + t.Collation
	}
	return name
}

func toSQL(e *expr.Expr, columns []expr.Column) string {
	var args []string
	for _, arg := range e.Args {
		args = append(args, "("+toSQL(arg, columns)+")")
	}
	switch e.Op {
	case expr.OpColumn:
		at := slices.IndexFunc(columns, func(c expr.Column) bool { return c.ID == e.Column })
		return fmt.Sprintf("$%d::%s", at+1, typeSQL(e.Type))
	case expr.OpConst:
		if e.Null {
			return "NULL::" + typeSQL(e.Type)
		}
		text, _ := codec.Text(e.Type, e.Value)
		return codec.QuoteLiteral(text) + "::" + typeSQL(e.Type)
	case expr.OpCast:
		return args[0] + "::" + typeSQL(e.Type)
	case expr.OpFunction:
		return codec.QuoteName(e.Name) + "(" + strings.Join(args, ",") + ")"
	case expr.OpOperator, expr.OpAnd, expr.OpOr, expr.OpNot, expr.OpDistinct:
		if len(args) == 1 {
			return e.Name + args[0]
		}
		return strings.Join(args, " "+e.Name+" ")
	case expr.OpIsNull, expr.OpIsTrue:
		return args[0] + e.Name
	case expr.OpAny, expr.OpAll:
		word := map[expr.Op]string{expr.OpAny: "ANY", expr.OpAll: "ALL"}[e.Op]
		return fmt.Sprintf("%s %s %s (ARRAY[%s])", args[0], e.Name, word, strings.Join(args[1:], ","))
	case expr.OpCase:
		sql := "CASE"
		for ; len(args) > 1; args = args[2:] {
			sql += " WHEN " + args[0] + " THEN " + args[1]
		}
		return sql + " ELSE " + args[0] + " END"
	}
	return e.Name + "(" + strings.Join(args, ",") + ")"
}

func (o *oracle) prepare(e *expr.Expr) *pgconn.StatementDescription {
	sql := "SELECT " + toSQL(e, e.Columns())
	if o.prepared[sql] == nil {
		statement, err := o.conn.Prepare(o.t.Context(), fmt.Sprint("s", len(o.prepared)), sql, nil)
		if err != nil {
			o.t.Fatalf("%s: %v", sql, err)
		}
		o.prepared[sql] = statement
	}
	return o.prepared[sql]
}

func (o *oracle) run(statement *pgconn.StatementDescription, row [][]byte) outcome {
	key := fmt.Sprintf("%s %#v", statement.Name, row)
	out, ok := o.known[key]
	if !ok {
		result := o.conn.ExecPrepared(o.t.Context(), statement.Name, row, []int16{1}, []int16{1}).Read()
		if out.err = result.Err; out.err == nil {
			out.value = result.Rows[0][0]
		}
		o.known[key] = out
	}
	return out
}

func valueAt(v *vector.Vector, t sqltype.Type, row int) []byte {
	if v.IsNull(row) {
		return nil
	}
	return codec.Binary([]byte{}, v, t, row)
}

func (o *oracle) Evaluate(_ context.Context, _ sqltype.Settings, e *expr.Expr, args *vector.Batch) (*vector.Vector, error) {
	o.asked += args.Rows
	statement, values := o.prepare(e), make([][]byte, args.Rows)
	for i := range values {
		var row [][]byte
		for c, column := range e.Columns() {
			row = append(row, valueAt(args.Columns[c], column.Type, i))
		}
		out := o.run(statement, row)
		if values[i] = out.value; out.err != nil {
			return nil, out.err
		}
	}
	return o.vector(e.Type, values), nil
}

func (o *oracle) Rank(context.Context, sqltype.Type, *vector.Vector) ([]uint32, error) {
	return nil, sqlerr.New(sqlerr.InternalError, "expressions do not rank")
}

// vector returns a flat vector with troublesome values in the slots of NULLs.
func (o *oracle) vector(t sqltype.Type, values [][]byte) *vector.Vector {
	v := vector.New(t)
	for _, value := range values {
		if value == nil {
			v.AppendNull()
		} else if err := codec.Append(v, t, value); err != nil {
			o.t.Fatal(err)
		}
	}
	for i, null := range v.Nulls {
		if null && v.Kind == vector.Ints {
			v.Ints[i] = []int64{0, -1, math.MinInt64, math.MaxInt64}[i%4]
		}
	}
	return v
}

// batch returns flat columns, or Dicts over all the type's values.
func (o *oracle) batch(columns []expr.Column, rows [][][]byte, dict bool) *vector.Batch {
	b := &vector.Batch{Rows: len(rows)}
	for c, column := range columns {
		var values [][]byte
		for _, row := range rows {
			values = append(values, row[c])
		}
		v := o.vector(column.Type, values)
		if pool := o.pool(o.names[column.ID-1]); dict {
			v = &vector.Vector{Kind: vector.Dict, Values: o.vector(column.Type, pool)}
			for i, value := range values {
				code := slices.IndexFunc(pool, func(p []byte) bool { return sameBytes(p, value) })
				if v.Nulls = append(v.Nulls, value == nil && i%2 == 0); v.Nulls[i] {
					code = 0
				}
				v.Codes = append(v.Codes, uint32(code))
			}
		}
		b.Columns = append(b.Columns, v)
	}
	return b
}

func sameBytes(a, b []byte) bool { return bytes.Equal(a, b) && a == nil == (b == nil) }

// sameValue also accepts any NaN for another, since processors differ there.
func sameValue(t sqltype.Type, a, b []byte) bool {
	return sameBytes(a, b) || t.IsFloat() && show(t, a) == "NaN" && show(t, b) == "NaN"
}

func show(t sqltype.Type, value []byte) string {
	if value == nil {
		return "NULL"
	}
	text, _ := codec.Text(t, value)
	return text
}

// rows returns the combinations of the columns' values, or a sample of them.
func (o *oracle) rows(columns []expr.Column, limit int) (rows [][][]byte) {
	total := 1
	for _, column := range columns {
		total = min(total*len(o.pool(o.names[column.ID-1])), limit+1)
	}
	for i := range min(total, limit) {
		var row [][]byte
		for _, column := range columns {
			pool := o.pool(o.names[column.ID-1])
			if total > limit {
				i = o.random.Int()
			}
			row, i = append(row, pool[i%len(pool)]), i/len(pool)
		}
		rows = append(rows, row)
	}
	return rows
}

// check compares e with PostgreSQL: a row at a time, in small batches that can
// stay on the fast paths, and in one batch of each form.
func (o *oracle) check(e *expr.Expr, limit int) {
	o.t.Helper()
	p, err := Compile(o.env, e)
	if err != nil {
		o.t.Fatal(err)
	}
	statement := o.prepare(e)
	var good [][][]byte
	for _, row := range o.rows(p.Columns(), limit) {
		want := o.run(statement, row)
		if want.err == nil {
			good = append(good, row)
			continue
		}
		if !CanFail(e) {
			o.t.Errorf("%s: CanFail is false, but PostgreSQL says %v", statement.SQL, want.err)
		}
		_, err := p.Eval(o.t.Context(), o.batch(p.Columns(), [][][]byte{row}, false))
		if err == nil || describe(err) != describe(want.err) {
			o.t.Errorf("%s of %s: got error %v, want %v", statement.SQL, showRow(p, row), err, want.err)
			return
		}
	}
	for _, size := range []int{1, 3, limit} {
		for rows := range slices.Chunk(good, size) {
			if !o.agrees(e, p, rows, false) {
				return
			}
		}
	}
	// A dictionary is worked out once enough rows have used it.
	o.agrees(e, p, slices.Repeat(good, 1+700/(len(good)+1)), true)
}

func describe(err error) string {
	e := sqlerr.From(err)
	return e.Code + e.Message + e.Detail
}

func showRow(p *Program, row [][]byte) string {
	var texts []string
	for i, value := range row {
		texts = append(texts, show(p.columns[i].Type, value))
	}
	return fmt.Sprintf("%q", texts)
}

func (o *oracle) agrees(e *expr.Expr, p *Program, rows [][][]byte, dict bool) bool {
	o.t.Helper()
	statement, b := o.prepare(e), o.batch(p.Columns(), rows, dict)
	v, err := p.Eval(o.t.Context(), b)
	if err != nil || v.Len() != len(rows) {
		o.t.Errorf("%s of %d rows from %s: %v", statement.SQL, len(rows), showRow(p, rows[0]), err)
		return false
	}
	var trueRows []uint32
	for i, row := range rows {
		got, want := valueAt(v, e.Type, i), o.run(statement, row).value
		if !sameValue(e.Type, got, want) {
			o.t.Errorf("%s of %s among %d rows: got %q, want %q",
				statement.SQL, showRow(p, row), len(rows), show(e.Type, got), show(e.Type, want))
			return false
		}
		if bytes.Equal(want, []byte{1}) {
			trueRows = append(trueRows, uint32(i))
		}
	}
	if e.Type.OID == sqltype.BoolOID {
		if got, err := p.Select(o.t.Context(), b, nil); err != nil || !slices.Equal(got, trueRows) {
			o.t.Errorf("%s selects %v (%v), want %v", statement.SQL, got, err, trueRows)
			return false
		}
	}
	return true
}
