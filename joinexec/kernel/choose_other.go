//go:build !amd64

package kernel

func supported() []*loops { return []*loops{plain} }
