package integration

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/testbed"
)

// editConfig replaces each old text in a cluster's file with the new one after
// it, and returns a function that puts the file back.
func editConfig(t testing.TB, cluster *testbed.Cluster, pairs ...string) (undo func()) {
	t.Helper()
	before, err := os.ReadFile(cluster.ConfigFile)
	check(t, err)
	text := string(before)
	for i := 0; i < len(pairs); i += 2 {
		requireMentions(t, text, pairs[i])
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	check(t, os.WriteFile(cluster.ConfigFile, []byte(text), 0o600))
	return func() { check(t, os.WriteFile(cluster.ConfigFile, before, 0o600)) }
}

// reload sends SIGHUP, and requires that what the peer then logs has the parts.
func reload(t testing.TB, peer *testbed.Peer, parts ...string) {
	t.Helper()
	before := len(peer.Log())
	peer.Signal(syscall.SIGHUP)
	since := func() string { return peer.Log()[before:] }
	eventually(t, func() string { return regexp.MustCompile(`msg="?reload.*\n`).FindString(since()) }, "reload")
	requireMentions(t, since(), parts...)
}

const reloaded = "msg=reloaded"

// writeCertificate puts a self-signed certificate and its key in one file.
func writeCertificate(t testing.TB, path, name string, until time.Time) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: until}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	var file bytes.Buffer
	check(t, pem.Encode(&file, &pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	check(t, pem.Encode(&file, &pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	check(t, os.WriteFile(path, file.Bytes(), 0o600))
}

// requireCertificate checks the name that both ports present.
func requireCertificate(t testing.TB, peer *testbed.Peer, name string) {
	t.Helper()
	for _, address := range []string{peer.Listen, peer.HTTP} {
		conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true})
		check(t, err)
		conn.Close()
		if got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; got != name {
			t.Errorf("%s presents %q, want %q", address, got, name)
		}
	}
}

func TestReload(t *testing.T) {
	site, pemFile := scriptSite(t, shopScript), filepath.Join(t.TempDir(), "tls.pem")
	writeCertificate(t, pemFile, "first", time.Now().Add(time.Hour))
	cluster := startCluster(t, testbed.Config{
		Sources: site.Sources("crm", "sales"), Users: []string{"{name: ann, password: first}"},
		More: fmt.Sprintf("tls: {cert: %q, key: %[1]q}\nviews: {totals: SELECT count(*) FROM f_sale}\nmax_connections: 50\n", pemFile),
	})
	peer := cluster.Peers[0]
	query(t, peer, "CALL starcast.cache('sales.f_sale')")
	requireRows(t, peer, "TABLE totals", "6")
	const hits = "SELECT count(*) FROM starcast.cached_tables WHERE name = 'sales.f_sale' AND state = 'loaded' AND hits + misses > 0"
	requireRows(t, peer, hits, "3")
	logsIn := func(password string) bool {
		conn, err := pgconn.Connect(patient(t), peer.URLAs("ann", password))
		return err == nil && conn.Close(patient(t)) == nil
	}

	for cause, edit := range map[string][]string{
		"line":               {"views: {", "views: {{"},
		"no_such_column":     {"count(*)", "no_such_column"},
		"no_such_database":   {site.Dimensions.Name, "no_such_database"},
		"no_such_key":        {`{"shards"`, `{"tables": {"f_sale": {"shard_key": "no_such_key"}}, "shards"`},
		"no_such_pem":        {"tls.pem", "no_such_pem"},
		"no_such_top_option": {"max_connections", "no_such_top_option"},
	} {
		undo := editConfig(t, cluster, append(edit, "password: first", "password: second")...)
		reload(t, peer, "reload refused", cause)
		requireRows(t, peer, "SELECT (TABLE totals), ("+shopJoin+")", "6|6")
		undo()
	}
	if !logsIn("first") {
		t.Fatal("a refused file changed a password")
	}
	requireCertificate(t, peer, "first")

	// A session that stays open must not go by what it learnt before the reload.
	ann := logIn(t, peer.URLAs("ann", "first"))
	ann.expect("TABLE totals", "6", "SELECT count(*) FROM f_sale", "6")
	held := holdQuery(t, site, peer.URL(), gatedJoin)
	writeCertificate(t, pemFile, "second", time.Now().Add(time.Hour))
	editConfig(t, cluster, "password: first", "password: second, allow: [public.totals]", "count(*) FROM f_sale", "count(*) FROM extra.d_store",
		"max_connections: 50", "max_connections: 60\nsettings: {broadcast_timeout: 7s}",
		"tls:", fmt.Sprintf("  extra: {url: %q}\ntls:", site.Oracle.URL()))
	reload(t, peer, reloaded, "need a restart", "max_connections")
	requireRows(t, peer, hits, "3")
	held.finish(t)
	requireRows(t, peer, "TABLE totals", "3")
	ann.expect("TABLE totals", "3", "SELECT count(*) FROM f_sale", "42501")
	requireRows(t, peer, "SHOW starcast.broadcast_timeout", "7s")
	requireCertificate(t, peer, "second")
	if logsIn("first") || !logsIn("second") {
		t.Error("the password did not change")
	}
}

// TestRollingReload moves a shard while the peers reload in turn. Each must answer
// by its own configuration alone, whatever the shard's owner has.
func TestRollingReload(t *testing.T) {
	site, moved := scriptSite(t, shopScript), scriptSite(t, shopScript).Shards[1]
	check(t, moved.Exec(patient(t), "INSERT INTO f_sale VALUES (7, 1)"))
	cluster := startCluster(t, testbed.Config{Peers: 3, Sources: site.Sources("crm", "sales")})
	a, b, c := cluster.Peers[0], cluster.Peers[1], cluster.Peers[2]
	requireCounts := func(counts ...string) {
		t.Helper()
		for i, peer := range cluster.Peers {
			requireRows(t, peer, shopJoin, counts[i])
			requireRows(t, peer, "SELECT count(*) FROM starcast.peers", "3")
		}
	}

	held := holdQuery(t, site, a.URL(), gatedJoin)
	eventually(t, func() string {
		rows, err := site.Shards[1].Query(patient(t), "SELECT state FROM pg_stat_activity WHERE datname = current_database()")
		return fmt.Sprint(rows, err)
	}, "idle in transaction")
	editConfig(t, cluster, site.Shards[1].Name, moved.Name)
	reload(t, b, reloaded)
	requireCounts("6", "7", "6")
	reload(t, a, reloaded)
	requireCounts("7", "7", "6")
	held.finish(t)

	// A peer that starts with the new file is let in by those that reloaded it.
	check(t, c.Restart(patient(t)))
	requireCounts("7", "7", "7")
	eventually(t, func() string {
		rows, err := site.Shards[1].Query(patient(t), "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'starcast%'")
		return fmt.Sprint(rows, err)
	}, "[[0]]")
}
