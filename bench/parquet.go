package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"starcast/internal/dataset"
	"starcast/internal/testbed"
)

// parquetEngines read the same Parquet files, which DuckDB wrote with its defaults.
// The files have no char(n), so no answer has PostgreSQL's padding.
var parquetEngines = []engine{
	{name: "duckdb-parquet", open: openDuckDBOnParquet},
	{name: "starcast-first", open: openOnParquet(forgetColumns)},
	{name: "starcast-later", open: openOnParquet(awaitColumns)},
}

func (b *bed) parquetPath(table *dataset.Table) string {
	return filepath.Join(b.store, table.Name+".parquet")
}

// writeParquet writes a file for each table, unless an earlier engine or run has.
func (b *bed) writeParquet(ctx context.Context) (err error) {
	if _, err := os.Stat(b.parquetPath(b.tables[len(b.tables)-1])); err == nil {
		return nil
	}
	db, err := sql.Open("duckdb", duckDBInMemory)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := b.loadDuckDB(ctx, db); err != nil {
		return err
	}
	for _, table := range b.tables {
		if _, err := db.ExecContext(ctx, fmt.Sprintf("COPY %s TO %s (USE_TMP_FILE true)", table.Name, quote(b.parquetPath(table)))); err != nil {
			return err
		}
	}
	return nil
}

func openDuckDBOnParquet(ctx context.Context, b *bed) (*instance, error) {
	if err := b.writeParquet(ctx); err != nil {
		return nil, err
	}
	return startDuckDB(func(db *sql.DB) error {
		// Starcast keeps the footers too.
		script := "SET GLOBAL integer_division = true; SET GLOBAL parquet_metadata_cache = true;"
		for _, table := range b.tables {
			script += fmt.Sprintf("CREATE VIEW %s AS FROM read_parquet(%s);", table.Name, quote(b.parquetPath(table)))
		}
		_, err := db.ExecContext(ctx, script)
		return err
	})
}

func openOnParquet(prepare func(context.Context, *bed, *testbed.Peer) error) func(context.Context, *bed) (*instance, error) {
	return func(ctx context.Context, b *bed) (*instance, error) {
		if err := b.writeParquet(ctx); err != nil {
			return nil, err
		}
		lake := testbed.Source{Name: "lake", Files: map[string]map[string]any{}}
		for _, table := range b.tables {
			lake.Files[table.Name] = map[string]any{"path": b.parquetPath(table)}
		}
		cluster, err := testbed.StartCluster(ctx, b.binary, testbed.Config{Peers: b.Peers, Sources: []testbed.Source{lake}})
		if err != nil {
			return nil, err
		}
		in := b.serve(ctx, cluster, "SET starcast.max_staleness = 0")
		in.prepare = func(ctx context.Context) error { return prepare(ctx, b, cluster.Peers[0]) }
		return in, nil
	}
}

// forgetColumns makes the next query decode all that it reads.
func forgetColumns(ctx context.Context, b *bed, peer *testbed.Peer) error {
	var script string
	for _, table := range b.tables {
		script += fmt.Sprintf("CALL starcast.uncache(%s);", quote("lake."+table.Name))
	}
	_, err := peer.Query(ctx, script)
	return err
}

// awaitColumns waits until the peers hold what they chose to keep of earlier queries.
func awaitColumns(ctx context.Context, b *bed, peer *testbed.Peer) error {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	return testbed.Await(ctx, func() error {
		rows, err := peer.Query(ctx, "SELECT name FROM starcast.cached_tables WHERE state = 'loading'")
		if err == nil && len(rows) > 0 {
			err = fmt.Errorf("still loading %s", testbed.Lines(rows))
		}
		return err
	})
}
