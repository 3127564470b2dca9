//go:build !linux

package integration

import "testing"

func testComposeAsProcesses(t *testing.T) {
	t.Skip("only Linux has network namespaces: run make test-compose")
}
