package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"starcast/internal/testbed"
)

// engine is a way to answer the queries.
type engine struct {
	name string
	// live engines read the shards for every query, which are written to before it.
	live bool
	// exact engines must spell every value as PostgreSQL does.
	exact bool
	// folder, if set, is where an optional engine is installed, under -engine-dir.
	// Such an engine runs as a child process, and serves one client.
	folder string
	open   func(context.Context, *bed) (*instance, error)
}

func (e engine) String() string { return e.name }

// instance is an engine that is ready for clients.
type instance struct {
	connect func(context.Context) (client, error)
	stop    func() error // nil if there is nothing to stop
	// prepare, if set, runs before each query and is not timed.
	prepare func(context.Context) error
	// cluster is set if the engine is Starcast.
	cluster *testbed.Cluster
}

// client runs one query at a time. After an error it is closed, not reused.
type client interface {
	query(ctx context.Context, sql string) ([][]string, error)
	close()
}

const (
	oracleEngine   = "postgres"
	shuffleEngine  = "starcast-shuffle"
	starcastPrefix = "starcast-"
)

var engines = []engine{
	{name: oracleEngine, exact: true, open: openPostgres},
	{name: "starcast-live", live: true, exact: true, open: openLive},
	{name: shuffleEngine, live: true, exact: true, open: openShuffle},
	{name: "starcast-cached", exact: true, open: openCached},
	{name: "duckdb", open: openDuckDB},
	{name: "postgres_fdw", live: true, exact: true, open: openFDW},
	{name: "clickhouse", live: true, folder: chdbFolder, open: openClickHouse},
	{name: "spark", live: true, folder: sparkFolder, open: openSpark},
}

// chooseEngines returns the engines in a list, or the default ones for none.
func (o *options) chooseEngines(list string) (chosen []engine, err error) {
	if list != "" {
		if chosen, err = choose(engines, list); err != nil {
			return nil, err
		}
		for _, e := range chosen {
			if obstacle := o.obstacle(e); obstacle != "" {
				return nil, fmt.Errorf("engine %s %s", e, obstacle)
			}
		}
		return chosen, nil
	}
	for _, e := range engines {
		if obstacle := o.obstacle(e); obstacle != "" {
			progress("Leaving out %s, which %s.", e, obstacle)
		} else if e.name != shuffleEngine {
			chosen = append(chosen, e)
		}
	}
	return chosen, nil
}

// obstacle says why an engine cannot run, if it cannot.
func (o *options) obstacle(e engine) string {
	if e.folder == "" {
		return ""
	}
	if _, err := os.Stat(filepath.Join(o.engineDir, e.folder)); err != nil {
		return "is not installed (make bench-engines)"
	}
	if o.Clients > 1 {
		return "serves only one client"
	}
	return ""
}
