package hashkey

import (
	"encoding/binary"

	"starcast/internal/memory"
	"starcast/internal/sqlerr"
)

const (
	// recordHeader is the id and the length that precede a key's bytes.
	recordHeader = 8
	// recordAlign lets a slot's 32 bits address 32 GiB of records.
	recordAlign = 8
	maxRecords  = recordAlign << 32
)

// stringIndex holds keys of any length. A slot has the top half of the key's
// hash above the position of its record, and is zero if empty.
type stringIndex struct {
	slots   []uint64
	shift   uint8
	count   int
	records []byte // the first is unused, so that no position is zero
}

// match returns the id in a slot if it holds key, and otherwise Missing.
func (x *stringIndex) match(slot uint64, key []byte) uint32 {
	record := x.records[uint64(uint32(slot))*recordAlign:]
	header := binary.LittleEndian.Uint64(record)
	if string(record[recordHeader:recordHeader+header>>32]) != string(key) {
		return Missing
	}
	return uint32(header)
}

// seek returns the first slot from p on that is empty or has the hash's top half.
func (x *stringIndex) seek(p uint32, hash uint64) uint32 {
	mask := uint32(len(x.slots) - 1)
	for p &= mask; x.slots[p] != 0 && (x.slots[p]^hash)>>32 != 0; {
		p = (p + 1) & mask
	}
	return p
}

// locate returns the key's slot and id, or an empty slot and Missing.
func (x *stringIndex) locate(p uint32, hash uint64, key []byte) (at, id uint32) {
	for p = x.seek(p, hash); x.slots[p] != 0; p = x.seek(p+1, hash) {
		if id := x.match(x.slots[p], key); id != Missing {
			return p, id
		}
	}
	return p, Missing
}

// find sets the ids of the long rows.
func (x *stringIndex) find(rows *encoded, ids []uint32, work probes) {
	if x.count == 0 {
		for _, row := range rows.long {
			ids[row] = Missing
		}
		return
	}
	if x.size() > cacheSize {
		x.touch(rows, work)
	}
	for _, row := range rows.long {
		hash := rows.hashes[row]
		_, ids[row] = x.locate(uint32(hash>>(x.shift&63)), hash, rows.at(row))
	}
}

// touch pulls into the cache the rows' slots, and then the records that they
// are likely to match.
func (x *stringIndex) touch(rows *encoded, work probes) {
	slots, records, shift := x.slots, x.records, x.shift&63
	positions, sink := work.rows[:len(rows.long)], work.taken[:len(rows.long)]
	for i, row := range rows.long {
		positions[i] = uint32(slots[rows.hashes[row]>>shift])
	}
	for i, row := range rows.long {
		hash := rows.hashes[row]
		first, second := slots[hash>>shift], slots[(hash>>shift+1)&uint64(len(slots)-1)]
		positions[i] = uint32(first)&-uint32(bit((first^hash)>>32 == 0)) | uint32(second)&-uint32(bit((second^hash)>>32 == 0))
	}
	last, reach := len(records)-1, min(len(records)/x.count-1, 64)
	for i, position := range positions {
		at := min(int(position)*recordAlign, last)
		sink[i] = records[at] + records[min(at+reach, last)]
	}
}

// insert is as packedIndex.insert.
func (x *stringIndex) insert(rows *encoded, which, ids []uint32, next uint32) uint32 {
	for _, row := range which {
		hash, key := rows.hashes[row], rows.at(row)
		p, id := x.locate(uint32(hash>>(x.shift&63)), hash, key)
		if id == Missing {
			id = next
			next++
			x.count++
			x.slots[p] = hash>>32<<32 | uint64(len(x.records)/recordAlign)
			x.records = binary.LittleEndian.AppendUint64(x.records, uint64(len(key))<<32|uint64(id))
			x.records = append(x.records, key...)
			x.records = x.records[:(len(x.records)+recordAlign-1)&^(recordAlign-1)]
		}
		ids[row] = id
	}
	return next
}

// reserve makes room for n more keys, of which the next few have so many bytes.
func (x *stringIndex) reserve(account *memory.Account, n, few, bytes int) error {
	used := max(len(x.records), recordAlign)
	need := used + bytes + few*(recordHeader+recordAlign)
	if need > maxRecords {
		return sqlerr.New(sqlerr.ProgramLimitExceeded, "hash table cannot hold more than %d bytes of keys", maxRecords)
	}
	if need > cap(x.records) {
		records, err := memory.Make[byte](account, max(need, 2*used))
		if err != nil {
			return err
		}
		copy(records, x.records)
		account.Shrink(memory.SizeOf(x.records))
		x.records = records[:used]
	}
	size := slotsFor(x.count + n)
	if size <= len(x.slots) {
		return nil
	}
	slots, err := memory.Make[uint64](account, size)
	if err != nil {
		return err
	}
	shift, mask := shiftFor(size), uint64(size-1)
	for _, slot := range x.slots {
		if slot != 0 {
			p := slot >> (shift & 63)
			for slots[p] != 0 {
				p = (p + 1) & mask
			}
			slots[p] = slot
		}
	}
	account.Shrink(memory.SizeOf(x.slots))
	x.slots, x.shift = slots, shift
	return nil
}

func (x *stringIndex) size() int64 { return memory.SizeOf(x.slots) + memory.SizeOf(x.records) }
