package console

import (
	"bytes"
	"html/template"
	"net/http"
	"net/url"

	"starcast/internal/config"
)

var templates = template.Must(template.New("").Funcs(formats).ParseFS(files, "templates/*.html"))

// console serves the pages.
type console struct {
	http.Handler
	options Options
	gate    Gate
	cluster Cluster
	logins  logins
}

func newConsole(options Options, gate Gate, cluster Cluster) *console {
	c := &console{options: options, gate: gate, cluster: cluster}
	mux := http.NewServeMux()
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	mux.Handle("GET /login", http.RedirectHandler("/", http.StatusSeeOther))
	mux.HandleFunc("POST /login", c.logIn)
	mux.HandleFunc("POST /logout", c.logOut)
	mux.Handle("GET /{$}", c.private(c.showOverview))
	mux.Handle("GET /queries/{id}", c.private(c.showQuery))
	mux.Handle("POST /queries/{id}/cancel", c.private(c.cancelQuery))
	c.Handler = http.NewCrossOriginProtection().Handler(mux)
	return c
}

// page is what every template is given.
type page struct {
	Title, Peer, User string
	// Live makes the browser fetch the page again every few seconds.
	Live bool
	// Body is the template's own.
	Body any
}

func (c *console) render(w http.ResponseWriter, status int, name string, p page) {
	if p.User != "" {
		p.Peer = c.options.Peer
	}
	var html bytes.Buffer
	if err := templates.ExecuteTemplate(&html, name+".html", p); err != nil {
		c.options.Logger.Error("could not render a page", "page", name, "error", err)
		http.Error(w, "could not render the page", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // a browser that has left needs no telling
}

func (c *console) showOverview(w http.ResponseWriter, r *http.Request, user config.User) error {
	overview, err := c.cluster.Overview(r.Context(), user.Name)
	if err == nil {
		body := arrange(overview, c.options.Peer, r.URL.Query().Has("all"))
		c.render(w, http.StatusOK, "overview", page{Title: "Cluster", User: user.Name, Live: true, Body: body})
	}
	return err
}

func queryPath(id string) string { return "/queries/" + url.PathEscape(id) }

// findQuery returns the statement that the path names. If it returns neither that
// nor an error, it has answered the request.
func (c *console) findQuery(w http.ResponseWriter, r *http.Request, user config.User) (*OnPeer[TracedQuery], error) {
	q, err := c.cluster.Query(r.Context(), user.Name, r.PathValue("id"))
	if q == nil && err == nil {
		c.render(w, http.StatusNotFound, "notice", page{
			Title: "No such query", User: user.Name,
			Body: "It is another user's, its peer has stopped, or newer queries have taken its place.",
		})
	}
	return q, err
}

func (c *console) showQuery(w http.ResponseWriter, r *http.Request, user config.User) error {
	q, err := c.findQuery(w, r, user)
	if q != nil {
		body := queryPage{OnPeer: *q, Timeline: drawTimeline(q.Row)}
		c.render(w, http.StatusOK, "query", page{Title: "Query " + q.Row.ID, User: user.Name, Live: q.Row.Ended.IsZero(), Body: body})
	}
	return err
}

func (c *console) cancelQuery(w http.ResponseWriter, r *http.Request, user config.User) error {
	q, err := c.findQuery(w, r, user)
	if q == nil {
		return err
	}
	c.options.Logger.Info("cancelling a query from the console", "query", q.Row.ID, "user", user.Name)
	if err := c.cluster.Cancel(r.Context(), q.Peer, q.Row.ID); err != nil {
		return err
	}
	http.Redirect(w, r, queryPath(q.Row.ID), http.StatusSeeOther)
	return nil
}
