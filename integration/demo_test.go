package integration

import (
	"bufio"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"

	"starcast/internal/testbed"
)

// demoCommand prepares a small demo that runs outside the checkout, and returns
// the folder in which it must leave nothing.
func demoCommand(t *testing.T) (*exec.Cmd, string) {
	program, folder := binary(t), newFolder(t)
	cmd := exec.CommandContext(patient(t), program, "demo", "--scale", "0.01")
	cmd.Dir = folder
	cmd.Env = append(cmd.Environ(), "TMPDIR="+folder)
	return cmd, folder
}

// readUntil returns the lines up to the first that contains a text.
func readUntil(t *testing.T, r io.Reader, text string) (output string) {
	t.Helper()
	for lines := bufio.NewScanner(r); lines.Scan(); {
		if output += lines.Text() + "\n"; strings.Contains(lines.Text(), text) {
			return output
		}
	}
	t.Fatalf("the demo ended before it printed %q:\n%s", text, output)
	return ""
}

func TestDemoExitsWithoutATerminal(t *testing.T) {
	cmd, folder := demoCommand(t)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	requireMentions(t, string(output), "40%", "BROADCAST", "JAPAN", "JPY", "(5 rows)", "Time: ", "Broadcast Hash Join", "psql 'postgres://")
	check(t, remains(t, folder))
}

func TestDemoStaysUntilCtrlC(t *testing.T) {
	cmd, folder := demoCommand(t)
	terminal, err := pty.Start(cmd)
	check(t, err)
	defer terminal.Close()
	url := regexp.MustCompile(`postgres://[^']+`).FindString(readUntil(t, terminal, "Press Ctrl-C"))
	requireMentions(t, psql(t, url, "SELECT count(*) FROM starcast.peers WHERE state = 'alive'"), "\n3\n")

	_, err = terminal.WriteString("\x03")
	check(t, err)
	readUntil(t, terminal, "Stopped")
	check(t, cmd.Wait())
	check(t, remains(t, folder))
}

func TestKilledDemoLeavesNothing(t *testing.T) {
	cmd, folder := demoCommand(t)
	terminal, err := pty.Start(cmd)
	check(t, err)
	defer terminal.Close()
	readUntil(t, terminal, "Press Ctrl-C")
	check(t, cmd.Process.Kill())
	_ = cmd.Wait() // it reports the signal
	check(t, testbed.Await(patient(t), func() error { return remains(t, folder) }))
}
