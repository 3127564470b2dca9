package eval

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"starcast/internal/memory"
	"starcast/internal/numeric"
	"starcast/internal/pgtest/awkward"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

func evaluate(t testing.TB, env *Env, e *expr.Expr, b *vector.Batch) (*Program, *vector.Vector) {
	t.Helper()
	p, err := Compile(env, e)
	if err != nil {
		t.Fatal(err)
	}
	v, err := p.Eval(t.Context(), b)
	if err != nil {
		t.Fatal(err)
	}
	return p, v
}

func TestCompanionSeesEachInputOnce(t *testing.T) {
	o := newOracle(t, "UTC")
	sign := o.node(expr.OpOperator, "<", o.column("int4"), expr.Int4(0))
	inner := o.node(expr.OpFunction, "reverse", expr.Cast(sign, sqltype.Text))
	e := o.node(expr.OpFunction, "initcap", inner)
	if parts := Foreign(e); len(parts) != 1 || parts[0] != e {
		t.Errorf("got %d foreign parts, want the two calls as one", len(parts))
	}
	b := o.batch(e.Columns(), o.rows(e.Columns(), 100), false)
	for range 2 {
		evaluate(t, o.env, e, b)
	}
	if o.asked != 3 {
		t.Errorf("two workers asked for %d values, want true, false and NULL", o.asked)
	}
}

func TestOnlyOddRowsGoToTheCompanion(t *testing.T) {
	o := newOracle(t, "UTC")
	o.env.ByteOrder = true
	e := o.node(expr.OpFunction, "upper", o.column("text"))
	_, v := evaluate(t, o.env, e, o.batch(e.Columns(), [][][]byte{{[]byte("a")}, {[]byte("ß")}, {[]byte("b")}}, false))
	if string(v.Data) != "ASSB" || o.asked != 1 {
		t.Errorf("got %q after asking for %d values", v.Data, o.asked)
	}
}

func TestDictGivesStableDistinctValues(t *testing.T) {
	o := newOracle(t, "UTC")
	e := o.node(expr.OpOperator, "%", o.column("int4"), expr.Int4(2))
	b := o.batch(e.Columns(), slices.Repeat(o.rows(e.Columns(), 100), 40), true)
	p, v := evaluate(t, o.env, e, b)
	first := v.Values
	v, err := p.Eval(t.Context(), b.Slice(0, 2))
	if err != nil || v.Kind != vector.Dict || v.Values != first || first.Len() != 4 {
		t.Errorf("got %+v (%v), want the same Dict of -1, 0, 1 and NULL", v, err)
	}
}

func TestFunctionsOfDatesAreComputedOncePerDay(t *testing.T) {
	o := newOracle(t, "America/New_York")
	e := o.node(expr.OpFunction, "date_trunc", o.arg("'month'"), expr.Cast(o.column("date"), sqltype.Timestamptz))
	p, err := Compile(o.env, e)
	if err != nil {
		t.Fatal(err)
	}
	// The days outgrow the first window, and then any window.
	for _, first := range []int32{-30, 7000, 1_000_000} {
		rows := [][][]byte{{nil}}
		for i := range int32(20_000) {
			rows = append(rows, [][]byte{expr.Int4(first + i%70).Value})
		}
		o.agrees(e, p, rows, false)
		if v, err := p.Eval(t.Context(), o.batch(p.Columns(), rows, false)); err != nil || v.Kind == vector.Dict != (first < 1e6) {
			t.Errorf("from day %d: form %d, %v", first, v.Kind, err)
		}
	}
}

func TestFold(t *testing.T) {
	o := newOracle(t, "UTC")
	x := o.column("int4")
	positive := o.node(expr.OpOperator, ">", x, expr.Int4(0))
	never := o.node(expr.OpOperator, ">", expr.Int4(0), expr.Int4(1))
	broken := o.node(expr.OpOperator, "/", expr.Int4(1), expr.Int4(0))
	volatile := &expr.Expr{Op: expr.OpFunction, Name: "random", Type: sqltype.Float8, Reach: expr.Volatile}
	for i, c := range [][2]*expr.Expr{
		{o.node(expr.OpOperator, "+", x, o.node(expr.OpFunction, "gcd", expr.Int4(4), expr.Int4(6))), o.node(expr.OpOperator, "+", x, expr.Int4(2))},
		{expr.And(positive, never, expr.IsNull(broken)), expr.Bool(false)},
		{expr.Or(never, positive), positive},
		{o.node(expr.OpCase, "", never, broken, positive, x, expr.Not(never), x, broken), o.node(expr.OpCase, "", positive, x, x)},
		{o.node(expr.OpCoalesce, "COALESCE", expr.Null(x.Type), x, expr.Int4(1), broken), o.node(expr.OpCoalesce, "COALESCE", x, expr.Int4(1))},
		{volatile, volatile},
	} {
		if got, err := Fold(t.Context(), o.env, c[0]); err != nil || !got.Equal(c[1]) {
			t.Errorf("case %d: got %s (%v)", i, toSQL(got, got.Columns()), err)
		}
	}
	if _, err := Fold(t.Context(), o.env, o.node(expr.OpCase, "", positive, broken, x)); !sqlerr.Is(err, sqlerr.DivisionByZero) {
		t.Errorf("got %v, want the error that PostgreSQL raises while planning", err)
	}
}

func TestKeysAreEqualWhenValuesAre(t *testing.T) {
	o := newOracle(t, "UTC")
	for _, name := range strings.Fields("int8 float8 numeric numeric(6,2) numeric(2,4) numeric(3,-2) bpchar tier interval") {
		typ, pool := awkward.Type(name), o.pool(name)
		equal := o.prepare(o.node(expr.OpOperator, "=", o.column(name), o.column(name)))
		// One side has every value in one vector, the other each in its own form.
		all, key := NewSharedKey(typ, typ).Canonical(o.vector(typ, pool)), NewSharedKey(typ, typ)
		for i, a := range pool[:len(pool)-1] {
			one := key.Canonical(o.vector(typ, pool[i:i+1]))
			if one.Kind != key.Kind() || all.Kind != key.Kind() || !all.IsNull(len(pool)-1) {
				t.Fatalf("%s: forms %d and %d, want %d with a NULL", name, one.Kind, all.Kind, key.Kind())
			}
			for j, b := range pool[:len(pool)-1] {
				got := sameBytes(valueAt(one, sqltype.Int8, 0), valueAt(all, sqltype.Int8, j))
				if want := o.run(equal, [][]byte{a, b}).value[0] == 1; got != want {
					t.Errorf("%s: %s = %s is %v", name, show(typ, a), show(typ, b), got)
				}
			}
		}
	}
}

func TestVariance(t *testing.T) {
	o := newOracle(t, "UTC")
	pool := o.pool("numeric")
	for i := range 400 {
		values := make([][]byte, i/4%5)
		for j := range values {
			values[j] = pool[o.random.IntN(len(pool))]
		}
		name := []string{expr.VarPop, expr.VarSamp, expr.StddevPop, expr.StddevSamp}[i%4]
		var texts []string
		for _, value := range values {
			texts = append(texts, show(sqltype.Numeric, value))
		}
		sql := "SELECT count(x), sum(x), sum(x * x), " + name + "(x) FROM unnest('{" + strings.Join(texts, ",") + "}'::numeric[]) x"
		result := o.conn.ExecParams(t.Context(), sql, nil, nil, nil, []int16{1}).Read()
		if result.Err != nil {
			t.Fatal(result.Err)
		}
		e := &expr.Expr{Op: expr.OpIntrinsic, Name: name, Type: sqltype.Numeric}
		e.Args = []*expr.Expr{o.column("int8"), o.column("numeric"), o.column("numeric")}
		_, v := evaluate(t, o.env, e, o.batch(e.Columns(), result.Rows, false))
		if got, want := valueAt(v, e.Type, 0), result.Rows[0][3]; !sameBytes(got, want) {
			t.Errorf("%s: got %s, want %s", sql, show(e.Type, got), show(e.Type, want))
		}
	}
}

func BenchmarkKernels(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	data := map[expr.ColumnID]*vector.Vector{}
	column := func(t sqltype.Type, limit int64) *expr.Expr {
		v, id := vector.New(t), expr.ColumnID(len(data)+1)
		for range vector.BatchSize {
			if n := random.Int64N(limit); v.Kind == vector.Bytes {
				v.AppendBytes([]byte("almond " + strconv.Itoa(int(n)) + " antique"))
			} else {
				v.AppendInt(n)
			}
		}
		data[id], v.Scale = v, 2*uint8(bit(v.Numeric))
		return expr.Ref(expr.Column{ID: id, Type: t})
	}
	function := func(name string, t sqltype.Type, args ...*expr.Expr) *expr.Expr {
		return &expr.Expr{Op: expr.OpFunction, Name: name, Type: t, Args: args}
	}
	text := func(s string) *expr.Expr { return expr.Const(sqltype.Text, []byte(s)) }
	x, y, day, name := column(sqltype.Int4, 50), column(sqltype.Int4, 1e6), column(sqltype.Date, 3000), column(sqltype.Text, 100)
	price, discount := column(sqltype.Numeric, 1e7), column(sqltype.Numeric, 10)
	one := expr.Const(sqltype.Numeric, numeric.AppendScaled(nil, 1, 0))
	net := expr.Operator("*", sqltype.Numeric, price, expr.Operator("-", sqltype.Numeric, one, discount))
	small := expr.Operator("<", sqltype.Bool, x, expr.Int4(25))
	for label, e := range map[string]*expr.Expr{
		"less":     small,
		"and":      expr.And(small, expr.Operator(">", sqltype.Bool, y, expr.Int4(5e5))),
		"in":       {Op: expr.OpAny, Name: "=", Type: sqltype.Bool, Args: []*expr.Expr{x, expr.Int4(1), expr.Int4(30)}},
		"product":  expr.Operator("*", sqltype.Int4, x, y),
		"net":      net,
		"quotient": expr.Operator("/", sqltype.Numeric, discount, expr.Operator("+", sqltype.Numeric, price, one)),
		"round":    function("round", sqltype.Numeric, price, expr.Int4(1)),
		"case":     {Op: expr.OpCase, Type: sqltype.Numeric, Args: []*expr.Expr{small, net, one}},
		"caseint":  {Op: expr.OpCase, Type: sqltype.Int4, Args: []*expr.Expr{small, expr.Int4(1), expr.Int4(0)}},
		"year":     function("extract", sqltype.Numeric, text("year"), day),
		"month":    function("date_trunc", sqltype.Timestamptz, text("month"), expr.Cast(day, sqltype.Timestamptz)),
		"equal":    expr.Operator("=", sqltype.Bool, name, text("almond 50 antique")),
		"like":     expr.Operator("~~", sqltype.Bool, name, text("%5%tiq%")),
	} {
		b.Run(label, func(b *testing.B) {
			batch := &vector.Batch{Rows: vector.BatchSize}
			for _, c := range e.Columns() {
				batch.Columns = append(batch.Columns, data[c.ID])
			}
			p, _ := evaluate(b, &Env{Memory: memory.NewBudget(1 << 30).Open()}, e, batch)
			var rows []uint32
			for b.Loop() {
				var err error
				if e.Type.OID == sqltype.BoolOID {
					rows, err = p.Select(b.Context(), batch, rows)
				} else {
					_, err = p.Eval(b.Context(), batch)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batch.Rows), "ns/row")
		})
	}
}
