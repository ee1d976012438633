package server

import (
	"fmt"
	"net/http"

	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	"github.com/ramify-mq/ramify/server/metrics"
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
