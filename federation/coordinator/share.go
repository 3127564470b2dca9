package coordinator

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"strings"

	"starcast/broadcaster"
	"starcast/federation/plan"
	"starcast/federation/worker"
)

// shareable reports whether a broadcast is some rows of one table in the statement's
// own snapshot.
func (x *execution) shareable(b *plan.Broadcast) bool {
	stage := b.Stages[0]
	scan := stage.Scan
	// Only a plain read of a table has Direct: no sample, and no join upstream.
	return len(b.Stages) == 1 && scan != nil && scan.Direct != nil && len(stage.Builds) == 0 && !holdsBack(stage) && !scan.Table.Source.Local &&
		max(x.request.Tuning.MaxStaleness, scan.Table.MaxStaleness) == 0 && !x.explaining
}

// sharePull returns the table of a running or an earlier statement that provably
// read the same rows for the same peers, and with it their hash tables. If there
// is none, it calls collect.
func (x *execution) sharePull(ctx context.Context, b *plan.Broadcast, peers []string, collect func() (*broadcaster.Table, error)) (*broadcaster.Table, error) {
	if !x.shareable(b) {
		return collect()
	}
	stage := b.Stages[0]
	scan, shards := stage.Scan, x.shardsOf(stage.Scan.Table.Source, stage.Scan.Sharded)
	// These take the snapshots, so nobody waits for a statement that waits for a connection.
	var versions []string
	for _, shard := range shards {
		version, err := x.version(ctx, scan, shard)
		if err != nil {
			return nil, err
		}
		if version == "" {
			return collect()
		}
		versions = append(versions, version)
	}
	recipe := sha256.New()
	if err := json.NewEncoder(recipe).Encode([]any{scan.Ref, shards, peers, x.request.Settings, scan.Query, scan.Direct, stage.Pipelines}); err != nil {
		return nil, err
	}
	label := broadcaster.Label{Recipe: string(recipe.Sum(nil)), Input: strings.Join(versions, "\x00")}
	table, err := x.Worker.Broadcaster.Share(ctx, label, collect)
	if err == nil && b.Limit > 0 && table.Announcement.Bytes > b.Limit {
		table.Release()
		return nil, broadcaster.ErrTooLarge
	}
	return table, err
}

// version identifies a shard's rows in the statement's snapshot. It is empty if
// there is no such proof.
func (x *execution) version(ctx context.Context, scan *plan.Scan, shard int) (string, error) {
	if err := x.leaseOn(scan, shard).wait(ctx); err != nil {
		return "", err
	}
	reader := x.readers[scan.Table.Source.Shards[shard].Database()]
	return x.Worker.Version(ctx, reader, x.id, worker.Read{TableRef: scan.Ref, Shard: shard})
}
