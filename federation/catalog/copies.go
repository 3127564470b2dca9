package catalog

import (
	"context"
	"slices"
	"strings"
	"sync"

	"starcast/federation/source"
	"starcast/internal/sqlerr"
)

// sample is what a table looked like on one shard.
type sample struct {
	source.Sample
	// of and version are the table and the shard as described at the time. of is
	// nil if no sample has been taken.
	of      *source.Table
	version string
}

// takeSamples looks at each table that the configuration calls neither sharded
// nor replicated, unless the last look still serves.
func (s *survey) takeSamples(ctx context.Context, spec *Source, last map[string][]sample) {
	if len(spec.Shards) < 2 || spec.Files {
		return
	}
	s.samples = map[string][]sample{}
	due := make([][]*source.Table, len(spec.Shards))
	for _, perShard := range s.tables() {
		name := firstKnown(perShard).Name
		if spec.Options[name].Replicated != nil {
			continue
		}
		samples := make([]sample, len(perShard))
		copy(samples, last[name])
		s.samples[name] = samples
		suspect := len(copies(samples)) > 0
		// Samples compare only if they are of one time, so all shards look again.
		again := false
		for i, t := range perShard {
			again = again || t != nil && s.errs[i] == nil && samples[i].outdated(t, s.schemas[i].Version, suspect)
		}
		for i, t := range perShard {
			if again && t != nil && s.errs[i] == nil {
				due[i] = append(due[i], t)
			}
		}
	}

	var shards sync.WaitGroup
	for i, shard := range spec.Shards {
		sampler, ok := shard.Shard.(source.Sampler)
		if !ok {
			continue
		}
		// If time runs out, the next run gets further.
		untried := func(t *source.Table) int {
			if s.samples[t.Name][i].of == nil {
				return 0
			}
			return 1
		}
		slices.SortStableFunc(due[i], func(a, b *source.Table) int { return untried(a) - untried(b) })
		shards.Go(func() {
			for _, t := range due[i] {
				got, err := sampler.Sample(ctx, t)
				// A view that is too slow to sample is not tried at every refresh.
				if err == nil || ctx.Err() == nil && sqlerr.Is(err, sqlerr.QueryCanceled) {
					s.samples[t.Name][i] = sample{Sample: got, of: t, version: s.schemas[i].Version}
				}
			}
		})
	}
	shards.Wait()
}

// outdated reports whether a new look at t might change the verdict on it.
// Small tables are cheap to look at; large ones must change in size first.
func (s sample) outdated(t *source.Table, version string, suspect bool) bool {
	switch {
	case s.of == nil || s.of.Signature != t.Signature:
		return true
	case version != "" && version == s.version && t.Kind != source.Foreign:
		return false
	case suspect:
		return true
	case !stored(t):
		return s.Whole && s.Rows == 0
	}
	return s.Whole || max(t.Bytes-s.of.Bytes, s.of.Bytes-t.Bytes) > s.of.Bytes/8
}

// stored reports whether t has storage of its own, which its Bytes measure.
func stored(t *source.Table) bool { return t.Kind != source.View && t.Kind != source.Foreign }

// copies returns some shards, two or more, on which a table has rows and looks
// the same, or none.
func copies(samples []sample) []int {
	for i, a := range samples {
		same := []int{i}
		for j := i + 1; j < len(samples); j++ {
			if a.Rows > 0 && samples[j].Sample == a.Sample {
				same = append(same, j)
			}
		}
		if len(same) > 1 {
			return same
		}
	}
	return nil
}

// checkCopies fails if the table's rows would be counted more than once.
func checkCopies(t *Table, samples []sample) error {
	same := copies(samples)
	if same == nil {
		return nil
	}
	names := make([]string, len(same))
	for i, shard := range same {
		names[i] = `"` + t.Source.Shards[shard].Name + `"`
	}
	return sqlerr.New(sqlerr.ObjectNotInPrerequisiteState, "table %q looks the same on shards %s", t.QualifiedName(), strings.Join(names, " and ")).
		WithDetail("If these are copies, reading all shards would count each row more than once.").
		WithHint("Under sources.%s.tables.%s, set \"replicated: true\" if each shard has a full copy, or \"replicated: false\" if the rows are different ones.",
			t.Source.Name, t.Name)
}
