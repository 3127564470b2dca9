package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"starcast/internal/testbed"
)

// A small join, and what it needs from the dimension server and from each shard.
// The argument is the first of the orders.
const (
	smallJoin = `SELECT lo_orderkey, lo_linenumber, lo_revenue, s_name FROM lineorder JOIN supplier ON lo_suppkey = s_suppkey
		WHERE lo_orderkey BETWEEN %[1]d AND %[1]d + 50 AND s_nation = 'JAPAN' ORDER BY lo_orderkey, lo_linenumber`
	smallDimension = "SELECT s_suppkey, s_name FROM supplier WHERE s_nation = 'JAPAN'"
	smallFacts     = "SELECT lo_orderkey, lo_linenumber, lo_revenue, lo_suppkey FROM lineorder WHERE lo_orderkey BETWEEN %[1]d AND %[1]d + 50"
)

// latencySamples is how often a small query is timed.
const latencySamples = 200

// rig is a cluster with a connection to it and to each upstream.
type rig struct {
	*bed
	cluster                      *testbed.Cluster
	starcast, oracle, dimensions *wireClient
	shards                       []*wireClient
}

// withRig calls measure with a rig, and removes the rig afterwards.
func (b *bed) withRig(ctx context.Context, measure func(*rig) error) (err error) {
	r := &rig{bed: b}
	if r.cluster, err = b.startCluster(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.cluster.Stop()) }()
	urls := []string{r.cluster.Peers[0].URL(), b.site.Oracle.URL(), b.site.Dimensions.URL()}
	for _, shard := range b.site.Shards {
		urls = append(urls, shard.URL())
	}
	clients := make([]*wireClient, len(urls))
	for i, url := range urls {
		if clients[i], err = dial(ctx, url, ""); err != nil {
			return err
		}
		defer clients[i].close()
	}
	r.starcast, r.oracle, r.dimensions, r.shards = clients[0], clients[1], clients[2], clients[3:]
	return measure(r)
}

func (r *rig) onShards(work func(*wireClient) error) error {
	var group errgroup.Group
	for _, shard := range r.shards {
		group.Go(func() error { return work(shard) })
	}
	return group.Wait()
}

// measureLatency finds what Starcast adds to the statements that a small join
// needs from the upstreams.
func measureLatency(ctx context.Context, b *bed, result *suiteResult) error {
	start := time.Now()
	return b.withRig(ctx, func(r *rig) error {
		result.record("start of all the peers", time.Since(start).Seconds(), "s")
		idle, idleErr := r.resident(ctx)
		upstream, upstreamErr := r.timeUpstreams(ctx)
		repeated, repeatedErr := r.timeSmallJoin(ctx, 0)
		fresh, freshErr := r.timeSmallJoin(ctx, 7)
		result.record("idle peer, resident, without its companion", idle, "MB")
		result.record("the upstream statements alone", upstream, "ms")
		result.record("repeated join", repeated, "ms")
		result.record("repeated join, more than the upstream statements", repeated-upstream, "ms")
		result.record("new SQL text", fresh, "ms")
		result.record("new SQL text, more than the upstream statements", fresh-upstream, "ms")
		return errors.Join(idleErr, upstreamErr, repeatedErr, freshErr)
	})
}

// timeUpstreams returns the median time to read the dimension and then all the
// shards at once.
func (r *rig) timeUpstreams(ctx context.Context) (float64, error) {
	var times []float64
	for range latencySamples {
		start := time.Now()
		_, err := r.dimensions.query(ctx, smallDimension)
		err = errors.Join(err, r.onShards(func(shard *wireClient) error {
			_, err := shard.query(ctx, fmt.Sprintf(smallFacts, 1))
			return err
		}))
		if err != nil {
			return 0, err
		}
		times = append(times, milliseconds(time.Since(start)))
	}
	return median(times), nil
}

// timeSmallJoin returns the median time of the join, whose first order moves on
// by step each time.
func (r *rig) timeSmallJoin(ctx context.Context, step int) (float64, error) {
	var times []float64
	for i := range latencySamples {
		sql := fmt.Sprintf(smallJoin, 1+i*step)
		want, oracleErr := r.oracle.query(ctx, sql)
		start := time.Now()
		got, err := r.starcast.query(ctx, sql)
		times = append(times, milliseconds(time.Since(start)))
		if err := errors.Join(oracleErr, err); err != nil {
			return 0, err
		}
		if d := difference(want, got, true); d != "" {
			return 0, fmt.Errorf("wrong answer to %q: %s", sql, d)
		}
	}
	return median(times), nil
}
