package testbed

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// Metric returns the sum of a peer's series whose names and labels begin with prefix.
func (a Addresses) Metric(ctx context.Context, prefix string) (float64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+a.HTTP+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	return sumLines(string(text), prefix)
}

// PeakMemory returns the most bytes that the program has had resident. It needs Linux.
func (p *Process) PeakMemory() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	kilobytes, err := sumLines(string(status), "VmHWM:")
	return kilobytes * 1024, err
}

// FamilyMemory returns the bytes that the program and its descendants have resident,
// with each shared page divided among its users. It needs Linux.
func (p *Process) FamilyMemory() (bytes float64, err error) {
	list, err := exec.Command("ps", "-e", "-o", "pid=,ppid=").Output()
	if err != nil {
		return 0, err
	}
	children := map[string][]string{}
	for line := range strings.Lines(string(list)) {
		ids := strings.Fields(line)
		children[ids[1]] = append(children[ids[1]], ids[0])
	}
	for family := []string{strconv.Itoa(p.PID())}; len(family) > 0; family = append(family[1:], children[family[0]]...) {
		// A process that has ended since it was listed counts for nothing.
		if rollup, err := os.ReadFile("/proc/" + family[0] + "/smaps_rollup"); err == nil {
			kilobytes, _ := sumLines(string(rollup), "Pss:")
			bytes += kilobytes * 1024
		}
	}
	if bytes == 0 {
		return 0, fmt.Errorf("/proc has no memory figures for process %d", p.PID())
	}
	return bytes, nil
}

// sumLines adds up the second word of the lines that begin with prefix.
func sumLines(text, prefix string) (sum float64, err error) {
	err = fmt.Errorf("there is no figure %q", prefix)
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); strings.HasPrefix(line, prefix) && len(words) > 1 {
			var value float64
			if value, err = strconv.ParseFloat(words[1], 64); err != nil {
				return 0, err
			}
			sum += value
		}
	}
	return sum, err
}
