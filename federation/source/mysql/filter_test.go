package mysql

import (
	"bytes"
	"database/sql/driver"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"starcast/federation/deparse"
	"starcast/federation/source"
	"starcast/internal/codec"
	"starcast/internal/pgtest"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// commonType returns the type in which PostgreSQL compares values of two types.
func commonType(a, b sqltype.Type) (sqltype.Type, bool) {
	switch {
	case a.IsText() && b.IsText():
		return sqltype.Text, true
	case isExact(a) && isExact(b) && (!a.IsInteger() || !b.IsInteger()):
		return sqltype.Numeric, true
	}
	return sqltype.Of(a.OID), a.OID == b.OID && a.OID != bitOID || isExact(a) && isExact(b) || isDated(a) && isDated(b)
}

// partners returns the values of all specimens that can be compared with s's.
func partners(s specimen, specimens []specimen) (constants []*expr.Expr) {
	for _, other := range specimens {
		t := other.Columns[1].Type
		if _, ok := commonType(s.Columns[1].Type, t); ok {
			for _, value := range other.values {
				if value != nil && len(value) < 100 {
					constants = append(constants, expr.Const(sqltype.Of(t.OID), value))
				}
			}
		}
	}
	return constants
}

func randomFilter(r *rand.Rand, column *expr.Expr, constants []*expr.Expr, depth int) *expr.Expr {
	nested := func() *expr.Expr { return randomFilter(r, column, constants, depth+1) }
	constant, left := constants[r.IntN(len(constants))], column
	if t, _ := commonType(column.Type, constant.Type); t.OID != column.Type.OID {
		left = &expr.Expr{Op: expr.OpCast, Type: t, Args: []*expr.Expr{column}}
	}
	node := func(op expr.Op, name string, args ...*expr.Expr) *expr.Expr {
		return &expr.Expr{Op: op, Name: name, Type: sqltype.Bool, Args: args}
	}
	switch choice := r.IntN(12 - min(depth, 2)*2); {
	case choice == 0:
		return expr.IsNull(column)
	case choice <= 2:
		list := []*expr.Expr{left, constant}
		for range 4 {
			if other := constants[r.IntN(len(constants))]; other.Type.OID == constant.Type.OID {
				list = append(list, other)
			}
		}
		if choice == 1 {
			return node(expr.OpAny, "=", list...)
		}
		return node(expr.OpAll, "<>", list...)
	case choice == 3 && column.Type.IsText():
		patterns := []string{"a%", "A%", "_", "a_", "c%", "%😀", `a\%`, `\\`, "a", "%"}
		return node(expr.OpOperator, []string{"~~", "!~~"}[r.IntN(2)], left, expr.Const(sqltype.Text, []byte(patterns[r.IntN(len(patterns))])))
	case choice < 8:
		args := []*expr.Expr{left, constant}
		r.Shuffle(2, func(i, j int) { args[i], args[j] = args[j], args[i] })
		return node(expr.OpOperator, []string{"=", "=", "<>", "<", "<=", ">", ">="}[r.IntN(7)], args...)
	case choice == 8:
		return node(expr.OpNot, "", nested())
	case choice == 9:
		return node(expr.OpAnd, "", nested(), nested())
	case choice == 10:
		return node(expr.OpOr, "", nested(), nested())
	}
	return node(expr.OpNot, "", node(expr.OpIsTrue, "", nested()))
}

func testFilters(t *testing.T, snap source.Snapshot, oracle *pgtest.Database, specimens []specimen) {
	conn, r, narrowed := oracle.Connect(t).PgConn(), rand.New(rand.NewPCG(1, 2)), 0
	for _, s := range specimens {
		constants := partners(s, specimens)
		for i := 0; i < 40 && constants != nil; i++ {
			filter := randomFilter(r, expr.Ref(expr.Column{ID: 2, Type: s.Columns[1].Type}), constants, 0)
			sql := deparse.Expr(filter, func(expr.ColumnID) string { return "v" })
			want := conn.ExecParams(t.Context(), "SELECT id FROM t"+s.Name[1:]+" WHERE "+sql, nil, nil, nil, nil).Read()
			must(t, want.Err)
			got := firstColumn(t, snap, &source.Scan{Table: s.Table, Columns: []int{0}, Filter: []*expr.Expr{filter}})
			for _, row := range want.Rows {
				if !slices.Contains(got, string(row[0])) {
					t.Errorf("%s in %s: row %s was lost by %s", s.upstream, s.Name, row[0], sql)
				}
			}
			if len(got) < len(s.values) {
				narrowed++
			}
		}
	}
	if narrowed < 10*len(specimens) {
		t.Errorf("only %d filters dropped any row", narrowed)
	}
}

func testKeys(t *testing.T, snap source.Snapshot, specimens []specimen) {
	r := rand.New(rand.NewPCG(3, 4))
	for _, s := range specimens {
		typ := s.Columns[1].Type
		constants := slices.DeleteFunc(partners(s, specimens), func(e *expr.Expr) bool { return !typ.IsText() && e.Type.OID != typ.OID })
		for id, value := range s.values {
			if value == nil {
				continue
			}
			keys := vector.New(typ)
			must(t, codec.Append(keys, typ, value))
			if len(constants) > 0 && id%2 == 0 {
				if other := constants[r.IntN(len(constants))].Value; !bytes.Equal(other, value) {
					must(t, codec.Append(keys, typ, other))
				}
			}
			for _, selectivity := range []float64{0.01, 0.9} {
				scan := &source.Scan{Table: s.Table, Columns: []int{0}, Keys: []source.KeyFilter{{Column: 1, Values: keys, Selectivity: selectivity}}}
				if got := firstColumn(t, snap, scan); !slices.Contains(got, fmt.Sprint(id)) {
					t.Errorf("%s in %s: the key of row %d found only %q", s.upstream, s.Name, id, got)
				}
			}
		}
	}
}

func TestConditionsUseIndexes(t *testing.T) {
	u := newUpstream(t, `CREATE TABLE t (id int PRIMARY KEY, big bigint unsigned, name varchar(20), old varchar(20) CHARACTER SET latin1,
			day date, KEY (big), KEY (name), KEY (old), KEY (day));
		INSERT INTO t SELECT n, n, CONCAT('é', n), CONCAT('é', n), '2000-01-01' + INTERVAL n DAY FROM `+numbers(3)+"; ANALYZE TABLE t")
	table := u.table("t")
	snap := u.open(table)
	rows, _, err := collect(t.Context(), snap, whole(table))
	must(t, err)
	// rowsRead is the server's count of the rows that it has stepped over for us.
	rowsRead := func() (total int64) {
		c := <-snap.(*snapshot).turn
		defer func() { snap.(*snapshot).turn <- c }()
		must(t, c.send("SHOW SESSION STATUS LIKE 'Handler_read%next'", func(row []driver.Value) error {
			total += number(row[1])
			return nil
		}))
		return total
	}
	for at, c := range table.Columns {
		keys := vector.New(c.Type)
		must(t, codec.Append(keys, c.Type, rows[7][at]))
		must(t, codec.Append(keys, c.Type, rows[900][at]))
		equal := expr.Operator("=", sqltype.Bool, expr.Ref(expr.Column{ID: expr.ColumnID(at + 1), Type: c.Type}), expr.Const(c.Type, rows[7][at]))
		for want, scan := range map[int]*source.Scan{
			1: {Table: table, Columns: []int{0, 1, 2}, Filter: []*expr.Expr{equal}},
			2: {Table: table, Columns: []int{0, 1, 2}, Keys: []source.KeyFilter{{Column: at, Values: keys, Selectivity: 0.002}}},
		} {
			before := rowsRead()
			if got, read := firstColumn(t, snap, scan), rowsRead()-before; len(got) != want || read > 100 {
				t.Errorf("%s: got %d rows for %d read, want %d by an index", c.Name, len(got), read, want)
			}
		}
	}
}

func TestKeyForms(t *testing.T) {
	ints := func(n int, step int64) *vector.Vector {
		v := vector.New(sqltype.Int8)
		for i := range int64(n) {
			v.AppendInt(i * step)
		}
		return v
	}
	for _, c := range []struct {
		keys        *vector.Vector
		selectivity float64
		sql, note   string
	}{
		{ints(0, 1), 0, " WHERE FALSE", "no keys"},
		{ints(3, 2), 0.1, " WHERE `k` IN (0,2,4)", "3 keys as a list"},
		{ints(3, 1), 0.1, " WHERE `k` BETWEEN 0 AND 2", "3 keys as a range"},
		{ints(3, 2), 0.9, " WHERE `k` BETWEEN 0 AND 4", "3 keys as a range"},
		{ints(90, 1000), 0.1, " WHERE `k` BETWEEN 0 AND 89000", "90 keys as a range"}, // no room for the list
	} {
		w := newConditions([]*column{{Column: source.Column{Name: "k", Type: sqltype.Int8}}}, 100)
		notes := w.addKeys([]source.KeyFilter{{Values: c.keys, Selectivity: c.selectivity}}, 1e6)
		if w.sql() != c.sql || strings.Join(notes, "") != "k: "+c.note {
			t.Errorf("got %q, %q, want %q, %q", w.sql(), notes, c.sql, c.note)
		}
	}
}

// A server moves a condition on a view's grouping column below the grouping,
// where one that tells 'a' from 'A' would split a group.
func TestConditionsDoNotChangeAViewsGroups(t *testing.T) {
	u := newUpstream(t, `CREATE TABLE t (code varchar(5)); INSERT INTO t VALUES ('a'), ('A'), ('A');
		CREATE VIEW totals AS SELECT COUNT(*) AS n, code FROM t GROUP BY code`)
	totals := u.table("totals")
	snap := u.open(totals)
	for name, constant := range map[string]string{"=": "a", "<>": "A", "~~": "a%", "!~~": "A%"} {
		filter := expr.Operator(name, sqltype.Bool, expr.Ref(expr.Column{ID: 2, Type: totals.Columns[1].Type}), expr.Const(sqltype.Text, []byte(constant)))
		if got := firstColumn(t, snap, &source.Scan{Table: totals, Columns: []int{0, 1}, Filter: []*expr.Expr{filter}}); !slices.Equal(got, []string{"3"}) {
			t.Errorf("with code %s %q the group has %q rows, want 3", name, constant, got)
		}
	}
}
