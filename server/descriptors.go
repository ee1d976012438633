package server

import (
	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/descriptors"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/membership"
	"github.com/ramify-mq/ramify/server/runner"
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

func (n *Node) descriptorsFor(view *model.View) int {
	copies := 0
	for _, partition := range view.Partitions {
		if partition.CopyOn(n.proc.Self.ID) != 0 {
			copies++
		}
	}
	// With room for the usual number and the topology's from the start, a cluster can grow without closing a client.
	return peerDescriptors*max(len(view.Nodes), membership.DefaultCopies) + copyDescriptors*max(copies, runner.UsualCopies+1)
}

func (p *Proxy) descriptorsFor(view *model.View) int {
	return peerDescriptors * max(len(view.Nodes), len(p.upstream), membership.DefaultCopies)
}

// reserveDescriptors comes before a view's copies are opened and its nodes dialled.
func (s *Server) reserveDescriptors(view *model.View) {
	needed := baseDescriptors + s.role.descriptorsFor(view)
	if closed := s.descriptors.Reserve(needed); closed > 0 {
		s.proc.Logger.Warn("closed connections, since storage and peers now need their file descriptors: raise ulimit -n",
			zap.Int("closed", closed), zap.Int("limit", descriptors.Limit()), zap.Int("reserved", needed))
	}
}

func (s *Server) startDescriptors() {
	s.descriptors = descriptors.NewTable(descriptors.Limit())
	s.reserveDescriptors(s.proc.View())
	if s.descriptors.ClientSlots() == 0 {
		s.proc.Logger.Warn("the limit on file descriptors leaves none for clients over TLS, HTTP, Redis or a Unix socket: raise ulimit -n",
			zap.Int("limit", descriptors.Limit()))
	}
}
