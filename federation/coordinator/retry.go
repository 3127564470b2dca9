package coordinator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"starcast/cluster"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
)

// Limits on starting a statement again.
const (
	maxReplans  = 64 // for broadcasts that turned out too large
	maxFailures = 4  // for lost peers and connections, and changed tables
	maxCuts     = 2  // for lost connections alone
	maxTurns    = 16 // for memory that others held
	// turnWait is the longest that a statement queues for memory.
	turnWait = 10 * time.Minute
)

const (
	undefinedFunction = "42883"
	undefinedObject   = "42704"
)

// lessons are what failed attempts at a statement have taught.
type lessons struct {
	measured map[int]int64
	// avoid has the peers that were lost, and down the databases.
	avoid, down []string
	// inOrder says to take snapshots one at a time, and eager to put none off.
	inOrder, eager bool
	// plain says to send the upstreams no expressions.
	plain bool
	// turn, if set, gives up the statement's turn at a peer's memory.
	turn                           func()
	replans, failures, cuts, turns int
	notices                        []*sqlerr.Error
}

func (l *lessons) endTurn() {
	if l.turn != nil {
		l.turn()
		l.turn = nil
	}
}

// downError says that a database could not be connected to.
type downError struct {
	error
	database string
}

func (e *downError) Unwrap() error { return e.error }

// markDown adds to a failure to connect which database it was.
func markDown(err error, database string) error {
	if sqlerr.Is(err, sqlerr.UnableToConnect) {
		return &downError{error: err, database: database}
	}
	return err
}

// retry calls attempt until it succeeds, and then leaves it the execution to
// close, or until it fails in a way that teaches nothing.
func (c *Coordinator) retry(ctx context.Context, request *Request, query *query, attempt func(*execution) error) error {
	known := &lessons{measured: map[int]int64{}, avoid: c.Worker.Node.Silent()}
	defer known.endTurn()
	for {
		x, err := c.newExecution(ctx, request, query, known)
		if err != nil {
			return err
		}
		if err = attempt(x); err == nil {
			return nil
		}
		x.close()
		again := ctx.Err() == nil && x.learn(ctx, err)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !again {
			return err
		}
		c.Log.Debug("starting statement again", "query", query.ID, "cause", err)
	}
}

// learn reports whether another attempt can do better than the one that failed.
func (x *execution) learn(ctx context.Context, err error) bool {
	known, code := x.known, sqlerr.From(err).Code
	if large, ok := errors.AsType[*tooLargeError](err); ok {
		return x.replan(large)
	}
	if code == sqlerr.OutOfMemory {
		if b := x.heaviest(); b != nil {
			return x.replan(&tooLargeError{Broadcast: b, outOfMemory: true})
		}
		return x.queue(ctx)
	}
	if errors.Is(err, errBusy) {
		known.inOrder = true
		return true
	}
	// Another snapshot would not be the transaction's.
	movable := x.request.Transaction == nil
	if code == sqlerr.TooManyConnections && movable && !known.eager && !x.queries.hasSibling(x.query) {
		// It may be a snapshot that was put off, and then needed out of order.
		known.inOrder, known.eager = true, true
		return true
	}
	lost, isLost := errors.AsType[*cluster.UnreachableError](err)
	if isLost && lost.Declined && movable && !slices.Contains(known.avoid, lost.Peer) {
		// While the peers reload, any number of them may decline a source.
		known.avoid = append(known.avoid, lost.Peer)
		return true
	}
	if down, ok := errors.AsType[*downError](err); ok && movable && !slices.Contains(known.down, down.database) {
		known.down = append(known.down, down.database)
		return x.canDoWithout(down.database)
	}
	if known.failures++; known.failures > maxFailures {
		return false
	}
	switch {
	case code == sqlerr.SchemaChanged:
		_, err := x.Worker.Catalogs.Refresh(ctx, x.sourceNames()...)
		return err == nil
	case (code == undefinedFunction || code == undefinedObject) && !known.plain:
		// An upstream is older than the companion.
		known.plain = true
		return true
	case isLost && movable:
		known.avoid = append(known.avoid, lost.Peer)
		return true
	}
	known.cuts++
	return movable && code == sqlerr.ConnectionFailure && known.cuts <= maxCuts
}

// replan tells the planner of a side that it must not broadcast.
func (x *execution) replan(large *tooLargeError) bool {
	known, limit := x.known, large.Limit
	notice := sqlerr.Notice("%q is too large to broadcast, so its join is planned again", large.Name).
		WithDetail("It has more than %s after filters and projection.", config.FormatSize(limit))
	if large.outOfMemory {
		notice = notice.WithDetail("It does not fit in the memory that is left.")
	}
	// The planner explains a hint that is over its limit.
	if large.Hint == "" || large.outOfMemory {
		known.notices = append(known.notices, notice)
	}
	known.measured[large.Relation] = limit + 1
	known.replans++
	return known.replans <= maxReplans
}

// queue waits for a turn on the peer whose memory ran out. It reports false once
// the statement has failed with that peer to itself.
func (x *execution) queue(ctx context.Context) bool {
	known := x.known
	known.endTurn()
	if known.turns++; known.turns > maxTurns {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, turnWait)
	defer cancel()
	release, crowded, err := x.Worker.Turn(ctx, cmp.Or(x.short, x.self()))
	known.turn = release
	// Those that took the memory at the first try may have failed as well, and gone.
	return err == nil && (crowded || known.turns == 1)
}
