package server

import (
	"net/http"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/descriptors"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/server/web"
)

// What a process needs beside the connections of clients, admins and proxies.
const (
	// baseDescriptors are for the standard streams, Go's runtime, each listener and the socket that it has just accepted,
	// the data directory's lock and reserve, small files, and look-ups of names.
	baseDescriptors = 32
	// copyDescriptors are for one copy's log: one for appends, 8 for reads, and the rest for a rewrite, a transfer and a checkpoint.
	copyDescriptors = 14
	// peerDescriptors are for one node or upstream: a dial over QUIC and TLS at once, a probe, and its own link to here.
	peerDescriptors = 4
)

// reserveDescriptors comes before a view's copies are opened and its nodes dialled.
func (s *Server) reserveDescriptors(view *model.View) {
	needed := baseDescriptors + peerDescriptors*max(len(view.Nodes), len(s.uplinks.fixed), defaultCopies)
	if s.isNode() {
		copies := 0
		for _, partition := range view.Partitions {
			if partition.CopyOn(s.self.ID) != 0 {
				copies++
			}
		}
		// With room for the usual number and the topology's from the start, a cluster can grow without closing a client.
		needed += copyDescriptors * max(copies, usualCopies+1)
	}
	if closed := s.descriptors.Reserve(needed); closed > 0 {
		s.logger.Warn("closed connections, since storage and peers now need their file descriptors: raise ulimit -n",
			zap.Int("closed", closed), zap.Int("limit", descriptors.Limit()), zap.Int("reserved", needed))
	}
}

func (s *Server) startDescriptors() {
	s.descriptors = descriptors.NewTable(descriptors.Limit())
	s.reserveDescriptors(s.view.Load())
	if s.descriptors.ClientSlots() == 0 {
		s.logger.Warn("the limit on file descriptors leaves none for clients over TLS, HTTP, Redis or a Unix socket: raise ulimit -n",
			zap.Int("limit", descriptors.Limit()))
	}
}

// keepDescriptor lets the holder of a token keep its connection's descriptor, if that has one.
func (s *Server) keepDescriptor(conn transport.Conn, role auth.Role) error {
	kind := descriptors.Client
	switch role {
	case auth.RoleAdmin:
		kind = descriptors.Admin
	case auth.RoleProxy, auth.RoleNode:
		kind = descriptors.Proxy
	}
	if err := descriptors.Admit(transport.SocketOf(conn), kind); err != nil {
		return s.atLimit(&s.quotas.sockets, "%s: %v", s.self.Name, err)
	}
	return nil
}

// admitHTTP makes clients of the door's callers that have shown a token. Probes, scrapes and the console stay newcomers:
// they are answered however many clients there are, and an idle one is closed when its descriptor is needed.
func (s *Server) admitHTTP(r *http.Request) error {
	if err := descriptors.Admit(web.ConnOf(r), descriptors.Client); err != nil {
		return s.atLimit(&s.quotas.sockets, "%v", err)
	}
	return nil
}
