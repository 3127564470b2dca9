package colcache

import (
	"math"
	"slices"
	"sync"

	"starcast/internal/memory"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/kernel"
)

// maxPending is the size in bytes at which wide rows end a block early.
const maxPending = 32 << 20

// Builder makes a table from rows that several workers add.
type Builder struct {
	account      *memory.Account
	dictionaries []*dictionary
	workers      []pending

	mu     sync.Mutex
	blocks []*Block
}

// pending is the rows of one worker that do not fill a block yet.
type pending struct {
	rows  *vector.Batch
	codes []uint32
}

// NewBuilder returns a builder that charges the table to account.
func NewBuilder(types []sqltype.Type, account *memory.Account, workers int) *Builder {
	b := &Builder{account: account, workers: make([]pending, workers)}
	for _, t := range types {
		b.dictionaries = append(b.dictionaries, newDictionary(t, account))
	}
	for i := range b.workers {
		b.workers[i].rows = vector.NewBatch(types)
	}
	return b
}

// Add copies the rows of batch. Different workers may call it at the same time.
func (b *Builder) Add(worker int, batch *vector.Batch) error {
	p := &b.workers[worker]
	for from := 0; from < batch.Rows; {
		to := min(batch.Rows, from+BlockRows-p.rows.Rows)
		p.rows.Append(batch.Slice(from, to))
		if from = to; p.rows.Rows == BlockRows || p.rows.Size() > maxPending {
			if err := b.seal(p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Builder) seal(p *pending) error {
	if p.rows.Rows == 0 {
		return nil
	}
	block := &Block{Rows: p.rows.Rows, Columns: make([]Column, len(p.rows.Columns))}
	var size int64
	for i, v := range p.rows.Columns {
		c := pack(v)
		if c.Form == Flat {
			var err error
			if p.codes, err = b.dictionaries[i].encode(v, p.codes); err != nil {
				return err
			}
			if len(p.codes) > 0 {
				c = Column{Form: Coded, Bits: kernel.Pack(p.codes, 0, slices.Max(p.codes))}
			} else {
				c.Values = v.Clone()
			}
		}
		block.Columns[i], size = c, size+c.size()
		t := b.dictionaries[i].t
		v.Reset(vector.KindOf(t))
		v.Numeric = t.OID == sqltype.NumericOID
	}
	p.rows.Rows = 0
	b.mu.Lock()
	defer b.mu.Unlock()
	b.blocks = append(b.blocks, block)
	return b.account.Grow(size)
}

// pack returns v as a Packed column if it can be one, and otherwise as a Flat one
// that has no Values yet. It overwrites the slots of NULLs.
func pack(v *vector.Vector) Column {
	if v.Kind != vector.Ints {
		return Column{}
	}
	c := Column{Low: math.MaxInt64, High: math.MinInt64}
	for i, n := range v.Ints {
		if len(v.Nulls) == 0 || !v.Nulls[i] {
			c.Low, c.High = min(c.Low, n), max(c.High, n)
		}
	}
	if c.Low > c.High {
		c.Low, c.High = 0, 0
	}
	var nulls kernel.Mask
	for i, null := range v.Nulls {
		if null && nulls == nil {
			nulls = nulls.Zeros(len(v.Ints))
		}
		if null {
			nulls.Set(uint32(i))
			v.Ints[i] = c.Low
		}
	}
	span := uint64(c.High - c.Low)
	if span > math.MaxUint32 || len(v.Scales) > 0 {
		return c
	}
	return Column{
		Form: Packed, Bits: kernel.Pack(v.Ints, c.Low, uint32(span)), Nulls: nulls,
		Values: &vector.Vector{Numeric: v.Numeric, Scale: v.Scale},
	}
}

// Finish returns the table, after the last Add.
func (b *Builder) Finish() (*Table, error) {
	for i := range b.workers {
		if err := b.seal(&b.workers[i]); err != nil {
			return nil, err
		}
	}
	for i, d := range b.dictionaries {
		values, worthwhile := d.finish()
		for _, block := range b.blocks {
			c := &block.Columns[i]
			if c.Form != Coded {
				continue
			}
			if c.Values = values; worthwhile {
				continue
			}
			flat := c.Read(&vector.Vector{}, Span{N: block.Rows}, nil).Flat(&vector.Vector{}).Clone()
			b.account.Shrink(c.size())
			if *c = pack(flat); c.Form == Flat {
				c.Values = flat
			}
			if err := b.account.Grow(c.size()); err != nil {
				return nil, err
			}
		}
	}
	return &Table{Blocks: b.blocks}, nil
}
