package integration

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"starcast/internal/testbed"
)

// hosts runs the services of docker-compose.yml with no engine, but with their
// own names, ports, files, variables and health checks. Each peer has a network
// namespace on one bridge, and each database an address of that bridge.
type hosts struct {
	*deployment
	addresses map[string]string
	databases map[string]*testbed.Database
	peers     map[string]*testbed.Process
}

func testComposeAsProcesses(t *testing.T) {
	if !isolated(t) {
		return
	}
	h := startHosts(t)
	h.runScenarios(t)
	t.Run("partition", h.testPartition)
}

func startHosts(t *testing.T) *hosts {
	h := &hosts{
		deployment: newDeployment(t),
		addresses:  map[string]string{}, databases: map[string]*testbed.Database{}, peers: map[string]*testbed.Process{},
	}
	h.compose = h.obey
	mountMemory(t, "/run", "1m") // where ip keeps its namespaces
	ip(t, "link add hub up type bridge", "address add 192.0.2.1/24 dev hub")
	names := "127.0.0.1 localhost\n"
	for i, name := range slices.Sorted(maps.Keys(h.services)) {
		h.addresses[name] = fmt.Sprint("192.0.2.", 10+i)
		names += h.addresses[name] + " " + name + "\n"
		if h.services[name].isPeer() {
			h.addHost(t, name)
		} else {
			h.addDatabase(t, name)
		}
	}
	file := filepath.Join(t.TempDir(), "hosts")
	check(t, os.WriteFile(file, []byte(names), 0o644))
	check(t, unix.Mount(file, "/etc/hosts", "", unix.MS_BIND, ""))

	t.Cleanup(func() {
		for name, peer := range h.peers {
			if err := peer.Stop(); err != nil || t.Failed() {
				t.Errorf("%s: %v; its log:\n%s", name, err, peer.Log())
			}
		}
	})
	for _, name := range composePeers {
		h.startPeer(t, name)
	}
	for _, name := range composePeers {
		healthCheck := slices.Concat([]string{"netns", "exec", name}, h.services[name].Healthcheck.Test[1:])
		_, err := h.peers[name].AwaitReady(patient(t))
		check(t, err)
		execute(t, exec.Command("ip", healthCheck...))
	}
	return h
}

func forward(t testing.TB, from, to string) {
	relay, err := testbed.StartRelay(from, to)
	check(t, err)
	t.Cleanup(relay.Close)
}

func (h *hosts) addHost(t testing.TB, name string) {
	ip(t, "netns add "+name, fmt.Sprintf("link add %[1]s up master hub type veth peer name eth0 netns %[1]s", name),
		fmt.Sprintf("-n %s address add %s/24 dev eth0", name, h.addresses[name]), "-n "+name+" link set eth0 up", "-n "+name+" link set lo up")
	for _, port := range h.services[name].Ports {
		address, target := splitPort(port)
		forward(t, address, net.JoinHostPort(h.addresses[name], target))
	}
}

func (h *hosts) addDatabase(t testing.TB, name string) {
	database, err := startServer(t).NewDatabase(patient(t), h.services[name].Environment["POSTGRES_DB"])
	check(t, err)
	h.services[name].seed(t, database)
	h.databases[name] = database
	ip(t, "address add "+h.addresses[name]+"/32 dev hub")
	forward(t, h.addresses[name]+":5432", database.Server.Address())
}

func (h *hosts) startPeer(t testing.TB, name string) {
	s, args := h.services[name], []string{"netns", "exec", name, binary(t)}
	for _, word := range s.Command {
		args = append(args, cmp.Or(s.mounts()[word], word))
	}
	peer, err := testbed.StartProcess("ip", args, s.env())
	check(t, err)
	h.peers[name] = peer
}

func (h *hosts) obey(t testing.TB, verb, name string) {
	switch peer := h.peers[name]; {
	case peer == nil && verb == "stop":
		h.databases[name].Server.Halt()
	case peer == nil && verb == "start":
		check(t, h.databases[name].Server.Restart(patient(t)))
	case verb == "stop":
		check(t, peer.Stop())
	case verb == "start":
		h.startPeer(t, name)
	case verb == "kill":
		peer.Kill()
	case verb == "pause":
		peer.Signal(unix.SIGSTOP)
	case verb == "unpause":
		peer.Signal(unix.SIGCONT)
	default:
		t.Fatalf("cannot %s %s", verb, name)
	}
}

// sever makes the packets between one peer and the others vanish, by giving them
// a hardware address that nobody has. All still reach the databases.
func (h *hosts) sever(t testing.TB, alone string, others ...string) (heal func()) {
	var undo []string
	for _, other := range others {
		for from, to := range map[string]string{alone: other, other: alone} {
			ip(t, fmt.Sprintf("-n %s neighbour replace %s dev eth0 lladdr 02:00:00:00:00:01", from, h.addresses[to]))
			undo = append(undo, fmt.Sprintf("-n %s neighbour delete %s dev eth0", from, h.addresses[to]))
		}
	}
	return func() { ip(t, undo...) }
}

// testPartition splits the cluster while each side waits on the other for a statement.
func (h *hosts) testPartition(t *testing.T) {
	var gates []login
	for _, shard := range []string{"sales-1", "sales-3"} {
		gate := logIn(t, h.databases[shard].URL())
		gate.expect("BEGIN; LOCK orders", "")
		gates = append(gates, gate)
	}
	answers := []<-chan string{logIn(t, h.url("peer-a")).begin(composeStar), logIn(t, h.url("peer-c")).begin(composeStar)}
	for _, gate := range gates {
		gate.await("SELECT count(*) >= 2 FROM pg_locks WHERE NOT granted", "t")
	}
	heal, began := h.sever(t, "peer-c", "peer-a", "peer-b"), time.Now()
	for _, gate := range gates {
		gate.expect("COMMIT", "")
	}
	want := logIn(t, h.oracle.URL()).ask(composeStar)
	for _, answer := range answers {
		if got := <-answer; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	t.Logf("both sides had their answers %s after the partition", time.Since(began))

	h.awaitMembers(t, "peer-a", "peer-b")
	h.awaitMembers(t, "peer-c")
	h.requireAnswers(t, composePeers...)
	heal()
	began = time.Now()
	h.requireWhole(t)
	t.Logf("the cluster was whole %s after the partition ended", time.Since(began))
}
