package follow

import (
	"maps"
	"slices"
	"time"

	"starcast/federation/source"
)

const (
	// beat is how often a follower asks its shard for the present position.
	beat = time.Second
	// history is how old a snapshot can be and still be shown a table that has changed.
	history = 5 * time.Second
)

// moment is a position and when it was learned.
type moment struct {
	*source.Position
	at time.Time
}

// progress says for which snapshots the log has delivered every commit.
type progress struct {
	reached uint64
	// proven is the latest such snapshot, and past has earlier ones, oldest first.
	proven moment
	past   []moment
	// committed has the transactions delivered whole that proven does not see, and
	// current is the one being delivered, or 0.
	committed map[uint64]bool
	current   uint64
	// awaited are positions that the log has yet to get to, oldest first.
	awaited []moment
}

func newProgress(start moment) *progress {
	return &progress{reached: start.Inserted, proven: start, committed: map[uint64]bool{}}
}

// advance takes in a Begin, a Commit or a Progress.
func (p *progress) advance(entry source.Entry) {
	switch entry.Kind {
	case source.Begin:
		// No two transactions that matter are 2^31 apart.
		p.current = p.proven.Next + uint64(int32(entry.XID-uint32(p.proven.Next)))
	case source.Commit:
		p.committed[p.current], p.current = true, 0
	}
	p.reached = max(p.reached, entry.Reached)
	for len(p.awaited) > 0 && p.prove(p.awaited[0]) {
		p.awaited = p.awaited[1:]
	}
}

// prove reports whether all that m sees has been delivered.
func (p *progress) prove(m moment) bool {
	if !p.proven.Covers(m.Position) && p.reached < m.Inserted && !p.accountsFor(m.Position) {
		return false
	}
	if !m.Covers(p.proven.Position) || m.at.Before(p.proven.at) {
		return true
	}
	p.proven = m
	maps.DeleteFunc(p.committed, func(xid uint64, _ bool) bool { return m.Sees(xid) })
	if len(p.past) == 0 || m.at.Sub(p.past[len(p.past)-1].at) > beat/2 {
		p.past = append(p.past, m)
	}
	for len(p.past) > 1 && m.at.Sub(p.past[1].at) > history {
		p.past = p.past[1:]
	}
	return true
}

// accountsFor reports whether each transaction that position sees, and proven does
// not, has been delivered. That spares a wait for the end of the log, where the
// writes of open transactions can lie unflushed for seconds.
func (p *progress) accountsFor(position *source.Position) bool {
	lacks := func(xid uint64) bool { return position.Sees(xid) && !p.committed[xid] }
	for xid := position.Next; xid > p.proven.Next; xid-- {
		if lacks(xid - 1) {
			return false
		}
	}
	return !slices.ContainsFunc(p.proven.Running, lacks)
}

// horizon returns a position that all snapshots within history cover, or nil.
func (p *progress) horizon() *source.Position {
	if len(p.past) == 0 || p.proven.at.Sub(p.past[0].at) <= history {
		return nil
	}
	return p.past[0].Position
}

// seesDelivered returns a test of whether a snapshot sees all that has been
// delivered by now, even in part.
func (p *progress) seesDelivered() func(*source.Position) bool {
	proven, xids := p.proven.Position, slices.AppendSeq([]uint64{p.current}, maps.Keys(p.committed))
	return func(position *source.Position) bool {
		return position.Covers(proven) && !slices.ContainsFunc(xids, func(xid uint64) bool { return !position.Sees(xid) })
	}
}

// lag returns for how long the log is known to have been behind, or has not been
// shown to be up to date.
func (p *progress) lag(now time.Time) time.Duration {
	if len(p.awaited) > 0 {
		return now.Sub(p.awaited[0].at)
	}
	return max(now.Sub(p.proven.at)-2*beat, 0)
}
