package worker

import (
	"context"
	"slices"

	"starcast/internal/memory"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec"
	"starcast/joinexec/expr"
	"starcast/joinexec/spill"
)

const (
	// partitionShare is the part of the budget that a partition's build rows may
	// take. Their hash table takes a few times as much again.
	partitionShare = 16
	// maxSplits is how often a partition is split again. What is still too large
	// after that has one key, which no hash can divide.
	maxSplits = 2
)

// side yields one input of a join, from any number of goroutines. Emit may keep
// the batches.
type side = func(ctx context.Context, emit Emit) error

// runPartition runs the task for one partition. In a join, the first of the
// fragment's builds is the same partition of another exchange.
func (r *run) runPartition(ctx context.Context, partition Partition, shared builds, emit Emit) error {
	probe := func(ctx context.Context, emit Emit) error { return r.fetch(ctx, r.Source, partition, emit) }
	if len(r.Builds) == 0 || r.Builds[0].Broadcast != nil {
		return r.chain(ctx, r.Fragment.Pipelines, 0, shared, Merge(probe), emit)
	}
	source := r.Builds[0]
	share := source.Holdings.Partition(partition.Number)
	if partition.Build != nil {
		share.Rows = partition.Build
	}
	build := func(ctx context.Context, emit Emit) error { return r.fetch(ctx, source.Exchange, share, emit) }
	return r.joinSides(ctx, build, probe, 1, shared, emit)
}

// joinSides joins in memory if the build side fits, and otherwise splits both
// sides at the given level and joins the pieces.
func (r *run) joinSides(ctx context.Context, build, probe side, level int, shared builds, emit Emit) error {
	spec, sliced := r.Fragment.Builds[0].Probe, r.Fragment.Builds[0].Divisible()
	if level > maxSplits && sliced {
		return r.joinSlices(ctx, build, probe, shared, emit)
	}
	held := &heldSide{
		pieces: r.newPieces(spec.Columns, spec.Keys, func(k joinexec.Key) *expr.Expr { return k.Build }, level),
		room:   r.Budget.Limit() / partitionShare, divisible: level <= maxSplits, account: r.Budget.Open(),
	}
	defer held.pieces.Close()
	defer held.account.Close()
	if err := build(ctx, InTurn(held.add)); err != nil {
		return err
	}
	if !held.divided {
		table, err := joinexec.Build(ctx, r.statement.env, spec, held.rows)
		if err == nil {
			return r.probeOnce(ctx, table, held.rows, probe, shared, emit)
		}
		if err := held.divide(err); err != nil {
			return err
		}
	}
	probing := r.newPieces(r.Fragment.Pipelines[0].Input, spec.Keys, func(k joinexec.Key) *expr.Expr { return k.Probe }, level)
	defer probing.Close()
	if err := probe(ctx, InTurn(probing.add)); err != nil {
		return err
	}
	readProbe := probing.Drain
	if level == maxSplits && sliced {
		readProbe = probing.Read
	}
	for i := range spill.Fanout {
		if err := r.joinSides(ctx, held.pieces.piece(i, held.pieces.Drain), probing.piece(i, readProbe), level+1, shared, emit); err != nil {
			return err
		}
	}
	return nil
}

// probeOnce runs the pipelines with the table that was built from rows, and closes it.
func (r *run) probeOnce(ctx context.Context, table *joinexec.Table, rows []*vector.Batch, probe side, shared builds, emit Emit) error {
	defer table.Close()
	b := builds{tables: slices.Clone(shared.tables), rows: slices.Clone(shared.rows)}
	b.tables[0], b.rows[0] = table, rows
	return r.chain(ctx, r.Fragment.Pipelines, 0, b, Merge(probe), emit)
}

// joinSlices joins as much of the build side as fits at a time, and reads the probe
// side again for each slice. It is for a key that has too many rows for memory.
func (r *run) joinSlices(ctx context.Context, build, probe side, shared builds, emit Emit) error {
	account := r.Budget.Open()
	defer account.Close()
	var rows []*vector.Batch
	join := func() error {
		defer account.Close()
		slice := rows
		if rows = nil; slice == nil {
			return nil
		}
		table, err := joinexec.Build(ctx, r.statement.env, r.Fragment.Builds[0].Probe, slice)
		if err != nil {
			return err
		}
		return r.probeOnce(ctx, table, slice, probe, shared, emit)
	}
	err := build(ctx, InTurn(func(batch *vector.Batch) error {
		rows = append(rows, batch)
		if err := account.Grow(batch.Size()); err != nil || account.Used() < r.Budget.Limit()/partitionShare {
			return err
		}
		return join()
	}))
	if err != nil {
		return err
	}
	return join()
}

// heldSide keeps a build side whole for as long as it fits.
type heldSide struct {
	rows               []*vector.Batch
	account            *memory.Account
	room               int64
	divisible, divided bool
	pieces             *pieces
}

var errNoRoom = sqlerr.New(sqlerr.OutOfMemory, "a partition has outgrown its share of memory")

func (h *heldSide) add(batch *vector.Batch) error {
	if h.divided {
		return h.pieces.add(batch)
	}
	h.rows = append(h.rows, batch)
	if err := h.account.Grow(batch.Size()); err != nil {
		return h.divide(err)
	}
	if h.divisible && h.account.Used() > h.room {
		return h.divide(errNoRoom)
	}
	return nil
}

// divide moves the rows to the pieces if that answers cause, and else returns it.
func (h *heldSide) divide(cause error) error {
	if !h.divisible || !sqlerr.Is(cause, sqlerr.OutOfMemory) {
		return cause
	}
	rows := h.rows
	h.rows, h.divided = nil, true
	h.account.Close()
	for _, batch := range rows {
		if err := h.pieces.add(batch); err != nil {
			return err
		}
	}
	return nil
}

// pieces is one side of a partition, split by its keys.
type pieces struct {
	*spill.Partitions
	// order has the side's columns as they are stored: keys first.
	order []int
	width int
}

func (r *run) newPieces(columns []expr.Column, keys []joinexec.Key, column func(joinexec.Key) *expr.Expr, level int) *pieces {
	p := &pieces{width: len(columns)}
	for _, key := range keys {
		p.order = append(p.order, slices.IndexFunc(columns, func(c expr.Column) bool { return c.ID == column(key).Column }))
	}
	for i := range columns {
		if !slices.Contains(p.order, i) {
			p.order = append(p.order, i)
		}
	}
	var types []sqltype.Type
	for _, i := range p.order {
		types = append(types, columns[i].Type)
	}
	p.Partitions = spill.NewPartitions(r.statement.env, types, len(keys), level)
	return p
}

func (p *pieces) add(batch *vector.Batch) error {
	stored := &vector.Batch{Rows: batch.Rows}
	for _, i := range p.order {
		stored.Columns = append(stored.Columns, batch.Columns[i])
	}
	return p.Add(0, stored)
}

// piece returns one piece as read, which is Drain or Read, gives it.
func (p *pieces) piece(number int, read func(int, Emit) error) side {
	return func(_ context.Context, emit Emit) error {
		return read(number, func(stored *vector.Batch) error {
			batch := &vector.Batch{Rows: stored.Rows, Columns: make([]*vector.Vector, p.width)}
			for position, i := range p.order {
				batch.Columns[i] = stored.Columns[position]
			}
			return emit(batch)
		})
	}
}
