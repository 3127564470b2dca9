package testbed

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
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
