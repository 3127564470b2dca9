package expr

import (
	"encoding/binary"

	"starcast/internal/sqltype"
)

// Ref returns the value of a column.
func Ref(c Column) *Expr { return &Expr{Op: OpColumn, Type: c.Type, Column: c.ID} }

// Const returns a constant, given in PostgreSQL's binary format.
func Const(t sqltype.Type, value []byte) *Expr { return &Expr{Op: OpConst, Type: t, Value: value} }

// Null returns the NULL of a type.
func Null(t sqltype.Type) *Expr { return &Expr{Op: OpConst, Type: t, Null: true} }

// Bool returns a boolean constant.
func Bool(b bool) *Expr {
	if b {
		return Const(sqltype.Bool, []byte{1})
	}
	return Const(sqltype.Bool, []byte{0})
}

// Int4 returns an integer constant.
func Int4(n int32) *Expr { return Const(sqltype.Int4, binary.BigEndian.AppendUint32(nil, uint32(n))) }

// Int8 returns a bigint constant.
func Int8(n int64) *Expr { return Const(sqltype.Int8, binary.BigEndian.AppendUint64(nil, uint64(n))) }

// Operator applies a strict operator that depends on no collation.
func Operator(name string, t sqltype.Type, args ...*Expr) *Expr {
	return &Expr{Op: OpOperator, Type: t, Name: name, Args: args, Strict: true}
}

// Cast converts e to t, unless it has that type.
func Cast(e *Expr, t sqltype.Type) *Expr {
	if e.Type.Equal(t) {
		return e
	}
	return &Expr{Op: OpCast, Type: t, Args: []*Expr{e}, Strict: true}
}

// Not negates e.
func Not(e *Expr) *Expr { return &Expr{Op: OpNot, Type: sqltype.Bool, Args: []*Expr{e}, Strict: true} }

// IsNull tests e for NULL.
func IsNull(e *Expr) *Expr { return &Expr{Op: OpIsNull, Type: sqltype.Bool, Args: []*Expr{e}} }

// And joins conditions. With none it is true.
func And(args ...*Expr) *Expr { return connect(OpAnd, args) }

// Or joins alternatives. With none it is false.
func Or(args ...*Expr) *Expr { return connect(OpOr, args) }

func connect(op Op, args []*Expr) *Expr {
	switch len(args) {
	case 0:
		return Bool(op == OpAnd)
	case 1:
		return args[0]
	}
	return &Expr{Op: op, Type: sqltype.Bool, Args: args}
}

// When returns value where condition is true, and NULL elsewhere.
func When(condition, value *Expr) *Expr { return Case(condition, value, Null(value.Type)) }

// Case returns value where condition is true, and otherwise elsewhere.
func Case(condition, value, otherwise *Expr) *Expr {
	return &Expr{Op: OpCase, Type: value.Type, Args: []*Expr{condition, value, otherwise}}
}

// Coalesce returns value, or fallback where that is NULL.
func Coalesce(value, fallback *Expr) *Expr {
	return &Expr{Op: OpCoalesce, Type: value.Type, Args: []*Expr{value, fallback}}
}

// IsTrue tests a condition, taking NULL for false.
func IsTrue(e *Expr) *Expr { return &Expr{Op: OpIsTrue, Type: sqltype.Bool, Args: []*Expr{e}} }

// Integer returns the value of an integer constant that is not NULL.
func (e *Expr) Integer() (n int64, ok bool) {
	if e == nil || e.Op != OpConst || e.Null || !e.Type.IsInteger() {
		return 0, false
	}
	n = int64(int8(e.Value[0]))
	for _, b := range e.Value[1:] {
		n = n<<8 | int64(b)
	}
	return n, true
}

// Is reports whether e is the given boolean constant.
func (e *Expr) Is(b bool) bool {
	return e.Op == OpConst && !e.Null && e.Type.OID == sqltype.BoolOID && (e.Value[0] != 0) == b
}

// IsEquality reports whether e applies the operator =.
func (e *Expr) IsEquality() bool { return e.Op == OpOperator && e.Name == "=" && len(e.Args) == 2 }
