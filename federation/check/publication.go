package check

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"starcast/federation/catalog"
	"starcast/federation/source"
	"starcast/internal/sqlerr"
)

// checkPublication prints what each shard needs for the tables that have cache: true
// to follow its log. These are warnings, since a table that does not is read live.
func checkPublication(ctx context.Context, r *Report, s subject) {
	if s.found.Err != nil {
		return
	}
	for i, shard := range s.found.Shards {
		publisher, ok := shard.Shard.(source.Publisher)
		if !ok {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, patience)
		unfit := publisher.Verify(limited)
		if cancel(); unfit != nil {
			r.advise("publication on "+shard.Name, "cannot be followed", unfit)
		} else {
			r.pass("publication on "+shard.Name, "%q can be followed", s.Publication)
		}
		for _, table := range s.found.Tables {
			if table.Cache && table.Err == nil {
				checkPublished(ctx, r, table, i, unfit)
			}
		}
	}
}

// checkPublished does not repeat unfit, which is what the whole shard lacks.
func checkPublished(ctx context.Context, r *Report, table *catalog.Table, number int, unfit error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	shard := table.Source.Shards[number]
	name := "table " + table.QualifiedName() + " on " + shard.Name
	published, err := shard.Shard.(source.Publisher).Published(ctx, table.PerShard[number])
	switch {
	case err != nil && unfit != nil && err.Error() == unfit.Error():
	case err != nil:
		r.advise(name, "cannot follow the log", err)
	case len(published.Missing) == 0:
		r.pass(name, "is published")
	default:
		for _, attr := range slices.Sorted(maps.Keys(published.Missing)) {
			r.advise(name, "a column cannot follow the log", published.Missing[attr])
		}
	}
}

func (r *Report) advise(subject, what string, err error) {
	r.add(Warning, subject, what+": "+err.Error(), cmp.Or(sqlerr.From(err).Hint, "Answers are right either way, but may be read live."))
}
