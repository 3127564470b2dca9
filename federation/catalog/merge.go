package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"starcast/federation/source"
	"starcast/internal/sqlerr"
)

// mergeSource makes one source of what its shards said.
func mergeSource(spec *Source, s *survey, names *namespace, collation source.Collation) *Source {
	merged := &Source{
		Name: spec.Name, Layout: spec.Layout, Shards: spec.Shards, SQL: spec.SQL, Files: spec.Files, Local: spec.Local, Options: spec.Options,
		Err: cmp.Or(s.errs...), SameCollation: true,
	}
	renamed := &survey{schemas: make([]*source.Schema, len(s.schemas)), errs: s.errs, samples: s.samples}
	for i, schema := range s.schemas {
		merged.SameCollation = merged.SameCollation && schema != nil && SameRule(schema.Collation, collation)
		if schema != nil {
			renamed.schemas[i] = names.adopt(spec.Name, schema)
			merged.ServerVersion = min(cmp.Or(merged.ServerVersion, schema.ServerVersion), schema.ServerVersion)
		}
	}
	for _, perShard := range renamed.tables() {
		merged.Tables = append(merged.Tables, mergeTable(merged, renamed, perShard))
	}
	applyColocation(merged)
	for _, t := range merged.Tables {
		dropUnprovenKeys(t)
	}
	for _, t := range merged.Tables {
		dropUnprovenReferences(t)
	}
	merged.Problems = unknownTables(merged)
	return merged
}

// tables returns, in order of name, each table's description on each shard.
// That is nil where the shard lacks it, and otherwise a shallow copy with its
// columns in the first shard's order.
func (s *survey) tables() [][]*source.Table {
	byName := map[string][]*source.Table{}
	for i, schema := range s.schemas {
		if schema == nil {
			continue
		}
		for _, t := range schema.Tables {
			if byName[t.Name] == nil {
				byName[t.Name] = make([]*source.Table, len(s.schemas))
			}
			byName[t.Name][i] = aligned(t, cmp.Or(firstKnown(byName[t.Name]), t))
		}
	}
	var tables [][]*source.Table
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		tables = append(tables, byName[name])
	}
	return tables
}

func firstKnown(perShard []*source.Table) *source.Table { return cmp.Or(perShard...) }

func columnIndex(t *source.Table, name string) int {
	return slices.IndexFunc(t.Columns, func(c source.Column) bool { return c.Name == name })
}

// aligned returns a copy of t. If t has model's columns in another order, the
// copy has them in model's, so that a position means the same on every shard.
func aligned(t, model *source.Table) *source.Table {
	c := *t
	if len(t.Columns) != len(model.Columns) ||
		slices.EqualFunc(t.Columns, model.Columns, func(a, b source.Column) bool { return a.Name == b.Name }) {
		return &c
	}
	columns, moved := make([]source.Column, len(t.Columns)), make([]int, len(t.Columns))
	for i, column := range t.Columns {
		if moved[i] = columnIndex(model, column.Name); moved[i] < 0 {
			return &c
		}
		columns[moved[i]] = column
	}
	move := func(positions []int) (to []int) {
		for _, p := range positions {
			to = append(to, moved[p])
		}
		return to
	}
	c.Columns, c.Keys, c.ForeignKeys = columns, slices.Clone(t.Keys), slices.Clone(t.ForeignKeys)
	for i := range c.Keys {
		c.Keys[i].Columns = move(c.Keys[i].Columns)
	}
	for i := range c.ForeignKeys {
		c.ForeignKeys[i].Columns = move(c.ForeignKeys[i].Columns)
	}
	return &c
}

// mergeTable makes one table of its descriptions.
func mergeTable(src *Source, s *survey, perShard []*source.Table) *Table {
	first := firstKnown(perShard)
	for i, own := range perShard {
		// Files may change between two shares' descriptions, and one state must hold for all.
		if src.Files && own != nil && own.Signature != first.Signature {
			perShard[i] = first
		}
	}
	t := &Table{Table: *first, Source: src, PerShard: perShard}
	t.Columns, t.Keys, t.ForeignKeys = slices.Clone(t.Columns), slices.Clone(t.Keys), slices.Clone(t.ForeignKeys)
	optionsErr := applyOptions(t)
	if t.Err = checkAgreement(t, s); t.Err == nil {
		keepCommonConstraints(t)
		addEstimates(t)
	}
	t.Err = cmp.Or(first.Problem, t.Err, optionsErr)
	undecided := len(perShard) > 1 && !src.Files && src.Options[t.Name].Replicated == nil
	if undecided && t.Err == nil {
		t.Err = checkCopies(t, s.samples[t.Name])
	}
	for i, own := range perShard {
		if own == nil {
			perShard[i] = first // so that a shard that is down can be asked, and fail by name
		} else {
			own.ExpectEmpty = undecided && stored(own) && own.Bytes == 0
		}
		// Peers compare signatures, and must notice a change that only this shard has had.
		if own != nil && own.Signature != first.Signature {
			t.Signature += fmt.Sprintf(" %d:%s", i, own.Signature)
			t.Inherited = t.Inherited || own.Inherited
		}
	}
	return t
}

// checkAgreement fails unless every shard has the table, with the same columns.
// A replicated table does without a shard that has never answered.
func checkAgreement(t *Table, s *survey) error {
	shards := t.Source.Shards
	model := slices.Index(t.PerShard, firstKnown(t.PerShard))
	lacks := func(code, what string, has, hasNot int) error {
		return sqlerr.New(code, "%s is on shard %q but not on shard %q", what, shards[has].Name, shards[hasNot].Name).
			WithHint("Create it on every shard, and let the upstream role read it.")
	}
	column := func(name string) string { return `column "` + name + `" of table "` + t.QualifiedName() + `"` }
	for i, own := range t.PerShard {
		switch {
		case s.schemas[i] == nil && t.Replicated:
			continue
		case own == nil && s.errs[i] != nil:
			return s.errs[i]
		case own == nil:
			return lacks(sqlerr.UndefinedTable, `table "`+t.QualifiedName()+`"`, model, i)
		case len(own.Columns) > len(t.Columns):
			for _, c := range own.Columns {
				if columnIndex(&t.Table, c.Name) < 0 {
					return lacks(sqlerr.UndefinedColumn, column(c.Name), i, model)
				}
			}
		}
		for _, c := range t.Columns {
			at := columnIndex(own, c.Name)
			if at < 0 {
				return lacks(sqlerr.UndefinedColumn, column(c.Name), model, i)
			}
			if other := own.Columns[at]; !c.Type.Equal(other.Type) || c.AsText != other.AsText {
				return sqlerr.New(sqlerr.DatatypeMismatch, "%s has different types on shards %q and %q", column(c.Name), shards[model].Name, shards[i].Name).
					WithHint("Give it the same type, size and collation on every shard; an enum needs the same labels.")
			}
		}
	}
	return nil
}

// keepCommonConstraints drops what some shard does not enforce.
func keepCommonConstraints(t *Table) {
	for _, own := range t.PerShard {
		if own == nil {
			continue
		}
		for i := range t.Columns {
			t.Columns[i].NotNull = t.Columns[i].NotNull && own.Columns[i].NotNull
			t.Columns[i].Indexed = t.Columns[i].Indexed && own.Columns[i].Indexed
		}
		t.Keys = slices.DeleteFunc(t.Keys, func(k source.Key) bool { return !hasKey(own.Keys, k.Columns) })
		t.ForeignKeys = slices.DeleteFunc(t.ForeignKeys, func(f source.ForeignKey) bool {
			return !slices.ContainsFunc(own.ForeignKeys, func(g source.ForeignKey) bool {
				return f.Table == g.Table && slices.Equal(f.Columns, g.Columns) && slices.Equal(f.Referenced, g.Referenced)
			})
		})
	}
	for i, k := range t.Keys {
		t.Keys[i].Primary = k.Primary && !slices.ContainsFunc(k.Columns, func(c int) bool { return !t.Columns[c].NotNull })
	}
}

// hasKey reports whether one of the keys has just the given columns.
func hasKey(keys []source.Key, columns []int) bool {
	return slices.ContainsFunc(keys, func(k source.Key) bool {
		return len(k.Columns) == len(columns) && containsAll(k.Columns, columns)
	})
}

func containsAll(set, members []int) bool {
	return !slices.ContainsFunc(members, func(m int) bool { return !slices.Contains(set, m) })
}

// addEstimates makes t's estimates cover all shards.
func addEstimates(t *Table) {
	if !t.Sharded() {
		return
	}
	t.Rows, t.Bytes = 0, 0
	for _, own := range t.PerShard {
		t.Rows += own.Rows
		t.Bytes += own.Bytes
	}
	for i := range t.Columns {
		var sum, most float64
		for _, own := range t.PerShard {
			sum += own.Columns[i].Distinct
			most = max(most, own.Columns[i].Distinct)
			t.Columns[i].Width = max(t.Columns[i].Width, own.Columns[i].Width)
		}
		// Shards share the values of a column that repeats them a lot, and have
		// their own of one that is nearly unique.
		t.Columns[i].Distinct = most
		if slices.Equal(t.ShardKey, []int{i}) || sum > t.Rows/2 {
			t.Columns[i].Distinct = sum
		}
	}
}

// dropUnprovenKeys drops the keys that are unique only within each shard.
func dropUnprovenKeys(t *Table) {
	t.Keys = slices.DeleteFunc(t.Keys, func(k source.Key) bool {
		return t.Err != nil || t.Sharded() && (len(t.ShardKey) == 0 || !containsAll(k.Columns, t.ShardKey))
	})
}

// dropUnprovenReferences drops the foreign keys whose target is no longer a key.
func dropUnprovenReferences(t *Table) {
	t.ForeignKeys = slices.DeleteFunc(t.ForeignKeys, func(f source.ForeignKey) bool {
		target := t.Source.table(f.Table)
		if t.Err != nil || target == nil {
			return true
		}
		columns := make([]int, len(f.Referenced))
		for i, name := range f.Referenced {
			columns[i] = columnIndex(&target.Table, name)
		}
		return !hasKey(target.Keys, columns)
	})
}
