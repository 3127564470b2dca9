package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"path"
)

// Fingerprint sums up what peers must agree on to give one answer: the sources
// with their shards and table options, the views and the collation. No user
// name, password or URL parameter goes into it, so it cannot be used to test a
// guess at one. Nor does what may differ by peer: replicas, pool sizes, and the
// folders in which local files are mounted.
func (c *Config) Fingerprint() string {
	sources := make([]Source, len(c.Sources))
	for i, s := range c.Sources {
		shared := Source{Name: s.Name, Kind: s.Kind, Schema: s.Schema, Tables: s.Tables, Publication: s.Publication}
		for _, shard := range s.Shards {
			shared.Shards = append(shared.Shards, Shard{URL: Redact(shard.URL), Peer: shard.Peer})
		}
		for _, f := range s.Files {
			if f.Path = withoutParameters(f.Path); path.IsAbs(f.Path) {
				f.Path = path.Base(f.Path)
			}
			shared.Files = append(shared.Files, f)
		}
		sources[i] = shared
	}
	// These types always marshal, and with their maps in key order.
	text, _ := json.Marshal(Config{Sources: sources, Views: c.Views, Collation: c.Collation})
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}
