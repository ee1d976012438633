package server

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"net"
	"os"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/server/admin"
)

// StartProxy joins a cluster, and returns when the proxy can serve. It stores nothing, so it joins at every start.
func StartProxy(ctx context.Context, config ProxyConfig) (*Server, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	for _, addr := range config.Upstream {
		if err := transport.CheckAddr(addr); err != nil {
			return nil, invalid("--upstream: %v", err)
		}
	}
	config.Join = auth.WithoutAuthority(config.Join)
	s := newServer(config.Config)
	if err := s.startProxy(ctx, config.Upstream); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) startProxy(ctx context.Context, upstream []string) error {
	token, err := parseJoinToken(s.config.Join, auth.RoleProxy)
	if err != nil {
		return err
	}
	// The reset key must outlive a restart, and the token is the one secret that does. Proxies on other hosts have it too.
	machine, _ := os.Hostname()
	if err := s.listen(sha256.Sum256([]byte("reset key " + s.config.Join + " " + machine))); err != nil {
		return err
	}
	s.self.Name = s.config.Name
	if s.self.Name == "" {
		host, port, _ := net.SplitHostPort(s.self.Addr)
		s.self.Name = "proxy-" + host[:min(len(host), 100)] + ":" + port
	}
	s.self.HTTP = s.httpURL()
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	addrs := upstream
	if len(addrs) == 0 {
		addrs = slices.Concat(s.config.JoinAt, token.Addrs)
	}
	request := admin.JoinRequest{Role: auth.RoleProxy, Name: s.self.Name, Addr: s.self.Addr, Key: public}
	answer, err := s.join(ctx, token, addrs, request)
	if err != nil {
		return err
	}
	trust, err := auth.UnmarshalTrust(answer.Trust)
	if err != nil {
		return err
	}
	if s.identity, err = auth.NewIdentity(trust, key, answer.Certificate); err != nil {
		return err
	}
	s.identity.UseClock(s.now)
	s.desk = &admin.Desk{Host: (*surroundings)(s), Trust: trust, Self: s.self}
	s.publish(answer.View)
	s.linkUpstream(upstream)
	if len(upstream) == 0 {
		s.running.Go(s.seekNodes)
	}
	s.running.Go(s.followRoutes)
	s.serve()
	s.keepCertified(func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(s.life, callPatience)
		defer cancel()
		answer, err := s.desk.Renew(ctx, request)
		return answer.Certificate, err
	})

	// With all its links up it chooses the best parents from the start.
	s.awaitLinks(ctx, 1)
	s.await(ctx, func() bool { return !s.routing.table.Load().Own.Lost })
	return ctx.Err()
}

func (s *Server) linkUpstream(upstream []string) {
	// Each handshake reads the list, for the time by which it judges certificates.
	s.uplinks.mu.Lock()
	for _, addr := range upstream {
		s.uplinks.fixed = append(s.uplinks.fixed, s.startUplink(model.Node{Addr: addr}))
	}
	s.uplinks.mu.Unlock()
	s.linkTo(s.view.Load())
}
