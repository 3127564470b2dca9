package main

import (
	"context"
	"errors"
	"strconv"
	"time"
)

// measureFootprint records what a peer costs before it does any work, and what a
// cached fact row costs.
func measureFootprint(ctx context.Context, b *bed, result *suiteResult) (err error) {
	began := time.Now()
	cluster, err := b.startCluster(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	peer := cluster.Peers[0]
	if _, err := peer.Query(ctx, "SELECT count(*) FROM dates"); err != nil {
		return err
	}
	result.record("from the start to the first answer", time.Since(began).Seconds(), "s")
	idle, err := peer.FamilyMemory()
	if err != nil {
		return err
	}
	result.record("memory of an idle peer and its companion", idle/1e6, "MB")

	began = time.Now()
	rows, err := peer.Query(ctx, `CALL starcast.cache('facts.lineorder');
		SELECT sum(bytes) / sum(rows) FROM starcast.cached_tables WHERE name = 'facts.lineorder'`)
	if err != nil {
		return err
	}
	result.record("caching the fact table", time.Since(began).Seconds(), "s")
	perRow, err := strconv.ParseFloat(rows[0][0], 64)
	result.record("a cached fact row, all columns", perRow, "bytes")
	return err
}
