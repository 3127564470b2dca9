// Package kernel holds the innermost loops of a scan: tests on packed and on
// 64-bit integers that clear bits of a mask, and the moves between masks,
// positions and values. It knows nothing of SQL types or NULLs.
//
// Each loop has a plain Go form, and on amd64 an AVX2 and an AVX-512 form that
// the program in gen writes. Assembly takes whole groups of 64 rows and checks
// no bounds; the exported functions check lengths and give the rest to Go.
package kernel

//go:generate go run -C gen . -out ../loops_amd64.s -stubs ../loops_amd64.go -pkg kernel

// loops is one implementation of every kernel. The plain one states what each does.
type loops struct {
	name string

	keepRange   func(data []byte, l *layout, n int, low, span uint32, mask []uint64)
	keepMembers func(data []byte, l *layout, n int, low, span, skip uint32, bitmap, mask []uint64)
	keepRange64 func(values []int64, low int64, span uint64, mask []uint64)
	unpack      func(dst []uint32, data []byte, l *layout)
	gather      func(dst []uint32, data []byte, l *layout, rows []uint32)
	widen       func(dst []int64, src []uint32, base int64)
	narrow      func(dst []uint32, src []int64, low int64, limit uint64)
	hash        func(dst []uint32, src []int64, shift uint64)
	positions   func(dst []uint32, first uint32, mask []uint64) int
	compress    func(dst, src []uint32, mask []uint64) int
}

// active is the fastest implementation that this processor runs.
var active = supported()[0]

// whole rounds n down to whole words of a mask.
func whole(n int) int { return n &^ 63 }

// KeepRange clears the bit of each value that is outside [low, high].
func KeepRange(values []int64, low, high int64, mask Mask) {
	if low > high {
		clear(mask)
		return
	}
	n, span := whole(len(values)), uint64(high-low)
	active.keepRange64(values[:n], low, span, mask[:n/64])
	plain.keepRange64(values[n:], low, span, mask[n/64:])
}

// Widen sets dst[i] to base + src[i].
func Widen(dst []int64, src []uint32, base int64) {
	n := whole(len(src))
	active.widen(dst[:n], src[:n], base)
	plain.widen(dst[n:], src[n:], base)
}

// narrow sets dst[i] to src[i] - low, or to limit if that is less as unsigned.
func narrow(dst []uint32, src []int64, low int64, limit uint32) {
	n := whole(len(src))
	active.narrow(dst[:n], src[:n], low, uint64(limit))
	plain.narrow(dst[n:], src[n:], low, uint64(limit))
}

// hash sets dst[i] to a hash of src[i] that has the given number of bits.
func hash(dst []uint32, src []int64, bits int) {
	n := whole(len(src))
	active.hash(dst[:n], src[:n], uint64(32-bits))
	plain.hash(dst[n:], src[n:], uint64(32-bits))
}
