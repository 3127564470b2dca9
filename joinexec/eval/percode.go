package eval

import (
	"math"

	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// perCode wraps an expression of one column. When that column arrives as a
// Dict, and enough rows have shown the same Values, it computes the expression
// for all of them once, and afterwards only translates codes. The result is a
// Dict too, whose Values stay the same.
//
// If some value makes the expression fail, it goes on computing row by row, so
// that only values that rows really hold can raise an error.
type perCode struct {
	env    *Env
	source node
	result sqltype.Type
	column column
	// payoff is the number of rows for each value at which a table is worth making.
	payoff int
	// days, if set, gives codes to a flat column of dates.
	days *dayWindow

	tables   map[*vector.Vector]*codeTable
	reserved int64
	out      vector.Vector
}

// codeTable is what is known about one Dict's Values.
type codeTable struct {
	rows  int // seen so far
	tried bool
	// codes gives the place in values of the result for each code, and last
	// for NULL.
	codes  []uint32
	values *vector.Vector
}

const (
	// maxTables bounds the dictionaries remembered, for inputs that make new ones.
	maxTables = 64
	// maxShared is the number of distinct results beyond which equal ones no
	// longer share a code: few groups will not come of them.
	maxShared = 4096
)

func (c *compiler) newPerCode(e *expr.Expr) *perCode {
	input := e.Columns()[0]
	p := &perCode{env: c.env, source: c.operation(e), result: e.Type, column: column{slot: c.slots[input.ID]}, payoff: 1}
	costly := e.Contains(func(x *expr.Expr) bool {
		return x.Op == expr.OpFunction || x.Op == expr.OpOpaque || x.Op != expr.OpConst && vector.KindOf(x.Type) == vector.Bytes
	})
	if !costly {
		p.payoff = 16
	} else if class(input.Type) == 'd' {
		p.days = &dayWindow{}
	}
	return p
}

// lookup returns the result as a Dict, or nil if the source must compute it.
func (p *perCode) lookup(f frame) *vector.Vector {
	var in *vector.Vector
	dict := f.columns[p.column.slot]
	if dict.Kind != vector.Dict {
		if p.days == nil {
			return nil
		}
		in, _ = p.column.eval(f)
		if in = p.days.encode(in); in == nil {
			return nil
		}
		dict = in
	}
	t := p.table(dict.Values)
	if t.rows += f.n; !t.tried && t.rows >= p.payoff*dict.Values.Len() {
		t.tried = true
		p.fill(f, t, dict.Values)
	}
	if t.values == nil {
		return nil
	}
	if in == nil {
		in, _ = p.column.eval(f)
	}
	p.out.Kind, p.out.Values, p.out.Codes = vector.Dict, t.values, pick(p.out.Codes, t.codes, in.Codes)
	for i, null := range in.Nulls {
		if null {
			p.out.Codes[i] = t.codes[len(t.codes)-1]
		}
	}
	return &p.out
}

func (p *perCode) table(values *vector.Vector) *codeTable {
	t := p.tables[values]
	if t == nil {
		if p.tables == nil || len(p.tables) == maxTables {
			p.env.release(p.reserved)
			p.tables, p.reserved = map[*vector.Vector]*codeTable{}, 0
		}
		t = &codeTable{}
		p.tables[values] = t
	}
	return t
}

// fill computes t for all values and for NULL, unless that fails or takes too
// much memory.
func (p *perCode) fill(f frame, t *codeTable, values *vector.Vector) {
	f.columns, f.rows = make([]*vector.Vector, len(f.columns)), nil
	results := resultSet{t: p.result, values: vector.New(p.result), places: map[string]uint32{}}
	codes := make([]uint32, 0, values.Len()+1)
	for from := 0; from <= values.Len(); from += vector.BatchSize {
		to := min(from+vector.BatchSize, values.Len())
		inputs := values.Slice(from, to)
		if to-from < vector.BatchSize {
			inputs = inputs.Clone()
			inputs.AppendNull()
		}
		f.columns[p.column.slot], f.n = inputs, inputs.Len()
		v, err := p.source.eval(f)
		if err != nil || len(results.values.Data) > maxMemoBytes {
			return
		}
		mask := maskFor(v.Len(), f.n)
		for i := range f.n {
			codes = append(codes, results.add(v, i&mask))
		}
	}
	if size := 4*int64(len(codes)) + results.values.Size(); p.env.reserve(size) {
		p.reserved += size
		t.codes, t.values = codes, results.values
	}
}

// resultSet collects the Values of a Dict.
type resultSet struct {
	t      sqltype.Type
	values *vector.Vector
	places map[string]uint32
	key    []byte
}

// add returns the code for a row of v.
func (s *resultSet) add(v *vector.Vector, row int) uint32 {
	next := uint32(s.values.Len())
	if next < maxShared {
		if s.key = s.key[:0]; !v.IsNull(row) {
			s.key = codec.Binary(append(s.key, 0), v, s.t, row)
		}
		if place, known := s.places[string(s.key)]; known {
			return place
		}
		s.places[string(s.key)] = next
	}
	s.values.AppendRow(v, row)
	return next
}

func (p *perCode) eval(f frame) (*vector.Vector, error) {
	if v := p.lookup(f); v != nil {
		return v, nil
	}
	return p.source.eval(f)
}

func (p *perCode) choose(f frame, dst []uint32) ([]uint32, error) {
	if v := p.lookup(f); v != nil {
		return truePositions(v, f.n, dst), nil
	}
	return choose(p.source, f, dst)
}

// dayWindow sees dates as a Dict of consecutive days, since a column of any
// length seldom spans more than a few thousand.
type dayWindow struct{ dict vector.Vector }

const (
	// windowStep is the multiple of days by which a window grows, so that it
	// seldom has to.
	windowStep = 1 << 10
	maxWindow  = 1 << 16
)

// encode returns flat dates as a Dict, or nil if they are too far apart.
func (w *dayWindow) encode(v *vector.Vector) *vector.Vector {
	low, high := int64(math.MaxInt32), int64(math.MinInt32)
	if days := w.dict.Values; days != nil {
		low, high = days.Ints[0], days.Ints[len(days.Ints)-1]
	}
	for i, day := range v.Ints {
		if len(v.Nulls) == 0 || !v.Nulls[i] {
			low, high = min(low, day), max(high, day)
		}
	}
	low, high = low&^(windowStep-1), high|(windowStep-1)
	size := high - low + 1
	if size <= 0 || size > maxWindow || !ordinaryDay(low) || !ordinaryDay(high) {
		return nil
	}
	if w.dict.Values == nil || int64(w.dict.Values.Len()) != size {
		w.dict.Values = &vector.Vector{Ints: make([]int64, size)}
		for i := range size {
			w.dict.Values.Ints[i] = low + i
		}
	}
	w.dict.Kind, w.dict.Nulls, w.dict.Codes = vector.Dict, v.Nulls, vector.Resize(w.dict.Codes, len(v.Ints))
	for i, day := range v.Ints {
		w.dict.Codes[i] = uint32(min(uint64(day-low), uint64(size-1))) // a NULL's slot holds anything
	}
	return &w.dict
}
