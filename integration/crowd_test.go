package integration

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/errgroup"

	"starcast/internal/testbed"
)

const (
	crowdSize = 300
	// Peers keep a few goroutines and sockets for each other, which come and go.
	spareGoroutines, spareFiles = 15, 10
)

// visitor is one client of the crowd.
type visitor struct {
	*pgconn.PgConn
	ctx    context.Context
	random *rand.Rand
	peers  []*testbed.Peer
}

func (v visitor) expect(sql, want string) error {
	rows, err := testbed.Query(v.ctx, v.PgConn, sql)
	got := outcome(err)
	if err == nil {
		got = testbed.Lines(rows)
	}
	if got != want {
		return fmt.Errorf("%s: got %q (%v), want %q", sql, got, err, want) //nolint:errorlint // It may be nil.
	}
	return nil
}

func (v visitor) moment() time.Duration { return time.Duration(v.random.IntN(200)) * time.Millisecond }

func (v visitor) join() error { return v.expect(retailJoin, retailJoinRows+"\n") }

func (v visitor) shuffle() error {
	return v.expect("SET LOCAL starcast.broadcast_threshold = -1;"+retailJoin, retailJoinRows+"\n")
}

func (v visitor) timeOut() error {
	return v.expect(fmt.Sprintf("SET LOCAL statement_timeout = %d; %s", 1+v.moment().Milliseconds(), stuckJoin), "57014")
}

// cancel repeats its request, since one that overtakes the statement is lost.
func (v visitor) cancel() error {
	pid, secret, answer := v.PID(), v.SecretKey(), make(chan error, 1)
	go func() { answer <- v.expect(stuckJoin, "57014") }()
	for {
		select {
		case err := <-answer:
			return err
		case <-time.After(v.moment()):
			if err := sendCancel(v.peers[v.random.IntN(len(v.peers))], pid, secret); err != nil {
				return errors.Join(err, <-answer)
			}
		}
	}
}

// vanish drops the connection in the middle of something.
func (v visitor) vanish() error {
	frontend := v.Frontend()
	switch scripts := []string{
		stuckJoin, endlessJoin, "COPY (" + endlessJoin + ") TO STDOUT", "BEGIN ISOLATION LEVEL REPEATABLE READ;" + retailJoin,
		"BEGIN; DECLARE c CURSOR FOR " + retailJoin, "CREATE TEMP TABLE t AS " + stuckJoin,
	}; v.random.IntN(len(scripts) + 1) {
	case 0:
		for _, m := range []pgproto3.FrontendMessage{&pgproto3.Parse{Query: endlessJoin}, &pgproto3.Bind{}, &pgproto3.Execute{MaxRows: 5}, &pgproto3.Flush{}} {
			frontend.Send(m)
		}
	default:
		frontend.Send(&pgproto3.Query{String: scripts[v.random.IntN(len(scripts))]})
	}
	err := frontend.Flush()
	time.Sleep(v.moment())
	return errors.Join(err, v.Conn().Close())
}

func (v visitor) visit() error {
	defer v.Close(v.ctx)
	steps := []func() error{v.join, v.join, v.shuffle, v.timeOut, v.cancel}
	if err := steps[v.random.IntN(len(steps))](); err != nil {
		return err
	}
	return v.vanish()
}

// gauges returns those of a peer's metrics that have no labels.
func gauges(t testing.TB, peer *testbed.Peer) map[string]float64 {
	values := map[string]float64{}
	page := fetch(t, http.MethodGet, "http://"+peer.HTTP+"/metrics")
	for _, match := range regexp.MustCompile(`(?m)^(\w+) ([-+.e\d]+)$`).FindAllStringSubmatch(page, -1) {
		value, err := strconv.ParseFloat(match[2], 64)
		check(t, err)
		values[match[1]] = value
	}
	return values
}

// watchPools fails if a peer holds more connections to a shard than it may. A
// backend outlives its connection by a moment, so only those seen twice count.
func watchPools(ctx context.Context, upstream *pgconn.PgConn, done <-chan struct{}) error {
	var before [][]string
	for {
		now, err := testbed.Query(ctx, upstream, "SELECT usename || ' to ' || datname, pid"+retailBackends)
		if err != nil {
			return err
		}
		held := map[string]int{}
		for _, row := range now {
			if slices.ContainsFunc(before, func(old []string) bool { return slices.Equal(old, row) }) {
				if held[row[0]]++; held[row[0]] > retailPoolSize {
					return fmt.Errorf("more than %d connections from %s", retailPoolSize, row[0])
				}
			}
		}
		select {
		case <-done:
			return nil
		case <-time.After(time.Second):
			before = now
		}
	}
}

func TestCrowdLeavesNothingBehind(t *testing.T) {
	peers := retailCluster(t).Peers
	ctx, cancel := context.WithTimeout(t.Context(), 4*patience)
	defer cancel()
	// What is kept on purpose goes before each count.
	const forget = "CALL starcast.uncache('crm.d_store'); CALL starcast.uncache('sales.f_sale')"
	for _, peer := range peers {
		logIn(t, peer.URL()).expect("SET starcast.broadcast_threshold = -1;"+retailJoin, retailJoinRows, forget, "")
	}
	var before []map[string]float64
	for _, peer := range peers {
		before = append(before, gauges(t, peer))
	}

	crowd := make([]visitor, crowdSize)
	for i := range crowd {
		conn := logIn(t, peers[i%len(peers)].URLAs("analyst", retailPassword))
		crowd[i] = visitor{conn.PgConn, ctx, rand.New(rand.NewPCG(1, uint64(i))), peers}
	}
	var visits, watcher errgroup.Group
	upstream, done := logIn(t, retailSite(t).Dimensions.URL()), make(chan struct{})
	watcher.Go(func() error { return watchPools(ctx, upstream.PgConn, done) })
	for _, v := range crowd {
		visits.Go(v.visit)
	}
	err := visits.Wait()
	close(done)
	check(t, errors.Join(err, watcher.Wait()))

	awaitRest(t)
	query(t, peers[0], forget)
	// Each of the four databases has a pool.
	spare := map[string]float64{
		"starcast_sessions": 1, "starcast_queries_running": 0, "starcast_memory_used_bytes": 0,
		"go_goroutines": spareGoroutines, "process_open_fds": 4*retailPoolSize + spareFiles,
	}
	for i, peer := range peers {
		check(t, testbed.Await(patient(t), func() error {
			now := gauges(t, peer)
			for name, more := range spare {
				if value, ok := now[name]; !ok || value > before[i][name]+more {
					return fmt.Errorf("peer %s: %s went from %v to %v", peer.Name, name, before[i][name], value)
				}
			}
			return nil
		}))
	}
	for _, peer := range peers {
		conn := logIn(t, peer.URL())
		conn.await("SELECT count(*) FROM pg_stat_get_activity(NULL) WHERE usesysid = 'analyst'::regrole", "0")
		conn.expect(retailJoin, retailJoinRows)
	}
}
