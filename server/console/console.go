// Package console is the web console: the pages, and the JSON calls behind them. It reaches the cluster only through
// package client, with the token of whoever signed in, so it can do nothing that the token could not.
package console

import (
	"context"
	"embed"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/client"
)

// Path is where the console is served.
const Path = "/console/"

//go:embed web/*.html web/*.css web/*.js web/*.svg
var embedded embed.FS

// Trusted Types make the browser refuse to read any string as markup, should a script ever try.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Dial connects to the cluster with a token.
type Dial func(ctx context.Context, token string) (*client.Client, error)

// Config is what a console needs. Only Dial is required.
type Config struct {
	Dial Dial
	// Files keeps the sessions through a restart.
	Files Files
	// BehindProxy says that a reverse proxy may pass any Host on to a listener on loopback.
	BehindProxy bool
	Logger      *zap.Logger
}

// Console serves Path, and leads to there from / and from Path without its last slash.
type Console struct {
	behindProxy bool
	mux         *http.ServeMux
	sessions    *sessions
	// peeks has a slot for each page of messages that is being read.
	peeks chan struct{}
}

// New makes a console, with the sessions that its files have kept.
func New(config Config) *Console {
	c := &Console{behindProxy: config.BehindProxy, mux: http.NewServeMux(), sessions: newSessions(config), peeks: make(chan struct{}, maxPeeks)}
	pages, err := fs.Sub(embedded, "web")
	if err != nil {
		panic(err)
	}
	c.mux.HandleFunc("GET /{$}", leadToPages)
	c.mux.HandleFunc("GET "+strings.TrimSuffix(Path, "/"), leadToPages)
	c.mux.Handle("GET "+Path, http.StripPrefix(Path, http.FileServerFS(pages)))
	c.addCalls()
	return c
}

// leadToPages gives a relative address, which keeps any prefix that a reverse proxy has stripped. http.Redirect would make it absolute.
func leadToPages(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Location", "."+Path)
	w.WriteHeader(http.StatusFound)
}

// Ticket returns the end of an address, from Path on, that signs in once as the holder of an admin's token.
// The session ends no later than expires, unless that is zero. The code is in the fragment, which a browser does not send.
func (c *Console) Ticket(token string, expires time.Time) string {
	return Path + "#code=" + c.sessions.issue(token, expires)
}

// Close disconnects every session. Those that are kept in files go on in the next console.
func (c *Console) Close() { c.sessions.close() }

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	switch {
	case rebound(r) && !c.behindProxy:
		http.Error(w, "this console is on loopback: open it as localhost, 127.0.0.1 or [::1].\n"+
			"To let a reverse proxy pass other names on, start the server with --http http://HOST:PORT.", http.StatusMisdirectedRequest)
	case strings.HasPrefix(r.URL.Path, apiPath) && crossOrigin(r):
		writeJSON(w, http.StatusForbidden, problem{"the console answers only its own pages"})
	default:
		c.mux.ServeHTTP(w, r)
	}
}

// rebound reports a request that reached loopback under a name which somebody else's DNS may have pointed there.
// Any port will do, for tunnels. Under TLS the certificate vouches for the name.
func rebound(r *http.Request) bool {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return r.TLS == nil && local != nil && local.IP.IsLoopback() && !IsLoopback((&url.URL{Host: r.Host}).Hostname())
}

// IsLoopback reports whether a host is this machine, whatever DNS says.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// crossOrigin differs from http.CrossOriginProtection in that it covers reading too. Another port is another origin.
func crossOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin"
	}
	origin := r.Header.Get("Origin")
	// A reverse proxy may have changed Host, so the page names its origin too. A page of another origin cannot add that header:
	// its browser would first ask for leave, and be refused here.
	return origin != "" && origin != r.Header.Get("Ramify-Page-Origin") && origin != "http://"+r.Host && origin != "https://"+r.Host
}
