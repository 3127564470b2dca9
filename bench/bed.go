package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"strconv"

	"starcast/internal/dataset"
	"starcast/internal/testbed"
)

// serverSettings tune every PostgreSQL server alike, for analytics on data that
// fits in memory.
var serverSettings = map[string]string{
	"shared_buffers": "1GB", "effective_cache_size": "8GB", "work_mem": "256MB", "maintenance_work_mem": "512MB",
	"random_page_cost": "1.1", "jit": "off", "max_wal_size": "4GB", "wal_level": "minimal", "max_wal_senders": "0",
	"max_worker_processes":            strconv.Itoa(8 + runtime.NumCPU()),
	"max_parallel_workers":            strconv.Itoa(runtime.NumCPU()),
	"max_parallel_workers_per_gather": strconv.Itoa(runtime.NumCPU()),
}

// bed is one set of data, loaded: a server for the dimensions, one for each
// shard, and the oracle, which holds everything.
type bed struct {
	*options
	data   *data
	tables dataset.Tables
	site   *testbed.Site

	servers []*testbed.Server
	scratch *testbed.Folder
	store   string   // the folder for this data under -keep, or else scratch
	lock    *os.File // held on store, if it is under -keep
}

// start starts the servers and fills them. Call stop even if it fails.
func (b *bed) start(ctx context.Context) (err error) {
	b.tables = b.data.tables(b.Scale)
	if b.scratch, err = testbed.NewFolder(); err != nil {
		return err
	}
	b.store = b.scratch.Path
	settings := maps.Clone(serverSettings)
	maps.Copy(settings, b.data.settings)
	for range 2 + b.Shards {
		server, err := testbed.StartServer(ctx, settings)
		if err != nil {
			return err
		}
		b.servers = append(b.servers, server)
	}
	servers := testbed.Servers{Oracle: b.servers[0], Dimensions: b.servers[1], Shards: b.servers[2:]}
	b.site = servers.Site("bench")
	load := func() error {
		progress("Loading %s at scale %g.", b.data.name, b.Scale)
		if _, err := servers.NewSite(ctx, "bench"); err != nil {
			return err
		}
		if err := b.site.Load(ctx, b.tables, dataset.LoadOptions{}); err != nil {
			return err
		}
		// The checkpoint keeps the load's writes out of the timed runs.
		return execOn(ctx, append([]*testbed.Database{b.site.Oracle}, b.site.Shards...), b.data.indexes+"; CHECKPOINT")
	}
	if b.keep != "" {
		return b.loadOnce(ctx, load)
	}
	return load()
}

func execOn(ctx context.Context, databases []*testbed.Database, sql string) error {
	for _, database := range databases {
		if err := database.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// write commits a new version of one row of each fact table on each shard. No
// answer changes, but no engine can know that without reading the shards again.
func (b *bed) write(ctx context.Context) error {
	var script string
	for _, table := range b.tables.Facts() {
		script += fmt.Sprintf("UPDATE %[1]s SET %[2]s = %[2]s WHERE ctid = (SELECT ctid FROM %[1]s LIMIT 1);", table.Name, table.ShardKey)
	}
	return execOn(ctx, b.site.Shards, script)
}

// holders returns the databases that have a table's rows between them.
func (b *bed) holders(table *dataset.Table) []*testbed.Database {
	if table.ShardKey == "" {
		return []*testbed.Database{b.site.Dimensions}
	}
	return b.site.Shards
}

func (b *bed) stop() error {
	var errs []error
	for _, server := range b.servers {
		if b.keep != "" {
			server.Halt()
		}
		errs = append(errs, server.Stop())
	}
	if b.lock != nil {
		errs = append(errs, b.lock.Close())
	}
	if b.scratch != nil {
		errs = append(errs, b.scratch.Remove())
	}
	return errors.Join(errs...)
}
