package mysql

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"starcast/federation/source"
	"starcast/internal/mariadbtest"
	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

const (
	scanning = "info LIKE '%starcast q1%'"
	slowView = "CREATE VIEW slow AS SELECT id FROM a WHERE SLEEP(600) = 0;"
)

func scanInBackground(ctx context.Context, snap source.Snapshot, t *source.Table) func() error {
	return inBackground(func() error {
		_, _, err := collect(ctx, snap, whole(t))
		return err
	})
}

func TestStoppingKillsTheQueryAndKeepsTheSnapshot(t *testing.T) {
	u := newUpstream(t, twoTables+slowView+"CREATE TABLE k AS SELECT n FROM "+numbers(3)+"; CREATE VIEW endless AS SELECT x.n FROM k x, k y, k z")
	u = u.through(u.url(), Options{MaxConnections: 1})
	a, slow, endless := u.table("a"), u.table("slow"), u.table("endless")
	snap := u.open(a, slow, endless)
	u.exec("INSERT INTO a VALUES (2)")

	ctx, cancel := context.WithCancelCause(t.Context())
	finished, enough := scanInBackground(ctx, snap, slow), errors.New("enough")
	u.await(1, scanning)
	cancel(enough)
	if err := finished(); !errors.Is(err, enough) {
		t.Errorf("cancelling gave %v", err)
	}
	u.await(0, scanning)

	if _, err := snap.Scan(t.Context(), whole(endless), 1, func(int, *vector.Batch) error { return enough }); !errors.Is(err, enough) {
		t.Errorf("failing to emit gave %v", err)
	}
	u.await(0, scanning)
	wantRows(t, snap, a, "1")

	finished = scanInBackground(t.Context(), snap, slow)
	u.await(1, scanning)
	snap.Close()
	wantError(t, finished(), sqlerr.QueryCanceled, "closed")
	u.await(0, scanning)
}

func TestWaitsCanBeCancelled(t *testing.T) {
	u := newUpstream(t, twoTables)
	u = u.through(u.url(), Options{MaxConnections: 1})
	a, b := u.table("a"), u.table("b")
	u.session("LOCK TABLES b WRITE")
	ctx, cancel := context.WithCancel(t.Context())
	open := func(table *source.Table) func() error {
		return inBackground(func() error {
			_, err := u.shard.Open(ctx, []*source.Table{table}, source.Session{})
			return err
		})
	}
	forLock := open(b)
	u.await(1, "state LIKE '%metadata lock'")
	forSlot := open(a)
	cancel()
	if !errors.Is(forLock(), context.Canceled) || !errors.Is(forSlot(), context.Canceled) {
		t.Errorf("got %v and %v", forLock(), forSlot())
	}
	wantRows(t, u.open(a), a, "1")
	u.await(1, "TRUE")
}

func TestLostConnections(t *testing.T) {
	u := newUpstream(t, twoTables+slowView)
	u = u.through(u.url(), Options{MaxConnections: 1})
	a, slow := u.table("a"), u.table("slow")
	kill := func() {
		var id int
		must(t, u.session("DO 0").QueryRow("SELECT id FROM information_schema.processlist WHERE user = DATABASE()").Scan(&id))
		u.exec(fmt.Sprint("KILL ", id))
		u.await(0, "TRUE")
	}
	kill()
	snap := u.open(a, slow) // on a new connection
	finished := scanInBackground(t.Context(), snap, slow)
	u.await(1, "state = 'User sleep'")
	kill()
	wantError(t, finished(), sqlerr.ConnectionFailure, `shard "shop/1"`, u.Server.Address)
	_, _, err := collect(t.Context(), snap, whole(a))
	wantError(t, err, sqlerr.ConnectionFailure)
	snap.Close()
	wantRows(t, u.open(a), a, "1")
}

func TestBadURLs(t *testing.T) {
	u := newUpstream(t, "DO 0")
	for _, c := range []struct{ url, code, says string }{
		{u.URLAs(u.Name, "hunter3"), sqlerr.UnableToConnect, "Correct the user name or the password"},
		{u.url() + "x", sqlerr.UnableToConnect, "Correct the database name"},
		{"mysql://u:hunter%zz@" + u.Server.Address + "/db", sqlerr.ConfigFileError, "percent-encoded"},
		{strings.TrimSuffix(u.url(), u.Name), sqlerr.ConfigFileError, "no database"},
		{u.url() + "?allowAllFiles=true", sqlerr.ConfigFileError, "ssl-mode"},
		{u.url() + "?ssl-mode=hunter", sqlerr.ConfigFileError, "VERIFY_IDENTITY"},
		{u.url() + "?ssl-ca=" + t.TempDir(), sqlerr.ConfigFileError, "ssl-ca"},
		{u.url() + "?connect-timeout=soon", sqlerr.ConfigFileError, "seconds"},
		{u.url() + "?ssl-mode=REQUIRED", sqlerr.UnableToConnect, "Turn on TLS"},
	} {
		_, err := u.through(c.url, Options{}).shard.Describe(t.Context())
		wantError(t, err, c.code, `shard "shop/1"`, c.says)
	}
	_, err := u.through(u.url()+"?socket="+u.Server.Socket, Options{}).shard.Describe(t.Context())
	must(t, err)
}

// selfSigned writes a certificate that names no host, and its key, to one file.
func selfSigned(t *testing.T) string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "test"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	path := filepath.Join(t.TempDir(), "certificate.pem")
	must(t, os.WriteFile(path, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})...), 0o600))
	return path
}

func TestOwnServer(t *testing.T) {
	certificate := selfSigned(t)
	server, err := mariadbtest.Start(t.Context(), "--ssl-cert="+certificate, "--ssl-key="+certificate, "--ssl-ca="+certificate)
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	u := newUpstreamOn(t, server, twoTables+"CREATE VIEW nap AS SELECT id FROM a WHERE SLEEP(0.2) = 0")
	describe := func(parameters string) error {
		_, err := u.through(u.url()+parameters, Options{}).shard.Describe(t.Context())
		return err
	}

	t.Run("TLS", func(t *testing.T) {
		u.exec("ALTER USER " + u.Name + " REQUIRE X509")
		client := "?ssl-cert=" + certificate + "&ssl-key=" + certificate
		must(t, describe(client))
		must(t, describe(client+"&ssl-ca="+certificate))
		wantError(t, describe(client+"&ssl-ca="+selfSigned(t)), sqlerr.UnableToConnect, "unknown authority", "Set ssl-ca")
		wantError(t, describe(client+"&ssl-mode=verify_identity&ssl-ca="+certificate), sqlerr.UnableToConnect, "host name")
		wantError(t, describe(client+"&ssl-mode=DISABLED"), sqlerr.UnableToConnect, "TLS requirement")
		u.exec("ALTER USER " + u.Name + " REQUIRE NONE")
	})

	t.Run("silence", func(t *testing.T) {
		u := u.through(u.url()+"?connect-timeout=1", Options{StallTimeout: 50 * time.Millisecond})
		a, nap := u.table("a"), u.table("nap")
		snap := u.open(a, nap)
		wantRows(t, snap, nap, "1")
		thaw, err := server.Freeze()
		must(t, err)
		defer thaw()
		_, _, err = collect(t.Context(), snap, whole(a))
		wantError(t, err, sqlerr.ConnectionFailure, "stopped responding")
	})
}
