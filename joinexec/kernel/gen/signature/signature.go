// Package kernel stands in for the real one while avo checks signatures, so
// that generating does not need the files that it is about to write.
package kernel

type layout struct{}

var _ *layout
