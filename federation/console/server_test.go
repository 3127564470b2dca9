package console

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"starcast/internal/config"
	"starcast/wire"
)

// pencil is the verifier of the password "pencil" in RFC 7677.
const pencil = "SCRAM-SHA-256$4096:W22ZaJ0SNY7soEsUEjb6gQ==$WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=:wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU="

// emptyCluster has one user and nothing to show.
type emptyCluster struct {
	Cluster
	password atomic.Pointer[string]
}

func (c *emptyCluster) User(name string) (config.User, bool) {
	return config.User{Name: name, Password: *c.password.Load()}, name == "ann"
}

func (*emptyCluster) Overview(context.Context, string) (*Overview, error) { return &Overview{}, nil }

// farListener makes its loopback clients seem to be on another host.
type farListener struct{ net.Listener }

type farConn struct{ net.Conn }

func (l farListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return farConn{conn}, err
}

func (farConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)} }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// visitor is a browser on another host that follows no redirect.
type visitor struct {
	t       *testing.T
	client  *http.Client
	address string
	cluster *emptyCluster
}

func newVisitor(t *testing.T) visitor {
	log := slog.New(slog.DiscardHandler)
	gate, err := wire.NewServer(wire.Options{Users: map[string]string{"ann": pencil}, Logger: log})
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	server := Serve(farListener{listener}, Options{Ready: func() error { return nil }, Metrics: http.NotFoundHandler(), Logger: log})
	t.Cleanup(server.Close)
	cluster := &emptyCluster{}
	cluster.password.Store(new(pencil))
	server.Open(gate, cluster)
	jar, err := cookiejar.New(nil)
	check(t, err)
	return visitor{t, &http.Client{
		Jar: jar, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, listener.Addr().String(), cluster}
}

// expect gets a path, or posts a form to it, and returns the response's headers.
func (v visitor) expect(status int, scheme, path string, form url.Values) http.Header {
	v.t.Helper()
	send := v.client.Get
	if form != nil {
		send = func(address string) (*http.Response, error) { return v.client.PostForm(address, form) }
	}
	response, err := send(scheme + "://" + v.address + path)
	check(v.t, err)
	defer response.Body.Close()
	if response.StatusCode != status {
		v.t.Fatalf("%s %s with %v: got %s, want %d", scheme, path, form, response.Status, status)
	}
	return response.Header
}

func form(user, password, next string) url.Values {
	return url.Values{"user": {user}, "password": {password}, "next": {next}}
}

func TestOtherHostsNeedTLS(t *testing.T) {
	v := newVisitor(t)
	for _, scheme := range []string{"http", "https"} {
		v.expect(http.StatusOK, scheme, "/healthz", nil)
		v.expect(http.StatusOK, scheme, "/readyz", nil)
	}
	if got := v.expect(http.StatusSeeOther, "http", "/?all", nil).Get("Location"); got != "https://"+v.address+"/?all" {
		t.Errorf("redirected to %s", got)
	}
	v.expect(http.StatusForbidden, "http", "/login", form("ann", "pencil", ""))
	if cookie := v.expect(http.StatusSeeOther, "https", "/login", form("ann", "pencil", "")).Get("Set-Cookie"); !strings.HasSuffix(cookie, "HttpOnly; Secure; SameSite=Strict") {
		t.Errorf("the cookie is %s", cookie)
	}
	if policy := v.expect(http.StatusOK, "https", "/", nil).Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") {
		t.Errorf("the policy is %q", policy)
	}
}

func TestLogin(t *testing.T) {
	v := newVisitor(t)
	for _, wrong := range []url.Values{form("ann", "", ""), form("ann", "Pencil", ""), form("ann", pencil, ""), form("bob", "pencil", "")} {
		v.expect(http.StatusUnauthorized, "https", "/login", wrong)
		v.expect(http.StatusUnauthorized, "https", "/", nil)
	}
	for next, want := range map[string]string{"abc": "/queries/abc", "//example.com": "/", "..": "/"} {
		if got := v.expect(http.StatusSeeOther, "https", "/login", form("ann", "pencil", next)).Get("Location"); got != want {
			t.Errorf("next=%s leads to %s, want %s", next, got, want)
		}
	}
	v.expect(http.StatusOK, "https", "/", nil)
	v.cluster.password.Store(new("changed"))
	v.expect(http.StatusUnauthorized, "https", "/", nil)
}

func TestLoginsEnd(t *testing.T) {
	var l logins
	open := func(token string) bool { _, found := l.find(token); return found }
	bob, first := l.add(config.User{Name: "bob"}), l.add(config.User{Name: "ann"})
	var last string
	for range loginsPerUser {
		last = l.add(config.User{Name: "ann"})
	}
	if open(first) || !open(last) || !open(bob) || len(l.open) != loginsPerUser+1 {
		t.Errorf("%d logins are open; first %t, last %t, another user's %t", len(l.open), open(first), open(last), open(bob))
	}
	if l.remove(last); open(last) {
		t.Error("a token works after logging out")
	}
}
