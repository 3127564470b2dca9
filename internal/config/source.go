package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const defaultPoolSize = 16

// Redact returns a database URL without its user, password and parameters.
func Redact(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil {
		return "(invalid URL)"
	}
	return u.Scheme + "://" + u.Host + u.Path
}

// kindOfURL never quotes the URL in an error, since it may hold a password.
func kindOfURL(rawURL string) (Kind, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return "", errors.New("the URL is malformed: percent-encode any of / ? # % and space in its password")
	}
	switch u.Scheme {
	case "postgres", "postgresql":
		return Postgres, nil
	case "mysql", "mariadb":
		return MySQL, nil
	}
	return "", errors.New("the URL must begin with postgres:// or mysql://")
}

func newSource(name string) (Source, error) {
	s := Source{Name: name, PoolSize: defaultPoolSize, Tables: map[string]Table{}}
	if name == "public" || name == "starcast" || name == "information_schema" || strings.HasPrefix(name, "pg_") {
		return s, fmt.Errorf("source name %q is reserved: choose one other than public, starcast, information_schema and pg_*", name)
	}
	_, err := parseName(name)
	return s, err
}

func (s *Source) setKind(kind Kind) error {
	if s.Kind != "" && s.Kind != kind {
		return fmt.Errorf("source %q mixes %s and %s: make it two sources", s.Name, s.Kind, kind)
	}
	if s.Kind = kind; kind == Postgres {
		s.Schema = cmp.Or(s.Schema, "public")
	}
	return nil
}

func (s *Source) addShard(shard Shard) error {
	if shard.URL == "" {
		return fmt.Errorf("a shard of source %q has no url", s.Name)
	}
	for _, rawURL := range append([]string{shard.URL}, shard.Replicas...) {
		kind, err := kindOfURL(rawURL)
		if err != nil {
			return fmt.Errorf("source %q: %w", s.Name, err)
		}
		if err := s.setKind(kind); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(s.Shards, func(other Shard) bool { return other.URL == shard.URL }) {
		return fmt.Errorf("source %q lists %s twice, which would count its rows twice: remove one", s.Name, Redact(shard.URL))
	}
	s.Shards = append(s.Shards, shard)
	return nil
}

func (s *Source) addFile(f File) error {
	if f.Format = cmp.Or(f.Format, formatOf(f.Path)); f.Format == "" {
		return fmt.Errorf("file %q needs a path that ends in .parquet, .csv or .tsv, or else a path and a format", f.Name)
	}
	if slices.ContainsFunc(s.Files, func(other File) bool { return other.Name == f.Name }) {
		return fmt.Errorf("source %q has two files named %q: use a glob to make them one table", s.Name, f.Name)
	}
	if _, err := parseName(f.Name); err != nil {
		return err
	}
	s.Files = append(s.Files, f)
	return s.setKind(Files)
}

// formatOf returns the format that a path's extension stands for, if any.
func formatOf(location string) string {
	location = withoutParameters(location)
	extension := path.Ext(strings.TrimSuffix(strings.ToLower(location), ".gz"))
	format, _ := parseFormat(strings.TrimPrefix(extension, "."))
	return format
}

var parseFormat = oneOf("parquet", "csv", "tsv")

// withoutParameters drops a URL's query. In a local path, ? is a wildcard.
func withoutParameters(location string) string {
	if strings.Contains(location, "://") {
		location, _, _ = strings.Cut(location, "?")
	}
	return location
}

// tableName names the table of a path: after the file, or for a glob after the
// last folder that has no wildcard.
func tableName(location string) string {
	location = withoutParameters(location)
	if i := strings.IndexAny(location, "*?["); i >= 0 {
		location = path.Dir(location[:i])
	}
	name, _, _ := strings.Cut(path.Base(location), ".")
	return name
}

func (r *reader) location(text string) (string, error) {
	scheme, _, remote := strings.Cut(text, "://")
	if !remote {
		return r.path(text)
	}
	if scheme != "s3" {
		return "", errors.New("a file must be a local path or an s3:// URL")
	}
	return text, nil
}

// addFlagSource applies one name=URL argument.
func (c *Config) addFlagSource(r *reader, argument string) error {
	name, target, ok := strings.Cut(argument, "=")
	if !ok || strings.Contains(name, "://") {
		return errors.New("write name=URL, as in crm=postgres://reader@localhost/crm")
	}
	i := slices.IndexFunc(c.Sources, func(s Source) bool { return s.Name == name })
	if i < 0 {
		s, err := newSource(name)
		if err != nil {
			return err
		}
		i, c.Sources = len(c.Sources), append(c.Sources, s)
	}
	if _, err := kindOfURL(target); err == nil || formatOf(target) == "" {
		return c.Sources[i].addShard(Shard{URL: target})
	}
	location, err := r.location(target)
	if err != nil {
		return err
	}
	return c.Sources[i].addFile(File{Name: tableName(location), Path: location})
}

func (r *reader) check(at *yaml.Node, err error) {
	if err != nil {
		r.fail(at, "%w", err)
	}
}

func (r *reader) source(key, n *yaml.Node) Source {
	s, err := newSource(key.Value)
	r.check(key, err)
	var single Shard
	var schema string
	tableKeys := map[string]*yaml.Node{}
	known := r.shardFields(&single)
	known["shards"] = func(n *yaml.Node) {
		r.items(n, func(item *yaml.Node) {
			var shard Shard
			r.shorthand(item, "url", r.shardFields(&shard))
			r.check(item, s.addShard(shard))
		})
	}
	known["files"] = func(n *yaml.Node) {
		r.entries(n, func(key, n *yaml.Node) { r.check(key, s.addFile(r.fileTable(key.Value, n))) })
	}
	known["tables"] = func(n *yaml.Node) {
		r.entries(n, func(key, n *yaml.Node) { s.Tables[key.Value], tableKeys[key.Value] = r.table(n), key })
	}
	known["schema"] = value(r, &schema, parseName)
	known["publication"] = value(r, &s.Publication, parseName)
	known["pool_size"] = value(r, &s.PoolSize, atLeast(parseInt, "1"))
	r.shorthand(n, "url", known)

	switch lone := single.URL != "" || single.Peer != "" || single.Replicas != nil; {
	case lone && len(s.Shards) > 0:
		r.fail(key, "source %q has shards: move its url, peer and replicas into them", s.Name)
	case lone:
		r.check(key, s.addShard(single))
	case s.Kind == "":
		r.fail(key, "source %q needs one of url, shards and files", s.Name)
	}
	if s.Kind != Postgres && (schema != "" || s.Publication != "") {
		r.fail(key, "source %q is not PostgreSQL: remove schema and publication", s.Name)
	}
	s.Schema = cmp.Or(schema, s.Schema)
	for name, t := range s.Tables {
		if s.Kind == Files && (t.Replicated != nil || len(t.ShardKey) > 0) {
			r.fail(tableKeys[name], "table %q is made of files, which have no shards: remove shard_key and replicated", name)
		}
		if t.ColocateWith != "" && (len(t.ShardKey) == 0 || len(t.ShardKey) != len(s.Tables[t.ColocateWith].ShardKey)) {
			r.fail(tableKeys[name], "table %q is colocated with %q: give both a shard_key of as many columns", name, t.ColocateWith)
		}
	}
	return s
}

// shorthand reads a mapping, or a lone value that stands for its main key.
func (r *reader) shorthand(n *yaml.Node, main string, known fields) {
	if n.Kind == yaml.ScalarNode && n.Tag != "!!null" {
		known[main](n)
		return
	}
	r.mapping(known)(n)
}

func (r *reader) shardFields(s *Shard) fields {
	return fields{
		"url":      value(r, &s.URL, anyText),
		"peer":     value(r, &s.Peer, parseName),
		"replicas": list(r, &s.Replicas, anyText),
	}
}

func (r *reader) table(n *yaml.Node) (t Table) {
	r.mapping(fields{
		"shard_key":     list(r, &t.ShardKey, parseName),
		"colocate_with": value(r, &t.ColocateWith, parseName),
		"replicated":    value(r, &t.Replicated, optionalBool),
		"cache":         value(r, &t.Cache, ParseBool),
		"max_staleness": value(r, &t.MaxStaleness, ParseDuration),
	})(n)
	if t.Replicated != nil && *t.Replicated && len(t.ShardKey) > 0 {
		r.fail(n, "a replicated table has every row on every shard: remove shard_key or replicated")
	}
	return t
}

func (r *reader) fileTable(name string, n *yaml.Node) File {
	f := File{Name: name}
	r.shorthand(n, "path", fields{
		"path":        value(r, &f.Path, r.location),
		"format":      value(r, &f.Format, parseFormat),
		"delimiter":   value(r, &f.Delimiter, parseDelimiter),
		"decimal":     value(r, &f.Decimal, parseDecimalMark),
		"date_order":  value(r, &f.DateOrder, oneOf("dmy", "mdy", "ymd")),
		"encoding":    value(r, &f.Encoding, parseName),
		"header":      value(r, &f.Header, optionalBool),
		"skip_rows":   value(r, &f.SkipRows, atLeast(parseInt, "0")),
		"null":        list(r, &f.Null, anyText),
		"total_row":   value(r, &f.TotalRow, oneOf("skip", "keep")),
		"nanoseconds": value(r, &f.Nanoseconds, oneOf("refuse", "round")),
		"columns": func(n *yaml.Node) {
			r.entries(n, func(key, n *yaml.Node) { f.Columns = append(f.Columns, Column{key.Value, r.text(n)}) })
		},
	})
	if f.Path == "" {
		r.fail(n, "file %q needs a path", name)
	}
	return f
}

func parseDelimiter(text string) (rune, error) {
	if text == `\t` || text == "tab" {
		return '\t', nil
	}
	c, size := utf8.DecodeRuneInString(text)
	if size != len(text) || c == utf8.RuneError || strings.ContainsRune("\"\r\n\x00", c) {
		return 0, fmt.Errorf("%q cannot be a delimiter: write one character, or tab", text)
	}
	return c, nil
}

func parseDecimalMark(text string) (rune, error) {
	if text != "." && text != "," {
		return 0, fmt.Errorf(`%q cannot be a decimal mark: write "." or ","`, text)
	}
	return rune(text[0]), nil
}
