package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/admin"
	"github.com/ramify-mq/ramify/topology"
)

func parseJoinToken(text string, role auth.Role) (auth.Token, error) {
	token, err := auth.ParseToken(text)
	if err != nil {
		return token, model.Errorf(model.CodeUnauthorized, "--join: %v", err)
	}
	if token.Role != role {
		return token, model.Errorf(model.CodeForbidden, "--join has a token for the role %s, and needs one made by \"ramify invite %s\"", token.Role, role)
	}
	return token, nil
}

// newcomer dials for a process that has only its token.
func (s *Server) newcomer(fingerprint string, addrs ...string) *link.Dialer {
	return &link.Dialer{
		Addrs: func() []string { return addrs }, TLS: auth.ClientTLS(fingerprint, nil), DialFunc: s.config.dial,
		Hello:  wire.Hello{Token: s.config.Join, Timeout: hopTimeout},
		Handle: func(*link.Link, wire.Frame) error { return nil },
	}
}

// join keeps asking until it is answered, refused, or ctx ends.
func (s *Server) join(ctx context.Context, token auth.Token, addrs []string, request admin.JoinRequest) (admin.JoinAnswer, error) {
	dialer := s.newcomer(token.Fingerprint, addrs...)
	ask := func(ctx context.Context) (admin.JoinAnswer, error) {
		l, err := dialer.Dial(ctx)
		if err != nil {
			return admin.JoinAnswer{}, err
		}
		answer, err := admin.Ask[admin.JoinAnswer](ctx, l.Call, admin.MethodJoin, request)
		l.Close()
		_ = l.Wait()
		return answer, err
	}
	var complained time.Time
	answer, err := link.Retry(ctx, ask, func(err error) bool {
		if model.Final(err) || errors.Is(err, auth.ErrForeignCluster) {
			return false
		}
		if time.Since(complained) > 10*time.Second {
			complained = time.Now()
			s.logger.Warn("cannot join yet; trying again (--server names other nodes to ask)", zap.Strings("at", addrs), zap.Error(err))
		}
		return true
	})
	switch {
	case err == nil || model.Final(err):
		return answer, err
	case errors.Is(err, auth.ErrForeignCluster):
		return answer, model.Errorf(model.CodeUnauthorized, "--join: %v", err)
	}
	return answer, fmt.Errorf("gave up joining at %s (%w): %w", strings.Join(addrs, ", "), err, ctx.Err())
}

// enrol gets a new node its ID, its name and the cluster's authority.
func (s *Server) enrol(ctx context.Context, record *nodeRecord, copies int, authority *auth.Authority) error {
	found := func(authority *auth.Authority, founders int) {
		record.ID, record.Founding, record.Authority = topology.FirstNode, topology.NewFounding(), authority.Marshal()
		record.Copies, record.Founders = cmp.Or(copies, defaultCopies), founders
		s.config.Name = cmp.Or(s.config.Name, topology.DefaultName(record.ID))
	}
	if s.config.Join == "" {
		authority, err := auth.NewAuthority(s.now())
		if err == nil {
			found(authority, 0)
		}
		return err
	}
	token, err := parseJoinToken(s.config.Join, auth.RoleNode)
	if err != nil {
		return err
	}
	if authority != nil {
		first, err := s.meetPeers(ctx, authority, token.Addrs, record)
		s.notServing.Store(errStarting)
		if first {
			found(authority, len(token.Addrs))
		}
		if first || err != nil {
			return err
		}
	}
	others := slices.DeleteFunc(slices.Concat(s.config.JoinAt, token.Addrs), func(addr string) bool { return addr == s.self.Addr })
	if len(others) == 0 {
		return invalid("the token names no node but %s, which is this one: name a running node with --server or, if this is a new node beside that one, give it another --listen", s.self.Addr)
	}
	answer, err := s.join(ctx, token, others, admin.JoinRequest{Role: auth.RoleNode, Name: s.config.Name, Addr: s.self.Addr, Key: record.publicKey(), Level: model.LatestLevel})
	if err != nil {
		return err
	}
	if copies != 0 && copies != answer.View.Copies {
		s.logger.Warn("--copies counts only when a cluster is founded", zap.Int("copies", answer.View.Copies))
	}
	record.ID, record.Authority, record.Seeds, s.config.Name = answer.Node.ID, answer.Authority, answer.View.Nodes, answer.Node.Name
	record.Founding = answer.View.Founding
	return nil
}
