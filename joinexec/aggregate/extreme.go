package aggregate

import (
	"bytes"
	"context"
	"math"

	"starcast/internal/memory"
	"starcast/internal/numeric"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/hashkey"
	"starcast/joinexec/order"
	"starcast/joinexec/spill"
)

// newExtreme returns min or max for any type but the floats.
func newExtreme(env *eval.Env, arg *argument, greatest bool) accumulator {
	t := arg.expr.Type
	best := bytesExtreme{arg: arg, collator: order.NewCollator(env, t), sign: 1 - 2*bit(greatest)}
	switch {
	case vector.KindOf(t) == vector.Ints:
		return &intExtreme{flip: -int64(bit(greatest)), numeric: t.OID == sqltype.NumericOID, wide: best}
	case best.collator.Native():
		return &best
	}
	return &rankedExtreme{bytesExtreme: best, account: env.Memory}
}

// intExtreme is min of Ints, or max if flip is all ones. It compares numerics
// as Ints for as long as they all have one scale, and then as Bytes.
type intExtreme struct {
	flip  int64
	best  []int64 // each complemented by flip
	marks marks

	numeric bool
	started bool
	scale   uint8
	widened bool
	wide    bytesExtreme
	scratch vector.Vector
}

func (e *intExtreme) grow(n int) {
	if e.widened {
		e.wide.grow(n)
		return
	}
	e.best = extendWith(e.best, n, math.MaxInt64)
	e.marks.grow(n)
}

func (e *intExtreme) size() int { return 9*len(e.best) + e.wide.size() }

func (e *intExtreme) add(context.Context) error {
	v, ids, all := e.wide.arg.present()
	if len(ids) == 0 {
		return nil
	}
	if !e.widened && (v.Kind != vector.Ints || len(v.Scales) > 0 || e.started && v.Scale != e.scale) {
		e.widen()
	}
	if e.widened {
		e.scratch.Reset(v.Kind)
		e.scratch.Append(v)
		e.scratch.Widen()
		e.wide.challenge(&e.scratch, ids, true)
		return nil
	}
	e.started, e.scale = true, v.Scale
	e.marks.set(ids, 1, all)
	best, flip := e.best, e.flip
	if len(best) == 1 {
		least := best[0]
		for _, value := range v.Ints {
			least = min(least, value^flip)
		}
		best[0] = least
		return nil
	}
	for i, value := range v.Ints[:len(ids)] {
		best[ids[i]] = min(best[ids[i]], value^flip)
	}
	return nil
}

func (e *intExtreme) widen() {
	e.wide.grow(len(e.best))
	var value []byte
	for id, best := range e.best {
		if e.marks.of[id] != 0 {
			value = numeric.AppendScaled(value[:0], best^e.flip, e.scale)
			e.wide.store(uint32(id), value)
		}
	}
	e.widened, e.best, e.marks = true, nil, marks{}
}

func (e *intExtreme) result(ctx context.Context, dst *vector.Vector, from, to int) error {
	if e.widened {
		return e.wide.result(ctx, dst, from, to)
	}
	dst.Reset(vector.Ints)
	dst.Numeric, dst.Scale = e.numeric, e.scale
	for _, best := range e.best[from:to] {
		dst.Ints = append(dst.Ints, best^e.flip)
	}
	e.marks.setNulls(dst, from, to)
	return nil
}

// span is a group's value in an arena. It has room only if there is a value.
type span struct {
	offset       int
	length, room uint32
}

// bytesExtreme is min of Bytes, or max if sign is -1.
type bytesExtreme struct {
	arg      *argument
	collator *order.Collator
	sign     int

	spans []span
	arena []byte
}

func (e *bytesExtreme) grow(n int) { e.spans = extend(e.spans, n) }
func (e *bytesExtreme) size() int  { return 16*len(e.spans) + len(e.arena) }

func (e *bytesExtreme) has(id uint32) bool { return e.spans[id].room > 0 }

func (e *bytesExtreme) value(id uint32) []byte {
	return e.arena[e.spans[id].offset:][:e.spans[id].length]
}

// store doubles a group's room if it is too small, which bounds the waste.
func (e *bytesExtreme) store(id uint32, value []byte) {
	s := &e.spans[id]
	if s.length = uint32(len(value)); s.length > s.room || s.room == 0 {
		s.offset, s.room = len(e.arena), max(s.length, 2*s.room, 1)
		e.arena = extend(e.arena, s.offset+int(s.room))
	}
	copy(e.arena[s.offset:], value)
}

func (e *bytesExtreme) add(context.Context) error {
	v, ids, _ := e.arg.present()
	e.challenge(v, ids, false)
	return nil
}

// challenge keeps the values that beat their group's, and with ties those that
// equal it, as PostgreSQL does for numerics.
func (e *bytesExtreme) challenge(v *vector.Vector, ids []uint32, ties bool) {
	limit := bit(ties)
	for i, id := range ids {
		if !e.has(id) || e.sign*e.collator.Compare(v.At(i), e.value(id)) < limit {
			e.store(id, v.At(i))
		}
	}
}

func (e *bytesExtreme) result(_ context.Context, dst *vector.Vector, from, to int) error {
	dst.Reset(vector.Bytes)
	for id := uint32(from); id < uint32(to); id++ {
		if e.has(id) {
			dst.AppendBytes(e.value(id))
		} else {
			dst.AppendNull()
		}
	}
	return nil
}

// The challengers that wait for one call to the companion.
const (
	maxChallengers     = 1 << 18
	maxChallengerBytes = 64 << 20
)

// rankedExtreme is min or max under an order that only the companion knows.
// Distinct values that may beat their group's wait until there are many, or the
// result is wanted, and are then ranked in one call.
type rankedExtreme struct {
	bytesExtreme
	account *memory.Account

	seen        *hashkey.Table // of groups and values; nil while none wait
	challengers vector.Vector
	groups      []uint32 // of the challengers

	rows, ids  []uint32
	keys, text vector.Vector
}

func (e *rankedExtreme) size() int { return e.bytesExtreme.size() + int(e.waiting()) }

func (e *rankedExtreme) waiting() int64 {
	return order.RankSize(len(e.groups), e.challengers.Size())
}

func (e *rankedExtreme) add(ctx context.Context) (err error) {
	v, ids, _ := e.arg.present()
	e.rows = e.rows[:0]
	e.keys.Reset(vector.Ints)
	for i, id := range ids {
		if !e.has(id) {
			e.store(id, v.At(i))
		} else if !bytes.Equal(v.At(i), e.value(id)) {
			e.rows, e.keys.Ints = append(e.rows, uint32(i)), append(e.keys.Ints, int64(id))
		}
	}
	if len(e.rows) == 0 {
		return nil
	}
	if e.seen == nil {
		e.seen = hashkey.New([]sqltype.Type{sqltype.Int8, sqltype.Bytea}, memory.Unlimited())
		e.challengers.Reset(vector.Bytes)
	}
	e.text.Gather(v, e.rows)
	if e.ids, err = e.seen.Insert([]*vector.Vector{&e.keys, &e.text}, e.ids); err != nil {
		return err
	}
	for _, row := range e.seen.Fresh() {
		e.challengers.AppendBytes(e.text.At(int(row)))
		e.groups = append(e.groups, uint32(e.keys.Ints[row]))
	}
	if len(e.groups) >= maxChallengers || e.challengers.Size() >= maxChallengerBytes || spill.Crowded(e.account, 4*e.waiting()) {
		return e.settle(ctx)
	}
	return nil
}

// settle ranks the challengers with the values that they challenge.
func (e *rankedExtreme) settle(ctx context.Context) error {
	if e.seen == nil {
		return nil
	}
	// winners has, for each group concerned, the row of its best value so far.
	winners := make(map[uint32]int)
	for _, id := range e.groups {
		if _, ok := winners[id]; !ok {
			winners[id] = e.challengers.Len()
			e.challengers.AppendBytes(e.value(id))
		}
	}
	ranks, err := e.collator.Rank(ctx, &e.challengers)
	if err != nil {
		return err
	}
	for row, id := range e.groups {
		if e.sign*(int(ranks[row])-int(ranks[winners[id]])) < 0 {
			winners[id] = row
			e.store(id, e.challengers.At(row))
		}
	}
	e.seen, e.groups, e.challengers = nil, nil, vector.Vector{}
	return nil
}

func (e *rankedExtreme) result(ctx context.Context, dst *vector.Vector, from, to int) error {
	if err := e.settle(ctx); err != nil {
		return err
	}
	return e.bytesExtreme.result(ctx, dst, from, to)
}
