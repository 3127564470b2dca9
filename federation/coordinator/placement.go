package coordinator

import (
	"slices"

	"starcast/cluster"
	"starcast/federation/catalog"
	"starcast/federation/plan"
)

// placement says who reads what. All reads of a database go through one peer,
// which therefore holds the statement's one snapshot of it.
type placement struct {
	// readers has the peer for each database.
	readers map[string]string
	// homes has, by source, the shard that serves tables which every shard has.
	homes map[string]int
}

// Owners returns the peer that scans and caches each shard of a source.
func (c *Coordinator) Owners(source *catalog.Source, avoid ...string) []string {
	shards := make([]cluster.Shard, len(source.Shards))
	for i, shard := range source.Shards {
		shards[i] = cluster.Shard{Key: shard.Name, Preferred: shard.Peer}
	}
	return c.Worker.Node.Owners(shards, avoid...)
}

// place settles who reads a source. One that is a single database is read by the
// coordinator, unless its owner is named or keeps some of it in memory.
func (x *execution) place(source *catalog.Source) {
	if _, placed := x.homes[source.Name]; placed {
		return
	}
	owners := []string{x.self()}
	if !source.Local && (len(source.Shards) > 1 || source.Shards[0].Peer != "" || slices.ContainsFunc(source.Tables, x.choices.has)) {
		owners = x.Owners(source, x.known.avoid...)
	}
	for i, shard := range source.Shards {
		if x.readers[shard.Database()] == "" {
			x.readers[shard.Database()] = owners[i]
		}
	}
	x.homes[source.Name] = max(slices.Index(owners, x.self()), 0)
	if home := source.Shards[x.homes[source.Name]]; slices.Contains(x.known.down, home.Database()) {
		x.homes[source.Name] = max(x.firstUp(source), 0)
	}
}

// firstUp returns the first shard that has not been found down, or -1.
func (x *execution) firstUp(source *catalog.Source) int {
	return slices.IndexFunc(source.Shards, func(s *catalog.Shard) bool { return !slices.Contains(x.known.down, s.Database()) })
}

// needsAll reports whether the statement reads a sharded table of a source.
func (x *execution) needsAll(source *catalog.Source) bool {
	return slices.ContainsFunc(x.bound.Tables, func(t *catalog.Table) bool { return t.Source == source && t.Sharded() })
}

// canDoWithout reports whether other shards have all that the statement reads
// from a database that is down.
func (x *execution) canDoWithout(database string) bool {
	return !slices.ContainsFunc(x.bound.Tables, func(t *catalog.Table) bool {
		return slices.ContainsFunc(t.Source.Shards, func(s *catalog.Shard) bool { return s.Database() == database }) &&
			(t.Sharded() || x.firstUp(t.Source) < 0)
	})
}

// shardsOf returns the shards to read: all, or the one for tables that all have.
func (x *execution) shardsOf(source *catalog.Source, all bool) (shards []int) {
	for i := range source.Shards {
		if all || i == x.homes[source.Name] {
			shards = append(shards, i)
		}
	}
	return shards
}

// scanners returns the shards that each peer reads for a scan.
func (x *execution) scanners(scan *plan.Scan) map[string][]int {
	source := scan.Table.Source
	shards := map[string][]int{}
	for _, shard := range x.shardsOf(source, scan.Sharded) {
		peer := x.readers[source.Shards[shard].Database()]
		shards[peer] = append(shards[peer], shard)
	}
	return shards
}

// peers returns those that can take a partition. It has the coordinator. It never
// gains one during an attempt, since the broadcasts may not have been made for it.
func (x *execution) peers() []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	var names []string
	for _, member := range x.Worker.Node.Members() {
		fit := member.State == cluster.Alive && !slices.Contains(x.known.avoid, member.Name)
		if member.Name == x.self() || fit && (x.team == nil || slices.Contains(x.team, member.Name)) {
			names = append(names, member.Name)
		}
	}
	x.team = names
	return names
}
