package integration

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/testbed"
)

var screenshots = flag.String("screenshots", "", "save pictures of the console in this `folder`")

// browser is a tab of headless Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// openBrowser starts Chromium. As root, and only then, chromedp adds --no-sandbox.
func openBrowser(t *testing.T) browser {
	program, err := exec.LookPath("chromium")
	check(t, err)
	// The defaults turn off background networking and sync.
	allocator, stop := chromedp.NewExecAllocator(patient(t), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1280, 800),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	ctx, closeTab := chromedp.NewContext(allocator)
	messages, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for message, err := range messages {
			// The network's complaints are of the statuses that the tests provoke.
			if err == nil && message.Source != "network" {
				t.Errorf("the browser reports: %s", message)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		stop()
		<-read
	})
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	check(b.t, chromedp.Do(b.ctx, steps...))
}

// await waits until a script's value has all the parts.
func (b browser) await(script string, parts ...string) {
	b.t.Helper()
	eventually(b.t, func() string {
		value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](script))
		if err != nil {
			return "" // the page is changing
		}
		return value
	}, parts...)
}

// shows waits until the page has loaded, and an element's text has all the parts.
func (b browser) shows(selector string, parts ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.readyState == 'complete' ? document.querySelector(%q).innerText : ''", selector), parts...)
}

// press puts the focus on an element, and presses Enter.
func (b browser) press(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q).focus(), String(document.activeElement.matches(%[1]q))", selector), "true")
	b.do(chromedp.KeyEvent(kb.Enter))
}

// logIn uses the keyboard alone.
func (b browser) logIn(address, user, password string) {
	b.t.Helper()
	b.do(chromedp.Navigate(address))
	b.await("document.activeElement.name", "user")
	b.do(chromedp.KeyEvent(user + kb.Tab + password + kb.Enter))
}

func (b browser) photograph(name string) {
	if *screenshots != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		check(b.t, err)
		check(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
	}
}

func TestConsoleInBrowser(t *testing.T) {
	const (
		table   = `<b id=planted onclick=alert(1)>"&amp;`
		comment = "</code></a></pre><script id=planted>alert(1)</script>"
	)
	quoted := pgx.Identifier{table}.Sanitize()
	site := scriptSite(t, shopScript+"CREATE TABLE "+quoted+" AS TABLE d_store")
	cluster := startCluster(t, testbed.Config{Peers: 2, Sources: site.Sources("crm", "sales")})
	entrance, other := cluster.Peers[0], cluster.Peers[1]
	query(t, other, "CALL starcast.cache('sales.f_sale')")
	requireRows(t, other, "SELECT /*+ BROADCAST(s) */ count(*) /* "+comment+" */ FROM f_sale JOIN "+quoted+" s USING (store_id)", "6")

	b := openBrowser(t)
	requireNoMarkup := func() { b.await("String(document.querySelector('#planted'))", "null") }
	b.logIn("http://"+entrance.HTTP, comment, "wrong")
	b.shows("[role=alert]", "password is wrong")
	requireNoMarkup()
	b.photograph("login")
	b.logIn("http://"+entrance.HTTP, testbed.User, cluster.Password)
	b.shows("#peers", "a alive this peer", "b alive", "sales/1", "sales/2", "sales/3", "crm")
	b.shows("#recent", comment)
	b.shows("#cached", "sales.f_sale", "loaded")
	b.shows("#broadcasts", "crm."+table)

	// The page learns of a new statement by itself.
	held := holdQuery(t, site, other.URL(), gatedJoin)
	b.shows("#running", gatedJoin, "Cancel")
	requireNoMarkup()
	b.photograph("overview")
	b.press("#cancel-" + held.id)
	requireMentions(t, <-held.outcome, "57014")
	b.shows("#summary", held.id, "failed", "due to user request")
	b.photograph("canceled")

	b.do(chromedp.Navigate("http://" + entrance.HTTP))
	b.press("#recent tr:nth-child(2) a")
	b.shows("#summary", "finished", comment)
	b.shows("#timeline", "crm."+table, "sales.f_sale", "broadcast")
	b.await("[...document.querySelectorAll('.timeline tbody th')].map(th => th.innerText).join()", "a,b")
	b.shows("#plan", "Broadcast Hash Join", "planted")
	b.press("#plan .join summary")
	b.shows("#plan", "Hash Cond")
	requireNoMarkup()
	b.photograph("query")

	b.press("header button")
	b.shows("h1", "Log in")
	b.do(chromedp.Navigate("http://" + entrance.HTTP))
	b.shows("h1", "Log in")
}

// TestConsoleDrawsAStarJoin also takes the picture in docs/console.png.
func TestConsoleDrawsAStarJoin(t *testing.T) {
	peer := ssbFixture.peer(t, "a")
	id := query(t, peer, `SELECT /*+ BROADCAST(customer, supplier) */ c_nation, sum(lo_revenue) AS revenue
FROM sales.lineorder JOIN crm.customer ON lo_custkey = c_custkey JOIN crm.supplier ON lo_suppkey = s_suppkey
WHERE c_region = 'ASIA' AND s_region = 'ASIA' GROUP BY c_nation ORDER BY revenue DESC;
SELECT id FROM starcast.queries WHERE pid = pg_backend_pid() AND state = 'finished'`)
	b := openBrowser(t)
	b.logIn("http://"+peer.HTTP+"/queries/"+id, testbed.User, peer.Cluster.Password)
	b.shows("#plan", "Broadcast Hash Join", "crm.customer", "crm.supplier", "sales.lineorder")
	b.await(`(() => {
		const boxes = [...document.querySelectorAll(".graph details")].map(d => d.getBoundingClientRect());
		const overlap = (a, b) => a != b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
		return "overlapping: " + boxes.filter(a => boxes.some(b => overlap(a, b))).length;
	})()`, "overlapping: 0")
	b.photograph("console")
}

func TestConsoleKeepsUsersApart(t *testing.T) {
	site := scriptSite(t, shopScript)
	cluster := startCluster(t, testbed.Config{
		Sources: site.Sources("crm", "sales"), Users: []string{`{name: ann, password: sesame, allow: ["sales.*"]}`},
	})
	peer := cluster.Peers[0]
	as := func(user, password, path string) string {
		return (&url.URL{Scheme: "http", User: url.UserPassword(user, password), Host: peer.HTTP, Path: path}).String()
	}
	query(t, peer, "CALL starcast.cache('crm.d_store'); CALL starcast.cache('sales.f_sale');"+shopJoin)
	psql(t, peer.URLAs("ann", "sesame"), "SELECT max(id) AS own FROM f_sale")
	held := holdQuery(t, site, peer.URL(), gatedJoin)
	page, cancel := "/queries/"+held.id, "/queries/"+held.id+"/cancel"

	requireMentions(t, fetch(t, http.MethodGet, as(testbed.User, cluster.Password, "/")), "AS own", "d_gate", "crm.d_store", site.Shards[0].Name)
	requireMentions(t, fetch(t, http.MethodGet, as(testbed.User, cluster.Password, page)), "running", "Broadcast Hash Join")
	own := fetch(t, http.MethodGet, as("ann", "sesame", "/"))
	requireMentions(t, own, "AS own", "sales.f_sale", "sales/1")
	requireSilence(t, own, "d_gate", "d_store", "crm", held.id, site.Shards[0].Name)

	requireMentions(t, fetch(t, http.MethodGet, "http://"+peer.HTTP+page), "401")
	requireMentions(t, fetch(t, http.MethodPost, "http://"+peer.HTTP+cancel), "401")
	requireMentions(t, fetch(t, http.MethodGet, as("ann", "sesame", page)), "404")
	requireMentions(t, fetch(t, http.MethodPost, as("ann", "sesame", cancel)), "404")
	requireMentions(t, fetch(t, http.MethodGet, as(testbed.User, cluster.Password, cancel)), "405")
	requireMentions(t, fetch(t, http.MethodPost, as(testbed.User, cluster.Password, cancel), "Sec-Fetch-Site", "same-site"), "403")
	held.finish(t)

	// Wrong passwords here count on the SQL port too.
	eventually(t, func() string { return fetch(t, http.MethodGet, as("ann", "wrong", "/")) }, "429")
	_, err := pgconn.Connect(patient(t), peer.URLAs("ann", "sesame"))
	requireMentions(t, fmt.Sprint(err), "too many failed login attempts")
}
