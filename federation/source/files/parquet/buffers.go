package parquet

import (
	"math/bits"
	"sync"
)

// recycler lends the buffers that pages are read and decompressed into. Without
// it a scan spends more on clearing and collecting them than on decoding. What
// it hands out is not zeroed.
type recycler struct {
	// bySize holds buffers whose capacity is two to the power of the index.
	bySize [bits.UintSize]sync.Pool
}

var pageBuffers recycler

func (r *recycler) Allocate(size int) []byte {
	class := bits.Len(uint(max(size, 1) - 1))
	if b, ok := r.bySize[class].Get().(*[]byte); ok {
		return (*b)[:size]
	}
	return make([]byte, size, 1<<class)
}

func (r *recycler) Reallocate(size int, b []byte) []byte {
	if size <= cap(b) {
		return b[:size]
	}
	grown := r.Allocate(size)
	copy(grown, b)
	r.Free(b)
	return grown
}

func (r *recycler) Free(b []byte) {
	if cap(b) > 0 {
		r.bySize[bits.Len(uint(cap(b)))-1].Put(&b)
	}
}
