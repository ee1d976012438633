package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/pprof"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/server/admin"
	"github.com/ramify-mq/ramify/server/console"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	"github.com/ramify-mq/ramify/server/ingress"
	"github.com/ramify-mq/ramify/server/metrics"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/web"
)

// routes is all that the HTTP listener serves. It is called before the process has joined, so what needs a cluster
// goes behind whenServing. A handler acts for its caller with that caller's token, and so has no rights of its own.
func (h *httpListener) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+web.HealthPath, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.Handle("GET /readyz", h.whenServing(http.HandlerFunc(h.serveReadiness)))
	h.mountConsole(mux)
	h.mountGateway(mux)
	h.server.mountOnBothPorts(mux)
	mux.Handle("GET /metrics", h.whenServing(metrics.Handler(h.server.snapshot)))
	mux.Handle("GET "+profilesPath, h.whenServing(h.forAdmins(serveProfile)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if httpdoor.IsStray(r) {
			h.gateway.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	})
}

func (h *httpListener) mountConsole(mux *http.ServeMux) {
	dial := func(ctx context.Context, token string) (*client.Client, error) {
		return h.server.DialLocal(ctx, client.Config{Token: token, Name: "console"})
	}
	scheme, _ := splitHTTP(h.server.config.HTTP)
	h.console = console.New(console.Config{Dial: dial, Files: h.server.consoleFiles, BehindProxy: scheme == "http", Logger: h.server.proc.Logger})
	h.server.proc.Go(func() {
		<-h.server.proc.Context().Done()
		h.console.Close()
	})
	mux.Handle("/{$}", h.console)
	mux.Handle(strings.TrimSuffix(console.Path, "/"), h.console)
	mux.Handle(console.Path, h.whenServing(h.console))
}

func (s *Server) consoleTicket(token string, expires time.Time) (client.ConsoleTicket, error) {
	if s.http == nil {
		return client.ConsoleTicket{}, model.Errorf(model.CodeNotFound,
			"%s serves no HTTP, and so no console: start it with --http, or run \"ramify console --serve\"", s.proc.Self.Name)
	}
	machine, _ := os.Hostname()
	return client.ConsoleTicket{URL: s.proc.Self.HTTP + s.http.console.Ticket(token, expires), Server: s.proc.Self.Name, Machine: machine,
		ClusterCertificate: s.http.httpsOnly && s.userCertificate == nil}, nil
}

// mountGateway makes the HTTP door, whose type is called Gateway, and adds it to the HTTP listener's routes.
func (h *httpListener) mountGateway(mux *http.ServeMux) {
	limits := httpdoor.DefaultLimits
	limits.RequestBytes = h.server.config.largestRequest()
	ready := func() error {
		if refusal := h.server.proc.Gate.Refusal(); refusal != nil {
			return refusal
		}
		return nil
	}
	h.gateway = httpdoor.New(httpdoor.Config{Broker: h.server.doors, Ready: ready, Admit: h.admit, AdmitStream: h.admitStream,
		Origins: h.server.config.origins(), Limits: limits, Memory: h.server.budget})
	h.server.proc.Go(func() {
		<-h.server.proc.Context().Done()
		h.gateway.Close()
	})
	mux.Handle(httpdoor.Path, h.gateway)
}

// admit makes clients of the door's callers that have shown a token. Probes, scrapes and the console stay newcomers:
// they are answered however many clients there are, and an idle one is closed when its descriptor is needed.
func (h *httpListener) admit(r *http.Request) error {
	return h.server.ingress.KeepClientSocket(web.ConnOf(r))
}

// admitStream moves an event stream's connection from the listener's limit to --max-connections.
func (h *httpListener) admitStream(w http.ResponseWriter, r *http.Request) (free func(), err error) {
	free, err = h.server.ingress.AdmitClient(web.ConnOf(r))
	if err == nil {
		web.Detach(w, r)
	}
	return free, err
}

func (*httpListener) nameAt(string) string { return admin.HTTPClient }

func (h *httpListener) measure(m *metrics.Snapshot) {
	m.HTTPConnections = h.web.Connections()
	m.EventStreams = h.gateway.Streams()
}

func (h *httpListener) Close() { h.web.Close() }

// Drain lets puts and settles finish. Then it closes the gateway's pollers, so that leased messages go to others at once.
func (h *httpListener) Drain(patience time.Duration) {
	h.gateway.Stop()
	h.web.Drain(patience)
	waiting, closed := context.WithTimeout(context.Background(), patience)
	go func() {
		defer closed()
		h.gateway.Close()
	}()
	<-waiting.Done()
}

func (h *httpListener) serveReadiness(w http.ResponseWriter, r *http.Request) {
	if reason := h.server.whyUnready(r.Context()); reason != "" {
		http.Error(w, reason, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

// whyUnready says why the process should be given no clients, and why a rolling restart should not go on, or is empty.
func (s *Server) whyUnready(ctx context.Context) string {
	switch {
	case s.stopping.Load():
		return process.ErrStopping.Text
	case !s.proc.Identity.Valid():
		return "the certificate is not valid now, so nobody can connect: check the clocks of this host and of the nodes"
	}
	return s.role.unready(ctx)
}

// snapshot gathers the metrics of all parts.
func (s *Server) snapshot() *metrics.Snapshot {
	m := &metrics.Snapshot{Name: s.Name(), Role: string(s.proc.Identity.Member().Role), Ready: s.whyUnready(s.proc.Context()) == "",
		Traffic: tally.Book{}, Connections: map[metrics.Connection]int{}, Memory: s.budget,
		Expiries: map[string]time.Time{"cluster": s.proc.Identity.Expires()}}
	s.ingress.Links(func(role auth.Role, kind string) {
		m.Connections[metrics.Connection{Role: string(role), Transport: kind}]++
	})
	m.UplinksUp, m.Uplinks = s.mesh.Count()
	if s.userCertificate != nil {
		if leaf := s.userCertificate.Current().Leaf; leaf != nil {
			m.Expiries["http"] = leaf.NotAfter
		}
	}
	for _, d := range s.openDoors {
		d.measure(m)
	}
	s.role.measure(m)
	m.AddLoops(s.loops, s.proc.View())
	return m
}

const (
	profilesPath      = "/debug/pprof/"
	maxProfileSeconds = 300
)

// serveProfile leaves out the command line, which may have a token in it.
func serveProfile(w http.ResponseWriter, r *http.Request) {
	if text := r.FormValue("seconds"); text != "" {
		if seconds, err := strconv.Atoi(text); err != nil || seconds < 1 || seconds > maxProfileSeconds {
			http.Error(w, fmt.Sprintf("seconds is from 1 to %d", maxProfileSeconds), http.StatusBadRequest)
			return
		}
	}
	switch r.URL.Path {
	case profilesPath + "profile":
		pprof.Profile(w, r)
	case profilesPath + "trace":
		pprof.Trace(w, r)
	default:
		pprof.Index(w, r)
	}
}

// forAdmins asks this process alone, and so works when the cluster does not.
func (h *httpListener) forAdmins(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), ingress.CallPatience)
		defer cancel()
		admitted, err := h.server.DialLocal(ctx, client.Config{Token: web.Bearer(r), Name: "profiles"})
		if err == nil {
			admitted.Close()
		}
		switch token, _ := auth.ParseToken(web.Bearer(r)); {
		case errors.Is(err, client.ErrUnauthorized):
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "this needs the header \"Authorization: Bearer TOKEN\", with an admin's token: "+err.Error(), http.StatusUnauthorized)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case token.Role != auth.RoleAdmin:
			http.Error(w, "this needs a token made by \"ramify invite admin\"", http.StatusForbidden)
		default:
			next(w, r)
		}
	}
}
