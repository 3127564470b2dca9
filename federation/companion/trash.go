package companion

import (
	"context"
	"slices"
	"sync"
)

// trash holds objects that we no longer need, but that a client may be holding
// by a lock or a temp view.
type trash struct {
	mu    sync.Mutex
	items []rubbish
}

type rubbish struct {
	drop string
	// oid is set for a retired shadow.
	oid uint32
}

func (t *trash) add(items ...rubbish) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.items = append(t.items, items...)
}

// empty drops whatever nobody holds, and tells dropped of each OID.
func (t *trash) empty(ctx context.Context, conn *Conn, dropped func(oid uint32)) {
	t.mu.Lock()
	items := t.items
	t.items = nil
	t.mu.Unlock()
	// Dropping one item can free another.
	for before := 0; before != len(items); {
		before = len(items)
		items = slices.DeleteFunc(items, func(item rubbish) bool {
			if conn.exec(ctx, "SET LOCAL lock_timeout = '1ms';"+item.drop) != nil {
				return false
			}
			dropped(item.oid)
			return true
		})
	}
	t.add(items...)
}
