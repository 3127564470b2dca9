package catalog

import (
	"strings"

	"starcast/federation/source"
)

// defaultCollation returns the collation that the PostgreSQL sources agree on,
// or else ICU en-US.
func defaultCollation(watchers []*watcher) source.Collation {
	fallback := source.Collation{Provider: "icu", Locale: "en-US"}
	var agreed source.Collation
	for _, w := range watchers {
		for _, schema := range w.survey.schemas {
			switch {
			case !w.spec.SQL || schema == nil:
			case schema.Collation.Provider == "" || agreed.Provider != "" && !SameRule(agreed, schema.Collation):
				return fallback
			case agreed.Provider == "":
				agreed = schema.Collation
			}
		}
	}
	if agreed.Provider == "" {
		return fallback
	}
	return agreed
}

// SameRule reports whether two collations are known to treat text alike,
// whatever their names and however their locales are spelled.
func SameRule(a, b source.Collation) bool { return a.Provider != "" && rule(a) == rule(b) }

func rule(c source.Collation) source.Collation {
	spelling := strings.NewReplacer("-", "_", "UTF-8", "utf8", "utf-8", "utf8", "UTF8", "utf8", "POSIX", "C")
	c.Name, c.Locale, c.CType = "", spelling.Replace(c.Locale), spelling.Replace(c.CType)
	if c.CType == c.Locale {
		c.CType = ""
	}
	return c
}
