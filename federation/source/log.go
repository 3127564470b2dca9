package source

import (
	"context"
	"slices"
)

// Publisher is a Shard whose write-ahead log can be followed. Its snapshots are
// LoggedSnapshots.
type Publisher interface {
	Shard
	// Verify says what keeps the log from being followed, and its hint what to change.
	Verify(ctx context.Context) error
	// Published says how the log shows the changes to a table. If it does not show
	// them all, the error says why, and its hint what to change.
	Published(ctx context.Context, table *Table) (*Published, error)
	// Follow returns the log from now on. It waits for the transactions that are
	// writing. The upstream keeps nothing once the log is closed or lost.
	Follow(ctx context.Context) (Log, error)
	// Position returns the present moment.
	Position(ctx context.Context) (*Position, error)
}

// LoggedSnapshot is a Snapshot that has a place in a Log.
type LoggedSnapshot interface {
	Snapshot
	// Position is nil if the server that was read does not write the log.
	Position() *Position
	// Stamp changes with anything that could change a table unseen by the log.
	Stamp(table *Table) string
}

// Published is how a table appears in a Log, for as long as it has the Stamp.
type Published struct {
	Stamp string
	// Epoch must be the log's own, or the log may lack some of the changes.
	Epoch string
	// Relations are the IDs under which its changes come.
	Relations []uint32
	// Key has the columns that identify the old row of an update or a delete. If it
	// is empty, all do, and rows may repeat.
	Key []int
	// Missing has the columns whose values the log does not carry, and why.
	Missing map[int]error
}

// Position is a moment on a server: which transactions had ended, and how far the
// log had got. Transactions do not become visible in the order of the log, so only
// the first says what a snapshot sees.
type Position struct {
	// Server is equal for positions that can be compared.
	Server string
	// The transactions below Next had ended, but for those in Running, which is sorted.
	Next    uint64
	Running []uint64
	// Every commit that is visible lies before Inserted. The log can only be read as
	// far as it has been flushed, which an asynchronous commit does not wait for.
	Inserted uint64
}

// Sees reports whether a transaction had ended.
func (p *Position) Sees(xid uint64) bool {
	if xid >= p.Next {
		return false
	}
	_, running := slices.BinarySearch(p.Running, xid)
	return !running
}

// Covers reports whether p sees every transaction that other does.
func (p *Position) Covers(other *Position) bool {
	return p.Server == other.Server && p.Next >= other.Next && !slices.ContainsFunc(p.Running, other.Sees)
}

// Log is the committed transactions of a database, in the order of their commits.
type Log interface {
	// Start sees just the transactions that came before the log.
	Start() *Position
	// Epoch identifies the server and what it published when the log began.
	Epoch() string
	// Receive waits for the next entry. It is for one goroutine.
	Receive() (Entry, error)
	// Confirm lets the upstream drop what was received, and asks how far it has
	// read. An upstream that hears nothing for long ends the log.
	Confirm() error
	// Close also interrupts Receive.
	Close()
}

// EntryKind says what an Entry is.
type EntryKind uint8

// The kinds of entry. Changes come between a Begin and a Commit.
const (
	Progress EntryKind = iota
	Begin
	Commit
	Change
	Truncate
)

// Entry is one item of a Log. The receiver may keep it.
type Entry struct {
	Kind EntryKind
	// Reached, of a Progress, Begin or Commit, says that every commit that lies
	// before it has been received.
	Reached uint64
	// XID, of a Begin, is the low half of the transaction's number.
	XID uint32
	// Relation and the rows belong to a Change. An insert has no Old and a delete no
	// New. The Old of an update need only be right in the table's Key.
	Relation *Relation
	Old, New []Value
	// Partition is the ID of the relation that has the row, where that is not Relation.
	// It is only set for the first change there since that was attached or altered.
	Partition uint32
	// Truncated has the IDs of the relations of a Truncate.
	Truncated []uint32
}

// Relation names the values of a row in a Log.
type Relation struct {
	ID      uint32
	Columns []string
}

// Value is one column of a row in a Log.
type Value struct {
	// Binary is in PostgreSQL's binary format, or nil for NULL.
	Binary []byte
	// Absent says that the log does not have the value. In a new row, it is the
	// same as in the old one.
	Absent bool
}
