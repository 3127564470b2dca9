package colcache

import (
	"cmp"
	"slices"

	"starcast/internal/vector"
)

// A segment is rewritten once one of its rows in wasteShare is of no use.
const wasteShare = 5

// kept returns the number of rows that are live, or whose deletion is not settled.
func (s *segment) kept() int {
	rows := s.rows - s.dead
	for _, v := range s.events {
		if v.deleted {
			rows += int(v.more) + 1
		}
	}
	return rows
}

// Compact does at most a block's worth of work to drop deleted rows and to merge
// small blocks, and reports whether there was any to do.
func (e *Editor) Compact() (worked bool, err error) {
	group := e.untidy()
	if len(group) == 0 {
		return false, nil
	}
	merged, rows := e.newSegment(), vector.NewBatch(e.types)
	merged.live = merged.live.Zeros(BlockRows)
	for _, s := range group {
		if e.move(s, merged, rows); rows.Size() > maxPending/2 {
			merged.wide = true
			break
		}
	}
	if merged.rows == 0 {
		e.retire(merged)
		return true, nil
	}
	if merged.live = merged.live[:(merged.rows+63)/64]; merged.dead == 0 {
		merged.live = nil
	}
	if merged.columns, err = e.encode(rows); err != nil {
		return false, err
	}
	if err := e.resize(merged, sizeOf(merged.columns)); err != nil {
		return false, err
	}
	if e.dropFullLocator(); e.locator != nil {
		err = e.enterAll(merged)
	}
	return true, err
}

// untidy returns segments to be made one. Only those of like size are merged, so
// that a row is moved a few times on its way into a full block.
func (e *Editor) untidy() (group []*segment) {
	type candidate struct {
		*segment
		kept int
	}
	var small []candidate
	var wasteful []*segment
	for _, s := range e.segments {
		if s == nil || s == e.tail {
			continue
		}
		kept := s.kept()
		if kept <= BlockRows/2 && !s.wide {
			small = append(small, candidate{s, kept})
		}
		// A row whose insertion is not settled stays too, even if its deletion is.
		if wasteful == nil && wasteShare*(s.rows-kept) >= s.rows && wasteShare*(s.rows-len(s.needed())) >= s.rows {
			wasteful = []*segment{s}
		}
	}
	slices.SortFunc(small, func(a, b candidate) int { return cmp.Compare(a.kept, b.kept) })
	rows := 0
	for _, c := range small {
		if len(group) == 1 && c.kept > max(2*rows, 2*maxTail) {
			group, rows = nil, 0
		}
		if len(group) > 0 && c.kept > max(2*rows, 2*maxTail) {
			break
		}
		needed := len(c.needed())
		if rows+needed > BlockRows {
			break
		}
		group, rows = append(group, c.segment), rows+needed
	}
	if len(group) < 2 {
		return wasteful
	}
	return group
}

// needed returns the rows that are live or that an event names.
func (s *segment) needed() []uint32 {
	mask := s.liveCopy()
	for _, v := range s.events {
		for row := v.first; row < v.end(); row++ {
			mask.Set(row)
		}
	}
	return mask.Positions(nil, 0)
}

// move appends the needed rows of s to rows, and their history to merged.
func (e *Editor) move(s, merged *segment, rows *vector.Batch) {
	if e.locator != nil {
		e.eachLive(s, func(hash uint64, row uint32) {
			e.locator.vacate(hash, func(at uint32) bool { return at == address(s, row) })
		})
	}
	needed, first := s.needed(), uint32(merged.rows)
	if len(needed) > 0 {
		var buffer vector.Vector
		for i, v := range rows.Columns {
			v.Append(e.read(s, i, Span{N: s.rows, Rows: needed}, &buffer))
		}
	}
	for i, row := range needed {
		if s.isLive(row) {
			merged.live.Set(first + uint32(i))
		} else {
			merged.dead++
		}
	}
	for _, v := range s.events {
		at, _ := slices.BinarySearch(needed, v.first)
		v.first = first + uint32(at)
		merged.events = append(merged.events, v)
	}
	merged.rows += len(needed)
	rows.Rows = merged.rows
	e.retire(s)
}

func (e *Editor) retire(s *segment) {
	e.segments[s.number], e.vacant = nil, append(e.vacant, s.number)
	s.release(e.account)
}
