//go:build !linux

package memory

// adviseHuge does nothing where huge pages cannot be asked for.
func adviseHuge([]byte) {}
