// Package stack spares short-lived goroutines the cost of growing their stacks.
package stack

// reserved makes for a stack of 16 kB, the largest that the runtime keeps at hand.
const reserved = 10 << 10

// Reserve is for the start of a goroutine that will go deep. A stack that runs out
// is copied frame by frame, and by then there are many: for a small query that
// took a tenth of a peer's time.
func Reserve() { _ = touch(0) }

//go:noinline
func touch(i int) byte {
	var frame [reserved]byte
	return frame[i]
}
