package main

import (
	"fmt"
	"html"
	"os"
	"strings"
)

// The chart's measures, in pixels.
const (
	labelWidth = 130
	barWidth   = 480
	rowHeight  = 24
)

// drawChart writes an SVG file with a bar for each engine that answered all the
// queries of a suite: the geometric mean of its times.
func (r *report) drawChart(path string) error {
	var body strings.Builder
	y := 0
	for _, s := range r.Suites {
		slowest := 0.0
		for _, e := range s.Engines {
			if mean, ok := e.mean(); ok {
				slowest = max(slowest, mean)
			}
		}
		if slowest == 0 {
			continue
		}
		y += rowHeight
		fmt.Fprintf(&body, "<text x='10' y='%d' font-weight='bold'>%s at scale %g on %d cores: geometric mean, shorter is faster</text>\n",
			y, html.EscapeString(s.Suite), r.Options.Scale, r.Cores)
		for _, e := range s.Engines {
			mean, ok := e.mean()
			if !ok {
				continue
			}
			colour, width := "#9aa4b1", max(mean/slowest*barWidth, 1)
			if y += rowHeight; strings.HasPrefix(e.Engine, starcastPrefix) {
				colour = "#1f6feb"
			}
			fmt.Fprintf(&body, "<text x='10' y='%d'>%s</text><rect x='%d' y='%d' width='%.0f' height='16' fill='%s'/><text x='%.0f' y='%d'>%.0f ms</text>\n",
				y, html.EscapeString(e.Engine), labelWidth, y-13, width, colour, labelWidth+width+6, y, mean)
		}
		y += rowHeight / 2
	}
	return os.WriteFile(path, fmt.Appendf(nil, "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='13'>\n"+
		"<rect width='100%%' height='100%%' fill='white'/>\n%s</svg>\n", labelWidth+barWidth+80, y, body.String()), 0o644)
}
