package broadcaster

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/pierrec/lz4/v4"

	"starcast/internal/memory"
	"starcast/internal/sqlerr"
	"starcast/internal/vector"
	"starcast/internal/vector/arrowipc"
)

const (
	// minCompressed is the size below which compression saves no packet.
	minCompressed = 1 << 10
	// maxRatio is the most that LZ4 can shrink its input.
	maxRatio = 255
	// earlyLife is how long a block waits for the table that it belongs to.
	earlyLife = 5 * time.Minute
)

// block is some rows of one or more tables. The fields that are not atomic
// belong to Broadcaster.mu, except that decoding guards batches and decoded.
type block struct {
	info    BlockInfo // zero if the block never leaves this peer
	refs    int
	account *memory.Account
	sent    atomic.Int64

	data    []byte        // as it is sent, and checked
	arrived chan struct{} // closed when data is set
	// fetching has a gate for each route. With one for all, two peers that are
	// each other's parent in two routes could wait on each other.
	fetching map[string]gate

	decoding gate
	decoded  bool
	batches  []*vector.Batch
}

// gate is a mutex that a context can give up on. Whoever enters does what is
// still undone, so one query's cancellation never fails another.
type gate chan struct{}

func newGate() gate { return make(gate, 1) }

func (g gate) enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (g gate) leave() { <-g }

// ref returns the block with the given checksum, which is empty if it is new,
// and keeps it until unref. It needs b.mu.
func (b *Broadcaster) ref(info BlockInfo) *block {
	k := b.blocks[info.Hash]
	if k == nil {
		k = &block{info: info, account: b.budget.Open(), arrived: make(chan struct{}), fetching: map[string]gate{}, decoding: newGate()}
		if info.Hash != "" {
			b.blocks[info.Hash] = k
		}
	}
	k.refs++
	return k
}

// unref returns the bytes freed. It needs b.mu.
func (b *Broadcaster) unref(k *block) (freed int64) {
	if k.refs--; k.refs > 0 {
		return 0
	}
	delete(b.blocks, k.info.Hash)
	freed = k.account.Used()
	k.account.Close()
	return freed
}

// keepEarly holds a block that no table may have claimed yet. It needs b.mu.
func (b *Broadcaster) keepEarly(k *block) {
	if b.early[k] != nil || k.data == nil || b.ctx.Err() != nil {
		return
	}
	k.refs++
	b.early[k] = time.AfterFunc(earlyLife, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.forgetEarly(k)
	})
}

// forgetEarly undoes keepEarly, if that was done. It needs b.mu.
func (b *Broadcaster) forgetEarly(k *block) (freed int64) {
	timer := b.early[k]
	if timer == nil {
		return 0
	}
	timer.Stop()
	delete(b.early, k)
	return b.unref(k)
}

func (b *Broadcaster) dataOf(k *block) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return k.data
}

// store gives a block its bytes, which the caller has checked.
func (b *Broadcaster) store(k *block, data []byte) error {
	if data == nil || b.dataOf(k) != nil {
		return nil
	}
	if err := b.reserve(k.account, int64(len(data))); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if k.data != nil {
		k.account.Shrink(int64(len(data)))
		return nil
	}
	k.data = data
	close(k.arrived)
	return nil
}

// setBatches gives a block its rows, unless it has them, and reserves their
// size before it calls rows for them.
func (b *Broadcaster) setBatches(ctx context.Context, k *block, size int64, rows func() ([]*vector.Batch, error)) error {
	if err := k.decoding.enter(ctx); err != nil {
		return err
	}
	defer k.decoding.leave()
	if k.decoded {
		return nil
	}
	if err := b.reserve(k.account, size); err != nil {
		return err
	}
	batches, err := rows()
	if err != nil {
		k.account.Shrink(size)
		return err
	}
	k.batches, k.decoded = batches, true
	return nil
}

func encodeBlock(batches []*vector.Batch) (BlockInfo, []byte, error) {
	raw, err := arrowipc.Encode(batches)
	if err != nil {
		return BlockInfo{}, nil, err
	}
	data := raw
	if len(raw) >= minCompressed {
		// Compression fails for want of room if it would save nothing.
		packed := make([]byte, len(raw)-1)
		if n, err := lz4.CompressBlock(raw, packed, nil); err == nil && n > 0 {
			data = append([]byte(nil), packed[:n]...)
		}
	}
	return BlockInfo{Hash: hashOf(data), Size: int64(len(data)), Raw: int64(len(raw))}, data, nil
}

// decodeBlock never makes more than the size that the block was announced with.
func decodeBlock(info BlockInfo, data []byte) ([]*vector.Batch, error) {
	if info.Raw != info.Size {
		raw := make([]byte, info.Raw)
		if n, err := lz4.UncompressBlock(data, raw); err != nil || n != len(raw) {
			return nil, sqlerr.New(sqlerr.DataCorrupted, "a broadcast block does not have its announced size of %d bytes", info.Raw)
		}
		data = raw
	}
	return arrowipc.Decode(data)
}

// checkBlocks refuses what no publisher announces.
func checkBlocks(route Route, blocks ...BlockInfo) error {
	valid := len(route) > 0
	for _, info := range blocks {
		valid = valid && info.Hash != "" && info.Size > 0 && info.Raw >= info.Size && info.Raw/maxRatio <= info.Size
	}
	if !valid {
		return sqlerr.New(sqlerr.ProtocolViolation, "the announcement of a broadcast is malformed")
	}
	return nil
}
