package broadcaster

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
)

const newsTopic = "broadcaster.news"

// tell passes news to this peer's children on the route, who pass it to theirs.
// News is an Announcement as a line of JSON, followed by the bytes of the only
// block if there is just one. An announcement without a Version tells of a block
// of a table that is still being written.
func (b *Broadcaster) tell(a Announcement, only *block, data []byte) {
	children := a.Route.children(b.node.Name())
	if len(children) == 0 {
		return
	}
	a.Pushed = false
	line, _ := json.Marshal(a) // strings and numbers always marshal
	news := slices.Concat(line, []byte{'\n'}, data)
	for _, child := range children {
		b.background(func(context.Context) error {
			if only != nil {
				only.sent.Add(int64(len(data)))
			}
			return b.node.Send(child, newsTopic, news)
		})
	}
}

// hear acts on news, so that the table is here when its query comes.
func (b *Broadcaster) hear(news []byte) {
	b.background(func(ctx context.Context) error {
		var a Announcement
		line, data, _ := bytes.Cut(news, []byte{'\n'})
		if err := json.Unmarshal(line, &a); err != nil {
			return err
		}
		if err := checkBlocks(a.Route, a.Blocks...); err != nil || len(a.Blocks) == 0 {
			return err
		}
		if len(data) == 0 {
			data = nil
			b.tell(a, nil, nil)
		}
		if a.Version == "" {
			return b.prefetch(a.Blocks[0], a.Route, func(k *block) error { return b.loadBlock(ctx, k, a.Route) })
		}
		t, err := b.get(ctx, a, data)
		if err != nil {
			return err
		}
		defer t.Release()
		if data != nil {
			only := t.entry.blocks[0]
			b.tell(a, only, b.dataOf(only))
		}
		return nil
	})
}
