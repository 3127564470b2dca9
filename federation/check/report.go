package check

import (
	"cmp"
	"fmt"
	"strings"

	"starcast/internal/sqlerr"
)

// Verdict says how much a finding matters.
type Verdict string

// The verdicts. With a problem something cannot be served. With a warning all
// answers are right, but perhaps slower or fewer than were meant.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning"
	Problem Verdict = "PROBLEM"
)

// Finding is the outcome of one check.
type Finding struct {
	Verdict Verdict
	// Subject is what was checked, Text what was found, and Fix what to do.
	Subject, Text, Fix string
}

// Report is the findings in the order of the configuration.
type Report []Finding

func (r *Report) add(verdict Verdict, subject, text, fix string) {
	*r = append(*r, Finding{verdict, subject, text, fix})
}

func (r *Report) pass(subject, format string, args ...any) {
	r.add(OK, subject, fmt.Sprintf(format, args...), "")
}

// fail adds an error as a problem, with its hint as the fix.
func (r *Report) fail(subject string, err error) {
	e := sqlerr.From(err)
	r.add(Problem, subject, strings.TrimSpace(err.Error()+"\n"+e.Detail), cmp.Or(e.Hint, "Correct this, or the configuration that leads to it."))
}

// Count returns the number of findings with a verdict.
func (r Report) Count(verdict Verdict) (n int) {
	for _, f := range r {
		if f.Verdict == verdict {
			n++
		}
	}
	return n
}

// String returns a paragraph for each finding, and the totals.
func (r Report) String() string {
	var out strings.Builder
	for _, f := range r {
		text := f.Subject + ": " + f.Text
		if f.Fix != "" {
			text += "\nFix: " + f.Fix
		}
		fmt.Fprintf(&out, "%-8s %s\n", f.Verdict, strings.ReplaceAll(text, "\n", "\n         "))
	}
	return fmt.Sprintf("%s\n%s, %s.\n", &out, plural(r.Count(Problem), "problem"), plural(r.Count(Warning), "warning"))
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
