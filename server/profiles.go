package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/pprof"
	"strconv"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server/ingress"
	"github.com/ramify-mq/ramify/server/web"
)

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
