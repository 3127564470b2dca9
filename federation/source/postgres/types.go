package postgres

import (
	"cmp"
	"fmt"
	"slices"

	"starcast/federation/source"
	"starcast/internal/codec"
	"starcast/internal/sqltype"
)

const defaultCollationOID = 100

// typesSQL takes the FROM and WHERE of a query over pg_attribute a. A type is
// portable if its OID is fixed, it is in the oldest companion, and its binary
// form means the same on any server: the reg types' holds a local OID.
const typesSQL = `
WITH RECURSIVE used AS (
	SELECT a.atttypid AS oid FROM %s
	UNION SELECT CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END FROM used JOIN pg_type t ON t.oid = used.oid)
SELECT t.oid::int8, t.typname AS name, t.typnamespace::regnamespace::text AS schema, t.typtype AS kind,
	t.typbasetype::int8 AS base, t.typtypmod AS mod, (SELECT e.oid::int8 FROM pg_type e WHERE e.oid = t.typelem AND e.typarray = t.oid) AS element,
	t.oid < 10000 AND t.typtype IN ('b', 'r', 'm') AND t.typsend <> 0 AND t.typreceive <> 0 AND t.typname !~ '^(reg|pg_(?!lsn|snapshot))' AS portable,
	ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) AS labels
FROM pg_type t WHERE t.oid IN (SELECT oid FROM used)`

type upstreamType struct {
	OID, Base, Element uint32
	Name, Schema, Kind string
	Mod                int32
	Portable           bool
	Labels             []string
}

// collationsSQL takes the same as typesSQL.
const collationsSQL = `
SELECT k.oid::int8 AS id, k.collnamespace::regnamespace::text AS schema, to_jsonb(k) AS fields
FROM pg_collation k WHERE k.oid IN (SELECT a.attcollation FROM %s)`

type upstreamCollation struct {
	ID     uint32
	Schema string
	Fields struct {
		CollName, CollProvider, CollCollate, CollCType, CollICULocale, CollLocale, CollICURules string
		CollIsDeterministic                                                                     bool
	}
}

// newCollation makes a collation of the fields of pg_collation or pg_database,
// which have moved from version to version.
func newCollation(provider, collate, ctype, locale, rules string) source.Collation {
	switch provider {
	case "i":
		return source.Collation{Provider: "icu", Locale: cmp.Or(locale, collate), Rules: rules}
	case "b":
		return source.Collation{Provider: "builtin", Locale: locale}
	}
	if ctype == collate {
		ctype = ""
	}
	return source.Collation{Provider: "libc", Locale: collate, CType: ctype}
}

func (d *description) databaseCollation(encoding, row string) source.Collation {
	var f struct{ DatLocProvider, DatCollate, DatCType, DatICULocale, DatLocale, DatICURules string }
	d.decode(row, &f)
	c := newCollation(f.DatLocProvider, f.DatCollate, f.DatCType, cmp.Or(f.DatLocale, f.DatICULocale), f.DatICURules)
	if encoding != "UTF8" && c.Provider != "icu" {
		return source.Collation{} // its order is one of other bytes than ours
	}
	return c
}

// typeMapper turns upstream types into ours, and notes the definitions it needs.
type typeMapper struct {
	types      map[uint32]*upstreamType
	collations map[uint32]*upstreamCollation

	mapped         map[uint32]sqltype.Type
	collationNames map[uint32]string
	definitions    []source.TypeDefinition
	usedCollations []source.Collation
}

func (d *description) typeMapper() *typeMapper {
	m := &typeMapper{
		types: map[uint32]*upstreamType{}, collations: map[uint32]*upstreamCollation{},
		mapped: map[uint32]sqltype.Type{}, collationNames: map[uint32]string{},
	}
	for _, t := range d.types {
		m.types[t.OID] = t
	}
	for _, c := range d.collations {
		m.collations[c.ID] = c
	}
	return m
}

// column returns the type of a column, and whether it must be read as text.
func (m *typeMapper) column(oid uint32, mod int32, collation uint32) (t sqltype.Type, asText bool) {
	t, ok := m.convert(oid, mod)
	if !ok {
		t = sqltype.Text
	}
	if c := m.collations[collation]; c != nil && collation != defaultCollationOID {
		t.Collation, t.Loose = m.collationName(c), !c.Fields.CollIsDeterministic
	}
	return t, !ok
}

func (m *typeMapper) convert(oid uint32, mod int32) (sqltype.Type, bool) {
	if t, ok := m.mapped[oid]; ok {
		return t, true
	}
	switch u := m.types[oid]; {
	case u == nil:
	case u.Element != 0:
		element := m.types[u.Element]
		if element != nil && element.Portable && u.Portable {
			return sqltype.Type{OID: oid, Mod: mod}, true
		}
		if element != nil && len(element.Labels) > 0 {
			enum, _ := m.convert(u.Element, -1)
			return sqltype.Type{OID: sqltype.TextArrayOID, Mod: -1, User: &sqltype.UserType{Name: enum.User.Name + "[]", Labels: element.Labels}}, true
		}
	case u.Portable:
		return sqltype.Type{OID: oid, Mod: mod}, true
	case len(u.Labels) > 0:
		return m.define(u, source.TypeDefinition{Labels: u.Labels}, sqltype.Text, u.Labels), true
	case u.Kind == "d":
		if base, ok := m.convert(u.Base, u.Mod); ok {
			var labels []string
			if base.User != nil {
				labels = base.User.Labels
			}
			return m.define(u, source.TypeDefinition{Base: base}, base, labels), true
		}
	}
	return sqltype.Type{}, false
}

// define names an enum or a domain whose values have the form of carrier.
func (m *typeMapper) define(u *upstreamType, d source.TypeDefinition, carrier sqltype.Type, labels []string) sqltype.Type {
	d.Name = freeName(u.Schema, u.Name, func(name string) bool {
		return slices.ContainsFunc(m.definitions, func(other source.TypeDefinition) bool { return other.Name == name })
	})
	m.definitions = append(m.definitions, d)
	carrier.User = &sqltype.UserType{Name: source.PublicName(d.Name), Labels: labels}
	m.mapped[u.OID] = carrier
	return carrier
}

// freeName tells apart objects of one name in different upstream schemas.
func freeName(schema, name string, taken func(string) bool) string {
	free := name
	for n := 1; taken(free); n++ {
		if free = fmt.Sprintf("%.7s_%.7s_%d", schema, name, n); n == 1 && len(schema)+len(name) < 63 {
			free = schema + "_" + name
		}
	}
	return free
}

func (m *typeMapper) collationName(c *upstreamCollation) string {
	if c.Schema == "pg_catalog" {
		return codec.QuoteName(c.Fields.CollName)
	}
	if m.collationNames[c.ID] == "" {
		own := c.collation()
		own.Name = freeName(c.Schema, c.Fields.CollName, func(name string) bool {
			return slices.ContainsFunc(m.usedCollations, func(other source.Collation) bool { return other.Name == name })
		})
		m.usedCollations = append(m.usedCollations, own)
		m.collationNames[c.ID] = source.PublicName(own.Name)
	}
	return m.collationNames[c.ID]
}

func (u *upstreamCollation) collation() source.Collation {
	f := u.Fields
	c := newCollation(f.CollProvider, f.CollCollate, f.CollCType, cmp.Or(f.CollLocale, f.CollICULocale), f.CollICURules)
	c.Loose = !f.CollIsDeterministic
	return c
}

// collationRule spells what a column's collation does, for a signature.
func (m *typeMapper) collationRule(oid uint32) string {
	if c := m.collations[oid]; c != nil && oid != defaultCollationOID {
		return fmt.Sprint(c.collation())
	}
	return ""
}
