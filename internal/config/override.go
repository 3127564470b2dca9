package config

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
)

// Override is a key that can differ from peer to peer, and so can be given by
// a flag or a variable. The flag wins over the variable, and that over the file.
type Override struct {
	Flag  string // without the dashes
	Usage string

	section, key string // where the file has it
	set          func(c *Config, r *reader, text string) error
}

// Variable returns the name of the environment variable.
func (o Override) Variable() string {
	return "STARCAST_" + strings.ToUpper(strings.ReplaceAll(o.Flag, "-", "_"))
}

// Overrides lists the keys that flags and variables can give.
var Overrides = []Override{
	{"listen", "address for PostgreSQL clients (default " + defaultListen + ")", "", "listen",
		setter(func(c *Config) *string { return &c.Listen }, parseAddress)},
	{"http", "address for the console, metrics and health checks (default " + defaultHTTP + ")", "", "http",
		setter(func(c *Config) *string { return &c.HTTP }, parseAddress)},
	{"memory-limit", "memory for queries and caches, such as 4GB (default half of the machine)", "", "memory_limit",
		setter(func(c *Config) *int64 { return &c.MemoryLimit }, atLeast(ParseSize, "1MB"))},
	{"temp-dir", "folder for the companion and for spilled rows", "", "temp_dir",
		pathSetter(func(c *Config) *string { return &c.TempDir })},
	{"tls-cert", "PEM certificate to present to clients", "tls", "cert",
		pathSetter(func(c *Config) *string { return &c.TLS.Cert })},
	{"tls-key", "PEM key of the certificate", "tls", "key",
		pathSetter(func(c *Config) *string { return &c.TLS.Key })},
	{"log-level", "debug, info, warn or error (default info)", "log", "level",
		setter(func(c *Config) *slog.Level { return &c.Log.Level }, parseLevel)},
	{"log-format", "text or json (default text)", "log", "format",
		setter(func(c *Config) *string { return &c.Log.Format }, oneOf("text", "json"))},
	{"cluster-name", "this peer's name, unique in the cluster (default the host's name)", "cluster", "name",
		setter(func(c *Config) *string { return &c.Cluster.Name }, parseName)},
	{"cluster-gossip", "address for membership gossip (default " + defaultGossip + ")", "cluster", "gossip",
		setter(func(c *Config) *string { return &c.Cluster.Gossip }, parseAddress)},
	{"cluster-flight", "address for rows between peers (default " + defaultFlight + ")", "cluster", "flight",
		setter(func(c *Config) *string { return &c.Cluster.Flight }, parseAddress)},
	{"cluster-advertise-gossip", "where other peers reach the gossip address", "cluster", "advertise_gossip",
		setter(func(c *Config) *string { return &c.Cluster.AdvertiseGossip }, anyText)},
	{"cluster-advertise-flight", "where other peers reach the Flight address", "cluster", "advertise_flight",
		setter(func(c *Config) *string { return &c.Cluster.AdvertiseFlight }, anyText)},
	{"cluster-join", "gossip addresses of other peers, separated by commas", "cluster", "join",
		setter(func(c *Config) *[]string { return &c.Cluster.Join }, parseAddresses)},
}

func setter[T any](at func(*Config) *T, parse func(string) (T, error)) func(*Config, *reader, string) error {
	return func(c *Config, _ *reader, text string) (err error) {
		*at(c), err = parse(text)
		return err
	}
}

func pathSetter(at func(*Config) *string) func(*Config, *reader, string) error {
	return func(c *Config, r *reader, text string) (err error) {
		*at(c), err = r.path(text)
		return err
	}
}

// override applies the flags, by name, and the variables.
func (c *Config) override(r *reader, flags map[string]string) error {
	for _, o := range Overrides {
		text, origin := flags[o.Flag], "--"+o.Flag
		if text == "" {
			text, origin = os.Getenv(o.Variable()), o.Variable()
		}
		if text == "" {
			continue
		}
		if err := o.set(c, r, text); err != nil {
			return fmt.Errorf("%s: %w", origin, err)
		}
	}
	// The secret has no flag, which every user of the machine could read.
	c.Cluster.Secret = cmp.Or(c.Cluster.Secret, os.Getenv("STARCAST_CLUSTER_SECRET"))
	return nil
}

// parseAddress reads host:port. A host left out is loopback: to listen on
// every interface, the user must write 0.0.0.0.
func parseAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "", fmt.Errorf("%q is not an address: write host:port, as in %s", text, defaultListen)
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

func parseAddresses(text string) (addresses []string, err error) {
	for item := range strings.SplitSeq(text, ",") {
		address, err := parseAddress(strings.TrimSpace(item))
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

func parseLevel(text string) (level slog.Level, err error) {
	if level.UnmarshalText([]byte(text)) != nil {
		return 0, fmt.Errorf("%q is not one of debug, info, warn, error", text)
	}
	return level, nil
}
