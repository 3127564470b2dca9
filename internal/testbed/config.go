package testbed

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
)

// User is the administrator whom every configuration has.
const User = "starcast"

// Config is what a cluster's one configuration file says.
type Config struct {
	// Peers is the number of peers, named a, b, c and so on. A single peer has
	// no cluster section.
	Peers   int
	Sources []Source
	// Users are entries of the users list besides User, as YAML flow mappings.
	Users []string
	// More is YAML with further top-level keys.
	More string
	// Env holds further NAME=value pairs for the peers.
	Env []string
	// Relayed has the peers reach each other's Flight ports through Peer.Relay.
	Relayed bool
	// BlockSize is the size of a broadcast's blocks, such as 64kB, if not the default.
	BlockSize string
}

// Source is a PostgreSQL source. With several URLs it is sharded, and the peers
// take turns as the shards' preferred scanners. In a URL, ${PEER} stands for
// the name of the peer that reads the file.
type Source struct {
	Name string
	URLs []string
	// Replicas has the URLs of standbys, by the position of their shard.
	Replicas map[int][]string
	// Files makes it a source of files. It has each table's options, such as path.
	Files  map[string]map[string]any
	Tables map[string]Table
	// PoolSize is 0 for the default.
	PoolSize    int
	Publication string
}

// Table holds a table's options.
type Table struct {
	ShardKey     string `json:"shard_key,omitempty"`
	ColocateWith string `json:"colocate_with,omitempty"`
	Replicated   *bool  `json:"replicated,omitempty"`
	Cache        bool   `json:"cache,omitempty"`
	MaxStaleness string `json:"max_staleness,omitempty"`
}

// PeerName returns the name of the peer at a position, counted from 0.
func PeerName(i int) string { return string(rune('a' + i)) }

// file returns the text of the configuration file. The sources are written as
// JSON, which is YAML too.
func (c Config) file(password string) (string, error) {
	var text strings.Builder
	fmt.Fprintf(&text, "users:\n  - {name: %s, password: %q, admin: true}\n", User, password)
	for _, user := range c.Users {
		fmt.Fprintf(&text, "  - %s\n", user)
	}
	if c.Peers > 1 {
		fmt.Fprintf(&text, "cluster:\n  secret: %q\n", rand.Text())
		if c.BlockSize != "" {
			fmt.Fprintf(&text, "  block_size: %s\n", c.BlockSize)
		}
	}
	text.WriteString("sources:\n")
	for _, source := range c.Sources {
		entry, err := json.Marshal(source.entry(c.Peers))
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&text, "  %s: %s\n", source.Name, entry)
	}
	return text.String() + c.More, nil
}

type shardEntry struct {
	URL      string   `json:"url"`
	Peer     string   `json:"peer,omitempty"`
	Replicas []string `json:"replicas,omitempty"`
}

type sourceEntry struct {
	URL         string                    `json:"url,omitempty"`
	Shards      []shardEntry              `json:"shards,omitempty"`
	Files       map[string]map[string]any `json:"files,omitempty"`
	Tables      map[string]Table          `json:"tables,omitempty"`
	PoolSize    int                       `json:"pool_size,omitempty"`
	Publication string                    `json:"publication,omitempty"`
}

func (s Source) entry(peers int) sourceEntry {
	entry := sourceEntry{Tables: s.Tables, PoolSize: s.PoolSize, Files: s.Files, Publication: s.Publication}
	if len(s.URLs) == 1 && s.Replicas == nil {
		entry.URL = s.URLs[0]
		return entry
	}
	for i, url := range s.URLs {
		shard := shardEntry{URL: url, Replicas: s.Replicas[i]}
		if peers > 1 {
			shard.Peer = PeerName(i % peers)
		}
		entry.Shards = append(entry.Shards, shard)
	}
	return entry
}
