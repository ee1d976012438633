package server

import (
	"cmp"
	"time"

	"github.com/ramify-mq/ramify/internal/descriptors"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/admin"
)

var errNoRevocations = model.Errorf(model.CodeUnavailable, "the node has yet to hear from its cluster which tokens are revoked")

// admit knows a node by its certificate, and everybody else by a token. That includes a proxy,
// whose certificate would outlast the revocation of the token that it got it with.
func (ss *session) admit(conn transport.Conn, hello *wire.Hello) error {
	s := ss.server
	member, certified := conn.Peer()
	if certified && member.Role == auth.RoleNode {
		if err := ss.admitNode(member, hello); err != nil {
			return err
		}
		return descriptors.Admit(transport.SocketOf(conn), descriptors.Node)
	}
	token, err := s.desk.CheckToken(hello.Token)
	switch {
	case err != nil:
		return err
	case certified && token.Role != member.Role:
		return model.Errorf(model.CodeUnauthorized, "proxy %s showed a token for the role %s", member.Name, token.Role)
	case s.view.Load().LastNode < s.self.ID:
		return errNoRevocations
	}
	if ss.seat, err = s.seat(token.Role); err != nil {
		return err
	}
	if err := s.keepDescriptor(conn, token.Role); err != nil {
		return err
	}
	if model.CheckName("client", hello.Name) != nil {
		hello.Name = ""
	}
	ss.who = auth.Member{Role: token.Role, Name: cmp.Or(member.Name, hello.Name, conn.RemoteAddr(), conn.Kind())}
	ss.caller = admin.HolderOf(token, hello.Token)
	if !token.Expires.IsZero() {
		ss.expiry = time.AfterFunc(token.Expires.Sub(s.now()), func() { ss.dismiss(auth.ErrTokenExpired) })
	}
	return nil
}

func (ss *session) admitNode(member auth.Member, hello *wire.Hello) error {
	s, id := ss.server, model.NodeID(member.Node)
	ss.who, ss.caller = member, admin.Caller{Role: member.Role}
	if model.Founding(member.Founding) != s.founding() {
		return errOtherFounding
	}
	if s.view.Load().Former(id) {
		return errFormerMember(member.Name)
	}
	ss.level = model.Level(hello.Level.Number())
	if s.isNode() && transport.CheckAddr(hello.Addr) == nil {
		s.linkToNode(model.Node{ID: id, Addr: hello.Addr}, true)
	}
	return nil
}

// dismiss ends a link at no cost to its consumers. The holder of a token that is no longer good hears why when it dials again.
func (ss *session) dismiss(reason error) {
	ss.dismissed.Store(true)
	ss.link.Dismiss(reason)
}

// release gives back what admit took, and what the channels did. The link has ended, and the mutex is held.
func (ss *session) release() {
	if ss.expiry != nil {
		ss.expiry.Stop()
	}
	if ss.seat != nil {
		ss.seat.free(1)
	}
	for id, c := range ss.channels {
		ss.server.quotas.consumers.free(len(c.groups))
		// The consumers of a token that has ended have not crashed.
		if r := c.loop; r != nil && ss.dismissed.Load() {
			r.post(func() { r.core.FromChild(ss.link, &wire.Close{Channel: id}) })
		}
	}
	ss.channels = nil
}
