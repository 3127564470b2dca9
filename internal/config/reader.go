package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// reader walks a YAML tree. It keeps the first error, so its callers need not
// check after each step.
type reader struct {
	file string // as the user named it
	dir  string // absolute; relative paths start here
	err  error
}

// field reads the value of one key.
type field func(*yaml.Node)

// fields are the keys that a mapping may have.
type fields map[string]field

func (r *reader) fail(at *yaml.Node, format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%s:%d: %w", r.file, at.Line, fmt.Errorf(format, args...))
	}
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// entries visits a mapping in the order written. A key with nothing under it
// is an empty mapping.
func (r *reader) entries(n *yaml.Node, visit func(key, value *yaml.Node)) {
	if n.Kind != yaml.MappingNode && n.Tag != "!!null" {
		r.fail(n, `expected keys and values here, as in "key: value"`)
	}
	seen := map[string]int{}
	for i := 0; i+1 < len(n.Content) && r.err == nil; i += 2 {
		key := resolve(n.Content[i])
		if line, ok := seen[key.Value]; ok {
			r.fail(key, "key %q is already on line %d: remove one", key.Value, line)
		}
		seen[key.Value] = key.Line
		visit(key, resolve(n.Content[i+1]))
	}
}

func (r *reader) mapping(known fields) field {
	return func(n *yaml.Node) {
		r.entries(n, func(key, value *yaml.Node) {
			if read, ok := known[key.Value]; ok {
				read(value)
				return
			}
			r.fail(key, "unknown key %q: the keys here are %s", key.Value, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		})
	}
}

// items visits a list. A lone value is a list of one.
func (r *reader) items(n *yaml.Node, visit field) {
	if n.Kind != yaml.SequenceNode && n.Tag != "!!null" {
		visit(n)
		return
	}
	for _, item := range n.Content {
		visit(resolve(item))
	}
}

var reference = regexp.MustCompile(`\$?\$\{[A-Za-z_][A-Za-z0-9_]*\}`)

// text returns a scalar with each ${NAME} expanded, and each $${NAME} as a
// plain ${NAME}. The YAML is parsed by now, so a variable cannot add keys.
func (r *reader) text(n *yaml.Node) string {
	if n.Kind != yaml.ScalarNode || n.Tag == "!!null" {
		r.fail(n, "expected a single value here")
	}
	return reference.ReplaceAllStringFunc(n.Value, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		name := match[2 : len(match)-1]
		value, ok := os.LookupEnv(name)
		if !ok {
			r.fail(n, "environment variable %s is not set: export it, or write the value here", name)
		}
		return value
	})
}

// value returns the field that parses a scalar into dst.
func value[T any](r *reader, dst *T, parse func(string) (T, error)) field {
	return func(n *yaml.Node) {
		var err error
		if *dst, err = parse(r.text(n)); err != nil {
			r.fail(n, "%w", err)
		}
	}
}

// list returns the field that parses scalars into dst, and leaves it non-nil.
func list(r *reader, dst *[]string, parse func(string) (string, error)) field {
	return func(n *yaml.Node) {
		*dst = []string{}
		r.items(n, func(item *yaml.Node) {
			var s string
			value(r, &s, parse)(item)
			*dst = append(*dst, s)
		})
	}
}

func anyText(text string) (string, error) { return text, nil }

func optionalBool(text string) (*bool, error) {
	b, err := ParseBool(text)
	return &b, err
}

func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if lower := strings.ToLower(text); slices.Contains(choices, lower) {
			return lower, nil
		}
		return "", fmt.Errorf("%q is not one of %s", text, strings.Join(choices, ", "))
	}
}

// parseName accepts what PostgreSQL keeps whole as an identifier.
func parseName(text string) (string, error) {
	if text == "" || len(text) > 63 || strings.ContainsRune(text, 0) {
		return "", fmt.Errorf("%q cannot be a name: use 1 to 63 bytes of text", text)
	}
	return text, nil
}

func (r *reader) path(text string) (string, error) {
	if filepath.IsAbs(text) {
		return text, nil
	}
	return filepath.Join(r.dir, text), nil
}
