package joinexec

import (
	"context"
	"math"
	"slices"

	"starcast/internal/memory"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
	"starcast/joinexec/hashkey"
	"starcast/joinexec/kernel"
)

// Integer keys are looked up directly if they span no more than denseSpan values,
// or denseFactor for each row: a bitmap of that size beats a hash table.
const (
	denseSpan   = 1 << 20
	denseFactor = 256
)

// Table is the build side of a join. It never changes, so any number of runs may
// probe it at once.
//
// Each distinct key has an id: its rank in a bitmap if it is one dense integer,
// and otherwise its number in a hash table. With no keys, every row has id 0.
// The id past the last stands for a key that no row has.
type Table struct {
	account *memory.Account
	rows    int
	columns []*side
	keys    []*vector.Vector
	types   []sqltype.Type
	// nullKey says that some row is left out because a key of it is NULL.
	nullKey bool

	// lone, unless -1, is one of several keys that is unique by itself. Only it has ids.
	lone int

	dense  *kernel.Set
	hashed *hashkey.Table
	// screen, for one scattered integer key, spares most misses the hash table.
	screen *kernel.Screen

	// The rows with id i are members[starts[i]:starts[i+1]], or if starts is nil
	// only members[i].
	starts, members []uint32
	absent          uint32
	// nullRow is the row of NULLs that ends the columns of a Left or Single join.
	nullRow uint32
	// inOrder says that each id is its row, and absent is nullRow.
	inOrder bool
}

// Build makes the table that a probe reads. It keeps no reference to the batches
// but their dictionaries. The caller must Close it.
func Build(ctx context.Context, env *eval.Env, probe *Probe, batches []*vector.Batch) (*Table, error) {
	t := &Table{account: env.Memory.Budget().Open()}
	err := t.load(probe, batches)
	if err == nil {
		err = t.evaluateKeys(ctx, env, probe)
	}
	if err == nil {
		err = t.index(probe)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	t.arrange(probe)
	for _, column := range t.columns {
		if probe.Kind == Left || probe.Kind == Single {
			column.appendNull()
		}
	}
	return t, nil
}

// Close gives back the table's memory.
func (t *Table) Close() { t.account.Close() }

// Rows returns the number of rows that the table was built from.
func (t *Table) Rows() int { return t.rows }

func (t *Table) load(probe *Probe, batches []*vector.Batch) error {
	var size int64
	for _, b := range batches {
		t.rows += b.Rows
	}
	for i := range probe.Columns {
		measure := (*vector.Vector).FlatSize
		if sharesDictionary(batches, i) {
			measure = (*vector.Vector).Size
		}
		for _, b := range batches {
			size += measure(b.Columns[i])
		}
	}
	if t.rows >= math.MaxInt32 || size >= math.MaxInt32 {
		return sqlerr.New(sqlerr.OutOfMemory, "the build side of a join is larger than 2GB")
	}
	if err := t.account.Grow(size); err != nil {
		return err
	}
	for i, c := range probe.Columns {
		t.columns = append(t.columns, &side{t: c.Type, values: concatenate(c.Type, batches, i, t.rows)})
	}
	return nil
}

func sharesDictionary(batches []*vector.Batch, column int) bool {
	return !slices.ContainsFunc(batches, func(b *vector.Batch) bool {
		v := b.Columns[column]
		return v.Kind != vector.Dict || len(v.Nulls) > 0 || v.Values != batches[0].Columns[column].Values
	})
}

// concatenate joins one column of the batches. It stays a Dict if they share one.
func concatenate(t sqltype.Type, batches []*vector.Batch, column, rows int) *vector.Vector {
	parts := make([]*vector.Batch, len(batches))
	for i, b := range batches {
		parts[i] = &vector.Batch{Rows: b.Rows, Columns: b.Columns[column : column+1]}
	}
	if rows == 0 || !sharesDictionary(batches, column) {
		return vector.Concat([]sqltype.Type{t}, parts).Columns[0]
	}
	all := &vector.Vector{Kind: vector.Dict, Values: batches[0].Columns[column].Values, Codes: make([]uint32, 0, rows+1)}
	for _, b := range batches {
		all.Codes = append(all.Codes, b.Columns[column].Codes...)
	}
	return all
}

func (t *Table) evaluateKeys(ctx context.Context, env *eval.Env, probe *Probe) error {
	column := func(id expr.ColumnID) *vector.Vector {
		return t.columns[slices.IndexFunc(probe.Columns, func(c expr.Column) bool { return c.ID == id })].values.Slice(0, t.rows)
	}
	for _, key := range probe.Keys {
		t.types = append(t.types, key.Build.Type)
		if key.Build.Op == expr.OpColumn {
			t.keys = append(t.keys, column(key.Build.Column).Flat(&vector.Vector{}))
			continue
		}
		program, err := eval.Compile(env, key.Build)
		if err != nil {
			return err
		}
		all := &vector.Batch{Rows: t.rows}
		for _, c := range program.Columns() {
			all.Columns = append(all.Columns, column(c.ID))
		}
		values := vector.New(key.Build.Type)
		for from := 0; from < t.rows; from += vector.BatchSize {
			part, err := program.Eval(ctx, all.Slice(from, min(from+vector.BatchSize, t.rows)))
			if err != nil {
				return err
			}
			values.Append(part)
		}
		t.keys = append(t.keys, values)
		if err := t.account.Grow(values.Size()); err != nil {
			return err
		}
	}
	return nil
}

// index gives the keys ids, and lists the rows of each.
func (t *Table) index(probe *Probe) error {
	if err := t.account.Grow(12 * int64(t.rows)); err != nil {
		return err
	}
	rows, keys := t.matchable(probe)
	if t.lone = loneKey(probe, keys); t.lone >= 0 {
		keys = keys[t.lone : t.lone+1]
	}
	ids := make([]uint32, len(rows))
	distinct := min(len(rows), 1)
	var err error
	switch {
	case len(keys) == 0 || len(rows) == 0:
	case isDense(keys):
		t.dense = kernel.NewSet(keys[0].Ints)
		t.dense.Ranks(ids, keys[0].Ints)
		distinct, err = t.dense.Len(), t.account.Grow(kernel.SetSize(t.dense.Span()))
	default:
		distinct, err = t.hash(probe, keys, ids)
	}
	if err != nil {
		return err
	}
	t.members, t.absent, t.nullRow = make([]uint32, len(rows), len(rows)+1), uint32(distinct), uint32(t.rows)
	if distinct == len(rows) {
		for i, id := range ids {
			t.members[id] = rows[i]
		}
		t.members = append(t.members, t.nullRow)
		return nil
	}
	// A counting sort: each entry ends up as the start of the next id's rows.
	t.starts = make([]uint32, distinct+2)
	for _, id := range ids {
		t.starts[id+2]++
	}
	for i := 2; i < len(t.starts); i++ {
		t.starts[i] += t.starts[i-1]
	}
	for i, id := range ids {
		t.members[t.starts[id+1]] = rows[i]
		t.starts[id+1]++
	}
	t.starts = t.starts[:distinct+1]
	return nil
}

// arrange puts unique rows in the order of their ids, which spares each probing row
// a look-up, unless they are tracked by position or costly to move.
func (t *Table) arrange(probe *Probe) {
	if t.starts != nil {
		return
	}
	if t.inOrder = !t.nullKey && slices.IsSorted(t.members); t.inOrder || probe.Track ||
		slices.ContainsFunc(t.columns, func(c *side) bool { return c.values.Kind == vector.Bytes }) {
		return
	}
	moved := func(v *vector.Vector) *vector.Vector {
		out := &vector.Vector{}
		out.Gather(v, t.members[:t.absent])
		return out
	}
	for _, column := range t.columns {
		column.values = moved(column.values)
	}
	for i, key := range t.keys {
		t.keys[i] = moved(key)
	}
	for id := range t.members {
		t.members[id] = uint32(id)
	}
	t.inOrder, t.nullRow = true, t.absent
}

// matchable returns the rows that have no NULL where it cannot match, and their keys.
func (t *Table) matchable(probe *Probe) (rows []uint32, keys []*vector.Vector) {
	mask := kernel.Mask(nil).Ones(t.rows)
	for i, key := range t.keys {
		if !probe.Keys[i].NullSafe {
			dropNulls(key, mask)
		}
	}
	rows = mask.Positions(nil, 0)
	if t.nullKey = len(rows) < t.rows; !t.nullKey {
		return rows, t.keys
	}
	for _, key := range t.keys {
		kept := &vector.Vector{}
		kept.Gather(key, rows)
		keys = append(keys, kept)
	}
	return rows, keys
}

// dropNulls clears the bit of each NULL of a flat vector.
func dropNulls(v *vector.Vector, mask kernel.Mask) {
	for i, null := range v.Nulls {
		mask.ClearIf(uint32(i), null)
	}
}

func isInteger(keys []*vector.Vector) bool {
	return len(keys) == 1 && keys[0].Kind == vector.Ints && !keys[0].Numeric && !slices.Contains(keys[0].Nulls, true)
}

func isDense(keys []*vector.Vector) bool {
	if !isInteger(keys) {
		return false
	}
	span := uint64(slices.Max(keys[0].Ints) - slices.Min(keys[0].Ints))
	return span <= min(max(denseSpan, denseFactor*uint64(keys[0].Len())), kernel.MaxSetSpan)
}

// loneKey returns which of several keys is dense and unique, or -1. To look that up
// and compare the others costs less than to hash them all.
func loneKey(probe *Probe, keys []*vector.Vector) int {
	if probe.Kind != Inner || probe.Track || len(keys) < 2 || keys[0].Len() == 0 ||
		slices.ContainsFunc(probe.Keys, func(k Key) bool { return k.NullSafe || eval.CanFail(k.Build) }) {
		return -1
	}
	return slices.IndexFunc(keys, func(key *vector.Vector) bool {
		return isDense([]*vector.Vector{key}) && kernel.NewSet(key.Ints).Len() == key.Len()
	})
}

// narrowed returns the probe as the table serves it.
func (t *Table) narrowed(probe *Probe) *Probe {
	if t.lone < 0 {
		return probe
	}
	narrow := *probe
	var others []*expr.Expr
	for i, key := range probe.Keys {
		if i != t.lone {
			others = append(others, expr.Operator("=", sqltype.Bool, key.Probe, key.Build))
		}
	}
	narrow.Keys, narrow.Residual = probe.Keys[t.lone:t.lone+1], expr.And(append(others, probe.Residual.Conjuncts()...)...)
	return &narrow
}

func (t *Table) hash(probe *Probe, keys []*vector.Vector, ids []uint32) (distinct int, err error) {
	var sought []sqltype.Type
	for _, key := range probe.Keys {
		sought = append(sought, key.Probe.Type)
	}
	t.hashed = hashkey.NewShared(t.types, sought, t.account)
	t.hashed.Expect(len(ids))
	all := &vector.Batch{Rows: len(ids), Columns: keys}
	for from := 0; from < len(ids); from += vector.BatchSize {
		to := min(from+vector.BatchSize, len(ids))
		if _, err := t.hashed.Insert(all.Slice(from, to).Columns, ids[from:to]); err != nil {
			return 0, err
		}
	}
	if isInteger(keys) {
		t.screen, err = kernel.NewScreen(keys[0].Ints), t.account.Grow(kernel.ScreenSize(len(ids)))
	}
	return t.hashed.Len(), err
}

// distinct returns the number of ids.
func (t *Table) distinct() int { return int(t.absent) }

// rowsOf returns the rows that have an id.
func (t *Table) rowsOf(id uint32) []uint32 {
	if t.starts == nil {
		return t.members[id : id+1]
	}
	return t.members[t.starts[id]:t.starts[id+1]]
}

// Keys returns the distinct values of one key that are not NULL, flat.
func (t *Table) Keys(key int) (*vector.Vector, error) {
	var rows []uint32
	for id := range t.distinct() {
		if row := t.rowsOf(uint32(id))[0]; !t.keys[key].IsNull(int(row)) {
			rows = append(rows, row)
		}
	}
	values := &vector.Vector{}
	values.Gather(t.keys[key], rows)
	if values.Nulls = nil; len(t.keys) == 1 || len(rows) == 0 {
		return values, nil
	}
	seen := hashkey.New(t.types[key:key+1], t.account)
	defer seen.Close()
	if _, err := seen.Insert([]*vector.Vector{values}, nil); err != nil {
		return nil, err
	}
	once := &vector.Vector{}
	once.Gather(values, seen.Fresh())
	return once, nil
}
