package joinexec

import (
	"sync"

	"starcast/internal/memory"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/hashkey"
	"starcast/joinexec/kernel"
)

// packedRows is the length from which codes are packed to stay in the cache.
const packedRows = 1 << 14

// side is a column of a build side.
type side struct {
	t      sqltype.Type
	values *vector.Vector
	// packed, if it has any, is the codes of values.
	packed kernel.Packed

	checked  sync.Once
	distinct bool
}

// seal readies the column for reading, with a last row of NULL if it is to have one.
func (s *side) seal(withNull bool) {
	v := s.values
	switch {
	case !withNull:
	case v.Kind == vector.Dict && v.Values.Len() <= len(v.Codes):
		v.Codes, v.Values = append(v.Codes, uint32(v.Values.Len())), v.Values.Clone()
		v.Values.AppendNull()
	case v.Kind == vector.Dict:
		v.Codes = append(v.Codes, 0)
		v.Nulls = make([]bool, len(v.Codes))
		v.Nulls[len(v.Codes)-1] = true
	default:
		v.AppendNull()
	}
	if n := len(v.Codes); v.Kind == vector.Dict && len(v.Nulls) == 0 && packedRows <= n && n <= kernel.MaxGather {
		s.packed = kernel.Pack(v.Codes, 0, uint32(v.Values.Len()-1))
	}
}

// read sets dst to some rows, as a Dict.
func (s *side) read(dst *vector.Vector, rows []uint32) {
	v := s.values
	if v.Kind == vector.Dict && len(v.Nulls) > 0 {
		dst.Gather(v, rows)
		return
	}
	dst.Reset(vector.Dict)
	dst.Codes, dst.Values = vector.Resize(dst.Codes, len(rows)), v.Values
	switch {
	case v.Kind != vector.Dict:
		dst.Values = v
		copy(dst.Codes, rows)
	case s.packed.Len() > 0:
		s.packed.Gather(dst.Codes, rows)
	default:
		kernel.Lookup(dst.Codes, v.Codes, rows)
	}
}

// isDistinct reports whether no two rows are equal, as far as memory lets it see.
func (s *side) isDistinct(account *memory.Account) bool {
	s.checked.Do(func() {
		seen, n := hashkey.New([]sqltype.Type{s.t}, account), s.values.Len()
		defer seen.Close()
		var ids []uint32
		var err error
		for from := 0; from < n && seen.Len() == from && err == nil; from += vector.BatchSize {
			ids, err = seen.Insert([]*vector.Vector{s.values.Slice(from, min(from+vector.BatchSize, n))}, ids)
		}
		s.distinct = err == nil && seen.Len() == n
	})
	return s.distinct
}
