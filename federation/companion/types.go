package companion

import (
	"fmt"
	"strings"

	"starcast/federation/deparse"
	"starcast/federation/source"
	"starcast/internal/codec"
	"starcast/internal/sqltype"
)

// typeName names a type or a collation in schema public.
type typeName struct{ kind, name string }

func (n typeName) label() string { return fmt.Sprintf("%s %q", strings.ToLower(n.kind), n.name) }

// syncTypes makes the collations, enums and domains, and reports whether it retired any.
func (p *pass) syncTypes() (retired bool) {
	var order []typeName
	creates, versions := map[typeName]string{}, map[typeName]string{}
	for _, c := range p.catalog.Collations {
		n := typeName{"COLLATION", c.Name}
		order, creates[n] = append(order, n), createCollation(available(c, p.in.server.Programs.Major))
		versions[n] = creates[n]
	}
	for _, t := range p.catalog.Types {
		n := typeName{"TYPE", t.Name}
		order, creates[n] = append(order, n), createType(t)
		versions[n] = creates[n] + fingerprint(t.Base)
	}
	for n, version := range p.types {
		if versions[n] == version {
			continue
		}
		hidden := p.in.hiddenName("retired_type")
		if p.step(n.label(), fmt.Sprintf("ALTER %[1]s public.%[2]s RENAME TO %[3]s; ALTER %[1]s public.%[3]s SET SCHEMA %[4]s",
			n.kind, codec.QuoteName(n.name), hidden, hiddenSchema)) {
			p.in.trash.add(rubbish{drop: fmt.Sprintf("DROP %s %s.%s", n.kind, hiddenSchema, hidden)})
			delete(p.types, n)
			retired = true
		}
	}
	for _, n := range order {
		if _, made := p.types[n]; !made && p.step(n.label(), creates[n]) {
			p.types[n] = versions[n]
		}
	}
	return retired
}

func createType(t source.TypeDefinition) string {
	if t.Labels == nil {
		return "CREATE DOMAIN public." + codec.QuoteName(t.Name) + " AS " + declaration(t.Base)
	}
	labels := list(t.Labels, func(_ int, label string) string { return codec.QuoteLiteral(label) })
	return "CREATE TYPE public." + codec.QuoteName(t.Name) + " AS ENUM (" + labels + ")"
}

// fingerprint tells apart the versions of a type that keeps its name.
func fingerprint(t sqltype.Type) string {
	if t.User == nil {
		return fmt.Sprint(t.Loose)
	}
	return fmt.Sprintf("%t %d %d %q", t.Loose, t.OID, t.Mod, t.User.Labels)
}

// declaration spells a type with its collation.
func declaration(t sqltype.Type) string {
	if t.Collation == "" {
		return deparse.TypeName(t)
	}
	return deparse.TypeName(t) + " COLLATE " + t.Collation
}
