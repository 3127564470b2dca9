package memory

import (
	"math"
	"unsafe"
)

// hugePage is the size of a large page, and of the smallest array worth them.
const hugePage = 2 << 20

// Make charges a for n zero elements and returns them. The caller gives back
// SizeOf the slice.
func Make[T any](a *Account, n int) ([]T, error) {
	var element T
	if err := a.Grow(int64(n) * int64(unsafe.Sizeof(element))); err != nil {
		return nil, err
	}
	return Large[T](n), nil
}

// Large returns n zero elements, in huge pages if there are enough of them.
// That spares an array that is read at random most of its address translations.
func Large[T any](n int) []T {
	s := make([]T, n)
	if size := SizeOf(s); size >= hugePage {
		adviseHuge(unsafe.Slice((*byte)(unsafe.Pointer(&s[0])), size))
	}
	return s
}

// SizeOf returns the bytes of the array behind s.
func SizeOf[T any](s []T) int64 {
	var element T
	return int64(cap(s)) * int64(unsafe.Sizeof(element))
}

// Unlimited returns an account outside any peer's budget, for work whose memory
// is bounded by a batch or was charged in advance.
func Unlimited() *Account { return NewBudget(math.MaxInt64).Open() }
