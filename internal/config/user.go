package config

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var verifier = regexp.MustCompile(`^SCRAM-SHA-256\$[1-9][0-9]{0,8}:[A-Za-z0-9+/]+=*\$[A-Za-z0-9+/]{43}=:[A-Za-z0-9+/]{43}=$`)

// Allows reports whether the user may read a table or view.
func (u User) Allows(schema, table string) bool {
	return u.Allow == nil || slices.Contains(u.Allow, schema+".*") || slices.Contains(u.Allow, schema+"."+table)
}

// defaultUser is the one user of a configuration that lists none.
func defaultUser() (User, error) {
	u := User{Name: "starcast", Admin: true, Password: os.Getenv("STARCAST_PASSWORD")}
	if u.Password == "" {
		u.Password, u.Generated = rand.Text(), true
	}
	if _, err := parsePassword(u.Password); err != nil {
		return u, fmt.Errorf("STARCAST_PASSWORD: %w", err)
	}
	return u, nil
}

func parsePassword(text string) (string, error) {
	if strings.HasPrefix(text, "SCRAM-SHA-256$") && !verifier.MatchString(text) {
		return "", errors.New("the SCRAM verifier is malformed: copy all of rolpassword from pg_authid")
	}
	return text, nil
}

// user reads a user. The sources must have been read.
func (r *reader) user(c *Config, n *yaml.Node) (u User) {
	r.mapping(fields{
		"name":     value(r, &u.Name, parseName),
		"password": value(r, &u.Password, parsePassword),
		"admin":    value(r, &u.Admin, ParseBool),
		"allow":    list(r, &u.Allow, c.parseAllowed),
	})(n)
	switch {
	case u.Name == "":
		r.fail(n, "a user needs a name")
	case u.Name == "public" || u.Name == "none" || strings.HasPrefix(u.Name, "pg_"):
		r.fail(n, "user name %q is reserved: choose one other than public, none and pg_*", u.Name)
	case u.Password == "":
		r.fail(n, "user %q needs a password that is not empty", u.Name)
	case slices.ContainsFunc(c.Users, func(other User) bool { return other.Name == u.Name }):
		r.fail(n, "user %q is listed twice: remove one", u.Name)
	}
	return u
}

func (c *Config) parseAllowed(text string) (string, error) {
	schema, table, _ := strings.Cut(text, ".")
	if table == "" || table != "*" && strings.Contains(table, "*") {
		return "", fmt.Errorf("%q cannot be allowed: write source.table or source.*", text)
	}
	if schema != "public" && !slices.ContainsFunc(c.Sources, func(s Source) bool { return s.Name == schema }) {
		return "", fmt.Errorf("%q names no source: begin it with a source's name, or with public for a view", text)
	}
	return text, nil
}
