package config

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestManualIsCompleteAndItsExampleLoads(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	names := slices.Concat(SettingNames, slices.Collect(maps.Keys(new(reader).topFields(new(Config)))))
	for _, o := range Overrides {
		names = append(names, "--"+o.Flag)
	}
	for _, name := range names {
		if !strings.Contains(string(page), "`"+name) {
			t.Errorf("the manual does not mention %s", name)
		}
	}

	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	t.Setenv("ANALYST_PASSWORD", "one")
	t.Setenv("MARKETING_PASSWORD", "two")
	if _, err := Load(write(t, example)); err != nil {
		t.Error(err)
	}
}
