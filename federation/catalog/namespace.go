package catalog

import (
	"slices"
	"strconv"
	"strings"

	"starcast/federation/source"
	"starcast/internal/sqltype"
)

// maxName is the most bytes that PostgreSQL keeps of a name.
const maxName = 63

// namespace gathers the types and collations of all shards in schema public.
// The first definition of a name keeps it, and others get their source's name
// in front.
type namespace struct {
	types      []source.TypeDefinition
	collations []source.Collation
}

// adopt adds a shard's types and collations, and returns its schema with the
// names that they have here.
func (n *namespace) adopt(sourceName string, schema *source.Schema) *source.Schema {
	types, collations := map[string]string{}, map[string]string{}
	rename := func(t sqltype.Type) sqltype.Type {
		if name, ok := collations[t.Collation]; ok {
			t.Collation = name
		}
		if t.User != nil {
			if name, ok := types[t.User.Name]; ok {
				t.User = &sqltype.UserType{Name: name, Labels: t.User.Labels}
			}
		}
		return t
	}
	for _, c := range schema.Collations {
		name := place(&n.collations, c, sourceName, func(c *source.Collation) *string { return &c.Name }, SameRule)
		if name != c.Name {
			collations[source.PublicName(c.Name)] = source.PublicName(name)
		}
	}
	for _, d := range schema.Types {
		d.Base = rename(d.Base)
		name := place(&n.types, d, sourceName, func(d *source.TypeDefinition) *string { return &d.Name }, sameDefinition)
		if name != d.Name {
			types[source.PublicName(d.Name)] = source.PublicName(name)
			types[source.PublicName(d.Name)+"[]"] = source.PublicName(name) + "[]"
		}
	}
	if len(types)+len(collations) == 0 {
		return schema
	}

	renamed := *schema
	renamed.Tables = nil
	for _, t := range schema.Tables {
		c := *t
		c.Columns = slices.Clone(t.Columns)
		for i := range c.Columns {
			c.Columns[i].Type = rename(c.Columns[i].Type)
		}
		renamed.Tables = append(renamed.Tables, &c)
	}
	return &renamed
}

func sameDefinition(a, b source.TypeDefinition) bool {
	return slices.Equal(a.Labels, b.Labels) && a.Base.Equal(b.Base)
}

// place finds the first name that is free or already has item's definition,
// and adds item under it if it is free.
func place[T any](list *[]T, item T, sourceName string, name func(*T) *string, same func(a, b T) bool) string {
	own := *name(&item)
	for attempt := 1; ; attempt++ {
		at := slices.IndexFunc(*list, func(other T) bool { return *name(&other) == *name(&item) })
		if at < 0 {
			*list = append(*list, item)
		}
		if at < 0 || same((*list)[at], item) {
			return *name(&item)
		}
		next, suffix := sourceName+"_"+own, ""
		if attempt > 1 {
			suffix = "_" + strconv.Itoa(attempt)
		}
		*name(&item) = strings.ToValidUTF8(next[:min(len(next), maxName-len(suffix))], "") + suffix
	}
}
