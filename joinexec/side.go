package joinexec

import (
	"slices"
	"sync"
	"sync/atomic"

	"starcast/internal/memory"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/hashkey"
	"starcast/joinexec/kernel"
)

const (
	// packedRows is the length from which codes are packed to stay in the cache.
	packedRows = 1 << 14
	// fewValues is the most that a flat column is made a dictionary of.
	fewValues = 1 << 12
)

// side is a column of a build side.
type side struct {
	t      sqltype.Type
	values *vector.Vector

	// coded replaces values, if it can, once enough rows have been read to pay for it.
	coded atomic.Pointer[coded]
	reads atomic.Int64

	checked  sync.Once
	distinct bool
}

type coded struct {
	codes  kernel.Packed
	values *vector.Vector
}

// appendNull adds the row that stands for no partner.
func (s *side) appendNull() {
	switch v := s.values; {
	case v.Kind != vector.Dict:
		v.AppendNull()
	case v.Values.Len() <= len(v.Codes):
		v.Codes, v.Values = append(v.Codes, uint32(v.Values.Len())), v.Values.Clone()
		v.Values.AppendNull()
	default:
		v.Codes = append(v.Codes, 0)
		v.Nulls = make([]bool, len(v.Codes))
		v.Nulls[len(v.Codes)-1] = true
	}
}

// read sets dst to some rows, as a Dict.
func (s *side) read(dst *vector.Vector, rows []uint32) {
	v, c := s.values, s.coded.Load()
	if v.Kind == vector.Dict && len(v.Nulls) > 0 {
		dst.Gather(v, rows)
		return
	}
	if enough := int64(v.Len()/2 + vector.BatchSize); c == nil && s.reads.Load() < enough {
		if after := s.reads.Add(int64(len(rows))); after >= enough && after-int64(len(rows)) < enough {
			c = encode(v)
			s.coded.Store(c)
		}
	}
	dst.Reset(vector.Dict)
	dst.Codes = vector.Resize(dst.Codes, len(rows))
	switch {
	case c != nil:
		dst.Values = c.values
		c.codes.Gather(dst.Codes, rows)
	case v.Kind == vector.Dict:
		dst.Values = v.Values
		kernel.Lookup(dst.Codes, v.Codes, rows)
	default:
		dst.Values = v
		copy(dst.Codes, rows)
	}
}

// encode returns a column as packed codes of few values, or nil if that gains nothing.
func encode(v *vector.Vector) *coded {
	n, codes, values := v.Len(), slices.Clip(v.Codes), v.Values
	switch {
	case n > kernel.MaxGather, v.Kind == vector.Dict && n < packedRows, v.Kind == vector.Floats, len(v.Scales) > 0:
		return nil
	case v.Kind != vector.Dict:
		// Values are told apart by their bytes, so each keeps its spelling.
		t := sqltype.Bytea
		if v.Kind == vector.Ints {
			t = sqltype.Int8
		}
		numbers := hashkey.New([]sqltype.Type{t}, memory.Unlimited())
		var first, part []uint32
		for from := 0; from < n; from += vector.BatchSize {
			var err error
			part, err = numbers.Insert([]*vector.Vector{v.Slice(from, min(from+vector.BatchSize, n))}, part)
			if err != nil || numbers.Len() > min(fewValues, n/2) {
				return nil
			}
			for _, row := range numbers.Fresh() {
				first = append(first, uint32(from)+row)
			}
			codes = append(codes, part...)
		}
		values = &vector.Vector{}
		values.Gather(v, first)
	}
	return &coded{kernel.Pack(codes, 0, uint32(values.Len()-1)), values}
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
