package console

import (
	"fmt"
	"html/template"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"starcast/federation/explain"
)

// formats are the functions that templates may call.
var formats = template.FuncMap{
	"count": count, "size": size, "duration": duration, "excerpt": excerpt, "kind": kind, "queryPath": queryPath,
	"ago":     func(t time.Time) string { return coarse(time.Since(t)) },
	"percent": func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) },
	"whole":   func(estimate float64) int64 { return int64(min(estimate+0.5, 1e18)) },
}

func count(n int64) string { return message.NewPrinter(language.English).Sprint(n) }

// significant prints a number below 1,024 with about three digits.
func significant(n float64, unit string) string {
	if n < 100 {
		return fmt.Sprintf("%.1f %s", n, unit)
	}
	return fmt.Sprintf("%.0f %s", n, unit)
}

func size(bytes int64) string {
	for i, unit := range []string{"TB", "GB", "MB", "kB"} {
		if scale := int64(1) << (40 - 10*i); bytes >= scale {
			return significant(float64(bytes)/float64(scale), unit)
		}
	}
	return fmt.Sprintf("%d B", bytes)
}

func duration(d time.Duration) string {
	if d < time.Second {
		return significant(d.Seconds()*1000, "ms")
	}
	return significant(d.Seconds(), "s")
}

// coarse prints a duration as a whole number of the largest unit that fits it twice.
func coarse(d time.Duration) string {
	switch {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%d days", d/(24*time.Hour))
	case d >= 2*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%d min", d/time.Minute)
	}
	return fmt.Sprintf("%d s", max(d, 0)/time.Second)
}

// excerpt returns the start of a statement, on one line.
func excerpt(text string) string {
	return fmt.Sprintf("%.200s", strings.Join(strings.Fields(text), " "))
}

// kind gives an operator the colour that its work has in the timeline.
func kind(n *explain.Node) string {
	switch {
	case strings.Contains(n.Type, "Join"), strings.Contains(n.Type, "Nested Loop"):
		return "join"
	case n.Type == "Shard Scan":
		return "scan"
	case n.Type == "Cached Scan":
		return "cached"
	case n.Type == "Broadcast", n.Type == "Shuffle":
		return strings.ToLower(n.Type)
	}
	return "merge"
}
