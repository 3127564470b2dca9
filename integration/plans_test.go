package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// estimateLine varies with the upstreams' statistics, which come from random samples.
var estimateLine = regexp.MustCompile(`(?m)^ *Estimated Size: .*\n`)

// TestPlans compares the plans on three peers with those in testdata/plans.
// After a change to the planner, run it with -update and read the difference.
func TestPlans(t *testing.T) {
	for _, s := range suites {
		if s.fixture == edgeFixture || s.fixture == exaggeratedFixture {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			client := connect(t, s.fixture.peer(t, "a").URL())
			var plans []string
			for _, c := range newCases(t, s.queries(t)) {
				plan, err := client.Explain(patient(t), c, "COSTS OFF")
				if err != nil {
					t.Errorf("%s: %v", c.Name, err)
				}
				plans = append(plans, fmt.Sprintf("-- name: %s\n%s", c.Name, estimateLine.ReplaceAllString(plan, "")))
			}
			file := filepath.Join("plans", s.name+".txt")
			if *update && !t.Failed() {
				path := filepath.Join("testdata", file)
				check(t, os.MkdirAll(filepath.Dir(path), 0o755))
				check(t, os.WriteFile(path, []byte(strings.Join(plans, "\n")), 0o644))
			}
			golden := strings.SplitAfter(readTestdata(t, file), "\n\n")
			if len(golden) != len(plans) {
				t.Fatalf("%s has %d plans for %d cases", file, len(golden), len(plans))
			}
			for i, plan := range plans {
				if strings.TrimSpace(plan) != strings.TrimSpace(golden[i]) {
					t.Errorf("a plan has changed\n got:\n%s\nwant:\n%s", plan, golden[i])
				}
			}
		})
	}
}
