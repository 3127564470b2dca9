package joinexec

import (
	"math"
	"math/big"

	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
	"starcast/joinexec/kernel"
)

const microsecondsPerDay = 86400e6

// interval is comparisons of one column with constants, all of which must hold.
type interval []bound

// bound compares a column with a number in the column's own unit.
type bound struct {
	operator string
	value    *big.Rat
}

var mirrored = map[string]string{"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

// intervalOf returns e as an interval if it compares a column that is held as
// integers with a constant.
func intervalOf(e *expr.Expr) interval {
	if e.Op != expr.OpOperator || len(e.Args) != 2 || mirrored[e.Name] == "" {
		return nil
	}
	column, constant, operator := e.Args[0], e.Args[1], e.Name
	if column.Op == expr.OpConst {
		column, constant, operator = constant, column, mirrored[operator]
	}
	if value := inUnitOf(column, constant); value != nil {
		return interval{{operator, value}}
	}
	return nil
}

// inUnitOf returns a constant as the number that it is among a column's values,
// or nil if there is no such thing.
func inUnitOf(column, constant *expr.Expr) *big.Rat {
	if column.Op != expr.OpColumn || constant.Op != expr.OpConst || constant.Null {
		return nil
	}
	v := vector.New(constant.Type)
	if codec.Append(v, constant.Type, constant.Value) != nil || v.Kind != vector.Ints {
		return nil
	}
	value, from, to := v.Ints[0], constant.Type, column.Type
	switch {
	case from.OID == to.OID, from.IsInteger() && to.IsInteger():
		return new(big.Rat).SetFrac(big.NewInt(value), powerOfTen(v.Scale))
	case from.OID == sqltype.TimestampOID && to.OID == sqltype.DateOID && value != math.MaxInt64 && value != math.MinInt64:
		return big.NewRat(value, microsecondsPerDay)
	}
	return nil
}

func powerOfTen(exponent uint8) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil)
}

// at returns the integers that pass, for a column with the given scale.
func (in interval) at(scale uint8) (low, high int64) {
	least, most, one := big.NewInt(math.MinInt64), big.NewInt(math.MaxInt64), big.NewInt(1)
	for _, b := range in {
		floor, rest := new(big.Int).DivMod(new(big.Int).Mul(b.value.Num(), powerOfTen(scale)), b.value.Denom(), new(big.Int))
		ceiling := new(big.Int).Add(floor, big.NewInt(int64(rest.Sign())))
		from, to := least, most
		switch b.operator {
		case "=":
			from, to = ceiling, floor
		case ">=":
			from = ceiling
		case ">":
			from = floor.Add(floor, one)
		case "<=":
			to = floor
		case "<":
			to = ceiling.Sub(ceiling, one)
		}
		if from.Cmp(least) > 0 {
			least = from
		}
		if to.Cmp(most) < 0 {
			most = to
		}
	}
	if least.Cmp(most) > 0 {
		return 1, 0
	}
	return least.Int64(), most.Int64()
}

// setOf returns the list of e if e is column IN (...) on integers or dates that
// lie close together.
func setOf(e *expr.Expr) *kernel.Set {
	if e.Op != expr.OpAny || e.Name != "=" || len(e.Args) < 2 || e.Args[0].Type.OID == sqltype.NumericOID {
		return nil
	}
	values := &vector.Vector{}
	for _, constant := range e.Args[1:] {
		value := inUnitOf(e.Args[0], constant)
		if value == nil || !value.IsInt() {
			return nil
		}
		values.AppendInt(value.Num().Int64())
	}
	if !isDense([]*vector.Vector{values}) {
		return nil
	}
	return kernel.NewSet(values.Ints)
}
