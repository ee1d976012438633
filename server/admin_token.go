package server

import (
	"fmt"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server/admin"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/topology"
)

const adminTokenFile = "admin.token"

// adminToken is the one in a node's data directory. Every node has the file, as it has the cluster's key,
// so neither a lost disk nor a revocation locks the operator out.
type adminToken struct {
	// text is the first that this run wrote with the present ID.
	text atomic.Pointer[string]
	// recorded is set once the topology has had any of them.
	recorded atomic.Bool

	// These belong to whoever follows the views.
	id    string
	addrs []string
}

// AdminToken is the one in a node's data directory. It is empty on a proxy.
func (s *Server) AdminToken() string {
	if text := s.adminToken.text.Load(); text != nil {
		return *text
	}
	return ""
}

// refreshAdminToken replaces a revoked token, and keeps the other nodes' addresses in the file, so that it works while this one is down.
func (s *Server) refreshAdminToken(view *model.View) {
	if view.IsRevoked(s.adminToken.id) || !slices.Equal(s.adminToken.addrs, admin.TokenAddrs(s.self, view)) {
		if err := s.writeAdminToken(view); err != nil {
			s.logger.Warn("the token file was not updated", zap.Error(err))
		}
	}
}

func (s *Server) writeAdminToken(view *model.View) error {
	// The token was revoked with the node, and nothing may take its place.
	if view.Former(s.self.ID) {
		return nil
	}
	own := &s.adminToken
	own.addrs = admin.TokenAddrs(s.self, view)
	text, token, err := s.desk.Authority.Sign(auth.Token{ID: topology.AdminTokenID(s.desk.Trust, view, s.self.ID), Role: auth.RoleAdmin, Addrs: own.addrs, Issued: s.now()})
	if err != nil {
		return err
	}
	if token.ID != own.id {
		own.id = token.ID
		own.text.Store(&text)
		s.running.Go(func() { s.recordAdminToken(token) })
	}
	if err := s.dir.WritePlainFile(adminTokenFile, []byte(text+"\n")); err != nil {
		own.addrs = nil
		return fmt.Errorf("writing %s: %w", adminTokenFile, err)
	}
	return nil
}

func (s *Server) recordAdminToken(token auth.Token) {
	known := false
	err := s.topology.call(func(t *loop.Topology) {
		state, _ := t.State()
		known = state.KnowsToken(token.ID)
	})
	if err == nil && !known {
		record := admin.RecordOf(token, topology.AdminTokenNote(s.self.Name))
		_, err = s.insist(topology.Command{RecordToken: &topology.TokenChange{Token: record, Exists: true}})
	}
	if err == nil {
		s.adminToken.recorded.Store(true)
	}
}
