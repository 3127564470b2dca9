package check

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"starcast/federation"
	"starcast/federation/catalog"
	"starcast/federation/source"
	"starcast/internal/codec"
	"starcast/internal/config"
)

// patience bounds one look at one shard.
const patience = 15 * time.Second

// subject is a source as it is configured, and as it was found.
type subject struct {
	config.Source
	found   *catalog.Source
	catalog *catalog.Catalog
}

// sourceChecks are run for every source, of any kind, in this order.
var sourceChecks = []func(context.Context, *Report, subject){
	checkShards,
	checkReplicas,
	checkPrivileges,
	checkTables,
	checkPublication,
}

func describe(ctx context.Context, shard *catalog.Shard) (*source.Schema, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("%s did not list its tables within %s", shard.Address, patience))
	defer cancel()
	return shard.Describe(ctx)
}

// checkShards connects to each shard, and compares its collation with the catalog's.
func checkShards(ctx context.Context, r *Report, s subject) {
	if s.Kind == config.Files {
		return // its shards are only shares of the work, and each table has its own error
	}
	for _, shard := range s.found.Shards {
		name := "shard " + shard.Name
		schema, err := describe(ctx, shard)
		switch {
		case err != nil:
			r.fail(name, err)
			continue
		case len(schema.Tables) == 0:
			r.add(Problem, name, "no table can be read at "+shard.Address, "Check the database and the schema, and that the role in the URL has SELECT on the tables.")
		default:
			r.pass(name, "%s at %s", plural(len(schema.Tables), "table"), shard.Address)
		}
		if s.found.SQL && !catalog.SameRule(schema.Collation, s.catalog.Collation) {
			r.add(Warning, name, fmt.Sprintf("its collation is %s, but text sorts as %s, so the peers do its sorting and case mapping of text",
				collationName(schema.Collation), collationName(s.catalog.Collation)),
				`Answers are right either way. To push that work down, set "collation" to that of the largest source.`)
		}
	}
}

func collationName(c source.Collation) string {
	if c.Provider == "" {
		return "unknown"
	}
	return fmt.Sprintf("%s (%s)", c.Locale, c.Provider)
}

// checkReplicas connects to each replica as if it were its shard.
func checkReplicas(ctx context.Context, r *Report, s subject) {
	for i, shard := range s.Shards {
		for _, url := range shard.Replicas {
			name, alone := "replica of "+s.found.Shards[i].Name, s.Source
			alone.Shards = []config.Shard{{URL: url}}
			sources, err := federation.Sources(&config.Config{Sources: []config.Source{alone}})
			if err == nil {
				_, err = describe(ctx, sources[0].Shards[0])
				sources[0].Shards[0].Close()
			}
			if err != nil {
				r.fail(name, err)
			} else {
				r.pass(name, "answers at %s", config.Redact(url))
			}
		}
	}
}

// privilegesSQL lists the tables of a schema that the role cannot read whole.
// Partitions are read through their parents.
const privilegesSQL = `
SELECT current_user::text, ARRAY(
	SELECT c.oid::pg_catalog.regclass::text FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
	WHERE nspname = $1 AND relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition AND NOT pg_catalog.has_table_privilege(c.oid, 'SELECT')
	ORDER BY relname)`

// checkPrivileges finds the tables that a description leaves out in silence.
func checkPrivileges(ctx context.Context, r *Report, s subject) {
	if s.Kind != config.Postgres || s.found.Err != nil {
		return
	}
	for i, shard := range s.Shards {
		name := "shard " + s.found.Shards[i].Name
		role, hidden, err := unreadable(ctx, shard.URL, s.Schema)
		if err != nil {
			r.fail(name, fmt.Errorf("could not list the role's privileges: %w", err))
		} else if len(hidden) > 0 {
			r.add(Warning, name, fmt.Sprintf("role %q may not read all of %s; what it may not read is left out", role, strings.Join(hidden, ", ")),
				fmt.Sprintf("Unless that is meant, run there: GRANT SELECT ON ALL TABLES IN SCHEMA %s TO %s;", codec.QuoteName(s.Schema), codec.QuoteName(role)))
		}
	}
}

func unreadable(ctx context.Context, url, schema string) (role string, tables []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return "", nil, err
	}
	defer conn.Close(ctx)
	// This mode leaves no prepared statement behind a pooler.
	err = conn.QueryRow(ctx, privilegesSQL, pgx.QueryExecModeExec, schema).Scan(&role, &tables)
	return role, tables, err
}

// checkTables reports shards that disagree on a table, copies that are not
// declared, and options that do not fit.
func checkTables(_ context.Context, r *Report, s subject) {
	if s.found.Err != nil {
		if s.Kind == config.Files {
			r.fail("source "+s.Name, s.found.Err)
		}
		return
	}
	before := len(*r)
	for _, table := range s.found.Tables {
		if table.Err != nil {
			r.fail("table "+table.QualifiedName(), table.Err)
		}
	}
	for _, problem := range s.found.Problems {
		r.fail("source "+s.Name, problem)
	}
	switch {
	case len(*r) > before:
	case s.Kind == config.Files:
		r.pass("source "+s.Name, "the files of %s can be read", plural(len(s.Files), "table"))
	case len(s.Shards) > 1:
		r.pass("source "+s.Name, "its %d shards agree on their tables, and hold no undeclared copy", len(s.Shards))
	}
}
