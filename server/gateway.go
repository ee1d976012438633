package server

import (
	"net/http"
	"slices"
	"time"

	httpdoor "github.com/ramify-mq/ramify/server/door/http"
)

// noOrigins, alone in Config.HTTPOrigins, allows no origin.
const noOrigins = "none"

func (c *Config) origins() []string {
	if slices.Equal(c.HTTPOrigins, []string{noOrigins}) {
		return nil
	}
	return c.HTTPOrigins
}

func (c *Config) checkOrigins() error {
	for _, origin := range c.origins() {
		if err := httpdoor.CheckOrigin(origin); err != nil {
			return invalid("--http-origins: %v", err)
		}
	}
	return nil
}

func (s *Server) mountGateway(mux *http.ServeMux) {
	limits := httpdoor.DefaultLimits
	limits.RequestBytes = s.config.largestRequest()
	ready := func() error {
		if refusal := s.proc.Gate.Refusal(); refusal != nil {
			return refusal
		}
		return nil
	}
	s.gateway = httpdoor.New(httpdoor.Config{Broker: s.doors, Ready: ready, Admit: s.admitHTTP, Origins: s.config.origins(), Limits: limits, Memory: s.budget})
	s.proc.Go(func() {
		<-s.proc.Context().Done()
		s.gateway.Close()
	})
	mux.Handle(httpdoor.Path, s.gateway)
}

// drainHTTP lets puts and settles finish. Then it closes the gateway's pollers, so that leased messages go to others at once.
func (s *Server) drainHTTP() {
	s.gateway.Stop()
	s.web.Drain(drainPatience)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		s.gateway.Close()
	}()
	select {
	case <-closed:
	case <-time.After(drainPatience):
	}
}
