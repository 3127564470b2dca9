package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// An export of every fact row, and the same columns as one shard has them.
const (
	joinedExport = `COPY (SELECT lo_orderkey, lo_linenumber, lo_quantity, lo_revenue, lo_shipmode, d_year, s_nation FROM lineorder
		JOIN dates ON lo_orderdate = d_datekey JOIN supplier ON lo_suppkey = s_suppkey) TO STDOUT`
	shardExport = "COPY lineorder (lo_orderkey, lo_linenumber, lo_quantity, lo_revenue, lo_shipmode, lo_orderdate, lo_suppkey) TO STDOUT"
)

// digest sums up lines of text in a way that does not depend on their order.
type digest struct {
	lines, sum uint64
	partial    uint32
}

func (d *digest) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		d.partial = crc32.Update(d.partial, crc32.IEEETable, line)
		if line[len(line)-1] == '\n' {
			d.lines, d.sum, d.partial = d.lines+1, d.sum+uint64(d.partial), 0
		}
	}
	return len(data), nil
}

func (c *wireClient) export(ctx context.Context, sql string) (d digest, err error) {
	_, err = c.conn.CopyTo(ctx, &d, sql)
	return d, err
}

// measureExport compares the speed of a joined export with that of the shards'
// own COPY, and shows what an export costs in memory and to other clients.
func measureExport(ctx context.Context, b *bed, result *suiteResult) error {
	return b.withRig(ctx, func(r *rig) error {
		want, err := r.oracle.export(ctx, joinedExport)
		if err != nil {
			return err
		}
		var direct, joined []float64
		var peak float64
		for range b.Runs {
			if err := b.write(ctx); err != nil {
				return err
			}
			start := time.Now()
			err := r.onShards(func(shard *wireClient) error {
				_, err := shard.export(ctx, shardExport)
				return err
			})
			if err != nil {
				return err
			}
			direct = append(direct, time.Since(start).Seconds())
			err = r.watchMemory(ctx, &peak, func() error {
				start := time.Now()
				got, err := r.starcast.export(ctx, joinedExport)
				joined = append(joined, time.Since(start).Seconds())
				if err == nil && got != want {
					err = fmt.Errorf("wrong export: got %+v, want %+v", got, want)
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		millions := float64(want.lines) / 1e6
		result.record("the shards' own COPY, all at once", millions/median(direct), "M rows/s")
		result.record("joined export", millions/median(joined), "M rows/s")
		result.record("joined export, against the shards' own COPY", median(direct)/median(joined), "x")
		result.record("first peer during the export, resident", peak, "MB")
		return r.measureSlowClient(ctx, result)
	})
}

// measureSlowClient times a small join beside an export that nobody reads.
func (r *rig) measureSlowClient(ctx context.Context, result *suiteResult) error {
	alone, err := r.timeSmallJoin(ctx, 0)
	if err != nil {
		return err
	}
	slow, err := dial(ctx, r.cluster.Peers[0].URL(), "")
	if err != nil {
		return err
	}
	defer slow.close()
	reader, writer := io.Pipe()
	var export errgroup.Group
	export.Go(func() error {
		_, err := slow.conn.CopyTo(ctx, writer, joinedExport)
		return errors.Join(err, writer.Close())
	})
	var beside, peak float64
	err = r.watchMemory(ctx, &peak, func() (err error) {
		if _, err = reader.Read(make([]byte, 1)); err == nil {
			beside, err = r.timeSmallJoin(ctx, 0)
		}
		return err
	})
	_, drainErr := io.Copy(io.Discard, reader)
	result.record("small join alone", alone, "ms")
	result.record("small join beside a stalled export", beside, "ms")
	result.record("first peer during the stalled export, resident", peak, "MB")
	return errors.Join(err, drainErr, export.Wait())
}

// watchMemory calls work, and raises peak to the most that the first peer is
// seen to have resident meanwhile.
func (r *rig) watchMemory(ctx context.Context, peak *float64, work func() error) error {
	done := make(chan struct{})
	var watcher errgroup.Group
	watcher.Go(func() error {
		for {
			megabytes, err := r.resident(ctx)
			if err != nil {
				return err
			}
			*peak = max(*peak, megabytes)
			select {
			case <-done:
				return nil
			case <-time.After(250 * time.Millisecond):
			}
		}
	})
	err := work()
	close(done)
	return errors.Join(err, watcher.Wait())
}

// resident returns the first peer's resident memory in megabytes.
func (r *rig) resident(ctx context.Context) (float64, error) {
	output, err := exec.CommandContext(ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(r.cluster.Peers[0].PID())).Output()
	if err != nil {
		return 0, fmt.Errorf("ps: %w", err)
	}
	kilobytes, err := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
	return kilobytes / 1024, err
}
