package aggregate

import (
	"starcast/internal/memory"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/hashkey"
	"starcast/joinexec/kernel"
)

// numbering numbers the distinct values of one key, NULL among them, in whatever
// form they arrive. A dictionary that has served enough rows is numbered whole,
// and its rows are then no longer hashed.
type numbering struct {
	t       sqltype.Type
	account *memory.Account
	table   *hashkey.Table

	values *vector.Vector
	rows   int      // seen with values
	byCode []uint32 // the number of each of values, once they are worth it
}

func newNumbering(t sqltype.Type, account *memory.Account) *numbering {
	types := []sqltype.Type{t}
	return &numbering{t: t, account: account, table: hashkey.NewShared(types, types, account)}
}

// number returns the number of each row in dst's array.
func (n *numbering) number(v *vector.Vector, dst []uint32) (_ []uint32, err error) {
	if v.Kind == vector.Dict {
		err = n.learn(v)
	}
	if err != nil {
		return dst, err
	}
	if v.Kind != vector.Dict || n.byCode == nil {
		return n.table.Insert([]*vector.Vector{v}, dst)
	}
	dst = vector.Resize(dst, len(v.Codes))
	if kernel.Lookup(dst, n.byCode, v.Codes); len(v.Nulls) == 0 {
		return dst, nil
	}
	null := vector.New(n.t)
	null.AppendNull()
	ofNull, err := n.table.Insert([]*vector.Vector{null}, nil)
	for i, null := range v.Nulls {
		dst[i] ^= (dst[i] ^ ofNull[0]) & -uint32(bit(null))
	}
	return dst, err
}

func (n *numbering) learn(v *vector.Vector) (err error) {
	if v.Values != n.values {
		n.forget()
		n.values = v.Values
	}
	if n.rows += len(v.Codes); n.byCode != nil || n.values.Len() > n.rows+vector.BatchSize/8 {
		return nil
	}
	if n.table.Len() > n.values.Len()/8 {
		// The values have been seen to differ, so the table might as well grow once.
		n.table.Expect(n.values.Len() - n.table.Len())
	}
	if n.byCode, err = memory.Make[uint32](n.account, n.values.Len()); err == nil {
		_, err = n.table.Insert([]*vector.Vector{n.values}, n.byCode)
	}
	return err
}

func (n *numbering) forget() {
	n.account.Shrink(memory.SizeOf(n.byCode))
	n.values, n.rows, n.byCode = nil, 0, nil
}

func (n *numbering) size() int64 { return n.table.Size() + memory.SizeOf(n.byCode) }

func (n *numbering) close() {
	n.forget()
	n.table.Close()
}
