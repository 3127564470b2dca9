package order

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"math/bits"

	"golang.org/x/sync/errgroup"

	"starcast/internal/numeric"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
)

// key is one item of the ORDER BY, as a column of the stored rows.
type key struct {
	column                 int
	collator               *Collator
	descending, nullsFirst bool
}

// stage is one step of the comparison of rows: an unsigned word for each row,
// or else a byte string.
type stage struct {
	words []uint64
	width int // the bits of words that are in use

	text       *vector.Vector
	descending bool
}

// chunkBytes is how much of a string one word holds. Its last byte is the
// length of what is left, up to one more than this.
const chunkBytes = 7

// chunk returns the word that orders a row's string from the byte at depth on.
func (s *stage) chunk(row uint32, depth int) uint64 {
	var word uint64
	if len(s.text.Nulls) == 0 || !s.text.Nulls[row] {
		rest := s.text.At(int(row))[depth:]
		if cap(rest) >= 8 {
			kept := ^(uint64(math.MaxUint64) >> (8 * min(len(rest), chunkBytes)))
			word = binary.BigEndian.Uint64(rest[:8])&kept | uint64(min(len(rest), chunkBytes+1))
		} else {
			for i, b := range rest {
				word |= uint64(b) << (56 - 8*i)
			}
			word |= uint64(len(rest))
		}
	}
	if s.descending {
		return ^word
	}
	return word
}

// continues reports whether the strings that gave a chunk go on past it.
func (s *stage) continues(chunk uint64) bool {
	if s.descending {
		chunk = ^chunk
	}
	return s.text != nil && chunk&0xFF > chunkBytes
}

// normalize turns the keys of flat rows into as few stages as hold them.
func normalize(ctx context.Context, rows *vector.Batch, keys []key) ([]stage, error) {
	values := make([]stage, len(keys))
	var group errgroup.Group
	for i, k := range keys {
		work := func() (err error) {
			values[i], err = k.values(ctx, rows.Columns[k.column])
			return err
		}
		if len(keys) > 1 && (!k.collator.Native() || rows.Rows >= parallelRows) {
			group.Go(work)
		} else if err := work(); err != nil {
			return nil, cmp.Or(err, group.Wait())
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var stages []stage
	for i, k := range keys {
		if nulls := rows.Columns[k.column].Nulls; len(nulls) > 0 {
			stages = push(stages, nullStage(nulls, k.nullsFirst))
		}
		stages = push(stages, values[i])
	}
	return stages, nil
}

// push adds a stage, packing it into the last one's words if there is room.
func push(stages []stage, s stage) []stage {
	if s.text == nil && s.width == 0 {
		return stages
	}
	if len(stages) > 0 && s.text == nil {
		if last := &stages[len(stages)-1]; last.text == nil && last.width+s.width <= 64 {
			for i, word := range s.words {
				last.words[i] = last.words[i]<<(s.width&63) | word
			}
			last.width += s.width
			return stages
		}
	}
	return append(stages, s)
}

func nullStage(nulls []bool, first bool) stage {
	words := make([]uint64, len(nulls))
	for i, null := range nulls {
		words[i] = uint64(bit(null != first))
	}
	return stage{words: words, width: 1}
}

// values returns the stage that orders the rows of v that are not NULL, and in
// which the others are equal.
func (k key) values(ctx context.Context, v *vector.Vector) (stage, error) {
	c := k.collator
	switch {
	case v.Kind == vector.Ints:
		return wordStage(v.Ints, v.Nulls, k.descending), nil
	case v.Kind == vector.Floats:
		keys := make([]int64, len(v.Floats))
		for i, f := range v.Floats {
			keys[i] = eval.FloatKey(f)
		}
		return wordStage(keys, v.Nulls, k.descending), nil
	case c.method == byCompanion:
		ranks, err := c.Rank(ctx, v)
		return wordStage(ranks, v.Nulls, k.descending), err
	case c.method == byLabel:
		places := make([]uint32, v.Len())
		for i := range places {
			places[i] = uint32(c.labels[string(v.At(i))])
		}
		return wordStage(places, v.Nulls, k.descending), nil
	case c.method == byBytes:
		return stage{text: v, descending: k.descending}, nil
	}
	text := &vector.Vector{Kind: vector.Bytes, Data: make([]byte, 0, len(v.Data))}
	for i := range v.Len() {
		switch {
		case v.IsNull(i):
		case c.method == byNumeric:
			text.Data = numeric.AppendSortable(text.Data, v.At(i))
		default:
			text.Data = append(text.Data, trim(v.At(i))...)
		}
		text.EndBytes()
	}
	return stage{text: text, descending: k.descending}, nil
}

// wordStage counts values from the one that sorts first, to use few bits.
func wordStage[T int64 | uint32](values []T, nulls []bool, descending bool) stage {
	low, high := int64(math.MaxInt64), int64(math.MinInt64)
	for i, value := range values {
		if len(nulls) == 0 || !nulls[i] {
			low, high = min(low, int64(value)), max(high, int64(value))
		}
	}
	if low >= high {
		return stage{}
	}
	words := make([]uint64, len(values))
	for i, value := range values {
		switch {
		case len(nulls) > 0 && nulls[i]:
		case descending:
			words[i] = uint64(high - int64(value))
		default:
			words[i] = uint64(int64(value) - low)
		}
	}
	return stage{words: words, width: bits.Len64(uint64(high - low))}
}

// bit compiles to an instruction that does not branch.
func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
