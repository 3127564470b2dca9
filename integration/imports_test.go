package integration

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers lists the top-level folders. Each may import only those after it.
var layers = []string{"integration", "cmd", "federation", "wire", "broadcaster", "cluster", "joinexec", "internal"}

func TestImportsPointDown(t *testing.T) {
	output, err := exec.Command("go", "-C", "..", "list", "-e", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	check(t, err)
	layer := func(path string) int { return slices.Index(layers, strings.Split(path, "/")[1]) }
	for line := range strings.Lines(string(output)) {
		paths := strings.Fields(line)
		if layer(paths[0]) < 0 {
			t.Errorf("%s is in no layer", paths[0])
		}
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, "starcast/") && layer(imported) < layer(paths[0]) {
				t.Errorf("%s imports %s, which is above it", paths[0], imported)
			}
		}
	}
}
