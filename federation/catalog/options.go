package catalog

import (
	"cmp"
	"maps"
	"slices"

	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
)

// applyOptions gives t the options that concern it alone.
func applyOptions(t *Table) error {
	options := t.Source.Options[t.Name]
	t.Cache, t.MaxStaleness = options.Cache, options.MaxStaleness
	t.Replicated = t.Whole || options.Replicated != nil && *options.Replicated
	for _, name := range options.ShardKey {
		at := columnIndex(&t.Table, name)
		if at < 0 {
			t.ShardKey = nil
			return optionError(t, "shard_key", "column %q does not exist", name)
		}
		t.ShardKey = append(t.ShardKey, at)
	}
	return nil
}

func optionError(t *Table, option, format string, args ...any) error {
	return sqlerr.New(sqlerr.ConfigFileError, "invalid %s for table %q: "+format, append([]any{option, t.QualifiedName()}, args...)...).
		WithHint("Correct sources.%s.tables.%s.%s in the configuration.", t.Source.Name, t.Name, option)
}

// applyColocation names each group of colocated tables after its first member.
// A table with a shard key is colocated with itself at least.
func applyColocation(s *Source) {
	for _, t := range s.Tables {
		if len(t.ShardKey) > 0 && !t.Replicated {
			t.Colocation = t.Name
		}
	}
	for _, t := range s.Tables {
		name := s.Options[t.Name].ColocateWith
		if name == "" {
			continue
		}
		other := s.table(name)
		if err := checkColocation(t, other, name); err != nil {
			t.Err = cmp.Or(t.Err, err)
			continue
		}
		keep, drop := min(t.Colocation, other.Colocation), max(t.Colocation, other.Colocation)
		for _, member := range s.Tables {
			if member.Colocation == drop {
				member.Colocation = keep
			}
		}
	}
}

func checkColocation(t, other *Table, name string) error {
	const option = "colocate_with"
	switch {
	case other == nil:
		return optionError(t, option, "table %q does not exist", name)
	case t.Colocation == "" || other.Colocation == "":
		return optionError(t, option, "both it and %q need a shard_key, and neither may be replicated", name)
	case len(t.ShardKey) != len(other.ShardKey):
		return optionError(t, option, "its shard key has %d columns, and that of %q has %d", len(t.ShardKey), name, len(other.ShardKey))
	}
	for i, at := range t.ShardKey {
		if a, b := t.Columns[at], other.Columns[other.ShardKey[i]]; !sameEquality(a.Type, b.Type) {
			return optionError(t, option, "column %q cannot be compared with column %q of %q", a.Name, b.Name, name)
		}
	}
	return nil
}

// sameEquality reports whether comparing the two types finds equal just the
// values that each type finds equal by itself.
func sameEquality(a, b sqltype.Type) bool {
	exact := func(t sqltype.Type) bool { return t.IsInteger() || t.OID == sqltype.NumericOID }
	unpadded := func(t sqltype.Type) bool { return t.IsText() && t.OID != sqltype.BPCharOID }
	switch {
	case a.Loose || b.Loose:
		return a.OID == b.OID && a.Collation == b.Collation
	case a.IsEnum() || b.IsEnum():
		return a.Equal(b)
	}
	return a.OID == b.OID || exact(a) && exact(b) || unpadded(a) && unpadded(b)
}

// unknownTables returns an error for each table that has options but is on no
// shard. It cannot tell while a shard is down.
func unknownTables(s *Source) (problems []error) {
	for _, name := range slices.Sorted(maps.Keys(s.Options)) {
		if s.Err == nil && s.table(name) == nil {
			problems = append(problems, sqlerr.New(sqlerr.ConfigFileError, "source %q has no table %q", s.Name, name).
				WithHint("Correct the name under sources.%s.tables, or let the upstream role read the table.", s.Name))
		}
	}
	return problems
}
