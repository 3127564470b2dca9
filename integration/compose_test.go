package integration

import (
	"flag"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"starcast/integration/compare"
	"starcast/internal/pgserver"
	"starcast/internal/testbed"
)

var composeCommand = flag.String("compose", "", `run TestCompose on containers, with a command such as "docker compose"`)

// service is what the tests need of an entry in docker-compose.yml.
type service struct {
	Command, Volumes, Ports []string
	Environment             map[string]string
	Healthcheck             struct{ Test []string }
}

func (s service) isPeer() bool { return len(s.Command) > 0 }

func (s service) env() (pairs []string) {
	for name, value := range s.Environment {
		pairs = append(pairs, name+"="+value)
	}
	return pairs
}

// mounts returns the service's files by their paths in the container.
func (s service) mounts() map[string]string {
	files := map[string]string{}
	for _, volume := range s.Volumes {
		parts := strings.Split(volume, ":")
		files[parts[1]] = "../" + parts[0]
	}
	return files
}

// splitPort returns the host:port for one of Ports, and the container's port.
func splitPort(port string) (address, target string) {
	i := strings.LastIndex(port, ":")
	return port[:i], port[i+1:]
}

// seed runs a database service's scripts as its image would, but for those to skip.
func (s service) seed(t testing.TB, database *testbed.Database, skip ...string) {
	installation, err := pgserver.Find()
	check(t, err)
	args, files := []string{"--no-psqlrc", "--set", "ON_ERROR_STOP=1", database.URL()}, s.mounts()
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if !slices.ContainsFunc(skip, func(name string) bool { return strings.HasSuffix(path, name) }) {
			args = append(args, "--file", files[path])
		}
	}
	command := exec.CommandContext(patient(t), installation.Path("psql"), args...)
	command.Env = append(os.Environ(), s.env()...)
	execute(t, command)
}

func execute(t testing.TB, command *exec.Cmd) {
	t.Helper()
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
}

// deployment is the cluster of docker-compose.yml, running as containers or as processes.
type deployment struct {
	services map[string]service
	// compose does to a service what that verb of docker compose does.
	compose func(t testing.TB, verb, name string)
	oracle  *testbed.Database
}

// newDeployment reads the file, and seeds an oracle with what all its databases hold.
func newDeployment(t testing.TB) *deployment {
	text, err := os.ReadFile("../docker-compose.yml")
	check(t, err)
	var file struct{ Services map[string]service }
	check(t, yaml.Unmarshal([]byte(os.Expand(string(text), func(variable string) string {
		name, fallback, _ := strings.Cut(variable, ":-")
		if value := os.Getenv(name); value != "" {
			return value
		}
		return fallback
	})), &file))
	d := &deployment{services: file.Services, oracle: startServer(t).Database("postgres")}
	for _, s := range d.services {
		if !s.isPeer() {
			s.seed(t, d.oracle, "reader.sql")
		}
	}
	return d
}

func startContainers(t *testing.T) *deployment {
	d := newDeployment(t)
	compose := func(args ...string) *exec.Cmd {
		words := slices.Concat(strings.Fields(*composeCommand), []string{"--file", "../docker-compose.yml", "--project-name", "starcast-test"}, args)
		return exec.Command(words[0], words[1:]...)
	}
	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := compose("logs").CombinedOutput()
			t.Logf("%s", logs)
		}
		execute(t, compose("down", "--volumes"))
	})
	execute(t, compose("up", "--build", "--wait"))
	d.compose = func(t testing.TB, verb, name string) { execute(t, compose(verb, name)) }
	return d
}

var composePeers = []string{"peer-a", "peer-b", "peer-c"}

// url logs in to a peer on its published port.
func (d *deployment) url(peer string) string {
	address, _ := splitPort(d.services[peer].Ports[0])
	user := url.UserPassword(testbed.User, d.services[peer].Environment["STARCAST_PASSWORD"])
	return fmt.Sprintf("postgres://%s@%s/starcast?sslmode=require", user, address)
}

const (
	composeStar = `SELECT region, category, count(*), sum(quantity * price)
		FROM orders JOIN customer USING (customer_id) JOIN product USING (product_id) GROUP BY 1, 2 ORDER BY 1, 2`
	composeShuffle = `SELECT /*+ SHUFFLE_HASH(b) */ count(*), sum(a.quantity * b.quantity)
		FROM orders a JOIN orders b ON b.order_id = a.customer_id WHERE a.ordered_on < '2024-03-01'`
)

func (d *deployment) requireAnswers(t *testing.T, peers ...string) {
	t.Helper()
	for _, sql := range []string{composeStar, composeShuffle} {
		c := compare.Case{SQL: sql}
		want, err := connect(t, d.oracle.URL()).Ask(patient(t), c, compare.Text)
		check(t, err)
		for _, peer := range peers {
			requireAnswer(t, connect(t, d.url(peer)), c, want)
		}
	}
}

// awaitAnswer waits until a peer, which may yet be starting, gives an answer with all the parts.
func (d *deployment) awaitAnswer(t testing.TB, peer, sql string, parts ...string) {
	t.Helper()
	ctx := patient(t)
	eventually(t, func() string {
		rows, err := testbed.QueryAt(ctx, d.url(peer), sql)
		return fmt.Sprint(rows, err)
	}, parts...)
}

// awaitMembers waits until the peers see each other and no one else.
func (d *deployment) awaitMembers(t testing.TB, peers ...string) {
	t.Helper()
	for _, peer := range peers {
		d.awaitAnswer(t, peer, "SELECT string_agg(name, ' ' ORDER BY name) FROM starcast.peers WHERE state = 'alive'", fmt.Sprint(peers))
	}
}

// requireWhole waits until each peer has each shard read by its preferred peer, and checks its answers.
func (d *deployment) requireWhole(t *testing.T) {
	t.Helper()
	d.awaitMembers(t, composePeers...)
	for _, peer := range composePeers {
		d.awaitAnswer(t, peer, "EXPLAIN ANALYZE SELECT count(*) FROM orders", "sales/1 on peer peer-a", "sales/2 on peer peer-b", "sales/3 on peer peer-c")
	}
	d.requireAnswers(t, composePeers...)
}

// TestCompose runs the scenarios on processes, or with -compose on containers.
func TestCompose(t *testing.T) {
	t.Parallel()
	if *composeCommand != "" {
		startContainers(t).runScenarios(t)
	} else {
		testComposeAsProcesses(t)
	}
}

func (d *deployment) runScenarios(t *testing.T) {
	t.Run("each peer answers", d.requireWhole)
	for i, verbs := range [][2]string{{"stop", "start"}, {"kill", "start"}, {"pause", "unpause"}} {
		t.Run(verbs[0]+" a peer", func(t *testing.T) {
			d.compose(t, verbs[0], composePeers[i])
			d.requireAnswers(t, slices.Delete(slices.Clone(composePeers), i, i+1)...)
			d.compose(t, verbs[1], composePeers[i])
			d.requireWhole(t)
		})
	}
	t.Run("stop a shard", func(t *testing.T) {
		d.compose(t, "stop", "sales-2")
		_, err := testbed.QueryAt(patient(t), d.url("peer-a"), composeStar)
		requireMentions(t, fmt.Sprint(err), `shard "sales/2"`)
		logIn(t, d.url("peer-a")).expect("SELECT count(*) FROM customer", "5000")
		d.compose(t, "start", "sales-2")
		d.requireWhole(t)
	})
}
