package server

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server/admin"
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
	s.gateway = httpdoor.New(httpdoor.Config{Origins: s.config.origins(), Limits: limits, Memory: s.budget, Admit: s.admitHTTP,
		Dial: func(ctx context.Context, token string) (*client.Client, error) {
			if refusal := s.proc.Gate.Refusal(); refusal != nil {
				return nil, refusal
			}
			return s.DialLocal(ctx, client.Config{Token: token, Name: admin.HTTPClient})
		}})
	s.proc.Go(func() {
		<-s.proc.Context().Done()
		s.gateway.Close()
	})
	mux.Handle(httpdoor.Path, s.gateway)
}

// drainDoors answers what has come in through them, while there still is a way up.
func (s *Server) drainDoors() {
	var draining sync.WaitGroup
	if s.redis != nil {
		draining.Go(func() { s.redis.Drain(drainPatience) })
	}
	if s.web != nil {
		draining.Go(s.drainHTTP)
	}
	draining.Wait()
}

// drainHTTP lets puts and settles finish. Then it closes the gateway's clients, so that leased messages go to others at once.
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
