package bind

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"starcast/federation/deparse"
	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// Param is the value of a parameter as in a Bind message; nil is NULL.
type Param struct {
	Value  []byte
	Format int16
}

// paramsPerQuery stays below PostgreSQL's limit on a select list.
const paramsPerQuery = 1600

// bindParams makes constants of the parameters. All but the plainest are read
// by the companion, under the client's settings and with its own errors.
func (x *binding) bindParams(params []Param) {
	oids := x.statement.ParamOIDs
	if len(params) != len(oids) {
		check(sqlerr.New(sqlerr.ProtocolViolation, "bind message supplies %d parameters, but the statement requires %d", len(params), len(oids)))
	}
	x.params = make([]*expr.Expr, len(params))
	types := make([]sqltype.Type, len(params))
	// pending has the parameters to read back in each format.
	var pending [2][]int
	for i, p := range params {
		t := x.resolve(rawType{oid: oids[i], mod: -1})
		types[i] = t
		if value, ok := plainValue(t, p); ok {
			x.params[i] = newConst(t, value)
		} else if codec.CanSpell(t) && !isLocal(t) {
			pending[codec.BinaryFormat] = append(pending[codec.BinaryFormat], i)
		} else {
			pending[codec.TextFormat] = append(pending[codec.TextFormat], i)
		}
	}
	for format, positions := range pending {
		for chunk := range slices.Chunk(positions, paramsPerQuery) {
			list, values, chunkOIDs := make([]string, len(chunk)), make([]Param, len(chunk)), make([]uint32, len(chunk))
			for j, i := range chunk {
				list[j], values[j], chunkOIDs[j] = fmt.Sprintf("$%d", j+1), params[i], oids[i]
			}
			rows, err := x.conn.query(x.ctx, "SELECT "+strings.Join(list, ", "), values, chunkOIDs, int16(format))
			check(err)
			for j, i := range chunk {
				x.params[i] = paramConst(types[i], rows[0][j], int16(format))
			}
		}
	}
}

func paramConst(t sqltype.Type, value []byte, format int16) *expr.Expr {
	if format == codec.TextFormat {
		sql := codec.QuoteLiteral(string(value)) + "::" + deparse.TypeName(t)
		return confine(&expr.Expr{Op: expr.OpOpaque, Type: t, Parts: []string{sql}})
	}
	if hasLabels(t) && !t.IsEnum() {
		network.PutUint32(value[8:], sqltype.TextOID)
	}
	return newConst(t, value)
}

var integerSizes = map[uint32]int{sqltype.Int2OID: 2, sqltype.Int4OID: 4, sqltype.Int8OID: 8}

// plainValue converts a NULL, an integer or ASCII text to binary format.
func plainValue(t sqltype.Type, p Param) (value []byte, ok bool) {
	size := integerSizes[t.OID]
	switch {
	case p.Value == nil:
		return nil, true
	case t.User != nil:
		return nil, false
	case t.OID == sqltype.TextOID || t.OID == sqltype.VarcharOID:
		return slices.Clone(p.Value), !slices.ContainsFunc(p.Value, func(c byte) bool { return c == 0 || c >= 0x80 })
	case size == 0:
		return nil, false
	case p.Format == codec.BinaryFormat:
		return slices.Clone(p.Value), len(p.Value) == size
	}
	n, err := strconv.ParseInt(string(p.Value), 10, 8*size)
	return network.AppendUint64(nil, uint64(n))[8-size:], err == nil
}
