package broadcaster

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"starcast/cluster"
	"starcast/internal/sqlerr"
)

const blockMethod = "broadcaster.block"

// blockRequest asks for a block. The answer is its bytes, or no message from a
// peer that lacks it.
type blockRequest struct {
	Block BlockInfo
	// Route is set when the peer is asked as a parent, and so must itself get
	// the block if it lacks it.
	Route Route `json:",omitempty"`
}

// fetch returns a block's bytes, from this peer, its parent, the origin or any
// other peer on the route, in that order.
func (b *Broadcaster) fetch(ctx context.Context, k *block, route Route) ([]byte, error) {
	b.mu.Lock()
	data, g := k.data, k.fetching[route.key()]
	if data == nil && g == nil {
		g = newGate()
		k.fetching[route.key()] = g
	}
	b.mu.Unlock()
	if data != nil {
		return data, nil
	}
	if err := g.enter(ctx); err != nil {
		return nil, err
	}
	defer g.leave()

	self := b.node.Name()
	parent := route.parent(self)
	var failure error
	for i, peer := range slices.Concat([]string{parent}, route) {
		if data := b.dataOf(k); data != nil {
			return data, nil
		}
		// The parent comes up twice, which gives a damaged transfer a second try.
		if _, lost := errors.AsType[*cluster.UnreachableError](failure); peer == self || lost && peer == parent {
			continue
		}
		request := blockRequest{Block: k.info}
		if i == 0 && parent != route[0] {
			request.Route = route
		}
		data, err := b.ask(ctx, peer, request)
		if data != nil {
			return data, b.store(k, data)
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		// The origin has every block, so its failure is the one that explains.
		if err != nil && (failure == nil || peer == route[0]) {
			failure = err
		}
	}
	if failure == nil {
		failure = sqlerr.New(sqlerr.ObjectNotInPrerequisiteState, "no peer has broadcast block %.12s", k.info.Hash)
	}
	return nil, failure
}

// ask returns a block that is checked, or nil.
func (b *Broadcaster) ask(ctx context.Context, peer string, request blockRequest) (data []byte, err error) {
	text, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	err = b.node.Call(ctx, peer, blockMethod, text, func(message []byte) error {
		if hashOf(message) != request.Block.Hash {
			b.options.Logger.Warn("a peer sent a corrupt broadcast block", "peer", peer, "block", request.Block.Hash)
			return sqlerr.New(sqlerr.DataCorrupted, "peer %q sent a corrupt broadcast block", peer)
		}
		data = message
		return nil
	})
	return data, err
}

func (b *Broadcaster) serveBlock(ctx context.Context, text []byte, send func([]byte) error) error {
	var request blockRequest
	if err := json.Unmarshal(text, &request); err != nil {
		return sqlerr.New(sqlerr.ProtocolViolation, "the request for a broadcast block is malformed: %w", err)
	}
	if request.Route != nil {
		err := b.prefetch(request.Block, request.Route, func(k *block) error {
			_, err := b.fetch(ctx, k, request.Route)
			return err
		})
		if err != nil {
			return err
		}
	}
	var data []byte
	b.mu.Lock()
	k := b.blocks[request.Block.Hash]
	if k != nil {
		data = k.data
	}
	b.mu.Unlock()
	if data == nil {
		return nil
	}
	k.sent.Add(int64(len(data)))
	return send(data)
}

// prefetch has load fill a block for which no table here may be asking yet, and
// then keeps it for that table.
func (b *Broadcaster) prefetch(info BlockInfo, route Route, load func(*block) error) error {
	if err := checkBlocks(route, info); err != nil {
		return err
	}
	b.mu.Lock()
	k := b.ref(info)
	b.mu.Unlock()
	err := load(k)

	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.claimed(k) {
		b.keepEarly(k)
	}
	b.unref(k)
	return err
}

// claimed reports whether a table has the block. It needs b.mu.
func (b *Broadcaster) claimed(k *block) bool {
	for _, e := range b.entries {
		if slices.Contains(e.blocks, k) {
			return true
		}
	}
	return false
}
