package federation

import (
	"fmt"

	"starcast/federation/catalog"
	"starcast/federation/source/postgres"
	"starcast/internal/config"
)

// Sources returns the configured sources. Nothing is contacted until a shard is
// used, and the caller closes the shards.
func Sources(cfg *config.Config) ([]*catalog.Source, error) {
	var sources []*catalog.Source
	pools := &postgres.Pools{}
	for _, configured := range cfg.Sources {
		s := &catalog.Source{Name: configured.Name, Options: configured.Tables, SQL: configured.Kind == config.Postgres}
		if configured.Kind != config.Postgres {
			return nil, fmt.Errorf("source %q: %s sources are not supported", configured.Name, configured.Kind)
		}
		for i, shard := range configured.Shards {
			name := configured.Name
			if len(configured.Shards) > 1 {
				name = fmt.Sprintf("%s/%d", name, i+1)
			}
			upstream := postgres.New(name, shard.URL, postgres.Options{
				Schema: configured.Schema, Replicas: shard.Replicas, MaxConnections: configured.PoolSize, Pools: pools,
			})
			s.Shards = append(s.Shards, &catalog.Shard{Shard: upstream, Name: name, Peer: shard.Peer, Address: config.Redact(shard.URL)})
		}
		sources = append(sources, s)
	}
	return sources, nil
}

func closeSources(sources []*catalog.Source) {
	for _, s := range sources {
		for _, shard := range s.Shards {
			shard.Close()
		}
	}
}
