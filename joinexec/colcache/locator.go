package colcache

import (
	"bytes"
	"math/bits"

	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/hashkey"
)

const (
	// A locator is made with 7 slots in 10 taken, and made anew at 17 in 20.
	startLoad, fullLoad = 70, 85
	slotSize            = 5
	// maxProbe bounds a search, which many equal rows would otherwise make a scan.
	maxProbe = 128
	// overflowSize is about what a map takes for an address.
	overflowSize = 24

	// The tags below firstTag mark slots without a row.
	neverUsed, emptied, firstTag = 0, 1, 2
)

// locator finds rows by key in about seven bytes a row: an open-addressed table
// of a row's address and one byte of its hash. It holds no keys, so a candidate is
// compared with the row itself.
type locator struct {
	tags      []uint8
	addresses []uint32
	// overflow has, by hash, the rows that found no slot. It keeps addresses that
	// have gone out of use until they are tried.
	overflow map[uint64][]uint32
	// used counts the slots that were ever taken and all that overflowed.
	used int
	size int64
}

func address(s *segment, row uint32) uint32 { return s.number*BlockRows + row }

func (l *locator) home(hash uint64) (slot int, tag uint8) {
	high, _ := bits.Mul64(hash, uint64(len(l.tags)-maxProbe))
	return int(high), max(uint8(hash), firstTag)
}

// add returns the bytes by which the locator grew.
func (l *locator) add(hash uint64, address uint32) int64 {
	home, tag := l.home(hash)
	for i, t := range l.tags[home : home+maxProbe] {
		if t < firstTag {
			if t == neverUsed {
				l.used++
			}
			l.tags[home+i], l.addresses[home+i] = tag, address
			return 0
		}
	}
	l.overflow[hash] = append(l.overflow[hash], address)
	l.used++
	l.size += overflowSize
	return overflowSize
}

// vacate empties the first slot with the hash's tag whose address passes a test.
func (l *locator) vacate(hash uint64, wanted func(address uint32) bool) bool {
	home, tag := l.home(hash)
	for i, t := range l.tags[home : home+maxProbe] {
		if t == neverUsed {
			break
		}
		if t == tag && wanted(l.addresses[home+i]) {
			l.tags[home+i] = emptied
			return true
		}
	}
	return false
}

// reader has the buffers for looking at an Editor's rows.
type reader struct {
	hasher *hashkey.Hasher
	hashes []uint64
	// keys are views of some rows' key columns, with buffers behind them.
	keys    []*vector.Vector
	buffers []vector.Vector
	scratch []uint32
	// cell, row and the byte strings serve one value at a time.
	cell        vector.Vector
	row         [1]uint32
	left, right []byte
}

// read returns some rows of a column, valid until buffer is used again.
func (e *Editor) read(s *segment, column int, span Span, buffer *vector.Vector) *vector.Vector {
	e.reader.scratch = vector.Resize(e.reader.scratch, span.Len())
	if s == e.tail {
		return (&Column{Values: e.added.Columns[column]}).Read(buffer, span, nil)
	}
	return s.columns[column].Read(buffer, span, e.reader.scratch)
}

// cell returns where one value is, until the next call.
func (e *Editor) cell(s *segment, column int, row uint32) (v *vector.Vector, at int) {
	switch {
	case s == e.tail:
		return e.added.Columns[column], int(row)
	case s.columns[column].Form == Flat:
		return s.columns[column].Values, int(row)
	}
	e.reader.row[0] = row
	return e.read(s, column, Span{N: s.rows, Rows: e.reader.row[:]}, &e.reader.cell), 0
}

// hashKeys hashes the vectors in reader.keys, which have so many rows.
func (r *reader) hashKeys(rows int) []uint64 {
	if len(r.keys) == 0 {
		r.hashes = vector.Resize(r.hashes, rows)
		clear(r.hashes)
	} else {
		r.hashes = r.hasher.Hash(r.keys, r.hashes)
	}
	return r.hashes
}

// eachLive calls visit with the hash of each live row of a segment.
func (e *Editor) eachLive(s *segment, visit func(hash uint64, row uint32)) {
	r := &e.reader
	for first := 0; first < s.rows; first += vector.BatchSize {
		span := Span{First: first, N: min(vector.BatchSize, s.rows-first)}
		for i, column := range e.key {
			r.keys[i] = e.read(s, column, span, &r.buffers[i])
		}
		for i, hash := range r.hashKeys(span.N) {
			if row := uint32(first + i); s.isLive(row) {
				visit(hash, row)
			}
		}
	}
}

func (e *Editor) buildLocator() error {
	if r := &e.reader; r.keys == nil {
		r.keys, r.buffers = make([]*vector.Vector, len(e.key)), make([]vector.Vector, len(e.key))
		var types []sqltype.Type
		for _, column := range e.key {
			types = append(types, e.types[column])
		}
		if len(types) > 0 {
			r.hasher = hashkey.NewHasher(types)
		}
	}
	slots := e.rows*100/startLoad + 8*maxProbe
	if err := e.account.Grow(int64(slots) * slotSize); err != nil {
		return err
	}
	e.locator = &locator{tags: make([]uint8, slots), addresses: make([]uint32, slots), overflow: map[uint64][]uint32{}, size: int64(slots) * slotSize}
	for _, s := range e.segments {
		if s == nil {
			continue
		}
		if err := e.enterAll(s); err != nil {
			return err
		}
	}
	return nil
}

func (e *Editor) enterAll(s *segment) error {
	var grown int64
	e.eachLive(s, func(hash uint64, row uint32) { grown += e.locator.add(hash, address(s, row)) })
	return e.account.Grow(grown)
}

// enter makes a new row of the tail known to the locator, if there is one.
func (e *Editor) enter(s *segment, row uint32) error {
	if e.dropFullLocator(); e.locator == nil {
		return nil
	}
	r := &e.reader
	r.row[0] = row
	for i, column := range e.key {
		r.keys[i] = &r.buffers[i]
		r.keys[i].Gather(e.added.Columns[column], r.row[:])
	}
	return e.account.Grow(e.locator.add(r.hashKeys(1)[0], address(s, row)))
}

func (e *Editor) dropFullLocator() {
	if l := e.locator; l != nil && 100*l.used > fullLoad*len(l.tags) {
		e.account.Shrink(l.size)
		e.locator = nil
	}
}

// take finds a live row with old's key, and makes the locator forget it.
func (e *Editor) take(old [][]byte) (s *segment, row uint32, err error) {
	if e.locator == nil {
		if err := e.buildLocator(); err != nil {
			return nil, 0, err
		}
	}
	r, l := &e.reader, e.locator
	for i, column := range e.key {
		t, key := e.types[column], &r.buffers[i]
		key.Reset(vector.KindOf(t))
		key.Numeric, r.keys[i] = t.OID == sqltype.NumericOID, key
		if err := appendValue(key, t, old[column]); err != nil {
			return nil, 0, err
		}
	}
	isLive := func(address uint32) bool {
		s, row = e.segments[address/BlockRows], address%BlockRows
		return s != nil && int(row) < s.rows && s.isLive(row)
	}
	hash := r.hashKeys(1)[0]
	if l.vacate(hash, func(address uint32) bool { return isLive(address) && e.hasKey(s, row) }) {
		return s, row, nil
	}
	list, found := l.overflow[hash], false
	for i := len(list) - 1; i >= 0 && !found; i-- {
		live := isLive(list[i])
		if found = live && e.hasKey(s, row); found || !live {
			list[i], list = list[len(list)-1], list[:len(list)-1]
		}
	}
	if l.overflow[hash] = list; !found {
		return nil, 0, sqlerr.New(sqlerr.ObjectNotInPrerequisiteState, "a row that was changed is not in the copy")
	}
	return s, row, nil
}

// hasKey reports whether a row has the key in reader.keys, spelled the same.
func (e *Editor) hasKey(s *segment, row uint32) bool {
	r := &e.reader
	for i, column := range e.key {
		v, at := e.cell(s, column, row)
		if null := v.IsNull(at); null != r.keys[i].IsNull(0) {
			return false
		} else if null {
			continue
		}
		r.left, r.right = codec.Binary(r.left[:0], v, e.types[column], at), codec.Binary(r.right[:0], r.keys[i], e.types[column], 0)
		if !bytes.Equal(r.left, r.right) {
			return false
		}
	}
	return true
}
