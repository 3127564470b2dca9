// Package broadcaster gives every peer the same version of a table. A table
// travels as compressed Arrow blocks that are named by their checksums, so
// equal content is stored once and any peer can be asked for it. Gossip starts
// the blocks moving early, and Get pulls what has not arrived, so nothing waits
// on gossip. The package knows no SQL, and nothing of where rows come from.
package broadcaster

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"starcast/cluster"
	"starcast/internal/memory"
)

// Options configure a Broadcaster. A zero field means the default.
type Options struct {
	// BlockSize is the bytes of rows in a block, before compression: 4 MB.
	BlockSize int64
	// Retain is the most memory that tables not in use keep, in the hope of
	// being wanted again: an eighth of the budget.
	Retain int64
	Logger *slog.Logger // nil logs nothing
}

// maxIdleTables bounds the small tables that are kept, which Retain alone would
// let run into the millions.
const maxIdleTables = 256

// Broadcaster holds one peer's broadcast tables. It is safe for concurrent use.
type Broadcaster struct {
	node    *cluster.Node
	budget  *memory.Budget
	options Options

	ctx    context.Context // of work in the background; ends at Close
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	serial atomic.Int64 // numbers the tables that have no checksum

	mu      sync.Mutex
	entries map[identity]*entry
	blocks  map[Hash]*block
	// early holds the blocks that have come ahead of their table, each with
	// the timer that lets it go if the table never follows.
	early map[*block]*time.Timer
	clock int64 // counts releases, to order evictions
	// publishing has the calls of Share that others may wait for.
	publishing map[Label]chan struct{}
}

type identity struct{ name, version string }

// entry is one version of a table on this peer.
type entry struct {
	identity
	rows, bytes int64
	blocks      []*block

	// Broadcaster.mu guards these.
	pins      int
	hits      int64
	released  int64  // the clock when it was last released
	loaded    bool   // every block is decoded
	dropped   bool   // it goes as soon as it has no pin
	announced string // the route along which it was last announced
	derived   map[string]*derived
	labels    []labelling
}

// isLocal reports whether the table has no checksum, so that only a label finds it again.
func (e *entry) isLocal() bool { return len(e.blocks) > 0 && e.blocks[0].info.Hash == "" }

// New returns a broadcaster that serves blocks to the node's peers, and charges
// all that it holds to the budget.
func New(node *cluster.Node, budget *memory.Budget, options Options) *Broadcaster {
	options.BlockSize = cmp.Or(options.BlockSize, 4<<20)
	options.Retain = cmp.Or(options.Retain, budget.Limit()/8)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	b := &Broadcaster{
		node: node, budget: budget, options: options,
		entries: map[identity]*entry{}, blocks: map[Hash]*block{}, early: map[*block]*time.Timer{},
		publishing: map[Label]chan struct{}{},
	}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	node.Handle(blockMethod, b.serveBlock)
	node.Subscribe(newsTopic, b.hear)
	return b
}

// Close stops the work in the background and frees every table, each that is
// pinned as soon as it is released.
func (b *Broadcaster) Close() {
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	b.tasks.Wait()
	b.Evict(b.budget.Limit())
}

// background starts work that only ever saves time, unless b is closed.
func (b *Broadcaster) background(work func(ctx context.Context) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil {
		return
	}
	b.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(b.ctx, earlyLife)
		defer cancel()
		if err := work(ctx); err != nil {
			b.options.Logger.Debug("could not spread a broadcast ahead of its query", "error", err)
		}
	})
}

// Info describes one version of a table on this peer.
type Info struct {
	Name, Version string
	Rows          int64
	Bytes         int64 // of the rows, decoded
	Blocks        int
	Pins          int
	Hits          int64 // times that it was wanted and was already here
	BytesSent     int64 // of its blocks, from this peer to others
}

// List returns the tables on this peer, in order of name and version.
func (b *Broadcaster) List() []Info {
	b.mu.Lock()
	defer b.mu.Unlock()
	infos := make([]Info, 0, len(b.entries))
	for _, e := range b.entries {
		info := Info{Name: e.name, Version: e.version, Rows: e.rows, Bytes: e.bytes, Blocks: len(e.blocks), Pins: e.pins, Hits: e.hits}
		counted := map[*block]bool{}
		for _, k := range e.blocks {
			if !counted[k] {
				counted[k] = true
				info.BytesSent += k.sent.Load()
			}
		}
		infos = append(infos, info)
	}
	slices.SortFunc(infos, func(x, y Info) int { return cmp.Or(cmp.Compare(x.Name, y.Name), cmp.Compare(x.Version, y.Version)) })
	return infos
}
