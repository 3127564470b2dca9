package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"starcast/internal/testbed"
)

func (b *bed) startCluster(ctx context.Context) (*testbed.Cluster, error) {
	sources := b.site.Sources("dimensions", "facts")
	if b.ShardKeys && b.Shards > 1 {
		sources[1].Tables = testbed.ShardKeys(b.tables)
	}
	return testbed.StartCluster(ctx, b.binary, testbed.Config{Peers: b.Peers, Sources: sources})
}

// serve returns an instance whose clients take turns among a cluster's peers.
func (b *bed) serve(ctx context.Context, cluster *testbed.Cluster, settings string) *instance {
	next := 0
	return &instance{
		cluster: cluster,
		connect: func(ctx context.Context) (client, error) {
			peer := cluster.Peers[next%len(cluster.Peers)]
			next++
			if !peer.Running() {
				return nil, fmt.Errorf("peer %s has exited; its log:\n%s", peer.Name, peer.Log())
			}
			return dial(ctx, peer.URL(), settings)
		},
		stop: func() error {
			if b.stay {
				peer := cluster.Peers[0]
				progress("Process %d serves %s and http://%s. Press Enter to go on.", peer.PID(), peer.URL(), peer.HTTP)
				awaitEnter(ctx)
			}
			return cluster.Stop()
		},
	}
}

func awaitEnter(ctx context.Context) {
	entered := make(chan bool, 1)
	go func() { entered <- bufio.NewScanner(os.Stdin).Scan() }()
	select {
	case <-entered:
	case <-ctx.Done():
	}
}

func openLive(ctx context.Context, b *bed) (*instance, error) {
	cluster, err := b.startCluster(ctx)
	if err != nil {
		return nil, err
	}
	return b.serve(ctx, cluster, "SET starcast.max_staleness = 0"), nil
}

// openShuffle is openLive with no broadcasts, by threshold or by hint.
func openShuffle(ctx context.Context, b *bed) (*instance, error) {
	cluster, err := b.startCluster(ctx)
	if err != nil {
		return nil, err
	}
	in := b.serve(ctx, cluster, "SET starcast.max_staleness = 0; SET starcast.broadcast_threshold = -1")
	return &instance{cluster: cluster, stop: in.stop, connect: func(ctx context.Context) (client, error) {
		c, err := in.connect(ctx)
		return hintless{c}, err
	}}, nil
}

type hintless struct{ client }

var hint = regexp.MustCompile(`(?s)/\*\+.*?\*/`)

func (h hintless) query(ctx context.Context, sql string) ([][]string, error) {
	return h.client.query(ctx, hint.ReplaceAllString(sql, ""))
}

func openCached(ctx context.Context, b *bed) (*instance, error) {
	cluster, err := b.startCluster(ctx)
	if err != nil {
		return nil, err
	}
	if err := b.cacheTables(ctx, cluster.Peers[0]); err != nil {
		return nil, errors.Join(err, cluster.Stop())
	}
	return b.serve(ctx, cluster, "SET starcast.max_staleness = "+quote(b.Staleness)), nil
}

// cacheTables caches every table, and fails unless the facts are then read from
// the cache: live times must not pass for cached ones.
func (b *bed) cacheTables(ctx context.Context, peer *testbed.Peer) error {
	for _, table := range b.tables {
		name := "dimensions." + table.Name
		if table.ShardKey != "" {
			name = "facts." + table.Name
		}
		rows, err := peer.Query(ctx, fmt.Sprintf("CALL starcast.cache(%s); EXPLAIN ANALYZE SELECT count(%s) FROM %s",
			quote(name), table.Columns[0].Name, name))
		if err != nil {
			return fmt.Errorf("could not cache %s: %w", name, err)
		}
		if plan := testbed.Lines(rows); table.ShardKey != "" && strings.Contains(plan, ": live") {
			return fmt.Errorf("%s is not read from the cache:\n%s", name, plan)
		}
	}
	return nil
}
