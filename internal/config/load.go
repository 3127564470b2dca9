package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"go.yaml.in/yaml/v3"

	"starcast/internal/sqlerr"
)

const (
	defaultListen = "127.0.0.1:6432"
	defaultHTTP   = "127.0.0.1:6480"
	defaultGossip = "127.0.0.1:7946"
	defaultFlight = "127.0.0.1:7947"

	minSecretLength = 16
	// maxBlockSize keeps a block within the 20 MiB that memberlist sends at once.
	maxBlockSize = 16 << 20
)

// Flags is what the command line says.
type Flags struct {
	File    string            // the configuration file, if any
	Sources []string          // name=URL or name=path, added to the file's sources
	Values  map[string]string // by Override.Flag; an empty value is not given
}

// Load reads a configuration file, and the STARCAST_* variables over it.
func Load(path string) (*Config, error) { return FromFlags(Flags{File: path}) }

// FromFlags reads the file if there is one, then the STARCAST_* variables, and
// then the flags. An error names the line, variable or flag at fault.
func FromFlags(flags Flags) (*Config, error) {
	c := &Config{
		Listen: defaultListen, HTTP: defaultHTTP, TempDir: os.TempDir(),
		MaxConnections: 500, CatalogRefresh: time.Minute,
		Log:     Log{Format: "text"},
		Cluster: Cluster{BlockSize: 4 << 20},
	}
	workDir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	commandLine := &reader{dir: workDir}
	path, _ := commandLine.path(flags.File)
	file := &reader{file: flags.File, dir: filepath.Dir(path)}

	// Users name sources, and the settings' defaults follow the memory limit,
	// so those two are read after the command line has had its say.
	users, settings := &yaml.Node{Tag: "!!null"}, &yaml.Node{Tag: "!!null"}
	if flags.File != "" {
		root, err := parseFile(flags.File)
		if err != nil {
			return nil, err
		}
		known := file.topFields(c)
		known["users"] = func(n *yaml.Node) { users = n }
		known["settings"] = func(n *yaml.Node) { settings = n }
		if file.mapping(known)(root); file.err != nil {
			return nil, file.err
		}
	}
	for _, argument := range flags.Sources {
		if err := c.addFlagSource(commandLine, argument); err != nil {
			return nil, fmt.Errorf("--source: %w", err)
		}
	}
	if err := c.override(commandLine, flags.Values); err != nil {
		return nil, err
	}
	if c.MemoryLimit == 0 {
		if c.MemoryLimit, err = halfOfMemory(); err != nil {
			return nil, fmt.Errorf("could not find the size of memory: set memory_limit: %w", err)
		}
	}
	c.Settings = DefaultSettings(c.MemoryLimit)
	file.entries(settings, func(key, n *yaml.Node) { file.setting(&c.Settings, key, n) })
	file.items(users, func(n *yaml.Node) { c.Users = append(c.Users, file.user(c, n)) })
	if err := cmp.Or(file.err, c.complete()); err != nil {
		return nil, err
	}
	return c, nil
}

func parseFile(path string) (*yaml.Node, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("could not read the configuration: %w", err)
	}
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return &yaml.Node{Tag: "!!null"}, nil
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w (indent with spaces, and quote values that hold any of : # { } *)", path, err)
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: the file has a second YAML document: remove the --- line", path)
	}
	return document.Content[0], nil
}

func (r *reader) topFields(c *Config) fields {
	top := fields{
		"max_connections": value(r, &c.MaxConnections, atLeast(parseInt, "1")),
		"catalog_refresh": value(r, &c.CatalogRefresh, ParseDuration),
		"collation":       value(r, &c.Collation, parseName),
		"sources": func(n *yaml.Node) {
			r.entries(n, func(key, n *yaml.Node) { c.Sources = append(c.Sources, r.source(key, n)) })
		},
		"views": func(n *yaml.Node) {
			r.entries(n, func(key, n *yaml.Node) {
				name, err := parseName(key.Value)
				r.check(key, err)
				c.Views = append(c.Views, View{Name: name, SQL: r.text(n)})
			})
		},
	}
	sections := map[string]fields{
		"":    top,
		"tls": {},
		"log": {"slow_query": value(r, &c.Log.SlowQuery, ParseDuration)},
		"cluster": {
			"secret":     value(r, &c.Cluster.Secret, parseSecret),
			"block_size": value(r, &c.Cluster.BlockSize, parseBlockSize),
		},
	}
	for _, o := range Overrides {
		sections[o.section][o.key] = func(n *yaml.Node) { r.check(n, o.set(c, r, r.text(n))) }
	}
	// The file gives a list where a flag has commas.
	sections["cluster"]["join"] = list(r, &c.Cluster.Join, parseAddress)
	top["tls"], top["log"] = r.mapping(sections["tls"]), r.mapping(sections["log"])
	top["cluster"] = func(n *yaml.Node) {
		r.mapping(sections["cluster"])(n)
		c.Cluster.Enabled = c.Cluster.Secret != ""
	}
	return top
}

// setting reads one default, whose name may leave out the prefix.
func (r *reader) setting(s *Settings, key, n *yaml.Node) {
	if err := s.Set("starcast."+strings.TrimPrefix(key.Value, "starcast."), r.text(n)); err != nil {
		r.fail(key, "%w. %s", err, sqlerr.From(err).Hint)
	}
}

// complete fills in the defaults that depend on other keys, and checks the
// rules that span the file, variables and flags.
func (c *Config) complete() error {
	if len(c.Sources) == 0 {
		return errors.New("there are no sources: list them under sources in the configuration file, or pass --source name=URL")
	}
	if (c.TLS.Cert == "") != (c.TLS.Key == "") {
		return errors.New("tls needs both cert and key")
	}
	if len(c.Users) == 0 {
		u, err := defaultUser()
		if err != nil {
			return err
		}
		c.Users = []User{u}
	}
	// A name alone, or a secret that is only in the environment, opens no port.
	cl := &c.Cluster
	cl.Enabled = cl.Enabled || cl.Name != "" && cl.Secret != "" || cl.Gossip != "" || cl.Flight != "" || len(cl.Join) > 0
	if cl.Name == "" {
		var err error
		if cl.Name, err = os.Hostname(); err != nil {
			return fmt.Errorf("could not name this peer after its host: set cluster.name: %w", err)
		}
	}
	if !cl.Enabled {
		cl.Secret = ""
		return nil
	}
	cl.Gossip, cl.Flight = cmp.Or(cl.Gossip, defaultGossip), cmp.Or(cl.Flight, defaultFlight)
	_, err := parseSecret(cl.Secret)
	return err
}

func parseSecret(text string) (string, error) {
	if utf8.RuneCountInString(text) < minSecretLength {
		return "", fmt.Errorf("the cluster needs a secret of %d characters or more: set cluster.secret or STARCAST_CLUSTER_SECRET", minSecretLength)
	}
	return text, nil
}

func parseBlockSize(text string) (int64, error) {
	size, err := atLeast(ParseSize, "1kB")(text)
	if err == nil && size > maxBlockSize {
		err = fmt.Errorf("%s is too large: the most is %s", text, FormatSize(maxBlockSize))
	}
	return size, err
}

// halfOfMemory returns half of the machine's memory or of the cgroup's limit,
// whichever is less, in whole megabytes.
func halfOfMemory() (int64, error) {
	total, err := memlimit.FromSystem()
	if limit, err := memlimit.FromCgroup(); err == nil {
		total = min(total, limit)
	}
	return int64(total>>21) << 20, err
}
