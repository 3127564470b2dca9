package integration

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"starcast/integration/compare"
	"starcast/internal/testbed"
)

var (
	chaosQueries = flag.Int64("chaos.queries", 200, "TestChaos goes on until so many queries have been answered rightly")
	chaosSeed    = flag.Uint64("chaos.seed", 1, "the seed of TestChaos")
)

const chaosClients = 3

// chaos is a cluster whose every connection can be broken, and its clients' tally.
type chaos struct {
	*testing.T
	cluster *testbed.Cluster
	site    *testbed.Site
	// relays lead to the dimensions and to each shard.
	relays []*testbed.Relay
	cases  []compare.Case
	// answers are the oracle's, by case and format.
	answers [][]*compare.Answer

	// Each of these is odd while something is wrong with the upstreams, with one
	// peer, or with any peer.
	upstreams, anyPeer atomic.Int64
	peers              [3]atomic.Int64
	right, excused     atomic.Int64
}

// TestChaos harms peers and upstreams, one at a time, while clients check every
// answer. It goes through all the faults at least once. The long run is
//
//	go test ./integration -run TestChaos -timeout 1h -v -chaos.queries 10000
func TestChaos(t *testing.T) {
	t.Parallel()
	c := startChaos(t)
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	var urls []string
	for _, peer := range c.cluster.Peers {
		urls = append(urls, peer.URL())
	}
	for i := range chaosClients {
		clients.Go(func() { c.ask(ctx, urls, rand.New(rand.NewPCG(*chaosSeed, uint64(i+1)))) })
	}

	random, faults, count := rand.New(rand.NewPCG(*chaosSeed, 0)), c.faults(), 0
	names := slices.Sorted(maps.Keys(faults))
	for round := 0; round == 0 || c.right.Load() < *chaosQueries; round++ {
		for _, i := range random.Perm(len(names)) {
			if t.Failed() || round > 0 && c.right.Load() >= *chaosQueries {
				break
			}
			// Later rounds have faults that outlast the timeouts.
			target, lasts := random.IntN(12), time.Duration(100+random.IntN(400))*time.Millisecond
			if round > 0 && random.IntN(6) == 0 {
				lasts *= 35
			}
			t.Logf("%s: %s (%d) for %s", time.Now().Format(time.TimeOnly), names[i], target, lasts)
			faults[names[i]](target, lasts)
			count++
			c.letAnswer(5 + random.Int64N(10) + *chaosQueries/200)
		}
		if t.Failed() {
			return
		}
	}
	stop()
	clients.Wait()
	t.Logf("%d faults, %d right answers, %d errors that a fault explains", count, c.right.Load(), c.excused.Load())
	c.requireNoLeak()
}

func startChaos(t *testing.T) *chaos {
	c := &chaos{T: t, site: newSite(t), cases: newCases(t, fromFile("faults.sql")(t))}
	var err error
	c.site.Shards[1], err = startServer(t).NewDatabase(patient(t), "shop")
	check(t, err)
	check(t, c.site.LoadScript(patient(t), readTestdata(t, "faults_schema.sql")))
	_, standby := startStandby(t, c.site.Shards[1])

	var urls []string
	for _, database := range c.databases() {
		relay, url := relayTo(t, database)
		c.relays, urls = append(c.relays, relay), append(urls, url)
	}
	sources := faultsSources(c.site)
	sources[0].URLs, sources[1].URLs, sources[1].Replicas = urls[:1], urls[1:], map[int][]string{1: {standby}}
	sources[0].PoolSize, sources[1].PoolSize = chaosClients, chaosClients
	c.cluster = startCluster(t, testbed.Config{Peers: len(c.peers), Sources: sources, Relayed: true, BlockSize: "64kB", More: "memory_limit: 64MB\n"})

	oracle := connect(t, c.site.Oracle.URL())
	for _, q := range c.cases {
		var answers []*compare.Answer
		for _, format := range compare.Formats {
			answer, err := oracle.Ask(patient(t), q, format)
			if err != nil || answer.Err != nil {
				t.Fatal(q.Name, err, answer.Err)
			}
			answers = append(answers, answer)
		}
		c.answers = append(c.answers, answers)
	}
	return c
}

func (c *chaos) databases() []*testbed.Database {
	return append([]*testbed.Database{c.site.Dimensions}, c.site.Shards...)
}

// fault does harm to the peer or upstream that target picks, and mends it after a time.
type fault func(target int, lasts time.Duration)

func (c *chaos) faults() map[string]fault {
	breakLinks := func(how testbed.Fault) func(*testbed.Relay) func() {
		return func(relay *testbed.Relay) func() {
			if relay.Set(how); how == testbed.NoFault {
				relay.Cut()
			}
			return func() { relay.Set(testbed.NoFault) }
		}
	}
	return map[string]fault{
		"kill a peer":    c.onPeer(kill),
		"freeze a peer":  c.onPeer(freeze),
		"cut a peer off": c.onPeer(cutOff),
		"drain a peer": c.onPeer(func(t testing.TB, peer *testbed.Peer) func() {
			peer.Signal(syscall.SIGTERM)
			return func() {
				check(t, peer.Wait(patient(t)))
				check(t, peer.Restart(patient(t)))
			}
		}),
		"kill a companion": c.onPeer(killCompanion),
		"corrupt a peer's messages": c.onPeer(func(_ testing.TB, peer *testbed.Peer) func() {
			return breakLinks(testbed.Babble)(peer.Relay)
		}),
		"crash a shard": c.onUpstream(func(*testbed.Relay) func() {
			server := c.site.Shards[1].Server
			server.Crash()
			return func() { check(c, server.Restart(patient(c))) }
		}),
		"cut an upstream's connections":  c.onUpstream(breakLinks(testbed.NoFault)),
		"stall an upstream":              c.onUpstream(breakLinks(testbed.Stall)),
		"truncate an upstream's answers": c.onUpstream(breakLinks(testbed.Truncate)),
		"garble an upstream's answers":   c.onUpstream(breakLinks(testbed.Babble)),
		"cache or uncache the facts": func(target int, _ time.Duration) {
			query(c, c.cluster.Peers[target%3], fmt.Sprintf("CALL starcast.%s('sales.f_sale')", []string{"cache", "uncache"}[target%2]))
		},
	}
}

// killCompanion ends the postmaster that is a child of the peer.
func killCompanion(t testing.TB, peer *testbed.Peer) func() {
	pid := companionOf(t, peer)
	if pid == 0 {
		t.Fatalf("peer %s has no companion", peer.Name)
	}
	check(t, syscall.Kill(pid, syscall.SIGKILL))
	return func() {
		check(t, testbed.Await(patient(t), func() error {
			if now := companionOf(t, peer); now == pid || now == 0 || metric(t, peer, "starcast_ready") != 1 {
				return errors.New("the companion has not been replaced")
			}
			return nil
		}))
	}
}

func (c *chaos) onPeer(befall mishap) fault {
	return func(target int, lasts time.Duration) {
		i := target % len(c.peers)
		c.during(func() func() { return befall(c, c.cluster.Peers[i]) }, lasts, &c.peers[i], &c.anyPeer)
	}
}

func (c *chaos) onUpstream(harm func(*testbed.Relay) (mend func())) fault {
	return func(target int, lasts time.Duration) {
		c.during(func() func() { return harm(c.relays[target%len(c.relays)]) }, lasts, &c.upstreams)
	}
}

// during keeps the signs odd from the harm until every peer answers again.
func (c *chaos) during(harm func() (mend func()), lasts time.Duration, signs ...*atomic.Int64) {
	// The write keeps the peers from answering out of their broadcasts.
	check(c, c.site.Dimensions.Exec(patient(c), "UPDATE d_item SET kind = kind WHERE item_id = 1"))
	for _, sign := range signs {
		sign.Add(1)
		defer sign.Add(1)
	}
	mend := harm()
	time.Sleep(lasts)
	mend()
	ctx := patient(c)
	for _, peer := range c.cluster.Peers {
		check(c, testbed.Await(ctx, func() error {
			_, err := peer.Query(ctx, "SELECT count(*) FROM f_sale JOIN d_store USING (store_id)")
			return err
		}))
	}
	check(c, c.cluster.AwaitMembers(ctx))
}

// letAnswer waits for so many more right answers.
func (c *chaos) letAnswer(more int64) {
	enough := c.right.Load() + more
	check(c, testbed.Await(patient(c), func() error {
		if c.right.Load() < enough && !c.Failed() {
			return errors.New("the clients get no answers")
		}
		return nil
	}))
}

// ask is one client. A wrong answer fails the test, and so does an error that no
// fault explains.
func (c *chaos) ask(ctx context.Context, urls []string, random *rand.Rand) {
	var clients []*compare.Client
	for _, url := range urls {
		client := compare.NewClient(url)
		defer client.Close()
		clients = append(clients, client)
	}
	// calm has each peer's sign from before the last answer on its connection.
	calm := make([]int64, len(urls))
	for ctx.Err() == nil && !c.Failed() {
		peer, number := random.IntN(len(urls)), random.IntN(len(c.cases))
		q, want := c.cases[number].With(modes[random.IntN(len(modes))].setup...), c.answers[number][random.IntN(len(compare.Formats))]
		own, upstreams, anyPeer := c.peers[peer].Load(), c.upstreams.Load(), c.anyPeer.Load()
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		got, err := clients[peer].Ask(limited, q, want.Format)
		hung := limited.Err() != nil
		cancel()
		what := fmt.Sprintf("%s: %s %q on peer %s", time.Now().Format(time.TimeOnly), q.Name, q.Setup, testbed.PeerName(peer))
		if err == nil && got.Err == nil {
			if difference := compare.Diff(want, got, q.Rules); difference != "" {
				c.Errorf("%s: %s", what, difference)
			}
			calm[peer] = own
			c.right.Add(1)
			continue
		}
		since := func(sign *atomic.Int64, before int64) bool { return before%2 == 1 || sign.Load() != before }
		refused := func(mention string) bool {
			return got.Err != nil && strings.HasPrefix(got.Err.Code, "08") && strings.Contains(got.Err.Message, mention)
		}
		switch {
		case hung:
			c.Errorf("%s: no answer", what)
		case since(&c.peers[peer], calm[peer]):
		case since(&c.upstreams, upstreams) && refused(`shard "`):
		case since(&c.anyPeer, anyPeer) && refused(`peer "`) && q.Name == "export":
			// Only this result is large enough to be under way when a peer is lost.
		default:
			c.Errorf("%s: %v, %v", what, err, got.Err)
		}
		c.excused.Add(1)
		// A peer that is down refuses at once, and would be asked without pause.
		time.Sleep(20 * time.Millisecond)
	}
}

// idleGoroutines is well above what a peer needs with nothing to do.
const idleGoroutines = 100

func (c *chaos) requireNoLeak() {
	awaitEmptyMemory(c, c.cluster)
	for _, database := range c.databases() {
		logIn(c, database.URL()).await(`SELECT state, query FROM pg_stat_activity
			WHERE datname = current_database() AND application_name LIKE 'starcast%' AND state <> 'idle'`, "")
	}
	for _, peer := range c.cluster.Peers {
		for name, most := range map[string]float64{"starcast_queries_running": 0, "starcast_sessions": 0, "go_goroutines": idleGoroutines, "process_open_fds": idleGoroutines} {
			check(c, testbed.Await(patient(c), func() error {
				if value := metric(c, peer, name); value > most {
					return fmt.Errorf("peer %s has %s %g", peer.Name, name, value)
				}
				return nil
			}))
		}
		check(c, peer.Stop())
	}
	check(c, testbed.Await(patient(c), func() error { return remains(c, c.cluster.TempDir) }))
}

// companionOf returns the process ID of a peer's postmaster, or 0 if it has none.
func companionOf(t testing.TB, peer *testbed.Peer) int {
	output, err := exec.Command("ps", "-A", "-ww", "-o", "pid=,ppid=,args=").Output()
	check(t, err)
	for line := range strings.Lines(string(output)) {
		var pid, parent int
		if _, err := fmt.Sscan(line, &pid, &parent); err == nil && parent == peer.PID() && strings.Contains(line, "postgres -D") {
			return pid
		}
	}
	return 0
}
