package companion

import (
	"cmp"
	"fmt"
	"strings"

	"starcast/federation/catalog"
	"starcast/federation/source"
	"starcast/internal/codec"
)

// builtinProviderSince is the first major version with the builtin provider.
const builtinProviderSince = 17

// available returns c, or what stands in for it on a server of that version.
func available(c source.Collation, major int) source.Collation {
	switch {
	case c.Provider == "":
		c.Provider, c.Locale = "icu", "en-US"
	case c.Provider == "builtin" && major < builtinProviderSince:
		c.Provider = "libc"
		if c.Locale != "C" {
			c.Locale = "C.UTF-8"
		}
	}
	return c
}

// sortsByBytes relies on UTF-8 keeping the order of code points.
func sortsByBytes(c source.Collation) bool {
	language, _, _ := strings.Cut(c.Locale, ".")
	return c.Provider == "builtin" || c.Provider == "libc" && (language == "C" || language == "POSIX")
}

// libcLocales lists the locales that the catalog's named collations need of the machine.
func libcLocales(cat *catalog.Catalog, major int) (names []string) {
	if cat.Collation.CType != "" {
		names = append(names, cat.Collation.CType)
	}
	for _, c := range cat.Collations {
		if c = available(c, major); c.Provider == "libc" {
			names = append(names, c.Locale, cmp.Or(c.CType, c.Locale))
		}
	}
	return names
}

func createCollation(c source.Collation) string {
	locale := "locale = " + codec.QuoteLiteral(c.Locale)
	switch {
	case c.CType != "":
		locale = "lc_collate = " + codec.QuoteLiteral(c.Locale) + ", lc_ctype = " + codec.QuoteLiteral(c.CType)
	case c.Rules != "":
		locale += ", rules = " + codec.QuoteLiteral(c.Rules)
	}
	return fmt.Sprintf("CREATE COLLATION public.%s (provider = %s, %s, deterministic = %t)",
		codec.QuoteName(c.Name), codec.QuoteLiteral(c.Provider), locale, !c.Loose)
}
