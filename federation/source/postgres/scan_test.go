package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

func TestSplitScanReadsEachRowOfItsSnapshotOnce(t *testing.T) {
	u := newUpstream(t, Options{PartPages: 1}, numbers+`
		CREATE TABLE parts (n int) PARTITION BY RANGE (n); CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (3000);
		CREATE TABLE high PARTITION OF parts DEFAULT; INSERT INTO parts TABLE numbers;
		CREATE MATERIALIZED VIEW kept AS TABLE numbers; CREATE VIEW shown AS TABLE numbers`)
	schema := u.describe()
	snap := u.open(schema.Tables...)
	u.Exec(t, "UPDATE numbers SET n = -n; UPDATE parts SET n = 20001 - n WHERE n % 3 = 0")
	for name, parts := range map[string]int{"numbers": 3, "parts": 3, "kept": 3, "shown": 1} {
		expect(t, "parts of "+name, expectSeries(t, snap, columns(find(schema, name), 0), 3, 20000).Parts, parts)
	}
	table := find(schema, "numbers")
	whole, lookup := selecting(table, "n"), selecting(table, "n")
	whole.Query.Splittable, lookup.Lookup = false, true
	expect(t, "parts", expectSeries(t, snap, whole, 3, 20000).Parts+expectSeries(t, snap, lookup, 3, 20000).Parts, 2)

	// No part may finish before all have begun, so each needs its own connection.
	var begun sync.WaitGroup
	var once [3]sync.Once
	begun.Add(3)
	stats, err := snap.Scan(t.Context(), columns(table), 3, func(worker int, _ *vector.Batch) error {
		once[worker].Do(begun.Done)
		begun.Wait()
		return nil
	})
	must(t, err)
	expect(t, "rows without columns", stats.Rows, 20000)
}

func TestRangesHaveEqualShares(t *testing.T) {
	expect(t, "ranges", fmt.Sprint(ctidRanges([]int64{10, 80}, 3)), "[[ctid < '(20,0)'] [ctid >= '(20,0)' ctid < '(50,0)'] [ctid >= '(50,0)']]")
}

func TestScanDoesNotWaitBehindAQueuedWriter(t *testing.T) {
	u := newUpstream(t, Options{PartPages: 1}, numbers)
	table := u.table("numbers")
	snap := u.open(table)
	var writer sync.WaitGroup
	writer.Go(func() { u.Exec(t, "TRUNCATE numbers") })
	await(t, u.Database, "EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock')")
	expectSeries(t, snap, selecting(table, "n + length(pg_sleep((n = 1)::int * 0.1)::text)"), 3, 20000)
	snap.Close()
	writer.Wait()
}

func TestManyScansShareASmallPool(t *testing.T) {
	for _, size := range []int{1, 3} {
		u := newUpstream(t, Options{PartPages: 1, MaxConnections: size}, numbers)
		table := u.table("numbers")
		var clients sync.WaitGroup
		for range 6 {
			clients.Go(func() {
				snap, err := u.tryOpen(table)
				if err != nil {
					t.Error(err)
					return
				}
				defer snap.Close()
				var scans sync.WaitGroup
				for workers := range 3 {
					scans.Go(func() { expectSeries(t, snap, columns(table, 0), workers+1, 20000) })
				}
				scans.Wait()
			})
		}
		clients.Wait()
		await(t, u.Database, fmt.Sprint(backends("state <> 'idle'"), " = 0 AND ", backends("true"), " <= ", size))
		u.shard.Close()
		await(t, u.Database, backends("true")+" = 0")
	}
}

func TestStoppedScanLeavesTheSnapshotUsable(t *testing.T) {
	u := newUpstream(t, Options{PartPages: 1}, numbers)
	testStopping(t, u)
}

func testStopping(t *testing.T, u *upstream) {
	table := u.table("numbers")
	snap := u.open(table)
	defer snap.Close()
	u.Exec(t, "DELETE FROM numbers")
	enough := errors.New("enough")
	for _, workers := range []int{1, 2} {
		_, err := snap.Scan(t.Context(), selecting(table, "generate_series(1, 1000000000)"), workers, func(int, *vector.Batch) error { return enough })
		expect(t, "error of emit", err, enough)

		ctx, cancel := context.WithCancel(t.Context())
		var watcher sync.WaitGroup
		watcher.Go(func() {
			defer cancel()
			await(t, u.Database, fmt.Sprint(backends("wait_event = 'PgSleep'"), " = ", workers))
		})
		_, _, err = firstInts(ctx, snap, selecting(table, "length(pg_sleep(1000)::text)"), workers)
		expect(t, "error of a cancelled scan", err, context.Canceled)
		watcher.Wait()
		await(t, u.Database, backends("state = 'active'")+" = 0")

		_, _, err = firstInts(t.Context(), snap, selecting(table, "1 / (n - 19000)"), workers)
		expectError(t, err, sqlerr.DivisionByZero)
		expect(t, "message", err.Error(), "division by zero")

		expectSeries(t, snap, columns(table, 0), workers, 20000)
	}
}

func TestValuesLargerThanTheReadBuffer(t *testing.T) {
	u := newUpstream(t, Options{}, `CREATE TABLE big AS SELECT repeat('x', 1000000) AS a;
		DO $$ BEGIN EXECUTE format('COMMENT ON TABLE big IS %L', repeat('y', 300000)); END $$`)
	table := u.table("big")
	expect(t, "comment", len(table.Comment), 300000)
	expect(t, "value", len(firstRow(t, u.open(table), table)[0]), 1000000)
}

func TestPairedIntegersComeApart(t *testing.T) {
	u := newUpstream(t, Options{PartPages: 1}, `
		CREATE TABLE edges (a int NOT NULL, gap int, b int NOT NULL, c smallint NOT NULL, d int NOT NULL, e int NOT NULL);
		INSERT INTO edges SELECT a, NULL, b, -32768, b, a
		FROM unnest('{-2147483648,-1,0,2147483647}'::int[]) a, unnest('{-2147483648,-1,0,2147483647}'::int[]) b, generate_series(1, 2000)`)
	table := u.table("edges")
	var mu sync.Mutex
	seen := map[[2]int64]int{}
	stats, err := u.open(table).Scan(t.Context(), columns(table, 0, 1, 2, 3, 4, 5), 2, func(_ int, b *vector.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		for row := range b.Rows {
			at := func(column int) int64 { return b.Columns[column].Ints[row] }
			if at(0) == at(5) && at(2) == at(4) && at(3) == -32768 && b.Columns[1].IsNull(row) {
				seen[[2]int64{at(0), at(2)}]++
			}
		}
		return nil
	})
	must(t, err)
	expect(t, "bytes a row", stats.Bytes/stats.Rows, 2+12+4+12+8)
	edges := []int64{-1 << 31, -1, 0, 1<<31 - 1}
	for _, a := range edges {
		for _, b := range edges {
			expect(t, fmt.Sprint("rows of ", a, " and ", b), seen[[2]int64{a, b}], 2000)
		}
	}
}
