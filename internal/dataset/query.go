package dataset

import (
	"fmt"
	"slices"
	"strings"
)

// Query is one entry of a query file.
type Query struct {
	Name string
	SQL  string // without the final semicolon
}

// ParseQueries reads a file in which each query follows a line of the form
// "-- name: q1". What comes before the first such line is ignored.
func ParseQueries(text string) ([]Query, error) {
	var queries []Query
	for _, entry := range strings.Split("\n"+text, "\n-- name:")[1:] {
		name, sql, _ := strings.Cut(entry, "\n")
		q := Query{strings.TrimSpace(name), strings.TrimSuffix(strings.TrimSpace(sql), ";")}
		if q.Name == "" || q.SQL == "" {
			return nil, fmt.Errorf("query %d (%q) needs both a name and a text", len(queries)+1, q.Name)
		}
		if slices.ContainsFunc(queries, func(other Query) bool { return other.Name == q.Name }) {
			return nil, fmt.Errorf("two queries are named %q", q.Name)
		}
		queries = append(queries, q)
	}
	return queries, nil
}

// MustParseQueries is ParseQueries for a file that is built into the program.
func MustParseQueries(text string) []Query {
	queries, err := ParseQueries(text)
	if err != nil {
		panic(err)
	}
	return queries
}
