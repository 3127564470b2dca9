package worker

import (
	"context"
	"maps"
	"slices"
	"time"
)

// A statement first runs without asking. If a peer's memory runs out, it lets go
// of everything and queues for that peer's turn. It holds nothing else while it
// waits, and those that it waits for never wait for it. Only an idle client can
// keep memory or connections for good, so each wait has a bound.

const turnMethod = "turn"

const (
	wholeQueue = 1 << 30
	// admitWait is the longest that a new statement stands behind the queue.
	admitWait = 30 * time.Second
	// stillness is how long the memory in use may stay the same before those who
	// hold it are taken to be waiting for their clients.
	stillness = 3 * time.Second
)

// Admit holds a new statement back while others queue for this peer's memory.
// The caller takes its first lease and then calls entered.
func (w *Worker) Admit(ctx context.Context) (entered func()) {
	if !w.queue.TryAcquire(1) {
		ctx, cancel := context.WithTimeout(ctx, admitWait)
		defer cancel()
		if w.queue.Acquire(ctx, 1) != nil {
			return func() {}
		}
	}
	return func() { w.queue.Release(1) }
}

// Turn waits until the statements that are ahead on a peer have ended, and keeps
// the next from starting until release. Crowded says that there were any.
func (w *Worker) Turn(ctx context.Context, peer string) (release func(), crowded bool, err error) {
	answer, release, err := w.standingCall(ctx, peer, turnMethod, nil)
	return release, err == nil && answer[0] == 1, err
}

func (w *Worker) serveTurn(ctx context.Context, _ []byte, send func([]byte) error) error {
	queued := !w.queue.TryAcquire(wholeQueue)
	if queued {
		if err := w.queue.Acquire(ctx, wholeQueue); err != nil {
			return err
		}
	}
	defer w.queue.Release(wholeQueue)
	answer := []byte{0}
	if w.outwait(ctx) || queued {
		answer[0] = 1
	}
	if err := send(answer); err != nil {
		return err
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// outwait returns once the statements that are here now have ended or lie still,
// and reports whether it saw one end.
func (w *Worker) outwait(ctx context.Context) (ended bool) {
	w.mu.Lock()
	ahead := slices.Collect(maps.Keys(w.statements))
	w.mu.Unlock()
	count, used, moved := len(ahead), w.Budget.Used(), time.Now()
	for tick := time.Tick(pollInterval); len(ahead) > 0 && time.Since(moved) < stillness && ctx.Err() == nil; {
		<-tick
		w.mu.Lock()
		ahead = slices.DeleteFunc(ahead, func(id string) bool { return w.statements[id] == nil })
		w.mu.Unlock()
		if now := w.Budget.Used(); now != used {
			used, moved = now, time.Now()
		}
	}
	return len(ahead) < count
}
