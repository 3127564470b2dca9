package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"

	"starcast/internal/dataset"
	"starcast/internal/testbed"
)

const megabyte = 1 << 20

// sentBy returns the megabytes that some peers have sent to others.
func sentBy(ctx context.Context, peers ...*testbed.Peer) (total float64, err error) {
	for _, peer := range peers {
		sent, err := peer.Metric(ctx, "starcast_cluster_sent_bytes_total")
		if err != nil {
			return 0, err
		}
		total += sent / megabyte
	}
	return total, nil
}

// measureShuffle runs the same star joins by broadcast and by shuffle, with at
// least a peer for each shard.
func measureShuffle(ctx context.Context, b *bed, result *suiteResult) error {
	defer func(peers int) { b.Peers = peers }(b.Peers)
	b.Peers = max(b.Peers, b.Shards, 2)
	metered := func(name string, open func(context.Context, *bed) (*instance, error)) engine {
		return engine{name: name, live: true, exact: true, open: func(ctx context.Context, b *bed) (*instance, error) {
			in, err := open(ctx, b)
			if err != nil {
				return nil, err
			}
			queries, stop := 0, in.stop
			in.prepare = func(ctx context.Context) error {
				queries += b.Clients
				// A commit keeps the peers from using the last query's broadcasts again.
				return b.site.Dimensions.Exec(ctx, "SELECT pg_current_xact_id()")
			}
			in.stop = func() error {
				sent, err := sentBy(ctx, in.cluster.Peers...)
				result.record(fmt.Sprintf("%s, between %d peers, for each query", name, b.Peers), sent/float64(max(queries, 1)), "MB")
				return errors.Join(err, stop())
			}
			return in, nil
		}}
	}
	return race(ssbQueries, metered("starcast-broadcast", openLive), metered(shuffleEngine, openShuffle))(ctx, b, result)
}

// withCluster calls measure with a cluster, and stops that afterwards.
func (b *bed) withCluster(ctx context.Context, config testbed.Config, measure func(*testbed.Cluster) error) error {
	cluster, err := testbed.StartCluster(ctx, b.binary, config)
	if err != nil {
		return err
	}
	return errors.Join(measure(cluster), cluster.Stop())
}

// timeChecked returns the seconds that a peer takes to give the oracle's answer.
func (b *bed) timeChecked(ctx context.Context, peer *testbed.Peer, sql string) (float64, error) {
	want, err := b.expected(ctx, sql)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	got, err := peer.Query(ctx, sql)
	elapsed := time.Since(start)
	if d := difference(want, got, true); err == nil && d != "" {
		err = fmt.Errorf("wrong answer to %q: %s", sql, d)
	}
	return elapsed.Seconds(), err
}

// spillQueries each work on every fact row at once.
var spillQueries = []dataset.Query{
	{Name: "self-join", SQL: `SELECT count(*), sum(a.lo_revenue - b.lo_supplycost), sum(b.lo_extendedprice), max(b.lo_shipmode), max(b.lo_commitdate)
		FROM lineorder a JOIN lineorder b ON b.lo_orderkey = a.lo_orderkey AND b.lo_linenumber = a.lo_linenumber`},
	{Name: "aggregate", SQL: `SELECT count(*), max(revenue), min(quantity) FROM (
		SELECT sum(lo_revenue) AS revenue, avg(lo_quantity) AS quantity FROM lineorder GROUP BY lo_custkey, lo_partkey) groups`},
	{Name: "sort", SQL: `SELECT lo_orderkey, lo_linenumber, lo_revenue, lo_shipmode, lo_custkey FROM lineorder
		ORDER BY lo_revenue, lo_orderkey, lo_linenumber OFFSET (SELECT count(*) - 5 FROM lineorder)`},
}

// measureSpill finds the most that a peer with 256MB has resident. It declares no
// shard key, so that the shards cannot do the work.
func measureSpill(ctx context.Context, b *bed, result *suiteResult) error {
	config := testbed.Config{Sources: b.site.Sources("dimensions", "facts"), More: "memory_limit: 256MB\n"}
	for _, q := range spillQueries {
		if !b.queries.MatchString(q.Name) {
			continue
		}
		err := b.withCluster(ctx, config, func(cluster *testbed.Cluster) error {
			seconds, err := b.timeChecked(ctx, cluster.Peers[0], q.SQL)
			peak, peakErr := cluster.Peers[0].PeakMemory()
			result.record(q.Name+" with memory_limit 256MB", seconds, "s")
			result.record(q.Name+", the peer's peak", peak/1e6, "MB")
			return errors.Join(err, peakErr)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", q.Name, err)
		}
	}
	return nil
}

// largeDimension is a dimension of ten million rows at scale 1, and a few facts.
func largeDimension(scale float64) dataset.Tables {
	items, sales := dataset.Scaled(10_000_000, scale, 1000), dataset.Scaled(100_000, scale, 1000)
	return dataset.Tables{{
		Name: "item", Columns: []dataset.Column{dataset.Integer("item_id"), dataset.Decimal("price"), dataset.Varchar("label", 20)},
		Key: []string{"item_id"}, Units: items, Rows: items,
		Fill: func(w *dataset.Writer, unit int64) {
			random := dataset.NewRandom(1, unit)
			w.Int(unit, random.Between(100, 99_999))
			w.Add("Item#").AddNumber(random.Between(0, 999_999), 6).End()
		},
	}, {
		Name: "sale", Columns: []dataset.Column{dataset.Integer("sale_id"), dataset.Integer("item_id")},
		Key: []string{"sale_id"}, ShardKey: "sale_id", Units: sales, Rows: sales,
		Fill: func(w *dataset.Writer, unit int64) {
			random := dataset.NewRandom(2, unit)
			w.Int(unit, random.Between(0, items-1))
		},
	}}
}

const largeJoin = "SELECT /*+ BROADCAST(item) */ count(*), sum(price), max(length(label) + sale_id) FROM sale JOIN item USING (item_id)"

var broadcastNode = regexp.MustCompile(`(?s)Broadcast (?:on )?item .*?actual time=([\d.]+)\.\.([\d.]+) .*?Peers: (\d+)`)

// measureBroadcast times a large dimension's way to three peers against its
// upstream's COPY, and counts the copies that the first of eight sends.
func measureBroadcast(ctx context.Context, b *bed, result *suiteResult) error {
	err := b.withProbers(ctx, 3, func(cluster *testbed.Cluster) error {
		var copies, spreads []float64
		for range b.Runs {
			copied, copyErr := b.timeCopy(ctx)
			spread, spreadErr := timeSpread(ctx, cluster)
			if err := errors.Join(copyErr, spreadErr); err != nil {
				return err
			}
			copies, spreads = append(copies, copied), append(spreads, spread)
		}
		joined, err := b.timeChecked(ctx, cluster.Peers[0], largeJoin)
		result.record(fmt.Sprintf("upstream's binary COPY of %d rows", b.tables[0].Rows), median(copies), "s")
		result.record("the same rows, until three peers have them", median(spreads), "s")
		result.record("broadcast, against the COPY", median(spreads)/median(copies), "x")
		result.record("the whole join", joined, "s")
		return err
	})
	if err != nil {
		return err
	}
	return b.withProbers(ctx, 8, func(cluster *testbed.Cluster) error {
		_, err := timeSpread(ctx, cluster)
		first, firstErr := sentBy(ctx, cluster.Peers[0])
		// The last peer is one that passes nothing on.
		one, oneErr := cluster.Peers[7].Metric(ctx, "starcast_cluster_received_bytes_total")
		result.record("one copy, compressed", one/megabyte, "MB")
		result.record("sent by the first of eight peers", first*megabyte/one, "copies")
		return errors.Join(err, firstErr, oneErr)
	})
}

// withProbers calls measure with so many peers, and adds empty shards until each has one.
func (b *bed) withProbers(ctx context.Context, peers int, measure func(*testbed.Cluster) error) error {
	sources, server := b.site.Sources("dimensions", "facts"), b.site.Shards[0].Server
	for i := b.Shards; i < peers; i++ {
		name := fmt.Sprint("empty", i)
		if err := server.Database("postgres").Exec(ctx, "DROP DATABASE IF EXISTS "+name); err != nil {
			return err
		}
		shard, err := server.NewDatabase(ctx, name)
		if err := errors.Join(err, shard.Exec(ctx, b.tables.Facts().SchemaSQL())); err != nil {
			return err
		}
		sources[1].URLs = append(sources[1].URLs, shard.URL())
	}
	return b.withCluster(ctx, testbed.Config{Peers: peers, Sources: sources, More: "memory_limit: 2GB\n"}, measure)
}

func (b *bed) timeCopy(ctx context.Context) (float64, error) {
	upstream, err := dial(ctx, b.site.Dimensions.URL(), "")
	if err != nil {
		return 0, err
	}
	defer upstream.close()
	start := time.Now()
	_, err = upstream.conn.CopyTo(ctx, io.Discard, "COPY item TO STDOUT (FORMAT binary)")
	return time.Since(start).Seconds(), err
}

// timeSpread returns the seconds from the start of the dimension's scan until the
// last peer has decoded it, with no copy of it anywhere before.
func timeSpread(ctx context.Context, cluster *testbed.Cluster) (float64, error) {
	rows, err := cluster.Peers[0].Query(ctx, "CALL starcast.uncache('dimensions.item'); EXPLAIN ANALYZE "+largeJoin)
	if err != nil {
		return 0, err
	}
	match := broadcastNode.FindStringSubmatch(testbed.Lines(rows))
	if match == nil || match[3] != strconv.Itoa(len(cluster.Peers)) {
		return 0, fmt.Errorf("the dimension did not go to every peer:\n%s", testbed.Lines(rows))
	}
	began, beganErr := strconv.ParseFloat(match[1], 64)
	ended, endedErr := strconv.ParseFloat(match[2], 64)
	return (ended - began) / 1000, errors.Join(beganErr, endedErr)
}
