package main

import (
	"context"
	"database/sql"
	"errors"

	"starcast/internal/dataset"
	"starcast/internal/mariadbtest"
	"starcast/internal/testbed"
)

// mysqlEngines are MariaDB with all the tables, and Starcast with the facts on
// MariaDB shards. No write is needed to keep either live: neither keeps a copy.
var mysqlEngines = []engine{
	{name: "mariadb", open: openMariaDB},
	{name: "starcast-mysql", exact: true, open: openOverMariaDB},
}

// mariaDBOptions tune every MariaDB server alike, for data that fits in memory.
var mariaDBOptions = []string{
	"--innodb-buffer-pool-size=2G", "--innodb-log-file-size=512M", "--tmp-table-size=256M", "--max-heap-table-size=256M",
	"--join-buffer-size=256M", "--sort-buffer-size=64M", "--use-stat-tables=preferably",
}

// loadMariaDB starts a server with a part of the tables. The caller stops it.
func loadMariaDB(ctx context.Context, tables dataset.Tables, part dataset.Part) (*mariadbtest.Database, error) {
	server, err := mariadbtest.Start(ctx, mariaDBOptions...)
	if err != nil {
		return nil, err
	}
	db, err := server.NewDatabase(ctx)
	if err == nil {
		err = db.Load(ctx, tables, part)
	}
	if err != nil {
		return nil, errors.Join(err, server.Stop())
	}
	return db, nil
}

func openMariaDB(ctx context.Context, b *bed) (*instance, error) {
	db, err := loadMariaDB(ctx, b.tables, dataset.Part{})
	if err != nil {
		return nil, err
	}
	return &instance{stop: db.Server.Stop, connect: func(context.Context) (client, error) {
		session, err := db.Open()
		return mariaDBClient{session}, err
	}}, nil
}

func openOverMariaDB(ctx context.Context, b *bed) (_ *instance, err error) {
	var shards []*mariadbtest.Server
	stopShards := func() (err error) {
		for _, server := range shards {
			err = errors.Join(err, server.Stop())
		}
		return err
	}
	sources := b.site.Sources("dimensions", "facts")
	for i := range b.Shards {
		db, err := loadMariaDB(ctx, b.tables.Facts(), dataset.Part{Index: i, Of: b.Shards})
		if err != nil {
			return nil, errors.Join(err, stopShards())
		}
		shards, sources[1].URLs[i] = append(shards, db.Server), db.URL()
	}
	cluster, err := testbed.StartCluster(ctx, b.binary, testbed.Config{Peers: b.Peers, Sources: sources})
	if err != nil {
		return nil, errors.Join(err, stopShards())
	}
	in := b.serve(ctx, cluster, "SET starcast.max_staleness = 0")
	return &instance{connect: in.connect, stop: func() error { return errors.Join(in.stop(), stopShards()) }}, nil
}

type mariaDBClient struct{ session *sql.DB }

func (c mariaDBClient) query(ctx context.Context, query string) (all [][]string, err error) {
	rows, err := c.session.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values, targets := make([]sql.RawBytes, len(names)), make([]any, len(names))
	for i := range values {
		targets[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = string(value)
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

func (c mariaDBClient) close() { _ = c.session.Close() }
