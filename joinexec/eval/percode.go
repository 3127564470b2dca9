package eval

import (
	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// perCode wraps an expression of one column. When that column arrives as a
// Dict, and enough rows have shown the same Values, it computes the expression
// for all of them once, and afterwards only translates codes. The result is a
// Dict too, whose Values are distinct and stay the same.
//
// If some value makes the expression fail, it goes on computing row by row, so
// that only values that rows really hold can raise an error.
type perCode struct {
	env    *Env
	source node
	result sqltype.Type
	column column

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

// maxTables bounds the dictionaries remembered, for inputs that make new ones.
const maxTables = 64

// lookup returns the result as a Dict, or nil if the source must compute it.
func (p *perCode) lookup(f frame) *vector.Vector {
	values := f.columns[p.column.slot].Values
	if f.columns[p.column.slot].Kind != vector.Dict {
		return nil
	}
	t := p.tables[values]
	if t == nil {
		if p.tables == nil || len(p.tables) == maxTables {
			p.env.release(p.reserved)
			p.tables, p.reserved = map[*vector.Vector]*codeTable{}, 0
		}
		t = &codeTable{}
		p.tables[values] = t
	}
	t.rows += f.n
	if size := values.Len(); !t.tried && (size <= t.rows/2 || size <= min(2*t.rows, 2*vector.BatchSize)) {
		t.tried = true
		p.fill(f, t, values)
	}
	if t.values == nil {
		return nil
	}
	in, _ := p.column.eval(f)
	p.out.Kind, p.out.Values, p.out.Codes = vector.Dict, t.values, pick(p.out.Codes, t.codes, in.Codes)
	for i, null := range in.Nulls {
		if null {
			p.out.Codes[i] = t.codes[values.Len()]
		}
	}
	return &p.out
}

func (p *perCode) fill(f frame, t *codeTable, values *vector.Vector) {
	f.columns, f.rows = make([]*vector.Vector, len(f.columns)), nil
	codes, results := make([]uint32, 0, values.Len()+1), vector.New(p.result)
	places := map[string]uint32{}
	var key []byte
	for from := 0; from <= values.Len(); from += vector.BatchSize {
		to := min(from+vector.BatchSize, values.Len())
		inputs := values.Slice(from, to)
		if to-from < vector.BatchSize {
			inputs = inputs.Clone()
			inputs.AppendNull()
		}
		f.columns[p.column.slot], f.n = inputs, inputs.Len()
		v, err := p.source.eval(f)
		if err != nil {
			return
		}
		mask := maskFor(v.Len(), f.n)
		for i := range f.n {
			if key = key[:0]; !v.IsNull(i & mask) {
				key = codec.Binary(append(key, 0), v, p.result, i&mask)
			}
			place, known := places[string(key)]
			if !known {
				place = uint32(len(places))
				places[string(key)] = place
				results.AppendRow(v, i&mask)
			}
			codes = append(codes, place)
		}
		if len(results.Data) > maxMemoBytes {
			return
		}
	}
	if size := 4*int64(len(codes)) + results.Size(); p.env.reserve(size) {
		p.reserved += size
		t.codes, t.values = codes, results
	}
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
