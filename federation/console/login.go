package console

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"starcast/internal/config"
	"starcast/internal/sqlerr"
)

const (
	loginLife = 12 * time.Hour
	// loginsPerUser bounds the browsers of one user. The oldest is logged out.
	loginsPerUser = 32
)

// Gate is the SQL port, whose passwords and certificate are the console's too.
type Gate interface {
	CheckPassword(from net.Addr, user, password string) error
	Certificate() *tls.Certificate
}

// logins are the browsers that have shown a password.
type logins struct {
	mu   sync.Mutex
	open []login // the oldest first
}

type login struct {
	// digest is that of the token, so that looking one up gives no token away.
	digest  [sha256.Size]byte
	user    config.User
	expires time.Time
}

func (l *logins) add(user config.User) (token string) {
	token = rand.Text()
	l.mu.Lock()
	defer l.mu.Unlock()
	own := 0
	for i, old := range slices.Backward(l.open) {
		if old.user.Name == user.Name {
			if own++; own >= loginsPerUser {
				l.open[i].expires = time.Time{}
			}
		}
	}
	l.open = slices.DeleteFunc(l.open, func(old login) bool { return time.Now().After(old.expires) })
	l.open = append(l.open, login{digest: sha256.Sum256([]byte(token)), user: user, expires: time.Now().Add(loginLife)})
	return token
}

func holding(token string) func(login) bool {
	digest := sha256.Sum256([]byte(token))
	return func(l login) bool { return l.digest == digest && time.Now().Before(l.expires) }
}

// find returns the user, as configured at the time, whom a token was given to.
func (l *logins) find(token string) (config.User, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.open, holding(token)); i >= 0 {
		return l.open[i].user, true
	}
	return config.User{}, false
}

func (l *logins) remove(token string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = slices.DeleteFunc(l.open, holding(token))
}

// cookie returns the cookie for a token. Browsers share cookies among a host's
// ports, so it is named after the peer's.
func cookie(r *http.Request, token string) *http.Cookie {
	conn := connOf(r)
	_, port, _ := net.SplitHostPort(conn.LocalAddr().String())
	return &http.Cookie{Name: "starcast_" + port, Value: token, Path: "/", HttpOnly: true, Secure: conn.encrypted, SameSite: http.SameSiteStrictMode}
}

func tokenOf(r *http.Request) string {
	if sent, err := r.Cookie(cookie(r, "").Name); err == nil {
		return sent.Value
	}
	return ""
}

// loginForm is what the login page shows.
type loginForm struct{ Name, Next, Problem string }

// private lets through a browser whose user still has the password that it
// logged in with, and a script that sends a password by basic authentication.
func (c *console) private(serve func(http.ResponseWriter, *http.Request, config.User) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		then, known := c.logins.find(tokenOf(r))
		user, exists := c.cluster.User(then.Name)
		if name, password, given := r.BasicAuth(); given {
			if user, known = c.admit(w, r, name, password); !known {
				return
			}
		} else if !known || !exists || user.Password != then.Password {
			c.render(w, http.StatusUnauthorized, "login", page{Title: "Log in", Body: loginForm{Next: r.PathValue("id")}})
			return
		}
		if err := serve(w, r, user); err != nil {
			c.render(w, http.StatusServiceUnavailable, "notice", page{Title: "The cluster did not answer", User: user.Name, Body: err.Error()})
		}
	}
}

// admit checks a password, and answers the request if that fails.
func (c *console) admit(w http.ResponseWriter, r *http.Request, name, password string) (config.User, bool) {
	user, _ := c.cluster.User(name)
	err := c.gate.CheckPassword(connOf(r).RemoteAddr(), name, password)
	if err == nil {
		return user, true
	}
	status, problem := http.StatusUnauthorized, "The user name or the password is wrong."
	if !sqlerr.Is(err, sqlerr.InvalidPassword) {
		status, problem = http.StatusTooManyRequests, "Too many attempts have failed. Try again in a minute."
	}
	c.render(w, status, "login", page{Title: "Log in", Body: loginForm{Name: name, Next: r.PostFormValue("next"), Problem: problem}})
	return user, false
}

func (c *console) logIn(w http.ResponseWriter, r *http.Request) {
	user, admitted := c.admit(w, r, r.PostFormValue("user"), r.PostFormValue("password"))
	if !admitted {
		return
	}
	http.SetCookie(w, cookie(r, c.logins.add(user)))
	next := "/"
	// Only a statement's page is worth coming back to, so next is no more than its id.
	if id := r.PostFormValue("next"); id != "" && !strings.ContainsAny(id, `./\`) {
		next = queryPath(id)
	}
	http.Redirect(w, r, next, http.StatusSeeOther)
}

func (c *console) logOut(w http.ResponseWriter, r *http.Request) {
	c.logins.remove(tokenOf(r))
	expired := cookie(r, "")
	expired.MaxAge = -1
	http.SetCookie(w, expired)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}
