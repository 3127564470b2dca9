package eval

import (
	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// perCode wraps an expression of one or a few columns. When they arrive as Dicts,
// and enough rows have shown the same Values, it computes the expression for every
// combination of them once, and afterwards only translates codes. The result is a
// Dict too, whose Values stay the same.
//
// If some value makes the expression fail, it goes on computing row by row, so
// that only values that rows really hold can raise an error.
type perCode struct {
	env     *Env
	source  node
	result  sqltype.Type
	columns []column
	// payoff is the number of rows for each combination at which a table is worth making.
	payoff int
	// window, if set, gives codes to a lone flat column.
	window *window

	tables   map[dictionaries]*codeTable
	reserved int64
	places   []uint32
	out      vector.Vector
}

// dictionaries are the Values of each column.
type dictionaries [maxColumns]*vector.Vector

// codeTable is what is known about some dictionaries.
type codeTable struct {
	rows  int // seen so far
	tried bool
	// codes gives the place in values of the result for each combination. Each
	// column is a digit of its number, the highest of which stands for NULL.
	codes  []uint32
	values *vector.Vector
}

const (
	maxColumns      = 3
	maxCombinations = 1 << 15 // of several columns
	// maxTables bounds the dictionaries remembered, for inputs that make new ones.
	maxTables = 64
	// maxShared is the number of distinct results beyond which equal ones no
	// longer share a code: few groups will not come of them.
	maxShared = 4096
)

// isCostly reports whether computing e for a row takes longer than looking it up.
func isCostly(e *expr.Expr) bool {
	return e.Contains(func(x *expr.Expr) bool {
		return x.Op == expr.OpFunction || x.Op == expr.OpOpaque || isBytes(x) || x.Name == "/" && class(x.Type) == 'n'
	})
}

func isBytes(e *expr.Expr) bool { return e.Op != expr.OpConst && vector.KindOf(e.Type) == vector.Bytes }

func (c *compiler) newPerCode(e *expr.Expr, inputs []expr.Column) *perCode {
	p := &perCode{env: c.env, source: c.operation(e), result: e.Type, payoff: 1}
	for _, input := range inputs {
		p.columns = append(p.columns, column{slot: c.slots[input.ID]})
	}
	switch kind := class(inputs[0].Type); {
	case !isCostly(e):
		p.payoff = 16
	case len(inputs) > 1:
	// A window has values that no row does, so they must be cheap to try.
	case kind == 'd', (kind == 'i' || kind == 'n') && !e.Contains(isBytes) && c.env.Foreign(e) == nil:
		p.window = &window{dates: kind == 'd'}
	}
	return p
}

// lookup returns the result as a Dict, or nil if the source must compute it.
func (p *perCode) lookup(f frame) *vector.Vector {
	var inputs [maxColumns]*vector.Vector
	var values dictionaries
	size := 1
	for i := range p.columns {
		dict := f.columns[p.columns[i].slot]
		if dict.Kind != vector.Dict && p.window != nil {
			dict, _ = p.columns[i].eval(f)
			dict = p.window.encode(dict)
			inputs[i] = dict
		}
		if dict.Kind != vector.Dict {
			return nil
		}
		values[i] = dict.Values
		if size *= dict.Values.Len() + 1; i > 0 && size > maxCombinations {
			return nil
		}
	}
	t := p.table(values)
	if t.rows += f.n; !t.tried && t.rows >= p.payoff*(size-1) {
		t.tried = true
		p.fill(f, t, values, size)
	}
	if t.values == nil {
		return nil
	}
	for i := range p.columns {
		if inputs[i] == nil {
			inputs[i], _ = p.columns[i].eval(f)
		}
	}
	places := p.placesOf(inputs[:len(p.columns)])
	p.out.Kind, p.out.Values, p.out.Codes = vector.Dict, t.values, pick(p.out.Codes, t.codes, places)
	return &p.out
}

// placesOf returns the number of each row's combination.
func (p *perCode) placesOf(inputs []*vector.Vector) []uint32 {
	if len(inputs) == 1 && len(inputs[0].Nulls) == 0 {
		return inputs[0].Codes
	}
	p.places = vector.Resize(p.places, len(inputs[0].Codes))
	places, stride := p.places, uint32(1)
	clear(places)
	for _, in := range inputs {
		null := uint32(in.Values.Len())
		for i, code := range in.Codes[:len(places)] {
			if len(in.Nulls) > 0 && in.Nulls[i] {
				code = null
			}
			places[i] += code * stride
		}
		stride *= null + 1
	}
	return places
}

func (p *perCode) table(values dictionaries) *codeTable {
	t := p.tables[values]
	if t == nil {
		if p.tables == nil || len(p.tables) == maxTables {
			p.env.release(p.reserved)
			p.tables, p.reserved = map[dictionaries]*codeTable{}, 0
		}
		t = &codeTable{}
		p.tables[values] = t
	}
	return t
}

// fill computes t for all the combinations, unless that fails or takes too much memory.
func (p *perCode) fill(f frame, t *codeTable, values dictionaries, size int) {
	f.columns, f.rows = make([]*vector.Vector, len(f.columns)), nil
	results := resultSet{t: p.result, values: vector.New(p.result), places: map[string]uint32{}}
	codes := make([]uint32, 0, size)
	for from := 0; from < size; from += vector.BatchSize {
		f.n = min(vector.BatchSize, size-from)
		stride := 1
		for i, c := range p.columns {
			f.columns[c.slot] = digits(values[i], from, f.n, stride)
			stride *= values[i].Len() + 1
		}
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

// digits returns, flat, one column's value in n combinations.
func digits(values *vector.Vector, from, n, stride int) *vector.Vector {
	dict := vector.Vector{Kind: vector.Dict, Values: values, Codes: make([]uint32, n), Nulls: make([]bool, n)}
	null := values.Len()
	for i := range n {
		code := (from + i) / stride % (null + 1)
		dict.Codes[i], dict.Nulls[i] = uint32(code%null), code == null
	}
	return dict.Flat(new(vector.Vector))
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
