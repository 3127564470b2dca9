package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"starcast/internal/dataset"
	"starcast/internal/ssb"
	"starcast/internal/testbed"
)

const (
	// churnRate rows change each second, churnRows in each transaction.
	churnRate, churnRows = 1000, 10
	// dimensionShare is the part of them that are customers. The rest are facts.
	dimensionShare = 0.1
	// churnWarmUp is longer than a followed table remembers its changes, so that
	// the timed queries meet as many as they ever will.
	churnWarmUp = 10 * time.Second
)

// churnedData has servers of its own, since their log must be logical and the
// writes leave dead rows behind.
var churnedData = &data{
	name:     "ssb-churned",
	tables:   func(scale float64) dataset.Tables { return ssb.Tables(scale, ssb.Dense) },
	settings: map[string]string{"wal_level": "logical", "max_wal_senders": "10"},
}

// measureFollowing times SSB with max_staleness = 0: live under writes, cached
// with none, and cached under writes.
func measureFollowing(ctx context.Context, b *bed, result *suiteResult) error {
	const publish = "DROP PUBLICATION IF EXISTS starcast; CREATE PUBLICATION starcast FOR ALL TABLES"
	if err := execOn(ctx, append([]*testbed.Database{b.site.Dimensions}, b.site.Shards...), publish); err != nil {
		return err
	}
	under := func(name, publication string) engine {
		return engine{name: name, exact: true, open: func(ctx context.Context, b *bed) (*instance, error) {
			return b.openUnderChurn(ctx, publication, func(figure string, value float64, unit string) { result.record(name+": "+figure, value, unit) })
		}}
	}
	idle := engine{name: "starcast-cached", exact: true, open: openCached}
	return race(ssbQueries, under("starcast-live", ""), idle, under("starcast-followed", "starcast"))(ctx, b, result)
}

// openUnderChurn caches every table if there is a publication, and otherwise none.
func (b *bed) openUnderChurn(ctx context.Context, publication string, record func(string, float64, string)) (*instance, error) {
	sources := b.site.Sources("dimensions", "facts")
	sources[0].Publication, sources[1].Publication = publication, publication
	cluster, err := testbed.StartCluster(ctx, b.binary, testbed.Config{Peers: b.Peers, Sources: sources})
	if err != nil {
		return nil, err
	}
	if publication != "" {
		if err := b.cacheTables(ctx, cluster.Peers[0]); err != nil {
			return nil, errors.Join(err, cluster.Stop())
		}
	}
	stopChurn := b.churn(ctx)
	select {
	case <-time.After(churnWarmUp):
	case <-ctx.Done():
	}
	in := b.serve(ctx, cluster, "SET starcast.max_staleness = 0")
	return &instance{connect: in.connect, stop: func() error {
		rate, err := stopChurn()
		record("rows changed", rate, "a second")
		if err == nil && publication != "" {
			err = recordFollowing(ctx, cluster.Peers[0], record)
		}
		return errors.Join(err, in.stop())
	}}, nil
}

// recordFollowing shows the live reads that a median would hide.
func recordFollowing(ctx context.Context, peer *testbed.Peer, record func(string, float64, string)) error {
	rows, err := peer.Query(ctx, `SELECT bool_and(following), 100.0 * sum(misses) / sum(hits + misses),
		sum(bytes) FILTER (WHERE name = 'facts.lineorder') / sum(rows) FILTER (WHERE name = 'facts.lineorder') FROM starcast.cached_tables`)
	if err != nil {
		return err
	}
	if rows[0][0] != "t" {
		return fmt.Errorf("a table does not follow the log:\n%s", peer.Log())
	}
	missed, missedErr := strconv.ParseFloat(rows[0][1], 64)
	size, sizeErr := strconv.ParseFloat(rows[0][2], 64)
	record("scans that were read live", missed, "%")
	record("memory for a fact row", size, "bytes")
	return errors.Join(missedErr, sizeErr)
}

// churn updates scattered rows, in columns that no query reads so that the answers
// can be checked. Stop returns how many rows it changed each second.
func (b *bed) churn(ctx context.Context) (stop func() (rate float64, err error)) {
	var (
		writers errgroup.Group
		stopped atomic.Bool
		total   atomic.Int64
	)
	began := time.Now()
	write := func(database *testbed.Database, table, key, assignment string, share float64) error {
		c, err := dial(ctx, database.URL(), "SET enable_seqscan = off")
		if err != nil {
			return err
		}
		defer c.close()
		rows, err := c.query(ctx, fmt.Sprintf("SELECT max(%s) FROM %s", key, table))
		if err != nil {
			return err
		}
		last, err := strconv.Atoi(rows[0][0])
		for changed := 0; err == nil && !stopped.Load(); changed += len(rows) {
			time.Sleep(time.Until(began.Add(time.Duration(float64(changed) / (share * churnRate) * float64(time.Second)))))
			keys := make([]string, churnRows)
			for i := range keys {
				keys[i] = strconv.Itoa(rand.IntN(last))
			}
			rows, err = c.query(ctx, fmt.Sprintf(`UPDATE %[1]s SET %[3]s WHERE ctid = ANY (ARRAY(
				SELECT (SELECT ctid FROM %[1]s WHERE %[2]s > k ORDER BY %[2]s LIMIT 1) FROM unnest('{%[4]s}'::int[]) k)) RETURNING 1`,
				table, key, assignment, strings.Join(keys, ",")))
			total.Add(int64(len(rows)))
		}
		return err
	}
	writers.Go(func() error {
		return write(b.site.Dimensions, "customer", "c_custkey", "c_phone = reverse(c_phone)", dimensionShare)
	})
	for _, shard := range b.site.Shards {
		writers.Go(func() error {
			return write(shard, "lineorder", "lo_orderkey", "lo_tax = (lo_tax + 1) % 9", (1-dimensionShare)/float64(b.Shards))
		})
	}
	return func() (float64, error) {
		rate := float64(total.Load()) / time.Since(began).Seconds()
		stopped.Store(true)
		return rate, writers.Wait()
	}
}
