package federation

import (
	"fmt"

	"starcast/federation/catalog"
	"starcast/federation/source"
	"starcast/federation/source/files"
	"starcast/federation/source/mysql"
	"starcast/federation/source/postgres"
	"starcast/internal/config"
)

// Sources returns the configured sources. Nothing is contacted until a shard is
// used, and the caller closes the shards.
func Sources(cfg *config.Config) ([]*catalog.Source, error) {
	var sources []*catalog.Source
	pools := &postgres.Pools{}
	for _, configured := range cfg.Sources {
		if configured.Kind == config.Files {
			sources = append(sources, fileSource(configured, cfg.Cluster.Enabled))
			continue
		}
		s := &catalog.Source{Name: configured.Name, Options: configured.Tables, SQL: configured.Kind == config.Postgres}
		for i, shard := range configured.Shards {
			name := configured.Name
			if len(configured.Shards) > 1 {
				name = fmt.Sprintf("%s/%d", name, i+1)
			}
			var upstream source.Shard
			switch {
			case s.SQL:
				upstream = postgres.New(name, shard.URL, postgres.Options{
					Schema: configured.Schema, Replicas: shard.Replicas, MaxConnections: configured.PoolSize, Pools: pools,
					Publication: configured.Publication,
				})
			case len(shard.Replicas) > 0:
				return nil, fmt.Errorf("source %q: only PostgreSQL shards can have replicas", configured.Name)
			default:
				upstream = mysql.New(name, shard.URL, mysql.Options{MaxConnections: configured.PoolSize})
			}
			s.Shards = append(s.Shards, &catalog.Shard{Shard: upstream, Name: name, Peer: shard.Peer, Address: config.Redact(shard.URL)})
		}
		sources = append(sources, s)
	}
	return sources, nil
}

// fileShares is how many shares a cluster reads files in. It divides evenly among
// two, three or six peers.
const fileShares = 6

func fileSource(configured config.Source, clustered bool) *catalog.Source {
	s, shares := &catalog.Source{Name: configured.Name, Options: configured.Tables, Files: true}, 1
	if clustered {
		shares = fileShares
	}
	for i, share := range files.New(configured.Name, configured.Files, shares) {
		shard := &catalog.Shard{Shard: share, Name: configured.Name, Address: "files"}
		if clustered {
			shard.Name = fmt.Sprintf("%s/%d", configured.Name, i+1)
		}
		s.Shards = append(s.Shards, shard)
	}
	return s
}

func closeSources(sources []*catalog.Source) {
	for _, s := range sources {
		for _, shard := range s.Shards {
			shard.Close()
		}
	}
}
