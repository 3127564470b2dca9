package catalog

import (
	"reflect"
	"slices"

	"starcast/federation/source"
)

// SameShape reports whether two catalogs would give the same shadow tables,
// estimates aside, and the same ones have a Problem.
func (c *Catalog) SameShape(other *Catalog) bool {
	return c.Collation == other.Collation && slices.Equal(c.Collations, other.Collations) &&
		slices.EqualFunc(c.Types, other.Types, func(a, b source.TypeDefinition) bool { return a.Name == b.Name && sameDefinition(a, b) }) &&
		slices.EqualFunc(c.Sources, other.Sources, func(a, b *Source) bool {
			return a.Name == b.Name && slices.EqualFunc(a.Tables, b.Tables, sameShape)
		})
}

func sameShape(a, b *Table) bool {
	sameColumn := func(a, b source.Column) bool {
		return a.Name == b.Name && a.Type.Equal(b.Type) && a.NotNull == b.NotNull && a.Comment == b.Comment
	}
	return a.Name == b.Name && a.Kind == b.Kind && a.Comment == b.Comment && (a.Problem == nil) == (b.Problem == nil) &&
		slices.EqualFunc(a.Columns, b.Columns, sameColumn) &&
		slices.EqualFunc(a.Keys, b.Keys, func(a, b source.Key) bool { return reflect.DeepEqual(a, b) }) &&
		slices.EqualFunc(a.ForeignKeys, b.ForeignKeys, func(a, b source.ForeignKey) bool { return reflect.DeepEqual(a, b) })
}
