// Package integration tests the built binary, as separate processes, against
// real PostgreSQL servers. To add a case, add SQL to a file in testdata: one
// PostgreSQL that holds all the rows supplies the answer.
package integration

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"starcast/internal/testbed"
)

var (
	binaryFlag = flag.String("binary", "", "test this starcast binary, and build none")
	update     = flag.Bool("update", false, "write the plans in testdata/plans anew")
)

// patience bounds every wait. It is long because it only ends tests that have failed.
const patience = 90 * time.Second

// teardown holds what must be undone after the last test.
var teardown struct {
	sync.Mutex
	steps []func() error
}

func atExit(step func() error) {
	teardown.Lock()
	defer teardown.Unlock()
	teardown.steps = append(teardown.steps, step)
}

func TestMain(m *testing.M) {
	code := m.Run()
	for _, step := range slices.Backward(teardown.steps) {
		if err := step(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// lazy returns a function that makes a shared fixture on its first call. If
// that fails, so does every test that needs the fixture.
func lazy[T any](build func(t testing.TB) T) func(testing.TB) T {
	var (
		once  sync.Once
		value T
		built bool
	)
	return func(t testing.TB) T {
		t.Helper()
		once.Do(func() { value, built = build(t), true })
		if !built {
			t.Fatal("a fixture failed to start in an earlier test")
		}
		return value
	}
}

// binary returns the path of the program under test.
var binary = lazy(func(t testing.TB) string {
	if *binaryFlag != "" {
		path, err := filepath.Abs(*binaryFlag)
		check(t, err)
		return path
	}
	folder, err := testbed.NewFolder()
	check(t, err)
	atExit(folder.Remove)
	path := filepath.Join(folder.Path, "starcast")
	if output, err := exec.Command("go", "build", "-o", path, "starcast/cmd/proxy").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return path
})

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patient returns a context for one step of a test or of its clean-up.
func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	t.Cleanup(cancel)
	return ctx
}

func readTestdata(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	check(t, err)
	return string(text)
}
