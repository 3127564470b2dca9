package colcache

import (
	"math"
	"slices"
	"sync/atomic"

	"starcast/internal/codec"
	"starcast/internal/memory"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/kernel"
)

// maxTail is the most rows that are packed anew for each version. Packing them
// takes about as long as a scan of one block.
const maxTail = 1024

// Editor derives versions of a table from changes to its rows. A deleted row loses
// its bit in a mask, a new row goes to the last block, and an update is both. Each
// change is remembered with its transaction until it is settled, so that a version
// can leave out any transactions, whatever their order.
//
// Rows are given as values in binary format, with nil for NULL. An Editor is for one
// goroutine at a time, and must not be used again after an error.
type Editor struct {
	types   []sqltype.Type
	key     []int
	account *memory.Account

	// segments has a nil for each number in vacant.
	segments []*segment
	vacant   []uint32
	// tail is the segment that takes new rows, which are in added.
	tail  *segment
	added *vector.Batch
	rows  int

	lexicons []*lexicon
	// locator is made when the first row is sought.
	locator *locator
	reader  reader
}

// segment is a block and its recent history.
type segment struct {
	number uint32
	rows   int
	// columns never changes in place. The tail's is nil while it lacks some rows.
	columns []Column
	// live is nil until a row is deleted, and lent while a version has it.
	live kernel.Mask
	lent bool
	dead int
	// events are the changes that are not settled, oldest first.
	events []event
	// wide marks a segment whose rows are too large for it to be merged.
	wide bool

	// size is given back when the editor and all versions have let go.
	size    atomic.Int64
	holders atomic.Int32
}

// event says that a transaction added or deleted a run of rows.
type event struct {
	xid     uint64
	first   uint32
	more    uint16 // rows after the first
	deleted bool
}

const eventSize = 16

func (v event) end() uint32 { return v.first + uint32(v.more) + 1 }

// NewEditor takes over a table that is charged to account. Key has the columns
// that tell rows apart; rows that are equal in them must be equal in all.
func NewEditor(table *Table, types []sqltype.Type, key []int, account *memory.Account) *Editor {
	e := &Editor{types: types, key: key, account: account, rows: table.Rows(), added: vector.NewBatch(types)}
	for i, t := range types {
		e.lexicons = append(e.lexicons, newLexicon(table, i, t))
	}
	for _, block := range table.Blocks {
		s := e.newSegment()
		s.rows, s.columns = block.Rows, block.Columns
		s.size.Store(sizeOf(block.Columns))
	}
	return e
}

func sizeOf(columns []Column) (size int64) {
	for i := range columns {
		size += columns[i].size()
	}
	return size
}

// Rows returns the number of rows after all changes.
func (e *Editor) Rows() int { return e.rows }

func (e *Editor) newSegment() *segment {
	s := &segment{number: uint32(len(e.segments))}
	if last := len(e.vacant) - 1; last >= 0 {
		s.number, e.vacant = e.vacant[last], e.vacant[:last]
	} else {
		e.segments = append(e.segments, nil)
	}
	s.holders.Store(1)
	e.segments[s.number] = s
	return s
}

// resize charges a segment for so many bytes in all.
func (e *Editor) resize(s *segment, size int64) error {
	more := size - s.size.Swap(size)
	if more <= 0 {
		e.account.Shrink(-more)
		return nil
	}
	return e.account.Grow(more)
}

func (s *segment) release(account *memory.Account) {
	if s.holders.Add(-1) == 0 {
		account.Shrink(s.size.Load())
	}
}

func (s *segment) isLive(row uint32) bool { return s.live == nil || s.live.Has(row) }

// liveCopy returns a mask of the live rows that nothing else has.
func (s *segment) liveCopy() kernel.Mask {
	if s.live == nil {
		return s.live.Ones(s.rows)
	}
	return slices.Clone(s.live)
}

func (s *segment) ownLive() {
	if s.live == nil || s.lent {
		s.live, s.lent = s.liveCopy(), false
	}
}

// Insert adds a row.
func (e *Editor) Insert(xid uint64, row [][]byte) error {
	if e.tail == nil {
		if len(e.vacant) == 0 && len(e.segments) >= math.MaxUint32/BlockRows {
			return sqlerr.New(sqlerr.ProgramLimitExceeded, "table has too many blocks to be changed in memory")
		}
		e.tail = e.newSegment()
	}
	s, size := e.tail, int64(0)
	for i, value := range row {
		if err := appendValue(e.added.Columns[i], e.types[i], value); err != nil {
			return err
		}
		size += 8 + int64(len(value))
	}
	at := uint32(s.rows)
	if s.live != nil {
		if s.ownLive(); at%64 == 0 {
			s.live = append(s.live, 0)
		}
		s.live.Set(at)
	}
	s.rows, s.columns, e.added.Rows, e.rows = s.rows+1, nil, s.rows+1, e.rows+1
	if err := e.resize(s, s.size.Load()+size); err != nil {
		return err
	}
	if err := e.record(s, event{xid: xid, first: at}); err != nil {
		return err
	}
	if err := e.enter(s, at); err != nil {
		return err
	}
	if s.rows == BlockRows || s.size.Load() > maxPending {
		return e.sealTail()
	}
	return nil
}

func appendValue(v *vector.Vector, t sqltype.Type, value []byte) error {
	if value == nil {
		v.AppendNull()
		return nil
	}
	return codec.Append(v, t, value)
}

// Delete removes one row that has old's values in the key columns. It then sets
// the wanted columns of old to the row's.
func (e *Editor) Delete(xid uint64, old [][]byte, wanted []int) error {
	s, row, err := e.take(old)
	if err != nil {
		return err
	}
	for _, column := range wanted {
		old[column] = nil
		if v, at := e.cell(s, column, row); !v.IsNull(at) {
			old[column] = codec.Binary([]byte{}, v, e.types[column], at)
		}
	}
	s.ownLive()
	s.live.Clear(row)
	s.dead, e.rows = s.dead+1, e.rows-1
	return e.record(s, event{xid: xid, first: row, deleted: true})
}

func (e *Editor) record(s *segment, v event) error {
	if n := len(s.events); n > 0 {
		if last := &s.events[n-1]; last.xid == v.xid && last.deleted == v.deleted && last.end() == v.first {
			last.more++
			return nil
		}
	}
	s.events = append(s.events, v)
	return e.account.Grow(eventSize)
}

// Settle forgets which changes the given transactions made. All later versions
// have those changes.
func (e *Editor) Settle(settled func(xid uint64) bool) {
	for _, s := range e.segments {
		if s == nil {
			continue
		}
		before := len(s.events)
		if s.events = slices.DeleteFunc(s.events, func(v event) bool { return settled(v.xid) }); len(s.events) < cap(s.events)/4 {
			s.events = append([]event(nil), s.events...)
		}
		e.account.Shrink(eventSize * int64(before-len(s.events)))
	}
}

func (e *Editor) packTail() (err error) {
	if e.tail.columns == nil {
		e.tail.columns, err = e.encode(e.added)
	}
	return err
}

func (e *Editor) sealTail() error {
	if err := e.packTail(); err != nil {
		return err
	}
	s := e.tail
	s.wide = e.added.Size() > maxPending/2
	e.tail, e.added = nil, vector.NewBatch(e.types)
	return e.resize(s, sizeOf(s.columns))
}

// Version returns the table with the changes of just those transactions that are
// settled or seen. It stays as it is, and is charged until release is called, which
// any goroutine may do. The table is nil if a transaction that is seen deleted a row
// of one that is not, as can happen among equal rows.
func (e *Editor) Version(sees func(xid uint64) bool) (table *Table, release func(), err error) {
	switch {
	case e.tail == nil:
	case e.tail.rows >= maxTail:
		err = e.sealTail()
	default:
		err = e.packTail()
	}
	if err != nil {
		return nil, nil, err
	}
	table = &Table{Blocks: make([]*Block, 0, len(e.segments))}
	blocks, held := make([]Block, len(e.segments)), make([]*segment, 0, len(e.segments))
	var masks int64
	for i, s := range e.segments {
		if s == nil {
			continue
		}
		live, ok := s.liveFor(sees)
		if !ok {
			return nil, nil, nil
		}
		blocks[i] = Block{Rows: s.rows, Columns: s.columns, Live: live}
		table.Blocks, held, masks = append(table.Blocks, &blocks[i]), append(held, s), masks+8*int64(len(live))
	}
	account := e.account
	if err := account.Grow(masks); err != nil {
		return nil, nil, err
	}
	for _, s := range held {
		s.holders.Add(1)
	}
	return table, func() {
		account.Shrink(masks)
		for _, s := range held {
			s.release(account)
		}
	}, nil
}

// liveFor returns the segment's mask with the changes that are not seen undone.
func (s *segment) liveFor(sees func(xid uint64) bool) (live kernel.Mask, ok bool) {
	for _, v := range slices.Backward(s.events) {
		if sees(v.xid) {
			continue
		}
		if live == nil {
			live = s.liveCopy()
		}
		for row := v.first; row < v.end(); row++ {
			switch {
			case v.deleted:
				live.Set(row)
			case live.Has(row):
				live.Clear(row)
			default:
				return nil, false
			}
		}
	}
	if live == nil {
		live, s.lent = s.live, true
	}
	return live, true
}
