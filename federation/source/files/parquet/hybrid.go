package parquet

import (
	"encoding/binary"
	"errors"
)

var errShortPage = errors.New("a page ends before its last value")

// hybrid decodes Parquet's mix of repeated and bit-packed runs, in which
// dictionary codes and definition levels are written.
type hybrid struct {
	data  []byte // what follows the current run
	width uint   // at most 32

	left   int // values left in the current run
	value  uint32
	packed []byte // nil in a repeated run; it reaches to the end of the page
	bit    uint
}

func (h *hybrid) nextRun() error {
	header, size := binary.Uvarint(h.data)
	if size <= 0 || header>>1 == 0 || header > 1<<32 {
		return errShortPage
	}
	data, count := h.data[size:], int(header>>1)
	if header&1 == 1 && h.width > 0 {
		// Some writers leave out the padding of the last group of eight.
		bytes := min(count*int(h.width), len(data))
		h.left, h.packed, h.bit, h.data = bytes*8/int(h.width), data, 0, data[bytes:]
		return nil
	}
	if header&1 == 1 {
		count *= 8
	}
	var value [4]byte
	bytes := int(h.width+7) / 8
	if copy(value[:bytes], data) < bytes {
		return errShortPage
	}
	h.left, h.packed, h.value, h.data = count, nil, binary.LittleEndian.Uint32(value[:]), data[bytes:]
	return nil
}

// skipRepeats passes over the next n values if they are in one run of value.
func (h *hybrid) skipRepeats(value uint32, n int) bool {
	if h.left == 0 && h.nextRun() != nil || h.packed != nil || h.value != value || h.left < n {
		return false
	}
	h.left -= n
	return true
}

// read fills dst.
func (h *hybrid) read(dst []uint32) error {
	for len(dst) > 0 {
		if h.left == 0 {
			if err := h.nextRun(); err != nil {
				return err
			}
		}
		run := dst[:min(h.left, len(dst))]
		if h.packed != nil {
			unpack(run, h.packed, h.bit, h.width)
			h.bit += uint(len(run)) * h.width
		} else {
			value := h.value
			for i := range run {
				run[i] = value
			}
		}
		h.left, dst = h.left-len(run), dst[len(run):]
	}
	return nil
}

// unpack reads values of width bits, from a bit of src on. A load of eight bytes
// has at least 57 bits of use, and serves as many values as that holds.
func unpack(dst []uint32, src []byte, bit, width uint) {
	width &= 63
	mask := uint64(1)<<width - 1
	for ; width <= 14 && len(dst) >= 4 && int(bit>>3)+8 <= len(src); dst, bit = dst[4:], bit+4*width {
		word := binary.LittleEndian.Uint64(src[bit>>3:]) >> (bit & 7)
		dst[0] = uint32(word & mask)
		word >>= width
		dst[1] = uint32(word & mask)
		word >>= width
		dst[2] = uint32(word & mask)
		dst[3] = uint32(word >> width & mask)
	}
	for ; width <= 28 && len(dst) >= 2 && int(bit>>3)+8 <= len(src); dst, bit = dst[2:], bit+2*width {
		word := binary.LittleEndian.Uint64(src[bit>>3:]) >> (bit & 7)
		dst[0], dst[1] = uint32(word&mask), uint32(word>>width&mask)
	}
	for i := range dst {
		var word [8]byte
		copy(word[:], src[bit>>3:])
		dst[i] = uint32(binary.LittleEndian.Uint64(word[:]) >> (bit & 7) & mask)
		bit += width
	}
}
