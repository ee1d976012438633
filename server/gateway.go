package server

import (
	"context"
	"net/http"

	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	"github.com/ramify-mq/ramify/server/web"
)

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
	h.gateway = httpdoor.New(httpdoor.Config{Broker: h.server.doors, Ready: ready, Admit: h.admit, Origins: h.server.config.origins(), Limits: limits, Memory: h.server.budget})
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

// drain lets puts and settles finish. Then it closes the gateway's pollers, so that leased messages go to others at once.
func (h *httpListener) drain() {
	h.gateway.Stop()
	h.web.Drain(drainPatience)
	waiting, closed := context.WithTimeout(context.Background(), drainPatience)
	go func() {
		defer closed()
		h.gateway.Close()
	}()
	<-waiting.Done()
}
