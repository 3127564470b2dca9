package kernel

import "math/bits"

// Odd multipliers for the two halves of a 64-bit key. The generator has them too.
const (
	hashLow  = 0x9E3779B1
	hashHigh = 0x85EBCA77
)

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// plain is the portable implementation. It takes any number of rows.
var plain = &loops{
	name: "plain",

	keepRange: func(data []byte, l *layout, n int, low, span uint32, mask []uint64) {
		for from := 0; from < n; from += 64 {
			var keep uint64
			for i := min(from+64, n) - 1; i >= from; i-- {
				keep = keep<<1 | bit(l.at(data, i)-low <= span)
			}
			mask[from/64] &= keep
		}
	},

	// The value low corresponds to bit skip of the bitmap.
	keepMembers: func(data []byte, l *layout, n int, low, span, skip uint32, bitmap, mask []uint64) {
		for from := 0; from < n; from += 64 {
			var keep uint64
			for i := min(from+64, n) - 1; i >= from; i-- {
				v := l.at(data, i) - low
				at := min(v, span) + skip
				keep = keep<<1 | bitmap[at/64]>>(at%64)&bit(v <= span)
			}
			mask[from/64] &= keep
		}
	},

	keepRange64: func(values []int64, low int64, span uint64, mask []uint64) {
		for from := 0; from < len(values); from += 64 {
			var keep uint64
			for i := min(from+64, len(values)) - 1; i >= from; i-- {
				keep = keep<<1 | bit(uint64(values[i]-low) <= span)
			}
			mask[from/64] &= keep
		}
	},

	unpack: func(dst []uint32, data []byte, l *layout) {
		for i := range dst {
			dst[i] = l.at(data, i)
		}
	},

	gather: func(dst []uint32, data []byte, l *layout, rows []uint32) {
		for i, row := range rows {
			dst[i] = l.at(data, int(row))
		}
	},

	widen: func(dst []int64, src []uint32, base int64) {
		for i, v := range src {
			dst[i] = base + int64(v)
		}
	},

	narrow: func(dst []uint32, src []int64, low int64, limit uint64) {
		for i, v := range src {
			dst[i] = uint32(min(uint64(v-low), limit))
		}
	},

	hash: func(dst []uint32, src []int64, shift uint64) {
		for i, v := range src {
			dst[i] = (uint32(v)*hashLow + uint32(v>>32)*hashHigh) >> shift
		}
	},

	positions: func(dst []uint32, first uint32, mask []uint64) (n int) {
		for _, word := range mask {
			for ; word != 0; word &= word - 1 {
				dst[n] = first + uint32(bits.TrailingZeros64(word))
				n++
			}
			first += 64
		}
		return n
	},

	compress: func(dst, src []uint32, mask []uint64) (n int) {
		for i, word := range mask {
			for ; word != 0; word &= word - 1 {
				dst[n] = src[i*64+bits.TrailingZeros64(word)]
				n++
			}
		}
		return n
	},
}
