package parquet

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
)

// appendPacked writes a bit-packed run a bit at a time.
func appendPacked(dst []byte, values []uint32, width uint) []byte {
	run := make([]byte, len(values)/8*int(width))
	for bit := range uint(len(values)) * width {
		run[bit/8] |= byte(values[bit/width]>>(bit%width)&1) << (bit % 8)
	}
	return append(binary.AppendUvarint(dst, uint64(len(values)/8<<1|1)), run...)
}

func TestHybridReadsEveryWidthInAnySteps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for width := range uint(33) {
		var data []byte
		var want []uint32
		value := func() uint32 { return uint32(random.Uint64N(1 << width)) }
		for range 20 {
			if count, repeated := 1+random.IntN(40), value(); random.IntN(2) == 0 {
				data = binary.AppendUvarint(data, uint64(count<<1))
				data = append(data, binary.LittleEndian.AppendUint32(nil, repeated)[:(width+7)/8]...)
				want = append(want, slices.Repeat([]uint32{repeated}, count)...)
			} else {
				for range 8 * count {
					want = append(want, value())
				}
				data = appendPacked(data, want[len(want)-8*count:], width)
			}
		}
		h, got := hybrid{data: data, width: width}, make([]uint32, len(want))
		for rest := got; len(rest) > 0; {
			n := min(len(rest), 1+random.IntN(100))
			if err := h.read(rest[:n]); err != nil {
				t.Fatalf("width %d: %v", width, err)
			}
			rest = rest[n:]
		}
		if !slices.Equal(got, want) {
			t.Errorf("width %d: got %v, want %v", width, got, want)
		}
		if h.read(got[:1]) == nil {
			t.Errorf("width %d: read a value past the end", width)
		}
	}
}

func FuzzHybrid(f *testing.F) {
	f.Add([]byte{3, 0x88, 0xc6, 0xfa, 8, 5}, uint8(3))
	f.Fuzz(func(t *testing.T, data []byte, width uint8) {
		whole, stepped := hybrid{data: data, width: uint(width % 33)}, hybrid{data: data, width: uint(width % 33)}
		var want, got [64]uint32
		if whole.read(want[:]) != nil {
			return
		}
		for i := range got {
			if err := stepped.read(got[i : i+1]); err != nil {
				t.Fatal(err)
			}
		}
		if got != want {
			t.Errorf("got %v one at a time, and %v at once", got, want)
		}
	})
}
