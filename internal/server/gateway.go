package server

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/gateway"
)

// NoOrigins, alone in Config.HTTPOrigins, undoes those that a node remembers.
const NoOrigins = "none"

func (c *Config) origins() []string {
	if slices.Equal(c.HTTPOrigins, []string{NoOrigins}) {
		return nil
	}
	return c.HTTPOrigins
}

func (c *Config) checkOrigins() error {
	for _, origin := range c.origins() {
		if err := gateway.CheckOrigin(origin); err != nil {
			return invalid("--http-origins: %v", err)
		}
	}
	return nil
}

func (s *Server) mountGateway(mux *http.ServeMux) {
	limits := gateway.DefaultLimits
	limits.Memory = cmp.Or(s.config.Memory, defaultMemory) / 4
	s.gateway = gateway.New(gateway.Config{Origins: s.config.origins(), Limits: limits,
		Dial: func(ctx context.Context, token string) (*client.Client, error) {
			if refusal := s.notServing.Load(); refusal != nil {
				return nil, refusal
			}
			return s.DialLocal(ctx, client.Config{Token: token, Name: "http"})
		}})
	s.running.Go(func() {
		<-s.life.Done()
		s.gateway.Close()
	})
	mux.Handle(gateway.Path, s.gateway)
}

// drainHTTP lets puts and settles finish. Then it closes the gateway's clients while there still is a way up,
// so that leased messages go to others at once.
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
